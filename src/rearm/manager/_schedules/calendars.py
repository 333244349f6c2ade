"""Saving and deleting a named calendar, and re-arming the tasks that use it.

`rearm_calendar_uses` has the revision of each named calendar that a task was last armed by. A calendar written into a
task's own trigger is there too, under a name made from its content, so that health can find one task for each.

The tasks are re-armed a batch at a time after the calendar has been saved, so that no lease waits for a long
transaction. What is left undone, the nodes finish; and a slot is held against its calendar again when it falls due.
"""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256

import sqlalchemy as sa

from rearm._errors import InvalidInputError
from rearm._time.instants import optional_datetime
from rearm._triggers.binding import calendars_of
from rearm._triggers.calendars import Calendar
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import Batch, chunks
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import calendar_uses, calendars, queue, schedules
from rearm.manager._definitions import CheckedDefinition, dump, load
from rearm.manager._definitions.saved_calendars import SavedCalendars, calendar_not_found
from rearm.manager._errors import ConflictError
from rearm.manager._queue import records
from rearm.manager._queue.claims import UNREADABLE
from rearm.manager._queue.editing import Editor, editing, log_change
from rearm.manager._queue.removal import forget_calendar_uses
from rearm.manager._queue.rows import QUEUE_ROWS, SCHEDULE_ROWS, SLOT, QueueRow, ScheduleRow
from rearm.manager._queue.task import Task, read_state
from rearm.manager._queue.transaction import Transaction
from rearm.manager._types import MovedRun

_BATCH = 300
_REVISIONS = sa.select(calendars.c.name, calendars.c.revision)


def record_uses(transaction: Transaction, checked: CheckedDefinition, *, replace: bool) -> None:
    if replace:
        forget_calendar_uses(transaction, checked.id)
        transaction.flush()
    saved = transaction.calendars
    named = {saved(name) for name in checked.calendar_names}
    revisions = {name: saved.revisions[name] for name in checked.calendar_names}
    for calendar in calendars_of(checked.rule):
        if calendar not in named:  # No saved calendar's name has a '/'.
            revisions[f"/{sha256(dump(calendar.to_dict()).encode()).hexdigest()}"] = 0
    for name, revision in revisions.items():
        transaction.insert(calendar_uses, {"task_id": checked.id, "name": name, "revision": revision})


def _users(name: str) -> sa.Select[str]:
    return sa.select(calendar_uses.c.task_id).where(calendar_uses.c.name == name)


def users_of(database: Database, name: str, limit: int) -> list[str]:
    with database.read() as connection:
        query = _users(name).order_by(calendar_uses.c.task_id).limit(limit)
        return list(connection.scalars(query)) if could_be_stored(database, name) else []


def revision_of(database: Database, name: str) -> int:
    with database.read() as connection:
        return connection.scalar(sa.select(calendars.c.revision).where(calendars.c.name == name)) or 0


def save_calendar(editor: Editor, name: str, calendar: Calendar, if_revision: int | None) -> int:
    """Answer its revision."""
    text = dump(calendar.to_dict())
    _keep_due_slots(editor, name, text)
    with editing(editor) as transaction:
        connection, is_this = transaction.connection, calendars.c.name == name
        if not if_revision:
            connection.execute(
                transaction.dialect.insert_if_new(calendars), {"name": name, "definition": "", "revision": 0}
            )
        old = connection.execute(calendars.select().where(is_this).with_for_update()).first()
        if old is None or if_revision not in (None, old.revision):
            found = "is not saved" if old is None else f"is at revision {old.revision}"
            raise ConflictError(
                f"calendar {name!r} {found}, but if_revision is {if_revision}: it was changed meanwhile"
            )
        revision: int = old.revision
        if old.definition == text:
            return revision
        connection.execute(calendars.update().where(is_this), {"definition": text, "revision": revision + 1})
        log_change(transaction, "save_calendar", None, old.definition or None, text, name=name)
    while rearm_some(editor, give_way=False):
        pass
    return revision + 1


def _keep_due_slots(editor: Editor, name: str, new_text: str) -> None:
    """Settle the slots that are due while the calendar that gave them is still there, so that the edit spares them."""
    database = editor.database
    with database.read() as connection:
        if connection.scalar(sa.select(calendars.c.definition).where(calendars.c.name == name)) in (None, new_text):
            return
        is_due = schedules.c.next_slot <= database.now(connection), schedules.c.next_slot > schedules.c.armed_at
        ids = list(
            connection.scalars(_users(name).join(schedules, schedules.c.id == calendar_uses.c.task_id).where(*is_due))
        )
    for batch in chunks(ids, _BATCH):
        with editing(editor, waits=False) as transaction:
            _retime(
                transaction, [own for own in transaction.lock(batch) if own.enabled and not own.attempt], keep_due=True
            )
        if len(batch) == _BATCH:
            database.let_others_write()


