"""A migration step, and the three things that one may do."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa


class Storage(NamedTuple):
    """PostgreSQL's storage parameters, for a table and for its primary key's index."""

    table: str
    key: str


class NewTable(NamedTuple):
    table: sa.Table
    postgresql_storage: Storage | None = None

    def is_done(self, inspector: sa.Inspector, schema: str | None) -> bool:
        return inspector.has_table(self.table.name, schema)

    def sql(self, dialect: sa.Dialect, schema: str | None) -> str:
        sql = _compile(sa.schema.CreateTable(self.table), dialect, schema)
        if self.postgresql_storage and dialect.name == "postgresql":
            for_table, for_key = self.postgresql_storage
            sql = sql.replace("PRIMARY KEY (id)", f"PRIMARY KEY (id) WITH ({for_key})") + f" WITH ({for_table})"
        return sql


class NewColumn(NamedTuple):
    table: sa.Table
    column: sa.Column[Any]

    def is_done(self, inspector: sa.Inspector, schema: str | None) -> bool:
        if not inspector.has_table(self.table.name, schema):
            return False
        return any(found["name"] == self.column.name for found in inspector.get_columns(self.table.name, schema))

    def sql(self, dialect: sa.Dialect, schema: str | None) -> str:
        column = _compile(sa.schema.CreateColumn(self.column), dialect, None)
        return f"ALTER TABLE {qualified(self.table.name, dialect, schema)} ADD COLUMN {column}"


class NewIndex(NamedTuple):
    table: sa.Table
    new: sa.Index

    def is_done(self, inspector: sa.Inspector, schema: str | None) -> bool:
        if not inspector.has_table(self.table.name, schema):
            return False
        return any(found["name"] == self.new.name for found in inspector.get_indexes(self.table.name, schema))

    def sql(self, dialect: sa.Dialect, schema: str | None) -> str:
        return _compile(sa.schema.CreateIndex(self.new), dialect, schema)


Operation = NewTable | NewColumn | NewIndex


class Step(NamedTuple):
    number: int
    name: str
    operations: list[Operation]

    def __str__(self) -> str:
        return f"{self.number}: {self.name}"


def create(table: sa.Table, postgresql_storage: Storage | None = None) -> list[Operation]:
    """Make a new table, with its indexes."""
    return [NewTable(table, postgresql_storage), *_indexes(table)]


def extend(table: sa.Table, *columns: str) -> list[Operation]:
    """Add the named columns, and the indexes, to a table that exists. Its other columns are there to be indexed."""
    return [*(NewColumn(table, table.c[name]) for name in columns), *_indexes(table)]


def perform_missing(connection: sa.Connection, operations: list[Operation]) -> None:
    """Do them all in the caller's transaction, which suits tables that no node is using."""
    inspector, schema = sa.inspect(connection), connection.schema_for_object(operations[0].table)
    found = inspector.get_table_names(schema)
    for operation in operations:
        if operation.table.name not in found or not operation.is_done(inspector, schema):
            connection.exec_driver_sql(operation.sql(connection.dialect, schema))


def qualified(name: str, dialect: sa.Dialect, schema: str | None) -> str:
    """A name for raw SQL, which an engine's `schema_translate_map` does not reach."""
    return name if schema is None else f"{dialect.identifier_preparer.quote_schema(schema)}.{name}"


def _indexes(table: sa.Table) -> list[Operation]:
    return [NewIndex(table, index) for index in sorted(table.indexes, key=lambda index: str(index.name))]


def _compile(statement: sa.schema.BaseDDLElement, dialect: sa.Dialect, schema: str | None) -> str:
    options: dict[str, Any] = {"schema_translate_map": {None: schema}, "render_schema_translate": True}
    return str(statement.compile(dialect=dialect, **(options if schema else {}))).strip()
