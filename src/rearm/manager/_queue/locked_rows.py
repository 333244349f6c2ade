"""The rows of one table that a transaction has locked. They are changed in memory, and written together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from rearm.manager._db.dialects.batch import Batch, Columns
from rearm.manager._queue.rows import QueueRow, ScheduleRow

Row = TypeVar("Row", QueueRow, ScheduleRow)
Change = tuple[list[Any] | None, list[Any] | None]


class LockedRows(Generic[Row]):
    """What the database has is kept in one flat list. A tuple for each row would keep the garbage collector busy."""

    def __init__(self, table: sa.Table, make: Callable[..., Row], columns: tuple[str, ...]) -> None:
        self._table, self._columns, self._values_of = table, columns, attrgetter(*columns)
        self._make: Callable[..., Row] = make
        self.held: dict[str, Row] = {}
        self._cells: list[Any] = []
        self._starts: dict[str, int] = {}  # Where each stored row's cells begin.
        self.first: str | None = None  # The id of the first row that was locked.

    def unknown(self, ids: Iterable[str]) -> list[str]:
        """In order, those of the ids whose rows this transaction neither holds nor has removed."""
        return sorted({id for id in ids if id not in self.held and id not in self._starts})

    def take(self, found: list[Sequence[Any]]) -> list[Row]:
        """Hold the rows that a locking read has found, using that list up. Changes to a held row stand."""
        held, starts, rows = self.held, self._starts, []
        found.reverse()
        while found:
            values = found.pop()
            id = values[0]
            if id not in starts and id not in held:
                self.first = self.first or id
                starts[id], held[id] = len(self._cells), self._make(*values)
                self._cells += values
            if id in held:
                rows.append(held[id])
        return rows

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
        width = len(self._columns)
        self.held = {id: self._make(*self._cells[start : start + width]) for id, start in self._starts.items()}

    def forget(self) -> None:
        """Free the memory of rows that have been written. They stay locked."""
        self.held, self._cells, self._starts = {}, [], {}

    def changes(self) -> Iterator[Change]:
        """Each row that is to be written, before and after. From now on it counts as written."""
        cells, starts, width = self._cells, self._starts, len(self._columns)
        self._cells, self._starts = [], {}
        for id, row in self.held.items():
            start, new = starts.pop(id, None), list(self._values_of(row))
            self._starts[id] = len(self._cells)
            self._cells += new
            if (old := None if start is None else cells[start : start + width]) != new:
                yield old, new
        for start in starts.values():
            yield cells[start : start + width], None

    def batches(self, changes: Iterable[Change]) -> Iterator[Batch]:
        table, names = self._table, self._columns
        state = names.index("state") if "state" in names else None
        removed: list[str] = []
        added: list[Any] = []
        # Rows that enter one state change the same columns, and mostly to the same values.
        alike: dict[object, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for old, new in changes:
            if old and new:
                olds, news = alike[state and new[state]]
                olds += old
                news += new
            elif old:
                removed.append(old[0])
            elif new:
                added += new
        if removed:
            yield Batch("delete", table, columns={"id": removed})
        if added:
            yield Batch("insert", table, columns=_by_column(names, added))
        for olds, news in (alike[each] for each in sorted(alike, key=str)):
            before, after = _by_column(names, olds), _by_column(names, news)
            written = {name: column for name, column in after.items() if name == "id" or column != before[name]}
            yield Batch("update", table, columns=written)


def _by_column(names: Sequence[str], cells: list[Any]) -> Columns:
    """`cells` has the values of one row after another."""
    width = len(names)
    return {name: cells[position::width] for position, name in enumerate(names)}
