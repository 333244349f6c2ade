"""One transaction on the queue, be it an editor's or a node's.

It locks rows by their primary key, changes them in memory, and writes them in a few statements. An editor waits for
a lock. A node never does: it passes over the row, and comes back to it later.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm._run import RunRecord
from rearm.manager._alerts.rules import Ended, LateSlot
from rearm.manager._db.columns import AnyRow, Query, by_index
from rearm.manager._db.database import Database, Reading
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import Batch, Columns, Values, Verb, chunks
from rearm.manager._db.tables import queue, schedules
from rearm.manager._definitions.saved_calendars import SavedCalendars
from rearm.manager._queue.locked_rows import Change, LockedRows
from rearm.manager._queue.rows import (
    IN_PROGRESS,
    QUEUE_COLUMNS,
    QUEUE_ROWS,
    SCHEDULE_COLUMNS,
    SCHEDULE_ROWS,
    SLOT,
    VACANT,
    WAITING,
    QueueRow,
    ScheduleRow,
)

_STATE, _LINE, _DUE, _KEY, _KEY_PLACE = map(QUEUE_COLUMNS.index, ("state", "line", "due", "key", "key_place"))
_EXPIRES_AT = QUEUE_COLUMNS.index("expires_at")
_VACANT_ROW = {name: getattr(QueueRow("", ""), name) for name in QUEUE_COLUMNS[2:]}
_IDS_BETWEEN = (
    by_index(sa.select(queue.c.id), "PRIMARY", queue)
    .where(queue.c.id >= sa.bindparam("first"), queue.c.id < sa.bindparam("beyond"))
    .order_by(queue.c.id)
    .limit(sa.bindparam("most"))
)


class Client(NamedTuple):
    """Who makes a transaction."""

    database: Database
    node: str
    max_recoveries: int | None = None


class Transaction:
    """What it gathers for listeners and other nodes is true only once it has committed."""

    def __init__(self, client: Client, connection: sa.Connection, *, waits: bool, is_joined: bool = False) -> None:
        self.client, self.database, self.connection, self.waits = client, client.database, connection, waits
        self.dialect = client.database.dialect
        self.read_clock: Callable[[], Reading] = partial(client.database.reading, connection)
        self._reading: Reading | None = None
        self._has_old_snapshot = is_joined and self.dialect.locks_gaps
        self.calendars = SavedCalendars(client.database)
        self.rows = LockedRows(queue, QueueRow, QUEUE_COLUMNS)
        self.schedules = LockedRows(schedules, ScheduleRow, SCHEDULE_COLUMNS)
        self._others: dict[tuple[Verb, sa.Table], Batch] = {}

        # What `wake_ups.finish` has yet to see to.
        self.keys_to_pass: set[str] = set()
        self.children_to_check: set[str] = set()
        self.ended_for_alerts: list[Ended] = []
        self.late_slots: list[LateSlot] = []

        # What is to be made known.
        self.ready_lines: dict[str, int] = {}  # The lines that rows have joined, with the earliest due time in each.
        self.first_expiry: int | None = None  # Of the rows that it has written.
        self.made_new_work = False  # It is more than this node alone should take.
        self.records: list[tuple[RunRecord, str]] = []  # Those that no attempt reports itself, with their handlers.
        self.errors: list[tuple[BaseException, str]] = []  # For the error handler, with their tasks.
        self.unreadable: list[tuple[str, Exception]] = []
        self.witness: int | None = None  # A record that it wrote, by which a lost commit can be looked up.

    @property
    def reading(self) -> Reading:
        """This is read when first needed, which is after any wait for a row's lock.

        It is no `cached_property`, as in Python 3.11 all transactions would then wait for the one that is reading.
        """
        if self._reading is None:
            self._reading = self.read_clock()
        return self._reading

    @property
    def now(self) -> int:
        return self.reading.now

    def serial(self, count: int = 1, *, after: int = 0) -> int:
        """Another process may have given out numbers up to `after`, though this one's clock is not past them."""
        return self.database.serials(max(self.now, after + 1), count)

    # Locking.

    def lock(self, ids: Iterable[str]) -> list[QueueRow]:
        """The rows among these that exist and could be locked."""
        ids = list(ids)
        self._hold(self.rows, _by_ids(QUEUE_ROWS, self.dialect, True, self.waits), ids)
        return [self.rows.held[id] for id in ids if id in self.rows.held]

    def lock_one(self, id: str) -> QueueRow | None:
        return next(iter(self.lock([id])), None)

    def lock_own_rows(self, ids: Collection[str], *, make: bool = False) -> list[QueueRow]:
        """With `make`, an id that is free gets a vacant row, which gives two racing editors one row to lock.

        MySQL's are always made, as a search that found nothing would lock the gap, and hold up others' new tasks.
        """
        if not make and not (self.waits and self.dialect.locks_gaps):
            return self.lock(ids)
        # It takes a second round only if a row was removed between the two statements.
        while missing := self.rows.unknown(ids):
            vacant = [{"id": id, "task_id": id} for id in missing]
            self.dialect.write(self.connection, [Batch("insert", queue, vacant, shared=_VACANT_ROW)])
            self.lock(missing)
        return self.lock(ids)

    def lock_schedules(self, own_rows: Iterable[QueueRow]) -> None:
        """Their own rows are locked, so a node only reads them. On a caller's connection the snapshot may be old."""
        query = _by_ids(SCHEDULE_ROWS, self.dialect, not self.database.is_for_node, self.waits)
        self._hold(self.schedules, query, [row.id for row in own_rows if row.kind == SLOT])

    def lock_schedule(self, own: QueueRow) -> ScheduleRow | None:
        self.lock_schedules([own])
        return self.schedules.held.get(own.id)

    def _hold(self, rows: LockedRows[Any], query: Query, ids: Collection[str]) -> None:
        for some in chunks(rows.unknown(ids)):
            rows.take(self.dialect.fetch_all(self.connection, query, {"ids": self.dialect.listed(some)}))

    def ids_under(self, prefix: str, most: int = 1_000_000) -> list[str]:
        """The ids that begin with `prefix`, in order. It locks nothing, as locking a range would lock its gaps."""
        self.flush()
        values = {"first": prefix, "beyond": prefix[:-1] + chr(ord(prefix[-1]) + 1), "most": most}
        ids = sorted({id for (id,) in self.search(_IDS_BETWEEN, values)})
        return [row.id for row in self.lock(ids)] if self._has_old_snapshot else ids

    def search(self, query: Query, values: Values) -> list[AnyRow]:
        """A read with no lock. On MySQL a caller's snapshot may be old, so it adds what has been committed since."""
        found = list(self.connection.execute(query, values))
        if self._has_old_snapshot:
            with self.database.connect() as connection:
                return list(dict.fromkeys([*found, *connection.execute(query, values)]))
        return found

    def is_absent(self, id: str) -> bool:
        """Whether a row that could not be locked is not there at all."""
        return not self.search(_IDS_BETWEEN, {"first": id, "beyond": f"{id}\x01", "most": 1})

    # Writing.

    def insert(self, table: sa.Table, values: Values) -> None:
        self._add("insert", table, {name: [value] for name, value in values.items()})

    def update(self, table: sa.Table, columns: Columns) -> None:
        self._add("update", table, columns)

    def delete(self, table: sa.Table, keys: Values) -> None:
        self._add("delete", table, {name: [value] for name, value in keys.items()}, tuple(keys))

    def _add(self, verb: Verb, table: sa.Table, columns: Columns, keys: tuple[str, ...] = ("id",)) -> None:
        """The rows that are added for one verb and table must all have the same columns."""
        if (verb, table) not in self._others:
            self._others[verb, table] = Batch(verb, table, keys=keys, columns=columns)
            return
        for name, column in self._others[verb, table].columns.items():
            column += columns[name]

    def flush(self) -> None:
        """PostgreSQL writes each batch while the next is being worked out."""
        others, self._others = self._others, {}
        self.dialect.write(self.connection, others.values())
        self.dialect.write(self.connection, self.rows.batches(self._noting_what_follows(self.rows.changes())))
        self.dialect.write(self.connection, self.schedules.batches(self.schedules.changes()))

    def flush_inserts(self, table: sa.Table) -> None:
        if ("insert", table) in self._others:
            self.dialect.write(self.connection, [self._others.pop(("insert", table))])

    def _noting_what_follows(self, changes: Iterable[Change]) -> Iterator[Change]:
        """This is worked out from the rows themselves, so that no way of changing one can forget a wake-up."""
        ready = self.ready_lines
        for old, new in changes:
            if new is not None and new[_STATE] == WAITING and type(new[_DUE]) is int:
                due: int = new[_DUE]
                ready[new[_LINE]] = min(due, ready.get(new[_LINE], due))
            if new is not None and type(new[_EXPIRES_AT]) is int and new[_STATE] not in IN_PROGRESS:
                self.first_expiry = min(new[_EXPIRES_AT], self.first_expiry or new[_EXPIRES_AT])
            if old is not None and old[_KEY_PLACE] is not None:
                kept_its_place = new is not None and new[_KEY] == old[_KEY] and new[_KEY_PLACE] in (0, old[_KEY_PLACE])
                if not kept_its_place:
                    self.keys_to_pass.add(old[_KEY])
            yield old, new

    def remove_vacant_rows(self) -> None:
        for row in [row for row in self.rows.held.values() if row.state == VACANT and row.behind is None]:
            self.rows.remove(row)

    def undo(self) -> None:
        """An edit has been refused. In a caller's transaction, even the vacant rows that it made must go."""
        self.rows.undo()
        self.schedules.undo()
        self._others.clear()
        self.remove_vacant_rows()
        self.flush()

    def forget(self) -> None:
        """Write everything and free its memory, between the chunks of a long piece of work."""
        self.remove_vacant_rows()
        self.flush()
        self.rows.forget()
        self.schedules.forget()


@cache
def _by_ids(select: Query, dialect: Dialect, locks: bool, waits: bool) -> Query:
    table = select.selected_columns.id.table
    query = by_index(select, "PRIMARY", table).where(dialect.among(table.c.id, "ids"))
    if not locks:
        return query
    # Editors lock in one order, so that two of them do not deadlock.
    return query.order_by(table.c.id).with_for_update() if waits else query.with_for_update(skip_locked=True)
