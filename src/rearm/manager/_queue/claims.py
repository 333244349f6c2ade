"""The one claim: lock the rows at the front of some lines, block those that may not run yet, and lease the others."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from rearm._schedule.misfire import SKIP
from rearm._time.durations import SECOND, format_duration
from rearm.manager._alerts.rules import LATE_AFTER, LateSlot
from rearm.manager._db.columns import Query
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import LARGEST_BATCH
from rearm.manager._db.tables import runs
from rearm.manager._definitions import CheckedOptions, load_options
from rearm.manager._errors import StoredDataError
from rearm.manager._queue import keys, lines, records, shards
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.lines import Position
from rearm.manager._queue.removal import remove_if_orphaned
from rearm.manager._queue.rows import (
    BACKFILL,
    BLOCKED_BY_KEY,
    BLOCKED_BY_TASK,
    FOLLOW,
    IDLE,
    JOB,
    ONCE,
    QUEUE_ROWS,
    REQUEST,
    RUNNING,
    SHARD,
    SLOT,
    SPLIT,
    WAITING,
    QueueRow,
)
from rearm.manager._queue.task import Task
from rearm.manager._queue.transaction import Transaction

# A row that cannot be read is looked at again this much later. It may have been mended by then, or suit another node.
SET_ASIDE = 60 * SECOND
UNREADABLE = StoredDataError, ImportError

_WHILE_EDITED = SECOND // 10


@dataclass(slots=True, eq=False)
class Claim:
    """An attempt that this node has the lease of."""

    row: QueueRow  # As it was claimed.
    options: CheckedOptions
    params: str
    previous_run_id: int | None
    definition: str | None = None  # The text of `options`, if those are a schedule's.
    run_id: int = 0


class Claiming:
    """Gathers a transaction's claims. `finish` logs them, which gives them their fencing tokens."""

    def __init__(
        self, transaction: Transaction, endings: Endings, lease: int, passed: dict[str, Position], due_by: int
    ) -> None:
        """`passed` is how far earlier claims have got in each line. Rows that are due after `due_by` are left."""
        self._transaction, self._endings, self._length_of_lease = transaction, endings, lease
        self._passed, self._due_by = passed, due_by
        self.claims: list[Claim] = []
        self.reached: dict[str, Position | None] = {}  # For each line that was read: how far, or None if to its end.
        self.served: set[str] = set()  # The lines in which it got somewhere.
        self.is_plain = True  # Each row that it met could be given back, and has no key or job that waits for it.

    @property
    def lease_until(self) -> int:
        return self._transaction.now + self._length_of_lease

    def claim(self, first_due: dict[str, int], until: int, places: int, ahead: int = 0) -> list[Claim]:
        """Claim from these lines for so many free `places`, and up to `ahead` more that can be given back."""
        before, most = len(self.claims), min(places + ahead, LARGEST_BATCH)
        rows = self._lock_fronts(first_due, until, most)
        self._take_all(rows, before + places, before + most)
        # Keyed rows come in crowds, and blocking them a few at a time would hold up all that is behind them.
        if len(self.claims) < before + places and any(row.state == BLOCKED_BY_KEY for row in rows) and len(rows) > 1:
            self._transaction.flush()
            self._take_all(self._lock_fronts(first_due, until, LARGEST_BATCH), before + places, before + most)
        return self.claims[before:]

    def _lock_fronts(self, first_due: dict[str, int], until: int, most: int) -> list[QueueRow]:
        transaction, dialect = self._transaction, self._transaction.dialect
        starts = {line: max(Position(due), self._passed.get(line, Position(due))) for line, due in first_due.items()}
        shares = dict.fromkeys(first_due, most)
        if len(shares) > 1:
            found = lines.fronts(transaction.connection, dialect, shares, min(starts.values()), until, most)
            if len(found) == most:  # Otherwise there is room for all that is due.
                shares = Counter(row.line for row in found)
        rows, query = [], _lock_due(dialect, transaction.connection.schema_for_object(runs))
        for line, share in shares.items():
            values = {"line": line, "until": until, "most": share, **starts[line]._asdict()}
            found_rows = dialect.fetch_all(transaction.connection, query, values)
            is_full, locked = len(found_rows) == share, transaction.rows.take(found_rows)
            has_more = is_full and locked
            self.reached[line] = _position(locked[-1]) if has_more else None
            if not has_more and until < self._due_by:  # The line must keep its place among the runs in memory.
                later = lines.first_after(transaction.connection, line, until)
                self.reached[line] = None if later is None else Position(later)
                self.served.add(line)
            rows += [row for row in locked if row.state == WAITING and row.line == line]
        if len(shares) > 1:
            rows.sort(key=lambda row: (row.due, row.occurrence))
        return rows

    def _take_all(self, rows: list[QueueRow], places: int, most: int) -> None:
        transaction, now = self._transaction, self._transaction.now
        first_of_key = keys.firsts(transaction, {row.key for row in rows if row.key is not None})
        if others := [row for row in rows if row.options is None]:
            transaction.lock_schedules(transaction.lock({row.task_id for row in others}))
        for row in rows:
            if row.state != WAITING:  # The claim of another of its task's rows has blocked it.
                continue
            if row.due > now:  # The database's clock has been set back since the loop last read it.
                self._leave(row)
                continue
            if row.key is not None and row.key in first_of_key and not keys.may_run(row, first_of_key[row.key]):
                row.enter(BLOCKED_BY_KEY)
                transaction.keys_to_pass.add(row.key)
            elif len(self.claims) >= most or (row.key is not None and row.key not in first_of_key):
                self._leave(row)
                continue
            elif not self._take(row, must_be_returnable=len(self.claims) >= places):
                self._leave(row)
                most = min(most, max(places, len(self.claims)))
                continue
            self.served.add(row.line)

    def _leave(self, row: QueueRow) -> None:
        self.reached[row.line] = min(filter(None, (self.reached.get(row.line), _position(row))), default=None)

    def _take(self, row: QueueRow, *, must_be_returnable: bool) -> bool:
        """Answer whether the row was dealt with, which need not mean that it was claimed."""
        transaction, now, line = self._transaction, self._transaction.now, row.line
        if row.options is None and row.task_id not in transaction.rows.held:
            if not remove_if_orphaned(transaction, row):
                row.due = now + _WHILE_EDITED  # It must not stay at the front while an editor has its task.
            return True
        try:
            if row.options is None:
                task, options = self._endings.task(row.task_id), self._endings.options_of(row)
            else:
                row.require_sound()
                task, options = None, load_options(row.options)
        except UNREADABLE as error:
            set_aside(transaction, row, error)
            return True
        assert options is not None
        if task is not None:
            task.stamp(row)
            if row.line != line:  # Its definition has the last word, and may be for other nodes.
                return True
        is_returnable = _is_returnable(row, options, task)
        self.is_plain &= is_returnable and row.key is None and not row.awaited
        if must_be_returnable and not is_returnable:
            self.served.add(line)  # It wants only a free place, so its line is not to be paused.
            return False
        if (cause := _why_too_late(row, options, now)) is not None:
            if not self._endings.prepare([row]):
                return False
            self._endings.miss(row, options, cause, now)
        elif task is None:
            self._lease(Claim(row, options, row.params or "{}", row.run_id))
        elif self._take_slot(task) if row.is_own else self._take_extra(task, row):
            if row.state == SPLIT:
                shards.split(task, row)
            else:
                self._lease(Claim(row, options, task.params_of(row), row.run_id, task.schedule.definition))
        self.served.add(line)
        return True

    def _take_slot(self, task: Task) -> bool:
        transaction, own, checked, state = self._transaction, task.own, task.checked, task.state()
        now, waited_since = transaction.now, max(own.due, own.ready_at)
        if state.settled is not None:  # A calendar, or the data behind it, may have changed since the slot was found.
            records.log_passed_over(transaction, own, checked, state.retime(None, checked, now))
        if own.attempt == 0 and now - waited_since > LATE_AFTER:
            transaction.late_slots.append(LateSlot(task.id, own.handler, task.schedule.serial, waited_since))
        missed = state.take(checked, now)
        if state.current is None:
            if missed is not None:
                (task.schedule.last_run_id,) = records.log_missed(transaction, [own], checked, None)
                own.start_afresh(transaction.serial())
            own.state = IDLE
            task.store(state)
            task.note_if_ended()
            return False
        records.log_passed_over(transaction, own, checked, missed)
        own.scheduled_at = state.current.scheduled
        own.enter(_state_in_progress(task, own))
        task.store(state)
        return True

    def _take_extra(self, task: Task, row: QueueRow) -> bool:
        """An earlier slot goes first, and a backfill last. Its slots go in order, as a follower's occurrences do."""
        own, now = task.own, self._transaction.now
        before_it = [own, *self._transaction.lock(task.extras(REQUEST, 1))] if row.kind == BACKFILL else [own]
        gives_way = any(
            each.state == WAITING and each.due <= now and (row.kind == BACKFILL or _owed_since(each) <= row.due)
            for each in before_it
        )
        if task.is_running or gives_way or (row.kind in (BACKFILL, FOLLOW) and task.extras(row.kind, 1) != [row.id]):
            row.enter(BLOCKED_BY_TASK)
            return False
        row.enter(_state_in_progress(task, row))
        row.ready_at, own.behind = now, row.id
        if own.state != IDLE:
            own.wait(now)
        return True

    def _lease(self, claim: Claim) -> None:
        row = claim.row
        if row.checkpoint is not None and records.had_other_params(self._transaction, row, claim.options, claim.params):
            row.checkpoint = None
        row.attempt += 1
        row.lease_until = self.lease_until
        row.enter(RUNNING)
        self.claims.append(claim)

    def finish(self) -> None:
        transaction = self._transaction
        if unlogged := [claim for claim in self.claims if not claim.run_id]:
            transaction.flush_inserts(runs)  # Slots that were passed over come before the run in the log.
            rows, options = [each.row for each in unlogged], [each.options for each in unlogged]
            columns = records.new_records(transaction, rows, options, [each.params for each in unlogged])
            drawn = [row.next_run_id for row in rows if row.next_run_id is not None]
            ids = records.insert(transaction, columns, drawn if len(drawn) == len(rows) else None)
            for claim, id in zip(unlogged, ids, strict=True):
                claim.run_id, claim.row.run_id, claim.row.next_run_id = id, id, None
            transaction.witness = ids[0]


