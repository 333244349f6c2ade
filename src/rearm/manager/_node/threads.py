"""A node's threads: one for the claim loop, one for the chores, and on PostgreSQL one that hears notifications."""

from __future__ import annotations

import threading
from collections.abc import Callable

from rearm._engine.core import CLOSED, RUNNING
from rearm._engine.problem import Problem
from rearm._log import logger
from rearm._time.clocks import real_elapsed, seconds_until
from rearm._time.durations import SECOND
from rearm.manager._db.listener import Listener
from rearm.manager._node.heartbeats import NODE_CHANGED
from rearm.manager._node.node import Node
from rearm.manager._node.upkeep import Chore

_STUCK = 2 * SECOND  # A step that takes longer makes the node unhealthy.
_LONGEST_START = 4  # Seconds for which `start` waits for the first heartbeat and the declarations.


class NodeThreads:
    def __init__(self, node: Node) -> None:
        self._node, self._engine = node, node.engine
        node.in_progress.on_result = node.transactions.places.on_place = self.ring
        node.outputs.has_thread = True
        self.reset()

    def reset(self) -> None:
        self._loop_thread: threading.Thread | None = None
        self._upkeep_thread: threading.Thread | None = None
        self._bell, self._upkeep_bell = threading.Event(), threading.Event()
        self._first_round, self._loop_ended = threading.Event(), threading.Event()
        self._turned = threading.Condition()
        self._busy_since: int | None = None

    def ring(self) -> None:
        if not self._bell.is_set():
            self._bell.set()

    def ring_for_chores(self) -> None:
        self._upkeep_bell.set()

    def refresh(self, chore: Chore) -> None:
        """Its thread keeps it fresh."""

    def in_background(self, name: str, fn: Callable[[], None]) -> None:
        self._spawn(name, fn)

    def start(self) -> None:
        self._start_upkeep()
        self._first_round.wait(_LONGEST_START)

    def begin(self) -> None:
        self._start_upkeep()
        self._loop_thread = self._spawn("manager", self._serve)

    def _start_upkeep(self) -> None:
        if self._upkeep_thread is None:
            self._upkeep_thread = self._spawn("upkeep", self._keep_up)

    def _spawn(self, name: str, target: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=target, name=f"{self._engine.prefix}{name}", daemon=True)
        thread.start()
        return thread

    def close(self) -> None:
        if self._loop_thread is None:
            self._loop_ended.set()
        self.ring()
        self.ring_for_chores()

    def finish(self, deadline: int) -> None:
        """A run that will not stop keeps the threads, and so its lease, for as long as the process lives."""
        with self._turned:
            while self._loop_thread is not None and self._unfinished() and (left := seconds_until(deadline)):
                self._turned.wait(min(left, 0.01))  # Listeners finish with no notification.
        if self._upkeep_thread is None:
            self._node.leave()
        elif not self._node.in_progress.held:  # A call that hangs now has no result left to write.
            self._upkeep_thread.join(seconds_until(min(deadline, real_elapsed() + 2 * _STUCK)))

    def _unfinished(self) -> bool:
        with self._engine.lock:
            return bool(self._node.in_progress.unwritten or self._engine.events.ready or self._engine.events.busy)

    def problem(self) -> str | None:
        since, thread = self._busy_since, self._loop_thread
        if thread is not None and not thread.is_alive() and self._engine.phase == RUNNING:
            return Problem("the claim loop has died", "loop_died")
        if self._node.loop.error is None and since is not None and real_elapsed() - since > _STUCK:
            seconds = (real_elapsed() - since) // SECOND
            return Problem(f"the database has not answered for {seconds} s", "database_silent", seconds=seconds)
        return None

    def _serve(self) -> None:
        loop = self._node.loop
        try:
            while self._is_needed():
                self._busy_since = real_elapsed()
                loop.guarded(loop.step)
                self._busy_since = None
                if loop.keep_places():
                    self.ring()
                with self._turned:
                    self._turned.notify_all()
                if self._is_needed():
                    self._bell.wait(seconds_until(loop.next_step()))
                    self._bell.clear()
            if loop.error is None and self._node.transactions.has_leftovers():
                loop.guarded(loop.write_results)
        finally:
            self._loop_ended.set()
            self._upkeep_bell.set()

    def _is_needed(self) -> bool:
        transactions = self._node.transactions
        return self._engine.phase != CLOSED or bool(transactions.in_progress.held) or transactions.has_open_turns()

    def _keep_up(self) -> None:
        upkeep = self._node.upkeep
        listener, listening = self._listen()
        upkeep.prepare_for_start()
        upkeep.put_off_the_rest()
        self._first_round.set()
        while not self._loop_ended.is_set():
            upkeep.do_what_is_due(closing=self._engine.phase == CLOSED)
            self._upkeep_bell.wait(seconds_until(upkeep.next_round(closing=self._engine.phase == CLOSED)))
            self._upkeep_bell.clear()
        if listener is not None:
            listener.stop()
        self._node.leave()
        for thread in listening, self._loop_thread:
            if thread is not None:
                thread.join()

    def _listen(self) -> tuple[Listener, threading.Thread] | tuple[None, None]:
        if Listener.suits(self._node.database):
            try:
                listener = Listener(self._node.database, self._heard)
                return listener, self._spawn("listener", listener.serve)
            except (OSError, RuntimeError) as error:
                logger().warning("this node cannot listen for notifications, and will only poll: %s", error)
        return None, None

    def _heard(self, message: str) -> None:
        due, is_about_a_job, line = message.partition("/")
        if is_about_a_job:
            self._node.hear_of_job(line, int(due))
        elif message.startswith(NODE_CHANGED):
            if message != NODE_CHANGED + self._node.id:
                self._node.hurry(self._node.heartbeat)
        else:
            self._node.loop.hear_of_change()
            self.ring()
