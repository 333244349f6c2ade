"""The rows of the queue and of the schedules, and what their columns mean.

Every task has one **own row** in the queue, under the task's id. A job is that row and nothing else. A task with a
schedule keeps its next slot there. The own row is also the task's lock: whoever changes any of its rows holds it.

A schedule's other occurrences have ids such as `/backfill/report/2030-01-05T02:00:00`. No task's id has a slash, so
they are found by a prefix, in the order in which they are to run, and with no index but the primary key.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from rearm._time.durations import DAY
from rearm.manager._db.tables import queue, schedules
from rearm.manager._errors import StoredDataError

# The kinds of row. The first three are own rows.
JOB = "job"
ONCE = "once"  # A job that holds its id after it has ended.
SLOT = "slot"
REQUEST = "request"
RETRY = "retry"  # A failed occurrence that somebody has asked to run again. It is filed with the requests.
BACKFILL = "backfill"
FOLLOW = "follow"  # From a success of the task that this one follows.
SHARD = "shard"

# The states of a row.
WAITING = "waiting"  # It is claimed once it is due. No other state is looked at by a claim.
RUNNING = "running"
SPLIT = "split"  # Its shards are running in its place.
BLOCKED_BY_TASK = "blocked_by_task"  # Another occurrence of its task runs, or goes first.
BLOCKED_BY_KEY = "blocked_by_key"
BLOCKED_BY_PARENTS = "blocked_by_parents"
PAUSED = "paused"
IDLE = "idle"  # The own row of a schedule that has no next slot.
FAILED = "failed"
FAILED_EARLIER = "failed_earlier"  # It can still be retried, but a later occurrence of its task has ended since.
SUCCEEDED = "succeeded"  # A job of the kind `once`, which is no longer listed.
DISCARDED = "discarded"  # Likewise, after `discard_failed`.
VACANT = "vacant"  # An own row with no task. It is kept only while the run of a deleted task goes on.

IN_PROGRESS = RUNNING, SPLIT
BLOCKED = BLOCKED_BY_TASK, BLOCKED_BY_KEY, BLOCKED_BY_PARENTS
UNLISTED = SUCCEEDED, DISCARDED, VACANT

SUSPECT_AFTER = 2  # An occurrence that has been lost so many times in a row may be what kills the nodes.

_FIRST_TIME, _LAST_TIME = -719_162 * DAY, 2_932_897 * DAY  # The years 1 to 9999.


def is_time(value: object) -> bool:
    return type(value) is int and _FIRST_TIME <= value < _LAST_TIME


class Line(NamedTuple):
    """Rows that any one node treats alike wait in one line, by due time. A claim reads only the lines it can serve."""

    pool: str
    handler: str
    priority: int = 0
    recurring: bool = False  # A pool's places go in turn to these and to the rest.
    declared: str = ""  # The task's id, if only the nodes that declare it may run it.
    suspect: bool = False

    def __str__(self) -> str:
        marks = "r" * self.recurring + "s" * self.suspect
        return f"{self.handler}/{self.priority}/{marks}/{self.declared}/{self.pool}"

    @staticmethod
    @lru_cache(maxsize=1024)
    def text(*fields: Any) -> str:
        return str(Line(*fields))

    @staticmethod
    @lru_cache(maxsize=4096)
    def read(text: str) -> Line:
        handler, priority, marks, declared, pool = text.split("/", 4)
        return Line(pool, handler, int(priority), "r" in marks, declared, "s" in marks)

    @staticmethod
    def is_readable(text: str) -> bool:
        """A damaged row is in nobody's line."""
        try:
            Line.read(text)
        except (ValueError, TypeError, AttributeError):
            return False
        return True


def failure_line(handler: str, error_class: str) -> str:
    """Failed rows stand in lines too, one for each handler and class of error, so that the index groups them."""
    return f"{handler}/{error_class}"


