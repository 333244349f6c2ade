"""The psycopg connection that we open ourselves. It has a read timeout, and sends statements without waiting.

psycopg has a pipeline mode too, but SQLAlchemy cannot use a connection that is in it, and it waits for each `BEGIN`.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Ready, Wait

from rearm._time.clocks import real_elapsed
from rearm._time.durations import SECOND

T = TypeVar("T")

_MOST_PREPARED = 200
_SUCCESSES = ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK, ExecStatus.PIPELINE_SYNC


class _Awaited(NamedTuple):
    """A result that is to come."""

    rows: list[Any] | None = None  # Where its rows are to go.
    prepares: str = ""  # The text of the statement, if the result is that of its preparation.


_NO_ROWS = _Awaited()


class Pipeline(psycopg.Connection[Any]):
    """Whatever else uses the connection first waits for what has been sent, and gets its error."""

    read_timeout: float | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._converter = Transformer(self)
        self._names: dict[str, bytes] = {}  # Of the prepared statements, by their text.
        self._numbers = count()
        self._awaited: list[_Awaited] = []

    def send(self, sql: str, values: Sequence[Any], *, rows: list[Any] | None = None, alone: bool = False) -> None:
        """Start a statement, whose `rows` will be filled in when it is received.

        It begins a transaction if there is none, unless it is to commit `alone`.
        """
        pgconn, parameters = self.pgconn, self._converter.dump_sequence(values, [PyFormat.TEXT] * len(values))
        if not self._awaited:
            pgconn.enter_pipeline_mode()
            if pgconn.transaction_status == TransactionStatus.IDLE and not alone:
                self._command(b"BEGIN ISOLATION LEVEL READ COMMITTED")
        pgconn.send_query_prepared(self._names.get(sql) or self._prepare(sql), parameters, None, Format.BINARY)
        self._awaited.append(_Awaited(rows))
        self._synchronize()

    def run_alone(self, sql: str, values: Sequence[Any], meanwhile: Callable[[], T]) -> tuple[list[Any], T]:
        """Make a statement that is a transaction of its own. Answer its rows, and what `meanwhile` has answered."""
        rows: list[Any] = []
        self.send(sql, values, rows=rows, alone=True)
        answer = meanwhile()
        self.receive()
        return rows, answer

    def receive(self) -> None:
        """Wait for all that has been sent."""
        if not self._awaited:
            return
        awaited, self._awaited = self._awaited, []
        results = list(zip(self.wait(self._results(len(awaited))), awaited, strict=True))
        self.pgconn.exit_pipeline_mode()
        if failed := [(result, each) for result, each in results if result.status not in _SUCCESSES]:
            for _, each in failed:
                self._names.pop(each.prepares, None)
            raise error_from_result(failed[0][0], self.info.encoding)
        for result, (rows, _) in results:
            if rows is not None and result.ntuples:
                self._converter.set_pgresult(result)
                rows += self._converter.load_rows(0, result.ntuples, tuple)
        self._converter.set_pgresult(None)

    def commit(self) -> None:
        if self._awaited:
            self._command(b"COMMIT")
            self._synchronize()
            self.receive()
        else:
            super().commit()

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self.receive()
        super().rollback()

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        """All of psycopg's exchanges with the server pass through here."""
        self.receive()
        steps = gen if self.read_timeout is None else self._limited(gen, self.read_timeout)
        return super().wait(steps, *args, **kwargs)

    def _command(self, sql: bytes) -> None:
        self.pgconn.send_query_params(sql, None)
        self._awaited.append(_NO_ROWS)

    def _prepare(self, sql: str) -> bytes:
        if len(self._names) >= _MOST_PREPARED:
            self._command(b"DEALLOCATE ALL")
            self._names.clear()
        name = self._names[sql] = b"rearm_%d" % next(self._numbers)
        self.pgconn.send_prepare(name, sql.encode())
        self._awaited.append(_Awaited(prepares=sql))
        return name

    def _synchronize(self) -> None:
        """Only after this does the server count the transaction as idle, and so end it if this process freezes."""
        self.pgconn.pipeline_sync()
        self._awaited.append(_NO_ROWS)
        if self.pgconn.flush():
            awaited, self._awaited = self._awaited, []
            self.wait(self._rest_of_the_request())
            self._awaited = awaited

    def _rest_of_the_request(self) -> Generator[Wait, Ready, None]:
        while self.pgconn.flush():
            if (yield Wait.RW) & Ready.R:
                self.pgconn.consume_input()

    def _results(self, expected: int) -> Generator[Wait, Ready, list[PGresult]]:
        pgconn, results = self.pgconn, list[PGresult]()
        while len(results) < expected:
            if pgconn.is_busy():
                if (yield Wait.R):
                    pgconn.consume_input()
            elif (result := pgconn.get_result()) is not None:  # None stands between the statements' results.
                results.append(result)
            elif self.closed:
                raise psycopg.OperationalError("the connection is lost")
        return results

    def _limited(self, steps: Generator[Any, Any, Any], seconds: float) -> Generator[Any, Any, Any]:
        """libpq has no read timeout, and keepalives miss a pooler or proxy that takes a query and never answers."""
        deadline, ready = real_elapsed() + seconds * SECOND, None
        while True:
            try:
                ready = yield steps.send(ready)  # psycopg sends a false value each time that it has waited in vain.
            except StopIteration as finished:
                return finished.value
            if not ready and real_elapsed() > deadline:
                self.close()
                raise psycopg.OperationalError(f"the server has not answered for {seconds:g} s")
