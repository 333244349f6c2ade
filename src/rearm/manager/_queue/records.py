"""Writing the run log. Secrets are masked here, so none is ever in it."""

from __future__ import annotations

from collections.abc import Container, Sequence
from datetime import tzinfo
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from rearm._run import Outcome, RunRecord
from rearm._schedule.occurrence import Missed
from rearm._time.instants import optional_datetime, to_datetime
from rearm.manager._db.dialects.batch import Batch, Columns, Values
from rearm.manager._db.tables import runs
from rearm.manager._definitions import CheckedOptions, masked_text
from rearm.manager._queue.rows import QueueRow
from rearm.manager._queue.transaction import Transaction

EXPIRED = "Expired"  # This stands for the error's class where an occurrence was too late to start.

_AS_IN_THE_ROW = "task_id", "occurrence", "shard", "shards", "scheduled_at", "attempt", "handler", "pool"


class End(NamedTuple):
    """How an attempt ended, or why an occurrence gets no further one. The times are the database's."""

    outcome: Outcome
    time: int
    error_class: str | None = None
    error: str | None = None
    retry_in: int | None = None  # The wait that its `Retry`, or its body, asks for.
    cut_short: bool = False  # Its node, not its body or an operator, kept it from finishing.
    started: int | None = None
    completed: int | None = None
    result: str | None = None
    duration: int = 0  # By the node's own clock, which the time that the database takes to answer does not blur.
    was_told: bool = False  # Its failure raised an alert when it timed out.


def shown_zone(options: CheckedOptions | None) -> tzinfo | None:
    """Slots that are local times are shown in their zone, and others in UTC."""
    is_local = options is not None and (options.follows or "cron" in options.schedule or "trigger" in options.schedule)
    return options.zone if options is not None and is_local else None


def new_records(
    transaction: Transaction,
    rows: Sequence[QueueRow],
    options: Sequence[CheckedOptions | None],
    params: Sequence[str | None],
) -> Columns:
    """The record of each row's latest attempt, as it begins."""
    now, node = transaction.now, transaction.client.node
    alike = {"started_at": now, "logged_at": now, "outcome": "running", "passed_over": False, "final": False}
    zones = {each: None if (zone := shown_zone(each)) is None else str(zone) for each in set(options)}
    return {
        **{name: list(map(attrgetter(name), rows)) for name in _AS_IN_THE_ROW},
        **{name: [value] * len(rows) for name, value in alike.items()},
        "node": [node] * len(rows),
        "zone": [zones[each] for each in options],
        "params": [
            None if text is None or text == "{}" else masked_text(text, () if each is None else each.secrets)
            for text, each in zip(params, options, strict=True)
        ],
        "meta": [row.meta and masked_text(row.meta) for row in rows],
    }


def insert(transaction: Transaction, records: Columns, drawn: list[int] | None = None) -> list[int]:
    """Answer the records' ids, which may have been `drawn` already. With those, nobody has to wait for the insert."""
    dialect, connection = transaction.dialect, transaction.connection
    ids = drawn or dialect.draw_run_ids(connection, len(records["task_id"]))
    if not ids:
        return dialect.insert_records(connection, Batch("insert", runs, columns=records))
    dialect.write(connection, [Batch("insert", runs, columns={"id": ids, **records})])
    return ids


def had_other_params(transaction: Transaction, row: QueueRow, options: CheckedOptions, params: str) -> bool:
    """Whether the row's last attempt was called with other parameters, which an edit may have changed as it ran."""
    query = sa.select(runs.c.params).where(runs.c.id == row.run_id, runs.c.started_at.is_not(None))
    record = transaction.connection.execute(query).first()
    return record is not None and (record.params or "{}") != masked_text(params, options.secrets)


def log_ends(transaction: Transaction, ends: dict[int, End], final: Container[int]) -> None:
    """`ends` has them by their runs' ids, and `final` the ids of those that no retry or recovery follows."""
    if not ends:
        return
    storable, postponed = transaction.database.storable, Outcome.POSTPONED
    columns: Columns = {
        "id": list(ends),
        "started_at": [end.started for end in ends.values()],
        "completed_at": [end.completed for end in ends.values()],
        "logged_at": [transaction.now] * len(ends),
        "outcome": [
            "failed" if end.outcome is postponed and id in final else str(end.outcome) for id, end in ends.items()
        ],
        "final": [id in final for id in ends],
        "error": [end.error and storable(end.error) for end in ends.values()],
        "error_class": [end.error_class and storable(end.error_class)[:190] for end in ends.values()],
        "result": [end.result for end in ends.values()],
    }
    transaction.update(runs, columns)
    transaction.witness = next(iter(ends))


def log_end(transaction: Transaction, run_id: int, end: End, *, final: bool) -> None:
    log_ends(transaction, {run_id: end}, [run_id] if final else [])


def log_missed(
    transaction: Transaction, rows: Sequence[QueueRow], options: CheckedOptions | None, cause: str | None
) -> list[int]:
    """Log that the next attempt of each row is not going to start, and answer the records' ids."""
    records = [_missed(transaction, row, options, cause) for row in rows]
    ids = insert(transaction, Batch("insert", runs, records).columns)
    for row, record, id in zip(rows, records, ids, strict=True):
        _announce_missed(transaction, row, options, record, id)
    return ids


def log_passed_over(
    transaction: Transaction,
    row: QueueRow,
    options: CheckedOptions | None,
    missed: Missed | None,
    cause: str | None = None,
) -> None:
    """Log the first of a stretch of slots that did not run. The record does not count as the task's last run."""
    if missed is not None:
        record = _missed(transaction, row, options, cause)
        record.update(scheduled_at=missed.slot, attempt=1, occurrence=None, passed_over=True, error_class=None)
        transaction.insert(runs, record)
        _announce_missed(transaction, row, options, record, None)


def _missed(transaction: Transaction, row: QueueRow, options: CheckedOptions | None, cause: str | None) -> Values:
    columns = new_records(transaction, [row], [options], [None if options is None else row.params])
    record = {name: value for name, (value,) in columns.items()}
    record.update(attempt=row.attempt + 1, started_at=None, outcome="missed", final=True)
    record.update(error=cause and transaction.database.storable(cause), error_class=cause and EXPIRED)
    return record


def _announce_missed(
    transaction: Transaction, row: QueueRow, options: CheckedOptions | None, values: Values, id: int | None
) -> None:
    slot, node = to_datetime(values["scheduled_at"], shown_zone(options)), transaction.client.node
    record = RunRecord(row.task_id, slot, None, None, Outcome.MISSED, values["error"], values["attempt"], node)
    transaction.records.append((record._replace(id=id, shard=row.shard or 0), row.handler))


def announce_lost(
    transaction: Transaction, row: QueueRow, options: CheckedOptions | None, end: End, node: str, *, final: bool
) -> None:
    """`row` is as it was during the attempt."""
    slot, times = (
        to_datetime(row.scheduled_at, shown_zone(options)),
        map(optional_datetime, (end.started, end.completed)),
    )
    record = RunRecord(row.task_id, slot, next(times), next(times), Outcome.LOST, end.error, row.attempt, node)
    transaction.records.append((record._replace(final=final, id=row.run_id, shard=row.shard or 0), row.handler))
