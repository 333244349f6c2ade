"""The chores of every node: its heartbeat, its declarations, re-arming, the sweep and pruning."""

from __future__ import annotations

import threading
from importlib.metadata import version

from rearm._time.durations import SECOND
from rearm.manager._errors import DatabaseUnavailableError
from rearm.manager._node import heartbeats
from rearm.manager._node.node import Node
from rearm.manager._node.upkeep import Chore
from rearm.manager._queue import pruning
from rearm.manager._queue.editing import editing
from rearm.manager._queue.wake_ups import Sweep
from rearm.manager._schedules import calendars, declarations


class Heartbeat(Chore):
    precedes_the_start = True
    lasts_until_the_end = True

    def __init__(self, node: Node) -> None:
        self._node, self._version = node, version("rearm")
        self.interval = node.settings.lease // 3
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._told: heartbeats.Abilities | None = None

    def perform(self) -> bool:
        node, abilities = self._node, self._node.abilities()
        name, lease, is_news = node.stored_name(), node.settings.lease, abilities != self._told
        node.peers = heartbeats.beat(node.database, node.id, name, self._version, lease, abilities, is_news=is_news)
        self._told = abilities
        if not (is_news or node.in_progress.held):  # A node that has news is about to claim.
            node.database.release_spare_connections()
        return False

    def next_needed(self) -> int | None:
        return None if self._told == self._node.abilities() else 0

    def close(self) -> None:
        if self._told is not None:
            heartbeats.leave(self._node.database, self._node.id)
            self._told = None


class Declaring(Chore):
    """It goes on looking, so that a rollback takes effect once the last node of the newer deployment has gone."""

    precedes_the_start = True

    def __init__(self, node: Node) -> None:
        self._node = node
        self.interval = min(node.settings.poll, node.settings.lease // 3)
        self._waiting = False
        self._lock = threading.Lock()

    def reset(self) -> None:
        super().reset()
        self._lock = threading.Lock()

    def perform(self) -> bool:
        with self._lock:
            # A follower can be written only after the task that it follows.
            for declared in declarations.leaders_first(self._to_write()):
                try:
                    declarations.write(self._node.editor, declared)
                except DatabaseUnavailableError:
                    raise
                except Exception as error:  # For one, it may name a calendar that has not been saved yet.
                    self._node.report_unreadable(declared.declaration.id, error)
                self._node.wake()
        return False

    def next_needed(self) -> int | None:
        unwritten = self._to_write()
        was_waiting, self._waiting = self._waiting, bool(unwritten)
        if not unwritten:
            return None
        return self.due_at if was_waiting else 0

    def _to_write(self) -> list[declarations.Declared]:
        declared = list(self._node.declared.values())
        return declarations.to_write(self._node.database, declared) if declared else []


class Rearming(Chore):
    """Finishes what `save_calendar` could not: the tasks that were locked, or left when its process died."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.interval = min(node.settings.lease // 3, 10 * SECOND)

    def perform(self) -> bool:
        more = calendars.rearm_some(self._node.editor)
        if more:
            self._node.wake()
        return more


class Sweeping(Chore):
    """Mends lost wake-ups. A round takes short steps with pauses between them, however many rows are blocked."""

    def __init__(self, node: Node) -> None:
        self._node, self._sweep = node, Sweep()
        self.interval = min(node.settings.lease // 6, 5 * SECOND)

    def perform(self) -> bool:
        with self._node.database.read() as connection:
            if not Sweep.has_blocked_rows(connection):
                return False
        with editing(self._node.editor, waits=False) as transaction:
            more = self._sweep.step(transaction)
        if transaction.ready_lines:
            self._node.wake()
        if more:
            self.due_at = self._node.engine.time.elapsed() + min(self.interval, SECOND // 4)
        return False


class Pruning(Chore):
    def __init__(self, node: Node) -> None:
        self._node, self._keep = node, node.settings.keep_runs
        self.interval = max(min(self._keep // 2, 60 * SECOND), SECOND // 10)
        self._next_time = 0  # No record or job is old enough to go before this elapsed time.
        self._last_time = 0

    def perform(self) -> bool:
        time = self._node.engine.time
        if time.elapsed() < min(self._next_time, self._last_time + 3_600 * SECOND):  # Dead nodes go sooner.
            return False
        self._last_time = time.elapsed()
        with editing(self._node.editor, waits=False) as transaction:
            keep = heartbeats.longest_keep(transaction.connection, transaction.now, self._keep)
            one_round = pruning.Pruning(transaction, keep)
            one_round.prune()
        self._next_time = 0 if one_round.has_more else time.elapsed() + one_round.next_time - transaction.now
        return one_round.has_more

    def next_needed(self) -> int | None:
        return max(self._next_time, self.due_at)