@dataclass(slots=True, eq=False)
class QueueRow:
    """One occurrence. Its fields, but for the last, are the table's columns in their order."""

    id: str
    task_id: str
    kind: str = JOB
    occurrence: int = 0  # A serial number, which all its attempts and shards have. It orders rows as they were stored.
    state: str = VACANT
    line: str = ""
    handler: str = ""
    pool: str = ""
    scheduled_at: int = 0
    due: int = 0  # When its next attempt may start or, once it has ended, when it did.
    ready_at: int = 0  # When it last joined its line. Its wait counts from this or from `due`, whichever is later.
    params: str | None = None  # A job's parameters, or those that a request overrides.
    options: str | None = None  # The rest of a job's definition.
    meta: str | None = None
    expires_at: int | None = None
    key: str | None = None
    key_place: int | None = None  # Its place in its key's line, while it is in that.
    shard: int | None = None
    shards: int | None = None

    attempt: int = 0  # How many have begun.
    failures: int = 0  # How many of those the body itself failed.
    losses: int | None = None  # If its last attempt was cut short: how many were lost in a row. A shutdown adds none.
    postponed_since: int | None = None  # The first of the `RetryAfter`s that it has raised in a row.
    checkpoint: str | None = None
    run_id: int | None = None  # The record of its latest attempt.
    lease_until: int | None = None
    interrupted: bool = False  # An operator has asked it to stop.

    # These are about the whole task, and mean something in an own row alone.
    enabled: bool = True
    revision: int = 0
    behind: str | None = None  # The id of the task's occurrence in progress, if that is another row.
    awaited: bool = False  # Other jobs depend on it.
    search_text: str | None = None  # What a search is to find, unless the id and the handler are all of that.

    next_run_id: int | None = None  # An id for its next record, if a claim has drawn one along with its lock.

    @property
    def is_own(self) -> bool:
        return self.id == self.task_id

    @property
    def is_job(self) -> bool:
        return self.kind == JOB or self.kind == ONCE

    @property
    def is_leaving(self) -> bool:
        return self.id.startswith("/leaving/")

    def require_sound(self) -> None:
        """SQLite lets any value into any column. A due time can be worked out again."""
        self.due = self.due if is_time(self.due) else self.scheduled_at
        if not (is_time(self.scheduled_at) and type(self.attempt) is type(self.failures) is int):
            raise StoredDataError(f"the stored task {self.task_id!r} has a damaged state; save it again or delete it")

    def start_afresh(self, occurrence: int) -> None:
        """Become another occurrence, which has had no attempt."""
        self.occurrence = occurrence
        self.attempt = self.failures = 0
        self.losses = self.postponed_since = self.checkpoint = self.run_id = self.shards = self.expires_at = None

    def enter(self, state: str) -> None:
        """Change state, and with it join or leave its key's line. The holder is first there, then a recovery."""
        self.state = state
        if self.key is None or state not in (WAITING, RUNNING, BLOCKED_BY_KEY):
            self.key_place = None
        elif state == RUNNING:
            self.key_place = 0
        else:
            self.key_place = max(self.due, 2) if self.losses is None else 1

    def join_line(self, now: int) -> None:
        self.ready_at = now
        self.enter(WAITING)

    def wait(self, now: int) -> None:
        """Put an own row where it is to wait for its time. Only its parents' successes free it from them."""
        if self.state == BLOCKED_BY_PARENTS:
            return
        if not self.enabled:
            self.enter(PAUSED)
        elif self.behind is not None:
            self.enter(BLOCKED_BY_TASK)
        elif self.state == WAITING:
            self.enter(WAITING)  # Its wait goes on, but its due time or its key may have changed.
        else:
            self.join_line(now)


@dataclass(slots=True, eq=False)
class ScheduleRow:
    """A definition, and where its trigger stands. Its fields are the table's columns, in their order."""

    id: str
    serial: int  # It differs when an id is used again.
    definition: str = ""
    transient: bool = False
    declared: bool = False
    follows: str | None = None
    next_slot: int | None = None  # While that slot is being attempted, it stays here until the attempts have ended.
    armed_at: int = 0
    settled: str | None = None
    outdated: bool = False  # The attempts in the own row are at a slot of an earlier schedule.
    superseded: bool = False  # The schedule was changed during the run in progress, and counts from its end.
    has_extras: bool = False  # It may have requests, backfills or a follower's occurrences.
    last_run_id: int | None = None
    failed_occurrence: int | None = None  # Its last occurrence, if that failed.
    stale_at: int | None = None  # When `expect_success` runs out.
    ended_at: int | None = None  # When a transient schedule ended without being removed.


QUEUE_COLUMNS = tuple(field.name for field in fields(QueueRow)[:-1])
SCHEDULE_COLUMNS = tuple(field.name for field in fields(ScheduleRow))
QUEUE_ROWS = sa.select(*(queue.c[name] for name in QUEUE_COLUMNS))
SCHEDULE_ROWS = sa.select(*(schedules.c[name] for name in SCHEDULE_COLUMNS))

IS_OWN_ROW = sa.or_(queue.c.id < "/", queue.c.id >= "0")


def row_id(folder: str, task_id: str, *parts: int | str) -> str:
    """The id of a row that is not an own row. Numbers are padded, so that they sort."""
    return "/".join(("", folder, task_id, *(f"{part:018d}" if isinstance(part, int) else part for part in parts)))


def leaving_id(task_id: str) -> str:
    """Where a run in progress is moved when its task is deleted or replaced. Nothing follows from its end."""
    return row_id("leaving", task_id)


def under(prefix: str) -> tuple[sa.ColumnElement[bool], ...]:
    """The condition that a row's id begins with `prefix` and a slash."""
    return queue.c.id > f"{prefix}/", queue.c.id < f"{prefix}0"
