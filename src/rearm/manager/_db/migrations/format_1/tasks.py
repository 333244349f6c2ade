"""Moving the tasks, a batch at a time and in order of id."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cache, partial
from itertools import count
from typing import Any

import sqlalchemy as sa

from rearm._schedule.state import ScheduleState
from rearm._triggers.calendars import Calendar
from rearm._triggers.settled import Settled
from rearm.manager._alerts.tables import troubles
from rearm.manager._db import tables
from rearm.manager._db.columns import by_index
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import LARGEST_BATCH, Batch, Values, chunks
from rearm.manager._db.migrations.format_1 import old_tables as old
from rearm.manager._db.migrations.format_1.logs import respelled
from rearm.manager._db.migrations.format_1.new_rows import NewRows
from rearm.manager._db.migrations.format_1.old_task import OldTask
from rearm.manager._definitions import Calendars, CheckedDefinition, load
from rearm.manager._errors import StoredDataError
from rearm.manager._queue.rows import is_time

_MOST_PENDING = 5_000  # A batch ends early once it has so many requests and backfill slots.
_ALERTED_BITS = {"failing": 1, "overdue": 2, "stale": 4}
_RECORDS = sa.select(*(column for column in old.runs.columns if column.name not in ("handler", "occurrence")))


def move_some(connection: sa.Connection, dialect: Dialect, position: Any) -> Any:
    """`position` is the last id that was moved, and the next serial number."""
    after, first_serial = position or (None, 1)
    batch = _read_batch(connection, after)
    if not batch:
        return None
    now, serials = int(connection.execute(sa.select(dialect.clock)).scalar_one()), count(first_serial)
    calendars = cache(partial(_read_calendar, connection))
    live = [task for task in batch if task.exists or task.running is not None]
    _read_records(connection, live)

    moved = []
    for task in live:
        checked = _read_definition(task, calendars) if task.exists else None
        if checked is not None and task.settled is not None:
            _follow_corrected_calendars(task, checked, now)
        moved.append((task, NewRows(task, checked, serials)))
    records = [
        {"id": id, "occurrence": occurrence, "final": final}
        for _, new in moved
        for id, (occurrence, final) in new.records.items()
    ]
    batches = [
        _insert(tables.queue, [row for _, new in moved for row in new.queue]),
        _insert(tables.schedules, [new.schedule for _, new in moved if new.schedule is not None]),
        Batch("insert", troubles, list(_troubles(connection, moved, now))),
        Batch("update", tables.runs, records),
    ]
    dialect.write(connection, batches)
    _move_declarations(connection, [task for task in batch if task.declared is not None])
    return batch[-1].id, next(serials)


def forget_calendar_uses_of_deleted(connection: sa.Connection) -> None:
    uses = tables.calendar_uses
    connection.execute(uses.delete().where(~sa.exists().where(tables.schedules.c.id == uses.c.task_id)))


def _insert(table: sa.Table, rows: list[Any]) -> Batch:
    return Batch("insert", table, columns={each.name: [getattr(row, each.name) for row in rows] for each in table.c})


# Reading.


def _read_batch(connection: sa.Connection, after: str | None) -> list[OldTask]:
    found = old.columns_of(connection, old.tasks)
    if not found:  # The database's first start was cut short.
        return []
    query = sa.select(*(old.tasks.c[each.name] for each in fields(OldTask) if each.name in found))
    query = query.where(old.tasks.c.id > (after or "")).order_by(old.tasks.c.id).limit(LARGEST_BATCH)
    batch, pending = [], 0
    for row in connection.execute(query).mappings().all():
        task = OldTask(**row)
        batch.append(task)
        if task.pending_at is not None and task.exists:  # Without that, its rows in the queue are leftovers.
            entries = old.pending.select().where(old.pending.c.task_id == task.id)
            for entry in connection.execute(entries.order_by(old.pending.c.due, old.pending.c.id)):
                task.add_pending(entry)
            pending += len(task.pending)
            if pending > _MOST_PENDING:
                break
    return batch


def _read_records(connection: sa.Connection, batch: list[OldTask]) -> None:
    """Give each task its last record, and the records of its open occurrences and of its last."""
    runs, by_id = old.runs, {task.id: task for task in batch}
    # A job that waits for its first attempt has no use for a record, and a million such jobs are common.
    ids = [task.id for task in batch if not _is_new_job(task)]
    if not ids:
        return
    has_ended = runs.c.outcome != "running", runs.c.passed_over == sa.false()
    last = by_index(sa.select(sa.func.max(runs.c.id)), "rearm_runs_task", runs).group_by(runs.c.task_id)
    last_ids = list(connection.scalars(last.where(runs.c.task_id.in_(ids), *has_ended)))
    slots = {(task.id, slot) for task in batch for slot in task.open_slots}
    for record in filter(_is_sound, connection.execute(_RECORDS.where(runs.c.id.in_(last_ids)))):
        by_id[record.task_id].last_record = record
        if record.outcome != "succeeded":
            slots.add((record.task_id, record.scheduled_at))
    for some in chunks(sorted(slots), LARGEST_BATCH // 2):
        # The first condition is for SQLite, which uses no index for the second.
        of_slots = runs.c.task_id.in_({id for id, _ in some}), sa.tuple_(runs.c.task_id, runs.c.scheduled_at).in_(some)
        query = by_index(_RECORDS, "rearm_runs_once", runs).where(*of_slots, runs.c.passed_over == sa.false())
        for record in sorted(filter(_is_sound, connection.execute(query)), key=lambda record: record.id):
            by_id[record.task_id].records.append(record)


def _is_new_job(task: OldTask) -> bool:
    has_more = any((task.attempts, task.pending, task.requested_at, task.stale_at, task.declared))
    is_one_shot = str(task.definition).startswith('{"at":')
    return bool(task.transient) and is_one_shot and task.next_slot is not None and not has_more


def _is_sound(record: Any) -> bool:
    return (
        is_time(record.scheduled_at)
        and is_time(record.logged_at)
        and type(record.attempt) is type(record.series) is int
    )


def _read_calendar(connection: sa.Connection, name: str) -> Calendar | None:
    text = connection.scalar(sa.select(tables.calendars.c.definition).where(tables.calendars.c.name == name))
    try:
        return None if text is None else Calendar.from_dict(json.loads(text))
    except (TypeError, ValueError):
        return None


def _read_definition(task: OldTask, calendars: Calendars) -> CheckedDefinition | None:
    """One that cannot be read here is only respelled. It may be sound on a node that has an extra or a newer zone."""
    task.definition = respelled(task.definition)
    try:
        return load(task.id, task.definition, calendars)
    except (StoredDataError, ImportError):
        return None


def _follow_corrected_calendars(task: OldTask, checked: CheckedDefinition, now: int) -> None:
    """Some countries have gained days off, and the next slot may be on one.

    A slot that this would end, or move into the past, is left for the node that claims it, which logs that.
    """
    if task.next_slot is None or task.attempts or task.damage:
        return
    with suppress(TypeError, ValueError, LookupError, AttributeError):  # `settled` is damaged, which nodes forgive.
        settled = Settled.from_json(json.loads(task.settled or ""))
        state = ScheduleState(task.enabled, task.next_slot, task.armed_at, settled=settled)
        if state.retime(None, checked, now) is None and state.next_slot not in (None, task.next_slot):
            task.next_slot = task.due = state.next_slot


# What other tables keep about a task.


def _troubles(connection: sa.Connection, moved: list[tuple[OldTask, NewRows]], now: int) -> Iterator[Values]:
    """What has been alerted is not told again, and is followed by `recovered`."""
    overdue: set[str] = set()
    if moved and old.exists(connection, old.alerted_while_locked):
        task_id = old.alerted_while_locked.c.task_id
        overdue.update(connection.scalars(sa.select(task_id).where(task_id.between(moved[0][0].id, moved[-1][0].id))))
    for task, new in moved:
        bits = (task.alerted if type(task.alerted) is int else 0) | _ALERTED_BITS["overdue"] * (task.id in overdue)
        since = task.failed_at if type(task.failed_at) is int else now
        for kind, bit in _ALERTED_BITS.items():
            if bits & bit and task.exists:
                yield {
                    "subject": task.id,
                    "kind": kind,
                    "handler": new.own.handler,
                    "serial": new.own.occurrence if new.schedule is None else new.schedule.serial,
                    "is_job": new.schedule is None,
                    "began_at": since,
                    "told_at": since,
                    "times": 1,
                    "detail": "",
                }


def _move_declarations(connection: sa.Connection, declared: list[OldTask]) -> None:
    """The first release kept only a declaration's digest, in the task's row."""
    table = tables.declarations
    for task in declared:
        is_its = table.c.task_id == task.id
        stored = connection.execute(table.select().where(is_its)).first()
        document, digests = "", []
        if stored is not None:
            with suppress(TypeError, ValueError):
                digests = list(json.loads(stored.digests))
            if digests[-1:] == [task.declared]:
                document = respelled(stored.document)
        digests = [each for each in digests if each != task.declared] + [str(task.declared)]
        connection.execute(table.delete().where(is_its))
        connection.execute(table.insert(), {"task_id": task.id, "document": document, "digests": json.dumps(digests)})
