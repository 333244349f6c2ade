"""A task that has a schedule: between its rows and the `ScheduleState` that decides for it."""

from __future__ import annotations

import json

from rearm._schedule.occurrence import Occurrence
from rearm._schedule.state import ScheduleState
from rearm._triggers.calendars import Calendar
from rearm._triggers.settled import Settled
from rearm.manager._definitions import CheckedDefinition, CheckedOptions, dump, load
from rearm.manager._errors import StoredDataError
from rearm.manager._queue.rows import (
    BACKFILL,
    BLOCKED_BY_TASK,
    FOLLOW,
    IDLE,
    IN_PROGRESS,
    PAUSED,
    REQUEST,
    RETRY,
    SLOT,
    SUSPECT_AFTER,
    WAITING,
    Line,
    QueueRow,
    ScheduleRow,
    is_time,
    leaving_id,
    row_id,
)
from rearm.manager._queue.transaction import Transaction

FOLDERS_OF_EXTRAS = REQUEST, BACKFILL, FOLLOW

_MOST_REQUESTS_LINED_UP = 100
# These are the values of `Occurrence.series`.
_THIS_SCHEDULE, _EARLIER_SCHEDULE, _EXTRA = 1, 0, -1


def require_sound(own: QueueRow, schedule: ScheduleRow) -> None:
    own.require_sound()
    if not (is_time(schedule.armed_at) and (schedule.next_slot is None or is_time(schedule.next_slot))):
        raise StoredDataError(f"the stored task {own.id!r} has a damaged state; save it again or delete it")


def read_state(own: QueueRow, schedule: ScheduleRow, extra_began: int = 0) -> ScheduleState:
    require_sound(own, schedule)
    state = ScheduleState(own.enabled, schedule.next_slot, schedule.armed_at, _THIS_SCHEDULE)
    state.settled = _read_settled(schedule.settled)
    if own.state in IN_PROGRESS or own.attempt:
        series = _EARLIER_SCHEDULE if schedule.outdated else _THIS_SCHEDULE
        slot, owed = own.scheduled_at, own.losses is not None
        if not schedule.outdated:
            state.next_slot = None
        if own.state in IN_PROGRESS:
            state.current = Occurrence(slot, own.attempt, series, slot, owed=owed, superseded=schedule.superseded)
        else:
            state.retry, state.retry_at = Occurrence(slot, own.attempt + 1, series, slot, owed=owed), own.due
    if own.behind is not None and own.behind != leaving_id(own.id):
        state.current = Occurrence(extra_began, 1, _EXTRA, extra_began, superseded=schedule.superseded)
    return state


def _read_settled(text: str | None) -> Settled | None:
    """A damaged value is forgotten, which matters only to an edit of the task's calendar or jitter."""
    try:
        return None if text is None else Settled.from_json(json.loads(text))
    except (TypeError, ValueError, LookupError, AttributeError):
        return None


def stamp(row: QueueRow, handler: str, options: CheckedOptions, params: str, *, declared: bool = False) -> None:
    """Copy into a row what decides where it waits. A run in progress keeps its pool's place and its key."""
    row.handler, row.pool = handler, options.pool
    if row.state not in IN_PROGRESS:
        is_recurring = row.kind == FOLLOW or (row.kind == SLOT and bool(options.schedule))
        is_suspect = (row.losses or 0) >= SUSPECT_AFTER
        row.line = Line.text(row.pool, handler, options.priority, is_recurring, row.task_id * declared, is_suspect)
        row.key = options.key_for(params)


