"""One transaction of the claim loop: write results, renew leases, end what has lapsed, and claim."""

from __future__ import annotations

from collections.abc import Container
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from rearm._pools.line import PRIORITY_STEP
from rearm.manager._db.database import Reading
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.tables import runs
from rearm.manager._node.places import Lane, Places
from rearm.manager._node.runs_in_progress import RunsInProgress
from rearm.manager._node.stored_run import StoredRun
from rearm.manager._queue import leases, limits, outputs
from rearm.manager._queue.claims import Claim, Claiming
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.limits import LimitedPool
from rearm.manager._queue.lines import Position
from rearm.manager._queue.rows import Line
from rearm.manager._queue.transaction import Transaction

_CLOCK_SLACK = 2_000  # Two readings of the database's clock may disagree by this much.
_START_SLACK = 20_000  # A body's first line may come this long after the time that its run has as its start.


class Work(NamedTuple):
    """What a turn is to do, beside writing results and renewing leases.

    It has what the loop knows of the database, so that the turn can lock rows before its own reading has come.
    """

    due: dict[Lane, dict[str, int]]  # The first due time of each line that it is to claim from.
    ranks: dict[Lane, int]
    passed: dict[str, Position]
    offset: int  # From this process's elapsed time to the database's, at the least.
    now: int = 0  # The database's time, at the least.
    limits_pools: bool = False
    reap: bool = False
    wake_others: bool = False
    overlaps: bool = False  # It need not wait for the turn before it, or for its own commit.


class NewLimit(Exception):
    """A pool has been given a limit since the loop last looked, so the turn's claims must not stand."""


class RatedClaims(NamedTuple):
    """Claims in a pool with a rate, which does not know yet when they began."""

    pool: str
    claims: list[Claim]
    runs: list[StoredRun]


