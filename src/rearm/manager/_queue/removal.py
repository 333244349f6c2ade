"""Emptying a task's own row: when it is deleted or replaced, and when it is over."""

from __future__ import annotations

from copy import copy

import sqlalchemy as sa

from rearm.manager._db.dialects.batch import LARGEST_BATCH, chunks
from rearm.manager._db.tables import calendar_uses
from rearm.manager._queue import dependencies
from rearm.manager._queue.rows import FAILED, IN_PROGRESS, SHARD, SLOT, SPLIT, QueueRow, leaving_id, row_id
from rearm.manager._queue.task import FOLDERS_OF_EXTRAS
from rearm.manager._queue.transaction import Transaction

_USES = sa.select(calendar_uses.c.task_id, calendar_uses.c.name).where(calendar_uses.c.task_id == sa.bindparam("id"))


def vacate(transaction: Transaction, own: QueueRow, *, keep_children: bool = False) -> QueueRow:
    """Remove the task, and answer its vacant own row.

    A run in progress goes on in a row of its own, and whatever is stored under the id next waits behind that.
    """
    if own.awaited and not keep_children:
        dependencies.abandon_children(transaction, own, is_gone=True)
    vacant = QueueRow(own.id, own.id, behind=own.behind, awaited=own.awaited and keep_children)
    if own.kind == SLOT:
        has_running_shards = _remove_schedule(transaction, own)
        running = own if own.behind is None else transaction.lock_one(own.behind)
        if running is not None and running.state == SPLIT and not has_running_shards:
            if not running.is_own:
                transaction.rows.remove(running)
            vacant.behind = None
            return transaction.rows.put(vacant)
    else:
        running = own
    if running is not None and running.state in IN_PROGRESS and not running.is_leaving:
        transaction.rows.move(running, leaving_id(own.id))
        running.awaited, vacant.behind = False, running.id
    return transaction.rows.put(vacant)


def _remove_schedule(transaction: Transaction, own: QueueRow) -> bool:
    """Remove all that is not running, and answer whether any shard is."""
    schedule = transaction.lock_schedule(own)
    if schedule is not None:
        transaction.schedules.remove(schedule)
        if '"trigger"' in str(schedule.definition):
            forget_calendar_uses(transaction, own.id)
    has_running_shards = False
    for folder in (*FOLDERS_OF_EXTRAS, SHARD, FAILED):
        for ids in chunks(transaction.ids_under(f"{row_id(folder, own.id)}/", most=2**31 - 1), LARGEST_BATCH):
            for row in transaction.lock(ids):
                if row.state not in IN_PROGRESS:
                    transaction.rows.remove(row)
                has_running_shards |= row.kind == SHARD and row.state in IN_PROGRESS
            transaction.flush()
    return has_running_shards


def remove_if_orphaned(transaction: Transaction, row: QueueRow) -> bool:
    """A row whose task has no own row could never be ended, and would keep its key and its pool's place for ever."""
    is_orphaned = row.task_id not in transaction.rows.held and transaction.is_absent(row.task_id)
    if is_orphaned:
        transaction.rows.remove(row)
    return is_orphaned


def forget_calendar_uses(transaction: Transaction, task_id: str) -> None:
    for use in transaction.connection.execute(_USES, {"id": task_id}).all():
        transaction.delete(calendar_uses, use._asdict())


def set_apart(transaction: Transaction, own: QueueRow, id: str) -> QueueRow:
    """Give the occurrence in a schedule's own row a row of its own, so that the next slot can have this one."""
    row = copy(own)
    row.id, row.behind, row.awaited, row.search_text = id, None, False, None
    return transaction.rows.put(row)
