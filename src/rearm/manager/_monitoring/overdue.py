"""Which occurrences have waited for too long, and why no node has taken them.

Only a row in the state `waiting` can be overdue. A blocked row waits for another, which is itself running, waiting or
failed, and is judged or told of in its own right.
"""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from rearm._engine.problem import Problem
from rearm._time.durations import SECOND
from rearm.manager._db.columns import Query, by_index
from rearm.manager._db.database import Database
from rearm.manager._db.tables import ENDED, queue, runs
from rearm.manager._node import heartbeats
from rearm.manager._queue import limits
from rearm.manager._queue.lines import by_line, first_in_each_line
from rearm.manager._queue.rows import RUNNING, WAITING, Line, QueueRow

Cause = Literal["no_node", "not_declared", "no_handler", "no_pool", "pool_limit", "locked", "pool_full"]

OVERDUE_AFTER = 60 * SECOND
MOST_COUNTED = 10_000

_NAMED = 3
_FEW = 100
_PROBED = 500  # Only so many overdue tasks are checked for a lock on their rows.
_PAUSES_BETWEEN_PROBES = 0.05, 0.15, 0.3, 0.5  # These are in seconds.
_CAUSES: dict[Cause, str] = {
    "no_node": "no live node has the handler {handler!r}, as no node is running",
    "not_declared": "no live node declares it any more; delete it, or adopt it as an ordinary task",
    "no_handler": "no live node has the handler {handler!r}",
    "no_pool": "no live node with the handler {handler!r} has the pool {pool!r}",
    "pool_limit": "the pool {pool!r} is full to its limit",
    "locked": "the row is locked by an open transaction",
    "pool_full": "the pool {pool!r} is full",
}

# A row is blocked for its key only when a claim comes to it, and until then it seems to wait for its pool.
_other = queue.alias("other")
_WITH_ITS_KEY = _other.c.key == queue.c.key, _other.c.key_place.is_not(None), _other.c.id != queue.c.id
_SHARES_KEY = sa.case(
    (queue.c.key.is_(None), sa.false()),
    else_=sa.select(_other.c.id).where(*_WITH_ITS_KEY).limit(1).correlate(queue).scalar_subquery().is_not(None),
)


class Waiting(NamedTuple):
    id: str  # This is the task's id.
    since: int


class OverdueGroup(NamedTuple):
    """Overdue tasks of one handler and pool with the same cause, the longest wait first."""

    handler: str
    pool: str
    cause: Cause
    tasks: list[Waiting]

    def reason(self) -> str:
        return _CAUSES[self.cause].format(handler=self.handler, pool=self.pool)

    def problem(self) -> Problem:
        ids, count = [task.id for task in self.tasks[:_NAMED]], len(self.tasks)
        sentence = f"{tasks_are(ids, count)} overdue: {self.reason()}"
        return Problem(
            sentence, "overdue", ids=ids, count=count, cause=self.cause, handler=self.handler, pool=self.pool
        )


def tasks_are(ids: list[str], count: int) -> str:
    """The start of a sentence about `count` tasks, which names the first few."""
    names = ", ".join(map(repr, ids[:_NAMED]))
    return f"task {names} is" if count == 1 else f"{count} tasks ({names}{', ...' if count > _NAMED else ''}) are"


