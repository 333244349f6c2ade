"""Making the claim loop's transactions, and taking in what they have committed."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from rearm._engine.core import CLOSED, Engine
from rearm._log import logger
from rearm._pools.threads import Call
from rearm._run import Outcome
from rearm._time.durations import SECOND
from rearm.manager._db.connections import Deadlock
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.listener import WAKE_UP
from rearm.manager._errors import DatabaseUnavailableError
from rearm.manager._node.places import Lane, Places, rank
from rearm.manager._node.runs_in_progress import RunsInProgress
from rearm.manager._node.stored_run import StoredRun
from rearm.manager._node.turn import RatedClaims, Turn
from rearm.manager._node.upkeep import NEVER
from rearm.manager._queue import leases, records, wake_ups
from rearm.manager._queue.claims import set_aside
from rearm.manager._queue.lines import Position
from rearm.manager._queue.rows import Line
from rearm.manager._queue.transaction import Client, Transaction

_MOST_RESULTS = 2 * LARGEST_BATCH  # A transaction writes more results than it claims runs, so that it can catch up.
_MOST_REMEMBERED = 10_000
_MOST_TRIES_AT_WAKE_UPS = 5  # After that they are left to the sweep.
_REFUSED_TEXT = "(the database refused this error's text)"


class Work(NamedTuple):
    """What a transaction is to do, beside writing results and renewing leases."""

    due: dict[Lane, dict[str, int]]  # The first due time of each line that it is to claim from.
    ranks: dict[Lane, int]
    passed: dict[str, Position]
    reap: bool = False
    wake_others: bool = False


class Transactions:
    """Only the claim loop calls it."""

    def __init__(
        self,
        engine: Engine,
        client: Callable[[], Client],
        lease: int,
        in_progress: RunsInProgress,
        can_serve: Callable[[str], bool],
    ) -> None:
        self._engine, self._client, self._lease, self._can_serve = engine, client, lease, can_serve
        self.in_progress, self.places = in_progress, Places(engine)
        self.batch_size = LARGEST_BATCH
        self.reset()

    def reset(self) -> None:
        self.places.reset()
        self.claiming = False
        self.renew_at = NEVER
        self.in_doubt: list[Turn] = []
        self._rated: list[RatedClaims] = []
        self._keys_to_pass: set[str] = set()
        self._children_to_check: set[str] = set()
        self._tries_at_wake_ups = 0
        self._rows_to_try_singly = 0
        self._reported: dict[tuple[str, str], None] = {}
        self._reporting = threading.Lock()

    @property
    def _database(self) -> Database:
        return self._client().database

    def has_results(self) -> bool:
        return bool(self.in_progress.unwritten or self.in_progress.timeouts or self.in_progress.to_give_back)

    def has_leftovers(self) -> bool:
        """Whether there is something that it should see to soon, but need not at once."""
        return bool(self._rated or self._keys_to_pass or self._children_to_check)

    def work(self, work: Work) -> Turn | None:
        """The answer is None if the transaction was rolled back, and another is to be tried at once."""
        turn = None
        try:
            client = self._client()
            with client.database.claiming() as (connection, reading):
                transaction = Transaction(client, connection, waits=False)
                turn = Turn(transaction, reading, self.in_progress, self._lease, work.passed)
                self._fill(turn, work)
            self._take_in(turn)
            return turn
        except Deadlock:
            return None
        except DatabaseUnavailableError as error:
            if error.in_doubt and turn is not None and turn.transaction.witness is not None:
                self.in_doubt.append(turn)
            raise
        except Exception as error:
            if turn is None or turn.transaction.rows.first is None or isinstance(error, (OSError, MemoryError)):
                raise
            self._find_the_row_at_fault(turn, error)
            return None
        finally:
            self.claiming = False

    def _fill(self, turn: Turn, work: Work) -> None:
        engine, transaction, singly = self._engine, turn.transaction, self._rows_to_try_singly > 0
        most = 1 if singly else self.batch_size
        must_renew = engine.time.elapsed() >= self.renew_at
        if not (singly and must_renew):
            turn.write_results(1 if singly else _MOST_RESULTS)
        if must_renew:
            turn.renew()
        turn.note_starts(self._rated)
        if work.reap and not (singly and transaction.rows.first):
            turn.has_reaped = leases.reap(transaction, turn.endings, 1 if singly else LARGEST_BATCH)
        with engine.lock:
            self.claiming = bool(work.due) and engine.phase != CLOSED and not (singly and transaction.rows.first)
        if self.claiming:  # More places may have come free since the loop borrowed some.
            turn.claim(work.due, self.places.borrow(work.ranks, 0 if self.batch_size == 1 else most), self.places, most)
        turn.claiming.finish()
        turn.endings.finish()
        transaction.keys_to_pass |= self._keys_to_pass
        transaction.children_to_check |= self._children_to_check
        wake_ups.finish(transaction)
        is_for_others = not all(map(self._can_serve, transaction.ready_lines))
        if work.wake_others or transaction.made_new_work or is_for_others:
            transaction.dialect.notify(transaction.connection, WAKE_UP)
        offsets = turn.offset, turn.highest_offset
        turn.runs = self.in_progress.new_runs(turn.claiming.claims, offsets, turn.reading.asked + self._lease)

    def _take_in(self, turn: Turn) -> None:
        """The transaction has committed: start what it claimed, and let go of what it completed."""
        engine, in_progress, transaction = self._engine, self.in_progress, turn.transaction
        safe_until, started = turn.reading.asked + self._lease, turn.runs
        with engine.lock:
            held = in_progress.held
            for claim in turn.timeouts_noted:
                in_progress.timeouts.pop(claim, None)
            for run in (held[claim] for claim in turn.timeouts_told if claim in held):
                run.was_told = True
            for run in (held[claim] for claim in turn.renewed if claim in held):
                run.safe_until = max(safe_until, run.safe_until)
            not_retried = [held[claim] for claim in turn.not_retried if claim in held]
            in_progress.let_go([*turn.completed, *turn.refused, *turn.given_back])
            dealt_with = {*turn.given_back, *turn.not_given_back}
            in_progress.to_give_back = [claim for claim in in_progress.to_give_back if claim not in dealt_with]
            in_progress.hold(started, [run for run in started if run.claim in turn.ahead])
            self._submit(turn, started, [held[claim] for claim in turn.not_given_back if claim in held])
            if transaction.records or transaction.errors or transaction.unreadable or turn.refused or not_retried:
                engine.events.submit(Call(partial(self._announce, turn, not_retried)), engine.time.elapsed())
        self._plan_what_is_left(turn)

    def _submit(self, turn: Turn, started: list[StoredRun], not_given_back: list[StoredRun]) -> None:
        """A run that was claimed for a free place has that place, even if earlier runs have come to light."""
        for run in [*not_given_back, *started]:
            row = run.claim.row
            line, due = Line.read(row.line), min(row.due, turn.reading.now) - turn.offset
            if run.claim in turn.ahead:
                run.rank = rank(due, line.priority)
                run.policy.pool.submit(run, run.rank, recurring=line.recurring)
            else:
                run.policy.pool.submit_promised(run)

    def _plan_what_is_left(self, turn: Turn) -> None:
        transaction, held = turn.transaction, self.in_progress.held
        if turn.renewed or turn.renew_again or not held or self.renew_at <= turn.reading.asked:
            self.renew_at = NEVER
        if held:
            self.renew_at = min(self.renew_at, turn.reading.asked + self._lease // (30 if turn.renew_again else 3))
        for each in turn.rated:
            each.runs.extend(held[claim] for claim in each.claims)
        self._rated = [each for each in self._rated if each not in turn.starts_noted] + turn.rated
        # Two nodes that end a job's last parents at once each see the other's as unfinished, so both look again.
        self._children_to_check = transaction.children_to_check - self._children_to_check
        self._tries_at_wake_ups = self._tries_at_wake_ups + 1 if transaction.keys_to_pass & self._keys_to_pass else 0
        is_stuck = self._tries_at_wake_ups >= _MOST_TRIES_AT_WAKE_UPS
        self._keys_to_pass = transaction.keys_to_pass - self._keys_to_pass if is_stuck else transaction.keys_to_pass
        self._rows_to_try_singly = max(self._rows_to_try_singly - 1, 0) if turn.made_progress else 0

    def _find_the_row_at_fault(self, turn: Turn, error: Exception) -> None:
        """After a failure, transactions take one row each. A row that fails by itself is set aside."""
        id, in_progress = turn.transaction.rows.first, self.in_progress
        if not self._rows_to_try_singly:
            self._rows_to_try_singly = len(turn.transaction.rows.held) + len(turn.results) + 1
            return
        with self._engine.lock:
            results = {claim: in_progress.unwritten[claim] for claim in turn.results}
            for claim, end in results.items():
                if end.error not in (None, _REFUSED_TEXT) and isinstance(error, sa.exc.SQLAlchemyError):
                    in_progress.unwritten[claim] = end._replace(error=_REFUSED_TEXT)
                    return
        client = self._client()
        with client.database.claiming() as (connection, _):
            transaction = Transaction(client, connection, waits=False)
            for row in transaction.lock([id] if id else []):
                set_aside(transaction, row, error)
            transaction.flush()
            # With its outcome in the log, the run is not taken for lost, and so not repeated, when its lease ends.
            for claim, end in results.items():
                with suppress(sa.exc.DBAPIError), client.database.savepoint(connection):
                    records.log_end(transaction, claim.run_id, end, final=end.retry_in is None and not end.cut_short)
                    transaction.flush()
        with self._engine.lock:
            in_progress.let_go(results)
        for task_id, _ in transaction.unreadable:
            with self._engine.lock:
                self._engine.events.submit(Call(partial(self.report_unreadable, task_id, error)), 0)

    def settle_doubts(self) -> None:
        """Find out whether the transactions whose replies were lost did commit, so that their claims are run."""
        for turn in self.in_doubt[:]:
            # By then the server has either had the commit, or ended the transaction for its silence.
            too_late = self._engine.time.elapsed() > turn.reading.asked + self._lease // 3 + 2 * SECOND
            with self._database.read() as connection:
                committed = turn.is_seen_to_have_committed(connection)
            if committed:
                self._take_in(turn)
            if committed or too_late:
                self.in_doubt.remove(turn)

    def watch(self) -> None:
        """Stop the runs that an operator has interrupted, or whose leases another node has ended."""
        if running := self.in_progress.running():
            with self._database.read() as connection:
                self._database.reading(connection, claiming=True)
                standing = leases.read(connection, self._database.dialect, running)
            self.in_progress.lose(claim for claim in running if claim.run_id not in standing)
            self.in_progress.interrupt(run_id for run_id, interrupted in standing.items() if interrupted)

    # Telling.

    def _announce(self, turn: Turn, not_retried: list[StoredRun]) -> None:
        """Listeners are user code, which must never hold up the thread that renews the leases."""
        for record, handler in turn.transaction.records:
            if record.outcome is Outcome.LOST:
                logger().warning("a run of task %r was lost: %s", record.name, record.error)
            self._engine.publish(record, handler)
        for failure, id in turn.transaction.errors:
            self._engine.report(failure, id)
        for claim in turn.refused:
            logger().warning("the result of task %r was refused: this node no longer had its lease", claim.row.task_id)
        for run in not_retried:
            run.report_as_last()
        for id, error in turn.transaction.unreadable:
            self.report_unreadable(id, error)

    def report_unreadable(self, id: str, error: Exception) -> None:
        """Once, not each time that the row is met."""
        key = id, str(error)
        with self._reporting:
            if key in self._reported:
                return
            self._reported[key] = None
            if len(self._reported) > _MOST_REMEMBERED:
                del self._reported[next(iter(self._reported))]
        self._engine.report(error, id)
