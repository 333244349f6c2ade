"""Rows that are written to a table together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import sqlalchemy as sa

Values = dict[str, Any]
Columns = dict[str, list[Any]]
Verb = Literal["insert", "update", "delete"]

LARGEST_BATCH = 500  # SQLite before 3.32 takes at most 999 variables in a statement.


class Batch:
    """Rows with the same columns. An update or a delete finds each by its `keys`; an insert skips those that exist.

    They are kept column by column, which is how they are sent, and leaves the garbage collector little to count.
    """

    def __init__(
        self,
        verb: Verb,
        table: sa.Table,
        rows: Iterable[Values] = (),
        keys: tuple[str, ...] = ("id",),
        *,
        columns: Columns | None = None,
        shared: Mapping[str, Any] | None = None,
    ) -> None:
        """The rows may be given as `columns` instead. `shared` has more columns, which are the same in every row."""
        self.verb, self.table, self.keys, self.shared = verb, table, keys, shared or {}
        self._names: tuple[str, ...] = ()
        self._cells: list[Any] = []
        if columns is not None:
            self.columns = columns
        for row in rows:
            self.add(row)

    def add(self, row: Values) -> None:
        """Rows are added before the batch is first read."""
        self._names = self._names or tuple(row)
        self._cells += map(row.__getitem__, self._names)

    @cached_property
    def columns(self) -> Columns:
        return by_column(self._names, self._cells)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def part(self, rows: slice) -> Batch:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Batch(self.verb, self.table, keys=self.keys, columns=columns, shared=self.shared)

    def split(self) -> tuple[Values, Columns]:
        """The values on which all rows agree, and the other columns. Those include the keys, or an insert's first."""
        kept = [next(iter(self.columns))] if self.verb == "insert" else self.keys
        agreed, varying = dict(self.shared), {}
        for name, column in self.columns.items():
            if name in kept or column.count(column[0]) < len(column):
                varying[name] = column
            else:
                agreed[name] = column[0]
        return agreed, varying


def by_column(names: Sequence[str], cells: list[Any]) -> Columns:
    """`cells` has the values of one row after another."""
    width = len(names)
    return {name: cells[position::width] for position, name in enumerate(names)}


def chunks(items: Sequence[Any], size: int = LARGEST_BATCH) -> Iterator[Sequence[Any]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]
