"""A run's output: its log and its progress.

While the run goes on, they are in a live row that is written again and again. The transaction that logs the run's end
replaces it with a complete row. These are two rows so that the claim loop never waits for the live one's lock.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from rearm._run import Progress
from rearm._time.instants import to_datetime
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import Batch, Values
from rearm.manager._db.tables import outputs
from rearm.manager._types import LogLine

_ROW_KEY = "run_id", "complete"


class Output(NamedTuple):
    """As it is stored: the log's first and last lines, each a line of JSON, and the progress as JSON."""

    head: str | None = None
    tail: str | None = None
    progress: str | None = None


class CompleteOutput(NamedTuple):
    run_id: int
    output: Output
    has_live_row: bool

    def size(self) -> int:
        return sum(len(text) for text in self.output if text is not None)


class LiveOutput(NamedTuple):
    run_id: int
    output: Output
    written: Output | None  # What its row has, or None if it may have no row.


def encode_line(time: int, level: str, message: str) -> str:
    return json.dumps([time, level, message], ensure_ascii=False) + "\n"


def encode_progress(progress: Progress) -> str:
    return json.dumps(progress._asdict(), ensure_ascii=False)


def decode_log(output: Output) -> tuple[LogLine, ...]:
    lines = ((output.head or "") + (output.tail or "")).split("\n")[:-1]
    return tuple(LogLine(to_datetime(time), level, message) for time, level, message in map(json.loads, lines))


def decode_progress(text: str | None) -> Progress | None:
    return None if text is None else Progress(**json.loads(text))


def write_live(database: Database, changed: Sequence[LiveOutput]) -> None:
    """Only the columns that differ are sent, so a run that reports its progress does not send its log each time."""
    by_columns: dict[tuple[str, ...], list[Values]] = defaultdict(list)
    for each in changed:
        written = (each.written or Output())._asdict()
        values = {name: text for name, text in each.output._asdict().items() if text != written[name]}
        by_columns[tuple(values)].append({"run_id": each.run_id, "complete": False} | values)
    with database.claiming() as (connection, _):
        new = [{"run_id": each.run_id, "complete": False} for each in changed if each.written is None]
        if new:
            database.dialect.write(connection, [Batch("insert", outputs, new)])
        for rows in by_columns.values():
            database.dialect.write(connection, [Batch("update", outputs, rows, _ROW_KEY)])


def write_complete(database: Database, connection: sa.Connection, ended: Sequence[CompleteOutput]) -> None:
    """This is part of the transaction that logs the runs' ends, which a refusal here must not stop."""
    if not ended:
        return
    rows = [{"run_id": each.run_id, "complete": True} | each.output._asdict() for each in ended]
    with database.unless_refused(connection, f"the logs of {len(ended)} runs"):
        database.dialect.write(connection, [Batch("insert", outputs, rows)])
        for each in ended:
            if each.has_live_row:
                _remove_live_row(connection, each.run_id)


def _remove_live_row(connection: sa.Connection, run_id: int) -> None:
    """One that is being written just now is left for pruning."""
    is_live = outputs.c.run_id == run_id, outputs.c.complete == sa.false()
    if connection.scalar(sa.select(outputs.c.run_id).where(*is_live).with_for_update(skip_locked=True)) is not None:
        connection.execute(outputs.delete().where(*is_live))


def read(connection: sa.Connection, run_id: int) -> Output:
    query = sa.select(outputs.c.head, outputs.c.tail, outputs.c.progress).where(outputs.c.run_id == run_id)
    row = connection.execute(query.order_by(outputs.c.complete.desc()).limit(1)).first()
    return Output() if row is None else Output(*row)
