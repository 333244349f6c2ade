"""Reading the fronts of the queue's lines. It goes by index and takes no lock."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache, partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm.manager._db.columns import AnyRow, Query, by_index
from rearm.manager._db.dialects.base import Dialect, QueryFor
from rearm.manager._db.tables import queue
from rearm.manager._queue.rows import IN_PROGRESS, RUNNING, SLOT, WAITING

MOST_COUNTED = 10_000

_STEP = 100


def by_line(query: Query) -> Query:
    return by_index(query, "rearm_queue_line", queue)


_STRETCH = (
    by_line(sa.select(queue.c.line, queue.c.due))
    .where(queue.c.state == sa.bindparam("state"), queue.c.line > sa.bindparam("after"))
    .order_by(queue.c.line, queue.c.due)
    .limit(sa.literal_column(str(_STEP)))
    .subquery()
)
_FRONTS = sa.select(_STRETCH.c.line, sa.func.min(_STRETCH.c.due), sa.func.count()).group_by(_STRETCH.c.line)

CAN_EXPIRE = queue.c.expires_at.is_not(None), *(queue.c.state != state for state in IN_PROGRESS)
_DEADLINES = sa.select(
    by_line(sa.select(sa.func.min(queue.c.lease_until))).where(queue.c.state == RUNNING).scalar_subquery(),
    by_index(sa.select(queue.c.expires_at), "rearm_queue_expiry", queue)
    .where(*CAN_EXPIRE)
    .order_by(queue.c.expires_at)
    .limit(1)
    .scalar_subquery(),
)


class Position(NamedTuple):
    """A place in a line. The jobs of a batch all have one due time."""

    due: int
    occurrence: int = -(1 << 62)  # By default it is before all that are due then.


class Backlog(NamedTuple):
    runs: int
    since: int


def first_in_each_line(connection: sa.Connection, state: str, polling: Dialect | None = None) -> dict[str, int]:
    """The earliest due time in each line of the rows in that state.

    Each statement reads a short stretch of the index, and the next begins after the last line met. So a long line
    costs one step, and short ones share theirs, whatever the table's statistics say. The dialect may keep the
    statement's plan, so only a poll, which has the settings that make that safe, is to give it.
    """
    fronts: dict[str, int] = {}
    while True:
        values = {"state": state, "after": max(fronts, default="")}
        found: Any = (
            polling.fetch_all(connection, _FRONTS, values) if polling else connection.execute(_FRONTS, values).all()
        )
        fronts.update((line, due) for line, due, _ in found)
        if sum(count for _, _, count in found) < _STEP:
            return {line: due if type(due) is int else 0 for line, due in fronts.items()}


def first_deadline(connection: sa.Connection, dialect: Dialect) -> int | None:
    """When the first lease runs out, or the first occurrence expires."""
    (times,) = dialect.fetch_all(connection, _DEADLINES, {})
    return min((time for time in times if type(time) is int), default=None)


def _due_in(line: sa.ColumnElement[Any], columns: Query, start: sa.ColumnElement[bool]) -> Query:
    """The first `most` rows that wait in the line, from the start until they are due after `until`."""
    query = by_line(columns).where(queue.c.state == WAITING, queue.c.line == line)
    query = query.where(start, queue.c.due <= sa.bindparam("until"))
    return query.order_by(queue.c.line, queue.c.due, queue.c.occurrence, queue.c.shard).limit(sa.bindparam("most"))


def _due_since(*columns: sa.ColumnElement[Any]) -> Query:
    return _due_in(sa.bindparam("line"), sa.select(*columns), queue.c.due >= sa.bindparam("since"))


@cache
def from_a_position(dialect: Dialect, columns: Query) -> QueryFor:
    """Reading from a known position spares the index's dead entries, which an old snapshot can keep for hours."""
    return partial(_due_in, columns=columns, start=dialect.at_or_after(queue.c.due, queue.c.occurrence))


def fronts(
    connection: sa.Connection, dialect: Dialect, lines: Collection[str], start: Position, until: int, most: int
) -> list[AnyRow]:
    """The first `most` rows of all these lines together, in the order in which they are to run."""
    query_for = from_a_position(dialect, _PLACES)
    found = dialect.for_each(connection, query_for, list(lines), until=until, most=most, **start._asdict())
    return sorted(found, key=lambda row: (row.due, row.occurrence))[:most]


_PLACES = sa.select(queue.c.line, queue.c.due, queue.c.occurrence)
_FIRST_AFTER = _due_since(queue.c.due)
_SLOTS = _due_since(queue.c.kind, queue.c.attempt, queue.c.scheduled_at, queue.c.due)


def first_slot(connection: sa.Connection, line: str, since: int, until: int) -> int:
    """The time that the first due row is for. A slot that passed during a run stands in line at the run's end."""
    rows = connection.execute(_SLOTS, {"line": line, "since": since, "until": until, "most": 20})
    return min((row.scheduled_at if row.kind == SLOT and not row.attempt else row.due for row in rows), default=until)


def first_after(connection: sa.Connection, line: str, time: int) -> int | None:
    due = connection.scalar(_FIRST_AFTER, {"line": line, "since": time + 1, "until": 1 << 62, "most": 1})
    return due if type(due) is int else None


_COUNTED = _due_since(queue.c.due, queue.c.ready_at).subquery()
_BACKLOG = sa.select(
    sa.func.count(),
    sa.func.min(sa.case((_COUNTED.c.due > _COUNTED.c.ready_at, _COUNTED.c.due), else_=_COUNTED.c.ready_at)),
)


def backlog(connection: sa.Connection, first_due: dict[str, int], now: int) -> Backlog:
    """How many rows are due in these lines, up to a limit, and since when the first has waited."""
    runs, since = 0, now
    for line, first in first_due.items():
        values = {"line": line, "since": first, "until": now, "most": MOST_COUNTED - runs}
        count, oldest = connection.execute(_BACKLOG, values).one()
        runs, since = runs + count, min(since, oldest) if count else since
    return Backlog(runs, since)
