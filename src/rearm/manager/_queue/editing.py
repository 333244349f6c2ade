"""What every edit has in common: its transaction, finding and locking its task, the change log, and waking nodes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm._errors import SchedulerError
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.listener import WAKE_UP
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import changes
from rearm.manager._definitions import CheckedDefinition, dump, load, load_options, masked
from rearm.manager._errors import DatabaseUnavailableError, StoredDataError
from rearm.manager._monitoring.tasks import not_found
from rearm.manager._queue import wake_ups
from rearm.manager._queue.rows import UNLISTED, QueueRow
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Client, Transaction

LONG_SILENCE = 600  # Seconds, for a transaction in which the caller's own code runs.


class Actor(NamedTuple):
    name: str
    note: str


ACTOR: ContextVar[Actor | None] = ContextVar("rearm.actor", default=None)


class Editor(NamedTuple):
    """A manager, as its edits see it."""

    database: Database
    node: Callable[[], str]
    horizon: int  # What is due within this time cannot wait for the nodes' next poll.
    report: Callable[[BaseException, str], None]  # The error handler.


@contextmanager
def editing(editor: Editor, *, waits: bool = True) -> Iterator[Transaction]:
    """A transaction of our own, or a part of the caller's."""
    database = editor.database
    is_joined = database.joined() is not None
    with database.write() as connection, database.locking_newest_rows(connection) if is_joined else nullcontext():
        transaction = Transaction(Client(database, editor.node()), connection, waits=waits, is_joined=is_joined)
        try:
            yield transaction
        except SchedulerError as error:
            if is_joined and not isinstance(error, DatabaseUnavailableError):
                transaction.undo()
            raise
        wake_ups.finish(transaction)
        due_times = transaction.ready_lines.values()
        if transaction.made_new_work or (due_times and min(due_times) <= transaction.now + editor.horizon):
            database.dialect.notify(connection, WAKE_UP)

    def report() -> None:
        for failure, id in transaction.errors:
            editor.report(failure, id)

    if is_joined and transaction.errors:
        database.on_commit(connection, report)
    else:
        report()


@contextmanager
def all_or_nothing(database: Database) -> Iterator[None]:
    """Around work in which the caller's own code runs, and may raise after a part has been written."""
    is_joined = database.joined() is not None
    with database.write(silence=LONG_SILENCE) as connection, database.savepoint(connection, needed=is_joined):
        yield


def lock_if_there(transaction: Transaction, id: str) -> QueueRow | None:
    """The own row of that id, even if it has no task."""
    found = transaction.lock_own_rows([id]) if could_be_stored(transaction.database, id) else []
    return found[0] if found else None


def lock_task(transaction: Transaction, id: str) -> QueueRow:
    own = lock_if_there(transaction, id)
    if own is None or own.state in UNLISTED:
        raise not_found(id)
    return own


def definition_of(transaction: Transaction, own: QueueRow) -> CheckedDefinition:
    if not own.is_job:
        return load(own.id, Task(transaction, own).schedule.definition, transaction.calendars)
    own.require_sound()
    options = load_options(own.options)
    return options.job(own.id, own.handler, own.scheduled_at - options.jitter_offset(own.id), own.params or "{}")


def readable_definition(transaction: Transaction, own: QueueRow) -> CheckedDefinition | None:
    """A damaged task can still be switched off, saved over and deleted."""
    try:
        checked = definition_of(transaction, own)
        if not own.is_job:
            Task(transaction, own).state()
        checked.params  # noqa: B018
    except (StoredDataError, ImportError, ValueError, TypeError):
        return None
    return checked


# The change log.


def is_logged(checked: CheckedDefinition | None) -> bool:
    """Whether a save or a delete is. Those of jobs would swamp the log, unless a person made them."""
    return checked is None or not checked.transient or ACTOR.get() is not None


def last_revisions(transaction: Transaction, ids: Sequence[str]) -> dict[str, int]:
    """A task saved under a deleted one's id goes on from its revision, so no old `if_revision` fits it."""
    query = sa.select(changes.c.task_id, changes.c.detail).where(changes.c.action == "delete").order_by(changes.c.id)
    found = [
        row for some in chunks(ids) for row in transaction.connection.execute(query.where(changes.c.task_id.in_(some)))
    ]
    return {id: json.loads(detail or "{}").get("revision", 0) for id, detail in found}


def log_task(
    transaction: Transaction,
    action: str,
    id: str,
    before: CheckedDefinition | None,
    after: CheckedDefinition | None,
    **detail: Any,
) -> None:
    secrets = {name for checked in (before, after) if checked is not None for name in checked.secrets}
    if "params" in detail:
        detail["params"] = masked(detail["params"], secrets)
    texts = [None if each is None else _with_masks(each, secrets) for each in (before, after)]
    log_change(transaction, action, id, texts[0], texts[1], **detail)


def _with_masks(checked: CheckedDefinition, secrets: set[str]) -> str:
    if checked.params_text == "{}":
        return checked.text
    return dump(checked.document | {"params": masked(json.loads(checked.params_text), secrets)})


def log_change(
    transaction: Transaction, action: str, id: str | None, before: str | None, after: str | None, **detail: Any
) -> None:
    """`before` and `after` are JSON."""
    actor, storable = ACTOR.get() or Actor(transaction.client.node, ""), transaction.database.storable
    entry = {
        "logged_at": transaction.now,
        "task_id": id,
        "action": action,
        "actor": storable(actor.name),
        "note": storable(actor.note),
        "old_value": before,
        "new_value": after,
        "detail": dump(detail) if detail else None,
    }
    transaction.insert(changes, entry)
