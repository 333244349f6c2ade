"""From a task's rows to the `StoredTask` that callers see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm._errors import TaskNotFoundError, show
from rearm._run import Outcome, RunRecord
from rearm._time.instants import optional_datetime
from rearm.manager._db.columns import by_index
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import queue, runs, schedules
from rearm.manager._definitions import Calendars, CheckedDefinition, load, load_options
from rearm.manager._definitions.saved_calendars import SavedCalendars
from rearm.manager._errors import StoredDataError
from rearm.manager._monitoring import records
from rearm.manager._monitoring.masking import MASKING, from_json, shown
from rearm.manager._monitoring.overdue import Waits
from rearm.manager._monitoring.task_filters import HELD_BACK, TaskFilter, matching
from rearm.manager._queue.records import shown_zone
from rearm.manager._queue.rows import (
    FAILED,
    IDLE,
    IN_PROGRESS,
    QUEUE_ROWS,
    SCHEDULE_ROWS,
    SPLIT,
    UNLISTED,
    WAITING,
    QueueRow,
    ScheduleRow,
    leaving_id,
    row_id,
    under,
)
from rearm.manager._queue.task import FOLDERS_OF_EXTRAS, read_state
from rearm.manager._types import State, StoredTask, TaskSummary

_RECENT = 10  # A summary has so many outcomes.


class TaskRows(NamedTuple):
    own: QueueRow
    schedule: ScheduleRow | None  # A job has none.

    def checked(self, calendars: Calendars) -> CheckedDefinition:
        """The task's definition, or `StoredDataError`."""
        own = self.own
        if self.schedule is not None:
            return load(own.id, self.schedule.definition, calendars)
        try:
            options = load_options(own.options or "")
            return options.job(
                own.id, own.handler, own.scheduled_at - options.jitter_offset(own.id), own.params or "{}"
            )
        except (StoredDataError, TypeError) as error:
            raise _damaged(own.id, error) from error

    @property
    def is_failing(self) -> bool:
        return self.own.state == FAILED or (self.schedule is not None and self.schedule.failed_occurrence is not None)


def find(database: Database, connection: sa.Connection, id: str) -> TaskRows | None:
    """The rows under this id, even if they are no longer a task that is listed."""
    if not could_be_stored(database, id):
        return None
    return next(iter(read_rows(connection, QUEUE_ROWS.where(queue.c.id == id))), None)


def require(database: Database, connection: sa.Connection, id: str) -> TaskRows:
    found = find(database, connection, id)
    if found is None or found.own.state in UNLISTED:
        raise not_found(id)
    return found


def not_found(id: object) -> TaskNotFoundError:
    return TaskNotFoundError(f"no stored task has the id {show(id)}")


def read_rows(connection: sa.Connection, own_rows: sa.Select[Any]) -> list[TaskRows]:
    """A task that is deleted between the two statements is left out."""
    owns = _queue_rows(connection, own_rows)
    found: dict[str, ScheduleRow] = {}
    for some in chunks([own.id for own in owns if not own.is_job]):
        found |= {
            row.id: ScheduleRow(*row) for row in connection.execute(SCHEDULE_ROWS.where(schedules.c.id.in_(some)))
        }
    return [TaskRows(own, found.get(own.id)) for own in owns if own.is_job or own.id in found]


def _queue_rows(connection: sa.Connection, query: sa.Select[Any]) -> list[QueueRow]:
    return list(starmap(QueueRow, connection.execute(query)))


def get(database: Database, id: str) -> StoredTask:
    with database.read() as connection:
        rows = require(database, connection, id)
        checked = rows.checked(SavedCalendars(database))
        return stored_task(database, connection, *rows, checked, database.now(connection))


def stored_task(
    database: Database,
    connection: sa.Connection,
    own: QueueRow,
    schedule: ScheduleRow | None,
    checked: CheckedDefinition,
    now: int,
) -> StoredTask:
    """For rows that the caller has read. A task that has had no run and has not waited costs no statement."""
    rows = TaskRows(own, schedule)
    return Activity(connection, [rows], now).stored_task(rows, checked)


