"""What the manager asks of a database, with the answers that suit most of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from rearm.manager._db.columns import AnyRow, Query
from rearm.manager._db.dialects.batch import Batch, Values, Verb, chunks
from rearm.manager._db.migrations.step import NewIndex, Operation
from rearm.manager._db.tables import queue, runs

T = TypeVar("T")
QueryFor = Callable[[sa.ColumnElement[Any]], Query]
Condition = Callable[[Any], sa.ColumnElement[bool]]  # It takes the columns of a query.

_LARGEST_UNION = 64


class Timeouts(NamedTuple):
    """The longest waits, in seconds: for a connection or SQLite's lock, and for an answer, if that has a limit."""

    connect: float
    read: float | None


class TableIsBusy(Exception):
    """A migration would have to wait for a lock, and should try again."""


class Dialect(ABC):
    driver: str
    async_drivers: tuple[str, ...]
    extra: str
    isolation = "READ COMMITTED"  # A locking read must see the newest row, and lock no gaps.
    clock: sa.ColumnElement[int]  # The database's time now, not at the start of the transaction, in UTC microseconds.
    positional: sa.Dialect  # It writes statements whose values the driver takes in a tuple.
    has_row_locks = True
    locks_gaps = False  # In a caller's transaction, a locking search that finds nothing holds up others' inserts.

    # Connections.

    @abstractmethod
    def connect_args(self, url: sa.URL, timeouts: Timeouts) -> Values: ...

    def equip(self, engine: sa.Engine, timeouts: Timeouts) -> None:  # noqa: B027
        """Give an engine that we made what its driver has no argument for."""

    def tune(self, connection: sa.Connection) -> None:  # noqa: B027
        """Change a database that we opened by URL to suit us."""

    def encoding(self, connection: sa.Connection) -> str:
        """The codec of the text that it can hold, or "utf8mb3" for UTF-8 of up to three bytes a character."""
        return "utf-8"

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        return isinstance(error, (sa.exc.OperationalError, sa.exc.InterfaceError)) or error.connection_invalidated

    def is_deadlock(self, error: sa.exc.DBAPIError) -> bool:
        return False

    def refuses_newer_rows(self, connection: sa.Connection) -> bool:
        """Whether a transaction may need `locking_newest_rows`."""
        return False

    # Transactions.

    @abstractmethod
    def is_in_transaction(self, connection: sa.Connection) -> bool:
        """Whether a BEGIN has been sent on a connection that is in autocommit."""

    def begin_write(self, connection: sa.Connection) -> None:  # noqa: B027
        """Make the transaction one in which reading a row and then writing it is safe."""

    @contextmanager
    def limiting_silence(self, connection: sa.Connection, seconds: int) -> Iterator[None]:
        """Around a transaction and its commit: a process that freezes or is cut off must not keep its locks."""
        yield

    def settings(self, silence: int, *, claiming: bool) -> list[sa.ColumnElement[Any]]:
        """Likewise, as expressions to select at the transaction's start."""
        return []

    @contextmanager
    def locking_newest_rows(self, connection: sa.Connection) -> Iterator[None]:
        """Within a caller's transaction: let a row be locked even if it has changed since that began."""
        yield

    def try_locks(self, connection: sa.Connection, numbers: Collection[int]) -> set[int]:
        """Lock these numbers until the transaction ends, and answer those that nobody else had locked."""
        return set(numbers)

    def notify(self, connection: sa.Connection, message: str) -> None:  # noqa: B027
        """Wake the nodes that listen, when the transaction commits."""

    # Reading and writing many rows.

    def fetch_all(self, connection: sa.Connection, query: Query, values: Values) -> list[Sequence[Any]]:
        """The rows of a query that is made often, each to be read by position."""
        return list(connection.execute(query, values).all())

    def fetch_soon(self, connection: sa.Connection, query: Query, values: Values) -> list[Sequence[Any]]:
        """Likewise, but the list may stay empty until `settle`, or until the next read, whose round trip it shares."""
        return self.fetch_all(connection, query, values)

    def among(self, column: sa.Column[Any], name: str) -> sa.ColumnElement[bool]:
        """The condition that a key is in the list that is bound as `name`, as `listed` gives it."""
        return column.in_(sa.bindparam(name, expanding=True))

    def listed(self, keys: Sequence[str]) -> object:
        return keys

    def at_or_after(self, first: sa.Column[Any], second: sa.Column[Any]) -> sa.ColumnElement[bool]:
        """The condition that two columns have reached the values that are bound to their names, as an index can use."""
        one, other = (sa.bindparam(column.name, type_=column.type) for column in (first, second))
        return sa.and_(first >= one, sa.or_(first > one, second >= other))

    def for_each(
        self, connection: sa.Connection, query_for: QueryFor, texts: Sequence[str], **values: object
    ) -> list[AnyRow]:
        """The rows of a small query, made once for each of the texts, in few statements and in no order."""
        found: list[AnyRow] = []
        for some in chunks(texts, _LARGEST_UNION):
            named = {f"text_{number}": text for number, text in enumerate(some)}
            found += connection.execute(_union(query_for, len(some)), values | named)
        return found

    @abstractmethod
    def insert_if_new(self, table: sa.Table) -> sa.Insert: ...

    def write(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        """No two of the batches may touch one row. The server may still be at it when this returns."""
        for batch in filter(None, batches):
            self._write(connection, batch)

    def sends_ahead(self, connection: sa.Connection) -> bool:
        """Whether `write` returns at once on this connection."""
        return False

    def settle(self, connection: sa.Connection) -> None:  # noqa: B027
        """Wait until the server has done what `write` has sent. Any other statement waits for that too."""

    def _write(self, connection: sa.Connection, batch: Batch, insert: sa.Insert | None = None) -> sa.CursorResult[Any]:
        """SQLAlchemy writes the statement, and the driver gets the rows as they are, sparing its work on each."""
        columns = {name: repeat(value) for name, value in batch.shared.items()} | batch.columns
        schema_name = connection.schema_for_object(batch.table)
        sql, names = _for_each_row(self, batch.verb, batch.table, batch.keys, tuple(columns), schema_name, insert)
        return connection.exec_driver_sql(sql, list(zip(*(columns[name] for name in names), strict=False)))

    def drawing_run_ids(self, locking: Query, wants_id: Condition, schema_name: str | None) -> Query:
        """The query, with a last column if the database can draw an id of the run log for each row that wants one."""
        return locking

    def draw_run_ids(self, connection: sa.Connection, count: int) -> list[int]:
        """Ids for records that have yet to be written, or none if the database cannot give them ahead."""
        return []

    def insert_records(self, connection: sa.Connection, batch: Batch) -> list[int]:
        """Add records that have no ids to the run log, and answer their ids in their order."""
        self._write(connection, batch)
        # Only SQLite is left to this. It has one writer at a time, so the ids follow each other.
        last: int = connection.execute(_LAST_RUN_ID).scalar_one()
        return list(range(last - len(batch) + 1, last + 1))

    def insert_own_rows(self, connection: sa.Connection, batch: Batch) -> set[str]:
        """Insert into the queue, and answer the ids that had no row."""
        # Only SQLite is left to this. Several rows come in a transaction, and so nobody writes between these steps.
        ids, taken = batch.columns["id"], set[str]()
        for some in chunks(ids) if len(ids) > 1 else ():
            taken.update(connection.scalars(sa.select(queue.c.id).where(queue.c.id.in_(some))))
        return set(ids) - taken if self._write(connection, batch).rowcount else set()

    def insert_and_commit(
        self, connection: sa.Connection, row: Values, message: str | None, answer: Callable[[], T]
    ) -> T | None:
        """Insert one row into the queue, on a connection of ours that is in no transaction.

        None means that its id has a row. Otherwise the answer is worked out, if possible while the server commits.
        """
        inserted = self.insert_own_rows(connection, Batch("insert", queue, [row]))
        connection.commit()
        return answer() if inserted else None

    # Migrating.

    @abstractmethod
    def migrating(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """A transaction, which this commits, that keeps other migrations out. It may raise `TableIsBusy`."""

    def alter(self, connection: sa.Connection, operation: Operation) -> None:
        connection.exec_driver_sql(operation.sql(connection.dialect, connection.schema_for_object(operation.table)))

    def build_large_index(self, connection: sa.Connection, operation: NewIndex) -> None:
        self.alter(connection, operation)

    def is_half_built(self, connection: sa.Connection, operation: NewIndex) -> bool:
        return False

    def online_sql(self, connection: sa.Connection, operation: Operation, schema_name: str | None) -> list[str]:
        """The statements that do `operation` outside a transaction, without stopping the nodes."""
        return [operation.sql(connection.dialect, schema_name)]

    def is_denial(self, error: sa.exc.DBAPIError) -> bool:
        """Whether the user lacks a right."""
        return False


_LAST_RUN_ID = sa.select(sa.func.max(runs.c.id))


@lru_cache(maxsize=256)
def _for_each_row(
    dialect: Dialect,
    verb: Verb,
    table: sa.Table,
    keys: tuple[str, ...],
    names: tuple[str, ...],
    schema: str | None,
    insert: sa.Insert | None,
) -> tuple[str, list[str]]:
    """The text of a statement for one row, and the columns whose values it takes, in order."""
    values: Values = {name: sa.bindparam(f"_{name}") for name in names}
    statement: sa.Insert | sa.Update | sa.Delete
    if verb == "insert":
        statement = (dialect.insert_if_new(table) if insert is None else insert).values(values).inline()
    else:
        matches = [table.c[key] == values.pop(key) for key in keys]
        statement = (table.update().values(values) if verb == "update" else table.delete()).where(*matches)
    schemas: Values = {"schema_translate_map": {None: schema}, "render_schema_translate": True} if schema else {}
    compiled: Any = statement.compile(dialect=dialect.positional, **schemas)
    return str(compiled), [name.removeprefix("_") for name in compiled.positiontup]


@cache
def _union(query_for: QueryFor, count: int) -> Query | sa.CompoundSelect[Any]:
    queries = [query_for(sa.bindparam(f"text_{number}")) for number in range(count)]
    return queries[0] if count == 1 else sa.union_all(*(sa.select(query.subquery()) for query in queries))
