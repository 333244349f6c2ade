"""From a URL to a SQLAlchemy engine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from rearm._errors import InvalidInputError, missing_extra
from rearm._time.clocks import real_elapsed
from rearm._time.durations import SECOND
from rearm.manager._db.dialects.base import Dialect, Timeouts
from rearm.manager._db.dialects.mysql import MySQL
from rearm.manager._db.dialects.postgresql import PostgreSQL
from rearm.manager._db.dialects.sqlite import SQLite

Amend = Callable[[list[Any], dict[str, Any]], None]

PATIENCE = 10  # Seconds: the longest wait for a connection, or for SQLite's lock.
USED_AT = "rearm_used_at"  # The key, in a connection's `info`, of the elapsed time at which it was last put away.

_READ_TIMEOUT = 30
_SURELY_OPEN = SECOND // 20  # A connection that was in use this recently is not checked.
_LIKELY_OPEN = SECOND  # Up to this, it is enough that PostgreSQL has not hung up.
_DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "mysql": MySQL()}
_DIALECTS["mariadb"] = _DIALECTS["mysql"]


def dialect_named(name: str, field: str = "database") -> Dialect:
    if name not in _DIALECTS:
        raise InvalidInputError(f"{field} must be SQLite, PostgreSQL, MariaDB or MySQL, not {name!r}", field, "unknown")
    return _DIALECTS[name]


def in_memory(url: sa.URL) -> bool:
    unnamed = (url.database or ":memory:").removeprefix("file:") == ":memory:"
    return url.get_backend_name() == "sqlite" and (unnamed or url.query.get("mode") == "memory")


def parse_url(database: object) -> sa.URL:
    """The URL, with the name of a plain driver in it."""
    if hasattr(database, "sync_engine"):
        raise InvalidInputError(
            "database is an AsyncEngine, but a node's own threads need a plain driver: pass its URL, as in "
            "TaskManager(scheduler, engine.url), and give its sessions to manager.aio as connection=",
            "database",
            "wrong_type",
        )
    url = _read_url(database)
    if url is None:
        raise InvalidInputError(
            "database must be an Engine or a URL such as 'sqlite:///rearm.db' or 'postgresql://user:secret@host/name', "
            "with any '@' or '/' in the password written %40 or %2F",
            "database",
        )
    backend, _, driver = url.drivername.lower().partition("+")
    if backend == "postgres":
        backend = "postgresql"
    dialect = dialect_named(backend)
    if driver == "asyncpg" and "ssl" in url.query:  # That driver has a name of its own for libpq's option.
        url = url.update_query_dict({"sslmode": url.query["ssl"]}).difference_update_query(["ssl"])
    if not driver or driver in dialect.async_drivers:
        return url.set(drivername=dialect.driver)
    return url.set(drivername=f"{backend}+{driver}")


def _read_url(database: Any) -> sa.URL | None:
    try:
        url = sa.make_url(database.strip() if isinstance(database, str) else database)
    except (sa.exc.ArgumentError, ValueError):
        return None
    # A password's unescaped '@' puts the rest of it in the host, which errors quote.
    return None if url.password and "@" in f"{url.host}{url.database}" else url


def usual_timeouts(url: sa.URL) -> Timeouts:
    given = url.normalized_query.get("read_timeout")
    try:
        return Timeouts(PATIENCE, float(given[-1]) if given else _READ_TIMEOUT)
    except ValueError:
        raise InvalidInputError("database has a read_timeout that is not a number of seconds", "database") from None


def open_engine(url: sa.URL, timeouts: Timeouts, *, for_node: bool, amend: Amend) -> sa.Engine:
    """`amend` may change the driver's arguments, in place, before each connection is made."""
    backend = url.get_backend_name()
    dialect = dialect_named(backend)
    options: dict[str, Any] = {}
    if in_memory(url):  # It lives in its one connection, which threads then take turns with.
        options = {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
    elif for_node:  # The claim loop then keeps the connections on which its statements are prepared.
        options = {"pool_use_lifo": True}
    if url.drivername == "postgresql+psycopg":
        options["use_native_hstore"] = False  # Looking for that type costs each start a query.
    arguments = dialect.connect_args(url, timeouts)
    url = url.difference_update_query(["read_timeout"]) if dialect.driver == url.drivername else url
    try:
        engine = sa.create_engine(
            url,
            isolation_level=dialect.isolation,
            connect_args={key: value for key, value in arguments.items() if key not in url.query},
            pool_reset_on_return=None,  # A connection ends its own transaction, so a second rollback could only fail.
            pool_timeout=PATIENCE,
            hide_parameters=True,
            **options,
        )
        # This comes first, as a listener of the dialect's may make the connection.
        sa.event.listen(engine, "do_connect", lambda _dialect, _record, args, keywords: amend(args, keywords))
        dialect.equip(engine, timeouts)
    except ImportError as error:
        raise missing_extra(f"A {backend} database ({error})", dialect.extra) from error
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InvalidInputError(
            f"database has an unknown driver or a bad URL for {url.drivername!r}", "database"
        ) from error
    if not for_node and backend != "sqlite":
        sa.event.listen(engine, "checkout", partial(_check_at_checkout, engine))
    return engine


def _check_at_checkout(engine: sa.Engine, connection: Any, record: Any, _proxy: object) -> None:
    if (used_at := record.info.pop(USED_AT, None)) is not None:
        check_after_a_pause(engine, connection, real_elapsed() - used_at)


def check_after_a_pause(engine: sa.Engine, connection: Any, idle: int) -> None:
    """As `pool_pre_ping`, for a driver's connection, but calls that follow each other closely are spared the trip."""
    try:
        if _SURELY_OPEN < idle < _LIKELY_OPEN and hasattr(connection, "pgconn"):
            # These reads do not wait. The first takes a server's last words, and the second finds that it has gone.
            connection.pgconn.consume_input()
            connection.pgconn.consume_input()
        elif idle > _SURELY_OPEN:
            engine.dialect.do_ping(connection)
    except engine.dialect.loaded_dbapi.Error as error:
        raise sa.exc.InvalidatePoolError from error
