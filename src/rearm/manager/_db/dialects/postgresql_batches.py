"""A batch as one statement for PostgreSQL, which is several times quicker than one for each row, even pipelined."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql

from rearm.manager._db.dialects.batch import Batch, Values
from rearm.manager._db.tables import runs

_TYPES: dict[type, sa.types.TypeEngine[Any]] = {int: sa.BigInteger(), bool: sa.Boolean(), str: sa.Text()}


def encode(value: object) -> str:
    return to_json(value).decode()


def json_items(name: str) -> sa.ColumnElement[Any]:
    """The items, as text, of the JSON array that is bound as `name`."""
    return sa.func.json_array_elements_text(sa.cast(sa.bindparam(name, type_=_TYPES[str]), sa.JSON))


def statement_for(batch: Batch, *, returning_ids: bool = False) -> tuple[Any, Values]:
    """The statement, and its values.

    A column goes as one value if all rows agree. The others go as JSON, which Python writes several times faster than
    the driver writes an array.
    """
    agreed, varying = batch.split()
    if len(batch) == 1:
        agreed, varying = agreed | {name: value for name, (value,) in varying.items()}, {}
    values = {f"{name}_value": value for name, value in agreed.items()}
    shape = _Shape(batch.verb, batch.table, batch.keys, tuple(agreed), tuple(varying), returning_ids)
    if batch.verb == "insert":
        values |= {f"{name}_array": encode(column) for name, column in varying.items()}
    elif varying:
        keys = [varying.pop(name) for name in batch.keys]
        values["keys"] = encode(keys[0])
        if varying or len(keys) > 1:
            texts = keys[0] if len(keys) == 1 else map(_joined, *keys)
            entries = zip(*varying.values(), strict=True) if varying else [()] * len(batch)
            values["rows"] = encode(dict(zip(texts, entries, strict=True)))
    return _statement(shape), values


def _joined(*keys: object) -> str:
    return "/".join(key if isinstance(key, str) else encode(key) for key in keys)


class _Shape(NamedTuple):
    """All that the statement for a batch depends on."""

    verb: str
    table: sa.Table
    keys: tuple[str, ...]
    agreed: tuple[str, ...]
    varying: tuple[str, ...]
    returning_ids: bool

    def type_of(self, name: str) -> sa.types.TypeEngine[Any]:
        return _TYPES[self.table.c[name].type.python_type]


@lru_cache(maxsize=256)
def _statement(shape: _Shape) -> Any:
    table = shape.table
    values: Values = {name: sa.bindparam(f"{name}_value", type_=shape.type_of(name)) for name in shape.agreed}
    if shape.verb == "insert":
        values |= {name: sa.cast(json_items(f"{name}_array"), shape.type_of(name)) for name in shape.varying}
        insert = postgresql.insert(table).from_select(list(values), sa.select(*values.values()))
        insert = insert if table is runs else insert.on_conflict_do_nothing()
        return insert.returning(table.c.id) if shape.returning_ids else insert
    matches = _look_up(shape, values) if shape.varying else [table.c[key] == values.pop(key) for key in shape.keys]
    return (table.delete() if shape.verb == "delete" else table.update().values(values)).where(*matches)


def _look_up(shape: _Shape, values: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
    """Each row finds its new values in a JSON object. In a join, old statistics can put the whole table first."""
    first, *others = (shape.table.c[key] for key in shape.keys)
    firsts = sa.select(sa.cast(json_items("keys"), shape.type_of(first.name))).scalar_subquery()
    key: sa.ColumnElement[str] = sa.cast(first, sa.Text)
    for other in others:
        key = key.concat(sa.literal_column("'/'")).concat(sa.cast(other, sa.Text))
    # As a common table expression the JSON is parsed once, and not for each column.
    parsed = sa.select(sa.cast(sa.bindparam("rows", type_=_TYPES[str]), postgresql.JSONB)).cte("batch")
    entry = sa.select(parsed.prefix_with("MATERIALIZED")).scalar_subquery().op("->")(sa.Grouping(key))
    for position, name in enumerate(name for name in shape.varying if name not in shape.keys):
        values[name] = sa.cast(entry.op("->>")(sa.literal_column(str(position))), shape.type_of(name))
    return [first == sa.any_(sa.func.array(firsts)), *([entry.is_not(None)] if others else [])]