def delete_calendar(editor: Editor, name: str) -> None:
    with editing(editor) as transaction:
        connection = transaction.connection
        old = connection.execute(calendars.select().where(calendars.c.name == name).with_for_update()).first()
        if old is None:
            raise calendar_not_found(name)
        if ids := users_of(editor.database, name, 5):
            message = f"the calendar {name!r} is in use, as by task {', '.join(map(repr, ids))}"
            raise InvalidInputError(message, "name", "in_use")
        connection.execute(calendars.delete().where(calendars.c.name == name))
        log_change(transaction, "delete_calendar", None, old.definition, None, name=name)


def rearm_some(editor: Editor, *, give_way: bool = True) -> bool:
    """Re-arm a batch of the tasks that an earlier revision of a calendar armed, and answer whether to go on.

    With `give_way`, stop on finding somebody else at this work: two in turn would never leave SQLite's lock free.
    """
    with editor.database.read() as connection:
        revisions = {row.name: row.revision for row in connection.execute(_REVISIONS)}
        outdated = {name: list(connection.scalars(_outdated(name, revision))) for name, revision in revisions.items()}
    for name, ids in outdated.items():
        if ids:
            with editing(editor, waits=False) as transaction:
                still_outdated = _outdated(name, revisions[name]).where(calendar_uses.c.task_id.in_(ids))
                left = list(transaction.connection.scalars(still_outdated))
                go_on = _rearm(transaction, name, left) if left else not give_way
            if go_on:
                if len(ids) == _BATCH:
                    editor.database.let_others_write()
                return True
    return False


def _outdated(name: str, revision: int) -> sa.Select[str]:
    return _users(name).where(calendar_uses.c.revision < revision).limit(_BATCH)


def _rearm(transaction: Transaction, name: str, ids: list[str]) -> bool:
    own_rows = transaction.lock(ids)
    transaction.calendars(name)  # This reads the revision that the tasks are about to follow.
    _retime(transaction, own_rows, keep_due=False)
    done = [{"task_id": own.id, "name": name, "revision": transaction.calendars.revisions[name]} for own in own_rows]
    if done:
        transaction.dialect.write(transaction.connection, [Batch("update", calendar_uses, done, ("task_id", "name"))])
    return bool(done)


def _retime(transaction: Transaction, own_rows: list[QueueRow], *, keep_due: bool) -> None:
    transaction.lock_schedules(own_rows)
    for own in own_rows:
        try:
            task = Task(transaction, own)
            checked, state = task.checked, task.state()
        except UNREADABLE:  # The node that claims it will report that.
            continue
        missed = state.retime(checked if keep_due else None, checked, transaction.now)
        records.log_passed_over(transaction, own, checked, missed)
        task.store(state)
        task.note_if_ended()


def moved_runs(database: Database, name: str, calendar: Calendar, limit: int) -> list[MovedRun]:
    """For each task that the calendar would affect, the first of its next hundred runs that would be different."""
    moved: list[MovedRun] = []
    saved = SavedCalendars(database)
    with database.read() as connection:
        now = database.now(connection)
        for own, schedule in _rows_of_users(connection, name):
            try:
                old = load(own.id, schedule.definition, saved)
                new = load(own.id, schedule.definition, lambda each: calendar if each == name else saved(each))
                before, after = read_state(own, schedule), read_state(own, schedule)
            except UNREADABLE:
                continue
            after.retime(None, new, now)
            old_runs, new_runs = before.upcoming(old, now), after.upcoming(new, now)
            pairs = ((next(old_runs, None), next(new_runs, None)) for _ in range(100))
            if (pair := next((pair for pair in pairs if pair[0] != pair[1]), None)) is not None:
                moved.append(
                    MovedRun(own.id, optional_datetime(pair[0], old.zone), optional_datetime(pair[1], old.zone))
                )
            if len(moved) >= limit:
                break
    return moved[:limit]


def _rows_of_users(connection: sa.Connection, name: str) -> Iterator[tuple[QueueRow, ScheduleRow]]:
    for ids in chunks(list(connection.scalars(_users(name).order_by(calendar_uses.c.task_id).limit(10_000)))):
        own_rows = {row.id: QueueRow(*row) for row in connection.execute(QUEUE_ROWS.where(queue.c.id.in_(ids)))}
        for row in connection.execute(SCHEDULE_ROWS.where(schedules.c.id.in_(ids)).order_by(schedules.c.id)).all():
            if row.id in own_rows and own_rows[row.id].kind == SLOT:
                yield own_rows[row.id], ScheduleRow(*row)
