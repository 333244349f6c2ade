"""A job's status, which outlives its row for as long as its records last, and waiting for its end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from rearm._errors import InvalidInputError, StateError, show
from rearm._run import CURRENT, Outcome, Progress
from rearm._time.clocks import TimeSource
from rearm.manager._db.database import Database
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import runs
from rearm.manager._definitions.saved_calendars import SavedCalendars
from rearm.manager._errors import JobFailed
from rearm.manager._monitoring import records, tasks
from rearm.manager._monitoring.masking import MASKING, from_json, masked_value, secret_names
from rearm.manager._monitoring.runs import progress_of
from rearm.manager._monitoring.task_details import PARENTS_STATE, job_state, parents
from rearm.manager._monitoring.tasks import TaskRows
from rearm.manager._queue.rows import BLOCKED_BY_PARENTS, FAILED, IDLE, VACANT, QueueRow
from rearm.manager._types import JobState, JobStatus

if TYPE_CHECKING:
    from rearm.manager._node.node import Node

_ENDED = "succeeded", "failed"
_MOST_ANCESTORS = 100  # So many blocked jobs are looked through, for a failure behind them.


def status(database: Database, node: Node, id: str, first_occurrence: int = 0) -> JobStatus:
    """Records from before `first_occurrence` are those of an earlier job that had this id."""
    with database.read() as connection:
        rows = _rows(database, connection, id)
        if rows is not None:
            first_occurrence = _first_occurrence(rows)
        run = _latest_run(database, connection, id, rows, first_occurrence)
        shards = None if run is None else records.shard_progress(connection, [run]).get(run.id)
        if rows is not None:
            state = _state(rows)
        elif run is None or run.outcome == Outcome.RUNNING or not run.final:
            raise tasks.not_found(id)
        else:
            is_whole = shards is None or shards.succeeded == shards.total
            state = "succeeded" if run.outcome == Outcome.SUCCEEDED and is_whole else "failed"

        cause = None if rows is None else _failure_behind(connection, rows.own)
        if run is None:
            return JobStatus(state, 0, None, cause, None)
        if shards is None:
            result, error, progress = from_json(run.result), run.error, progress_of(connection, node, run.id)
        else:
            result, error = _of_all_shards(connection, run)
            progress = Progress(shards.succeeded, shards.total, "")
    if MASKING.get() is not None:
        result = masked_value(result, secret_names(node.handlers, run.handler))
    attempt = run.attempt if run.started_at is not None else run.attempt - 1
    if state == "succeeded":
        return JobStatus(state, attempt, result, None, progress)
    if state == "failed" and error is None:
        error = f"its last attempt ended as {run.outcome}"
    return JobStatus(state, attempt, None, cause or error, progress)


class Waiter:
    """The looks of one call of `wait`. Its caller sleeps between them, which `manager.aio` does without a thread."""

    result: Any = None

    def __init__(self, database: Database, node: Node, time: TimeSource, id: str, timeout: int | None) -> None:
        if CURRENT.get() is not None:
            raise StateError("wait() inside a run would hold a place that the job may need: use depends_on= instead")
        self._database, self._node, self._id = database, node, id
        self._pauses = time.pauses(timeout, node.settings.poll)
        self._first_occurrence = 0

    def look(self) -> int | None:
        """How long to sleep before the next look, or None once the job has succeeded."""
        with self._database.read() as connection:
            rows = _rows(self._database, connection, self._id)
        if rows is not None:
            self._first_occurrence = _first_occurrence(rows)
        has_ended = rows is None or _state(rows) in _ENDED
        if not has_ended and (pause := next(self._pauses, None)) is not None:
            return pause

        found = status(self._database, self._node, self._id, self._first_occurrence)
        if found.state == "succeeded":
            self.result = found.result
            return None
        if found.state == "failed":
            raise JobFailed(f"the job {show(self._id)} has failed: {found.error}")
        if has_ended:  # It has been retried or stored again since the first read.
            return 0
        cause = f": {found.error}" if found.state == "blocked" and found.error else ""
        raise TimeoutError(f"the job {show(self._id)} has not ended in time, and is {found.state}{cause}")


def _rows(database: Database, connection: sa.Connection, id: str) -> TaskRows | None:
    rows = tasks.find(database, connection, id)
    if rows is None or rows.own.state == VACANT:
        return None
    if rows.schedule is not None and not rows.schedule.transient and rows.checked(SavedCalendars(database)).at is None:
        message = f"id {show(id)} is a recurring task's, which has no end: read it with get() or runs()"
        raise InvalidInputError(message, "id", "does_not_apply")
    return rows


def _first_occurrence(rows: TaskRows) -> int:
    return rows.own.occurrence if rows.schedule is None else rows.schedule.serial


def _state(rows: TaskRows) -> JobState:
    own, schedule = rows
    if schedule is None:
        return job_state(own.state)
    if own.behind is not None:
        return "running"
    if own.state != IDLE or schedule.has_extras or schedule.last_run_id is None:
        return job_state(own.state)
    return "failed" if rows.is_failing else "succeeded"


def _latest_run(database: Database, connection: sa.Connection, id: str, rows: TaskRows | None, first: int) -> Any:
    if rows is not None and rows.schedule is None:
        return connection.execute(runs.select().where(runs.c.id == rows.own.run_id)).first()
    if not could_be_stored(database, id):
        return None
    run = connection.execute(records.history(id, runs.select()).where(~runs.c.passed_over).limit(1)).first()
    return None if run is None or (run.occurrence is not None and run.occurrence < first) else run


def _of_all_shards(connection: sa.Connection, run: Any) -> tuple[Any, str | None]:
    """The list of the shards' results, if any kept one, and the error of a shard that has not succeeded."""
    query = records.history(run.task_id, sa.select(runs.c.shard, runs.c.result, runs.c.error))
    query = query.where(runs.c.id >= records.first_possible_id(connection, [run]), runs.c.occurrence == run.occurrence)
    latest = {row.shard: row for row in reversed(connection.execute(query).all())}
    results = [from_json(latest[shard].result) if shard in latest else None for shard in range(run.shards)]
    error = next((row.error for row in latest.values() if row.error is not None), None)
    return results if any(row.result is not None for row in latest.values()) else None, error


def _failure_behind(connection: sa.Connection, own: QueueRow) -> str | None:
    blocked: list[Any] = [own] if own.state == BLOCKED_BY_PARENTS else []
    for child in blocked:
        stuck = parents(child).where(PARENTS_STATE.in_((FAILED, BLOCKED_BY_PARENTS)))
        stuck = stuck.order_by(PARENTS_STATE != FAILED, stuck.selected_columns.id).limit(_MOST_ANCESTORS)
        for parent in connection.execute(stuck).all():
            if parent.state == FAILED:
                return f"it waits for the job {show(parent.id)}, which has failed"
            if len(blocked) < _MOST_ANCESTORS:
                blocked.append(parent)
    return None