@cache
def _lock_due(dialect: Dialect, schema_name: str | None) -> Query:
    locking = lines.from_a_position(dialect, QUEUE_ROWS)(sa.bindparam("line")).with_for_update(skip_locked=True)
    return dialect.drawing_run_ids(locking, _needs_no_other_lock, schema_name)


def _needs_no_other_lock(row: Any) -> sa.ColumnElement[bool]:
    """Such a row's token can be drawn at once. Any other's might be overtaken by a run of its task or its key."""
    return sa.and_(sa.or_(row.kind == JOB, row.kind == ONCE), row.key.is_(None))


def _position(row: QueueRow) -> Position | None:
    """A damaged row has none."""
    return Position(row.due, row.occurrence) if type(row.due) is type(row.occurrence) is int else None


def _owed_since(own: QueueRow) -> int:
    """A slot that passed during a run stands in line at the run's end, but no later request may overtake it."""
    return own.due if own.attempt else own.scheduled_at


def _state_in_progress(task: Task, row: QueueRow) -> str:
    """An occurrence that has had an attempt of its own stays in one piece."""
    return SPLIT if row.shards is not None or (task.checked.shards > 1 and row.attempt == 0) else RUNNING


def _is_returnable(row: QueueRow, options: CheckedOptions, task: Task | None) -> bool:
    """Whether its claim could be undone without trace, and nothing would be lost if its node died before it began."""
    if not options.recover or options.misfire is SKIP or row.expires_at is not None or row.losses is not None:
        return False
    if task is None:
        return row.is_job
    return row.is_own and options.shards == 1 and task.schedule.settled is None and not task.schedule.has_extras


def _why_too_late(row: QueueRow, options: CheckedOptions, now: int) -> str | None:
    if row.expires_at is not None and row.expires_at <= now:
        return why_expired(options)
    if options.misfire is not SKIP or not (row.is_job or row.kind in (SLOT, SHARD)):
        return None
    # The first attempt at a slot is left to the schedule's own misfire rule.
    if row.losses is not None:
        late = now - row.due
    else:
        late = now - max(row.due, row.ready_at) if row.is_job and row.attempt == 0 else 0
    return (
        f"it was more than its misfire_grace of {format_duration(options.grace)} late" if late > options.grace else None
    )


def why_expired(options: CheckedOptions) -> str:
    return f"it expired, after {format_duration(options.expires or 0)}"


def set_aside(transaction: Transaction, row: QueueRow, error: Exception) -> None:
    """Put off whatever brought the row to a node's notice, so that it harms no other."""
    later = transaction.now + SET_ASIDE
    transaction.unreadable.append((row.task_id, error))
    if row.state == RUNNING:
        row.lease_until = later
        return
    if row.state == WAITING:
        row.due, row.losses = later, None
        row.enter(WAITING)
    if row.expires_at is not None:
        row.expires_at = max(row.expires_at, later) if type(row.expires_at) is int else later
