"""The alerts for what has not happened. Each rule only reads, until it finds something."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from rearm._time.durations import DAY, SECOND
from rearm._triggers.horizon import data_ends_warning
from rearm.manager._alerts.messages import utc_text
from rearm.manager._alerts.rules import LATE_AFTER
from rearm.manager._alerts.tables import troubles
from rearm.manager._alerts.troubles import SETTLING_TIME, TASK_EXISTS, Subject, Troubles, is_enabled, subjects
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.tables import nodes, queue, runs, schedules
from rearm.manager._monitoring.calendar_ends import GuessedRun, guessed_runs
from rearm.manager._monitoring.overdue import OverdueGroup, Waits, blame_locks
from rearm.manager._queue.rows import IDLE

T = TypeVar("T")

_MOST_AT_ONCE = 5_000
_MOST_OVERDUE_JOBS = 1_000  # A backlog is told by this many jobs of each handler, however long it is.
# After an outage every node looks silent, until it has had time for a heartbeat.
_BENEFIT_OF_THE_DOUBT = 3 * SECOND
_CALENDAR_NOTICE = 60 * DAY
_BETWEEN_CALENDAR_ALERTS = 7 * DAY

_TOLD_OVERDUE = troubles.c.kind == "overdue", troubles.c.told_at.is_not(None), troubles.c.well_since.is_(None)
_LAST_OUTCOME = (
    sa.select(runs.c.outcome)
    .where(runs.c.task_id == troubles.c.subject, runs.c.occurrence == troubles.c.serial)
    .order_by(runs.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_OVERDUE_JOBS_THAT_ARE_GONE = sa.select(troubles.c.subject, troubles.c.handler, troubles.c.serial, _LAST_OUTCOME).where(
    *_TOLD_OVERDUE, troubles.c.is_job, ~TASK_EXISTS
)
_EXPECTING_SUCCESS = (
    sa.select(schedules.c.id, schedules.c.stale_at)
    .where(schedules.c.stale_at.is_not(None), is_enabled(schedules.c.id))
    .order_by(schedules.c.stale_at)
)
_SETTLING = (
    sa.select(troubles.c.subject, troubles.c.well_since)
    .where(troubles.c.well_since.is_not(None), TASK_EXISTS)
    .order_by(troubles.c.well_since)
    .limit(_MOST_AT_ONCE)
)
_BELOW_THRESHOLD_FOR_GOOD = (
    sa.select(troubles.c.subject, troubles.c.detail)
    .where(troubles.c.kind == "failing", troubles.c.told_at.is_(None), troubles.c.times > 0, TASK_EXISTS)
    .where(sa.select(queue.c.state).where(queue.c.id == troubles.c.subject).scalar_subquery() == IDLE)
    .where(sa.select(schedules.c.follows).where(schedules.c.id == troubles.c.subject).scalar_subquery().is_(None))
)
_NOT_YET_LOST = sa.select(nodes.c.id, nodes.c.seen_at, nodes.c.alive_until).where(nodes.c.alerted.is_(None))


class Findings(NamedTuple, Generic[T]):
    """What is to be told now, and when there may next be something if nothing else happens."""

    due: list[T]
    next_time: int | None


class Rule(ABC, Generic[T]):
    def __init__(self, database: Database) -> None:
        self._database = database

    @abstractmethod
    def find(self, connection: sa.Connection, now: int) -> Findings[T]: ...

    def explain(self, due: list[T]) -> list[T]:
        """Add what is too slow to find out inside a transaction."""
        return due

    @abstractmethod
    def tell(self, connection: sa.Connection, now: int, due: list[T]) -> None:
        """One node at a time calls this. Another may have been quicker, so it checks again."""


def _due_and_next(times: dict[T, int], now: int) -> Findings[T]:
    due = [item for item, time in times.items() if time <= now]
    return Findings(due, min((time for time in times.values() if time > now), default=None))


def _long_waits(connection: sa.Connection, now: int) -> Waits:
    """What piled up while no node ran is told as `missed`, so a node that starts has time to work through it."""
    return Waits(connection, now, LATE_AFTER - 1, spare_new_nodes=True)


class Overdue(Rule[OverdueGroup]):
    def find(self, connection: sa.Connection, now: int) -> Findings[OverdueGroup]:
        waits = _long_waits(connection, now)
        groups = [self._untold(connection, now, group) for group in waits.groups()]
        since = waits.next_to_be_overdue()
        return Findings([group for group in groups if group.tasks], None if since is None else since + LATE_AFTER)

    def _untold(self, connection: sa.Connection, now: int, group: OverdueGroup) -> OverdueGroup:
        query = sa.select(troubles.c.subject, troubles.c.is_job, TASK_EXISTS).where(*_TOLD_OVERDUE)
        told = connection.execute(query.where(troubles.c.handler == group.handler)).all()
        known = {id for id, _, exists in told if exists}
        room = max(_MOST_OVERDUE_JOBS - sum(is_job for _, is_job, _ in told), 0)
        untold = [task for task in group.tasks if task.id not in known]
        scheduled: set[str] = set()
        for ids in chunks([task.id for task in untold[room:]]):
            scheduled.update(connection.scalars(sa.select(schedules.c.id).where(schedules.c.id.in_(ids))))
        return group._replace(tasks=untold[:room] + [task for task in untold[room:] if task.id in scheduled])

    def explain(self, due: list[OverdueGroup]) -> list[OverdueGroup]:
        return blame_locks(self._database, due)

    def tell(self, connection: sa.Connection, now: int, due: list[OverdueGroup]) -> None:
        still_overdue = {task.id for group in _long_waits(connection, now).groups() for task in group.tasks}
        reasons = {task.id: group.reason() for group in due for task in group.tasks if task.id in still_overdue}
        tasks, known = subjects(connection, reasons), Troubles(self._database, connection, now, reasons)
        for id, reason in reasons.items():
            if id in tasks and known.told_at(tasks[id], "overdue") is None:
                known.strike(tasks[id], "overdue", reason)
        known.write()


class BacklogCleared(Rule[tuple[Subject, bool]]):
    """A job that succeeds at once reports to nobody. Overdue jobs recover together, when their handler has no more."""

    def find(self, connection: sa.Connection, now: int) -> Findings[tuple[Subject, bool]]:
        gone = connection.execute(_OVERDUE_JOBS_THAT_ARE_GONE).all()
        behind = {group.handler for group in Waits(connection, now).groups(most=100)} if gone else set()
        over = [(Subject(*row[:3], is_job=True), row[3] == "succeeded") for row in gone if row.handler not in behind]
        return Findings(over, None)

    def tell(self, connection: sa.Connection, now: int, due: list[tuple[Subject, bool]]) -> None:
        due = self.find(connection, now).due
        known = Troubles(self._database, connection, now, [task.id for task, _ in due])
        for task, has_succeeded in due:
            if has_succeeded:
                known.note_success(task)
            known.forget(task, "overdue")
        known.write()


class Stale(Rule[str]):
    def find(self, connection: sa.Connection, now: int) -> Findings[str]:
        first = connection.execute(_EXPECTING_SUCCESS.limit(1)).first()
        if first is None or first.stale_at > now:
            return Findings([], None if first is None else first.stale_at)
        stale = _EXPECTING_SUCCESS.where(schedules.c.stale_at <= now).limit(_MOST_AT_ONCE)
        return Findings(list(connection.scalars(stale)), None)

    def tell(self, connection: sa.Connection, now: int, due: list[str]) -> None:
        tasks = subjects(connection, due, lock=True)
        known = Troubles(self._database, connection, now, tasks)
        still_stale = [id for id in self.find(connection, now).due if id in tasks]
        for id in still_stale:
            known.strike(tasks[id], "stale", "", again=True)
        for ids in chunks(still_stale):
            connection.execute(schedules.update().where(schedules.c.id.in_(ids)), {"stale_at": None})
        known.write()


class Settled(Rule[str]):
    """Sends the `recovered` that was held back while a task flapped."""

    def find(self, connection: sa.Connection, now: int) -> Findings[str]:
        rows = connection.execute(_SETTLING).all()
        return _due_and_next({id: since + SETTLING_TIME for id, since in reversed(rows)}, now)

    def tell(self, connection: sa.Connection, now: int, due: list[str]) -> None:
        tasks = subjects(connection, due, lock=True)  # A failure at this moment must not be followed by `recovered`.
        known = Troubles(self._database, connection, now, tasks)
        for task in tasks.values():
            known.settle(task)
        known.write()


class OutOfSlots(Rule[tuple[str, str]]):
    """A task has failed fewer times than its `alert_after`, and its schedule has ended since."""

    def find(self, connection: sa.Connection, now: int) -> Findings[tuple[str, str]]:
        return Findings([(id, detail) for id, detail in connection.execute(_BELOW_THRESHOLD_FOR_GOOD)], None)

    def tell(self, connection: sa.Connection, now: int, due: list[tuple[str, str]]) -> None:
        tasks = subjects(connection, [id for id, _ in due], lock=True)
        known = Troubles(self._database, connection, now, tasks)
        for id, detail in self.find(connection, now).due:
            if id in tasks:
                known.strike(tasks[id], "failing", detail, times=0)
        known.write()


class NodeLost(Rule[str]):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._silent_since: dict[str, int] = {}  # This is when each node was first found silent.
        self._alive_until: dict[str, int] = {}
        self._punctual: set[str] = set()

    def find(self, connection: sa.Connection, now: int) -> Findings[str]:
        rows = connection.execute(_NOT_YET_LOST).all()
        # A node that beat at the very instant when it was expected to fall silent will go on doing so, and a driver
        # that does not poll need not be woken for it each lease. Any look still finds it if it is silent.
        self._punctual.update(node.id for node in rows if node.seen_at == now == self._alive_until.get(node.id))
        self._alive_until = {node.id: node.alive_until for node in rows if node.id not in self._punctual}
        self._silent_since = {node.id: self._silent_since.get(node.id, now) for node in rows if node.alive_until <= now}
        lost_at = {id: since + _BENEFIT_OF_THE_DOUBT for id, since in self._silent_since.items()}
        return _due_and_next(self._alive_until | lost_at, now)

    def tell(self, connection: sa.Connection, now: int, due: list[str]) -> None:
        known = Troubles(self._database, connection, now, ())
        query = nodes.select().where(nodes.c.id.in_(due), nodes.c.alerted.is_(None), nodes.c.alive_until <= now)
        for node in connection.execute(query.with_for_update(skip_locked=True)).all():
            known.tell("node_lost", "", None, f"{node.name}, last heard at {utc_text(node.seen_at)}")
            connection.execute(nodes.update().where(nodes.c.id == node.id), {"alerted": True})
        known.write()


class CalendarEnds(Rule[GuessedRun]):
    def find(self, connection: sa.Connection, now: int) -> Findings[GuessedRun]:
        times = {run: run.slot - _CALENDAR_NOTICE for run in guessed_runs(self._database, connection)}
        if times:
            query = sa.select(troubles.c.subject, troubles.c.told_at).where(troubles.c.kind == "calendar", TASK_EXISTS)
            again = {id: told_at + _BETWEEN_CALENDAR_ALERTS for id, told_at in connection.execute(query)}
            times = {run: max(time, again.get(run.task_id, time)) for run, time in times.items()}
        return _due_and_next(times, now)

    def tell(self, connection: sa.Connection, now: int, due: list[GuessedRun]) -> None:
        tasks = subjects(connection, [run.task_id for run in due])
        known = Troubles(self._database, connection, now, tasks)
        for run in due:
            task = tasks.get(run.task_id)
            if task is not None and (known.told_at(task, "calendar") or 0) + _BETWEEN_CALENDAR_ALERTS <= now:
                detail = f"its run at {utc_text(run.slot)} is a guess, as {data_ends_warning(run.calendar)}"
                known.strike(task, "calendar", detail, again=True)
        known.write()
