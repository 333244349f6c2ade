"""The claim loop: when a node takes its turns. It is a service of the scheduler, and starts and stops with it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rearm._clock import real_elapsed, seconds_until
from rearm._durations import SECOND
from rearm._engine.core import CLOSED, RUNNING, Later
from rearm._log import logger
from rearm.manager._claims import first_due, first_expiry
from rearm.manager._errors import DatabaseUnavailableError, StoredDataError
from rearm.manager._node import NEVER, Node
from rearm.manager._pruning import oldest_record, prune

_STUCK = 2 * SECOND  # a turn that takes longer makes the node unhealthy
_FIRST_PAUSE, _LONGEST_PAUSE = 1_000, 100_000  # while what is due is locked by others, or has no room here
_COMMIT_TIME = SECOND // 2


class Outlook(NamedTuple):
    """What is coming, in elapsed time."""

    due: dict[str, int]  # by pool
    expiry: int
    pruning: int


class ClaimLoop:
    """Its thread runs no user code, so that no task or listener can keep a lease from being renewed."""

    def __init__(self, node: Node, poll: int, keep: int, declare: Callable[[], None]) -> None:
        self._node, self._engine, self._database = node, node.engine, node.database
        self._poll, self._keep, self._declare = poll, keep, declare
        self._time = node.engine.time
        node.on_result = self._write_now if self._time.inline else self._ring
        self._renew()

    def _renew(self) -> None:
        self._thread: threading.Thread | None = None
        self._bell, self._turned = threading.Event(), threading.Condition()
        self._error: str | None = None
        self._busy_since: int | None = None
        self._look_at = self._watch_at = self._prune_at = self._brisk_until = self._not_before = 0  # elapsed times
        self._pause = 0
        self._outlook = Outlook({}, NEVER, NEVER)

    def wake(self) -> None:
        """Something has changed: look again now."""
        self._look_at = self._not_before = 0
        self._ring()

    def expect_commit(self) -> None:
        """A caller's transaction with an edit in it is about to commit."""
        self._brisk_until = self._time.elapsed() + _COMMIT_TIME
        self.wake()

    def _ring(self) -> None:
        if not self._bell.is_set():
            self._bell.set()

    # The scheduler's calls.

    def start(self) -> None:
        with suppress(DatabaseUnavailableError):  # the loop keeps trying
            self._declare()

    def begin(self) -> None:
        if not self._time.inline:
            self._thread = threading.Thread(target=self._serve, name=f"{self._engine.prefix}manager", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._ring()

    def idle(self) -> bool:
        return not self._node.claiming

    def abort(self, later: Later) -> None:
        self._node.abort()

    def finish(self, deadline: int) -> bool:
        """A run that will not stop keeps the thread, and so its lease, for as long as the process lives."""
        node = self._node
        if self._thread is None:
            self._write_now()
            self._database.release()
        else:
            with self._turned:
                while node.unwritten and (left := seconds_until(deadline)):
                    self._turned.wait(left)
            if not node.held:
                self._thread.join(seconds_until(deadline))
        with self._engine.lock:
            names = sorted(run.name for run in node.unwritten)
        if names:
            logger().warning("shutdown could not write the results of: %s", ", ".join(map(repr, names)))
        return not names

    def reset(self) -> None:
        self._renew()
        self._node.reset()
        self._database.after_fork()

    def problem(self) -> str | None:
        since = self._busy_since
        if self._thread is not None and not self._thread.is_alive() and self._engine.phase == RUNNING:
            return "the claim loop has died"
        if self._error is None and since is not None and real_elapsed() - since > _STUCK:
            return f"the database has not answered for {(real_elapsed() - since) // SECOND} s"
        return self._error

    # On a thread.

    def _serve(self) -> None:
        while self._needed():
            self._busy_since = real_elapsed()
            self._guarded(self._turn)
            self._busy_since = None
            with self._turned:
                self._turned.notify_all()
            if self._needed():
                self._bell.wait(seconds_until(self._next_turn()))
                self._bell.clear()
        self._database.release()

    def _needed(self) -> bool:
        return self._engine.phase != CLOSED or bool(self._node.held)

    def _next_turn(self) -> int:
        node, now = self._node, self._time.elapsed()
        if self._error is not None:
            return self._not_before
        times = [self._look_at, self._prune_at, max(self._outlook.expiry, node.reap_from), node.renew_at]
        times += [now] if node.unwritten or node.timeouts else []
        times += [self._watch_at] if node.held else []
        if self._engine.phase != CLOSED:
            times += self._outlook.due.values()
        return max(min(times), self._not_before)

    # On a manual clock, which goes straight to whatever is due next.

    def next_due(self) -> int | None:
        if self._engine.phase != RUNNING:
            return None
        if self._error is None:
            self._guarded(lambda: self._look(NEVER // 2))
        if self._error is not None or self._node.unwritten:
            return self._not_before
        outlook = self._outlook
        due = min(
            *outlook.due.values(),
            NEVER,
            max(outlook.expiry, self._node.reap_from),
            max(outlook.pruning, self._prune_at),
        )
        return None if due >= NEVER // 2 else max(due, self._not_before)

    def step(self) -> None:
        self._look_at = NEVER if self._error is None else 0  # `next_due` has just looked
        self._guarded(self._turn)

    def _write_now(self) -> None:
        if self._node.unwritten or self._node.timeouts:
            self._guarded(lambda: self._node.work([], reap=False))

    # Either way.

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            expected = isinstance(error, (DatabaseUnavailableError, StoredDataError))
            if self._error is None:
                logger().error("stored tasks are on hold; trying again: %s", error, exc_info=not expected)
            self._error = str(error) if expected else f"the claim loop fails with {type(error).__name__}"
            self._look_at, self._not_before = 0, self._time.elapsed() + min(self._poll, SECOND)
            self._node.after_outage()
        else:
            if self._error is not None:
                logger().warning("stored tasks are running again")
            self._error = None

    def _turn(self) -> None:
        node, elapsed = self._node, self._time.elapsed
        if self._error is not None:
            node.after_outage()
        if elapsed() >= self._watch_at:
            self._watch_at = elapsed() + self._poll
            node.watch()
        if elapsed() >= self._look_at:
            self._look_at = elapsed() + (min(self._poll, 20_000) if elapsed() < self._brisk_until else self._poll)
            if self._engine.phase != CLOSED:
                self._declare()
            self._look(2 * self._poll)
        self._act()
        if elapsed() >= self._prune_at:
            more = self._engine.phase != CLOSED and prune(self._database, self._keep, node.lease)
            self._prune_at = elapsed() + (0 if more else max(min(self._keep // 2, 60 * SECOND), SECOND // 10))

    def _look(self, ahead: int) -> None:
        """A read by index, which takes no lock. Only what it finds due leads to a write."""
        handlers = list(self._node.handlers)
        with self._database.read() as connection:
            now = self._database.now(connection)
            offset = now - self._time.elapsed()
            due = {pool: first_due(connection, pool, handlers, now + ahead) for pool in self._engine.pools}
            expiry = first_expiry(connection, handlers, now + ahead)
            oldest = oldest_record(connection) if self._time.inline else None
        self._outlook = Outlook(
            {pool: time - offset for pool, time in due.items() if time is not None},
            NEVER if expiry is None else expiry - offset,
            NEVER if oldest is None else oldest + self._keep - offset,
        )

    def _act(self) -> None:
        node, now, outlook = self._node, self._time.elapsed(), self._outlook
        due = sorted((pool for pool, time in outlook.due.items() if time <= now), key=outlook.due.__getitem__)
        reap = max(outlook.expiry, node.reap_from) <= now
        results = bool(node.unwritten or node.timeouts)
        progress = False
        if results or reap or now >= node.renew_at or any(node.room(pool) > 0 for pool in due):
            progress = node.work(due[:1] if self._time.inline else due, reap=reap)
            self._look_at = 0  # the outlook is out of date
        if progress or not (results or reap or due):
            self._pause = self._not_before = 0
        else:
            self._pause = (
                self._poll if self._time.inline else min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE, self._poll)
            )
            self._not_before = self._time.elapsed() + self._pause
