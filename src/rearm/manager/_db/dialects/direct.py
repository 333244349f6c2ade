"""Sending the most frequent statements straight down PostgreSQL's pipeline, on the connections that have one.

SQLAlchemy still writes them, once. Its work for each call would double the cost of storing a job or claiming one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import psycopg

from rearm.manager._db.dialects.batch import Values

if TYPE_CHECKING:
    from rearm.manager._db.dialects.pipeline import Pipeline

T = TypeVar("T")

PIPELINE = "rearm_pipeline"  # Its key in a connection's `info`. A caller's connection, or a pooler's, has none.

DIALECT = psycopg.dialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


def send(connection: sa.Connection, statement: Any, values: Values) -> list[Any]:
    """Start a statement. Its rows are in the list, or its error is raised, when the connection is next waited for."""
    if (pipeline := connection.info.get(PIPELINE)) is None:
        result = connection.execute(statement, values)
        return list(result) if result.returns_rows else []
    if not connection.in_transaction():
        connection.begin()
    rows: list[Any] = []
    _as_sqlalchemy_would(connection, pipeline.send, *_bound(statement, values), rows=rows)
    return rows


def settle(connection: sa.Connection) -> None:
    """Wait for what has been sent."""
    if not connection.invalidated and (pipeline := connection.info.get(PIPELINE)) is not None:
        _as_sqlalchemy_would(connection, pipeline.receive)


def fetch_all(connection: sa.Connection, statement: Any, values: Values) -> list[Any]:
    rows = send(connection, statement, values)
    settle(connection)
    return rows


def fetch_and_commit(
    connection: sa.Connection, statement: Any, values: Values, meanwhile: Callable[[], T]
) -> tuple[list[Any], T]:
    """The statement is a transaction of its own, in one round trip, during which `meanwhile` is called."""
    pipeline: Pipeline | None = connection.info.get(PIPELINE)
    if pipeline is not None:
        return _as_sqlalchemy_would(connection, pipeline.run_alone, *_bound(statement, values), meanwhile)
    rows = list(connection.execute(statement, values))
    connection.commit()
    return rows, meanwhile()


def _as_sqlalchemy_would(connection: sa.Connection, call: Callable[..., T], *args: Any, **keywords: Any) -> T:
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
    return sql, list(map((constants | values if constants else values).__getitem__, names))


@lru_cache(maxsize=512)
def _compiled(statement: Any) -> tuple[str, list[str], Values]:
    compiled = statement.compile(dialect=DIALECT)
    constants = {name: value for name, value in compiled.params.items() if not compiled.binds[name].required}
    return str(compiled), compiled.positiontup, constants
