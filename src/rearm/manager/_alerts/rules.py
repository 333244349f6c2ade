"""The alerts that a claim or an ending raises, in its own transaction, whether or not this node has targets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from rearm._time.durations import SECOND
from rearm.manager._alerts.messages import utc_text
from rearm.manager._alerts.troubles import Subject, Troubles
from rearm.manager._db.database import Database
from rearm.manager._db.tables import queue
from rearm.manager._monitoring.overdue import Waits
from rearm.manager._queue.rows import Line

LATE_AFTER = 300 * SECOND


class Ended(NamedTuple):
    """An occurrence that has ended for good. `is_last` says that no slot of its task follows."""

    task_id: str
    handler: str
    serial: int
    is_job: bool
    failed: bool
    error_class: str | None
    error: str | None
    alert_after: int
    is_last: bool


class LateSlot(NamedTuple):
    """A slot that has been claimed or passed over more than `LATE_AFTER` after `since`, when it first could be."""

    task_id: str
    handler: str
    serial: int
    since: int


def note_endings(database: Database, connection: sa.Connection, now: int, endings: Sequence[Ended]) -> None:
    troubles = Troubles(database, connection, now, [ended.task_id for ended in endings])
    for ended in (each for each in endings if each.failed or troubles.knows_of(each.task_id)):
        task = Subject(ended.task_id, ended.handler, ended.serial, ended.is_job)
        if ended.failed:
            # With no slot to come, the threshold would never be reached. A job fails again only if someone retried it.
            after = 1 if ended.is_job or ended.is_last else ended.alert_after
            detail = error_line(ended.error_class, ended.error or "")
            troubles.strike(task, "failing", detail, after=after, again=ended.is_job)
            if ended.is_job:
                troubles.forget(task, "overdue")
        else:
            troubles.note_success(task)
    troubles.write()


def note_late_slots(database: Database, connection: sa.Connection, now: int, slots: Sequence[LateSlot]) -> None:
    troubles = Troubles(database, connection, now, [slot.task_id for slot in slots])
    waits = Waits(connection, now, LATE_AFTER)
    for slot in slots:
        task = Subject(slot.task_id, slot.handler, slot.serial, is_job=False)
        line = connection.scalar(sa.select(queue.c.line).where(queue.c.id == task.id))
        was_left = not line or waits.was_left_waiting(Line.read(line), slot.since)
        if was_left and troubles.told_at(task, "overdue") is None:
            troubles.tell("missed", task.handler, task.id, f"no node had taken it since {utc_text(slot.since)}")
    troubles.write()


def error_line(error_class: str | None, text: str) -> str:
    """The error's class and the first line of its message, from a record's text, which may be a traceback."""
    name = (error_class or "").rpartition(".")[2]
    # The error's own line comes after its frames, or the rule above a group's member. Its causes come earlier.
    own_line = (
        rf"(?:\A|^ .*\n|^\[\.\.\. .*\n|exception(?: occurred)?:\n\n)[ |]*(?:\S+\.)?{re.escape(name)}(?::\s*(.*))?$"
    )
    found = re.findall(own_line, text, re.MULTILINE) if name else []
    message = found[-1] if found else text.strip().partition("\n")[0]
    return ": ".join(part for part in (name, message.strip()) if part)
