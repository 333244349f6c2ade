"""Jobs that wait for other jobs.

A child has a row in `rearm_dependencies` for each parent that has not succeeded, so there is no counter for them all
to contend for. Only the holder of a parent's lock touches that parent's rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from rearm._errors import InvalidInputError, show
from rearm.manager._alerts.rules import Ended
from rearm.manager._db.columns import AnyRow, Query, by_index
from rearm.manager._db.dialects.batch import Batch, chunks
from rearm.manager._db.lookups import could_be_stored
from rearm.manager._db.tables import dependencies, queue, runs
from rearm.manager._definitions import CheckedOptions, load_options
from rearm.manager._errors import JobFailed, StoredDataError
from rearm.manager._queue import records
from rearm.manager._queue.rows import BLOCKED_BY_PARENTS, FAILED, PAUSED, SUCCEEDED, UNLISTED, QueueRow, failure_line
from rearm.manager._queue.transaction import Transaction

_ROWS = by_index(dependencies.select(), "PRIMARY", dependencies)


def _last_record_of(task_id: sa.ColumnElement[Any]) -> Query:
    query = by_index(
        sa.select(runs.c.task_id, runs.c.outcome, runs.c.occurrence, runs.c.shards), "rearm_runs_task", runs
    )
    return query.where(runs.c.task_id == task_id).order_by(runs.c.task_id.desc(), runs.c.id.desc()).limit(1)


def _childs_last_parent(id: sa.ColumnElement[Any]) -> Query:
    """Parents mostly end in their order, so looking from the end passes over no removed rows."""
    child, order = dependencies.c.child_id, (dependencies.c.child_occurrence.desc(), dependencies.c.parent_id.desc())
    query = by_index(sa.select(child, dependencies.c.child_occurrence), "rearm_dependencies_child", dependencies)
    return query.where(child == id).order_by(child.desc(), *order).limit(1)


def unfinished(transaction: Transaction, ids: Sequence[str]) -> list[QueueRow]:
    """Lock the parents, so that none can end unnoticed, and answer those that have not succeeded."""
    transaction.lock_own_rows([id for id in ids if could_be_stored(transaction.database, id)])
    rows = [transaction.rows.held.get(id) or QueueRow(id, id) for id in ids]
    parents = [row for row in rows if row.state not in UNLISTED]
    transaction.lock_schedules(parents)
    for row in parents:
        if not row.is_job and not getattr(transaction.schedules.held.get(row.id), "transient", False):
            message = f"depends_on has {row.id!r}, which is not a job: to run after each of its runs, use follows="
            raise InvalidInputError(message, "depends_on", "does_not_apply")
    gone = [row.id for row in rows if row.state in UNLISTED and row.state != SUCCEEDED]
    if unknown := _without_success(transaction, gone):
        message = f"depends_on has {show(unknown[0])}, which is neither a stored job nor one that has succeeded"
        raise InvalidInputError(message, "depends_on", "unknown")
    return parents


def _without_success(transaction: Transaction, ids: list[str]) -> list[str]:
    def look(connection: sa.Connection) -> list[str]:
        storable = [id for id in ids if could_be_stored(transaction.database, id)]
        found = transaction.dialect.for_each(connection, _last_record_of, storable)
        succeeded = {record.task_id for record in found if _is_a_whole_success(connection, record)}
        return [id for id in ids if id not in succeeded]

    ids = look(transaction.connection) if ids else []
    if ids and transaction.dialect.locks_gaps:  # The caller's snapshot may be older than the record.
        with transaction.database.connect() as connection:
            return look(connection)
    return ids


def _is_a_whole_success(connection: sa.Connection, record: AnyRow) -> bool:
    if record.shards is None:
        return bool(record.outcome == "succeeded")
    successes = runs.c.task_id == record.task_id, runs.c.occurrence == record.occurrence, runs.c.outcome == "succeeded"
    return bool(connection.scalar(sa.select(sa.func.count()).where(*successes)) == record.shards)


def refuse_circle(transaction: Transaction, child: QueueRow, parent_ids: Sequence[str]) -> None:
    """Only a job that is being replaced can have children already."""
    parents, came_from, level = set(parent_ids), {child.id: child.id}, [child.id]
    while level:
        if (id := next((id for id in level if id in parents), None)) is not None:
            circle = [child.id, id]
            while circle[-1] != child.id:
                circle.append(came_from[circle[-1]])
            message = f"depends_on would make a circle: {' waits for '.join(map(repr, circle))}"
            raise InvalidInputError(message, "depends_on", "invalid")
        below = {link.child_id: link.parent_id for link in _links(transaction, level) if link.child_id not in came_from}
        came_from |= below
        level = list(below)


def add(transaction: Transaction, children: Sequence[tuple[str, int]], parents: Sequence[QueueRow]) -> None:
    """`children` has the id and the occurrence of each."""
    for parent in parents:
        parent.awaited = True
    links = [
        {"parent_id": p.id, "child_id": id, "child_occurrence": number} for p in parents for id, number in children
    ]
    for some in chunks(links, 10_000):
        transaction.dialect.write(transaction.connection, [Batch("insert", dependencies, some)])


def _links(transaction: Transaction, parent_ids: Sequence[str]) -> Iterator[AnyRow]:
    query = _ROWS.where(transaction.dialect.among(dependencies.c.parent_id, "ids"))
    for some in chunks(parent_ids):
        yield from transaction.search(query, {"ids": transaction.dialect.listed(some)})


def note_successes(transaction: Transaction, parent_ids: Sequence[str]) -> None:
    for link in _links(transaction, parent_ids):
        transaction.delete(dependencies, link._asdict())
        transaction.children_to_check.add(link.child_id)


def still_waiting(transaction: Transaction, ids: Sequence[str]) -> set[tuple[str, int]]:
    """The id and the occurrence of each of these jobs that has a parent left."""
    transaction.flush()
    return {
        (id, number) for id, number in transaction.dialect.for_each(transaction.connection, _childs_last_parent, ids)
    }


def free_children(transaction: Transaction, ids: Sequence[str]) -> list[str]:
    """Unblock the jobs that have no parent left, and answer the ids of those that had or could not be locked."""
    query = by_index(sa.select(queue.c.id, queue.c.occurrence, queue.c.state), "PRIMARY", queue)
    query = query.where(transaction.dialect.among(queue.c.id, "ids"))
    left: list[str] = []
    for some in chunks(ids):
        found = transaction.connection.execute(query, {"ids": transaction.dialect.listed(some)})
        blocked = {row.id: row.occurrence for row in found if row.state == BLOCKED_BY_PARENTS}
        waiting = still_waiting(transaction, list(blocked))
        free = transaction.lock(id for id, occurrence in blocked.items() if (id, occurrence) not in waiting)
        # An editor may have given it new parents before it was locked.
        waiting = still_waiting(transaction, [row.id for row in free]) if free else waiting
        for row in free:
            if row.state == BLOCKED_BY_PARENTS and (row.id, row.occurrence) not in waiting:
                row.state = PAUSED
                row.wait(transaction.now)
                transaction.made_new_work = True
            del blocked[row.id]
        left += blocked
    return left


def can_lock_children(transaction: Transaction, parent: QueueRow) -> bool:
    """Whether a node has been able to lock all that `abandon_children` would end."""
    seen, level = {parent.id}, [parent.id]
    while level:
        ids = {link.child_id for link in _links(transaction, level)} - seen
        children = transaction.lock(ids)
        if not all(map(transaction.is_absent, ids - {row.id for row in children})):
            return False
        seen |= ids
        level = [row.id for row in children if row.awaited]
    return True


def abandon_children(transaction: Transaction, parent: QueueRow, *, is_gone: bool) -> None:
    """End the jobs that wait for this one as missed, and those that wait for them.

    While a parent is still there, its children go on depending on it, so that a retry of them all keeps their order.
    A parent's failure has been told already, but the deletion of one that had not failed is told by its children.
    """
    is_news = is_gone and parent.state != FAILED
    cause = f"job {parent.id!r} " + (
        "was deleted" if is_news else "failed, and was deleted" if is_gone else "has expired"
    )
    level = [parent.id]
    while level:
        links = list(_links(transaction, level))
        for link in links if is_gone and level == [parent.id] else ():
            transaction.delete(dependencies, link._asdict())
        waiting = {(link.child_id, link.child_occurrence) for link in links}
        children = transaction.lock_own_rows(sorted({id for id, _ in waiting}))
        children = [row for row in children if row.state == BLOCKED_BY_PARENTS and (row.id, row.occurrence) in waiting]
        for options_text in {row.options for row in children}:
            alike = [row for row in children if row.options == options_text]
            ids = records.log_missed(transaction, alike, _readable(options_text), cause)
            for row, run_id in zip(alike, ids, strict=True):
                row.run_id, row.due, row.expires_at = run_id, transaction.now, None
                row.line = failure_line(row.handler, records.EXPIRED)
                row.enter(FAILED)
                if is_news:
                    transaction.errors.append((JobFailed(f"task {row.id!r} has not run: {cause}"), row.id))
                    ended = Ended(row.id, row.handler, row.occurrence, True, True, records.EXPIRED, cause, 1, True)
                    transaction.ended_for_alerts.append(ended)
        level = [row.id for row in children if row.awaited]


def _readable(options_text: str | None) -> CheckedOptions | None:
    try:
        return load_options(options_text)
    except StoredDataError:
        return None
