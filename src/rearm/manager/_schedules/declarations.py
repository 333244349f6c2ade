"""Writing the tasks that the code declares.

`rearm_declarations` has the declaration last written, and the digests of those before it, from which a worker of an
older deployment sees that it has been superseded.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm._log import logger
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.lookups import require_storable
from rearm.manager._db.migrations.format_1.declarations import as_first_declared
from rearm.manager._db.tables import declarations, queue, schedules
from rearm.manager._definitions import FIELDS, CheckedDefinition, Declaration, Handler, TaskDefinition, check, dump
from rearm.manager._node import heartbeats
from rearm.manager._queue.editing import Editor, editing, readable_definition
from rearm.manager._queue.rows import SLOT, UNLISTED, QueueRow
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction
from rearm.manager._schedules.renaming import rename
from rearm.manager._schedules.saving import write_definition

_MOST_REMEMBERED = 100


class Declared(NamedTuple):
    declaration: Declaration
    handler: Handler
    script_id: str | None  # The id that it had when its module was run as a script, and so was called `__main__`.


def to_write(database: Database, declared: Collection[Declared]) -> list[Declared]:
    """Those that the database does not have, and whose successor no live node declares. This only reads."""
    digests: dict[str, str] = {}
    script_ids: set[str] = set()
    with database.read() as connection:
        for some in chunks([each.declaration.id for each in declared if database.can_hold(each.declaration.id)]):
            query = sa.select(declarations.c.task_id, declarations.c.digests).where(declarations.c.task_id.in_(some))
            digests |= {row.task_id: row.digests for row in connection.execute(query)}
        for some in chunks(
            [each.script_id for each in declared if each.script_id and database.can_hold(each.script_id)]
        ):
            script_ids.update(
                connection.scalars(sa.select(schedules.c.id).where(schedules.c.id.in_(some), schedules.c.declared))
            )
        wanted = []
        for each in declared:
            history = json.loads(digests.get(each.declaration.id, "[]"))
            is_written = history[-1:] == [each.declaration.digest] and each.script_id not in script_ids
            if not is_written and not _is_superseded(database, connection, each.declaration, history):
                wanted.append(each)
    return wanted


def leaders_first(declared: list[Declared]) -> list[Declared]:
    follows = {each.declaration.id: each.declaration.document.get("follows", "") for each in declared}

    def depth(each: Declared) -> int:
        id, steps = each.declaration.id, 0
        while id in follows and steps <= len(follows):  # A circle is refused when it is written.
            id, steps = follows[id], steps + 1
        return steps

    return sorted(declared, key=depth)


def write(editor: Editor, declared: Declared) -> None:
    """If somebody has the task's row locked, this does nothing, and the caller tries again later."""
    declaration, database, id = declared.declaration, editor.database, declared.declaration.id
    require_storable(database, id=id, pool=declaration.document.get("pool", ""))
    with editing(editor, waits=False) as transaction:
        connection = transaction.connection
        if transaction.lock_one(id) is None and connection.scalar(sa.select(queue.c.id).where(queue.c.id == id)):
            return
        transaction.waits = True
        (own,) = transaction.lock_own_rows([id], make=True)
        if declared.script_id is not None:
            if (taken_over := _take_over(transaction, own, declared.script_id)) is None:
                return
            own = taken_over
        stored = connection.execute(declarations.select().where(declarations.c.task_id == id)).first()
        history = [] if stored is None else json.loads(stored.digests)
        if history[-1:] == [declaration.digest] or _is_superseded(database, connection, declaration, history):
            return
        previous = None
        if stored is not None:  # The first release stored only a digest.
            previous = (
                json.loads(stored.document) if stored.document else as_first_declared(declaration.said, history[-1])
            )
        if (checked := _merged(transaction, own, declared, previous)) is not None:
            own = write_definition(transaction, own, checked, None, declared=True)
            task = Task(transaction, own)
            if not task.schedule.declared:
                task.schedule.declared = True
                task.store(task.state())
        history = [digest for digest in history if digest != declaration.digest] + [declaration.digest]
        record = {"task_id": id, "document": dump(declaration.said), "digests": json.dumps(history[-_MOST_REMEMBERED:])}
        connection.execute(declarations.delete().where(declarations.c.task_id == id))
        connection.execute(declarations.insert(), record)


def _take_over(transaction: Transaction, own: QueueRow, script_id: str) -> QueueRow | None:
    """Move a `__main__` task here with its history, and answer the own row. It is None while that task is running."""
    found = transaction.lock_own_rows([script_id]) if transaction.database.can_hold(script_id) else []
    if not found or found[0].kind != SLOT or not (old := Task(transaction, found[0])).schedule.declared:
        return own
    return None if old.is_running or own.behind is not None else rename(old, own)


def _merged(transaction: Transaction, own: QueueRow, declared: Declared, previous: Any) -> CheckedDefinition | None:
    """The definition to save, or None for a deleted task that is to stay so."""
    declaration = declared.declaration
    fields = {name: value for name, value in declaration.document.items() if name in FIELDS}
    whole = check(TaskDefinition(own.id, **fields), None, transaction.calendars, declared.handler)
    if own.state in UNLISTED:
        return whole if previous is None or declaration.changes_schedule_of(previous) else None
    current = readable_definition(transaction, own)
    if previous is not None and current is not None:
        merged = declaration.merged(previous, current, transaction.calendars, declared.handler)
        if merged is not None:
            return merged
    if current is None or whole.text != current.text:
        cause = "the earlier declaration is not stored" if previous is None else "it does not go with the edits made"
        logger().warning("the declaration of task %r replaces its whole definition, as %s", own.id, cause)
    return whole


def _is_superseded(database: Database, connection: sa.Connection, declaration: Declaration, history: list[str]) -> bool:
    if declaration.digest not in history[:-1]:
        return False
    successors = history[history.index(declaration.digest) + 1 :]
    nodes = heartbeats.read(connection, database.now(connection))
    return any(each.alive and each.abilities.declarations.get(declaration.id) in successors for each in nodes)
