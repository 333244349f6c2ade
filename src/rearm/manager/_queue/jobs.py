"""Storing jobs. A job is one row of the queue, so most cost one statement, and a batch one for thousands."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice, repeat
from operator import attrgetter
from typing import TypeVar

from rearm._errors import InvalidInputError
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import Batch, Columns, Values
from rearm.manager._db.lookups import folded
from rearm.manager._db.tables import queue
from rearm.manager._definitions import CheckedDefinition, CheckedOptions
from rearm.manager._queue import dependencies
from rearm.manager._queue.editing import Editor, all_or_nothing, editing
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.removal import vacate
from rearm.manager._queue.rows import (
    BLOCKED_BY_KEY,
    BLOCKED_BY_PARENTS,
    FAILED,
    IDLE,
    JOB,
    QUEUE_COLUMNS,
    RUNNING,
    UNLISTED,
    QueueRow,
    failure_line,
)
from rearm.manager._queue.task import stamp
from rearm.manager._queue.transaction import Transaction

T = TypeVar("T")

MOST_DEPENDENCIES = 1_000_000  # For one call: its jobs times the jobs that each waits for.

_CHUNK = 1_000  # PostgreSQL stores one while the next is being checked.
_columns_of = attrgetter(*QUEUE_COLUMNS)


def fits_one_row(options: CheckedOptions) -> bool:
    """Whether a task with these options fits in one row. Any other has a schedule."""
    return options.transient and not options.schedule and options.shards == 1 and options.expect_success is None


def fresh_ids(handler: str) -> Iterator[str]:
    """Ids that grow with time are added at one end of the index, however large that is."""
    prefix, first = f"{handler[:150]}:{time.time_ns() // 1_000:014x}", int.from_bytes(os.urandom(8)) >> 1
    return map("{}{:016x}".format, repeat(prefix), count(first))


def search_text(database: Database, checked: CheckedDefinition) -> str | None:
    text = folded(database, checked.search_words)
    return None if text == f"{checked.id}\n{checked.handler}\n\n" else text


def describe(database: Database, own: QueueRow, job: CheckedDefinition, now: int) -> None:
    """Write a definition into a job's row. Its attempts so far, and the wait for the next, stay as they are."""
    assert job.at is not None
    if own.params != job.params_text:
        own.checkpoint = None
    own.options, own.params, own.search_text = job.options_text, job.params_text, search_text(database, job)
    at = job.at + job.jitter_offset(job.id)
    if own.state == FAILED:
        own.handler, own.pool, own.scheduled_at = job.handler, job.pool, at
        own.line = failure_line(job.handler, own.line.partition("/")[2])
        return
    has_begun = own.attempt > 0 or own.run_id is not None  # It has had an attempt, or has been retried without one.
    if not has_begun:
        own.ready_at = own.ready_at if own.due == at else now
        own.due = at
    if not has_begun or own.expires_at is None or job.expires is None:
        own.expires_at = None if job.expires is None else (now if has_begun else at) + job.expires
    own.scheduled_at = at
    stamp(own, job.handler, job, job.params_text)
    if own.state != RUNNING:
        own.wait(now)


def new_row(database: Database, job: CheckedDefinition, kind: str, meta: str | None, now: int) -> QueueRow:
    row = QueueRow(job.id, job.id, kind, database.serials(now), IDLE, meta=meta, revision=1)
    describe(database, row, job, now)
    return row


def values_of(row: QueueRow) -> Values:
    return dict(zip(QUEUE_COLUMNS, _columns_of(row), strict=True))


def _filled_in(row: QueueRow) -> Values:
    """An insert can leave out the columns that are null, which are nearly half."""
    return {name: value for name, value in zip(QUEUE_COLUMNS, _columns_of(row), strict=True) if value is not None}


def insert(editor: Editor, row: QueueRow, answer: Callable[[], T]) -> T | None:
    """Store a new job, or else answer None, as its id has a row. A node that hears of it can claim without a look."""
    database = editor.database
    message = f"{row.due}/{row.line}" if row.due <= row.ready_at + editor.horizon else None
    values = _filled_in(row)
    if database.commits_single_rows:
        return database.insert_and_commit(values, message, answer)
    with database.write() as connection, database.locking_newest_rows(connection):
        inserted = database.dialect.insert_own_rows(connection, Batch("insert", queue, [values]))
        if inserted and message is not None:
            database.dialect.notify(connection, message)
        return answer() if inserted else None


