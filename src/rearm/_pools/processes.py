"""Worker processes that can be killed one at a time."""

from __future__ import annotations

import multiprocessing
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from rearm._errors import SchedulerError, missing_extra
from rearm._pools.remote import Runner, Stoppable
from rearm._run import describe

try:
    import pebble
except ImportError as error:
    raise missing_extra("ProcessPool", "process") from error


class WorkerError(SchedulerError):
    """A worker process died, or gave an answer that cannot be read here."""


class RemoteTraceback(Exception):
    """The traceback of an error as its own process saw it."""


class ProcessRunner(Runner):
    """Each thread of the pool has a Pebble pool of one process.

    Pebble reports a cancelled task at once and kills its process later. Stopping and joining a pool of one tells us
    when the process is really gone, so the task's next run cannot overlap it.
    """

    pickles = True

    def __init__(self, size: int) -> None:
        self.size = size
        self.reset()

    def reset(self) -> None:
        self._idle: dict[int, pebble.ProcessPool] = {}  # by thread; whoever pops a worker has it to itself
        self._closed = False

    def prepare(self) -> None:
        if threading.get_ident() in self._idle:
            with suppress(WorkerError):  # it may have been killed while idle, which is no run's fault
                self._use(_ready, None)
        if threading.get_ident() not in self._idle:
            self._use(_ready, None)

    def call(self, run: Stoppable, fn: Callable[[], object]) -> object:
        return self._use(fn, run)

    def close(self) -> None:
        self._closed = True
        for thread in list(self._idle):
            if (worker := self._idle.pop(thread, None)) is not None:
                _kill(worker)

    def _use(self, fn: Callable[[], object], run: Stoppable | None) -> object:
        request = pickle.dumps(fn)
        # Forking a process that has threads can leave the child with a lock that nobody will release.
        worker = self._idle.pop(threading.get_ident(), None) or pebble.ProcessPool(
            1, context=multiprocessing.get_context("spawn")
        )
        try:
            reply = _exchange(worker, request, run)
        except BaseException:
            _kill(worker)
            raise
        self._idle[threading.get_ident()] = worker
        if self._closed:
            self.close()
        return _unpack(*reply)


def _exchange(worker: pebble.ProcessPool, request: bytes, run: Stoppable | None) -> tuple[bytes, str | None]:
    woken = threading.Event()
    try:
        future: Future[tuple[bytes, str | None]] = worker.schedule(_serve, [request])
        future.add_done_callback(lambda _: woken.set())
        if run is not None:
            run.on_stop(woken.set)
        woken.wait()
        if future.done():
            return future.result()
    except Exception as error:
        raise WorkerError(f"the worker process died: {error} (exit code {getattr(error, 'exitcode', None)})") from error
    assert run is not None
    run.check()
    raise AssertionError("woken by neither an answer nor an interruption")


def _kill(worker: pebble.ProcessPool) -> None:
    worker.stop()  # type: ignore[no-untyped-call]
    worker.join()


def _ready() -> None:
    pass


def _serve(request: bytes) -> tuple[bytes, str | None]:
    """In the worker. We do the pickling, so that what will not pickle fails its run, not Pebble's channel."""
    try:
        return pickle.dumps(pickle.loads(request)()), None
    except BaseException as error:
        try:
            return pickle.dumps(error), describe(error)
        except Exception:
            return b"", describe(error)


def _unpack(payload: bytes, traceback: str | None) -> object:
    if traceback is None:
        return pickle.loads(payload)
    try:
        error = pickle.loads(payload)
    except Exception:
        error = WorkerError(f"the body raised an error that cannot be pickled: {traceback.splitlines()[-1]}")
    raise error from RemoteTraceback(f"\n{traceback}")
