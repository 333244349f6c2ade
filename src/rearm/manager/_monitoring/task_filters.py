"""The filters of tasks, as conditions on their own rows.

The queue has one index, on the state and the line. Where that shows a filter to match few tasks, they are fetched by
id. Otherwise they are many, and a walk in order of id soon has a page of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm.manager._db.columns import by_index
from rearm.manager._db.database import Database
from rearm.manager._db.lookups import could_be_stored, folded
from rearm.manager._db.tables import queue, schedules
from rearm.manager._monitoring.overdue import Waits
from rearm.manager._queue import rows
from rearm.manager._queue.lines import by_line, first_in_each_line
from rearm.manager._queue.rows import (
    FAILED,
    IDLE,
    IN_PROGRESS,
    IS_OWN_ROW,
    PAUSED,
    UNLISTED,
    WAITING,
    Line,
    under,
)
from rearm.manager._queue.task import FOLDERS_OF_EXTRAS

Condition = sa.ColumnElement[bool]

HELD_BACK = rows.BLOCKED_BY_KEY, rows.BLOCKED_BY_PARENTS

# For each state that a filter takes: the states of which a task that matches has a row.
_ROW_STATES = {
    "running": IN_PROGRESS,
    "disabled": (PAUSED, IDLE),
    "blocked": HELD_BACK,
    "overdue": (WAITING,),
    "scheduled": (WAITING, rows.BLOCKED_BY_TASK, IDLE),
    "finished": (IDLE, FAILED),
    "failing": (FAILED,),
}
STATES = tuple(_ROW_STATES)

_FEW = 1_000  # So many ids are read and sorted in about the time that a page of rows takes.


class TaskFilter(NamedTuple):
    search: str | None = None
    state: str | None = None
    handler: str | None = None
    pool: str | None = None
    transient: bool | None = None
    error: str | None = None
    after: str | None = None
    ids: Sequence[str] | None = None


def matching(
    database: Database, connection: sa.Connection, now: int, wanted: TaskFilter, query: sa.Select[Any]
) -> sa.Select[Any]:
    """`query`, of the queue's columns, for the own rows of the tasks that pass the filters, in order of id."""
    # IS TRUE keeps a planner from the index of states, by which it would read every match and then sort them.
    query = by_index(query, "PRIMARY", queue).where(
        sa.and_(*_conditions(database, connection, now, wanted)).is_(sa.true())
    )
    ids = wanted.ids if wanted.ids is not None else _few_candidates(database, connection, now, wanted)
    id = queue.c.id
    if ids is not None:
        query = query.where(id.in_([each for each in ids if could_be_stored(database, each)]))
    elif wanted.transient is False:
        id = schedules.c.id
        query = query.join_from(schedules, queue, queue.c.id == id)
    return query.where(id > database.storable(wanted.after or "")).order_by(id)


def _few_candidates(database: Database, connection: sa.Connection, now: int, wanted: TaskFilter) -> list[str] | None:
    """Ids among which are those of all the tasks that match, or None if they are many."""
    state = "failing" if wanted.error is not None else wanted.state
    if state is None and wanted.handler is None and wanted.pool is None:
        return None
    row_states = {each for name, some in _ROW_STATES.items() if state in (None, name) for each in some}
    found: list[str] = []
    for row_state in sorted(row_states):
        query = by_line(sa.select(queue.c.task_id)).where(queue.c.state == row_state)
        if state == "overdue":
            query = query.where(Waits(connection, now).condition())
        elif wanted.pool is not None and row_state == WAITING:
            lines = first_in_each_line(connection, WAITING)
            query = query.where(queue.c.line.in_([text for text in lines if _is_in(text, wanted.pool)]))
        elif wanted.pool is not None:
            query = query.where(queue.c.pool == database.storable(wanted.pool))
        if wanted.error is not None:
            query = query.where(queue.c.line.in_(_failure_lines(connection, wanted.error)))
        elif wanted.handler is not None:
            handler = database.storable(wanted.handler)
            query = query.where(queue.c.line > f"{handler}/", queue.c.line < f"{handler}0")
        query = query.order_by(queue.c.line, queue.c.due)
        if row_state == FAILED and wanted.transient is False:  # However many jobs have failed, none is wanted.
            query = sa.select(schedules.c.id).where(schedules.c.failed_occurrence.is_not(None))
        found += connection.scalars(query.limit(_FEW - len(found)))
        if len(found) == _FEW:
            return None
    return found


