"""The manager's methods that change what is stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import date, datetime
from functools import partial
from typing import Any, TypeVar

from rearm._errors import InvalidCallError, InvalidInputError, show
from rearm._scheduler import TaskScheduler
from rearm._time.durations import Duration, parse_duration
from rearm._triggers.calendars import Calendar
from rearm.manager._arguments import (
    Joinable,
    check_count,
    check_flag,
    check_run_id,
    check_text,
    connection_of,
    parse_time,
)
from rearm.manager._checking import TaskChecker
from rearm.manager._db.connections import Deadlock
from rearm.manager._db.database import Database
from rearm.manager._db.engines import dialect_named
from rearm.manager._db.lookups import require_storable
from rearm.manager._definitions import (
    TaskDefinition,
    check_id,
)
from rearm.manager._definitions.json_values import as_dict
from rearm.manager._definitions.saved_calendars import SavedCalendars
from rearm.manager._node.node import Node
from rearm.manager._queue import retrying
from rearm.manager._queue.editing import ACTOR, Actor, Editor, all_or_nothing
from rearm.manager._queue.retrying import FailureFilter
from rearm.manager._schedules import actions, backfills, calendars, saving
from rearm.manager._types import MovedRun, StoredTask

T = TypeVar("T")

_MOST_DEADLOCKS = 10


class TaskEditor(TaskChecker):
    """With `connection=`, a change is part of the caller's transaction."""

    def __init__(self, scheduler: TaskScheduler, database: Database, node: Node) -> None:
        super().__init__(scheduler, database, node)
        self._editor: Editor = node.editor._replace(database=database)

    # Saving.

    def save(
        self,
        definition: TaskDefinition,
        *,
        enabled: bool | None = None,
        finished: bool = False,
        if_revision: int | None = None,
        connection: Joinable = None,
    ) -> StoredTask:
        """Create the task or change it. An equal definition changes nothing, and a disabled task stays so.

        `if_revision` raises `ConflictError` unless the task is at that revision; 0 means that it must be new.
        `finished` stores a new one-shot as one that has had its run.
        """
        check_flag(enabled, "enabled", optional=True)
        check_flag(finished, "finished")
        if if_revision is not None:
            check_count(if_revision, "if_revision")
        return self._edit(
            connection, lambda: saving.save(self._editor, self._check(definition), enabled, if_revision, finished)
        )

    def save_many(self, definitions: Iterable[TaskDefinition], *, connection: Joinable = None) -> None:
        """`save` each of them, or none. A generator is read a chunk at a time."""
        if not isinstance(definitions, Iterable) or isinstance(definitions, (str, Mapping)):
            message = f"definitions must be TaskDefinitions, not {show(definitions)}"
            raise InvalidCallError(message, "definitions", "wrong_type")
        with self._changing(connection):
            saved = SavedCalendars(self._database)
            saving.save_many(self._editor, (self._check_one_of_many(each, saved) for each in definitions))

    # Operating.

    def enable(self, id: str, *, connection: Joinable = None) -> None:
        """Go on with the schedule, dropping the slots that passed. An overdue one-shot runs, and so does a retry."""
        self._edit(connection, partial(actions.switch, self._editor, id, enabled=True))

    def disable(self, id: str, *, connection: Joinable = None) -> None:
        """Hold the schedule. A run in progress finishes."""
        self._edit(connection, partial(actions.switch, self._editor, id, enabled=False))

    def delete(self, id: str, *, missing_ok: bool = False, connection: Joinable = None) -> bool:
        """Remove the task, and answer True unless a run is in progress, which finishes, or there was no such task."""
        check_flag(missing_ok, "missing_ok")
        if missing_ok and not isinstance(id, str):  # A number would match nothing, and the job would run unnoticed.
            raise InvalidCallError(f"id must be text, not {show(id)}", "id", "wrong_type")
        return self._edit(connection, partial(actions.delete, self._editor, id, missing_ok=missing_ok))

    def run_now(self, id: str, *, params: Mapping[str, Any] | None = None, connection: Joinable = None) -> None:
        """Ask for one extra run on any node, also if the task is disabled. `params` override its own, for that run.

        A job gets no extra run: its one occurrence is moved, or retried if it has failed. That is a `ConflictError`
        while it runs.
        """
        overrides = partial(self._with_overrides, as_dict(params)) if params is not None else None
        self._edit(connection, partial(actions.request_run, self._editor, id, overrides))

    def backfill(
        self,
        id: str,
        start: datetime | date | str,
        end: datetime | date | str,
        *,
        skip_succeeded: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Ask for a run of each slot from `start` to `end` inclusive, and answer how many were not waiting already."""
        check_flag(skip_succeeded, "skip_succeeded")
        check_flag(dry_run, "dry_run")
        action = partial(
            backfills.backfill, self._editor, id, start, end, skip_succeeded=skip_succeeded, dry_run=dry_run
        )
        return self._edit(None, action)

    def cancel_pending(self, id: str) -> int:
        """Withdraw the extra runs that wait, and answer how many there were."""
        return self._edit(None, partial(actions.cancel_pending, self._editor, id))

    def interrupt(self, id: str, *, run_id: int | None = None) -> bool:
        """Ask the current run to stop, on whichever node, with no retry. That goes for all its shards.

        The answer is False if none is running, or if `run_id` is not the one that is.
        """
        wanted = None if run_id is None else check_run_id(run_id, "run_id")
        run_ids = self._edit(None, partial(actions.request_stop, self._editor, id, wanted))
        if run_ids and self._database.joined() is None:
            self._node.in_progress.interrupt(run_ids)
        return run_ids is not None

    def adopt(self, id: str) -> None:
        """Make a task that code has declared an ordinary one, which any node with its handler runs."""
        self._edit(None, partial(actions.adopt, self._editor, id))

    # Failures.

    def retry(self, run_id: int) -> None:
        """Run that run's failed occurrence again, with its own time and parameters, and a fresh set of attempts."""
        self._edit(None, partial(retrying.retry, self._editor, check_run_id(run_id, "run_id")))

    def retry_failed(
        self,
        *,
        handler: str | None = None,
        error: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> int:
        """`retry` each failed job, and each task whose last occurrence failed. `error` is the name of a class."""
        wanted = self._failure_filter(handler, error, since, until)
        with self._changing(None):
            return retrying.for_each_failure(self._editor, wanted, retrying.run_again, "retry_failed")

    def discard_failed(
        self,
        *,
        handler: str | None = None,
        error: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> int:
        """Delete the failed jobs that `retry_failed` would take, and answer how many."""
        wanted = self._failure_filter(handler, error, since, until)
        with self._changing(None):
            return retrying.for_each_failure(self._editor, wanted, retrying.discard, "discard_failed")

    def _failure_filter(self, handler: str | None, error: str | None, since: object, until: object) -> FailureFilter:
        for field, name in ("handler", handler), ("error", error):
            if name is not None:
                check_text(name, field, 190)
        first = None if since is None else parse_time(since, self.zone, "since")
        last = None if until is None else parse_time(until, self.zone, "until")
        return FailureFilter(handler, error and error.strip().rpartition(".")[2], first, last)

    # Pools.

    def limit_pool(self, pool: str, runs: int | None) -> None:
        """Allow at most so many stored runs at once in the pool, across all nodes. 0 holds it, and None lifts that."""
        most = None if runs is None else check_count(runs, "runs")
        self._edit(None, partial(actions.limit_pool, self._editor, self._pool_name(pool), most))

    def limit_rate(self, pool: str, starts: int | None, per: Duration = "1s") -> None:
        """Allow at most so many stored runs to start in the pool in any stretch of `per`, across all nodes."""
        stretch = parse_duration(per, "per", positive=True)
        if starts is not None and check_count(starts, "starts") == 0:
            raise InvalidInputError("starts is 0: to hold a pool, call limit_pool(pool, 0)", "starts", "out_of_range")
        action = partial(actions.limit_rate, self._editor, self._pool_name(pool), starts, starts and stretch)
        self._edit(None, action)

    def _pool_name(self, pool: str) -> str:
        if not isinstance(pool, str) or not 0 < len(pool) <= 190:
            raise InvalidInputError(f"pool {show(pool)} is not a name of 1 to 190 characters", "pool", "bad_key")
        require_storable(self._database, pool=pool)
        return str.__str__(pool)

    # Calendars.

    def save_calendar(self, name: str, calendar: Calendar, *, if_revision: int | None = None) -> int:
        """Save a calendar that triggers can name, and answer its revision. Re-arming their tasks causes no run."""
        name, wanted = (
            self._calendar_name(name),
            None if if_revision is None else check_count(if_revision, "if_revision"),
        )
        return self._edit(
            None, partial(calendars.save_calendar, self._editor, name, _require_calendar(calendar), wanted)
        )

    def delete_calendar(self, name: str) -> None:
        """Remove a saved calendar, unless a task uses it."""
        calendars.delete_calendar(self._editor, self._calendar_name(name))

    def calendar_revision(self, name: str) -> int:
        """What `save_calendar` takes as `if_revision`. It is 0 if no calendar has the name."""
        return calendars.revision_of(self._database, self._calendar_name(name))

    def calendar_tasks(self, name: str, *, limit: int = 100) -> list[str]:
        """The ids of the tasks that name the calendar."""
        return calendars.users_of(self._database, self._calendar_name(name), check_count(limit, "limit"))

    def preview_calendar(self, name: str, calendar: Calendar, *, limit: int = 100) -> list[MovedRun]:
        """The first coming run of each task that saving the calendar would move. Nothing is saved."""
        name, most = self._calendar_name(name), check_count(limit, "limit")
        return calendars.moved_runs(self._database, name, _require_calendar(calendar), most)

    def _calendar_name(self, name: str) -> str:
        name = check_id(name, "name")
        require_storable(self._database, name=name)
        return name

    # Who, and in which transaction.

    @contextmanager
    def acting_as(self, name: str, note: str = "") -> Iterator[None]:
        """Have the change log say that `name` made the changes in this block, and why."""
        check_text(name, "name", 200)
        check_text(note, "note", 2_000)
        if not name.strip():
            raise InvalidInputError("name is empty", "name", "required")
        token = ACTOR.set(Actor(name, note))
        try:
            yield
        finally:
            ACTOR.reset(token)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the calls in this block one transaction, which an exception rolls back."""
        with self._changing(None), all_or_nothing(self._database):
            yield

    def _edit(self, given: Joinable, action: Callable[[], T], *, wake: bool = True) -> T:
        """A transaction of our own is made again if it loses a deadlock, as racing editors' do on MySQL."""
        for _ in range(_MOST_DEADLOCKS if self._database.joined() is None else 0):
            try:
                with self._changing(given, wake=wake):
                    return action()
            except Deadlock:  # A caller's transaction gets the driver's error instead.
                continue
        with self._changing(given, wake=wake):
            return action()

    @contextmanager
    def _changing(self, given: Joinable, *, wake: bool = True) -> Iterator[None]:
        """Join the caller's transaction, if there is one, and wake this node when the change is committed."""
        database = self._database
        connection = None if given is None else connection_of(given)
        if connection is not None and dialect_named(connection.dialect.name, "connection") is not database.dialect:
            message = (
                f"connection is to {connection.dialect.name}, but the manager's database is {database.engine.name}"
            )
            raise InvalidInputError(message, "connection", "wrong_type")
        with nullcontext() if connection is None else database.joining_caller(connection):
            yield
            joined = database.joined()
            if wake and joined is None:
                self._node.wake()
            elif wake and joined is not None and self._scheduler.running:
                database.on_commit(joined, self._node.expect_commit)


def _require_calendar(calendar: object) -> Calendar:
    if not isinstance(calendar, Calendar):
        raise InvalidCallError(f"calendar must be a Calendar, not {show(calendar)}", "calendar", "wrong_type")
    return calendar
