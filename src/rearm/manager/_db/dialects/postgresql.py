"""PostgreSQL. Every lock and setting is local to a transaction, so that all of it passes through PgBouncer."""

from __future__ import annotations

import codecs
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from rearm.manager._db.columns import AnyRow, Query
from rearm.manager._db.dialects import direct
from rearm.manager._db.dialects.base import Condition, Dialect, QueryFor, TableIsBusy, Timeouts
from rearm.manager._db.dialects.batch import Batch, Values
from rearm.manager._db.dialects.postgresql_batches import encode, json_items, statement_for
from rearm.manager._db.migrations.step import NewIndex, Operation, qualified
from rearm.manager._db.tables import queue, runs

T = TypeVar("T")

CHANNEL = "rearm"

_READ_ONLY, _DENIED, _LOCK_NOT_AVAILABLE, _DEADLOCK = "25006", "42501", "55P03", "40P01"
_MIGRATION_LOCK = int.from_bytes(b"rearm")
# Statistics lag far behind a queue's real shape. With these off, an index is the only way left to read it.
_PLANS_BY_STATISTICS = "seqscan", "bitmapscan", "hashjoin", "mergejoin", "material"


class PostgreSQL(Dialect):
    driver = "postgresql+psycopg"
    async_drivers = ("asyncpg", "psycopg_async")
    extra = "postgres"
    clock = sa.literal_column("CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)")

    def connect_args(self, url: sa.URL, timeouts: Timeouts) -> Values:
        if url.get_driver_name() not in ("psycopg", "psycopg2"):
            return {}
        return {"connect_timeout": math.ceil(timeouts.connect), "keepalives_idle": 10, "tcp_user_timeout": 30_000}

    def equip(self, engine: sa.Engine, timeouts: Timeouts) -> None:
        if engine.driver == "psycopg":
            sa.event.listen(engine, "do_connect", partial(_connect, timeouts.read))

    def encoding(self, connection: sa.Connection) -> str:
        query = "SELECT current_setting('server_encoding'), current_setting('client_encoding')"
        narrow = set(connection.exec_driver_sql(query).one()) - {"UTF8"}
        if len(narrow) != 1:
            return "ascii" if narrow else "utf-8"
        try:
            return codecs.lookup(narrow.pop().replace("WIN", "cp")).name
        except LookupError:
            return "ascii"

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        return super().is_outage(error) or _sqlstate(error) == _READ_ONLY

    def is_deadlock(self, error: sa.exc.DBAPIError) -> bool:
        return _sqlstate(error) == _DEADLOCK

    def is_in_transaction(self, connection: sa.Connection) -> bool:
        # A local setting lasts as long as the transaction does.
        connection.exec_driver_sql("SELECT set_config('rearm.in_transaction', 'yes', true)")
        return bool(connection.exec_driver_sql("SELECT current_setting('rearm.in_transaction', true)").scalar())

    def settings(self, silence: int, *, claiming: bool) -> list[sa.ColumnElement[Any]]:
        settings = {"idle_in_transaction_session_timeout": f"{silence}s"}
        if claiming:
            settings |= {f"enable_{name}": "off" for name in _PLANS_BY_STATISTICS} | {"jit": "off"}
            settings["lock_timeout"] = f"{silence * 500}ms"  # A commit must not land late, behind a write that waits.
            settings["plan_cache_mode"] = "force_generic_plan"
        return [sa.literal_column(f"set_config('{name}', '{value}', true)") for name, value in settings.items()]

    def try_locks(self, connection: sa.Connection, numbers: Collection[int]) -> set[int]:
        return set(connection.scalars(_TRY_LOCKS, {"numbers": list(numbers)}))

    def notify(self, connection: sa.Connection, message: str) -> None:
        # A transaction that has notified cannot be prepared. The nodes' next poll finds what it commits.
        if not isinstance(connection.get_transaction(), sa.TwoPhaseTransaction):
            direct.send(connection, _NOTIFY, {"message": message})

    def fetch_all(self, connection: sa.Connection, query: Query, values: Values) -> list[Sequence[Any]]:
        return direct.fetch_all(connection, query, values)

    def fetch_soon(self, connection: sa.Connection, query: Query, values: Values) -> list[Sequence[Any]]:
        return direct.send(connection, query, values)

    def at_or_after(self, first: sa.Column[Any], second: sa.Column[Any]) -> sa.ColumnElement[bool]:
        return sa.tuple_(first, second) >= sa.tuple_(*(sa.bindparam(c.name, type_=c.type) for c in (first, second)))

    def for_each(
        self, connection: sa.Connection, query_for: QueryFor, texts: Sequence[str], **values: object
    ) -> list[AnyRow]:
        return list(connection.execute(_lateral(query_for), values | {"texts": list(texts)}))

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        return postgresql.insert(table).on_conflict_do_nothing()

    def write(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        for batch in filter(None, batches):
            direct.send(connection, *statement_for(batch))

    def sends_ahead(self, connection: sa.Connection) -> bool:
        return direct.PIPELINE in connection.info

    def settle(self, connection: sa.Connection) -> None:
        direct.settle(connection)

    def drawing_run_ids(self, locking: Query, wants_id: Condition, schema_name: str | None) -> Query:
        locked = locking.subquery()
        return sa.select(locked, sa.case((wants_id(locked.c), _next_run_id(schema_name))))

    def draw_run_ids(self, connection: sa.Connection, count: int) -> list[int]:
        query = _new_run_ids(connection.schema_for_object(runs))
        ids = direct.fetch_all(connection, query, {"count": count})
        # They are null if the table has been rebuilt, as for partitioning, and no longer owns its sequence.
        return [id for (id,) in ids if id is not None]

    def insert_records(self, connection: sa.Connection, batch: Batch) -> list[int]:
        return sorted(id for (id,) in direct.fetch_all(connection, *statement_for(batch, returning_ids=True)))

    def insert_own_rows(self, connection: sa.Connection, batch: Batch) -> set[str]:
        return {id for (id,) in direct.fetch_all(connection, *statement_for(batch, returning_ids=True))}

    def insert_and_commit(
        self, connection: sa.Connection, row: Values, message: str | None, answer: Callable[[], T]
    ) -> T | None:
        statement = _insert_and_notify(tuple(row), notifies=message is not None)
        inserted, answered = direct.fetch_and_commit(connection, statement, row | {"message": message}, answer)
        return answered if inserted else None

    def among(self, column: sa.Column[Any], name: str) -> sa.ColumnElement[bool]:
        """An array keeps the statement the same for a batch of any size."""
        return column == sa.any_(sa.func.array(sa.select(json_items(name)).scalar_subquery()))

    def listed(self, keys: Sequence[str]) -> object:
        return encode(keys)

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        try:
            with connection.begin():
                # A statement that waited for this lock would hold a snapshot, for which a concurrent build waits.
                if not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_MIGRATION_LOCK))):
                    raise TableIsBusy
                connection.exec_driver_sql("SET LOCAL lock_timeout = '200ms'")
                yield
        except sa.exc.DBAPIError as error:
            if _sqlstate(error) == _LOCK_NOT_AVAILABLE:
                raise TableIsBusy from error
            raise

    def alter(self, connection: sa.Connection, operation: Operation) -> None:
        if isinstance(operation, NewIndex) and self.is_half_built(connection, operation):
            connection.exec_driver_sql(f"DROP INDEX {_index_name(connection, operation)}")
        super().alter(connection, operation)

    def build_large_index(self, connection: sa.Connection, operation: NewIndex) -> None:
        """A concurrent build cannot be in a transaction, and waits for those that have touched its table."""
        statements = self.online_sql(connection, operation, connection.schema_for_object(operation.table))
        connection.exec_driver_sql("ROLLBACK AND CHAIN")
        if not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_MIGRATION_LOCK))):
            raise TableIsBusy
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        with connection.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as builder:
            inspector, schema_name = sa.inspect(builder), builder.schema_for_object(operation.table)
            if operation.is_done(inspector, schema_name) and not self.is_half_built(builder, operation):
                return  # Another node built it while the lock was free.
            for sql in statements:
                builder.exec_driver_sql(sql)

    def is_half_built(self, connection: sa.Connection, operation: NewIndex) -> bool:
        query = sa.text("SELECT NOT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")
        return bool(connection.scalar(query, {"name": _index_name(connection, operation)}))

    def online_sql(self, connection: sa.Connection, operation: Operation, schema_name: str | None) -> list[str]:
        sql = operation.sql(connection.dialect, schema_name)
        if not isinstance(operation, NewIndex):
            return [sql]
        build = sql.replace(" INDEX ", " INDEX CONCURRENTLY ", 1)
        if self.is_half_built(connection, operation):
            return [f"DROP INDEX CONCURRENTLY {_index_name(connection, operation)}", build]
        return [build]

    def is_denial(self, error: sa.exc.DBAPIError) -> bool:
        return _sqlstate(error) == _DENIED


