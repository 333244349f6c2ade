"""What an operator does to a stored task, other than saving it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from rearm._errors import RunInterrupted
from rearm._run import Outcome
from rearm._time.durations import format_duration
from rearm.manager._definitions import CheckedDefinition, dump
from rearm.manager._errors import ConflictError
from rearm.manager._monitoring.tasks import not_found
from rearm.manager._queue import followers, jobs, limits, records, shards
from rearm.manager._queue.editing import (
    Editor,
    definition_of,
    editing,
    is_logged,
    lock_if_there,
    lock_task,
    log_change,
    log_task,
    readable_definition,
)
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.records import End
from rearm.manager._queue.removal import vacate
from rearm.manager._queue.retrying import run_again
from rearm.manager._queue.rows import (
    BLOCKED_BY_PARENTS,
    FAILED,
    IDLE,
    IN_PROGRESS,
    REQUEST,
    RUNNING,
    SPLIT,
    UNLISTED,
    QueueRow,
    row_id,
)
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction

# It checks a run's own parameters against the task, and answers all that the run is to have, as JSON.
Overrides = Callable[[CheckedDefinition], str]


def switch(editor: Editor, id: str, *, enabled: bool) -> None:
    """Switching off needs no definition, so it works on a task whose definition cannot be read."""
    with editing(editor) as transaction:
        own, now = lock_task(transaction, id), transaction.now
        if enabled == own.enabled:
            return
        checked = definition_of(transaction, own) if enabled else readable_definition(transaction, own)
        if own.is_job or checked is None:
            own.enabled = enabled
            if own.state not in (*IN_PROGRESS, FAILED, IDLE):
                own.wait(now)
        else:
            task = Task(transaction, own)
            state = task.state()
            if enabled:
                state.resume(checked, now)
            else:
                state.pause(now)
            task.store(state)
            task.expect_success()
            task.line_up()
        own.revision += 1
        log_task(transaction, "enable" if enabled else "disable", id, checked, checked)


def delete(editor: Editor, id: str, *, missing_ok: bool) -> bool:
    """Answer whether it removed a task that had no run in progress."""
    with editing(editor) as transaction:
        own = lock_if_there(transaction, id)
        if own is None or own.state in UNLISTED:
            if missing_ok:
                return False
            raise not_found(id)
        checked, was_running = readable_definition(transaction, own), _in_progress(transaction, own) is not None
        if is_logged(checked):
            detail = {"enabled": own.enabled, "finished": own.state in (IDLE, FAILED), "revision": own.revision}
            log_task(transaction, "delete", id, checked, None, **detail)
        remove_task(transaction, own, checked, "it was deleted")
        return not was_running


def remove_task(transaction: Transaction, own: QueueRow, checked: CheckedDefinition | None, cause: str) -> QueueRow:
    """Account for what the task still owed, and answer its vacant own row."""
    if own.is_job:
        jobs.drop_retry(transaction, own, checked, cause)
    else:
        followers.require_no_followers(transaction, own.id, "id")
        if checked is not None:
            task, endings = Task(transaction, own), Endings(transaction)
            endings.withdraw_extras(task, cause)
            if own.attempt and own.state not in IN_PROGRESS:
                endings.drop_slots_retry(task, own, cause)
    return vacate(transaction, own)


def _in_progress(transaction: Transaction, own: QueueRow, *, leaving_too: bool = False) -> QueueRow | None:
    row = own if own.behind is None else transaction.lock_one(own.behind)
    return row if row is not None and row.state in IN_PROGRESS and (leaving_too or not row.is_leaving) else None


def request_run(editor: Editor, id: str, overrides: Overrides | None) -> None:
    with editing(editor) as transaction:
        own = lock_task(transaction, id)
        checked = definition_of(transaction, own)
        params = checked.params_text if overrides is None else overrides(checked)
        changed = _differences(json.loads(params), checked.params)
        if own.is_job:
            _move_job(transaction, own, checked, params)
        elif checked.transient and checked.at is not None:
            _move_only_slot(Task(transaction, own), changed)
        elif not _add_request(Task(transaction, own), changed):
            return
        log_task(transaction, "run_now", id, checked, checked, **({"params": changed} if changed else {}))


def _differences(params: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name not in stored or dump(stored[name]) != dump(value)}


def _require_waiting(id: str, *, is_running: bool) -> None:
    if is_running:
        raise ConflictError(f"job {id!r} is running, and its work is to be done only once")


def _move_job(transaction: Transaction, own: QueueRow, checked: CheckedDefinition, params: str) -> None:
    """A job has one occurrence, whose work succeeds once. So that is moved, and no other is made."""
    _require_waiting(own.id, is_running=own.state == RUNNING)
    if own.state == BLOCKED_BY_PARENTS:
        raise ConflictError(f"job {own.id!r} depends on jobs that have not succeeded yet")
    assert checked.at is not None
    now = transaction.now
    at = checked.at if own.attempt or own.state == FAILED else min(checked.at, now - checked.jitter_offset(own.id))
    own.enabled, own.revision = True, own.revision + 1
    jobs.describe(transaction.database, own, checked.job(own.id, own.handler, at, params), now)
    if own.state == FAILED:
        run_again(transaction, own)
    else:
        own.due = min(own.due, now)
        own.wait(now)


def _move_only_slot(task: Task, overrides: dict[str, Any]) -> None:
    """Likewise for a job that has a schedule, such as one in shards."""
    transaction, own, state = task.transaction, task.own, task.state()
    _require_waiting(task.id, is_running=task.is_running)
    if own.state == IDLE:
        rows = transaction.lock([*transaction.ids_under(f"{row_id(FAILED, task.id)}/"), *task.extras(REQUEST)])
        for row in rows:
            if overrides:
                row.params, row.checkpoint = dump(json.loads(task.params_of(row)) | overrides), None
            row.due = transaction.now
            if row.id.startswith(f"/{FAILED}/"):
                run_again(transaction, row)
        if not rows:
            _add_request(task, overrides)
        return
    if overrides:
        own.params, own.checkpoint = dump(overrides), None
    state.enabled, own.due = True, min(own.due, transaction.now)
    state.next_slot = state.next_slot and min(state.next_slot, transaction.now)
    task.store(state)


def _add_request(task: Task, overrides: dict[str, Any]) -> bool:
    """The answer is False if a request with the same parameters was waiting already."""
    transaction, params = task.transaction, dump(overrides) if overrides else None
    task.state()  # A damaged task is refused.
    earlier = transaction.lock(task.extras(REQUEST))
    for row in earlier:
        if row.kind == REQUEST and row.params == params and row.attempt == 0 and row.state not in IN_PROGRESS:
            return False
    serial = transaction.serial(after=max((row.occurrence for row in earlier), default=0))
    task.add_extra(row_id(REQUEST, task.id, serial), REQUEST, transaction.now, serial, params)
    task.line_up()
    return True


def cancel_pending(editor: Editor, id: str) -> int:
    with editing(editor) as transaction:
        own = lock_task(transaction, id)
        if own.is_job:
            return 0
        task = Task(transaction, own)
        if count := Endings(transaction).withdraw_extras(task, "it was withdrawn"):
            log_task(transaction, "cancel_pending", id, task.checked, task.checked, count=count)
            task.schedule.has_extras = task.own.behind is not None
            task.note_if_ended()
        return count


def request_stop(editor: Editor, id: str, run_id: int | None) -> list[int] | None:
    """Answer the ids of the runs that are to stop, or None if the task has nothing in progress."""
    with editing(editor) as transaction:
        own = lock_if_there(transaction, id)
        # The run of a task that has been deleted can still be stopped by whoever names it.
        if own is None or (own.state in UNLISTED and (run_id is None or own.behind is None)):
            raise not_found(id)
        row = _in_progress(transaction, own, leaving_too=True)
        if row is None:
            return None
        parts = shards.rows_of(transaction, row) if row.state == SPLIT else [row]
        running = [part for part in parts if part.state == RUNNING]
        if run_id is not None and run_id not in [part.run_id for part in running]:
            return None
        if not row.interrupted:
            checked = None if own.state in UNLISTED else readable_definition(transaction, own)
            log_task(transaction, "interrupt", id, checked, checked)
        for part in row, *running:
            part.interrupted = True
        transaction.made_new_work = True  # The node that has the run is to hear of it at once.
        _stop_waiting_shards(transaction, [part for part in parts if part.state != RUNNING])
        return [part.run_id for part in running if part.run_id is not None]


def _stop_waiting_shards(transaction: Transaction, rows: list[QueueRow]) -> None:
    endings = Endings(transaction)
    if endings.prepare(rows):
        options = endings.options_of(rows[0])
        for row, id in zip(rows, records.log_missed(transaction, rows, options, "it was interrupted"), strict=True):
            row.run_id = id
            endings.end_attempt(row, options, End(Outcome.MISSED, transaction.now, RunInterrupted.__name__))
        endings.finish()


def adopt(editor: Editor, id: str) -> None:
    with editing(editor) as transaction:
        own = lock_task(transaction, id)
        if not own.is_job and (task := Task(transaction, own)).schedule.declared:
            task.schedule.declared = False
            task.store(task.state())
            task.line_up()
            own.revision += 1
            log_task(transaction, "adopt", id, task.checked, task.checked)


def limit_pool(editor: Editor, pool: str, most_runs: int | None) -> None:
    with editing(editor) as transaction:
        old = limits.write_limit(
            transaction.connection, transaction.dialect, transaction.now, pool, most_runs=most_runs
        ).most_runs
        if old != most_runs:
            transaction.made_new_work = True
            before, after = (None if limit is None else str(limit) for limit in (old, most_runs))
            log_change(transaction, "limit_pool", None, before, after, name=pool)


def limit_rate(editor: Editor, pool: str, most_starts: int | None, per: int | None) -> None:
    with editing(editor) as transaction:
        old = limits.write_limit(
            transaction.connection, transaction.dialect, transaction.now, pool, most_starts=most_starts, per=per
        )
        if (old.most_starts, old.per) != (most_starts, per):
            transaction.made_new_work = True
            before, after = (
                None if starts is None else dump(f"{starts}/{format_duration(stretch or 0)}")
                for starts, stretch in ((old.most_starts, old.per), (most_starts, per))
            )
            log_change(transaction, "limit_rate", None, before, after, name=pool)
