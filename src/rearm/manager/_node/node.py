"""This process as one node of a cluster. It is a service of the scheduler, and starts and stops with that."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol
from zlib import crc32

from rearm._engine.core import CLOSED, Engine
from rearm._log import logger
from rearm.manager._db.database import Database
from rearm.manager._definitions import Handlers
from rearm.manager._node.heartbeats import Abilities, NodeRecord
from rearm.manager._node.live_outputs import LiveOutputs
from rearm.manager._node.loop import ClaimLoop
from rearm.manager._node.runs_in_progress import RunsInProgress
from rearm.manager._node.transactions import Transactions
from rearm.manager._node.upkeep import Chore, Upkeep
from rearm.manager._queue.editing import Editor
from rearm.manager._queue.outputs import Output
from rearm.manager._queue.rows import Line
from rearm.manager._queue.transaction import Client
from rearm.manager._schedules.declarations import Declared


class Settings(NamedTuple):
    name: str | None
    poll: int
    lease: int
    keep_runs: int
    max_recoveries: int | None


class NodeDriver(Protocol):
    """What calls the loop and the chores: `threads.py`, unless the scheduler's clock brings its own."""

    def start(self) -> None: ...
    def begin(self) -> None: ...
    def close(self) -> None: ...
    def finish(self, deadline: int) -> None: ...
    def reset(self) -> None: ...
    def problem(self) -> str | None: ...
    def ring(self) -> None:
        """The loop has something to do."""

    def ring_for_chores(self) -> None: ...
    def refresh(self, chore: Chore) -> None:
        """Somebody is about to read what this chore has found."""

    def in_background(self, name: str, fn: Callable[[], None]) -> None: ...


class Node:
    driver: NodeDriver
    heartbeat: Chore
    overdue_watch: Any  # The chore that counts overdue tasks.

    def __init__(self, engine: Engine, callers_database: Database, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self.database, self._callers_database = callers_database.for_node(), callers_database
        self.id = uuid.uuid4().hex
        self.handlers = Handlers()
        self.declared: dict[str, Declared] = {}
        self.pools = frozenset(engine.pools)  # Those in which it claims.
        self.peers: list[NodeRecord] = []  # The live nodes at its last heartbeat.
        self.editor = Editor(self.database, self.stored_name, 2 * settings.poll, engine.report)
        self.outputs = LiveOutputs(self.database, f"{engine.prefix}logs")
        # A body that writes a checkpoint may have SQLite's one lock itself, in a transaction that this can join.
        for_checkpoints = self.database if self.database.dialect.has_row_locks else callers_database
        self.in_progress = RunsInProgress(engine, lambda: self.name, self.handlers, for_checkpoints, self.outputs)
        self.transactions = Transactions(engine, self._client, settings.lease, self.in_progress, self.can_serve)
        self.loop = ClaimLoop(engine, self.database, self.transactions, settings.poll, settings.lease, self.can_serve)
        self.upkeep = Upkeep(engine.time, [])

    @property
    def name(self) -> str:
        return self.settings.name or self.engine.node()[-190:]

    def stored_name(self) -> str:
        return self.database.storable(self.name)[:190]

    def _client(self) -> Client:
        return Client(self.database, self.stored_name(), self.settings.max_recoveries)

    def abilities(self) -> Abilities:
        digests = {id: each.declaration.digest for id, each in list(self.declared.items())}
        pools = [] if self.engine.phase == CLOSED else sorted(self.pools)
        return Abilities(sorted(self.handlers.names()), pools, digests, self.settings.keep_runs)

    def can_serve(self, line_text: str) -> bool:
        if not Line.is_readable(line_text):
            return False
        line = Line.read(line_text)
        declares = not line.declared or line.declared in self.declared
        return line.pool in self.pools and declares and self.handlers.get(line.handler) is not None

    def hear_of_job(self, line: str, due: int) -> None:
        """Every node hears of a new job, and all work out the same one to claim it. The others' polls back that up."""
        able = [peer.id for peer in self.peers if peer.abilities.serve(Line.read(line))] if len(self.peers) > 1 else []
        if self.can_serve(line) and (self.id not in able or self.id == able[crc32(b"%d" % due) % len(able)]):
            self.loop.hear_of_job(line, due)
            self.driver.ring()

    # For the manager and the chores.

    def wake(self) -> None:
        self.loop.wake()
        self.driver.ring()

    def expect_commit(self) -> None:
        self.loop.expect_commit()
        self.driver.ring()

    def hurry(self, chore: Chore) -> None:
        """Have the chore done soon."""
        chore.due_at = 0
        self.driver.ring_for_chores()

    def in_background(self, name: str, fn: Callable[[], None]) -> None:
        self.driver.in_background(name, fn)

    def report_unreadable(self, id: str, error: Exception) -> None:
        self.transactions.announcer.report_unreadable(id, error)

    def output_of(self, run_id: int) -> Output | None:
        return self.outputs.snapshot(run_id)

    def leave(self) -> None:
        self.upkeep.close()
        for database in self.database, self._callers_database:
            database.release()

    # The scheduler's calls.

    def start(self) -> None:
        self.driver.start()

    def begin(self) -> None:
        self.driver.begin()

    def close(self) -> None:
        self.transactions.places.keep({})
        self.heartbeat.due_at = 0  # The other nodes are to know that it claims no more.
        self.driver.close()

    def idle(self) -> bool:
        transactions = self.transactions
        return not (transactions.claiming or transactions.has_open_turns() or self.in_progress.to_give_back)

    def abort(self, pending: object) -> None:
        self.in_progress.abort()

    def finish(self, deadline: int) -> bool:
        self.driver.finish(deadline)
        self.outputs.finish()
        with self.engine.lock:
            names = sorted(claim.row.task_id for claim in self.in_progress.unwritten)
        if names:
            logger().warning("shutdown could not write the results of: %s", ", ".join(map(repr, names)))
        return not names

    def reset(self) -> None:
        self.id, self.peers = uuid.uuid4().hex, []
        self.loop.reset()
        self.transactions.reset()
        self.in_progress.reset()
        self.outputs.reset()
        self.driver.reset()
        for chore in self.upkeep.chores:
            chore.reset()
        for database in self.database, self._callers_database:
            database.after_fork()

    def problem(self) -> str | None:
        problems = self.driver.problem(), self.loop.error, *(chore.problem() for chore in self.upkeep.chores)
        return next(filter(None, problems), None)

    def backlog(self, pool_name: str) -> tuple[int, int] | None:
        return self.loop.backlog(pool_name)

    def overdue(self) -> tuple[int, float] | None:
        self.driver.refresh(self.overdue_watch)
        overdue: tuple[int, float] = self.overdue_watch.overdue()
        return overdue
