"""Tasks whose schedule is the successes of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import sqlalchemy as sa

from rearm._errors import InvalidInputError
from rearm.manager._db.columns import Query, by_index
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import schedules
from rearm.manager._errors import StoredDataError
from rearm.manager._queue.rows import BLOCKED_BY_TASK, FOLLOW, UNLISTED, QueueRow, ScheduleRow, row_id
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction


def followers_of(transaction: Transaction, ids: Sequence[str]) -> dict[str, list[str]]:
    """The caller holds these tasks' locks, which whoever saves a follower takes too."""
    followers = defaultdict(list)
    for some in chunks(ids):
        for leader, id in transaction.search(
            _followers(transaction.dialect), {"ids": transaction.dialect.listed(some)}
        ):
            followers[leader].append(id)
    return followers


@cache
def _followers(dialect: Dialect) -> Query:
    query = by_index(sa.select(schedules.c.follows, schedules.c.id), "rearm_schedules_follows", schedules)
    return query.where(schedules.c.follows.is_not(None), dialect.among(schedules.c.follows, "ids"))


def follow(follower: Task, succeeded: QueueRow) -> None:
    """Give the follower an occurrence with the same scheduled time."""
    transaction, serial = follower.transaction, follower.transaction.serial(after=follower.schedule.serial)
    id = row_id(FOLLOW, follower.id, serial)
    try:
        follower.add_extra(id, FOLLOW, succeeded.scheduled_at, serial)
        follower.line_up()
    except (StoredDataError, ImportError):  # It is kept, and the sweep lines it up once the definition can be read.
        own, now = follower.own, transaction.now
        row = QueueRow(id, own.id, FOLLOW, serial, BLOCKED_BY_TASK, own.line, own.handler, own.pool, due=now)
        row.scheduled_at, follower.schedule.has_extras = succeeded.scheduled_at, True
        transaction.rows.put(row)


def check_leader(transaction: Transaction, id: str, leader: str) -> None:
    """Lock every task that this one would come after, so that no other editor can close a circle meanwhile."""

    def schedule_of(id: str) -> ScheduleRow | Literal["job"] | None:
        found = transaction.lock_own_rows([id]) if could_be_stored(transaction.database, id) else []
        if not found or found[0].state in UNLISTED:
            return None
        return "job" if found[0].is_job else Task(transaction, found[0]).schedule

    check_chain(id, leader, schedule_of)


def check_chain(id: str, leader: str, schedule_of: Callable[[str], ScheduleRow | Literal["job"] | None]) -> None:
    chain = [id]
    next_id: str | None = leader
    while next_id is not None:
        if next_id in chain:
            raise circle([*chain, next_id])
        schedule = schedule_of(next_id)
        if not isinstance(schedule, ScheduleRow) or schedule.transient:
            cause = "is not a stored task" if schedule is None else "is a job: to run after one, use depends_on="
            raise InvalidInputError(f"follows names {next_id!r}, which {cause}", "follows", "unknown")
        chain.append(next_id)
        next_id = schedule.follows


def circle(ids: Sequence[str]) -> InvalidInputError:
    return InvalidInputError(f"follows would make a circle: {' follows '.join(map(repr, ids))}", "follows", "invalid")


def require_no_followers(transaction: Transaction, id: str, field: str) -> None:
    transaction.flush()
    if ids := sorted(followers_of(transaction, [id]).get(id, ())):
        message = f"task {id!r} is followed by {', '.join(map(repr, ids[:5]))}: delete or change that first"
        raise InvalidInputError(message, field, "in_use")
