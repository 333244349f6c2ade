"""The run log's rows as `RunRecord`s, and the short walks along one task's history."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from rearm._log import logger
from rearm._run import Outcome, RunRecord
from rearm._time.instants import optional_datetime, parse_zone, to_datetime
from rearm.manager._db.columns import by_index
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._db.tables import runs
from rearm.manager._monitoring.run_times import id_range
from rearm.manager._types import ShardProgress

RECORDS = sa.select(*(column for column in runs.columns if column.name not in ("params", "meta", "result")))


def to_record(row: Any) -> RunRecord:
    try:
        zone = parse_zone(row.zone) if row.zone else None
    except ValueError:  # This node's zone data is older than the writer's. The instant is still right.
        zone = None
    return RunRecord(
        row.task_id,
        to_datetime(row.scheduled_at, zone),
        optional_datetime(row.started_at),
        optional_datetime(row.completed_at),
        Outcome(row.outcome),
        row.error,
        row.attempt,
        row.node,
        final=row.outcome != Outcome.RUNNING if row.final is None else row.final,
        id=row.id,
        shard=row.shard or 0,
    )


def to_records(rows: Iterable[Any]) -> Iterator[RunRecord]:
    for row in rows:
        try:
            yield to_record(row)
        except (TypeError, ValueError, OverflowError) as error:
            logger().warning("record %d of task %r cannot be read, and is left out: %s", row.id, row.task_id, error)


def by_id(connection: sa.Connection, ids: Iterable[int | None]) -> dict[int | None, RunRecord]:
    """The records that are still in the log."""
    found: dict[int | None, RunRecord] = {}
    for some in chunks([id for id in set(ids) if id is not None]):
        found |= {record.id: record for record in to_records(connection.execute(RECORDS.where(runs.c.id.in_(some))))}
    return found


def history(task_id: object, query: sa.Select[Any] = RECORDS) -> sa.Select[Any]:
    """A task's records, newest first."""
    # Asked with `=`, a planner may walk the whole log by id. Only this index has a range of tasks in this order.
    # Asked with BETWEEN, MariaDB sorts the whole history.
    of_the_task = by_index(query, "rearm_runs_task", runs).where(runs.c.task_id >= task_id, runs.c.task_id <= task_id)
    return of_the_task.order_by(runs.c.task_id.desc(), runs.c.id.desc())


def first_possible_id(connection: sa.Connection, rows: Collection[Any]) -> int:
    """An id at or before every record of these records' occurrences, none of which began before its slot."""
    earliest = min(min(row.scheduled_at, row.started_at or row.logged_at) for row in rows)
    return id_range(connection, earliest, None).start


def shard_progress(connection: sa.Connection, rows: Iterable[Any]) -> dict[int, ShardProgress]:
    """For each of these records that is a shard's, how its occurrence stands. A shard's latest attempt counts."""
    by_task = defaultdict(list)
    for row in rows:
        if (row.shards or 1) > 1:
            by_task[row.task_id].append(row)
    found = {}
    for task_id, some in by_task.items():
        counts = _count_shards(connection, task_id, some)
        for row in some:
            succeeded, failed, running = (counts[row.occurrence, name] for name in ("succeeded", "failed", "running"))
            found[row.id] = ShardProgress(row.shards, succeeded, failed, running)
    return found


def _count_shards(connection: sa.Connection, task_id: str, rows: list[Any]) -> Counter[tuple[int, str]]:
    attempts = history(task_id, sa.select(sa.func.max(runs.c.id).label("id"))).order_by(None)
    attempts = attempts.where(runs.c.id >= first_possible_id(connection, rows), runs.c.shard.is_not(None))
    attempts = attempts.where(runs.c.occurrence.in_({row.occurrence for row in rows}))
    latest = attempts.group_by(runs.c.occurrence, runs.c.shard).subquery()
    columns = runs.c.occurrence, runs.c.outcome, runs.c.final
    query = sa.select(*columns, sa.func.count()).join_from(latest, runs, runs.c.id == latest.c.id).group_by(*columns)
    counts = Counter[tuple[int, str]]()
    for occurrence, outcome, final, count in connection.execute(query):
        if outcome in (Outcome.SUCCEEDED, Outcome.RUNNING):
            counts[occurrence, outcome] += count
        elif final:
            counts[occurrence, "failed"] += count
    return counts
