"""The manager's database in a Django project: each call is made on Django's connection, and so in its transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import django.db
import sqlalchemy as sa
from asgiref.sync import sync_to_async
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from rearm._time.clocks import TimeSource
from rearm._time.durations import Duration, parse_duration
from rearm.django._connections import as_this_threads, connection_for
from rearm.django._engines import OwnConnections, borrowing_engine
from rearm.manager import DatabaseUnavailableError
from rearm.manager.hosting import Database, Deadlock, Reading

T = TypeVar("T")


class DjangoDatabase(Database):
    migrate_command = OwnConnections.migrate_command

    def __init__(self, alias: str, time: TimeSource, lease: Duration | None) -> None:
        borrowing = borrowing_engine(alias)
        super().__init__(borrowing, time, lease=parse_duration(lease or "30s", "lease"), migrate=False)
        self.engine = borrowing  # The isolation level stays as Django has it.
        self._alias = alias
        self._knows_server = False
        self.latest_time = 0  # A test's clock starts no earlier than any time from which a job was counted.

    def for_node(self) -> Database:
        """On a manual clock the node works in the test's thread, and must see the test's transaction."""
        return self._own_connections().for_node() if self.time.is_real else self

    def _own_connections(self) -> Database:
        return OwnConnections(self._alias, self.time, lease=self._lease)

    # The tables.

    def migrate(self) -> list[str]:
        if self.engine.name == "sqlite":  # No other connection could reach one that is in memory.
            return super().migrate()
        # A server's migration ends its own transactions, and may need a second connection.
        return self._own_connections().migrate() if self.missing_steps() else []

    def empty(self) -> None:
        if not self.missing_steps():
            super().empty()

    # Transactions. One that a caller gave as `connection=` is left to the base class.

    def joined(self) -> sa.Connection | None:
        given = super().joined()
        if given is None and self._in_transaction():
            return self._borrow()
        return given

    def _in_transaction(self) -> bool:
        connection = connection_for(self._alias)
        return connection.in_atomic_block or (connection.connection is not None and not connection.autocommit)

    def read(self) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        self.prepare()
        return self.connect() if super().joined() is None else super().read()

    @contextmanager
    def write(self, *, silence: int | None = None) -> Iterator[sa.Connection]:
        """The session is Django's, so `silence` does not change its settings."""
        self.prepare()
        if super().joined() is not None:
            with super().write() as connection:
                yield connection
            return
        atomic = nullcontext() if self._in_transaction() else transaction.atomic(self._alias)
        committing = False
        try:
            with self.connect() as connection, atomic:
                self.dialect.begin_write(connection)
                yield connection
                committing = True
        except DatabaseUnavailableError as error:
            if not committing or self.engine.name == "sqlite":
                raise
            message = f"{error}; that was during the commit, so the change may or may not have been written"
            raise DatabaseUnavailableError(message, in_doubt=True) from None

    @contextmanager
    def claiming_ahead_of_the_clock(self) -> Iterator[tuple[sa.Connection, Callable[[], Reading]]]:
        with self.write() as connection, self.savepoint(connection):
            yield connection, self.ask_for_reading(connection)

    def claim_settings(self) -> tuple[()]:
        """A node that claims here is in a test's transaction, where they would outlast the claim."""
        return ()

    def savepoint(self, connection: sa.Connection, *, needed: bool = True) -> AbstractContextManager[None]:  # type: ignore[override]
        if needed and connection.engine is self.engine:
            return transaction.atomic(self._alias)
        return super().savepoint(connection, needed=needed)

    def on_commit(self, connection: sa.Connection, callback: Callable[[], None]) -> None:
        djangos = connection_for(self._alias)
        if connection.engine is not self.engine:
            super().on_commit(connection, callback)
        elif self.time.is_real and djangos.in_atomic_block:
            djangos.on_commit(callback)
        else:  # A test's transaction never commits, and its `captureOnCommitCallbacks` should find only its own.
            callback()

    # The clock.

    def recent_now(self) -> int:
        """An answer is late by the round trip of the reading behind it, so the next one can be the earlier."""
        now = super().recent_now()
        self.latest_time = max(self.latest_time, now)
        return now

    # Connections.

    async def off_the_loop(self, call: Callable[[], T]) -> T:
        return await sync_to_async(call)()

    @contextmanager
    def connect(self, engine: sa.Engine | None = None) -> Iterator[sa.Connection]:
        """Whoever owns a transaction sees Django's errors, as from the ORM. Otherwise an outage is rearm's error."""
        is_joined = self._in_transaction()
        try:
            with as_this_threads(connection_for(self._alias)), self._djangos_errors(), self._borrow() as connection:
                yield connection
            return
        except django.db.Error as error:
            kind = None if is_joined else self._kind_of_outage(error)
            if kind is None:
                raise
            cause = " ".join(str(error).split())
        raise kind(f"the database is unavailable: {cause}")

    def _borrow(self) -> sa.Connection:
        connection = self.engine.connect()
        if not self._knows_server:
            self.engine.dialect.initialize(connection)
            self._knows_server = True
        return connection

    @contextmanager
    def _djangos_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            connection = connection_for(self._alias)
            if connection.in_atomic_block:  # Half of a change must not be committed by a caller who catches this.
                connection.set_rollback(True)
            with connection.wrap_database_errors:
                raise error.orig or error from None

    def _kind_of_outage(self, error: django.db.Error) -> type[DatabaseUnavailableError] | None:
        drivers_error = error.__cause__
        if not isinstance(drivers_error, Exception):
            return None
        wrapped = sa.exc.DBAPIError.instance(None, None, drivers_error, self.engine.dialect.loaded_dbapi.Error)
        if not isinstance(wrapped, sa.exc.DBAPIError) or not self.dialect.is_outage(wrapped):
            return None
        return Deadlock if self.dialect.is_deadlock(wrapped) else DatabaseUnavailableError


class UnconfiguredDatabase(Database):
    """What the manager has while the settings are wrong. A web server runs no system checks, so each use refuses."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__("sqlite://", TimeSource())
        self._faults = faults

    def connect(self, engine: sa.Engine | None = None) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        raise ImproperlyConfigured("; ".join(self._faults))
