"""What is wrong with each task, and whether that has been told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from functools import cache

import sqlalchemy as sa

from rearm._time.durations import SECOND
from rearm.manager._alerts.messages import one_line
from rearm.manager._alerts.tables import raised, troubles
from rearm.manager._db.columns import Query, by_index
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import Batch, Values, chunks
from rearm.manager._db.tables import queue, schedules
from rearm.manager._queue.rows import UNLISTED

# Trouble that returns within this time of its `recovered` is flapping, and must then stay away for as long.
SETTLING_TIME = 3600 * SECOND
# The kinds that last until a success. They are reminded of, and followed by `recovered`.
LASTING = "failing", "overdue", "stale"

_OF_A_JOB = queue.c.id == troubles.c.subject, queue.c.occurrence == troubles.c.serial, queue.c.state.not_in(UNLISTED)
_OF_A_SCHEDULE = schedules.c.id == troubles.c.subject, schedules.c.serial == troubles.c.serial
# These are scalar, as PostgreSQL may answer an EXISTS under an OR by hashing the whole queue.
TASK_EXISTS = sa.case(
    (troubles.c.is_job, sa.select(queue.c.id).where(*_OF_A_JOB).scalar_subquery().is_not(None)),
    else_=sa.select(schedules.c.id).where(*_OF_A_SCHEDULE).scalar_subquery().is_not(None),
)


def is_enabled(task_id: sa.Column[str]) -> sa.ColumnElement[bool]:
    return sa.select(queue.c.enabled).where(queue.c.id == task_id).scalar_subquery() == sa.true()


STILL_LASTS = troubles.c.told_at.is_not(None), TASK_EXISTS, is_enabled(troubles.c.subject)


@dataclass(frozen=True)
class Subject:
    """A task. `serial` tells it from another that had its id: it is a schedule's serial, or a job's occurrence."""

    id: str
    handler: str
    serial: int
    is_job: bool


@dataclass
class Trouble:
    """Its fields are the table's columns."""

    subject: str
    kind: str
    handler: str
    serial: int
    is_job: bool
    began_at: int = 0
    times: int = 0
    detail: str = ""
    told_at: int | None = None
    well_since: int | None = None
    recovered_at: int | None = None

    @property
    def is_flapping(self) -> bool:
        return self.recovered_at is not None and self.began_at - self.recovered_at <= SETTLING_TIME


@cache
def _of_subjects(dialect: Dialect) -> Query:
    columns = (troubles.c[field.name] for field in fields(Trouble))
    return sa.select(*columns).where(dialect.among(troubles.c.subject, "ids"))


