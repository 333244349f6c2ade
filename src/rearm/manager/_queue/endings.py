"""The one ending: what follows an attempt, whether it had a result, lost its lease or was too late to start."""

from __future__ import annotations

import sqlalchemy as sa

from rearm._run import Outcome
from rearm._schedule.occurrence import Ending, Missed
from rearm.manager._alerts.rules import Ended
from rearm.manager._db.tables import queue, runs
from rearm.manager._definitions import CheckedOptions, load_options
from rearm.manager._errors import JobFailed
from rearm.manager._queue import dependencies, records, shards
from rearm.manager._queue.dependencies import can_lock_children
from rearm.manager._queue.followers import follow, followers_of
from rearm.manager._queue.records import EXPIRED, End
from rearm.manager._queue.removal import remove_if_orphaned, set_apart, vacate
from rearm.manager._queue.rows import (
    FAILED,
    FAILED_EARLIER,
    IDLE,
    IN_PROGRESS,
    ONCE,
    REQUEST,
    RETRY,
    RUNNING,
    SHARD,
    SLOT,
    SPLIT,
    SUCCEEDED,
    SUSPECT_AFTER,
    UNLISTED,
    Line,
    QueueRow,
    failure_line,
    row_id,
)
from rearm.manager._queue.task import FOLDERS_OF_EXTRAS, Task, require_sound, stamp
from rearm.manager._queue.transaction import Transaction

_SUCCEEDED = Outcome.SUCCEEDED
_RECORD = sa.select(runs.c.error_class, runs.c.error).where(runs.c.id == sa.bindparam("id"))


