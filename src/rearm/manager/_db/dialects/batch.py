"""Rows that are written to a table together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
        rows: Sequence[Values] = (),
        keys: tuple[str, ...] = ("id",),
        *,
        columns: Columns | None = None,
        shared: Mapping[str, Any] | None = None,
    ) -> None:
        """The rows may be given as `columns` instead. `shared` has more columns, which are the same in every row."""
        self.verb, self.table, self.keys, self.shared = verb, table, keys, shared or {}
        self.columns = columns or {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}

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


def chunks(items: Sequence[Any], size: int = LARGEST_BATCH) -> Iterator[Sequence[Any]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]