def _failure_lines(connection: sa.Connection, error: str) -> list[str]:
    return [line for line in first_in_each_line(connection, FAILED) if line.partition("/")[2] == error]


def _conditions(database: Database, connection: sa.Connection, now: int, wanted: TaskFilter) -> list[Condition]:
    conditions = [IS_OWN_ROW, queue.c.state.not_in(UNLISTED)]
    text = sa.func.coalesce(queue.c.search_text, sa.cast(queue.c.id + "\n" + queue.c.handler, sa.Text))
    conditions += [text.contains(word, autoescape=True) for word in folded(database, wanted.search or "").split()]
    for column, name in (queue.c.handler, wanted.handler), (queue.c.pool, wanted.pool):
        if name is not None:
            conditions.append(column == database.storable(name))
    if wanted.transient:  # This reads the schedules once, and not once for each recurring task that is passed over.
        transient_ids = sa.select(schedules.c.id).where(schedules.c.transient).correlate(None)
        conditions.append(sa.or_(queue.c.kind != rows.SLOT, queue.c.id.in_(transient_ids)))
    elif wanted.transient is False:
        conditions.append(_has_schedule(~schedules.c.transient))
    if wanted.error is not None:
        has_failed = sa.and_(queue.c.state == FAILED, queue.c.line.in_(_failure_lines(connection, wanted.error)))
        conditions.append(sa.or_(has_failed, _has_other_row("failed", has_failed)))
    if wanted.state == "failing":
        conditions.append(sa.or_(queue.c.state == FAILED, _has_schedule(schedules.c.failed_occurrence.is_not(None))))
    elif wanted.state is not None:
        conditions.append(_is_in_state(connection, now, wanted.state))
    return conditions


def _is_in_state(connection: sa.Connection, now: int, state: str) -> Condition:
    """`tasks.py` has the same rules for rows that have been read."""
    is_behind = sa.and_(queue.c.behind.is_not(None), ~queue.c.behind.startswith("/leaving/"))
    has_pending = sa.or_(*(_has_other_row(folder) for folder in FOLDERS_OF_EXTRAS))
    goes_on = sa.or_(_has_schedule(schedules.c.follows.is_not(None)), has_pending)
    rules: list[tuple[Condition, str]] = [
        (sa.or_(queue.c.state.in_(IN_PROGRESS), is_behind), "running"),
        (queue.c.state == FAILED, "finished"),
        (~queue.c.enabled, "disabled"),
        (queue.c.state.in_(HELD_BACK), "blocked"),
    ]
    if state in ("overdue", "scheduled"):
        is_overdue = Waits(connection, now).condition()
        others = (_has_other_row(folder, is_overdue) for folder in FOLDERS_OF_EXTRAS)
        rules.append((sa.or_(is_overdue, *others), "overdue"))
    if state in ("finished", "scheduled"):
        rules.append((sa.and_(queue.c.state == IDLE, ~goes_on), "finished"))
    return sa.case(*((rule, int(name == state)) for rule, name in rules), else_=int(state == "scheduled")) != 0


def _has_schedule(condition: Condition) -> Condition:
    return sa.exists().where(schedules.c.id == queue.c.id, condition).correlate(queue)


def _has_other_row(folder: str, *conditions: Condition) -> Condition:
    query = by_index(sa.select(queue.c.task_id), "PRIMARY", queue).correlate(None)
    return queue.c.id.in_(query.where(*under(f"/{folder}"), *(each.is_(sa.true()) for each in conditions)))


def _is_in(line: str, pool: str) -> bool:
    return Line.is_readable(line) and Line.read(line).pool == pool