class Endings:
    """Ends a transaction's attempts. `finish` then does what they need done only once."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._tasks: dict[str, Task] = {}
        self._followers: dict[str, list[str]] = {}
        self._succeeded_parents: list[str] = []
        self._with_ended_shards: set[str] = set()

    def prepare(self, rows: list[QueueRow]) -> list[QueueRow]:
        """Lock what the endings of these rows need, and answer the rows for which all of it could be locked."""
        transaction = self._transaction
        # A row that is not running ends only by being missed, and then takes the jobs that wait for it along.
        rows = [row for row in rows if not row.awaited or row.state == RUNNING or can_lock_children(transaction, row)]
        task_ids = {row.task_id for row in rows if not row.is_job or row.is_leaving}
        if not task_ids:
            return rows
        own_rows = transaction.lock(task_ids)
        transaction.lock_schedules(own_rows)
        self._followers |= followers_of(transaction, [own.id for own in own_rows if own.kind == SLOT])
        needed = [(own.id, id) for own in own_rows for id in (own.behind, *self._followers.get(own.id, ())) if id]
        transaction.lock(id for _, id in needed)
        unready = task_ids - {own.id for own in own_rows}
        for row in rows:
            if row.task_id in unready:
                remove_if_orphaned(transaction, row)
        unready.update(task_id for task_id, id in needed if id not in transaction.rows.held)
        return [row for row in rows if row.task_id not in unready]

    def task(self, id: str) -> Task:
        if id not in self._tasks:
            self._tasks[id] = Task(self._transaction, self._transaction.rows.held[id])
        return self._tasks[id]

    def options_of(self, row: QueueRow) -> CheckedOptions | None:
        """It is None for a run whose task has gone. It raises if the row is damaged, before anything is changed."""
        if row.is_leaving:
            return None
        if row.is_job or self._is_orphaned_shard(row):
            row.require_sound()
            return load_options(row.options)
        task = self.task(row.task_id)
        if row is not task.own:
            row.require_sound()
        require_sound(task.own, task.schedule)
        return task.checked

    def _is_orphaned_shard(self, row: QueueRow) -> bool:
        return row.kind == SHARD and self._split_row(row.task_id).is_leaving

    def _split_row(self, task_id: str) -> QueueRow:
        held = self._transaction.rows.held
        return held[held[task_id].behind or task_id]

    # An attempt.

    def end_attempt(self, row: QueueRow, options: CheckedOptions | None, end: End) -> bool:
        """Answer whether the ending is final, with no retry or recovery to follow."""
        if options is None or row.interrupted or not self._goes_on(row, options, end):
            end = end._replace(retry_in=None, cut_short=False) if end.retry_in is not None or end.cut_short else end
        row.lease_until = None
        if row.is_job and options is not None:
            return self._end_job(row, options, end)
        if row.is_leaving:
            return self._let_go(row)
        if row.kind == SHARD:
            return self._end_shard(row, end)
        task = self.task(row.task_id)
        return self._end_slot(task, end) if row.is_own else self._end_extra(task, row, end)

    def _goes_on(self, row: QueueRow, options: CheckedOptions, end: End) -> bool:
        if self._is_orphaned_shard(row):
            return False
        if not end.cut_short:
            return end.retry_in is not None
        # A body that kills its process must not kill node after node. A shutdown's interruptions do not count.
        most = self._transaction.client.max_recoveries
        within_limit = end.outcome is not Outcome.LOST or most is None or (row.losses or 0) < most
        return (options.recover or end.started is None) and within_limit

    def _ready_for_next_attempt(self, row: QueueRow, end: End) -> None:
        """A recovery keeps its due time, and so its place."""
        if end.cut_short:
            row.losses = (row.losses or 0) + (end.outcome is Outcome.LOST)
        elif end.outcome is Outcome.POSTPONED:
            row.losses, row.postponed_since = None, row.postponed_since or end.time
        else:
            row.losses, row.postponed_since, row.failures = None, None, row.failures + 1
        if not end.cut_short:
            row.due = end.time + (end.retry_in or 0)
        row.line = str(Line.read(row.line)._replace(suspect=(row.losses or 0) >= SUSPECT_AFTER))
        row.state = IDLE

    def _end_job(self, row: QueueRow, options: CheckedOptions, end: End) -> bool:
        transaction = self._transaction
        if end.outcome is _SUCCEEDED:
            if row.awaited:
                self._succeeded_parents.append(row.id)
            if row.attempt > 1:  # Only a job that has had an earlier attempt can have a failure to recover from.
                self.tell(row, options, end)
            if row.kind != ONCE:
                transaction.rows.remove(row)
                return True
            row.due, row.expires_at, row.checkpoint, row.awaited = end.time, None, None, False
            row.enter(SUCCEEDED)
        elif _has_next_attempt(end):
            self._ready_for_next_attempt(row, end)
            stamp(row, row.handler, options, row.params or "{}")
            row.wait(transaction.now)
            return False
        else:
            self.tell(row, options, end)
            self._fail(row, end)
            self._abandon_children_if_expired(row, end)
        return True

    def _end_slot(self, task: Task, end: End) -> bool:
        own, state = task.own, task.state()
        running_extra = state.current if own.behind is not None else None
        if running_extra is not None or state.current is None:  # The occurrence is ending without an attempt.
            state.take_own(task.checked, end.time)
        ending = Ending(end.time, end.retry_in, recover=end.cut_short, postponed=end.outcome is Outcome.POSTPONED)
        aftermath = state.finish(task.checked, ending)
        state.current = running_extra
        if aftermath.final:
            self._conclude(task, own, end, is_last=state.next_slot is None)
            records.log_passed_over(self._transaction, own, task.checked, aftermath.missed)
            own.start_afresh(self._transaction.serial())
            own.state, own.interrupted, own.params = IDLE, False, None
        else:
            task.schedule.last_run_id = own.run_id
            self._ready_for_next_attempt(own, end)
        task.store(state, not_before=end.time)
        self._move_on(task, end)
        return aftermath.final

    def _end_extra(self, task: Task, row: QueueRow, end: End) -> bool:
        transaction, state, final = self._transaction, task.state(row.ready_at), not _has_next_attempt(end)
        if task.own.behind == row.id:
            task.own.behind = None
            aftermath = state.finish(task.checked, Ending(end.time, queued=row.kind not in (REQUEST, RETRY)))
            records.log_passed_over(transaction, task.own, task.checked, aftermath.missed)
            task.store(state, not_before=end.time)
        if final:
            if row.shards is not None and row.state != SPLIT:
                self.fail_shards_of(task, row)
            transaction.rows.remove(row)
            self._conclude(task, row, end, is_last=task.own.state == IDLE and task.schedule.follows is None)
        else:
            task.schedule.last_run_id = row.run_id
            self._ready_for_next_attempt(row, end)
            row.join_line(transaction.now)
        self._move_on(task, end)
        return final

    def _end_shard(self, row: QueueRow, end: End) -> bool:
        transaction = self._transaction
        if _has_next_attempt(end):
            self._ready_for_next_attempt(row, end)
            row.join_line(transaction.now)
            return False
        self._with_ended_shards.add(row.task_id)
        transaction.rows.remove(row)
        if not self._is_orphaned_shard(row):
            self._split_row(row.task_id).run_id = row.run_id
            if end.outcome is not _SUCCEEDED:
                self._fail(
                    set_apart(transaction, row, row_id(FAILED, row.task_id, row.occurrence, row.shard or 0)), end
                )
        return True

    def _end_sharded(self, task_id: str) -> None:
        """The occurrence ends with its last shard, and has succeeded if none of them is failed."""
        transaction, row = self._transaction, self._split_row(task_id)
        if row.state != SPLIT or transaction.ids_under(row_id(SHARD, task_id, row.occurrence), 1):
            return
        end = End(_SUCCEEDED, transaction.now)
        if not row.is_leaving and (failed := transaction.ids_under(_failed_id(row), 1)):
            row.run_id = transaction.connection.scalar(sa.select(queue.c.run_id).where(queue.c.id == failed[0]))
            end = self._as_logged(row)
        self.end_attempt(row, self.options_of(row), end)

    def _let_go(self, row: QueueRow) -> bool:
        transaction = self._transaction
        own = transaction.rows.held[row.task_id]
        transaction.rows.remove(row)
        own.behind = None
        if own.state not in (*UNLISTED, IDLE, FAILED):
            own.wait(transaction.now)
        if own.kind == SLOT:
            self.task(own.id).line_up()
        return True

    # An occurrence that gets no further attempt.

    def miss(self, row: QueueRow, options: CheckedOptions, cause: str, time: int) -> None:
        """The occurrence is too late to start, which counts as a failure."""
        transaction = self._transaction
        (row.run_id,) = records.log_missed(transaction, [row], options, cause)
        transaction.errors.append((JobFailed(f"task {row.task_id!r} has not run: {cause}"), row.task_id))
        self.end_attempt(row, options, End(Outcome.MISSED, time, EXPIRED, cause))

    def drop_retry(self, row: QueueRow, options: CheckedOptions | None, cause: str) -> End:
        """An edit has dropped the attempt that was to come, so the failure before it is final after all."""
        transaction, end = self._transaction, self._as_logged(row)
        transaction.connection.execute(runs.update().where(runs.c.id == row.run_id), {"final": True})
        error = JobFailed(f"task {row.task_id!r} gets no further attempt, as {cause}: {end.error or end.outcome}")
        transaction.errors.append((error, row.task_id))
        if options is not None and (row.is_job or row.kind == SHARD):
            self.tell(row, options, end)
        return end

    def drop_slots_retry(self, task: Task, row: QueueRow, cause: str) -> None:
        self._conclude(task, row, self.drop_retry(row, None, cause), is_last=True)

    def withdraw_extras(self, task: Task, cause: str) -> int:
        """Remove the extra runs that wait, and answer how many. The log accounts for each."""
        transaction = self._transaction
        rows = transaction.lock(id for folder in FOLDERS_OF_EXTRAS for id in task.extras(folder))
        rows = [row for row in rows if row.state not in IN_PROGRESS]
        for row in rows:
            if row.shards is not None:
                self.fail_shards_of(task, row)
            elif row.attempt:
                self.drop_slots_retry(task, row, cause)
            transaction.rows.remove(row)
            records.log_passed_over(transaction, row, task.checked, Missed(row.scheduled_at, passed_over=True))
        return len(rows)

    def fail_shards_of(self, task: Task, row: QueueRow) -> None:
        """The retry of a sharded occurrence is not going to start, so its shards are failed again."""
        for shard in shards.rows_of(task.transaction, row):
            self._transaction.rows.move(shard, row_id(FAILED, task.id, shard.occurrence, shard.shard or 0))
            self._fail(shard, self._as_logged(shard))

    def _as_logged(self, row: QueueRow) -> End:
        record = self._transaction.connection.execute(_RECORD, {"id": row.run_id}).first()
        error_class, error = (None, None) if record is None else record
        return End(Outcome.FAILED, self._transaction.now, error_class, error)

    # What follows the end of an occurrence.

    def _fail(self, row: QueueRow, end: End) -> None:
        row.line = failure_line(row.handler, self._transaction.database.storable(end.error_class or "Exception")[:190])
        row.due, row.expires_at, row.interrupted = self._transaction.now, None, False
        row.enter(FAILED)

    def _conclude(self, task: Task, row: QueueRow, end: End, *, is_last: bool) -> None:
        """Note how the task stands now. A failed occurrence is kept, so that it can be retried."""
        transaction, schedule = self._transaction, task.schedule
        schedule.last_run_id = row.run_id
        if end.outcome is _SUCCEEDED:
            task.expect_success()
            self._lead(task, row)
            if row.kind == RETRY and schedule.failed_occurrence not in (None, row.occurrence):
                return  # A later occurrence has failed since, and the task is failing still.
        if schedule.failed_occurrence not in (None, row.occurrence):
            for earlier in transaction.lock(transaction.ids_under(row_id(FAILED, task.id, schedule.failed_occurrence))):
                earlier.state = FAILED_EARLIER
        schedule.failed_occurrence = None if end.outcome is _SUCCEEDED else row.occurrence
        self.tell(row, task.checked, end, is_last=is_last)
        if end.outcome is not _SUCCEEDED:
            if row.shards is None:  # Otherwise its failed shards stand for it.
                failed = set_apart(transaction, row, _failed_id(row))
                failed.params = task.params_of(row)
                self._fail(failed, end)
            self._abandon_children_if_expired(task.own, end)

    def _lead(self, task: Task, row: QueueRow) -> None:
        """Give each follower an occurrence for this one."""
        for id in self._followers.get(task.id, ()):
            follower = self.task(id)
            if follower.own.enabled and follower.schedule.follows == task.id:
                follow(follower, row)
                self._transaction.made_new_work = True

    def _abandon_children_if_expired(self, own: QueueRow, end: End) -> None:
        if own.awaited and end.outcome is Outcome.MISSED:
            dependencies.abandon_children(self._transaction, own, is_gone=False)

    def _move_on(self, task: Task, end: End) -> None:
        """Line up the task's next occurrence, or else remove a transient task that is done."""
        task.line_up()
        task.note_if_ended()
        if end.outcome is not _SUCCEEDED or task.schedule.ended_at != self._transaction.now:
            return
        if task.own.awaited:
            self._succeeded_parents.append(task.id)
        vacate(self._transaction, task.own, keep_children=True)

    def tell(self, row: QueueRow, options: CheckedOptions, end: End, *, is_last: bool = True) -> None:
        """Have the alerts' rules hear of it. Nobody needs telling that an operator stopped a run."""
        if end.was_told or (row.interrupted and end.outcome is not _SUCCEEDED):
            return
        serial = row.occurrence if row.is_job else self.task(row.task_id).schedule.serial
        failed = end.outcome is not _SUCCEEDED
        self._transaction.ended_for_alerts.append(
            Ended(
                row.task_id,
                row.handler,
                serial,
                row.is_job,
                failed,
                end.error_class,
                end.error,
                options.alert_after,
                is_last,
            )
        )

    def finish(self) -> None:
        while self._with_ended_shards:
            self._end_sharded(self._with_ended_shards.pop())
        if self._succeeded_parents:
            dependencies.note_successes(self._transaction, self._succeeded_parents)
            self._succeeded_parents = []


def _has_next_attempt(end: End) -> bool:
    return end.retry_in is not None or end.cut_short


def _failed_id(row: QueueRow) -> str:
    return row_id(FAILED, row.task_id, row.occurrence)
