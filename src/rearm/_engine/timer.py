"""The timer: two heaps, one for each clock, and the thread that sleeps on them."""

from __future__ import annotations

import threading
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Protocol

from rearm._clock import TimeSource
from rearm._durations import SECOND

_TICK = SECOND  # the longest sleep, and so the longest that a step of the wall clock goes unnoticed
_AWAKE = -(1 << 62)


class Timed(Protocol):
    ticket: int  # names its one live heap entry, or is 0

    def fire(self, due: int) -> None:
        """Its time, the elapsed time `due`, has come. The lock is held: be quick, and call no user code."""


Entry = tuple[int, int, Timed]


class Timer:
    """The engine's lock guards all of it, and callers hold that lock.

    Removing an item only voids its ticket. The heaps are rebuilt when half of their entries are void.
    """

    def __init__(self, time: TimeSource, lock: threading.RLock) -> None:
        self._time, self._lock = time, lock
        self._tickets = count(1)
        self.reset()

    def reset(self) -> None:
        """Be as new. A forked child has no timer thread."""
        self.thread: threading.Thread | None = None
        self._on_wall: list[Entry] = []
        self._on_elapsed: list[Entry] = []
        self._void = 0
        self._stopped = False
        self._wake_at = _AWAKE  # the elapsed time until which the thread sleeps
        self._bell = threading.Lock()  # released to wake it
        self._bell.acquire()

    def start(self, name: str) -> None:
        thread = threading.Thread(target=self._serve, name=name, daemon=True)
        thread.start()
        self.thread = thread

    def stop(self) -> None:
        self._stopped = True
        self._ring()

    def add(self, item: Timed, due: int, on_wall: bool) -> None:
        item.ticket = ticket = next(self._tickets)
        if on_wall:
            heappush(self._on_wall, (due, ticket, item))
            due -= self._time.offset
        else:
            heappush(self._on_elapsed, (due, ticket, item))
        if due < self._wake_at:
            self._ring()

    def remove(self, item: Timed) -> None:
        item.ticket = 0
        self._void = void = self._void + 1
        if void > 32 and 2 * void > len(self._on_wall) + len(self._on_elapsed):
            for heap in self._on_wall, self._on_elapsed:
                heap[:] = [entry for entry in heap if entry[2].ticket == entry[1]]
                heapify(heap)
            self._void = 0

    def first(self) -> Entry | None:
        """The live entry that is due first, keyed by elapsed time."""
        heads = []
        for heap, offset in (self._on_wall, self._time.offset), (self._on_elapsed, 0):
            while heap and heap[0][2].ticket != heap[0][1]:
                heappop(heap)
                self._void -= 1
            if heap:
                heads.append((heap[0][0] - offset, *heap[0][1:]))
        return min(heads, default=None)

    def _ring(self) -> None:
        self._wake_at = _AWAKE
        if self._bell.locked():
            self._bell.release()

    def _serve(self) -> None:
        time, lock, bell, on_wall, on_elapsed = self._time, self._lock, self._bell, self._on_wall, self._on_elapsed
        previous = shortest = 0
        while not self._stopped:
            with lock:
                self._wake_at = _AWAKE
                wall, elapsed, offset = time.now(), time.elapsed(), time.offset
                # A frozen wall clock never reaches a slot that is a moment away: back off instead of spinning.
                shortest = min(2 * shortest + 100, _TICK) if wall == previous else 0
                previous, wall = wall, min(wall, elapsed + offset)
                wake_at = elapsed + _TICK
                if on_elapsed:
                    self._fire(on_elapsed, elapsed, 0)
                if on_wall:
                    self._fire(on_wall, wall, offset)
                    if on_wall:
                        wake_at = min(wake_at, elapsed + max(on_wall[0][0] - wall, shortest))
                if on_elapsed and on_elapsed[0][0] < wake_at:
                    wake_at = on_elapsed[0][0]
                self._wake_at = wake_at
            wait = wake_at - time.elapsed()
            if wait > 0:
                bell.acquire(True, wait / SECOND)

    def _fire(self, heap: list[Entry], now: int, offset: int) -> None:
        """Fire what is due, and drop void heads, which are not worth waking for."""
        while heap:
            due, ticket, item = heap[0]
            if item.ticket != ticket:
                heappop(heap)
                self._void -= 1
            elif due <= now:
                heappop(heap)
                item.ticket = 0
                item.fire(due - offset)
            else:
                return
