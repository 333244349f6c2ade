"""Sending the most frequent statements straight down PostgreSQL's pipeline, on the connections that have one.

SQLAlchemy still writes them, once. Its work for each call would double the cost of storing a job or claiming one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import psycopg

from rearm.manager._db.dialects.batch import Values

PIPELINE = "rearm_pipeline"  # Its key in a connection's `info`. A caller's connection, or a pooler's, has none.

_WITH_NUMBERED_PARAMETERS = psycopg.dialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


def send(connection: sa.Connection, statement: Any, values: Values) -> None:
    """Start a statement. Its error may come from whatever uses the connection next."""
    if (pipeline := connection.info.get(PIPELINE)) is None:
        connection.execute(statement, values)
        return
    if not connection.in_transaction():
        connection.begin()
    _as_sqlalchemy_would(connection, pipeline.send, *_bound(statement, values))


def settle(connection: sa.Connection) -> list[Any]:
    """Wait for what has been sent, and answer the rows of the last statement."""
    pipeline = None if connection.invalidated else connection.info.get(PIPELINE)
    return [] if pipeline is None else _as_sqlalchemy_would(connection, pipeline.receive)


def fetch_all(connection: sa.Connection, statement: Any, values: Values) -> list[Any]:
    if PIPELINE not in connection.info:
        return list(connection.execute(statement, values))
    send(connection, statement, values)
    return settle(connection)


def fetch_and_commit(connection: sa.Connection, statement: Any, values: Values) -> list[Any]:
    """The statement is a transaction of its own, in one round trip."""
    if (pipeline := connection.info.get(PIPELINE)) is None:
        rows = fetch_all(connection, statement, values)
        connection.commit()
        return rows
    _as_sqlalchemy_would(connection, pipeline.send, *_bound(statement, values), alone=True)
    return settle(connection)


def _as_sqlalchemy_would(connection: sa.Connection, call: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Wrap the driver's errors, and give up a connection that is broken or was interrupted."""
    try:
        return call(*args, **keywords)
    except connection.dialect.loaded_dbapi.Error as error:
        dialect, broken = connection.dialect, connection.info[PIPELINE].closed
        if broken:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(
            None, None, error, dialect.loaded_dbapi.Error, connection_invalidated=broken, dialect=dialect
        ) from error
    except BaseException:
        connection.invalidate()
        raise


def _bound(statement: Any, values: Values) -> tuple[str, list[Any]]:
    sql, names, constants = _compiled(statement)
    return sql, list(map((constants | values).__getitem__, names))


@lru_cache(maxsize=512)
def _compiled(statement: Any) -> tuple[str, list[str], Values]:
    compiled = statement.compile(dialect=_WITH_NUMBERED_PARAMETERS)
    constants = {name: value for name, value in compiled.params.items() if not compiled.binds[name].required}
    return str(compiled), compiled.positiontup, constants
