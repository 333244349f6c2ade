"""Saving tasks: one at a time, from `schedule`, and in bulk."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Literal

from rearm._errors import InvalidInputError
from rearm._time.instants import to_datetime
from rearm.manager._db.dialects.batch import Batch
from rearm.manager._db.lookups import require_storable
from rearm.manager._db.tables import queue, schedules
from rearm.manager._definitions import CheckedDefinition, load
from rearm.manager._errors import ConflictError
from rearm.manager._monitoring.tasks import stored_task
from rearm.manager._queue import dependencies, followers, jobs, records
from rearm.manager._queue.editing import (
    Editor,
    all_or_nothing,
    definition_of,
    editing,
    is_logged,
    last_revisions,
    log_task,
    readable_definition,
)
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.removal import vacate
from rearm.manager._queue.rows import (
    BLOCKED_BY_PARENTS,
    FAILED,
    IDLE,
    JOB,
    ONCE,
    RUNNING,
    SLOT,
    UNLISTED,
    VACANT,
    QueueRow,
    ScheduleRow,
)
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction
from rearm.manager._queue.wake_ups import finish
from rearm.manager._schedules.actions import remove_task
from rearm.manager._schedules.calendars import record_uses
from rearm.manager._schedules.revising import revise
from rearm.manager._types import StoredTask

IfExists = Literal["raise", "keep", "replace", "coalesce", "once"]

_CHUNK = 1_000


def save(
    editor: Editor, checked: CheckedDefinition, enabled: bool | None, if_revision: int | None, finished: bool
) -> StoredTask:
    _require_storable(editor, checked)
    with editing(editor) as transaction:
        (own,) = transaction.lock_own_rows([checked.id], make=True)
        revision = 0 if own.state in UNLISTED else own.revision
        if if_revision not in (None, revision):
            found = f"is at revision {revision}" if revision else "does not exist"
            raise ConflictError(
                f"task {checked.id!r} {found}, but if_revision is {if_revision}: it was changed meanwhile"
            )
        if finished and (revision or checked.at is None):
            raise InvalidInputError("finished is for a new task that runs once", "finished", "does_not_apply")
        own.revision = own.revision or last_revisions(transaction, [own.id]).get(own.id, 0)
        return _answer(transaction, write_definition(transaction, own, checked, enabled, finished=finished))


def schedule(
    editor: Editor, checked: CheckedDefinition, if_exists: IfExists, meta: str | None, parent_ids: Sequence[str]
) -> StoredTask:
    """Save a task unless its id is taken. Most are jobs with a new id, which cost one statement."""
    _require_storable(editor, checked)
    database, kind = editor.database, ONCE if if_exists == "once" else JOB
    if jobs.fits_one_row(checked) and not parent_ids and not is_logged(checked):
        row = jobs.new_row(database, checked, kind, meta, database.recent_now())

        def answer() -> StoredTask:
            return StoredTask(checked.definition(), True, 1, to_datetime(row.due), None, None)

        if (stored := jobs.insert(editor, row, answer)) is not None:
            return stored

    with editing(editor) as transaction:
        (own,) = transaction.lock_own_rows([checked.id], make=True)
        is_active = own.state not in (*UNLISTED, FAILED) and (own.is_job or not Task(transaction, own).has_ended)
        is_taken = is_active or (own.state != VACANT and ONCE in (own.kind, kind))
        if is_taken and if_exists == "raise":
            cause = "is running or has a run to come" if is_active else "was stored with if_exists='once'"
            raise ConflictError(f"task {checked.id!r} {cause}: pass if_exists='keep' or 'replace'")
        if is_taken and if_exists in ("keep", "once"):
            own.kind = kind if own.kind == JOB else own.kind
            return _answer(transaction, own)
        if is_active and parent_ids:
            dependencies.refuse_circle(transaction, own, parent_ids)
        parents = [row for row in dependencies.unfinished(transaction, parent_ids) if row is not own]
        if not is_active or own.is_job != jobs.fits_one_row(checked):
            own = _begin_again(transaction, own, keep_switch=is_active)
        own = _schedule_over(transaction, own, checked, coalesce=if_exists == "coalesce")
        own.meta, own.kind = meta, kind if own.kind == JOB else own.kind
        jobs.wait_for(transaction, own, parents)
        return _answer(transaction, own)


def _schedule_over(transaction: Transaction, own: QueueRow, checked: CheckedDefinition, *, coalesce: bool) -> QueueRow:
    old = readable_definition(transaction, own) if own.state != VACANT else None
    if not own.is_job or old is None:
        return write_definition(transaction, own, checked, None, again=own.state != VACANT)
    if coalesce and own.state != RUNNING and old.at is not None:
        return write_definition(
            transaction, own, checked.job(own.id, checked.handler, old.at, checked.params_text), None
        )
    return write_definition(
        transaction, own, checked, None, again=own.run_id is not None or own.state == BLOCKED_BY_PARENTS
    )


def _begin_again(transaction: Transaction, own: QueueRow, *, keep_switch: bool) -> QueueRow:
    """Make way for a task that has nothing to do with the one that had the id."""
    checked = None if own.state in UNLISTED else readable_definition(transaction, own)
    vacant = remove_task(transaction, own, checked, "it was replaced")
    vacant.enabled, vacant.revision = own.enabled or not keep_switch, own.revision
    return vacant


def _answer(transaction: Transaction, own: QueueRow) -> StoredTask:
    checked = definition_of(transaction, own)
    finish(transaction)
    schedule = transaction.schedules.held.get(own.id)
    task = stored_task(transaction.database, transaction.connection, own, schedule, checked, transaction.now)
    return replace(task, state="finished", next_run_time=None) if own.state in UNLISTED else task


def write_definition(
    transaction: Transaction,
    own: QueueRow,
    checked: CheckedDefinition,
    enabled: bool | None,
    *,
    declared: bool = False,
    finished: bool = False,
    again: bool = False,
) -> QueueRow:
    """Save over a locked own row, and answer the row that the task has now.

    An equal definition changes nothing, and a disabled task stays so unless `enabled` says otherwise. With `again`,
    a task that runs once does so even if it has had an attempt at that very time.
    """
    existed = own.state not in UNLISTED
    old = readable_definition(transaction, own) if existed else None
    if checked.calendar_names:  # They are read again under a lock, so that none is changed or deleted meanwhile.
        transaction.calendars.lock(transaction.connection, checked.calendar_names)
        for name in checked.calendar_names:
            if transaction.calendars(name) is None:
                raise InvalidInputError(f"no calendar is saved under the name {name!r}", "trigger", "unknown")
        checked = load(checked.id, checked.document, transaction.calendars)
    _check_following(transaction, own, old, checked)
    was_enabled = own.enabled or (not existed and own.state != VACANT)
    wanted = was_enabled if enabled is None else enabled
    is_same = old is not None and old.text == checked.text
    if is_same and wanted == was_enabled and not again and not (declared and own.is_job):
        return own

    # A task that has a schedule keeps it, so that no edit of its other fields can make it run again.
    as_job = jobs.fits_one_row(checked) and not (declared or finished) and (own.is_job or not existed)
    if not existed or (own.is_job and not as_job) or (old is None and not own.is_job):
        if old is not None and (own.state == BLOCKED_BY_PARENTS or (old.at == checked.at and own.run_id is not None)):
            cause = "waits for other jobs" if own.state == BLOCKED_BY_PARENTS else "has begun"
            raise ConflictError(f"job {own.id!r} {cause}, so it cannot become a task with a schedule: delete it first")
        own = _start_over(transaction, own, checked, as_job=as_job)
    if as_job:
        own.enabled = wanted
        is_new_run = again or old is None or (old.at != checked.at and (own.run_id is not None))
        if is_new_run:
            own = jobs.replace(transaction, own, checked)
        else:
            jobs.describe(transaction.database, own, checked, transaction.now)
    else:
        task = Task(transaction, own)
        task.schedule.declared |= declared
        is_fresh = task.schedule.definition == "" or (again and checked.at is not None)
        _revise_schedule(task, None if is_fresh else old, checked, enabled=wanted, edited=existed, finished=finished)
    own.revision += 1
    if not is_same and is_logged(checked):
        log_task(transaction, "save", own.id, old, checked)
    if existed and wanted != was_enabled:
        log_task(transaction, "enable" if wanted else "disable", own.id, checked, checked)
    return own


def _check_following(
    transaction: Transaction, own: QueueRow, old: CheckedDefinition | None, checked: CheckedDefinition
) -> None:
    if checked.follows is not None and (old is None or old.follows != checked.follows):
        followers.check_leader(transaction, checked.id, checked.follows)
    if checked.transient and old is not None and not old.transient:
        followers.require_no_followers(transaction, own.id, "transient")


def _start_over(transaction: Transaction, own: QueueRow, checked: CheckedDefinition, *, as_job: bool) -> QueueRow:
    """Give the id an empty job or schedule. Whatever waits for the task goes on waiting, if it is still a job."""
    if own.state != VACANT:
        was_listed, old = own.state not in UNLISTED, own
        if was_listed and own.is_job:
            jobs.drop_retry(transaction, own, checked, "it was saved over")
        own = vacate(transaction, own, keep_children=was_listed and checked.transient)
        own.revision, own.meta = old.revision, old.meta if was_listed else None
    own.kind, own.state = JOB if as_job else SLOT, IDLE
    if not as_job:
        own.occurrence = transaction.serial()
        transaction.schedules.put(ScheduleRow(own.id, own.occurrence))
    return own


def _revise_schedule(
    task: Task, old: CheckedDefinition | None, new: CheckedDefinition, *, enabled: bool, edited: bool, finished: bool
) -> None:
    transaction, own, schedule, state = task.transaction, task.own, task.schedule, task.state()
    now, was_enabled, had_calendars = transaction.now, own.enabled, '"trigger"' in schedule.definition
    revision = revise(state, old, new, now, enabled=enabled, edited=edited)
    if revision.dropped_retry:
        Endings(transaction).drop_slots_retry(task, own, "its schedule was changed")
        own.start_afresh(transaction.serial())
    if finished:
        state.next_slot = None
    if old is not None and old.params_text != new.params_text:
        own.checkpoint = None
    task.checked, schedule.definition, schedule.transient, schedule.follows = new, new.text, new.transient, new.follows
    own.search_text = jobs.search_text(transaction.database, new)
    is_redefined = edited and (old is None or old.text != new.text)
    task.store(state, not_before=now if is_redefined else None)
    if old is None or old.expect_success != new.expect_success or enabled != was_enabled:
        task.expect_success()
    records.log_passed_over(transaction, own, new, revision.missed)
    task.line_up()
    task.note_if_ended()
    if had_calendars or "trigger" in new.schedule:
        record_uses(transaction, new, replace=had_calendars)


def save_many(editor: Editor, definitions: Iterable[CheckedDefinition]) -> None:
    """Followers are saved last, each after the task that it follows, so the definitions may come in any order."""
    seen: set[str] = set()
    following: dict[str, CheckedDefinition] = {}

    def leaders() -> Iterable[CheckedDefinition]:
        for checked in definitions:
            if checked.id in seen:
                raise InvalidInputError(f"the id {checked.id!r} is given twice", "id", "duplicate")
            _require_storable(editor, checked)
            seen.add(checked.id)
            if checked.follows is None:
                yield checked
            else:
                following[checked.id] = checked

    rest = iter(leaders())
    chunk = list(islice(rest, _CHUNK))
    if not chunk and not following:
        return
    with all_or_nothing(editor.database), editing(editor) as transaction:
        while chunk:
            _save_chunk(transaction, chunk)
            chunk = list(islice(rest, _CHUNK))
        for checked in _leaders_first(following):
            _save_all(transaction, [checked])


def _leaders_first(following: dict[str, CheckedDefinition]) -> list[CheckedDefinition]:
    try:
        order = TopologicalSorter({id: [checked.follows or ""] for id, checked in following.items()}).static_order()
        return [following[id] for id in order if id in following]
    except CycleError as error:
        raise followers.circle(error.args[1][::-1]) from None


def _save_chunk(transaction: Transaction, chunk: Sequence[CheckedDefinition]) -> None:
    """Most ids are new. Their rows are worked out on the side, and those that the queue takes need no more."""
    simple = [checked for checked in chunk if "trigger" not in checked.schedule]
    side = Transaction(transaction.client, transaction.connection, waits=True)
    side.read_clock = lambda: transaction.reading
    revisions = last_revisions(transaction, [checked.id for checked in simple if not checked.transient])
    vacant = {each.id: side.rows.put(QueueRow(each.id, each.id, revision=revisions.get(each.id, 0))) for each in simple}
    by_id = {each.id: write_definition(side, vacant[each.id], each, None) for each in simple}
    # They are inserted in order of id, so that two batches of the same tasks do not deadlock.
    batch = Batch("insert", queue, [jobs.values_of(by_id[id]) for id in sorted(by_id)])
    inserted = transaction.dialect.insert_own_rows(transaction.connection, batch) if simple else set()
    for checked in simple:
        if checked.id in inserted:
            own = by_id[checked.id]
            transaction.ready_lines[own.line] = min(own.due, transaction.ready_lines.get(own.line, own.due))
            if not own.is_job:
                transaction.insert(schedules, asdict(side.schedules.held[own.id]))
            if is_logged(checked):
                log_task(transaction, "save", own.id, None, checked)
    _save_all(transaction, [checked for checked in chunk if checked.id not in inserted])


def _save_all(transaction: Transaction, definitions: Sequence[CheckedDefinition]) -> None:
    own_rows = transaction.lock_own_rows([checked.id for checked in definitions], make=True)
    transaction.lock_schedules(own_rows)
    for own, checked in zip(own_rows, definitions, strict=True):
        write_definition(transaction, own, checked, None)
    transaction.forget()


def _require_storable(editor: Editor, checked: CheckedDefinition) -> None:
    require_storable(editor.database, id=checked.id, handler=checked.handler, pool=checked.pool)
    if checked.key is not None:
        require_storable(editor.database, key=checked.key_for(checked.params_text) or "")