class Waits:
    """The queue's waits at one moment. Its reads follow the number of lines, not the number of rows.

    With `spare_new_nodes`, the time before any of the nodes that could take a row had started does not count.
    """

    def __init__(
        self, connection: sa.Connection, now: int, patience: int = OVERDUE_AFTER, *, spare_new_nodes: bool = False
    ) -> None:
        self._connection, self._now, self._cutoff = connection, now, now - patience
        self._spare_new_nodes = spare_new_nodes
        self._last_moves: dict[str, int] = {}
        # With `cached_property`, Python 3.11 would have every other reader wait while one waits for its database.
        self._lines, self._limits = cache(self._read_lines), cache(self._read_limits)
        self._nodes = cache(self._read_nodes)

    def is_overdue(self, row: QueueRow) -> bool:
        if row.state != WAITING or max(row.due, row.ready_at) >= self._cutoff:
            return False
        shares_key = row.key is not None and self._connection.scalar(sa.select(_SHARES_KEY).where(queue.c.id == row.id))
        return self._counts_from(Line.read(row.line), bool(shares_key)) < self._cutoff

    def condition(self) -> sa.ColumnElement[bool]:
        """`is_overdue` as SQL."""
        late, cutoff = self._late_lines(), self._cutoff
        moving = [str(line) for line in late if self._counts_from(line, shares_key=True) >= cutoff]
        is_late = queue.c.line.in_([str(line) for line in late]), queue.c.due < cutoff, queue.c.ready_at < cutoff
        return sa.and_(queue.c.state == WAITING, *is_late, ~sa.and_(queue.c.line.in_(moving), _SHARES_KEY))

    def _late_lines(self) -> list[Line]:
        """The lines in which a row is overdue if it has been there, and due, for long enough."""
        late = [line for line, first_due in self._lines().items() if first_due < self._cutoff]
        return [line for line in late if self._counts_from(line) < self._cutoff]

    def groups(self, most: int = MOST_COUNTED) -> list[OverdueGroup]:
        """About `most` tasks in all, and a few more so that no line is left out. None has the cause `locked`."""
        found: dict[tuple[str, str, Cause], list[Waiting]] = defaultdict(list)
        seen: set[str] = set()
        for line in self._late_lines():
            key = line.handler, line.pool, self._cause(line)
            for task in self._late_front(line, max(most - len(seen), min(most, _FEW))):
                if task.since < self._cutoff and task.id not in seen:  # A task's shards wait side by side.
                    seen.add(task.id)
                    found[key].append(task)
        return [OverdueGroup(*key, sorted(tasks, key=lambda task: task.since)) for key, tasks in found.items()]

    def next_to_be_overdue(self) -> int | None:
        """When the wait began of the next row to be overdue, or a little earlier."""
        starts = []
        for line, first_due in self._lines().items():
            if first_due >= self._cutoff:
                starts.append(first_due)
            elif not self._is_held(line.pool):
                starts += [task.since for task in self._late_front(line, _FEW) if task.since >= self._cutoff]
                starts += self._connection.scalars(
                    _in_line(line, queue.c.due).where(queue.c.due >= self._cutoff).limit(1)
                )
        return min(starts, default=None)

    def was_left_waiting(self, line: Line, since: int) -> bool:
        """Whether a row that could be taken from `since`, and has been only now, was late for want of a node."""
        served_since, patience = self._served_since(line), self._now - self._cutoff
        if served_since is not None and served_since <= since + patience and self._waits_by_design(line):
            return False
        return self._limit(line.pool).released_at < self._cutoff

    def _waits_by_design(self, line: Line) -> bool:
        limit = self._limit(line.pool)
        return line.priority < 0 or limit.most_runs is not None or limit.most_starts is not None

    def _served_since(self, line: Line) -> int | None:
        """When the first of the live nodes that can take the line's rows started, if any can."""
        able = (node for node in self._nodes_with_the_task(line) if line.pool in node.abilities.pools)
        return min((node.started_at for node in able), default=None)

    def _late_front(self, line: Line, most: int) -> list[Waiting]:
        query = _in_line(line, queue.c.task_id, queue.c.due, queue.c.ready_at, _SHARES_KEY)
        rows = self._connection.execute(query.where(queue.c.due < self._cutoff).limit(most)).all()
        earliest = {shares_key: self._counts_from(line, bool(shares_key)) for shares_key in {row[3] for row in rows}}
        return [Waiting(id, max(due, ready_at, earliest[shares_key])) for id, due, ready_at, shares_key in rows]

    def _counts_from(self, line: Line, shares_key: bool = False) -> int:
        """No wait in the line counts from before this. One by design counts only while its pool stands still."""
        if self._is_held(line.pool):
            return self._now
        limit, served_since = self._limit(line.pool), self._served_since(line)
        times = [limit.released_at]
        if served_since is not None and self._spare_new_nodes:
            times.append(served_since)
        if served_since is not None and (shares_key or self._waits_by_design(line)):
            pause = (limit.per or 0) if limit.most_starts is not None else 0
            times.append(self._last_move(line.pool) + pause)
        return max(times)

    def _is_held(self, pool: str) -> bool:
        return 0 in (self._limit(pool).most_runs, self._limit(pool).most_starts)

    def _limit(self, pool: str) -> limits.Limit:
        return self._limits().get(pool, limits.NO_LIMIT)

    def _last_move(self, pool: str) -> int:
        """When a run last began or ended in the pool. The log has no index on pools, so it is read from three sides."""
        if pool not in self._last_moves:
            newest = sa.select(runs.c.pool, runs.c.started_at, runs.c.logged_at).order_by(runs.c.id.desc())
            running = sa.select(queue.c.run_id).where(queue.c.state == RUNNING, queue.c.pool == pool)
            queries = [newest.limit(200), newest.where(runs.c.id.in_(running)).order_by(None)]
            of_a_handler = by_index(newest, "rearm_runs_handler", runs).where(sa.text(ENDED))
            of_a_handler = of_a_handler.order_by(None).order_by(runs.c.handler.desc(), runs.c.id.desc())
            for handler in {line.handler for line in self._lines() if line.pool == pool}:
                queries.append(of_a_handler.where(runs.c.handler.in_([handler, handler])).limit(10))
            records = [record for query in queries for record in self._connection.execute(query)]
            times = [record.logged_at for record in records if record.pool == pool and record.started_at is not None]
            self._last_moves[pool] = max(times, default=0)
        return self._last_moves[pool]

    def _cause(self, line: Line) -> Cause:
        if not self._nodes():
            return "no_node"
        if not self._nodes_with_the_task(line):
            return "not_declared" if line.declared else "no_handler"
        if self._served_since(line) is None:
            return "no_pool"
        limit = self._limit(line.pool)
        if limit.most_runs is None:
            return "pool_full"
        return "pool_limit" if limits.count_running(self._connection, line.pool) >= limit.most_runs else "pool_full"

    def _nodes_with_the_task(self, line: Line) -> list[heartbeats.NodeRecord]:
        able = [node for node in self._nodes() if line.handler in node.abilities.handlers]
        return [node for node in able if not line.declared or line.declared in node.abilities.declarations]

    def _read_lines(self) -> dict[Line, int]:
        """The first due time in each line, the earliest first."""
        firsts = first_in_each_line(self._connection, WAITING)
        lines = {}
        for text in sorted(firsts, key=firsts.__getitem__):
            with suppress(ValueError):  # A damaged row must not hide the others.
                lines[Line.read(text)] = firsts[text]
        return lines

    def _read_limits(self) -> dict[str, limits.Limit]:
        return limits.read_limits(self._connection)

    def _read_nodes(self) -> list[heartbeats.NodeRecord]:
        return [node for node in heartbeats.read(self._connection, self._now) if node.alive]


