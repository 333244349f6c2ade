"""An outside `concurrent.futures.Executor` as a pool. It is used, never shut down."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

from rearm._pools.remote import Runner, Stoppable

MOST_IN_FLIGHT = 1_000


class ExecutorRunner(Runner):
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.in_process = isinstance(executor, ThreadPoolExecutor)
        self.pickles = isinstance(executor, ProcessPoolExecutor)
        # Where the size is known, runs wait in our queue: there they can be withdrawn, and no timeout is counting.
        self.size = getattr(executor, "_max_workers", MOST_IN_FLIGHT)

    def call(self, run: Stoppable, fn: Callable[[], object]) -> object:
        future = self._executor.submit(_call, fn)
        # Dask's cancel() answers True while the body goes on, so only the standard library's is believed.
        if self.in_process or self.pickles:
            woken = threading.Event()
            future.add_done_callback(lambda _: woken.set())
            run.on_stop(woken.set)
            woken.wait()
            if future.cancel():
                run.check()
        return future.result()


def _call(fn: Callable[[], object]) -> object:
    """An executor gets a plain function and no keywords, some of which Dask would take as its own."""
    return fn()