class Task:
    """A locked own row, with its schedule."""

    def __init__(self, transaction: Transaction, own: QueueRow) -> None:
        schedule = transaction.schedules.held.get(own.id) or transaction.lock_schedule(own)
        if schedule is None:
            raise StoredDataError(f"the stored task {own.id!r} has lost its schedule; save it again or delete it")
        self.transaction, self.id, self.own, self.schedule = transaction, own.id, own, schedule
        self._checked: CheckedDefinition | None = None

    @property
    def checked(self) -> CheckedDefinition:
        if self._checked is None:
            self._checked = load(self.id, self.schedule.definition, self.transaction.calendars)
        return self._checked

    @checked.setter
    def checked(self, checked: CheckedDefinition) -> None:
        self._checked = checked

    @property
    def is_running(self) -> bool:
        return self.own.state in IN_PROGRESS or self.own.behind is not None

    @property
    def has_ended(self) -> bool:
        """Whether nothing is running and no run is to come."""
        return self.own.state == IDLE and not (self.is_running or self.schedule.has_extras or self.schedule.follows)

    def state(self, extra_began: int = 0) -> ScheduleState:
        return read_state(self.own, self.schedule, extra_began)

    def params_of(self, row: QueueRow) -> str:
        """A request has the parameters that it overrides, and a retried occurrence all that it failed with."""
        if row.params is None or row.kind == RETRY:
            return row.params or self.checked.params_text
        return dump(self.checked.params | json.loads(row.params))

    def stamp(self, row: QueueRow) -> None:
        stamp(row, self.checked.handler, self.checked, self.params_of(row), declared=self.schedule.declared)

    def expiry_after(self, time: int) -> int | None:
        return None if self.checked.expires is None else time + self.checked.expires

    def expect_success(self) -> None:
        """Start the time within which the task must succeed, if it has one."""
        within = self.checked.expect_success
        self.schedule.stale_at = self.transaction.now + within if within and self.own.enabled else None

    def note_if_ended(self) -> None:
        """A transient task that has no run to come is pruned `keep_runs` after this time.

        If only a saved calendar keeps a slot from it, that is the slot's time, as an edit may yet bring it back.
        """
        now, schedule = self.transaction.now, self.schedule
        schedule.ended_at = now if schedule.transient and self.has_ended else None
        if schedule.ended_at is not None and self.checked.calendar_names:
            every_day = load(self.id, schedule.definition, lambda _: Calendar(weekend=()))
            schedule.ended_at = every_day.rule._next(now, now, (now, now, now), every_day.zone) or now

    def store(self, state: ScheduleState, *, not_before: int | None = None) -> None:
        """Write the state back, and put the own row where it says.

        A slot that has passed keeps its place in its line, unless `not_before` sends it to the end: after a run, so
        that a task which is catching up shuts nobody out, and after an edit.
        """
        own, schedule, current = self.own, self.schedule, state.current
        attempt = state.retry if current is None or current.extra else current
        own.enabled, schedule.armed_at = state.enabled, state.armed_at
        schedule.settled = None if state.settled is None else json.dumps(state.settled.to_json())
        schedule.superseded = current is not None and current.superseded
        schedule.outdated = attempt is not None and attempt.series != state.series
        schedule.next_slot = state.next_slot if attempt is None or schedule.outdated else attempt.scheduled
        self.stamp(own)
        if own.state in IN_PROGRESS:
            return
        if attempt is None and state.next_slot is None:
            own.expires_at = None
            own.enter(IDLE)
            return
        if attempt is None and state.next_slot is not None:
            has_moved = own.scheduled_at != state.next_slot or own.state != WAITING or own.due < state.next_slot
            own.scheduled_at = state.next_slot
            if not_before is not None:
                own.due = max(state.next_slot, not_before)
            elif has_moved:
                own.due = state.next_slot
        own.expires_at = self.expiry_after(own.scheduled_at) if own.enabled else None
        own.wait(self.transaction.now)

    # Requests, backfills and a follower's occurrences.

    def add_extra(self, id: str, kind: str, scheduled_at: int, occurrence: int, params: str | None = None) -> QueueRow:
        """It is blocked until `line_up` finds that its turn has come."""
        now = self.transaction.now
        row = QueueRow(id, self.id, kind, occurrence, BLOCKED_BY_TASK, scheduled_at=scheduled_at, params=params)
        row.due = row.ready_at = now
        row.expires_at = self.expiry_after(now)
        self.stamp(row)
        self.schedule.has_extras, self.schedule.ended_at = True, None
        return self.transaction.rows.put(row)

    def extras(self, folder: str, most: int = 1_000_000) -> list[str]:
        """The ids in one of `FOLDERS_OF_EXTRAS`, in the order in which they are to run."""
        return self.transaction.ids_under(f"{row_id(folder, self.id)}/", most) if self.schedule.has_extras else []

    def line_up(self) -> None:
        """Unblock the extra runs that may be next: the requests, and the first of each other kind.

        They go into their lines side by side, as nobody can know yet which a node will come to first. The claim of
        one blocks the others.
        """
        if not self.schedule.has_extras:
            return
        transaction = self.transaction
        ids = [*self.extras(REQUEST, _MOST_REQUESTS_LINED_UP), *self.extras(BACKFILL, 1), *self.extras(FOLLOW, 1)]
        if not ids and not transaction.waits:  # An editor's snapshot may be too old to tell.
            self.schedule.has_extras = False
        for row in transaction.lock(ids):
            if row.state in IN_PROGRESS:
                continue
            self.stamp(row)
            if row.kind == FOLLOW and not self.own.enabled:
                row.enter(PAUSED)
            elif self.is_running:
                row.enter(BLOCKED_BY_TASK)
            elif row.state in (BLOCKED_BY_TASK, PAUSED):
                if row.kind == BACKFILL:  # It goes to the end of its line, so that a long backfill shuts nobody out.
                    row.due = max(row.due, transaction.now)
                row.join_line(transaction.now)
            else:
                row.enter(row.state)  # Its key may have changed.
