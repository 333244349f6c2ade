"""Connections and transactions, the database's clock, and errors that name no password."""

from __future__ import annotations

import asyncio
import copy
import math
import re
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

from rearm._errors import InvalidInputError
from rearm._time.clocks import TimeSource
from rearm._time.durations import SECOND
from rearm.manager._db.dialects.base import Dialect, Timeouts
from rearm.manager._db.dialects.batch import Values
from rearm.manager._db.engines import PATIENCE, dialect_named, in_memory, open_engine, parse_url, usual_timeouts
from rearm.manager._db.migrations import runner
from rearm.manager._db.sqlite_files import sqlite_files
from rearm.manager._db.tables import metadata, migrations, pools, schema
from rearm.manager._errors import DatabaseUnavailableError, StoredDataError

T = TypeVar("T")

_SLOW_ANSWER = 50_000
_CLOCK_MEMORY = SECOND
_LAST_SERIALS: WeakKeyDictionary[TimeSource, int] = WeakKeyDictionary()

# The transaction that each database's calls join in this context.
_JOINED: ContextVar[Mapping[Database, sa.Connection]] = ContextVar("rearm.transactions", default=MappingProxyType({}))


class Reading(NamedTuple):
    """The database's clock, and whether any pool has a limit, as one statement read them."""

    now: int
    asked: int  # This process's elapsed time just before the statement.
    limits_pools: bool


class Deadlock(DatabaseUnavailableError):
    """The database rolled the transaction back to let another go on. Trying again at once is likely to work."""


class TransactionUndone(DatabaseUnavailableError):
    """The database rolled a whole transaction back, so nothing that it did before the error stands."""


class _Preparation:
    """What a database and its copy for the node both know."""

    done = False
    encoding = "utf-8"
    refuses_newer_rows = False

    def __init__(self) -> None:
        self.serials = threading.Lock()


