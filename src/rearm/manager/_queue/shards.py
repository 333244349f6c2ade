"""An occurrence in parts. Its own row stays, as `split`, and holds the task's turn until the last part has ended."""

from __future__ import annotations

from rearm.manager._queue.rows import SHARD, Line, QueueRow, row_id
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction


def split(task: Task, row: QueueRow) -> None:
    """Queue the shards. A retry of the occurrence has put the failed ones there already, and gets no others."""
    transaction = task.transaction
    if row.shards is None:
        row.shards = task.checked.shards
        parts = [transaction.rows.put(_new_shard(row, number)) for number in range(row.shards)]
    else:
        parts = rows_of(transaction, row)
    for part in parts:
        queue_shard(task, row, part)
    transaction.made_new_work = True


def _new_shard(row: QueueRow, number: int) -> QueueRow:
    id = row_id(SHARD, row.task_id, row.occurrence, number)
    return QueueRow(
        id, row.task_id, SHARD, row.occurrence, scheduled_at=row.scheduled_at, shard=number, shards=row.shards
    )


def queue_shard(task: Task, row: QueueRow, part: QueueRow) -> None:
    """A shard carries its definition, as a job does, so that many nodes can claim shards without the task's lock."""
    part.handler, part.pool, part.line = row.handler, row.pool, str(Line.read(row.line)._replace(suspect=False))
    part.options, part.params, part.meta = task.checked.options_text, task.params_of(row), task.own.meta
    part.key, part.due, part.expires_at = row.key, row.due, row.expires_at
    part.join_line(task.transaction.now)


def rows_of(transaction: Transaction, row: QueueRow) -> list[QueueRow]:
    """The shards of the row's occurrence that have not ended."""
    return transaction.lock(transaction.ids_under(row_id(SHARD, row.task_id, row.occurrence)))
