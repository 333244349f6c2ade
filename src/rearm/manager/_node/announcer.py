"""Telling listeners and the error handler what a node's transactions have found."""

from __future__ import annotations

import threading
from functools import partial

from rearm._engine.core import Engine
from rearm._log import logger
from rearm._pools.threads import Call
from rearm._run import Outcome
from rearm.manager._node.stored_run import StoredRun
from rearm.manager._node.turn import Turn

_MOST_REMEMBERED = 10_000


class Announcer:
    """Listeners are user code, which must never hold up the thread that renews the leases."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.reset()

    def reset(self) -> None:
        self._reported: dict[tuple[str, str], None] = {}
        self._reporting = threading.Lock()

    def announce_soon(self, turn: Turn, not_retried: list[StoredRun]) -> None:
        """The turn has committed, and the engine's lock is held."""
        transaction, engine = turn.transaction, self._engine
        if transaction.records or transaction.errors or transaction.unreadable or turn.refused or not_retried:
            engine.events.submit(Call(partial(self._announce, turn, not_retried)), engine.time.elapsed())

    def report_unreadable_soon(self, id: str, error: Exception) -> None:
        with self._engine.lock:
            self._engine.events.submit(Call(partial(self.report_unreadable, id, error)), 0)

    def _announce(self, turn: Turn, not_retried: list[StoredRun]) -> None:
        for record, handler in turn.transaction.records:
            if record.outcome is Outcome.LOST:
                logger().warning("a run of task %r was lost: %s", record.name, record.error)
            self._engine.publish(record, handler)
        for failure, id in turn.transaction.errors:
            self._engine.report(failure, id)
        for claim in turn.refused:
            logger().warning("the result of task %r was refused: this node no longer had its lease", claim.row.task_id)
        for run in not_retried:
            run.report_as_last()
        for id, error in turn.transaction.unreadable:
            self.report_unreadable(id, error)

    def report_unreadable(self, id: str, error: Exception) -> None:
        """Once, not each time that the row is met."""
        key = id, str(error)
        with self._reporting:
            if key in self._reported:
                return
            self._reported[key] = None
            if len(self._reported) > _MOST_REMEMBERED:
                del self._reported[next(iter(self._reported))]
        self._engine.report(error, id)