def summaries(
    database: Database,
    wanted: TaskFilter,
    limit: int,
    offset: int,
    on_unreadable: Callable[[str, Exception], None],
    *,
    with_history: bool,
) -> list[TaskSummary]:
    """A page in order of id."""
    found, calendars = [], SavedCalendars(database)
    with database.read() as connection:
        now = database.now(connection)
        page = read_rows(
            connection, matching(database, connection, now, wanted, QUEUE_ROWS).limit(limit).offset(offset)
        )
        activity = Activity(connection, page, now)
        outcomes = _recent_outcomes(database, connection, page) if with_history else {}
        for rows in page:
            task, cause = None, None
            try:
                task = activity.stored_task(rows, rows.checked(calendars))
            except (StoredDataError, ImportError) as error:
                on_unreadable(rows.own.id, error)
                cause = str(error)
            found.append(activity.summary(rows, task, cause, outcomes.get(rows.own.id, ())))
    return found


def count(database: Database, wanted: TaskFilter, cap: int | None) -> int:
    with database.read() as connection:
        ids = matching(database, connection, database.now(connection), wanted, sa.select(queue.c.id))
        ids = ids.order_by(None) if cap is None else ids.limit(cap)
        return connection.execute(sa.select(sa.func.count()).select_from(ids.subquery())).scalar_one()


def titles(connection: sa.Connection, ids: Iterable[str]) -> defaultdict[str, str]:
    """A task that has no title, has gone or is damaged gets an empty one."""
    found = defaultdict(str)
    for own, schedule in read_rows(connection, QUEUE_ROWS.where(queue.c.id.in_(set(ids)))):
        with suppress(AttributeError):
            found[own.id] = str(from_json(own.options if schedule is None else schedule.definition).get("title", ""))
    return found


def other_rows(task_id: str, folder: str, *columns: Any) -> sa.Select[Any]:
    """A schedule's rows in one folder, in the order in which they are to run."""
    query = sa.select(*columns) if columns else QUEUE_ROWS
    return by_index(query, "PRIMARY", queue).where(*under(row_id(folder, task_id))).order_by(queue.c.id)


class Activity:
    """What some tasks are doing and have last done, read for all of them in a few statements."""

    def __init__(self, connection: sa.Connection, tasks: Sequence[TaskRows], now: int) -> None:
        self._connection, self._waits = connection, Waits(connection, now)
        self._in_progress = {rows.own.id: self._row_in_progress(rows.own) for rows in tasks}
        self._records = records.by_id(connection, (id for rows in tasks for id in self._run_ids(rows)))

    def stored_task(self, rows: TaskRows, checked: CheckedDefinition) -> StoredTask:
        own = rows.own
        pending = self._count_pending(rows)
        try:
            definition, state = checked.definition(), self._state(rows, pending)
            next_run = optional_datetime(_next_run(rows), shown_zone(checked))
        except (ValueError, TypeError, OverflowError) as error:
            raise _damaged(own.id, error) from error
        if MASKING.get() is not None:
            definition = replace(definition, params=shown(definition.params, checked))
        last_run = self.last_run(rows)
        return StoredTask(definition, own.enabled, own.revision, next_run, self._node(own), last_run, state, pending)

    def summary(
        self, rows: TaskRows, task: StoredTask | None, cause: str | None, outcomes: Sequence[Outcome]
    ) -> TaskSummary:
        own = rows.own
        summary = TaskSummary(own.id, task, cause, own.enabled, own.revision, self._node(own))
        summary = replace(summary, recent_outcomes=tuple(outcomes), failing=rows.is_failing)
        if (row := self._in_progress[own.id]) is None:
            return summary
        shards = None
        if row.shards and row.run_id is not None:
            run = self._connection.execute(records.RECORDS.where(runs.c.id == row.run_id))
            shards = records.shard_progress(self._connection, run.all()).get(row.run_id)
        return replace(summary, run_id=row.run_id, stopping=row.interrupted, shards=shards)

    def last_run(self, rows: TaskRows) -> RunRecord | None:
        found = (self._records.get(id) for id in sorted(filter(None, self._run_ids(rows)), reverse=True))
        last = next((record for record in found if record is not None and record.outcome != Outcome.RUNNING), None)
        own = rows.own
        if last is None and own.is_job and own.attempt > 1:  # Its row names only the attempt in progress.
            earlier = records.history(own.id).where(runs.c.occurrence == own.occurrence, runs.c.id < own.run_id)
            return next(records.to_records(self._connection.execute(earlier.limit(1)).all()), None)
        return last

    def _row_in_progress(self, own: QueueRow) -> QueueRow | None:
        """For a sharded occurrence it is given the latest record of its shards, as it has none itself."""
        row = own if own.state in IN_PROGRESS else None
        if row is None and own.behind not in (None, leaving_id(own.id)):
            row = next(iter(_queue_rows(self._connection, QUEUE_ROWS.where(queue.c.id == own.behind))), None)
        if row is None or row.state != SPLIT:
            return row
        latest = self._connection.execute(records.history(own.id).where(runs.c.shard.is_not(None)).limit(1)).first()
        return replace(row, run_id=latest.id if latest and latest.occurrence == row.occurrence else None)

    def _run_ids(self, rows: TaskRows) -> list[int | None]:
        in_progress = self._in_progress[rows.own.id]
        last = None if rows.schedule is None else rows.schedule.last_run_id
        return [rows.own.run_id, None if in_progress is None else in_progress.run_id, last]

    def _node(self, own: QueueRow) -> str | None:
        row = self._in_progress[own.id]
        record = None if row is None else self._records.get(row.run_id)
        return None if record is None else record.node

    def _is_overdue(self, own: QueueRow, pending: int) -> bool:
        rows = [own]
        for folder in FOLDERS_OF_EXTRAS if pending else ():  # Only the first of each waits. The rest are behind it.
            waiting = other_rows(own.id, folder).where((queue.c.state == WAITING).is_(sa.true()))
            rows += _queue_rows(self._connection, waiting.limit(1))
        return any(map(self._waits.is_overdue, rows))

    def _count_pending(self, rows: TaskRows) -> int:
        if rows.schedule is None or not rows.schedule.has_extras:
            return 0
        counts = (other_rows(rows.own.id, folder, sa.func.count()).order_by(None) for folder in FOLDERS_OF_EXTRAS)
        waiting = (count.where(queue.c.state.not_in(IN_PROGRESS)).scalar_subquery() for count in counts)
        return sum(self._connection.execute(sa.select(*waiting)).one())

    def _state(self, rows: TaskRows, pending: int) -> State:
        """`task_filters.py` has the same rules as SQL."""
        own, schedule = rows
        if self._in_progress[own.id] is not None:
            return "running"
        if own.state == FAILED:
            return "finished"
        if not own.enabled:
            return "disabled"
        if own.state in HELD_BACK:
            return "blocked"
        if self._is_overdue(own, pending):
            return "overdue"
        goes_on = pending or (schedule is not None and schedule.follows is not None)
        return "finished" if own.state == IDLE and not goes_on else "scheduled"


