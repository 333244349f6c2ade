"""MariaDB and MySQL."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from rearm.manager._db.columns import EXACT_TEXTS, Query, by_index
from rearm.manager._db.dialects.base import Dialect, TableIsBusy, Timeouts
from rearm.manager._db.dialects.batch import Batch, Values, chunks
from rearm.manager._db.migrations.step import NewIndex, qualified
from rearm.manager._db.tables import queue, runs

_LOCK_WAIT_TIMEOUT, _DEADLOCK, _NO_SUCH_SAVEPOINT = 1205, 1213, 1305
_DENIALS = (1044, 1142, 1143, 1227)
# A bad value, a trigger's signal, and a failed check on MySQL and on MariaDB. The drivers class these with outages.
_REFUSALS = (1292, 1644, 3819, 4025)
_ENCODINGS = {"utf8mb4": "utf-8", "utf8mb3": "utf8mb3", "utf8": "utf8mb3"}
_MIGRATION_LOCK = "CONCAT('rearm.', LEFT(DATABASE(), 58))"  # These locks are the whole server's.
_HELD_LOCKS = "rearm_locks"


class MySQL(Dialect):
    driver = "mysql+pymysql"
    async_drivers = ("aiomysql", "asyncmy")
    extra = "mysql"
    clock = sa.literal_column("TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))")
    positional = mysql.pymysql.dialect(paramstyle="format")
    locks_gaps = True

    def connect_args(self, url: sa.URL, timeouts: Timeouts) -> Values:
        if url.get_driver_name() == "mysqldb":  # mysqlclient takes whole seconds, and 0 for no limit.
            return {"connect_timeout": math.ceil(timeouts.connect), "read_timeout": math.ceil(timeouts.read or 0)}
        if url.get_driver_name() != "pymysql":
            return {}
        return {"connect_timeout": timeouts.connect, "read_timeout": timeouts.read}

    def encoding(self, connection: sa.Connection) -> str:
        return _ENCODINGS.get(connection.exec_driver_sql("SELECT @@character_set_client").scalar_one(), "ascii")

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        return super().is_outage(error) and _code(error) not in _REFUSALS

    def is_deadlock(self, error: sa.exc.DBAPIError) -> bool:
        return _code(error) == _DEADLOCK

    def refuses_newer_rows(self, connection: sa.Connection) -> bool:
        return connection.exec_driver_sql("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'").first() is not None

    def is_in_transaction(self, connection: sa.Connection) -> bool:
        connection.exec_driver_sql("SAVEPOINT rearm_in_transaction")
        try:
            connection.exec_driver_sql("RELEASE SAVEPOINT rearm_in_transaction")
        except sa.exc.DBAPIError as error:
            if _code(error) != _NO_SUCH_SAVEPOINT:
                raise
            return False
        return True

    @contextmanager
    def limiting_silence(self, connection: sa.Connection, seconds: int) -> Iterator[None]:
        # MySQL has no limit for idle transactions alone, so this uses the one for any idle connection.
        connection.info[_HELD_LOCKS] = held = list[int]()
        with _setting(connection, "wait_timeout", seconds):
            try:
                yield
            finally:
                if held and not connection.invalidated:
                    try:
                        connection.rollback()
                        _call_for_locks(connection, "RELEASE_LOCK({})", held)
                    except sa.exc.DBAPIError:  # What was committed stands, and closing the session frees the locks.
                        connection.invalidate()

    @contextmanager
    def locking_newest_rows(self, connection: sa.Connection) -> Iterator[None]:
        # With this on, MariaDB would roll the caller's whole transaction back, because a task had run meanwhile.
        name = "innodb_snapshot_isolation"
        connection.exec_driver_sql(f"SET @rearm_{name} = @@{name}, {name} = OFF")
        try:
            yield
        finally:
            if not connection.invalidated:
                connection.exec_driver_sql(f"SET {name} = @rearm_{name}")

    def try_locks(self, connection: sa.Connection, numbers: Collection[int]) -> set[int]:
        """These locks are the session's, so `limiting_silence` lets go of them."""
        got = _call_for_locks(connection, "GET_LOCK({}, 0)", numbers)
        locked = {number for number, answer in zip(numbers, got, strict=True) if answer}
        connection.info.setdefault(_HELD_LOCKS, []).extend(locked)
        return locked

    def fetch_all(self, connection: sa.Connection, query: Query, values: Values) -> list[Sequence[Any]]:
        """PyMySQL decodes each cell in Python, which is several times slower than decoding a row from JSON."""
        packed, flag_positions = _packed(query)
        rows: list[Any] = json.loads(f"[{','.join(connection.scalars(packed, values))}]")
        for row in rows:
            for position in flag_positions:
                row[position] = None if row[position] is None else bool(row[position])
        return rows

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        key = table.primary_key.columns[0]
        return mysql.insert(table).on_duplicate_key_update({key.name: key})

    def insert_records(self, connection: sa.Connection, batch: Batch) -> list[int]:
        """MySQL has no RETURNING, and does not promise that the ids of one statement follow each other."""
        # The driver may split the rows over several statements, so the first is sent alone to learn its id.
        first: int = self._write(connection, batch.part(slice(1))).lastrowid
        if len(batch) == 1:
            return [first]
        self._write(connection, batch.part(slice(1, None)))
        ours = {"first": first, "node": batch.columns["node"][0], "time": batch.columns["logged_at"][0]}
        return sorted(id for (id,) in self.fetch_all(connection, _IDS_SINCE, ours))

    def insert_own_rows(self, connection: sa.Connection, batch: Batch) -> set[str]:
        """The row count is 1 for a row that was there, as for a new one, so the insert has to give another sign."""
        ids, taken = batch.columns["id"], list[Values]()
        if len(ids) == 1:
            return set() if self._write(connection, batch, _INSERT_OR_TELL).lastrowid else set(ids)
        if self._write(connection, batch, _INSERT_OR_MARK).rowcount > len(ids):
            for some in chunks(ids):
                taken += map(dict, connection.execute(_UNMARKED.where(queue.c.id.in_(some))).mappings())
            self.write(connection, [Batch("update", queue, taken)])
        return set(ids) - {row["id"] for row in taken}

    def write(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        for batch in filter(None, batches):
            if batch.verb == "insert" or len(batch) == 1:
                self._write(connection, batch)
            else:
                self._change(connection, batch)

    def _change(self, connection: sa.Connection, batch: Batch) -> None:
        """The driver would send a statement for each row, so the rows are joined to the table as a subquery.

        The join's order is forced: on a small table the optimiser would scan it, and wait for every row's lock.
        """
        table, keys, (agreed, varying) = batch.table, batch.keys, batch.split()
        target = qualified(table.name, connection.dialect, connection.schema_for_object(table))
        matches = " AND ".join(f"{target}.`{key}` = batch.`{key}`" for key in keys)
        changes = [f"{target}.`{name}` = batch.`{name}`" for name in varying if name not in keys]
        changes += [f"{target}.`{name}` = %s" for name in agreed]
        head = "SELECT " + ", ".join(f"%s AS `{name}`" for name in varying)
        tail = " UNION ALL SELECT " + ", ".join("%s" for _ in varying)
        for rows in chunks(list(zip(*varying.values(), strict=True))):
            joined = (
                f"({head}{tail * (len(rows) - 1)}) AS batch STRAIGHT_JOIN {target} FORCE INDEX (PRIMARY) ON {matches}"
            )
            sql = f"UPDATE {joined} SET {', '.join(changes)}" if changes else f"DELETE {target} FROM {joined}"
            connection.exec_driver_sql(sql, (*chain.from_iterable(rows), *agreed.values()))

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        locked = connection.exec_driver_sql(f"SELECT GET_LOCK({_MIGRATION_LOCK}, 5)").scalar()
        if not locked:
            connection.rollback()
            raise TableIsBusy
        try:
            with _setting(connection, "lock_wait_timeout", 1):
                yield
                connection.commit()
        except sa.exc.OperationalError as error:
            if _code(error) == _LOCK_WAIT_TIMEOUT:
                raise TableIsBusy from error
            raise
        finally:
            if not connection.invalidated:
                connection.exec_driver_sql(f"DO RELEASE_LOCK({_MIGRATION_LOCK})")
                connection.rollback()

    def build_large_index(self, connection: sa.Connection, operation: NewIndex) -> None:
        sql = operation.sql(connection.dialect, connection.schema_for_object(operation.table))
        connection.exec_driver_sql(f"{sql} LOCK=NONE")

    def is_denial(self, error: sa.exc.DBAPIError) -> bool:
        return _code(error) in _DENIALS


# A row that was there makes the insert answer an id. The session's last one, which may be the caller's, is kept.
_TELL = sa.literal_column("0 * LAST_INSERT_ID(GREATEST(LAST_INSERT_ID(), 1))", sa.BigInteger)
_INSERT_OR_TELL = mysql.insert(queue).on_duplicate_key_update(revision=queue.c.revision + _TELL)

# That cannot say which of several rows were there, so those are marked for a moment by a revision below 0, and then
# count as 2. A batch is written whole or not at all, so no mark is ever committed.
_FLIPPED_REVISION = sa.literal_column("-1", sa.BigInteger) - queue.c.revision
_INSERT_OR_MARK = mysql.insert(queue).on_duplicate_key_update(revision=_FLIPPED_REVISION)
_UNMARKED = sa.select(queue.c.id, _FLIPPED_REVISION.label("revision")).where(queue.c.revision < 0)

_IDS_SINCE = by_index(sa.select(runs.c.id), "PRIMARY", runs).where(
    runs.c.id >= sa.bindparam("first"),
    runs.c.logged_at == sa.bindparam("time"),
    runs.c.node == sa.bindparam("node"),
)


def _call_for_locks(connection: sa.Connection, call: str, numbers: Collection[int]) -> list[Any]:
    calls = [call.format(f"CONCAT('rearm.{number:x}.', LEFT(DATABASE(), 38))") for number in numbers]
    return [
        answer for some in chunks(calls) for answer in connection.exec_driver_sql(f"SELECT {', '.join(some)}").one()
    ]


@cache
def _packed(query: Query) -> tuple[Query, list[int]]:
    """The query with each row as a JSON array, and the positions of the flags in that."""
    columns = list(query.selected_columns)
    flags = [position for position, column in enumerate(columns) if isinstance(column.type, sa.Boolean)]
    texts = (sa.cast(each, mysql.CHAR(charset="utf8mb4")) if each.type in EXACT_TEXTS else each for each in columns)
    return query.with_only_columns(sa.func.json_array(*texts), maintain_column_froms=True), flags


@contextmanager
def _setting(connection: sa.Connection, name: str, value: int) -> Iterator[None]:
    """Change a setting for one transaction, and put it back once the transaction's locks are gone."""
    connection.exec_driver_sql(f"SET @rearm_{name} = @@{name}, {name} = {value}")
    try:
        yield
    finally:
        if not connection.invalidated:
            with suppress(sa.exc.DBAPIError):  # The connection is gone, which changes nothing that was committed.
                connection.rollback()
                connection.exec_driver_sql(f"SET {name} = @rearm_{name}")
                connection.rollback()


def _code(error: sa.exc.DBAPIError) -> object:
    return error.orig.args[0] if error.orig is not None and error.orig.args else None
