"""A node's chores for alerts and for overdue work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from rearm._log import logger
from rearm._time.durations import DAY, SECOND
from rearm.manager._alerts import routing, watch
from rearm.manager._alerts.sending import AlertSending
from rearm.manager._alerts.tables import deliveries, raised, targets, troubles
from rearm.manager._alerts.targets import Target
from rearm.manager._alerts.troubles import TASK_EXISTS
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._monitoring.overdue import Waits, blame_locks
from rearm.manager._node import heartbeats
from rearm.manager._node.node import Node
from rearm.manager._node.upkeep import Chore


def chores_for(node: Node, own_targets: list[Target]) -> list[Chore]:
    """The first is the one that the metrics ask."""
    chores: list[Chore] = [OverdueWarnings(node), AlertPruning(node)]
    if own_targets:
        database = node.database
        kinds = watch.Overdue, watch.BacklogCleared, watch.Stale, watch.Settled, watch.NodeLost
        chores += [
            AlertSending(node, own_targets),
            AlertWatch(node, [rule(database) for rule in kinds], min(node.settings.lease // 3, 5 * SECOND)),
            AlertWatch(node, [watch.CalendarEnds(database), watch.OutOfSlots(database)], 600 * SECOND),
        ]
    return chores


class OverdueWarnings(Chore):
    """Logs overdue tasks, once for each handler and cause, and remembers them for the metrics."""

    def __init__(self, node: Node) -> None:
        self._database = node.database
        self.interval = min(node.settings.lease // 3, 10 * SECOND)
        self._warned: set[tuple[str, str]] = set()
        self._count, self._oldest_since = 0, 0
        self._is_first_look = True

    def perform(self) -> bool:
        with self._database.read() as connection:
            now = self._database.reading(connection, claiming=True).now
            groups = Waits(connection, now).groups()
        waited = now - min((group.tasks[0].since for group in groups), default=now)
        self._count, self._oldest_since = (
            sum(len(group.tasks) for group in groups),
            self._database.time.elapsed() - waited,
        )
        news = [group for group in groups if (group.handler, group.cause) not in self._warned]
        if self._is_first_look:  # What fell due before this node started only seems to wait for a pool.
            news = [group for group in news if group.cause != "pool_full"]
        self._is_first_look = False
        self._warned.update((group.handler, group.cause) for group in news)
        for group in blame_locks(self._database, news):
            logger().warning("%s", group.problem())
        return False

    def overdue(self) -> tuple[int, float]:
        """The count, and the oldest's age in seconds."""
        age = (self._database.time.elapsed() - self._oldest_since) / SECOND
        return self._count, age if self._count else 0.0


class AlertWatch(Chore):
    def __init__(self, node: Node, rules: Sequence[watch.Rule[Any]], interval: int) -> None:
        self._database, self._rules, self.interval = node.database, rules, interval
        self._is_stuck = False

    def perform(self) -> bool:
        found, _ = self._look()
        for rule, due in found.items():
            explained = rule.explain(due)
            with self._database.claiming() as (connection, reading):
                if _has_the_turn(connection):
                    rule.tell(connection, reading.now, explained)
        self._is_stuck = bool(found) and self._look()[0] == found  # Someone holds a lock that it needs.
        return bool(found) and not self._is_stuck

    def next_needed(self) -> int | None:
        found, wait = self._look()
        if found:
            return self.due_at if self._is_stuck else self._database.time.elapsed()
        return None if wait is None else self._database.time.elapsed() + wait

    def _look(self) -> tuple[dict[watch.Rule[Any], list[Any]], int | None]:
        """What each rule finds, and how long it is until one may find more."""
        with self._database.read() as connection:
            now = self._database.reading(connection, claiming=True).now
            findings = {rule: rule.find(connection, now) for rule in self._rules}
        waits = [each.next_time - now for each in findings.values() if each.next_time is not None]
        return {rule: each.due for rule, each in findings.items() if each.due}, min(waits, default=None)


def _has_the_turn(connection: sa.Connection) -> bool:
    """The first target's row is the lock by which one node at a time raises what the rules find."""
    first = connection.scalar(sa.select(targets.c.name).order_by(targets.c.name).limit(1))
    locking = sa.select(targets.c.name).where(targets.c.name == first).with_for_update(skip_locked=True)
    return connection.execute(locking).first() is not None


class AlertPruning(Chore):
    """Removes the troubles of tasks that are gone, targets that no node has, and alerts older than `keep_runs`."""

    def __init__(self, node: Node) -> None:
        self._database, self._keep = node.database, node.settings.keep_runs
        self.interval = 600 * SECOND
        self._after = ""  # The troubles are gone through a page at a time, and this is where the last page ended.

    def perform(self) -> bool:
        with self._database.claiming() as (connection, reading):
            if not self._after:
                routing.forget_removed_targets(connection, reading.now)
                # A short `keep_runs` must not lose an alert to a night's outage.
                cutoff = reading.now - max(heartbeats.longest_keep(connection, reading.now, self._keep), 7 * DAY)
                routing.drop_raised(self._database, connection, raised.c.raised_at < cutoff)
                connection.execute(deliveries.delete().where(deliveries.c.raised_at < cutoff))
            self._after = _prune_troubles(connection, reading.now, self._after)
        return bool(self._after)


def _prune_troubles(connection: sa.Connection, now: int, after: str) -> str:
    """Answer where the next page begins, or nothing after the last."""
    page = sa.select(troubles.c.subject).where(troubles.c.subject > after).order_by(troubles.c.subject)
    ids = connection.scalars(page.limit(LARGEST_BATCH)).all()
    if not ids:
        return ""
    # An overdue job that is gone may still have its `recovered` to come.
    awaits_recovery = sa.and_(troubles.c.is_job, troubles.c.kind == "overdue", troubles.c.told_at > now - DAY)
    query = sa.select(troubles.c.subject, troubles.c.kind).where(troubles.c.subject.in_(ids))
    query = query.where(~TASK_EXISTS, ~awaits_recovery)
    needless = connection.execute(query.with_for_update(skip_locked=True, of=troubles)).all()
    for kind in {row.kind for row in needless}:
        subjects = [row.subject for row in needless if row.kind == kind]
        connection.execute(troubles.delete().where(troubles.c.kind == kind, troubles.c.subject.in_(subjects)))
    return str(ids[-1]) if len(ids) == LARGEST_BATCH else ""