class Database:
    migrate_command = "rearm migrate URL"
    _commits_reads = False

    def __init__(
        self, source: str | sa.URL | sa.Engine, time: TimeSource, *, lease: int = 30 * SECOND, migrate: bool = True
    ) -> None:
        self.time, self._lease, self._may_migrate = time, lease, migrate
        self._owned = not isinstance(source, sa.Engine)
        if isinstance(source, sa.Engine):
            if source.dialect.is_async:
                raise InvalidInputError("database is an Engine with an async driver: pass its URL", "database")
            self.url, self.dialect = source.url, dialect_named(source.dialect.name)
            self.engine: sa.Engine = source.execution_options(isolation_level=self.dialect.isolation)
        else:
            self.url = parse_url(source)
            self.dialect = dialect_named(self.url.get_backend_name())
            self.engine = self._open(usual_timeouts(self.url))
        self._preparation = _Preparation()
        self._last_reading: Reading | None = None

    @property
    def _disposable(self) -> bool:
        return self._owned and not in_memory(self.url)

    @property
    def _is_file(self) -> bool:
        return self._disposable and self.url.get_backend_name() == "sqlite"

    def _open(self, timeouts: Timeouts, *, for_node: bool = False) -> sa.Engine:
        engine = open_engine(self.url, timeouts, for_node=for_node, amend=self._amend_connecting)
        if self._is_file:
            sqlite_files.add(engine)
        return engine

    def _amend_connecting(self, args: list[Any], options: dict[str, Any]) -> None:
        """A host that says how to connect changes the driver's arguments here."""

    def for_node(self) -> Database:
        """The same database for the node's own threads.

        They have a pool of their own, or callers who wait for a row lock could leave them no connection. They give up
        on a silent connection in time to renew their leases through a new one.
        """
        other = copy.copy(self)
        other._commits_reads = True  # On a caller's engine, psycopg would forget the polls' plans at each rollback.
        if self._disposable:
            usual, hurried = usual_timeouts(self.url), max(self._lease / 4 / SECOND, 0.75)
            connect = usual.connect if self._is_file else min(usual.connect, max(hurried, 2))
            other.engine = self._open(Timeouts(connect, min(usual.read or hurried, hurried)), for_node=True)
        return other

    # The tables.

    @property
    def is_prepared(self) -> bool:
        return self._preparation.done

    def prepare(self) -> None:
        """Bring the tables up to this release, unless that has been done."""
        if self._preparation.done:
            return
        with self.connect() as connection:
            missing = runner.missing_steps(connection)  # Tables from a newer release are refused here, untouched.
            self._preparation.encoding = self.dialect.encoding(connection)
            self._preparation.refuses_newer_rows = self.dialect.refuses_newer_rows(connection)
            if missing and runner.needs_explicit_migration(connection):
                raise runner.format_1_error(self.migrate_command)
            connection.rollback()
            if missing and not self._may_migrate:
                raise StoredDataError(
                    f"the database lacks step {missing[0]} of rearm's tables, and this manager does not change "
                    f"tables: run `{self.migrate_command}`"
                )
            if self._owned:
                self.dialect.tune(connection)
        if missing:
            self.migrate()
        self._preparation.done = True

    def migrate(self) -> list[str]:
        """Apply the missing steps, and answer their names. Building an index may take longer than any read timeout."""
        engine = self._open(Timeouts(PATIENCE, None)) if self._disposable else self.engine
        try:
            with self.connect(engine) as connection:
                missing = runner.missing_steps(connection)
                connection.rollback()
                runner.apply(connection, self.dialect, missing)
        finally:
            if engine is not self.engine:
                engine.dispose()
        return [str(step) for step in missing]

    def missing_steps(self) -> list[str]:
        with self.connect() as connection:
            return [str(step) for step in runner.missing_steps(connection)]

    def migration_sql(self) -> str:
        with self.connect() as connection:
            return runner.script(connection, self.dialect)

    def empty(self) -> None:
        """Delete every task and record, and keep the tables."""
        with self.write() as connection:
            for table in metadata.sorted_tables:
                if table not in (schema, migrations):
                    connection.execute(table.delete())

    def storable(self, text: str) -> str:
        """The text with escapes for what this database cannot hold. None takes a NUL or a lone surrogate."""
        encoding = self._preparation.encoding
        if encoding == "utf8mb3":
            text, encoding = re.sub("[\U00010000-\U0010ffff]", lambda found: f"\\U{ord(found[0]):08x}", text), "utf-8"
        return text.encode(encoding, "backslashreplace").decode(encoding).replace("\0", "\\x00")

    def can_hold(self, text: str) -> bool:
        if text.isascii():
            return "\0" not in text
        self.prepare()
        return self.storable(text) == text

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
    def read(self) -> Iterator[sa.Connection]:
        self.prepare()
        if (joined := self.joined()) is not None:
            yield joined
            return
        with self.connect() as connection, self.joining(connection):
            yield connection
            if self._commits_reads:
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

    def insert_and_commit(self, row: Values, message: str | None) -> bool:
        """Add a row to the queue unless its id has one, in a transaction that is only that."""
        self.prepare()
        with self.connect() as connection, self._in_doubt():
            return self.dialect.insert_and_commit(connection, row, message)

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
    def claiming(self) -> Iterator[tuple[sa.Connection, Reading]]:
        """A transaction of the node's, which takes no lock that it would have to wait for."""
        self.prepare()
        with self._transaction(self._longest_silence()) as connection:
            reading = self.reading(connection, claiming=True)
            if self.time.elapsed() - reading.asked > _SLOW_ANSWER:  # The runs' times would be as uncertain as that.
                reading = self.reading(connection)
            yield connection, reading

    def claim_settings(self) -> tuple[sa.ColumnElement[Any], ...]:
        """For the start of a transaction that reads the front of the queue."""
        return _claim_settings(self.dialect, self._longest_silence())

    @contextmanager
    def _transaction(self, silence: int) -> Iterator[sa.Connection]:
        with self.connect() as connection, self.dialect.limiting_silence(connection, silence), self.joining(connection):
            self.dialect.begin_write(connection)
            yield connection
            with self._in_doubt():
                connection.commit()

    @contextmanager
    def _in_doubt(self) -> Iterator[None]:
        """Around a commit: if the connection breaks now, the server may have had it."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise _ReplyLost(error) from None
            raise

    def _longest_silence(self) -> int:
        """Seconds. A node whose row a frozen process has locked then still has time to renew its lease."""
        return min(math.ceil(self._lease / 3 / SECOND), 86_400)

    def let_others_write(self) -> None:
        """Between the transactions of a long piece of work. SQLite's lock is tried ten times a second."""
        if not self.dialect.has_row_locks and self.joined() is None:
            sleep(0.11)

    def on_commit(self, connection: sa.Connection, callback: Callable[[sa.Connection], None]) -> None:
        """Have `callback` called as the joined transaction commits. SQLAlchemy tells of that just before."""
        if not sa.event.contains(connection, "commit", callback):
            sa.event.listen(connection, "commit", callback)

    def if_committed(self, connection: sa.Connection, callback: Callable[[], None]) -> None:
        """Likewise, but only once, and never if that transaction is rolled back."""
        waiting = [callback]
        sa.event.listen(connection, "commit", lambda _: waiting and waiting.pop()(), once=True)
        sa.event.listen(connection, "rollback", lambda _: waiting.clear(), once=True)

    # The clock.

    def reading(self, connection: sa.Connection, *, claiming: bool = False) -> Reading:
        """Asking also notices that a newer release has taken over the tables."""
        asked = self.time.elapsed()
        query = _reading_query(self.dialect, self.claim_settings() if claiming else ())
        ((now, version, limited, *_),) = self.dialect.fetch_all(connection, query, {})
        runner.check_version(version, self.migrate_command)
        reading = Reading(self.time.database_time(int(now)), asked, bool(limited))
        if self.time.elapsed() - asked < _SLOW_ANSWER // 10:
            self._last_reading = reading
        return reading

    def now(self, connection: sa.Connection) -> int:
        return self.reading(connection).now

    def recent_now(self) -> int:
        """The database's time with no statement, if it was read in the last second. It errs late, by a round trip."""
        reading = self._last_reading
        if reading is not None and (age := self.time.elapsed() - reading.asked) < _CLOCK_MEMORY:
            return self.time.database_time(reading.now + age)
        with self.read() as connection:
            return self.now(connection)

    def serials(self, now: int, count: int = 1) -> int:
        """The first of `count` numbers for new occurrences. They follow the database's clock, and only ever grow."""
        with self._preparation.serials:
            first = max(now, _LAST_SERIALS.get(self.time, 0) + 1)
            _LAST_SERIALS[self.time] = first + count - 1
        return first

    # Connections.

    async def off_the_loop(self, call: Callable[[], T]) -> T:
        """Make a call that uses this database, in a thread where it blocks no event loop."""
        return await asyncio.to_thread(call)

    def release(self) -> None:
        """Close our own connections. They are opened again when needed."""
        if self._disposable:
            self.engine.dispose()

    def release_spare_connections(self) -> None:
        """An idle node needs only one."""
        if isinstance(self.engine.pool, sa.QueuePool) and self.engine.pool.checkedin() > 1 and not self._is_file:
            self.release()

    def after_fork(self) -> None:
        """Leave the parent's connections to it."""
        self._preparation.serials = threading.Lock()
        if not in_memory(self.url):
            self.engine.dispose(close=False)

    @contextmanager
    def connect(self, engine: sa.Engine | None = None) -> Iterator[sa.Connection]:
        """A connection on which an outage raises `DatabaseUnavailableError`. The tables need not exist."""
        in_doubt, kind = False, DatabaseUnavailableError
        try:
            with sqlite_files.in_use() if self._is_file else nullcontext(), (engine or self.engine).connect() as opened:
                try:
                    yield opened
                except _ReplyLost:
                    self._discard(opened)
                    raise
                except sa.exc.DBAPIError as error:
                    if self.dialect.is_outage(error) and not self.dialect.is_deadlock(error):
                        self._discard(opened)
                    raise
            return
        except _ReplyLost as lost:
            cause, in_doubt = str(lost.args[0].orig), True
        except sa.exc.DBAPIError as error:
            if not self.dialect.is_outage(error):
                raise
            cause, kind = str(error.orig), Deadlock if self.dialect.is_deadlock(error) else kind
        except sa.exc.TimeoutError as error:
            cause = str(error)
        # This is raised out here so that the driver's error, which may quote the URL, is not even its context.
        message = f"the database is unavailable: {self._without_secrets(' '.join(cause.split()))}"
        if in_doubt:
            message += "; the connection broke during the commit, so the change may or may not have been written"
        raise kind(message, in_doubt=in_doubt)

    def _discard(self, connection: sa.Connection) -> None:
        """A session that began while the database was read-only stays so, and its fellows in the pool may be silent."""
        if in_memory(self.url):
            return
        connection.invalidate()
        if self._is_file:
            sqlite_files.close_when_unused()
        else:
            self.release()

    def _without_secrets(self, text: str) -> str:
        query = self.url.normalized_query
        for secret in filter(None, [self.url.password, *query.get("password", ()), *query.get("passwd", ())]):
            text = text.replace(secret, "***")
        return text


class _ReplyLost(Exception):
    """Carries the driver's error from a commit whose result is unknown."""


@cache
def _claim_settings(dialect: Dialect, silence: int) -> tuple[sa.ColumnElement[Any], ...]:
    return tuple(dialect.settings(silence, claiming=True))


@cache
def _reading_query(dialect: Dialect, settings: tuple[sa.ColumnElement[Any], ...]) -> sa.Select[Any]:
    limited = sa.select(sa.func.count(pools.c.most_runs) + sa.func.count(pools.c.most_starts)).scalar_subquery()
    return sa.select(dialect.clock, schema.c.version, limited, *settings)
