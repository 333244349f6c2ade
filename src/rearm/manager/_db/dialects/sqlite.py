"""SQLite, which has one write lock and no row locks."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from rearm.manager._db.dialects.base import Dialect, Timeouts
from rearm.manager._db.dialects.batch import Values
from rearm.manager._db.tables import schema

_TAKE_WRITE_LOCK = schema.update().values(id=schema.c.id).where(sa.false())
_time_ns = partial(time.time_ns)  # A function that is held so is out of freezegun's reach, as a server's clock is.


class SQLite(Dialect):
    driver = "sqlite"
    async_drivers = ("aiosqlite",)
    extra = "sql"
    isolation = "SERIALIZABLE"
    # SQLite runs in this process, so this is its clock. Its own functions give only milliseconds.
    clock = sa.bindparam("clock", type_=sa.BigInteger(), callable_=lambda: _time_ns() // 1_000)
    positional = sqlite.dialect()
    has_row_locks = False

    def connect_args(self, url: sa.URL, timeouts: Timeouts) -> Values:
        return {"timeout": timeouts.connect, "check_same_thread": False}

    def tune(self, connection: sa.Connection) -> None:
        # Processes that switch at once may be refused, but not all of them, and the mode stays with the file.
        with suppress(sa.exc.OperationalError):
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def is_in_transaction(self, connection: sa.Connection) -> bool:
        connection.execute(sa.select(1))  # The first statement calls any listener that sends a BEGIN.
        return bool(connection.connection.driver_connection.in_transaction)  # type: ignore[union-attr]

    def begin_write(self, connection: sa.Connection) -> None:
        # A transaction that has read cannot wait for the write lock, so it begins with a write that changes nothing.
        connection.execute(_TAKE_WRITE_LOCK)

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        with connection.begin():
            if connection.connection.driver_connection.in_transaction:  # type: ignore[union-attr]
                connection.exec_driver_sql("ROLLBACK")  # The engine's own hook has begun a deferred transaction.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield
