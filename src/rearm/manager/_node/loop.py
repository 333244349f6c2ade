"""The claim loop: when a node looks at the database, and when it acts. A driver calls it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from rearm._engine.core import CLOSED, Engine
from rearm._engine.problem import Problem
from rearm._log import logger
from rearm._time.durations import SECOND
from rearm.manager._db.database import Database
from rearm.manager._errors import OUTAGES
from rearm.manager._node.places import Lane, rank
from rearm.manager._node.transactions import Transactions
from rearm.manager._node.turn import Turn, Work
from rearm.manager._node.upkeep import NEVER
from rearm.manager._queue import limits, lines
from rearm.manager._queue.lines import Backlog, Position
from rearm.manager._queue.rows import WAITING, Line

_FIRST_PAUSE = 1_000  # While what is due is locked by others. It doubles from there.
_HEAD_START = 1_000  # The runs that have just been claimed get the GIL before the next look does.
_SOON = SECOND // 100
_BRISK_WATCH = SECOND // 5  # However many notifications come, the runs in progress are read no more often.
_COMMIT_TIME, _BRISK_POLL = SECOND, 20_000  # SQLAlchemy tells of a commit before it is made, never after.
_REAPING_PAUSE = 3 * SECOND  # This is several of the pauses between a node's tries in an outage.
_BETWEEN_APPEALS = SECOND // 10


class Pause(NamedTuple):
    """Something came to nothing, and is not tried again `until` then."""

    length: int = 0
    until: int = 0


class ClaimLoop:
    """It runs no user code, so that no task or listener can keep a lease from being renewed.

    Due times are the database's. All others are elapsed times, which are `_offset` behind those.
    """

    def __init__(
        self,
        engine: Engine,
        database: Database,
        transactions: Transactions,
        poll: int,
        lease: int,
        can_serve: Callable[[str], bool],
    ) -> None:
        self._engine, self._database, self._transactions, self._can_serve = engine, database, transactions, can_serve
        self._poll, self._lease, self._time = poll, lease, engine.time
        self.reset()

    def reset(self) -> None:
        self.error: str | None = None
        self._first_due: dict[str, int] = {}  # For each line that this node can serve.
        self._passed: dict[str, Position] = {}  # How far the claims since the last look have got.
        self._deadline: int | None = None  # When the first lease or occurrence runs out.
        self._offset = 0
        self._pool_limits: dict[str, limits.Limit] = {}
        self._paused_lines: dict[str, Pause] = {}
        self._results_pause = self._reaping_pause = Pause()
        self._backlogs: dict[str, Backlog] = {}
        self._heard: deque[tuple[str, int]] = deque()
        self._heard_lanes: set[Lane] = set()  # If it has no place for their new jobs, it is to wake the other nodes.
        self._woken = False
        self._look_at = self._watch_at = self._watched_at = self._count_at = self._brisk_until = 0
        self._retry_at = self._reap_from = self._worked_at = self._appeal_from = 0

    # Other threads' calls.

    def wake(self) -> None:
        """Something has changed: look again at the next step."""
        self._woken = True

    def hear_of_change(self) -> None:
        """Another process has changed something, perhaps to interrupt a run."""
        self._watch_at = min(self._watch_at, self._watched_at + _BRISK_WATCH)
        self.wake()

    def hear_of_job(self, line: str, due: int) -> None:
        """A job has been stored, and it falls to this node to claim it, or else to wake the others."""
        self._heard.append((line, due))

    def expect_commit(self) -> None:
        """A caller's transaction with an edit in it is about to commit."""
        self._brisk_until = self._time.elapsed() + _COMMIT_TIME
        self.wake()

    def backlog(self, pool: str) -> tuple[int, int] | None:
        backlog = self._backlogs.get(pool)
        return None if backlog is None else (backlog.runs, backlog.since - self._offset)

    # When the next step is.

    def next_step(self) -> int:
        """For a driver that polls. Due runs that have no place are left out, as their pools say when one is free."""
        if self.error is not None:
            return self._retry_at
        transactions = self._transactions
        watch_at = self._watch_at if transactions.in_progress.held or transactions.in_doubt else NEVER
        coming = (time for time in self._line_times().values() if time > self._worked_at)
        return min(self._look_at, watch_at, transactions.renew_at, self._next_duty(), *coming)

    def next_work(self) -> int:
        """For a driver that goes straight to whatever is due next, and never polls."""
        if self.error is None:
            self.guarded(self._look)
        if self.error is not None:
            return self._retry_at
        self._look_at = NEVER
        return min([self._next_duty(), *self._line_times().values()])

    def first_slot(self) -> int:
        """As `next_work`, but by the times that the runs which are due are for, and not by their places in line."""
        now = self._time.elapsed()
        due = [line for line, time in self._line_times().items() if time <= now]
        with self._database.read() as connection:
            slots = [lines.first_slot(connection, line, self._first_due[line], now + self._offset) for line in due]
        return min([self._next_duty(), *(slot - self._offset for slot in slots)])

    def _next_duty(self) -> int:
        transactions = self._transactions
        if transactions.in_flight:
            return 0
        results_at = self._results_pause.until if transactions.has_results() else NEVER
        leftovers_at = self._worked_at + _SOON if transactions.has_leftovers() else NEVER
        return min(results_at, leftovers_at, transactions.in_progress.next_give_back(), self._reap_at())

    def _reap_at(self) -> int:
        if self._deadline is None:
            return NEVER
        return max(self._deadline - self._offset, self._reap_from, self._reaping_pause.until)

    def _line_times(self) -> dict[str, int]:
        """When each line is next worth a claim."""
        if self._engine.phase == CLOSED:
            return {}
        times = {line: due - self._offset for line, due in self._first_due.items()}
        for line in times.keys() & self._paused_lines.keys():
            times[line] = max(times[line], self._paused_lines[line].until)
        if any(Line.read(line).suspect for line in times) and self._transactions.in_progress.has_suspect():
            return {line: time for line, time in times.items() if not Line.read(line).suspect}
        return times

    def _due(self, now: int) -> Work:
        due: dict[Lane, dict[str, int]] = defaultdict(dict)
        ranks: dict[Lane, int] = {}
        in_progress = self._transactions.in_progress
        for text, time in self._line_times().items() if self.error is None else ():
            if time <= now:
                line = Line.read(text)
                lane, first = Lane(line.pool, line.recurring), self._first_due[text]
                due[lane][text] = first
                its_rank = in_progress.behind_runs_ahead(line, rank(first - self._offset, line.priority))
                ranks[lane] = min(ranks.get(lane, its_rank), its_rank)
        return Work(due, ranks, self._passed, self._offset, now + self._offset, bool(self._pool_limits))

    def keep_places(self) -> bool:
        """Between steps, have the pools say when a place is free for the runs that are due. True means that one is."""
        places, ranks = self._transactions.places, self._due(self._worked_at).ranks
        with self._engine.lock:
            places.keep(ranks)
            return any(places.borrow(ranks, self._transactions.batch_size).values())

    # A step.

    def guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            expected = isinstance(error, OUTAGES)
            if self.error is None:
                logger().error("stored tasks are on hold; trying again: %s", error, exc_info=not expected)
            sentence = str(error) if expected else f"the claim loop fails with {type(error).__name__}"
            self.error = Problem(sentence, "database_failing", error=sentence)
            self._look_at = 0
            self._retry_at = self._time.elapsed() + min(self._poll, self._lease // 10, SECOND)
            self._after_outage()
        else:
            if self.error is not None:
                logger().warning("stored tasks are running again")
                self._retry_at = self._worked_at = 0
            self.error = None

    def _after_outage(self) -> None:
        """Other nodes could not renew either: give them time to write their results before calling any lost."""
        self._reap_from = self._time.elapsed() + _REAPING_PAUSE

    def step(self) -> None:
        """Look at the database if it is time to, and make a transaction if there is work for one."""
        transactions, began = self._transactions, self._time.elapsed()
        if self.error is not None:
            self._after_outage()
            transactions.land()
        transactions.settle_doubts()
        if self.error is not None and (transactions.has_results() or began >= transactions.renew_at):
            self.write_results()  # The leases must not depend on a look that may be what fails.
        if began >= self._watch_at:
            self._watched_at, self._watch_at = began, began + self._poll
            transactions.watch()
        if self._woken or began >= self._look_at:
            self._look()
            self._look_at = began + (min(self._poll, _BRISK_POLL) if began < self._brisk_until else self._poll)
        self._act(began)
        self._note_new_work()
        if self._was_held_up(began):
            self._after_outage()

    def write_results(self) -> None:
        while self._transactions.work(Work({}, {}, {}, self._offset)) is None and self._transactions.has_results():
            pass

    def _was_held_up(self, began: int) -> bool:
        """Whether a step has taken so long that the database may have been away, with no error to say so."""
        return self._time.elapsed() - began > self._lease // 3

    def _look(self) -> None:
        if self._woken:  # It is cleared first, so that a later edit is either seen below or sets it again.
            self._woken, self._paused_lines = False, {}
        database = self._database
        with database.read() as connection:
            reading = database.reading(connection, claiming=True)
            offset = reading.now - self._time.elapsed()
            pool_limits = limits.read_limits(connection) if reading.limits_pools else {}
            if pool_limits != self._pool_limits:
                self._pool_limits, self._paused_lines = pool_limits, {}
            held = {name for name, limit in pool_limits.items() if 0 in (limit.most_runs, limit.most_starts)}
            fronts = lines.first_in_each_line(connection, WAITING, database.dialect).items()
            first_due = {
                line: due for line, due in fronts if self._can_serve(line) and Line.read(line).pool not in held
            }
            self._deadline = lines.first_deadline(connection, database.dialect)
            due = {line: first for line, first in first_due.items() if first <= reading.now}
            for line, pause in list(self._paused_lines.items()):
                if line not in due:
                    del self._paused_lines[line]
                elif pause.length and (later := lines.first_after(connection, line, reading.now)) is not None:
                    # A row that somebody has locked holds up nothing that falls due after it.
                    self._paused_lines[line] = pause._replace(until=min(pause.until, later - offset))
            if not due or self._time.elapsed() >= self._count_at:
                self._count_backlogs(connection, due, reading.now)
        self._first_due, self._passed, self._offset = first_due, {}, offset

    def _count_backlogs(self, connection: sa.Connection, due: dict[str, int], now: int) -> None:
        """These are for the scheduler's health, which does not count the time that a run waits by design."""
        backlogs = {}
        for name, pool in self._engine.pools.items():
            in_pool = {line: first for line, first in due.items() if Line.read(line).pool == name}
            if in_pool and pool.busy + len(pool.ready) >= pool.size:
                backlogs[name] = limits.backlog_of(connection, name, in_pool, now)
                self._count_at = self._time.elapsed() + min(self._poll, SECOND)
        self._backlogs = backlogs

    def _act(self, began: int) -> None:
        transactions = self._transactions
        self._take_what_was_heard()
        now = self._worked_at = self._time.elapsed()
        transactions.in_progress.withdraw_late_runs(NEVER if self._engine.phase == CLOSED else now)
        has_results = transactions.has_results()
        if has_results:  # They may make room under a pool's limit.
            self._paused_lines = {line: pause for line, pause in self._paused_lines.items() if not pause.length}
        work = self._due(now)._replace(reap=self._reap_at() <= now and not self._was_held_up(began))
        work = work._replace(overlaps=not self._results_pause.length and transactions.can_overlap(work))
        if transactions.in_flight and not work.overlaps:  # Its runs are to have the free places first.
            if not transactions.land():
                self._try_again()
            return
        borrowed = transactions.places.borrow(work.ranks, transactions.batch_size)
        heard, self._heard_lanes = self._heard_lanes, set()
        if now >= self._appeal_from and any(lane in work.due and not borrowed.get(lane) for lane in heard):
            work, self._appeal_from = work._replace(wake_others=True), now + _BETWEEN_APPEALS
        has_duty = (
            has_results or work.reap or work.wake_others or transactions.has_leftovers() or now >= transactions.renew_at
        )
        if not has_duty and not transactions.in_flight and not any(borrowed.values()):
            return
        turn = transactions.work(work)
        if turn is None:
            self._try_again()
        else:
            self._learn_from(turn, work)

    def _try_again(self) -> None:
        self._worked_at = 0
        self.wake()

    def _take_what_was_heard(self) -> None:
        while self._heard:
            line, due = self._heard.popleft()
            self._note_arrival(line, due)
            self._paused_lines.pop(line, None)
            self._heard_lanes.add(Lane(Line.read(line).pool, Line.read(line).recurring))

    def _note_arrival(self, line: str, due: int) -> None:
        if due <= self._first_due.get(line, due):
            self._first_due[line] = due
            self._passed.pop(line, None)

    def _note_new_work(self) -> None:
        """This is what the node's own transactions have made due."""
        while self._transactions.committed:
            transaction = self._transactions.committed.pop()
            for line, due in transaction.ready_lines.items():
                if self._can_serve(line):
                    self._note_arrival(line, due)
            if (expiry := transaction.first_expiry) is not None:
                self._deadline = min(expiry, self._deadline or expiry)

    def _learn_from(self, turn: Turn, work: Work) -> None:
        """Under a backlog, what the transaction has seen saves a look."""
        claiming, self._offset = turn.claiming, turn.offset
        wrote = turn.completed or turn.refused or turn.given_back or turn.not_given_back
        is_stuck = not wrote and (turn.results or self._transactions.in_progress.to_give_back)
        self._results_pause = self._longer(self._results_pause, not is_stuck, 10 * _SOON)
        self._reaping_pause = self._longer(self._reaping_pause, turn.has_reaped or not work.reap, self._poll)
        for line, reached in claiming.reached.items():
            if reached is None:
                del self._first_due[line]
            else:
                self._first_due[line], self._passed[line] = reached.due, reached
            self._paused_lines[line] = self._longer(
                self._paused_lines.get(line, Pause()), line in claiming.served or turn.has_reaped, self._poll
            )
        for line in (
            line for fronts in work.due.values() for line in fronts if Line.read(line).pool in turn.closed_pools
        ):
            opens_at = turn.closed_pools[Line.read(line).pool]
            pause = self._longer(self._paused_lines.get(line, Pause()), False, self._poll)
            self._paused_lines[line] = pause if opens_at is None else Pause(0, opens_at - turn.offset)
        self._paused_lines = {line: pause for line, pause in self._paused_lines.items() if pause.until}
        if work.reap:
            self._look_at = 0
        elif None in claiming.reached.values():
            self._look_at = min(self._look_at, self._time.elapsed() + _HEAD_START if claiming.claims else 0)

    def _longer(self, pause: Pause, has_worked: object, longest: int) -> Pause:
        if has_worked:
            return Pause()
        length = min(max(2 * pause.length, _FIRST_PAUSE), longest)
        return Pause(length, self._time.elapsed() + length)
