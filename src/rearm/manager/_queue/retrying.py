"""Running failed occurrences again, and discarding them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from rearm._errors import TaskNotFoundError
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.tables import queue, runs
from rearm.manager._definitions import load_options
from rearm.manager._errors import ConflictError
from rearm.manager._queue import dependencies, lines, shards
from rearm.manager._queue.claims import UNREADABLE
from rearm.manager._queue.editing import Editor, editing, lock_if_there, log_change, log_task, readable_definition
from rearm.manager._queue.records import EXPIRED
from rearm.manager._queue.removal import vacate
from rearm.manager._queue.rows import (
    BLOCKED_BY_PARENTS,
    BLOCKED_BY_TASK,
    DISCARDED,
    FAILED,
    IDLE,
    ONCE,
    REQUEST,
    RETRY,
    SHARD,
    SLOT,
    SPLIT,
    QueueRow,
    row_id,
)
from rearm.manager._queue.task import Task, stamp
from rearm.manager._queue.transaction import Transaction

_RECORD = sa.select(runs.c.task_id, runs.c.occurrence, runs.c.shard).where(runs.c.id == sa.bindparam("id"))
_FAILED_IN_LINE = (
    lines.by_line(sa.select(queue.c.id, queue.c.task_id, queue.c.due))
    .where(queue.c.state == FAILED, queue.c.line == sa.bindparam("line"))
    .where(queue.c.due >= sa.bindparam("since"), queue.c.due <= sa.bindparam("until"))
    .order_by(queue.c.line, queue.c.due)
    .limit(sa.bindparam("most"))
)


class FailureFilter(NamedTuple):
    handler: str | None
    error: str | None
    since: int | None
    until: int | None

    def takes(self, line: str) -> bool:
        handler, _, error = line.partition("/")
        return self.handler in (None, handler) and self.error in (None, error)


def retry(editor: Editor, run_id: int) -> None:
    with editing(editor) as transaction:
        record = transaction.connection.execute(_RECORD, {"id": run_id}).first()
        if record is None:
            raise TaskNotFoundError(f"the run log has no record with the id {run_id}")
        own, row = lock_if_there(transaction, record.task_id), None
        if own is not None and own.is_job:
            row = own if own.state == FAILED and (own.occurrence == record.occurrence or own.run_id == run_id) else None
        elif own is not None and record.occurrence is not None:
            id = row_id(FAILED, own.id, record.occurrence, *[record.shard] * (record.shard is not None))
            row = next(iter(transaction.lock(transaction.ids_under(id, 1))), None)
        if own is None or row is None:
            raise ConflictError(
                f"run {run_id} of task {record.task_id!r} is not failed now, so there is nothing to retry"
            )
        run_again(transaction, row)
        checked = readable_definition(transaction, own)
        log_task(transaction, "retry", own.id, checked, checked, run_id=run_id)


def run_again(transaction: Transaction, row: QueueRow) -> bool:
    """Queue a failed occurrence with a fresh set of attempts. Its task's own row is locked."""
    row.require_sound()
    now = transaction.now
    if row.is_job:
        options, was_missed = load_options(row.options), row.line.endswith(f"/{EXPIRED}")
        _forget_failures(row, now, None if options.expires is None else now + options.expires)
        row.state, row.enabled = IDLE, True
        stamp(row, row.handler, options, row.params or "{}")
        if was_missed and (row.id, row.occurrence) in dependencies.still_waiting(transaction, [row.id]):
            row.enter(BLOCKED_BY_PARENTS)
        row.wait(now)
        return True
    task = Task(transaction, transaction.rows.held[row.task_id])
    _forget_failures(row, now, task.expiry_after(now))
    row.enter(BLOCKED_BY_TASK)
    if row.kind == SHARD:
        _run_shard_again(task, row)
    else:
        transaction.rows.move(row, row_id(REQUEST, task.id, row.occurrence))
        row.kind, task.schedule.has_extras, task.schedule.ended_at = RETRY, True, None
        task.stamp(row)
    task.line_up()
    return True


def _forget_failures(row: QueueRow, now: int, expires_at: int | None) -> None:
    row.failures, row.losses, row.postponed_since = 0, None, None
    row.due, row.ready_at, row.expires_at = now, now, expires_at


def _run_shard_again(task: Task, shard: QueueRow) -> None:
    """It rejoins its occurrence if that is still in progress, and else waits for a retry of the occurrence."""
    transaction, request_id = task.transaction, row_id(REQUEST, task.id, shard.occurrence)
    transaction.rows.move(shard, row_id(SHARD, task.id, shard.occurrence, shard.shard or 0))
    shard.expires_at = None
    running = transaction.lock_one(task.own.behind or task.id)
    if running is not None and running.state == SPLIT and running.occurrence == shard.occurrence:
        running.interrupted = False
        shards.queue_shard(task, running, shard)
    elif not transaction.ids_under(request_id, 1):
        task.add_extra(request_id, RETRY, shard.scheduled_at, shard.occurrence, shard.params).shards = shard.shards


def discard(transaction: Transaction, row: QueueRow) -> bool:
    """Delete a failed job. One that was stored with `"once"` goes on holding its id."""
    own = transaction.rows.held[row.task_id]
    if own.kind == SLOT and not (Task(transaction, own).schedule.transient and Task(transaction, own).has_ended):
        return False
    vacant = vacate(transaction, own)
    if own.kind == ONCE:
        own.state, own.awaited, own.behind = DISCARDED, False, vacant.behind
        transaction.rows.put(own)
    return True


def for_each_failure(
    editor: Editor, wanted: FailureFilter, action: Callable[[Transaction, QueueRow], bool], name: str
) -> int:
    """Answer how many failed rows `action` took. Each batch is a transaction of its own, so no node waits for long."""
    with editor.database.read() as connection:
        now = editor.database.now(connection)  # What fails again meanwhile is not taken a second time.
        fronts = lines.first_in_each_line(connection, FAILED)
    count, until = 0, now if wanted.until is None else min(now, wanted.until)
    for line in filter(wanted.takes, fronts):
        since = fronts[line] if wanted.since is None else max(fronts[line], wanted.since)
        count += _for_each_in_line(editor, line, since, until, action)
    if count:
        with editing(editor) as transaction:
            log_change(transaction, name, None, None, None, count=count, handler=wanted.handler, error=wanted.error)
    return count


def _for_each_in_line(
    editor: Editor, line: str, since: int, until: int, action: Callable[[Transaction, QueueRow], bool]
) -> int:
    count, passed_over = 0, set[str]()  # These stay failed, and were due at `since`.
    while True:
        with editing(editor) as transaction:
            values = {"line": line, "since": since, "until": until, "most": LARGEST_BATCH + len(passed_over)}
            found = [
                row for row in transaction.connection.execute(_FAILED_IN_LINE, values) if row.id not in passed_over
            ]
            if not found:
                return count
            transaction.lock_schedules(transaction.lock({row.task_id for row in found}))
            taken = set()
            for row in transaction.lock(row.id for row in found):
                id, is_failed = row.id, transaction.rows.held.get(row.id) is row and row.state == FAILED
                try:
                    if (
                        is_failed
                        and row.task_id in transaction.rows.held
                        and row.due <= until
                        and action(transaction, row)
                    ):
                        taken.add(id)
                except UNREADABLE:
                    continue
        count += len(taken)
        passed_over = passed_over if found[-1].due == since else set()
        since = found[-1].due
        passed_over |= {row.id for row in found if row.id not in taken and row.due == since}
        if len(found) >= LARGEST_BATCH:
            editor.database.let_others_write()
