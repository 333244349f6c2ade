"""Connections to a database, and errors that name no password."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from rearm._errors import InvalidInputError
from rearm._time.clocks import real_elapsed
from rearm._time.durations import SECOND
from rearm.manager._db.dialects.base import Timeouts
from rearm.manager._db.engines import (
    USED_AT,
    check_after_a_pause,
    dialect_named,
    in_memory,
    open_engine,
    parse_url,
    usual_timeouts,
)
from rearm.manager._db.sqlite_files import sqlite_files
from rearm.manager._errors import DatabaseUnavailableError

T = TypeVar("T")


class Deadlock(DatabaseUnavailableError):
    """The database rolled the transaction back to let another go on. Trying again at once is likely to work."""


class ReplyLost(Exception):
    """Carries the driver's error from a commit whose connection broke, which the server may have had."""


class Connections:
    def __init__(self, source: str | sa.URL | sa.Engine) -> None:
        self._owned = not isinstance(source, sa.Engine)
        self.url = source.url if isinstance(source, sa.Engine) else parse_url(source)
        self._disposable = self._owned and not in_memory(self.url)
        self._is_file = self._disposable and self.url.get_backend_name() == "sqlite"
        self.is_for_node = False
        # The last connection in use stays open, as SQLAlchemy's pool is slow to lend. With it is when that was.
        self._at_hand: list[tuple[sa.Connection, int]] = []
        if isinstance(source, sa.Engine):
            if source.dialect.is_async:
                raise InvalidInputError("database is an Engine with an async driver: pass its URL", "database")
            self.dialect = dialect_named(source.dialect.name)
            self.engine: sa.Engine = source.execution_options(isolation_level=self.dialect.isolation)
        else:
            self.dialect = dialect_named(self.url.get_backend_name())
            self.engine = self._open(usual_timeouts(self.url))

    def _open(self, timeouts: Timeouts, *, for_node: bool = False) -> sa.Engine:
        engine = open_engine(self.url, timeouts, for_node=for_node, amend=self._amend_connecting)
        if self._is_file:
            sqlite_files.add(engine)
        return engine

    def _amend_connecting(self, args: list[Any], options: dict[str, Any]) -> None:
        """A host that says how to connect changes the driver's arguments here."""

    def _with_own_pool(self, lease: int) -> Self:
        """A copy that gives up on a silent connection in time to renew a lease through a new one."""
        other = copy.copy(self)
        other.is_for_node, other._at_hand = True, []
        if self._disposable:
            usual, hurried = usual_timeouts(self.url), max(lease / 4 / SECOND, 0.75)
            connect = usual.connect if self._is_file else min(usual.connect, max(hurried, 2))
            other.engine = self._open(Timeouts(connect, min(usual.read or hurried, hurried)), for_node=True)
        return other

    async def off_the_loop(self, call: Callable[[], T]) -> T:
        """Make a call that uses this database, in a thread where it blocks no event loop."""
        return await asyncio.to_thread(call)

    def release(self) -> None:
        """Close our own connections. They are opened again when needed."""
        if self._disposable:
            while (kept := self._take_from_hand()) is not None:
                kept[0].close()
            self.engine.dispose()

    def release_spare_connections(self) -> None:
        """An idle node needs only one."""
        pool = self.engine.pool
        if isinstance(pool, sa.QueuePool) and pool.checkedin() + len(self._at_hand) > 1 and not self._is_file:
            self.release()

    def after_fork(self) -> None:
        """Leave the parent's connections to it."""
        self._at_hand = []
        if not in_memory(self.url):
            self.engine.dispose(close=False)

    @contextmanager
    def connect(self, engine: sa.Engine | None = None) -> Iterator[sa.Connection]:
        """A connection on which an outage raises `DatabaseUnavailableError`. The tables need not exist."""
        in_doubt, kind = False, DatabaseUnavailableError
        try:
            with sqlite_files.in_use() if self._is_file else nullcontext():
                opened = self._take() if engine is None else engine.connect()
                try:
                    yield opened
                except ReplyLost:
                    self._discard(opened)
                    raise
                except sa.exc.DBAPIError as error:
                    if self.dialect.is_outage(error) and not self.dialect.is_deadlock(error):
                        self._discard(opened)
                    raise
                finally:
                    self._put_away(opened)
            return
        except ReplyLost as lost:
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

    def _take(self) -> sa.Connection:
        if (kept := self._take_from_hand()) is None:
            return self.engine.connect()
        connection, used_at = kept
        try:
            # A node is quick to try again, and uses its connection every second.
            if not self.is_for_node:
                check_after_a_pause(self.engine, connection.connection.dbapi_connection, real_elapsed() - used_at)
        except sa.exc.InvalidatePoolError:
            self._discard(connection)
            connection.close()
            return self.engine.connect()
        return connection

    def _take_from_hand(self) -> tuple[sa.Connection, int] | None:
        try:
            return self._at_hand.pop()
        except IndexError:
            return None

    def _put_away(self, connection: sa.Connection) -> None:
        if self._disposable and not self._is_file and not connection.invalidated:
            # After a commit has failed, a connection is in no transaction, and yet has one that makes it unusable.
            if not self._at_hand and connection.get_transaction() is None and connection.engine is self.engine:
                self._at_hand.append((connection, real_elapsed()))
                return
            connection.info[USED_AT] = real_elapsed()
        connection.close()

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