def replace(transaction: Transaction, own: QueueRow, job: CheckedDefinition) -> QueueRow:
    """Give the id a new occurrence, which follows a run in progress. Other jobs go on waiting for the id."""
    if own.state == RUNNING:
        running, own = own, vacate(transaction, own, keep_children=True)
        own.kind, own.enabled, own.revision, own.meta = running.kind, running.enabled, running.revision, running.meta
    else:
        drop_retry(transaction, own, job, "it was replaced")
    own.start_afresh(transaction.serial())
    own.state = IDLE
    describe(transaction.database, own, job, transaction.now)
    return own


def drop_retry(transaction: Transaction, own: QueueRow, options: CheckedOptions | None, cause: str) -> None:
    if own.attempt and own.run_id is not None and own.state not in (RUNNING, FAILED, *UNLISTED):
        Endings(transaction).drop_retry(own, options, cause)


def wait_for(transaction: Transaction, own: QueueRow, parents: Sequence[QueueRow]) -> None:
    if parents:
        dependencies.add(transaction, [(own.id, own.occurrence)], parents)
        own.enter(BLOCKED_BY_PARENTS)


def insert_many(
    editor: Editor, first: CheckedDefinition, all_params: Iterable[str], meta: str | None, parent_ids: Sequence[str]
) -> list[str]:
    """Store a job like `first` for each of the parameters, under fresh ids: all of them, or none."""
    ids: list[str] = []
    new_ids, all_params = fresh_ids(first.handler), iter(all_params)
    with all_or_nothing(editor.database), editing(editor) as transaction:
        parents = dependencies.unfinished(transaction, parent_ids) if parent_ids else []
        model = new_row(editor.database, first, JOB, meta, transaction.now)
        if parents:
            model.enter(BLOCKED_BY_PARENTS)
        else:
            transaction.ready_lines[model.line] = model.due - first.jitter_offset(first.id)
        while chunk := list(islice(all_params, _CHUNK)):
            if (len(ids) + len(chunk)) * len(parents) > MOST_DEPENDENCIES:
                message = f"depends_on: the jobs times the jobs that each waits for exceed {MOST_DEPENDENCIES:,}"
                raise InvalidInputError(message, "depends_on", "too_large")
            its_ids, start = list(islice(new_ids, len(chunk))), transaction.serial(len(chunk))
            serials = list(range(start, start + len(chunk)))
            columns: Columns = {"id": its_ids, "task_id": its_ids, "occurrence": serials, "params": chunk}
            columns |= _what_else_differs(editor.database, its_ids, chunk, model, first)
            shared = {name: value for name, value in _filled_in(model).items() if name not in columns}
            transaction.dialect.write(transaction.connection, [Batch("insert", queue, columns=columns, shared=shared)])
            dependencies.add(transaction, list(zip(its_ids, serials, strict=True)) if parents else [], parents)
            ids += its_ids
    return ids


def _what_else_differs(
    database: Database, ids: list[str], all_params: list[str], model: QueueRow, first: CheckedDefinition
) -> Columns:
    """Most jobs of a batch differ only in their ids and parameters."""
    if first.key is None and first.jitter is None and model.search_text is None:
        return {}
    assert first.at is not None
    keys, rows = set(), [QueueRow(id, id, state=IDLE) for id in ids]
    for row, params in zip(rows, all_params, strict=True):
        describe(database, row, first.job(row.id, first.handler, first.at, params), model.ready_at)
        if model.state == BLOCKED_BY_PARENTS:
            row.enter(BLOCKED_BY_PARENTS)
        elif row.key is not None and row.key in keys and first.jitter is None:  # No claim need ever meet it too early.
            row.enter(BLOCKED_BY_KEY)
        keys.add(row.key)
    names = "state", "scheduled_at", "due", "expires_at", "key", "key_place", "search_text"
    return {name: [getattr(row, name) for row in rows] for name in names}
