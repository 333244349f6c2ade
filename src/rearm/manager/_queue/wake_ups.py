"""The last step of every transaction, which unblocks what it has freed and raises its alerts; and the sweep."""

from __future__ import annotations

import sqlalchemy as sa

from rearm.manager._alerts import rules
from rearm.manager._db.columns import by_index
from rearm.manager._db.tables import queue
from rearm.manager._errors import StoredDataError
from rearm.manager._queue import dependencies, keys, lines
from rearm.manager._queue.rows import BLOCKED, BLOCKED_BY_PARENTS, SLOT, row_id
from rearm.manager._queue.task import FOLDERS_OF_EXTRAS, Task
from rearm.manager._queue.transaction import Transaction

_STEP = 500
_ROW_AFTER = (
    by_index(sa.select(queue.c.task_id), "PRIMARY", queue)
    .where(queue.c.id > sa.bindparam("after"), queue.c.id < sa.bindparam("beyond"))
    .order_by(queue.c.id)
    .limit(1)
)
# A stretch begins with the last row of the one before, as jobs from two processes may have one place in their line.
_CHILDREN_AFTER = (
    lines.by_line(sa.select(queue.c.id, queue.c.due, queue.c.occurrence))
    .where(
        queue.c.state == BLOCKED_BY_PARENTS, queue.c.line == sa.bindparam("line"), queue.c.due >= sa.bindparam("due")
    )
    .where(sa.or_(queue.c.due > sa.bindparam("due"), queue.c.occurrence >= sa.bindparam("occurrence")))
    .order_by(queue.c.line, queue.c.due, queue.c.occurrence)
    .limit(_STEP)
)
_ANY_BLOCKED = sa.select(
    *(
        lines.by_line(sa.select(queue.c.state)).where(queue.c.state == state).limit(1).scalar_subquery()
        for state in BLOCKED
    )
)


def finish(transaction: Transaction) -> None:
    """Afterwards, `keys_to_pass` and `children_to_check` have what a later transaction should look at again."""
    transaction.remove_vacant_rows()
    transaction.flush()
    has_wake_ups = bool(transaction.children_to_check or transaction.keys_to_pass)
    if transaction.children_to_check:
        transaction.children_to_check = set(
            dependencies.free_children(transaction, sorted(transaction.children_to_check))
        )
    if transaction.keys_to_pass:
        keys.pass_on(transaction)
    if has_wake_ups:
        transaction.flush()
    tell_of_endings(transaction)
    if transaction.late_slots:
        rules.note_late_slots(transaction.database, transaction.connection, transaction.now, transaction.late_slots)
        transaction.late_slots = []


def tell_of_endings(transaction: Transaction) -> None:
    """Raise the alerts of the occurrences that have ended so far."""
    if transaction.ended_for_alerts:
        rules.note_endings(transaction.database, transaction.connection, transaction.now, transaction.ended_for_alerts)
        transaction.ended_for_alerts = []


class Sweep:
    """Goes round the blocked rows a stretch at a time. A wake-up is lost if its node dies, or an editor races it."""

    def __init__(self) -> None:
        self._key = ""
        self._tasks = dict.fromkeys(FOLDERS_OF_EXTRAS, "")
        self._children: dict[str, tuple[int, int]] = {}  # How far it has got in each line.

    @staticmethod
    def has_blocked_rows(connection: sa.Connection) -> bool:
        return any(connection.execute(_ANY_BLOCKED).one())

    def step(self, transaction: Transaction) -> bool:
        """Answer whether the round has further to go."""
        more = [self._keys(transaction), self._dependants(transaction)]
        more += [self._extras(transaction, folder) for folder in FOLDERS_OF_EXTRAS]
        return any(more)

    def _keys(self, transaction: Transaction) -> bool:
        found = keys.keys_after(transaction.connection, self._key)
        transaction.keys_to_pass.update(found)
        self._key = found[-1] if found else ""
        return bool(found)

    def _dependants(self, transaction: Transaction) -> bool:
        if not self._children:
            fronts = lines.first_in_each_line(transaction.connection, BLOCKED_BY_PARENTS)
            self._children = {line: (due, -1) for line, due in fronts.items()}
        if self._children:
            line, (due, occurrence) = self._children.popitem()
            values = {"line": line, "due": due, "occurrence": occurrence}
            found = transaction.connection.execute(_CHILDREN_AFTER, values).all()
            transaction.children_to_check.update(row.id for row in found)
            if len(found) == _STEP:
                self._children[line] = found[-1].due, found[-1].occurrence
        return bool(self._children)

    def _extras(self, transaction: Transaction, folder: str) -> bool:
        after = self._tasks[folder]
        values = {"after": f"{row_id(folder, after)}0" if after else f"/{folder}/", "beyond": f"/{folder}0"}
        self._tasks[folder] = id = transaction.connection.scalar(_ROW_AFTER, values) or ""
        own = transaction.lock_one(id) if id else None
        if own is not None and own.kind == SLOT:
            try:
                task = Task(transaction, own)
                task.schedule.has_extras = True
                task.line_up()
            except (StoredDataError, ImportError):  # The node that claims its next slot reports that.
                pass
        return bool(id)
