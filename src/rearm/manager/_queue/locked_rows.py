"""The rows of one table that a transaction has locked. They are changed in memory, and written together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from rearm.manager._db.dialects.batch import Batch, Columns, by_column
from rearm.manager._queue.rows import QueueRow, ScheduleRow

Row = TypeVar("Row", QueueRow, ScheduleRow)
Stored = tuple[Any, ...]


class LockedRows(Generic[Row]):
    def __init__(self, table: sa.Table, make: Callable[..., Row], columns: tuple[str, ...]) -> None:
        self._table, self._columns, self._values_of = table, columns, attrgetter(*columns)
        self._make: Callable[..., Row] = make
        self.held: dict[str, Row] = {}
        self._stored: dict[str, Stored] = {}  # What the database has.
        self.first: str | None = None  # The id of the first row that was locked.

    def unknown(self, ids: Iterable[str]) -> list[str]:
        """In order, those of the ids whose rows this transaction neither holds nor has removed."""
        return sorted({id for id in ids if id not in self.held and id not in self._stored})

    def take(self, found: Sequence[Any]) -> Row | None:
        """Hold a row that a locking read has found. If it is held already, what has been done to it stands."""
        id = found[0]
        if id not in self._stored and id not in self.held:
            self.first = self.first or id
            self._stored[id] = tuple(found)
            self.held[id] = self._make(*found)
        return self.held.get(id)

    def put(self, row: Row) -> Row:
        """Add a row, or replace the one with its id."""
        self.held[row.id] = row
        return row

    def remove(self, row: Row) -> None:
        del self.held[row.id]

    def move(self, row: Row, id: str) -> None:
        self.remove(row)
        row.id = id
        self.put(row)

    def undo(self) -> None:
        """Forget what has not been written."""
        self.held = {id: self._make(*stored) for id, stored in self._stored.items()}

    def forget(self) -> None:
        """Free the memory of rows that have been written. They stay locked."""
        self.held, self._stored = {}, {}

    def changes(self) -> list[tuple[Stored | None, Stored | None]]:
        """Each row that is to be written, before and after. From now on it counts as written."""
        before, after = self._stored, {id: self._values_of(row) for id, row in self.held.items()}
        self._stored = after
        changes: list[tuple[Stored | None, Stored | None]] = [(before[id], None) for id in before.keys() - after.keys()]
        return changes + [(old, new) for id, new in after.items() if (old := before.get(id)) != new]

    def batches(self, changes: list[tuple[Stored | None, Stored | None]]) -> Iterator[Batch]:
        table = self._table
        if removed := [old[0] for old, new in changes if old and not new]:
            yield Batch("delete", table, columns={"id": removed})
        if added := [new for old, new in changes if new and not old]:
            yield Batch("insert", table, columns=self._by_column(added))
        # Rows that enter one state change the same columns, and mostly to the same values.
        alike: dict[object, list[Stored]] = defaultdict(list)
        state = self._columns.index("state") if "state" in self._columns else None
        for old, new in changes:
            if old and new:
                alike[state and new[state]] += old, new
        for rows in (alike[each] for each in sorted(alike, key=str)):
            before, after = self._by_column(rows[::2]), self._by_column(rows[1::2])
            written = {name: column for name, column in after.items() if name == "id" or column != before[name]}
            yield Batch("update", table, columns=written)

    def _by_column(self, rows: Sequence[Stored]) -> Columns:
        return by_column(self._columns, list(chain.from_iterable(rows)))
