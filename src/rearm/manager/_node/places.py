"""The stored runs' share of the pools' places, while they wait in the database and not in a pool's line."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rearm._engine.core import CLOSED, Engine
from rearm._pools.line import PRIORITY_STEP, Placeholder
from rearm._time.durations import SECOND

_LONGEST_CLAIM = SECOND // 2  # A free place waits this long for the database, and then goes to a run in memory.


class Lane(NamedTuple):
    """A pool's places go in turn to its two lanes."""

    pool: str
    recurring: bool


def rank(due: int, priority: int) -> int:
    """A run's place in its lane, from the elapsed time at which it fell due."""
    return due - priority * PRIORITY_STEP


class Places:
    """Keeps a placeholder in each lane in which stored runs are due. The engine's lock guards all of it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.on_place: Callable[[], None] = lambda: None
        self.reset()

    def reset(self) -> None:
        self._placeholders: dict[Lane, Placeholder] = {}
        self._is_borrowing = False  # The loop needs no telling of the places that it takes itself.
        self.ticket = 0

    def keep(self, ranks: dict[Lane, int]) -> None:
        """Stand at these ranks, and in no other lane. Places that have been lent are given back."""
        if not ranks and not self._placeholders:
            return
        engine = self._engine
        with engine.lock:
            if self.ticket:
                engine.timer.remove(self)
            old, self._placeholders = self._placeholders, {}
            for lane, placeholder in old.items():
                engine.pools[lane.pool].remove_placeholder(placeholder)
            for lane, first in ranks.items() if engine.phase != CLOSED else ():
                self._placeholders[lane] = Placeholder(first, self._place_was_lent)
                engine.pools[lane.pool].add_placeholder(self._placeholders[lane], recurring=lane.recurring)
            for pool in (engine.pools[lane.pool] for lane in old):
                if pool.ready:
                    pool.wake()

    def borrow(self, ranks: dict[Lane, int], most: int) -> dict[Lane, int]:
        """How many places each lane has now, with the free ones whose turn it is, up to `most` of those."""
        with self._engine.lock:
            self._is_borrowing = True
            if ranks != {lane: placeholder.rank for lane, placeholder in self._placeholders.items()}:
                self._update(ranks)
            for lane in sorted(ranks, key=ranks.__getitem__):
                most -= self._engine.pools[lane.pool].lend(most)
            self._is_borrowing = False
            return {lane: placeholder.places for lane, placeholder in self._placeholders.items()}

    def _update(self, ranks: dict[Lane, int]) -> None:
        """As `keep`, but one that is still first in its lane keeps what it was lent, and so its turn."""
        lent = {lane: placeholder.places for lane, placeholder in self._placeholders.items()}
        self.keep(ranks)
        for lane, placeholder in self._placeholders.items():
            pool = self._engine.pools[lane.pool]
            if lent.get(lane) and pool.ready.lines[lane.recurring].entries[0][2] is placeholder:
                pool.lend_to(placeholder, lent[lane])

    def next_in_memory(self, lane: Lane) -> int | None:
        """The rank of the first run that waits behind the lane's placeholder."""
        with self._engine.lock:
            placeholder = self._placeholders.get(lane)
            line = self._engine.pools[lane.pool].ready.lines[lane.recurring]
            return None if placeholder is None else line.first_rank_after(placeholder.rank)

    def _place_was_lent(self) -> None:
        if not self.ticket:
            self._engine.timer.add(self, self._engine.time.elapsed() + _LONGEST_CLAIM, False)
            if not self._is_borrowing:
                self.on_place()

    def fire(self, due: int) -> None:
        self.keep({})