class Turn:
    """What it gathers is true only once its transaction has committed.

    The loop may go on from how far its claims have got before that, as after a rollback it looks again.
    """

    def __init__(self, transaction: Transaction, work: Work, in_progress: RunsInProgress, lease: int) -> None:
        self.transaction, self._work, self._in_progress, self._lease = transaction, work, in_progress, lease
        self.offset = work.offset
        self.endings = Endings(transaction)
        self.claiming = Claiming(transaction, self.endings, lease, work.passed, work.now)

        self.pace = 0  # How many runs the turn before it claimed, if their results have yet to come.
        self.takes_one_row = False  # It is looking for the row that made an earlier turn fail.
        self.results: list[Claim] = []  # Those that it tried to write.
        self.completed: list[Claim] = []
        self.refused: list[Claim] = []  # Their leases had been taken from them.
        self.not_retried: list[Claim] = []  # They expected a retry that an edit has ruled out.
        self.timeouts_noted: list[Claim] = []
        self.timeouts_told: list[Claim] = []
        self.has_tried_to_renew = False
        self.renewed: list[Claim] = []
        self.renew_again = False  # A lease that is still ours was on a locked row.
        self.given_back: list[Claim] = []
        self.not_given_back: list[Claim] = []
        self.has_reaped = False
        self.runs: list[StoredRun] = []  # One for each claim.
        self.ahead: set[Claim] = set()
        self.rated: list[RatedClaims] = []
        self.starts_noted: list[RatedClaims] = []
        self.closed_pools: dict[str, int | None] = {}  # Their limits allowed no claim, until then if that is known.
        self.old_keys: set[str] = set()  # These two are the wake-ups that earlier turns left to it.
        self.old_children: set[str] = set()
        self._has_met_a_limit = False

    @property
    def reading(self) -> Reading:
        return self.transaction.reading

    @property
    def highest_offset(self) -> int:
        """From this process's elapsed time to the database's, at the most."""
        return self.reading.now - self.reading.asked

    def compare_with_reading(self) -> None:
        """The loop's offset stands if it can be true, as it may come from a quicker answer."""
        reading = self.reading
        if reading.limits_pools and not self._work.limits_pools and self.claiming.claims:
            raise NewLimit
        lowest = reading.now - self.transaction.database.time.elapsed()
        self.offset = self.offset if lowest <= self.offset <= self.highest_offset else lowest

    @property
    def is_plain(self) -> bool:
        """Whether more runs like those that it has claimed could all be claimed ahead, before it has committed."""
        return self.claiming.is_plain and not self._has_met_a_limit

    def note_timeouts(self) -> None:
        if timeouts := self._in_progress.timeouts_to_note():
            self.timeouts_noted = list(timeouts)
            self.timeouts_told = leases.note_timeouts(self.transaction, self.endings, timeouts)

    def write_results(self, most: int, being_written: Container[Claim] = ()) -> None:
        transaction, in_progress = self.transaction, self._in_progress
        # They are fetched only now, as the wait for the database may have been long.
        if results := in_progress.results_to_write(most, being_written):
            self.results = list(results)
            in_progress.note_durations(results)
            self.completed, self.refused, self.not_retried = leases.complete(transaction, self.endings, results)
            logs = [in_progress.held[claim].output for claim in (*self.completed, *self.refused)]
            outputs.write_complete(
                transaction.database, transaction.connection, [log for log in logs if log is not None]
            )

    def give_back(self) -> None:
        if claims := self._in_progress.to_give_back:
            self.given_back, self.not_given_back = leases.give_back(self.transaction, claims)

    def take_over(self, keys_to_pass: set[str], children_to_check: set[str]) -> None:
        self.old_keys, self.old_children = set(keys_to_pass), set(children_to_check)
        self.transaction.keys_to_pass |= keys_to_pass
        self.transaction.children_to_check |= children_to_check

    def renew(self) -> None:
        self.has_tried_to_renew = True
        gone = {*self.completed, *self.refused, *self.given_back}
        with self._in_progress.engine.lock:
            claims = [claim for claim in self._in_progress.held if claim not in gone]
        if claims:
            self.renewed, refused = leases.renew(self.transaction, claims, self.claiming.lease_until)
            self.renew_again = len(self.renewed) + len(refused) < len(claims)

    def note_starts(self, rated: list[RatedClaims]) -> None:
        for each in rated:
            is_held = self._in_progress.held.__contains__
            if all(run.started is not None or run.outcome is not None or not is_held(run.claim) for run in each.runs):
                pool = LimitedPool.lock(self.transaction.connection, self.reading.now, each.pool)
                if pool is not None:
                    last = max(run.started or 0 for run in each.runs)
                    pool.note_started(each.claims[0].run_id, min(self.reading.now, last + _START_SLACK))
                    self.starts_noted.append(each)

    # Claiming.

    def claim(self, borrowed: dict[Lane, int], places: Places, most: int) -> None:
        due = self._work.due
        pool_limits = limits.read_limits(self.transaction.connection) if self._work.limits_pools else {}
        for pool in dict.fromkeys(lane.pool for lane in due):
            lanes = [lane for lane in (Lane(pool, True), Lane(pool, False)) if lane in due]
            free, limit = sum(borrowed.get(lane, 0) for lane in lanes), pool_limits.get(pool, limits.NO_LIMIT)
            limited, allowed = None, most
            if limit.most_runs is not None or limit.most_starts is not None:
                self._has_met_a_limit = True
                self.transaction.flush()  # The runs that have just ended are not to be counted.
                limited = LimitedPool.lock(self.transaction.connection, self.reading.now, pool) if free else None
                allowed = 0 if limited is None else limited.room(min(free, most))
                if free and not allowed:
                    self.closed_pools[pool] = None if limited is None else limited.opens_at()
            claims: list[Claim] = []
            spare = 0  # Places that the first lane had no runs for.
            for lane in self._in_turn(lanes) if limited is not None else lanes:
                room = min(borrowed.get(lane, 0) + spare, allowed - len(claims))
                ahead = (
                    0
                    if allowed < most
                    else min(self._room_ahead(pool, due[lane], len(claims)), most - len(claims) - room)
                )
                found = self._claim_lane(due[lane], room, ahead, places.next_in_memory(lane))
                self.ahead.update(found[room:])
                claims += found
                spare = max(room - len(found), 0)
            if claims and limited is not None and limit.most_starts is not None:
                self.claiming.finish()
                limited.note_claims(len(claims), claims[0].run_id, self.claiming.lease_until)
                self.rated.append(RatedClaims(pool, claims, []))

    def _in_turn(self, lanes: list[Lane]) -> list[Lane]:
        """A limit may allow fewer runs than there are places, so the lanes take turns at going first."""
        last = self._in_progress.last_limited_lane
        lanes = sorted(lanes, key=lambda lane: lane == last.get(lane.pool))
        last[lanes[0].pool] = lanes[0]
        return lanes

    def _claim_lane(self, first_due: dict[str, int], room: int, ahead: int, next_in_memory: int | None) -> list[Claim]:
        """The highest priority goes first. Runs that rank behind one in memory are left until that has had its turn."""
        claims: list[Claim] = []
        by_rank = sorted(first_due, key=lambda text: (-Line.read(text).priority, not Line.read(text).suspect))
        for (priority, suspect), texts in groupby(
            by_rank, lambda text: (Line.read(text).priority, Line.read(text).suspect)
        ):
            until = self._work.now
            if next_in_memory is not None:
                until = min(until, next_in_memory + priority * PRIORITY_STEP + self.highest_offset + _CLOCK_SLACK)
            fronts = {text: first_due[text] for text in texts if first_due[text] <= until}
            places = max(room - len(claims), 0)
            most = room + ahead - len(claims)
            if suspect:
                is_first = not any(Line.read(claim.row.line).suspect for claim in self.claiming.claims)
                most = places = min(places, int(is_first))
            if fronts and most > 0:
                claims += self.claiming.claim(fronts, until, places, most - places)
            if any(self.claiming.reached.get(text) for text in fronts):  # It has more, which all go before the rest.
                ahead = 0
        return claims

    def _room_ahead(self, pool_name: str, first_due: dict[str, int], claimed: int) -> int:
        """While runs are short, a claim for each place that comes free would cost more than the runs themselves."""
        in_progress, pace = self._in_progress, max(len(self.completed), self.pace)
        room = min(in_progress.starts_soon(pool_name, first_due), 2 * LARGEST_BATCH)
        room -= len(in_progress.engine.pools[pool_name].ready)
        return max(min(room, 2 * pace) - claimed, 0)

    def make_runs(self) -> None:
        """They are made while the database is writing, and start once it has committed."""
        offsets = self.offset, self.highest_offset
        self.runs = self._in_progress.new_runs(self.claiming.claims, offsets, self.reading.asked + self._lease)

    # A commit whose reply was lost.

    def is_seen_to_have_committed(self) -> bool:
        """It has committed if a record has its time."""
        is_ours = runs.c.id == self.transaction.witness, runs.c.logged_at == self.reading.now
        with self.transaction.database.read() as connection:
            return connection.scalar(sa.select(runs.c.id).where(*is_ours)) is not None

    def has_let_go_of_its_locks(self) -> bool:
        """Then it is over, and a commit that is still on its way can change nothing."""
        client, id = self.transaction.client, self.transaction.rows.first
        with client.database.claiming() as (connection, _):
            probe = Transaction(client, connection, waits=False)
            return id is not None and (probe.lock_one(id) is not None or probe.is_absent(id))
