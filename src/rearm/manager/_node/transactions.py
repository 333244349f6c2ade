"""Making the claim loop's transactions, and taking in what they have committed.

Under a backlog of very short runs, the loop would wait for the database half of the time. So each turn is then left to
commit while the next is being decided. Such turns only write results and claim ahead, and are taken in in order.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from rearm._engine.core import CLOSED, Engine
from rearm._time.durations import SECOND
from rearm.manager._db.connections import Deadlock
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.listener import WAKE_UP
from rearm.manager._errors import DatabaseUnavailableError
from rearm.manager._node import faulty_rows
from rearm.manager._node.announcer import Announcer
from rearm.manager._node.flight import Flight
from rearm.manager._node.places import Places
from rearm.manager._node.runs_in_progress import RunsInProgress
from rearm.manager._node.stored_run import StoredRun
from rearm.manager._node.turn import NewLimit, RatedClaims, Turn, Work
from rearm.manager._node.upkeep import NEVER
from rearm.manager._queue import leases, wake_ups
from rearm.manager._queue.rows import Line
from rearm.manager._queue.transaction import Client, Transaction

_MOST_RESULTS = 2 * LARGEST_BATCH  # A transaction writes more results than it claims runs, so that it can catch up.
_LEAST_TO_OVERLAP = 100  # The commit of fewer runs is not worth a thread.
_MOST_TRIES_AT_WAKE_UPS = 5  # After that they are left to the sweep.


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
        self.announcer = Announcer(engine)
        self.batch_size = LARGEST_BATCH
        self.reset()

    def reset(self) -> None:
        self.places.reset()
        self.claiming = False
        self.renew_at = NEVER
        self.in_flight: deque[Flight] = deque()
        self.committed: list[Transaction] = []  # Those that the loop has yet to learn from.
        self.in_doubt: list[Turn] = []
        self._pace = 0  # How many runs the last turn claimed, if more like them could be claimed ahead.
        self._rated: list[RatedClaims] = []
        self._keys_to_pass: set[str] = set()
        self._children_to_check: set[str] = set()
        self._tries_at_wake_ups = 0
        # A failure halves this and a success doubles it, so that the row at fault is soon alone in a turn.
        self._most_rows = _MOST_RESULTS
        self.announcer.reset()

    @property
    def _database(self) -> Database:
        return self._client().database

    @property
    def _is_seeking_a_fault(self) -> bool:
        return self._most_rows < _MOST_RESULTS

    def has_results(self) -> bool:
        return bool(self.in_progress.unwritten or self.in_progress.timeouts or self.in_progress.to_give_back)

    def has_open_turns(self) -> bool:
        """Whether it may have claimed runs that it has yet to start."""
        return bool(self.in_flight or self.in_doubt)

    def has_leftovers(self) -> bool:
        """Whether there is something that it should see to soon, but need not at once."""
        return bool(self._rated or self._keys_to_pass or self._children_to_check)

    def can_overlap(self, work: Work) -> bool:
        """Whether there is nothing to do but to go on with a backlog that the pool runs faster than it is claimed."""
        in_progress = self.in_progress
        results = len(in_progress.unwritten) - sum(len(each.turn.results) for each in self.in_flight if each.turn)
        size = self._pace if work.due else results  # At a backlog's end, only its results are left.
        if size < _LEAST_TO_OVERLAP or len(work.due) > 1 or not self._engine.time.is_real:
            return False
        has_duties = work.reap or in_progress.timeouts or in_progress.to_give_back or self.has_leftovers()
        if has_duties or self.in_doubt or self._is_seeking_a_fault or self._engine.time.elapsed() >= self.renew_at:
            return False
        if any(Line.read(line).suspect for due in work.due.values() for line in due):  # It needs a free place.
            return False
        is_quick = all(in_progress.starts_soon(lane.pool, due) >= 2 * LARGEST_BATCH for lane, due in work.due.items())
        return is_quick and self._database.dialect.has_row_locks

    def work(self, work: Work) -> Turn | None:
        """Answer the turn, which may still be in flight. None means that one was rolled back: try again at once."""
        flight = Flight(partial(self._make, work))
        try:
            if work.overlaps:
                flight.start(f"{self._engine.prefix}commit")
            else:
                flight.run()
            self.in_flight.append(flight)
            is_left_to_commit = work.overlaps and flight.error is None
            return flight.turn if self.land(leave=1 if is_left_to_commit else 0) else None
        finally:
            self.claiming = False

    def land(self, leave: int = 0) -> bool:
        """Wait for the turns in flight, but for the last `leave`, and take them in. False means that one failed."""
        failed: list[tuple[Turn | None, BaseException]] = []
        while len(self.in_flight) > (0 if failed else leave):
            flight = self.in_flight[0]
            flight.wait()
            try:
                if flight.error is not None:
                    failed.append((flight.turn, flight.error))
                    self._note_any_doubt(flight.turn, flight.error)
                elif flight.turn is not None:
                    self._take_in(flight.turn)
            finally:
                self.in_flight.popleft()
        for turn, error in failed:
            self._recover_from(turn, error)
        return not failed

    def _note_any_doubt(self, turn: Turn | None, error: BaseException) -> None:
        reply_was_lost = isinstance(error, DatabaseUnavailableError) and error.in_doubt
        if reply_was_lost and turn is not None and turn.transaction.witness is not None:
            self.in_doubt.append(turn)

    def _recover_from(self, turn: Turn | None, error: BaseException) -> None:
        self._pace = 0
        if isinstance(error, (Deadlock, NewLimit)):
            return
        is_outage = isinstance(error, (DatabaseUnavailableError, OSError, MemoryError))
        if is_outage or not isinstance(error, Exception) or turn is None or turn.transaction.rows.first is None:
            raise error
        if not turn.takes_one_row:
            rows = min(max(len(turn.transaction.rows.held), len(turn.results)), self._most_rows)
            self._most_rows = max(rows // 2, 1)
            return
        for task_id in faulty_rows.get_past(turn, error, self.in_progress):
            self.announcer.report_unreadable_soon(task_id, error)

    def _make(self, work: Work, flight: Flight) -> Iterator[None]:
        client = self._client()
        with client.database.claiming_ahead_of_the_clock() as (connection, read_clock):
            transaction = Transaction(client, connection, waits=False)
            transaction.read_clock = read_clock
            flight.turn = turn = Turn(transaction, work, self.in_progress, self._lease)
            if work.overlaps:
                self._decide_overlapped(turn, work)
            else:
                self._decide(turn, work)
            turn.compare_with_reading()
            self._pace = len(turn.claiming.claims) if turn.is_plain else 0
            if transaction.dialect.sends_ahead(connection):
                self._write(turn, work)
                yield
            else:
                yield
                self._write(turn, work)

    def _write(self, turn: Turn, work: Work) -> None:
        transaction = turn.transaction
        wake_ups.tell_of_endings(transaction)  # This reads, and any later it would have to wait for all the writes.
        turn.claiming.finish()
        turn.endings.finish()
        wake_ups.finish(transaction)
        is_for_others = not all(map(self._can_serve, transaction.ready_lines))
        if work.wake_others or transaction.made_new_work or is_for_others:
            transaction.dialect.notify(transaction.connection, WAKE_UP)
        turn.make_runs()

    def _decide(self, turn: Turn, work: Work) -> None:
        engine, transaction = self._engine, turn.transaction
        # While a fault is sought, a turn does only one kind of work.
        seeking, turn.takes_one_row = self._is_seeking_a_fault, self._most_rows == 1
        most = min(self.batch_size, self._most_rows)
        must_renew = engine.time.elapsed() >= self.renew_at
        if not (seeking and must_renew):
            turn.note_timeouts()
            turn.write_results(self._most_rows)
            turn.give_back()
        if must_renew:
            turn.renew()
        turn.note_starts(self._rated)
        if work.reap and not (seeking and transaction.rows.first):
            turn.has_reaped = leases.reap(transaction, turn.endings, min(self._most_rows, LARGEST_BATCH))
        # The loop has yet to learn that rows which it has given back are at the front again.
        may_claim = not turn.given_back and not (seeking and transaction.rows.first)
        with engine.lock:
            self.claiming = bool(work.due) and engine.phase != CLOSED and may_claim
        if self.claiming:  # More places may have come free since the loop borrowed some.
            turn.claim(self.places.borrow(work.ranks, 0 if self.batch_size == 1 else most), self.places, most)
        turn.take_over(self._keys_to_pass, self._children_to_check)

    def _decide_overlapped(self, turn: Turn, work: Work) -> None:
        """The places that are free now are those that the runs of the turn in flight are going to have."""
        being_written = {claim for each in self.in_flight if each.turn is not None for claim in each.turn.results}
        turn.pace = self._pace
        turn.write_results(_MOST_RESULTS if work.due else LARGEST_BATCH, being_written)
        with self._engine.lock:
            self.claiming = self._engine.phase != CLOSED
        if self.claiming:
            turn.claim({}, self.places, self.batch_size)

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
            in_progress.put_last(turn.results)
            dealt_with = {*turn.given_back, *turn.not_given_back}
            in_progress.to_give_back = [claim for claim in in_progress.to_give_back if claim not in dealt_with]
            ahead = [run for run in started if run.claim in turn.ahead]
            in_progress.rank_ahead(ahead, turn.reading.now, turn.offset)
            in_progress.hold(started, ahead)
            self._submit(turn, started, [held[claim] for claim in turn.not_given_back if claim in held])
            # A result that was refused may be one that a commit in doubt has written after all.
            maybe_written = {claim for each in self.in_doubt if each is not turn for claim in each.completed}
            turn.refused = [claim for claim in turn.refused if claim not in maybe_written]
            self.announcer.announce_soon(turn, not_retried)
        self._plan_what_is_left(turn)
        self.committed.append(transaction)

    def _submit(self, turn: Turn, started: list[StoredRun], not_given_back: list[StoredRun]) -> None:
        """A run that was claimed for a free place has that place, even if earlier runs have come to light."""
        for run in [*not_given_back, *started]:
            if run.claim in turn.ahead:
                run.policy.pool.submit(run, run.rank, recurring=Line.read(run.claim.row.line).recurring)
            else:
                run.policy.pool.submit_promised(run)

    def _plan_what_is_left(self, turn: Turn) -> None:
        transaction, held = turn.transaction, self.in_progress.held
        if turn.has_tried_to_renew or not held:
            self.renew_at = NEVER
        if held:
            self.renew_at = min(self.renew_at, turn.reading.asked + self._lease // (30 if turn.renew_again else 3))
        for each in turn.rated:
            each.runs.extend(held[claim] for claim in each.claims)
        self._rated = [each for each in self._rated if each not in turn.starts_noted] + turn.rated
        # Two nodes that end a job's last parents at once each see the other's as unfinished, so both look again.
        self._children_to_check = (self._children_to_check | transaction.children_to_check) - turn.old_children
        self._tries_at_wake_ups = self._tries_at_wake_ups + 1 if transaction.keys_to_pass & turn.old_keys else 0
        is_stuck = self._tries_at_wake_ups >= _MOST_TRIES_AT_WAKE_UPS
        self._keys_to_pass -= turn.old_keys
        self._keys_to_pass |= transaction.keys_to_pass - turn.old_keys if is_stuck else transaction.keys_to_pass
        self._most_rows = min(2 * self._most_rows, _MOST_RESULTS)

    def settle_doubts(self) -> None:
        """Find out whether the transactions whose replies were lost did commit, so that their claims are run."""
        for turn in self.in_doubt[:]:
            # By then the server has either had the commit, or ended the transaction for its silence.
            too_late = self._engine.time.elapsed() > turn.reading.asked + self._lease // 3 + 2 * SECOND
            is_over = too_late or turn.has_let_go_of_its_locks()  # This comes first, so that the next answer is final.
            has_committed = turn.is_seen_to_have_committed()
            if has_committed:
                self._take_in(turn)
            if has_committed or is_over:
                self.in_doubt.remove(turn)

    def watch(self) -> None:
        """Stop the runs that an operator has interrupted, or whose leases another node has ended."""
        if running := self.in_progress.running():
            with self._database.read() as connection:
                self._database.reading(connection, claiming=True)
                standing = leases.read(connection, self._database.dialect, running)
            self.in_progress.lose(claim for claim in running if claim.run_id not in standing)
            self.in_progress.interrupt(run_id for run_id, interrupted in standing.items() if interrupted)