def _next_run(rows: TaskRows) -> int | None:
    """The next slot or retry. There is none during a scheduled run, whose end decides it."""
    own, schedule = rows
    if schedule is not None:
        return read_state(own, schedule).next_run()
    own.require_sound()
    return own.due if own.enabled and own.state not in (*IN_PROGRESS, FAILED, *UNLISTED) else None


def _recent_outcomes(database: Database, connection: sa.Connection, page: list[TaskRows]) -> dict[str, list[Outcome]]:
    """Each task's last few outcomes, newest first, without those of an earlier task that had its id."""
    tasks = {rows.own.id: rows for rows in page if not rows.own.is_job or rows.own.run_id is not None}
    found: dict[str, list[Outcome]] = defaultdict(list)
    newest = database.dialect.for_each(connection, _newest_records, list(tasks))
    for _, task_id, occurrence, outcome in sorted(map(tuple, newest), reverse=True):
        if task_id not in tasks:
            continue
        own, schedule = tasks[task_id]
        # A record from format 1 has no occurrence. A job's own are as many as its attempts.
        if schedule is None:
            is_its_own = len(found[task_id]) < own.attempt if occurrence is None else occurrence == own.occurrence
        else:
            is_its_own = occurrence is None or occurrence >= schedule.serial
        if not is_its_own:
            del tasks[task_id]
        elif outcome in list(Outcome):  # Otherwise the record is damaged, and the run log leaves it out too.
            found[task_id].append(Outcome(outcome))
    return found


def _newest_records(task_id: Any) -> sa.Select[Any]:
    return records.history(task_id, sa.select(runs.c.id, runs.c.task_id, runs.c.occurrence, runs.c.outcome)).limit(
        _RECENT
    )


def _damaged(id: str, error: Exception) -> StoredDataError:
    return StoredDataError(
        f"the stored task {id!r} cannot be read; save it again or delete it: {error.__cause__ or error!r}"
    )
