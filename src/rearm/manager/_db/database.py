"""Transactions, and the clock that they go by, which is the database's."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from time import sleep
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from rearm._log import logger
from rearm._time.clocks import TimeSource
from rearm._time.durations import SECOND
from rearm.manager._db import autocommit, commit_hooks
from rearm.manager._db.connections import ReplyLost
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import Values
from rearm.manager._db.migrations import runner
from rearm.manager._db.schema import Schema
from rearm.manager._db.tables import metadata, migrations, pools, schema
from rearm.manager._errors import DatabaseUnavailableError

T = TypeVar("T")

_SLOW_ANSWER = 50_000
_CLOCK_MEMORY = SECOND
_SERIALS: WeakKeyDictionary[TimeSource, _Serials] = WeakKeyDictionary()

# The transaction that each database's calls join in this context.
_JOINED: ContextVar[Mapping[Database, sa.Connection]] = ContextVar("rearm.transactions", default=MappingProxyType({}))


class Reading(NamedTuple):
    """The database's clock, and whether any pool has a limit, as one statement read them."""

    now: int
    asked: int  # This process's elapsed time just before the statement.
    limits_pools: bool


class TransactionUndone(DatabaseUnavailableError):
    """The database rolled a whole transaction back, so nothing that it did before the error stands."""


class _Serials:
    """The last number that was given out by one clock."""

    def __init__(self) -> None:
        self.last, self.lock = 0, threading.Lock()