def _in_line(line: Line, *columns: sa.ColumnElement[Any]) -> Query:
    query = by_line(sa.select(*columns)).where(queue.c.state == WAITING, queue.c.line == str(line))
    return query.order_by(queue.c.line, queue.c.due, queue.c.occurrence)


def blame_locks(database: Database, groups: list[OverdueGroup]) -> list[OverdueGroup]:
    """Give the tasks that only seem to wait for a full pool, as their rows are locked, a group of their own."""
    suspects = sorted((task.since, task.id) for group in groups if group.cause == "pool_full" for task in group.tasks)
    locked = _locked_for_long(database, {id for _, id in suspects[:_PROBED]})
    split = []
    for group in groups:
        split.append(group._replace(cause="locked", tasks=[task for task in group.tasks if task.id in locked]))
        split.append(group._replace(tasks=[task for task in group.tasks if task.id not in locked]))
    return [group for group in split if group.tasks]


def _locked_for_long(database: Database, ids: set[str]) -> set[str]:
    """A claim locks the rows that it takes too, but only for a moment, and then they no longer wait."""
    if not database.dialect.has_row_locks:
        return set()
    for pause in (0, *_PAUSES_BETWEEN_PROBES):
        if not ids:
            break
        time.sleep(pause)
        query = by_index(sa.select(queue.c.id), "PRIMARY", queue).where(queue.c.id.in_(ids))
        with database.connect() as connection:  # A connection of its own lets go of the free rows at once.
            free = set(connection.scalars(query.with_for_update(skip_locked=True, read=True)))
            ids = set(connection.scalars(query.where(queue.c.state != RUNNING))) - free
    return ids


class Diagnosis(NamedTuple):
    now: int
    groups: list[OverdueGroup]

    @property
    def task_count(self) -> int:
        return min(sum(len(group.tasks) for group in self.groups), MOST_COUNTED)


def diagnose(database: Database, most: int = MOST_COUNTED) -> Diagnosis:
    # Without the claim's settings, PostgreSQL sorts a backlog that it has no statistics of. They last to the end of
    # the transaction, so a caller's is left as it is.
    is_ours = database.joined() is None
    with database.read() as connection:
        now = database.reading(connection, claiming=is_ours).now
        groups = Waits(connection, now).groups(most)
    return Diagnosis(now, blame_locks(database, groups))
