"""From a claim to its ending: renewing its lease, writing its result, and ending the claims whose leases ran out."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from rearm._errors import RunLost
from rearm._run import Outcome
from rearm.manager._db.columns import AnyRow, Query, by_index
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import LARGEST_BATCH, chunks
from rearm.manager._db.tables import queue, runs
from rearm.manager._definitions import CheckedDefinition, CheckedOptions
from rearm.manager._queue import lines, records
from rearm.manager._queue.claims import UNREADABLE, Claim, set_aside, why_expired
from rearm.manager._queue.endings import Endings
from rearm.manager._queue.records import End
from rearm.manager._queue.rows import QUEUE_ROWS, RUNNING, SHARD, WAITING, QueueRow, leaving_id
from rearm.manager._queue.transaction import Transaction

_LOST = Outcome.LOST  # Python 3.11 is slow to find an enum's members, and every result is compared with this.
_OVERDUE = QUEUE_ROWS.limit(sa.bindparam("most")).with_for_update(skip_locked=True)
_LOCK_RECORD = runs.select().where(runs.c.id == sa.bindparam("id")).with_for_update(skip_locked=True)
_LOCK_LAPSED = lines.by_line(_OVERDUE).where(queue.c.state == RUNNING, queue.c.lease_until <= sa.bindparam("now"))
_LOCK_EXPIRED = (
    by_index(_OVERDUE, "rearm_queue_expiry", queue)
    .where(*lines.CAN_EXPIRE, queue.c.expires_at <= sa.bindparam("now"))
    .order_by(queue.c.expires_at)
)


class Standing(NamedTuple):
    """What became of some claims in a transaction. Those in neither list were locked, and are tried again."""

    done: list[Claim]
    refused: list[Claim]  # Their leases had been taken from them.


class Completion(NamedTuple):
    """Likewise, for claims whose results were to be written."""

    done: list[Claim]
    refused: list[Claim]
    not_retried: list[Claim]  # They are done too, but expected another attempt, which an edit has ruled out.


def lease_ran_out(node: str) -> str:
    return f"the lease of node {node!r} ran out"


def _lock_rows(transaction: Transaction, claims: Sequence[Claim]) -> tuple[dict[Claim, QueueRow], list[Claim]]:
    """The rows that still have these claims, and the claims that no row has."""
    found: dict[Claim, QueueRow] = {}
    for place_of in (lambda row: row.id), (lambda row: leaving_id(row.task_id)):
        by_run = {claim.run_id: claim for claim in claims}
        for row in transaction.lock(place_of(claim.row) for claim in claims):
            if row.state == RUNNING and row.run_id in by_run:
                found[by_run[row.run_id]] = row
        claims = [claim for claim in claims if claim not in found]
        if not claims:
            return found, []
    standing = read(transaction.connection, transaction.dialect, claims)
    return found, [claim for claim in claims if claim.run_id not in standing]


def read(connection: sa.Connection, dialect: Dialect, claims: Sequence[Claim]) -> dict[int, bool]:
    """For each claim that still stands, by its run's id: whether an operator has interrupted it."""
    standing = {}
    for some in chunks(claims, LARGEST_BATCH // 2):
        ids = [id for claim in some for id in (claim.row.id, leaving_id(claim.row.task_id))]
        for state, run_id, interrupted in dialect.fetch_all(connection, _leases(dialect), {"ids": dialect.listed(ids)}):
            if state == RUNNING:
                standing[run_id] = interrupted
    return standing


@cache
def _leases(dialect: Dialect) -> Query:
    query = by_index(sa.select(queue.c.state, queue.c.run_id, queue.c.interrupted), "PRIMARY", queue)
    return query.where(dialect.among(queue.c.id, "ids"))


def renew(transaction: Transaction, claims: Sequence[Claim], until: int) -> Standing:
    """A caller's transaction may hold a run's row for longer than a lease, so the record then has the lease instead."""
    rows, refused = _lock_rows(transaction, claims)
    for row in rows.values():
        row.lease_until = until
    locked = [claim for claim in claims if claim not in rows and claim not in refused]
    locked = [claim for claim in locked if _lock_record(transaction, claim.run_id) is not None]
    # A node that ends a lapsed claim locks its record too, so what is read now stays true.
    standing = read(transaction.connection, transaction.dialect, locked)
    locked = [claim for claim in locked if claim.run_id in standing]
    for claim in locked:
        transaction.connection.execute(runs.update().where(runs.c.id == claim.run_id), {"lease_until": until})
    return Standing([*rows, *locked], refused)


def _lock_record(transaction: Transaction, run_id: int | None) -> AnyRow | None:
    return transaction.connection.execute(_LOCK_RECORD, {"id": run_id}).first()


def give_back(transaction: Transaction, claims: Sequence[Claim]) -> tuple[list[Claim], list[Claim]]:
    """Undo claims whose runs have not begun. The answer is those that were undone, and those that must run after all.

    An editor who has met the claim, such as a `delete` that answered False, was told that the run would happen. A
    claim whose row is locked is in neither list, as the lock may be that of an earlier try, which is about to commit.
    """
    rows, refused = _lock_rows(transaction, claims)
    undone = [claim for claim, row in rows.items() if row.is_own and row.revision == claim.row.revision]
    transaction.lock_schedules(rows[claim] for claim in undone)
    has_extras = {id for id, schedule in transaction.schedules.held.items() if schedule.has_extras}
    undone = [claim for claim in undone if not rows[claim].interrupted and claim.row.id not in has_extras]
    for claim in undone:
        row = rows[claim]
        row.attempt, row.run_id, row.lease_until = row.attempt - 1, claim.previous_run_id, None
        row.enter(WAITING)
        transaction.delete(runs, {"id": claim.run_id})
        transaction.made_new_work = True
    gone = {*undone, *refused}
    return list(gone), [claim for claim in rows if claim not in gone]


def write_checkpoint(database: Database, claim: Claim, text: str) -> bool:
    """Answer whether the claim still stands. Getting further is a sign that the body does not kill its process."""
    is_ours = queue.c.run_id == claim.run_id, queue.c.state == RUNNING
    changed = sa.func.coalesce(queue.c.checkpoint, "") != text
    losses = sa.case((sa.and_(changed, queue.c.losses.is_not(None)), 0), else_=queue.c.losses)
    update = queue.update().ordered_values(("losses", losses), ("checkpoint", text))
    with database.write() as connection:
        for id in claim.row.id, leaving_id(claim.row.task_id):
            if connection.execute(update.where(queue.c.id == id, *is_ours)).rowcount:
                return True
    return False


def note_timeouts(transaction: Transaction, endings: Endings, timeouts: dict[Claim, End]) -> list[Claim]:
    """Log them at their deadline, and answer those that raised an alert. The leases stay, as the bodies may."""
    rows, _ = _lock_rows(transaction, list(timeouts))
    ready, told = set(endings.prepare(list(rows.values()))), []
    for claim, row in rows.items():
        end = timeouts[claim]
        records.log_end(transaction, claim.run_id, end, final=end.retry_in is None)
        if end.retry_in is None and row in ready and not row.is_leaving and row.kind != SHARD:
            endings.tell(row, claim.options, end, is_last=row.is_job)
            told.append(claim)
    return told


def complete(transaction: Transaction, endings: Endings, results: dict[Claim, End]) -> Completion:
    rows, refused = _lock_rows(transaction, list(results))
    ready = set(endings.prepare(list(rows.values())))
    done, not_retried, finals = [], [], set()
    for claim, row in rows.items():
        if row not in ready:
            continue
        end = results[claim]
        try:
            _reuse_definition(transaction, endings, claim, row)
            options = endings.options_of(row)
        except UNREADABLE as error:  # The lease is kept: only a node that can read the row can work out its next run.
            set_aside(transaction, row, error)
            final = end.retry_in is None
        else:
            final = endings.end_attempt(row, options, end)
        done.append(claim)
        if final:
            finals.add(claim.run_id)
        if end.outcome is _LOST:
            _announce_lost(transaction, claim.row, claim.options, end, transaction.client.node, final=final)
        elif final and end.retry_in is not None:
            not_retried.append(claim)
    records.log_ends(transaction, {claim.run_id: results[claim] for claim in done}, finals)
    return Completion(done, refused, not_retried)


def _reuse_definition(transaction: Transaction, endings: Endings, claim: Claim, row: QueueRow) -> None:
    """Reading a definition costs more than the rest of an ending, and it has seldom changed since the claim."""
    checked = claim.options
    if isinstance(checked, CheckedDefinition) and not row.is_leaving and "trigger" not in checked.schedule:
        task = endings.task(row.task_id)
        if task.schedule.definition == claim.definition:
            task.checked = checked


def reap(transaction: Transaction, endings: Endings, most: int) -> bool:
    """End the claims whose leases have run out, and the occurrences that have expired, whatever their handlers."""
    found_any = False
    for query in _LOCK_LAPSED, _LOCK_EXPIRED:
        transaction.flush()
        found = transaction.dialect.fetch_all(transaction.connection, query, {"now": transaction.now, "most": most})
        for row in endings.prepare(transaction.rows.take(found)):
            found_any = True
            if transaction.rows.held.get(row.id) is not row:  # The ending of another has removed it.
                continue
            try:
                options = endings.options_of(row)
            except UNREADABLE as error:
                set_aside(transaction, row, error)
                continue
            if row.state == RUNNING:
                _end_lapsed(transaction, endings, row, options)
            elif options is not None and row.expires_at is not None and row.expires_at <= transaction.now:
                # The slots that have not expired yet are still to run, so the schedule goes on from the last that has.
                time = max(row.expires_at, transaction.now - (options.expires or 0))
                endings.miss(row, options, why_expired(options), time)
    return found_any


def _end_lapsed(transaction: Transaction, endings: Endings, row: QueueRow, options: CheckedOptions | None) -> None:
    """The log has an outcome already if the run timed out, or if its row was set aside when it ended."""
    record = _lock_record(transaction, row.run_id)
    if record is None and transaction.search(sa.select(runs.c.id).where(runs.c.id == row.run_id), {}):
        return
    if record is not None and (record.lease_until or 0) > transaction.now:
        row.lease_until = record.lease_until
        return
    time, as_it_ran = min(row.lease_until or 0, transaction.now), copy(row)
    if record is not None and record.outcome != Outcome.RUNNING:
        outcome = Outcome(record.outcome)
        end = End(outcome, time, record.error_class, record.error, None if record.final else 0)
        endings.end_attempt(row, options, end._replace(was_told=outcome is Outcome.TIMED_OUT and bool(record.final)))
        return
    node, started = ("", time) if record is None else (record.node, record.started_at)
    end = End(_LOST, time, RunLost.__name__, lease_ran_out(node), cut_short=True, started=started or time)
    final = endings.end_attempt(row, options, end)
    if record is not None:
        records.log_end(transaction, record.id, end, final=final)
    _announce_lost(transaction, as_it_ran, options, end, node, final=final)


def _announce_lost(
    transaction: Transaction, row: QueueRow, options: CheckedOptions | None, end: End, node: str, *, final: bool
) -> None:
    records.announce_lost(transaction, row, options, end, node, final=final)
    if final:
        transaction.errors.append((RunLost(f"a run of task {row.task_id!r} was lost: {end.error}"), row.task_id))