class Database(Schema):
    def __init__(
        self, source: str | sa.URL | sa.Engine, time: TimeSource, *, lease: int = 30 * SECOND, migrate: bool = True
    ) -> None:
        super().__init__(source, migrate=migrate)
        self.time, self._lease = time, lease
        self._serials = _SERIALS.setdefault(time, _Serials())
        self._last_reading: Reading | None = None
        self._last_recent_now = 0

    def for_node(self) -> Database:
        """The same database for the node's own threads. Callers who wait for locks cannot use up its connections."""
        return self._with_own_pool(self._lease)

    def after_fork(self) -> None:
        super().after_fork()
        self._serials.lock = threading.Lock()

    def empty(self) -> None:
        """Delete every task and record, and keep the tables."""
        with self.write() as connection:
            for table in metadata.sorted_tables:
                if table not in (schema, migrations):
                    connection.execute(table.delete())

    # Transactions.

    def joined(self) -> sa.Connection | None:
        """The transaction that calls in this context are part of, if any."""
        return _JOINED.get().get(self)

    @contextmanager
    def joining(self, connection: sa.Connection) -> Iterator[None]:
        """Make the calls in this block part of that transaction, which is its owner's to end."""
        token = _JOINED.set({**_JOINED.get(), self: connection})
        try:
            yield
        finally:
            _JOINED.reset(token)

    @contextmanager
    def joining_caller(self, connection: sa.Connection) -> Iterator[None]:
        """Likewise for a caller's connection, on which the block is a transaction if the caller has none."""
        self.prepare()
        has_none = autocommit.commits_each_statement(self.dialect, connection)
        with (
            autocommit.own_transaction(self.dialect, connection) if has_none else nullcontext(),
            self.joining(connection),
        ):
            yield

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        self.prepare()
        if (joined := self.joined()) is not None:
            yield joined
            return
        with self.connect() as connection, self.joining(connection):
            yield connection
            if self.is_for_node:  # On a caller's engine, psycopg would forget the polls' plans at each rollback.
                connection.commit()

    @contextmanager
    def write(self, *, silence: int | None = None) -> Iterator[sa.Connection]:
        """A transaction of our own or the joined one, whose owner sees the driver's errors as usual.

        The server ends ours if it hears nothing for `silence` seconds, by default a third of the lease.
        """
        self.prepare()
        if (joined := self.joined()) is not None:
            self.dialect.begin_write(joined)
            yield joined
            self.dialect.settle(joined)
            return
        silence = silence or self._longest_silence()
        with self._transaction(silence) as connection:
            if settings := self.dialect.settings(silence, claiming=False):
                connection.execute(sa.select(*settings))
            yield connection
            self.dialect.settle(connection)  # A write that waits for a lock must not have a commit behind it.

    @property
    def commits_single_rows(self) -> bool:
        """Whether `insert_and_commit` may be used."""
        return self._owned and self.joined() is None

    def insert_and_commit(self, row: Values, message: str | None, answer: Callable[[], T]) -> T | None:
        """Add a row to the queue, in a transaction that is only that. None means that its id has a row."""
        self.prepare()
        with self.connect() as connection:
            return _commit(self.dialect.insert_and_commit, connection, row, message, answer)

    def locking_newest_rows(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Around an edit in a caller's transaction, whose snapshot may be older than the task's last run."""
        return self.dialect.locking_newest_rows(connection) if self._preparation.refuses_newer_rows else nullcontext()

    @contextmanager
    def savepoint(self, connection: sa.Connection, *, needed: bool = True) -> Iterator[None]:
        """If the block raises, what it wrote is undone, and the transaction goes on if the database has kept it."""
        if not needed:
            yield
            return
        nested = connection.begin_nested()
        try:
            yield
            self.dialect.settle(connection)
        except BaseException as error:
            try:
                with suppress(sa.exc.DBAPIError):
                    self.dialect.settle(connection)
                nested.rollback()
            except sa.exc.DBAPIError:  # A deadlock or a full disk can undo more than the savepoint.
                raise TransactionUndone("the database is unavailable: it rolled the transaction back") from error
            raise
        nested.commit()

    @contextmanager
    def unless_refused(self, connection: sa.Connection, what: str) -> Iterator[None]:
        """Around writes that the transaction can do without."""
        self.dialect.settle(connection)  # An earlier write's error is not to be taken for theirs.
        try:
            with self.savepoint(connection):
                yield
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            logger().warning("the database refused %s: %s", what, error.orig)

    @contextmanager
    def claiming(self) -> Iterator[tuple[sa.Connection, Reading]]:
        """A transaction of the node's, which passes over locked rows. Its commit is sent behind its last writes."""
        with self.claiming_ahead_of_the_clock() as (connection, read_clock):
            yield connection, read_clock()

    @contextmanager
    def claiming_ahead_of_the_clock(self) -> Iterator[tuple[sa.Connection, Callable[[], Reading]]]:
        """Likewise, but the reading need not be waited for before the first lock. It must be before any write."""
        self.prepare()
        with self._transaction(self._longest_silence()) as connection:
            yield connection, self.ask_for_reading(connection, claiming=True)

    def claim_settings(self) -> tuple[sa.ColumnElement[Any], ...]:
        """For the start of a transaction that reads the front of the queue."""
        return _claim_settings(self.dialect, self._longest_silence())

    @contextmanager
    def _transaction(self, silence: int) -> Iterator[sa.Connection]:
        with self.connect() as connection, self.dialect.limiting_silence(connection, silence), self.joining(connection):
            self.dialect.begin_write(connection)
            yield connection
            _commit(connection.commit)

    def _longest_silence(self) -> int:
        """Seconds. A node whose row a frozen process has locked then still has time to renew its lease."""
        return min(math.ceil(self._lease / 3 / SECOND), 86_400)

    def let_others_write(self) -> None:
        """Between the transactions of a long piece of work. SQLite's lock is tried ten times a second."""
        if not self.dialect.has_row_locks and self.joined() is None:
            sleep(0.11)

    def on_commit(self, connection: sa.Connection, callback: Callable[[], None]) -> None:
        """Have `callback` called if the joined transaction commits what has been done so far."""
        commit_hooks.on_commit(connection, callback)

    # The clock.

    def reading(self, connection: sa.Connection, *, claiming: bool = False) -> Reading:
        """Asking also notices that a newer release has taken over the tables."""
        return self.ask_for_reading(connection, claiming=claiming)()

    def ask_for_reading(self, connection: sa.Connection, *, claiming: bool = False) -> Callable[[], Reading]:
        """Answer a function that waits for it."""
        asked = self.time.elapsed()
        query = _reading_query(self.dialect, self.claim_settings() if claiming else ())
        rows = self.dialect.fetch_soon(connection, query, {})

        def wait() -> Reading:
            if not rows:
                self.dialect.settle(connection)
            ((now, version, limited, *_),) = rows
            runner.check_version(version, self.migrate_command)
            reading = Reading(self.time.database_time(int(now)), asked, bool(limited))
            took = self.time.elapsed() - asked
            if took < _SLOW_ANSWER // 10:
                self._last_reading = reading
            # The loop times its runs by a poll's or a turn's reading, which is as uncertain as its answer was slow.
            return self.reading(connection) if claiming and took > _SLOW_ANSWER else reading

        return wait

    def now(self, connection: sa.Connection) -> int:
        return self.reading(connection).now

    def recent_now(self) -> int:
        """The database's time with no statement, if it was read in the last second. It errs late, by a round trip."""
        reading = self._last_reading
        if reading is not None and (age := self.time.elapsed() - reading.asked) < _CLOCK_MEMORY:
            now = self.time.database_time(reading.now + age)
        else:
            with self.read() as connection:
                now = self.now(connection)
        # A slow reading errs later than a quick one after it, and jobs must not change places for that.
        with self._serials.lock:
            if not 0 < self._last_recent_now - now < _SLOW_ANSWER:
                self._last_recent_now = now
            return self._last_recent_now

    def serials(self, now: int, count: int = 1) -> int:
        """The first of `count` numbers for new occurrences. They follow the database's clock, and only ever grow."""
        with self._serials.lock:
            first = max(now, self._serials.last + 1)
            self._serials.last = first + count - 1
        return first


def _commit(call: Callable[..., T], *args: Any) -> T:
    """Make a call that commits. If the connection breaks now, the server may have had the commit."""
    try:
        return call(*args)
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise ReplyLost(error) from None
        raise


@cache
def _claim_settings(dialect: Dialect, silence: int) -> tuple[sa.ColumnElement[Any], ...]:
    return tuple(dialect.settings(silence, claiming=True))


@cache
def _reading_query(dialect: Dialect, settings: tuple[sa.ColumnElement[Any], ...]) -> sa.Select[Any]:
    limited = sa.select(sa.func.count(pools.c.most_runs) + sa.func.count(pools.c.most_starts)).scalar_subquery()
    return sa.select(dialect.clock, schema.c.version, limited, *settings)
