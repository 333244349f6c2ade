"""The chore that sends alerts. Each target is sent to in the background, so a slow one holds up nothing else."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial

from rearm._log import logger
from rearm._time.durations import SECOND
from rearm.manager._alerts import routing
from rearm.manager._alerts.outbox import Outbox, Sending
from rearm.manager._alerts.services import NotDelivered
from rearm.manager._alerts.targets import Target
from rearm.manager._errors import OUTAGES
from rearm.manager._node.node import Node
from rearm.manager._node.upkeep import Chore

_LONGEST_GOODBYE = 2.0  # A shutdown waits this many seconds for the sends in progress.
_BETWEEN_CHECKS = 5 * SECOND


class Sender:
    def __init__(self, node: Node, target: Target) -> None:
        self._node, self.target = node, target
        self.outbox = Outbox(node.database, target)
        self.idle, self.stopped = threading.Event(), threading.Event()
        self.idle.set()
        # If the database is away after a send, the result is kept here, so that what was sent is not sent again.
        self.unrecorded: Callable[[], None] | None = None
        self._is_refusing = self._is_broken = False

    def start(self, thread_name: str) -> None:
        self.idle.clear()
        try:
            self._node.in_background(thread_name, self._serve)
        except RuntimeError:  # The process can start no more threads.
            self.idle.set()
            raise

    def _serve(self) -> None:
        try:
            self._record()
            while not self.stopped.is_set() and (sending := self.outbox.take(self._node.id)) is not None:
                self.unrecorded = self._send(sending)
                self._record()
            self._is_broken = False
        except Exception as error:
            if not self._is_broken and not isinstance(error, OUTAGES):
                logger().exception("alerts cannot be sent, and will be tried again")
            self._is_broken = True
        finally:
            self.idle.set()

    def _send(self, sending: Sending) -> Callable[[], None]:
        """Answer the call that records the result."""
        try:
            self.target.send(sending.message)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            # The text of a callable's error may quote its webhook's address, so only the class is stored.
            is_ours = isinstance(error, NotDelivered)
            cause = str(error) if is_ours else type(error).__name__
            if not self._is_refusing:
                text = "the alert target %r did not take an alert, which will be tried again: %s"
                logger().warning(text, self.target.name, cause, exc_info=not is_ours)
            self._is_refusing = True
            return partial(self.outbox.note_refused, sending, self._node.id, cause)
        self._is_refusing = False
        return partial(self.outbox.note_sent, sending, self._node.id)

    def _record(self) -> None:
        if self.unrecorded is not None:
            self.unrecorded()
            self.unrecorded = None


class AlertSending(Chore):
    begins_at_once = True  # A node that keeps crashing may not live that long.

    def __init__(self, node: Node, targets: list[Target]) -> None:
        self._node, self._database, self._targets = node, node.database, targets
        self.interval = min(node.settings.poll, SECOND)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._senders = [Sender(self._node, target) for target in self._targets]
        self._checked_at: int | None = None
        self._problem: str | None = None

    def perform(self) -> bool:
        self._check_targets()
        with self._database.read() as connection:
            has_news = routing.has_unrouted(connection)
        if has_news and routing.route(self._database):
            return True
        for place, (sender, wait) in enumerate(self._waits().items()):
            if wait == 0:
                sender.start(f"alerts-{place}")
        return False

    def next_needed(self) -> int | None:
        with self._database.read() as connection:
            has_news = self._checked_at is None or routing.has_unrouted(connection)
            waits = [0] if has_news else [wait for wait in self._waits().values() if wait is not None]
        return self._database.time.elapsed() + min(waits) if waits else None

    def problem(self) -> str | None:
        return self._problem

    def close(self) -> None:
        for sender in self._senders:
            sender.stopped.set()
        deadline = time.monotonic() + _LONGEST_GOODBYE
        for sender in self._senders:
            if not sender.idle.wait(max(deadline - time.monotonic(), 0)):
                sender.outbox.keep_turn_after_leaving(self._node.id)

    def _check_targets(self) -> None:
        elapsed, is_first = self._database.time.elapsed(), self._checked_at is None
        if self._checked_at is None or elapsed >= self._checked_at + _BETWEEN_CHECKS:
            routing.register(self._database, self._node.id, self._targets, starting=is_first)
            self._checked_at = elapsed

    def _waits(self) -> dict[Sender, int | None]:
        """How long it is until each sender has something to do. It also notes which targets refuse."""
        waits: dict[Sender, int | None] = dict.fromkeys(self._senders)
        with self._database.read() as connection:
            now = self._database.reading(connection, claiming=True).now
            refusals = routing.refusals(connection, now)
            self._problem = next((refusals[each.name] for each in self._targets if each.name in refusals), None)
            for sender in self._senders:
                if sender.idle.is_set():
                    due = now if sender.unrecorded else sender.outbox.next_time(connection, now, self._node.id)
                    waits[sender] = None if due is None else max(due - now, 0)
        return waits
