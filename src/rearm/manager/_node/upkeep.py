"""A node's chores: what it does now and then, beside claiming. One that fails holds up neither the others nor a run."""

from __future__ import annotations

from abc import ABC, abstractmethod

from rearm._log import logger
from rearm._time.clocks import TimeSource
from rearm._time.durations import SECOND
from rearm.manager._errors import OUTAGES

NEVER = 1 << 62


class Chore(ABC):
    """Its times are elapsed times."""

    interval: int
    precedes_the_start = False  # The scheduler's `start` waits for it, within limits.
    begins_at_once = False  # Other chores let a node that has just started see to the runs that are due first.
    lasts_until_the_end = False  # It goes on during a shutdown, for as long as the node holds a run.
    due_at = 0
    failed = False

    @abstractmethod
    def perform(self) -> bool:
        """Do a short piece of work, and answer whether there is more to do at once."""

    def next_needed(self) -> int | None:
        """When it next has work, for a driver that does not poll. With None it is done when the node acts anyway."""
        return None

    def problem(self) -> str | None:
        """What the scheduler's health should say."""
        return None

    def close(self) -> None:  # noqa: B027
        """The node has stopped."""

    def reset(self) -> None:
        """Be as new, in a forked child."""
        self.due_at, self.failed = 0, False


class Upkeep:
    def __init__(self, time: TimeSource, chores: list[Chore]) -> None:
        self._time, self.chores = time, chores

    def next_round(self, *, closing: bool) -> int:
        return min((chore.due_at for chore in self._chores(closing)), default=NEVER)

    def prepare_for_start(self) -> None:
        for chore in self.chores:
            if chore.precedes_the_start:
                self.perform(chore)

    def put_off_the_rest(self) -> None:
        """This is for a driver that does chores beside the claims, and not between them."""
        for chore in self.chores:
            if not (chore.precedes_the_start or chore.begins_at_once):
                chore.due_at = self._time.elapsed() + min(chore.interval, SECOND)

    def do_what_is_due(self, *, closing: bool = False) -> None:
        for chore in self._chores(closing):
            if chore.due_at <= self._time.elapsed():
                self.perform(chore)

    def first_needed(self, *, only_for_the_start: bool) -> tuple[int, Chore] | None:
        needed = []
        for chore in (chore for chore in self.chores if chore.precedes_the_start or not only_for_the_start):
            try:
                time = chore.due_at if chore.failed else chore.next_needed()
            except Exception:  # Performing it reports the error.
                time = self._time.elapsed()
            if time is not None:
                needed.append((time, chore))
        return min(needed, key=lambda each: each[0], default=None)

    def perform(self, chore: Chore) -> None:
        began = self._time.elapsed()
        chore.due_at = began + chore.interval  # This comes first, so that whoever brings it forward is not overruled.
        try:
            if chore.perform():
                chore.due_at = began
            chore.failed = False
        except Exception as error:
            if not chore.failed and not isinstance(error, OUTAGES):
                logger().exception("%s failed, and will be tried again", type(chore).__name__)
            chore.failed = True
            chore.due_at = self._time.elapsed() + min(chore.interval, SECOND)

    def close(self) -> None:
        """The heartbeat is the first chore and so closes last: the others may still need the node to be listed."""
        for chore in reversed(self.chores):
            try:
                chore.close()
            except Exception as error:
                logger().warning("%s could not finish: %s", type(chore).__name__, error)

    def _chores(self, closing: bool) -> list[Chore]:
        return [chore for chore in self.chores if chore.lasts_until_the_end or not closing]
