"""A bounded pool: a queue, a number of slots, and as few threads as the work needs."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from time import sleep
from typing import TYPE_CHECKING, Protocol

from rearm._log import logger

if TYPE_CHECKING:
    from rearm._pools.remote import Runner

_TIMES_TO_GIVE_WAY = 50


class Work(Protocol):
    def perform(self) -> bool:
        """Do the work, with no lock held. Answer False to keep the slot until `Pool.resume`."""

    def may_block(self) -> bool: ...


class Ready(Protocol):
    def take(self) -> Work:
        """Become work. The lock is held, so nothing can withdraw it halfway."""


class Call:
    """A plain function as work."""

    __slots__ = ("_fn",)

    def __init__(self, fn: Callable[[], object]) -> None:
        self._fn = fn

    def take(self) -> Work:
        return self

    def perform(self) -> bool:
        self._fn()
        return True

    def may_block(self) -> bool:
        return True


def wait_for(lock: threading.RLock) -> None:
    """Take a lock that was found held, most likely by a thread that lost the GIL in the middle of its turn.

    A thread that blocks on the lock gets it without the GIL, so the next thread to want it blocks too, and so on for
    as long as the work lasts: a burst then runs at a third of its speed. Giving way to the holder avoids that.
    """
    for _ in range(_TIMES_TO_GIVE_WAY):
        sleep(1e-6)
        if lock.acquire(False):
            return
    lock.acquire()


class Pool:
    """The engine's lock guards all of it, and callers hold that lock unless a method says otherwise.

    Workers are woken one at a time, each by the one before, so a burst of short runs is not a fight for the GIL.
    They are daemons, so a hung body cannot hold the process. An inline pool has none: a test drains it.
    """

    def __init__(
        self, prefix: str, size: int, lock: threading.RLock, *, inline: bool, runner: Runner | None = None
    ) -> None:
        self.size = size
        self.runner = None if inline else runner  # sends bodies elsewhere; the pool's threads then wait for them
        self.pickles = runner is not None and runner.pickles
        self._prefix, self._lock, self._inline = prefix, lock, inline
        self.reset()

    def reset(self) -> None:
        """Be as new. A forked child has none of the threads."""
        self.ready: OrderedDict[Ready, int] = OrderedDict()  # with the elapsed time at which each was due
        self.busy = 0
        self.threads: list[threading.Thread] = []
        self.on_idle: Callable[[], None] | None = None
        self._sleepers: list[threading.Lock] = []
        self._waking = self._inline
        self._closed = self._warned = False

    def open(self) -> None:
        """Start the first worker now: Python 3.12 starts no thread once the interpreter is exiting."""
        if not self._waking:
            self._wake()

    def submit(self, item: Ready, due: int) -> None:
        self.ready[item] = due
        if not self._waking:
            self._wake()

    def resume(self, rest: Callable[[], object], now: int) -> None:
        """Hand a kept slot to the rest of its work, which goes first. The lock need not be held."""
        item = Call(rest)
        with self._lock:
            self.busy -= 1
            self.submit(item, now)
            self.ready.move_to_end(item, last=False)

    def close(self) -> None:
        """Let each worker end once the queue is empty."""
        self._closed = True
        while self._sleepers:
            self._sleepers.pop().release()

    def drain(self) -> None:
        """Do the queued work in the calling thread, which does not hold the lock."""
        while True:
            with self._lock:
                if not self.ready:
                    return
                work = self.ready.popitem(last=False)[0].take()
                self.busy += 1
            try:
                work.perform()
            finally:
                with self._lock:
                    self.busy -= 1

    def _wake(self) -> None:
        if self.busy >= self.size:
            return
        if self._sleepers:
            self._waking = True
            self._sleepers.pop().release()
        elif len(self.threads) < self.size or self._closed:
            thread = threading.Thread(target=self._serve, name=f"{self._prefix}{len(self.threads) + 1}", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                if not self._warned:
                    self._warned = True
                    logger().warning("thread %r could not start, so runs may be late: %s", thread.name, error)
            else:
                self._waking, self._warned = True, False
                self.threads.append(thread)

    def _serve(self) -> None:
        lock, ready, bell = self._lock, self.ready, threading.Lock()
        bell.acquire()
        woken, slot_done = True, False
        while ready is self.ready:  # a body that forks and returns finds that the child's pool is not its own
            work = None
            if not lock.acquire(False):
                wait_for(lock)
            try:
                if woken:
                    self._waking = woken = False
                if slot_done:
                    self.busy -= 1
                if ready and self.busy < self.size:
                    work = ready.popitem(False)[0].take()
                    self.busy += 1
                    if ready and not self._waking and (self._sleepers or self._wants_thread(work)):
                        self._wake()
                else:
                    if self.on_idle is not None:
                        self.on_idle()
                    if self._closed:
                        return
                    self._sleepers.append(bell)
            finally:
                lock.release()
            if work is None:
                bell.acquire()
                woken, slot_done = True, False
                continue
            try:
                slot_done = work.perform()
            except BaseException:
                slot_done = True
                logger().exception("a worker of the scheduler failed")

    def _wants_thread(self, work: Work) -> bool:
        return len(self.threads) < self.size and work.may_block()