def _sqlstate(error: sa.exc.DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)


def _index_name(connection: sa.Connection, operation: NewIndex) -> str:
    return qualified(str(operation.new.name), connection.dialect, connection.schema_for_object(operation.table))


_NOTIFY = sa.select(sa.func.pg_notify(sa.literal_column(f"'{CHANNEL}'"), sa.bindparam("message", type_=sa.Text())))
_NUMBERS = sa.func.unnest(sa.bindparam("numbers", type_=sa.ARRAY(sa.BigInteger))).column_valued("number")
_TRY_LOCKS: sa.Select[int] = sa.select(_NUMBERS).where(sa.func.pg_try_advisory_xact_lock(_NUMBERS))


def _next_run_id(schema_name: str | None) -> sa.ColumnElement[int]:
    name = sa.func.pg_get_serial_sequence(qualified(runs.name, direct.DIALECT, schema_name), "id")
    return sa.func.nextval(sa.select(sa.cast(name, postgresql.REGCLASS)).scalar_subquery())


@cache
def _new_run_ids(schema_name: str | None) -> Query:
    count = sa.bindparam("count", type_=sa.Integer)
    return sa.select(_next_run_id(schema_name)).select_from(sa.func.generate_series(sa.literal_column("1"), count))


@cache
def _lateral(query_for: QueryFor) -> Query:
    given = sa.func.unnest(sa.bindparam("texts", type_=sa.ARRAY(sa.Text))).table_valued("text").render_derived()
    found = query_for(given.c.text).correlate(given).lateral()
    return sa.select(found).select_from(given.join(found, sa.true()))


@cache
def _insert_and_notify(columns: tuple[str, ...], *, notifies: bool) -> Any:
    values: Values = {name: sa.bindparam(name) for name in columns}
    insert = postgresql.insert(queue).values(values).on_conflict_do_nothing()
    return insert.returning(*(_NOTIFY.selected_columns if notifies else [sa.null()]))


def _connect(read_timeout: float | None, _dialect: object, record: Any, args: list[Any], options: Values) -> Any:
    from rearm.manager._db.dialects.pipeline import Pipeline

    connection = Pipeline.connect(*args, **options)
    connection.read_timeout = read_timeout
    connection.prepare_threshold = None  # At a rollback, psycopg would drop the pipeline's statements with its own.
    try:
        if not is_pooled(connection):  # PgBouncer before 1.21 breaks prepared statements.
            record.info[direct.PIPELINE] = connection
    except BaseException:
        connection.close()
        raise
    return connection


def is_pooled(connection: Any) -> bool:
    """Whether a psycopg connection goes through a pooler, which makes up the process id that it tells its clients."""
    (pid,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.commit()
    return bool(pid != connection.info.backend_pid)
