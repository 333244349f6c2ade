"""The runs whose leases this node holds, from the claim until the result is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from rearm._engine.core import Engine
from rearm._engine.options import Policy
from rearm._pools.threads import Pool
from rearm._time.durations import SECOND, format_duration
from rearm.manager._db.database import Database
from rearm.manager._definitions import CheckedOptions, Handlers
from rearm.manager._node.live_outputs import LiveOutputs
from rearm.manager._node.places import Lane, rank
from rearm.manager._node.stored_run import StoredRun
from rearm.manager._node.upkeep import NEVER
from rearm.manager._queue.claims import Claim
from rearm.manager._queue.records import End
from rearm.manager._queue.rows import Line

_MOST_OUTPUT = 4 * 1024 * 1024  # Characters of logs in a transaction, which must end well within a lease.
_MOST_POLICIES = 1_000
_AHEAD = SECOND // 20  # A node claims, beyond its free places, what it expects to start within this time.
_SHORT_RUN = SECOND // 100
_LONGEST_WAIT_AHEAD = SECOND // 10


class Ahead(NamedTuple):
    """Runs that were claimed beyond their pool's free places."""

    give_back_at: int
    pool: Pool
    runs: list[StoredRun]


class RunsInProgress:
    """The engine's lock guards all of it. Times are elapsed times."""

    def __init__(
        self, engine: Engine, name: Callable[[], str], handlers: Handlers, database: Database, outputs: LiveOutputs
    ) -> None:
        self.engine, self._name, self._handlers, self.database, self.outputs = engine, name, handlers, database, outputs
        self.on_result: Callable[[], None] = lambda: None
        self.reset()

    def reset(self) -> None:
        """Be as new. A forked child holds none of its parent's claims."""
        self.held: dict[Claim, StoredRun] = {}
        self.unwritten: dict[Claim, End] = {}
        self.timeouts: dict[Claim, End] = {}
        self.to_give_back: list[Claim] = []
        self.durations: dict[str, int] = {}  # For each handler, about how long its last runs took.
        self.last_limited_lane: dict[str, Lane] = {}  # For each pool with a limit, the lane that last went first.
        self.ticket = 0
        self._ahead: list[Ahead] = []
        self._policies: dict[tuple[str, str], Policy] = {}
        self._aborted = False

    @property
    def name(self) -> str:
        return self._name()

    # The runs' and the callers' side.

    def timed_out(self, run: StoredRun, end: End) -> None:
        with self.engine.lock:
            self.timeouts[run.claim] = end
        self.on_result()

    def ended(self, run: StoredRun, end: End) -> None:
        with self.engine.lock:
            if run.claim not in self.held:  # The body forked, and this is the child.
                return
            self.engine.active.remove(run)
            self.unwritten[run.claim] = end
            self.durations.setdefault(run.claim.row.handler, end.duration)
        self.on_result()

    def interrupt(self, run_ids: Iterable[int]) -> None:
        wanted = set(run_ids)
        with self.engine.lock:
            for claim, run in self.held.items():
                if claim.run_id in wanted:
                    run.interrupt()

    def abort(self) -> None:
        """A shutdown can wait no longer. The lock is held."""
        self._aborted = True
        for run in self.held.values():
            run.abandoned = True

    # The claim loop's side.

    def running(self) -> list[Claim]:
        with self.engine.lock:
            return [claim for claim, run in self.held.items() if claim not in self.unwritten and not run.lease_lost]

    def has_suspect(self) -> bool:
        """Whether it runs an occurrence that may be what kills nodes. One at a time, only the culprit runs out."""
        return any(Line.read(claim.row.line).suspect for claim in self.running())

    def lose(self, claims: Iterable[Claim]) -> None:
        with self.engine.lock:
            for claim in claims:
                if claim in self.held and claim not in self.unwritten:
                    self.held[claim].lose()

    def timeouts_to_note(self) -> dict[Claim, End]:
        """Those of runs that go on."""
        with self.engine.lock:
            return {claim: end for claim, end in self.timeouts.items() if claim not in self.unwritten}

    def results_to_write(self, most: int, being_written: Container[Claim]) -> dict[Claim, End]:
        results, size = {}, 0
        with self.engine.lock:
            for claim in islice((claim for claim in self.unwritten if claim not in being_written), most):
                run, end = self.held[claim], self.unwritten[claim]
                results[claim] = end._replace(was_told=True) if run.was_told else end
                size += 0 if run.output is None else run.output.size()
                if size >= _MOST_OUTPUT:
                    break
        return results

    def starts_soon(self, pool: str, lines: Iterable[str]) -> int:
        """How many runs from these lines the pool can be expected to start soon, if they are all short."""
        slowest = max(self.durations.get(Line.read(text).handler, NEVER) for text in lines)
        return 0 if slowest > _SHORT_RUN else self.engine.pools[pool].size * _AHEAD // max(slowest, 1)

    def note_durations(self, results: dict[Claim, End]) -> None:
        """A batch's mean is little moved by the one run that waited for the GIL, and the past counts as a few runs."""
        taken = defaultdict(list)
        for claim, end in results.items():
            taken[claim.row.handler].append(end.duration)
        for handler, times in taken.items():
            times += [self.durations[handler]] * 4 if handler in self.durations else []
            self.durations[handler] = sum(times) // len(times)

    def new_runs(self, claims: list[Claim], offsets: tuple[int, int], safe_until: int) -> list[StoredRun]:
        runs = []
        for claim in claims:
            line = Line.read(claim.row.line)
            handler, policy = self._handlers.require(line.handler), self._policy(claim.options, line.pool)
            runs.append(StoredRun(self, claim, handler, policy, offsets, safe_until))
        return runs

    def _policy(self, options: CheckedOptions, pool: str) -> Policy:
        key = options.options_text, pool
        if (policy := self._policies.get(key)) is None:
            if len(self._policies) >= _MOST_POLICIES:
                self._policies.clear()
            timeout = None if options.timeout is None else format_duration(options.timeout)
            policy = self._policies[key] = Policy(
                self.engine.pools,
                pool=pool,
                timeout=timeout,
                retry=options.retry,
                misfire_grace=format_duration(options.grace),
            )
        return policy

    def hold(self, runs: list[StoredRun], ahead: list[StoredRun]) -> None:
        """The lock is held."""
        for run in runs:
            self.held[run.claim], run.abandoned = run, self._aborted
        for pool, its_runs in groupby(ahead, attrgetter("policy.pool")):
            self._ahead.append(Ahead(self.engine.time.elapsed() + _LONGEST_WAIT_AHEAD, pool, list(its_runs)))
        if runs and not self.ticket:
            self.engine.timer.add(self, runs[0].safe_until, False)

    def put_last(self, claims: Iterable[Claim]) -> None:
        """Results that were tried and are still unwritten had locked rows, and must hide no other. The lock is held."""
        for claim in filter(self.unwritten.__contains__, claims):
            self.unwritten[claim] = self.unwritten.pop(claim)

    def let_go(self, claims: Iterable[Claim]) -> None:
        """The lock is held."""
        for claim in claims:
            self.held.pop(claim, None)
            self.unwritten.pop(claim, None)
            self.timeouts.pop(claim, None)
        if self.ticket and not self.held:
            self.engine.timer.remove(self)

    def rank_ahead(self, runs: list[StoredRun], now: int, offset: int) -> None:
        """Rank runs that have just been claimed ahead. Offsets vary, and must not let them overtake earlier ones."""
        lowest: dict[str, int] = {}
        for run in runs:
            row = run.claim.row
            line = Line.read(row.line)
            its_rank = rank(min(row.due, now) - offset, line.priority)
            if row.line not in lowest:
                lowest[row.line] = self.behind_runs_ahead(line, its_rank)
            run.rank = max(its_rank, lowest[row.line])

    def behind_runs_ahead(self, line: Line, its_rank: int) -> int:
        """A line's rank, after the runs like its own that were claimed ahead.

        Otherwise one row that fell due earlier would win all free places for the line, and those runs would starve.
        """
        for last in (each.runs[-1] for each in self._ahead if not each.runs[-1].is_taken):
            its = Line.read(last.claim.row.line)
            if (its.pool, its.recurring, its.priority) == (line.pool, line.recurring, line.priority):
                its_rank = max(its_rank, last.rank)
        return its_rank

    def next_give_back(self) -> int:
        return self._ahead[0].give_back_at if self._ahead else NEVER

    def withdraw_late_runs(self, now: int) -> None:
        """Take those that were claimed ahead and have not begun by now out of their pools, to be given back.

        A pool's later ones go with them, as they would otherwise run first.
        """
        late_pools = set()
        with self.engine.lock:
            for ahead in self._ahead[:]:
                if ahead.give_back_at > now and ahead.pool not in late_pools:
                    continue
                self._ahead.remove(ahead)
                for run in ahead.runs:
                    if not run.is_taken and run.claim in self.held:
                        late_pools.add(ahead.pool)
                        ahead.pool.withdraw(run)
                        self.to_give_back.append(run.claim)
                        self.durations.pop(run.claim.row.handler, None)

    # The timer's side.

    def fire(self, due: int) -> None:
        """A lease may have run out. The timer says so, as the loop may be stuck in a call to the database."""
        now = self.engine.time.elapsed()
        for claim, run in self.held.items():
            if run.safe_until <= now and claim not in self.unwritten:
                run.lose()
        following = min((run.safe_until for run in self.held.values() if run.safe_until > now), default=None)
        if following is not None:
            self.engine.timer.add(self, following, False)