class Troubles:
    """Those of some tasks, within one transaction. `write` stores the changes, with the alerts that they raised."""

    def __init__(self, database: Database, connection: sa.Connection, now: int, task_ids: Collection[str]) -> None:
        self._database, self._connection, self._now = database, connection, now
        self._of_task: dict[str, dict[str, Trouble]] = defaultdict(dict)
        self._stored: dict[tuple[str, str], Values] = {}
        self._raised: list[Values] = []
        dialect = database.dialect
        for ids in chunks(list(task_ids)):
            for row in dialect.fetch_all(connection, _of_subjects(dialect), {"ids": dialect.listed(ids)}):
                trouble = Trouble(*row)
                self._stored[trouble.subject, trouble.kind] = asdict(trouble)
                self._of_task[trouble.subject][trouble.kind] = trouble

    def knows_of(self, task_id: str) -> bool:
        return task_id in self._of_task

    def told_at(self, task: Subject, kind: str) -> int | None:
        """When that trouble was told, if it has been and the task has not succeeded since."""
        trouble = self._of(task).get(kind)
        return None if trouble is None or trouble.well_since is not None else trouble.told_at

    def strike(
        self, task: Subject, kind: str, detail: str, *, after: int = 1, again: bool = False, times: int = 1
    ) -> None:
        """Tell of the trouble once it has struck `after` times in a row, and with `again` each further time."""
        known = self._of(task)
        trouble = known.setdefault(kind, Trouble(task.id, kind, task.handler, task.serial, task.is_job))
        is_news = trouble.told_at is None or (again and trouble.well_since is None)
        if trouble.times == 0:
            trouble.began_at = self._now
        trouble.times += times
        trouble.handler, trouble.detail, trouble.well_since = task.handler, self._storable(detail), None
        if is_news and trouble.times >= after:
            trouble.told_at = self._now
            self.tell(kind, task.handler, task.id, detail)

    def note_success(self, task: Subject) -> None:
        over = []
        for trouble in self._lasting(task):
            if trouble.told_at is None:
                trouble.times = 0
            elif not trouble.is_flapping:
                over.append(trouble)
            elif trouble.well_since is None:
                trouble.well_since = self._now
        self._recover(task, over)

    def settle(self, task: Subject) -> None:
        """End the flapping of a task that has been well for long enough."""
        limit = self._now - SETTLING_TIME
        well = [each for each in self._lasting(task) if each.well_since is not None and each.well_since <= limit]
        self._recover(task, well)

    def forget(self, task: Subject, kind: str) -> None:
        self._of(task).pop(kind, None)

    def tell(self, kind: str, handler: str, task_id: str | None, detail: str) -> None:
        values = {"kind": kind, "handler": handler, "task_id": task_id, "detail": self._storable(detail)}
        self._raised.append(values | {"raised_at": self._now, "routed": False})

    def write(self) -> None:
        kept = {
            (trouble.subject, trouble.kind): asdict(trouble)
            for known in self._of_task.values()
            for trouble in known.values()
            if trouble.times or (trouble.recovered_at is not None and not trouble.is_job)
        }
        new = [values for key, values in kept.items() if key not in self._stored]
        changed = [values for key, values in kept.items() if self._stored.get(key, values) != values]
        batches = Batch("insert", troubles, new), Batch("update", troubles, changed, ("subject", "kind"))
        self._database.dialect.write(self._connection, batches)
        if gone := [{"id": id, "of": kind} for id, kind in self._stored if (id, kind) not in kept]:
            is_one = troubles.c.subject == sa.bindparam("id"), troubles.c.kind == sa.bindparam("of")
            self._connection.execute(troubles.delete().where(*is_one), gone)
        if self._raised:
            self._connection.execute(raised.insert(), self._raised)

    def _recover(self, task: Subject, over: list[Trouble]) -> None:
        for trouble in over:
            trouble.times, trouble.told_at, trouble.well_since, trouble.recovered_at = 0, None, None, self._now
        if over and all(trouble.told_at is None for trouble in self._lasting(task)):
            # An edit may have changed the handler, and the news is for those who heard of the trouble.
            self.tell("recovered", over[0].handler, task.id, "")

    def _lasting(self, task: Subject) -> list[Trouble]:
        return [trouble for trouble in self._of(task).values() if trouble.kind in LASTING]

    def _of(self, task: Subject) -> dict[str, Trouble]:
        """What was known of an earlier task with the same id is dropped."""
        known = self._of_task[task.id]
        for trouble in list(known.values()):
            if (trouble.serial, trouble.is_job) != (task.serial, task.is_job):
                del known[trouble.kind]
        return known

    def _storable(self, detail: str) -> str:
        return self._database.storable(one_line(detail))


def subjects(connection: sa.Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, Subject]:
    """The tasks that exist. With `lock`, their own rows are locked, and those that someone else holds are left out."""
    found = {}
    for some in chunks(list(ids)):
        own_rows = sa.select(queue.c.id, queue.c.handler, queue.c.occurrence, queue.c.state).where(queue.c.id.in_(some))
        if lock:
            own_rows = by_index(own_rows, "PRIMARY", queue).with_for_update(skip_locked=True)
        rows = connection.execute(own_rows).all()
        query = sa.select(schedules.c.id, schedules.c.serial).where(schedules.c.id.in_(some))
        serials = {row.id: row.serial for row in connection.execute(query)}
        for id, handler, occurrence, state in rows:
            if state not in UNLISTED:
                found[id] = Subject(id, handler, serials.get(id, occurrence), id not in serials)
    return found
