"""A caller's connection that commits each statement. On it no lock would last, and no batch could be undone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from rearm.manager._db import commit_hooks
from rearm.manager._db.connections import Deadlock
from rearm.manager._db.dialects.base import Dialect


def commits_each_statement(dialect: Dialect, connection: sa.Connection) -> bool:
    """Only the database can tell for certain, as the caller or a listener of theirs may send a BEGIN."""
    driver_connection = connection.connection.dbapi_connection
    assert driver_connection is not None
    return connection.dialect.detect_autocommit_setting(driver_connection) and not dialect.is_in_transaction(connection)


@contextmanager
def own_transaction(dialect: Dialect, connection: sa.Connection) -> Iterator[None]:
    connection.exec_driver_sql("BEGIN")
    try:
        dialect.begin_write(connection)
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException as error:
        commit_hooks.take(connection)
        if not connection.invalidated:
            with suppress(sa.exc.DBAPIError):  # SQLite objects if the error has ended the transaction already.
                connection.exec_driver_sql("ROLLBACK")
        if isinstance(error, sa.exc.DBAPIError) and dialect.is_deadlock(error):
            raise Deadlock(f"the database is unavailable: {error.orig}") from error
        raise
    for callback in commit_hooks.take(connection):
        callback()
