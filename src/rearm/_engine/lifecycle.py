"""Starting and stopping an engine: by a call, at interpreter exit, and across a fork."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from rearm._clock import real_elapsed, seconds_until
from rearm._durations import SECOND
from rearm._engine.core import CLOSED, NEW, RUNNING, Engine, Later, run_later
from rearm._log import logger
from rearm._run import CURRENT

_GRACE = SECOND // 2  # for interrupted runs to end and be recorded, and for idle threads to exit


class Lifecycle:
    def __init__(self, engine: Engine, shutdown_timeout: int) -> None:
        self._engine, self._timeout = engine, shutdown_timeout
        self._expects_start = not engine.time.inline
        self._renew()
        _all.add(self)

    def _renew(self) -> None:
        self._starting = threading.RLock()
        self._changed = threading.Condition(self._engine.lock)
        self._deadline = 0  # of the shutdown, in real elapsed time
        self._gave_up = False
        self._finisher: threading.Thread | None = None
        self.on_close: Callable[[], object] | None = None

    def watch(self) -> None:
        """There are tasks, or threads: see this scheduler out when the interpreter exits."""
        if self._expects_start or self._engine.phase == RUNNING:
            _watched.add(self)

    def start(self) -> None:
        engine = self._engine
        with self._starting:
            engine.require_open()
            if engine.phase == RUNNING:
                return
            for service in engine.services:
                service.start()
            with engine.lock:
                engine.require_open()
                if engine.time.inline:
                    engine.time.attach(engine)
                else:
                    engine.timer.start(f"{engine.prefix}timer")
                    for pool in engine.all_pools():
                        pool.open()
                engine.phase = RUNNING
                questions = [task.start() for task in list(engine.tasks.values())]
                for service in engine.services:
                    service.begin()
                if not engine.time.inline:
                    self.watch()
                    # Exit hooks run last in, first out: ours must come before those of the libraries that runs use.
                    atexit.unregister(_at_exit)
                    atexit.register(_at_exit)
        for question in questions:
            if question is not None:
                question.perform()

    def shutdown(self, wait: bool, timeout: int | None, interrupt: bool) -> bool:
        engine, later = self._engine, Later()
        with engine.lock:
            started = engine.phase != NEW
            if engine.phase != CLOSED or timeout is not None:
                self._deadline = real_elapsed() + (self._timeout if timeout is None else timeout)
                self._changed.notify_all()
            if engine.phase != CLOSED:
                self._close(later)
            if interrupt or engine.time.inline:
                self._abort(later, interrupt)
        run_later(later)
        if engine.time.inline or not started:
            return self._finish(not engine.active)
        if wait and not self._called_from_within():
            clean = self._drain()
            if clean and self._finisher is not None:
                self._finisher.join(_GRACE / SECOND)
            return clean
        with engine.lock:
            if self._finisher is None:
                self._finisher = threading.Thread(target=self._drain, name=f"{engine.prefix}shutdown", daemon=True)
                with suppress(RuntimeError):  # the interpreter is exiting, and its hook will do the draining
                    self._finisher.start()
            return self._idle()

    def _close(self, later: Later) -> None:
        engine = self._engine
        started, engine.phase = engine.phase == RUNNING, CLOSED
        engine.time.now()
        for service in engine.services:
            service.close()
        for pool in engine.all_pools():
            pool.on_idle = self._changed.notify_all
        # Those already queued go first, and in their order, as closing a task puts it at the back of the queue.
        queued = [item for pool in engine.pools.values() for item in pool.ready]
        order = {item: place for place, item in enumerate(queued)}
        for task in sorted(engine.tasks.values(), key=lambda task: order.get(task, len(order))):
            task.close(started, later)
        if self.on_close is not None:
            self.on_close()

    def _abort(self, later: Later, interrupt: bool) -> None:
        engine = self._engine
        for task in list(engine.tasks.values()):
            task.abort(later)
        for service in engine.services:
            service.abort(later)
        if interrupt:
            for run in list(engine.active):
                run.interrupt()

    def _idle(self) -> bool:
        engine = self._engine
        return not any(pool.busy or pool.ready for pool in engine.all_pools()) and all(
            service.idle() for service in engine.services
        )

    def _wait(self, deadline: Callable[[], int]) -> bool:
        with self._changed:
            while not self._idle() and (left := seconds_until(deadline())):
                self._changed.wait(min(left, 0.05))  # a cancel or a service may end the wait without a notification
            return self._idle()

    def _drain(self) -> bool:
        """Any number of threads may be here at once."""
        engine, later = self._engine, Later()
        if self._wait(lambda: self._deadline):
            return self._finish(True) and not self._gave_up
        with engine.lock:
            names = sorted({run.name for run in engine.active})
            first, self._gave_up = not self._gave_up, True
            self._abort(later, True)
        if first:
            logger().warning("shutdown passed its deadline; interrupting: %s", ", ".join(map(repr, names)) or "nothing")
            run_later(later)
            grace = real_elapsed() + _GRACE
            self._wait(lambda: grace)
        self._finish(False)
        return False

    def _finish(self, idle: bool) -> bool:
        engine = self._engine
        deadline = max(self._deadline, real_elapsed() + _GRACE)
        stored = [service.finish(deadline) for service in engine.services]
        with engine.lock:
            engine.timer.stop()
            threads = [engine.timer.thread]
            for pool in engine.all_pools():
                pool.close()
                if not pool.busy:
                    threads += pool.threads
            nothing_running = not engine.active
        for pool in engine.pools.values():
            if pool.runner is not None:
                pool.runner.close()
        if nothing_running:
            threads.append(engine.loop.close())
        deadline = max(deadline, real_elapsed() + _GRACE)
        for thread in threads:
            if thread is not None:
                thread.join(seconds_until(deadline))
        _watched.discard(self)
        return idle and all(stored)

    def _called_from_within(self) -> bool:
        """A body, listener or callback that waited for the shutdown would be waiting for itself."""
        engine, thread = self._engine, threading.current_thread()
        with engine.lock:
            return (
                CURRENT.get() in engine.active
                or thread in (engine.loop.thread, self._finisher)
                or any(thread in pool.threads for pool in engine.all_pools())
            )

    def _exit(self) -> None:
        engine = self._engine
        if engine.phase != NEW:
            self.shutdown(True, None, False)
        elif engine.tasks and self._expects_start and not _is_worker_process():
            logger().warning(
                "a scheduler was never started, so its %d task(s) never ran: call start() or use `with scheduler:`",
                len(engine.tasks),
            )

    def _in_child(self) -> None:
        engine = self._engine
        self._renew()
        _watched.discard(self)
        for service in engine.services:
            service.reset()
        if engine.phase == NEW:
            return
        if engine.phase == RUNNING:
            engine.phase = NEW
        engine.timer.reset()
        engine.loop.reset()
        engine.active.clear()
        engine.leaving.clear()
        for pool in engine.all_pools():
            pool.reset()
            if pool.runner is not None:
                pool.runner.reset()
        for task in list(engine.tasks.values()):
            task.reset()


_all: weakref.WeakSet[Lifecycle] = weakref.WeakSet()
_watched: set[Lifecycle] = set()
_forking = threading.local()


def _at_exit() -> None:
    for lifecycle in list(_watched):
        lifecycle._exit()


def _is_worker_process() -> bool:
    """A spawned worker imports the application's modules, and their schedulers, only to reach one function."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _before_fork() -> None:
    # Holding each lock means that the child never sees a transition half made. One order keeps two forks apart.
    _forking.held = sorted((each for each in list(_all) if not each._engine.time.inline), key=id)
    for lifecycle in _forking.held:
        lifecycle._engine.lock.acquire()


def _after_fork(in_child: bool) -> None:
    for lifecycle in _forking.__dict__.pop("held", ()):
        lifecycle._expects_start = False  # starting it may well be left to one side of the fork
        if in_child:
            lifecycle._in_child()
            lifecycle._engine.lock._at_fork_reinit()
        else:
            lifecycle._engine.lock.release()


atexit.register(_at_exit)
if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
