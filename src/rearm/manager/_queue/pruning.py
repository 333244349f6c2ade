"""Dropping what is old, a batch at a time, so that no table grows without bound."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from rearm._time.durations import DAY
from rearm.manager._db.columns import Query, by_index
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.tables import changes, nodes, outputs, queue, runs, schedules
from rearm.manager._queue import dependencies, lines
from rearm.manager._queue.removal import vacate
from rearm.manager._queue.rows import DISCARDED, FAILED, FAILED_EARLIER, SHARD, SPLIT, SUCCEEDED, QueueRow
from rearm.manager._queue.transaction import Transaction

KEEP_CHANGES = 365 * DAY

# Ids grow with time, so the oldest rows are the first by primary key, and no index on a time is needed.
_OLDEST_RUNS = by_index(sa.select(runs.c.id, runs.c.logged_at), "PRIMARY", runs).where(runs.c.outcome != "running")
_OLDEST_CHANGES = sa.select(changes.c.id, changes.c.logged_at).order_by(changes.c.id)
_SILENT_NODES = sa.select(nodes.c.id).where(nodes.c.alive_until <= sa.bindparam("since")).limit(LARGEST_BATCH)
_OLDEST_SCHEDULES = (
    by_index(sa.select(schedules.c.id, schedules.c.ended_at), "rearm_schedules_ended", schedules)
    .where(schedules.c.ended_at.is_not(None))
    .order_by(schedules.c.ended_at)
)
_OLDEST_IN_LINE = (
    lines.by_line(sa.select(queue.c.id, queue.c.due))
    .where(queue.c.state == sa.bindparam("state"), queue.c.line == sa.bindparam("line"))
    .order_by(queue.c.line, queue.c.due)
)


class Pruning:
    """One round. Afterwards `next_time` is when the first record or job that it has left will be old enough to go."""

    def __init__(self, transaction: Transaction, keep_runs: int) -> None:
        self._transaction, self._keep = transaction, keep_runs
        self.next_time = transaction.now + min(keep_runs, KEEP_CHANGES)
        self.has_more = False

    def prune(self) -> None:
        transaction, keep = self._transaction, self._keep
        for id in self._remove(runs, self._old(_OLDEST_RUNS.order_by(runs.c.id), keep)):
            for complete in False, True:
                transaction.delete(outputs, {"run_id": id, "complete": complete})
        self._remove(changes, self._old(_OLDEST_CHANGES, KEEP_CHANGES))
        self._remove(nodes, list(transaction.connection.scalars(_SILENT_NODES, {"since": transaction.now - DAY})))
        for own in transaction.lock(self._old(_OLDEST_SCHEDULES, keep)):
            transaction.lock_schedules([own])
            if getattr(transaction.schedules.held.get(own.id), "ended_at", None) is not None:
                self._remove_task(own)
        for state in FAILED, FAILED_EARLIER, SUCCEEDED, DISCARDED:
            for line, first in lines.first_in_each_line(transaction.connection, state).items():
                self.next_time = min(self.next_time, first + keep) if first + keep > transaction.now else self.next_time
                if first + keep <= transaction.now and not self.has_more:
                    for row in transaction.lock(self._old(_OLDEST_IN_LINE.params(state=state, line=line), keep)):
                        if row.state == state and row.due + keep <= transaction.now:
                            self._remove_ended(row)

    def _old(self, oldest: Query, keep: int) -> list[Any]:
        """The ids of a batch of the rows that have been kept for long enough."""
        connection, now = self._transaction.connection, self._transaction.now
        rows = connection.execute(oldest.limit(1)).all()
        if rows and rows[0][1] + keep <= now:
            rows = connection.execute(oldest.limit(LARGEST_BATCH)).all()
        old = [id for id, time in rows if time + keep <= now]
        self.next_time = min([self.next_time, *(time + keep for _, time in rows if time + keep > now)])
        self.has_more |= len(old) > LARGEST_BATCH // 2
        return old

    def _remove(self, table: sa.Table, ids: list[Any]) -> list[Any]:
        query = by_index(sa.select(table.c.id), "PRIMARY", table).where(table.c.id.in_(ids))
        locked = list(self._transaction.connection.scalars(query.with_for_update(skip_locked=True))) if ids else []
        for id in locked:
            self._transaction.delete(table, {"id": id})
        return locked

    def _remove_task(self, own: QueueRow) -> None:
        if not own.awaited or dependencies.can_lock_children(self._transaction, own):
            vacate(self._transaction, own)

    def _remove_ended(self, row: QueueRow) -> None:
        transaction = self._transaction
        if row.is_own:
            self._remove_task(row)
        elif transaction.rows.held.get(row.id) is row and (own := transaction.lock_one(row.task_id)) is not None:
            if row.kind == SHARD and (own.state == SPLIT or own.behind is not None):
                return  # Without it, an occurrence that is still in progress would count as a success.
            transaction.rows.remove(row)
            transaction.lock_schedules([own])
            schedule = transaction.schedules.held.get(own.id)
            if schedule is not None and schedule.failed_occurrence == row.occurrence:
                schedule.failed_occurrence = None
