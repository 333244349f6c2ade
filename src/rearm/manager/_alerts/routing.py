"""The cluster's targets, and which of them each alert goes to. Nodes may have different ones."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from rearm._engine.problem import Problem
from rearm._time.durations import DAY, SECOND
from rearm.manager._alerts.tables import deliveries, paces, raised, targets, troubles
from rearm.manager._alerts.targets import Route, Target
from rearm.manager._alerts.troubles import STILL_LASTS
from rearm.manager._db.columns import AnyRow, Query
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import Batch, chunks
from rearm.manager._node import heartbeats

MINUTE = 60 * SECOND

_MOST_AT_ONCE = 5_000
_OLD_NEWS = 60 * MINUTE
_PROBLEM_AFTER = 2 * MINUTE
_COPIED = "kind", "handler", "raised_at", "task_id", "detail"
_UNROUTED = raised.select().where(raised.c.routed == sa.false()).order_by(raised.c.routed, raised.c.id)


def live_nodes(connection: sa.Connection, now: int) -> set[str]:
    return {node.id for node in heartbeats.read(connection, now) if node.alive}


def register(database: Database, node_id: str, own: Sequence[Target], *, starting: bool) -> None:
    """List this node's targets, so that alerts are kept for them. One that no live node has listed is taken over."""
    with database.read() as connection:
        live = live_nodes(connection, database.now(connection))
        listed = {name for name, node in connection.execute(sa.select(targets.c.name, targets.c.node)) if node in live}
    for_us = [target for target in own if starting or target.name not in listed]
    if not for_us:
        return
    with database.claiming() as (connection, reading):
        now = reading.now
        rows = {
            row.name: row for row in connection.execute(targets.select().order_by(targets.c.name).with_for_update())
        }
        live, wants_other_alerts = live_nodes(connection, now), False
        for target in for_us:
            row = rows.get(target.name)
            values: dict[str, Any] = {"route": json.dumps(target.route), "orphaned_at": None}
            wants_other_alerts |= row is None or row.route != values["route"]
            if row is None or row.node not in live:
                # A deploy may have mended a target that was down, so a long pause is cut short.
                not_before = 0 if row is None else min(row.not_before, now + MINUTE)
                values |= {"node": node_id, "sending": False, "not_before": not_before}
            if row is None:
                connection.execute(database.dialect.insert_if_new(targets), values | {"name": target.name})
            else:
                connection.execute(targets.update().where(targets.c.name == target.name), values)
        if wants_other_alerts:
            _drop_old_news(database, connection, now, had_targets=bool(rows))
            connection.execute(raised.update(), {"routed": False})


def _drop_old_news(database: Database, connection: sa.Connection, now: int, *, had_targets: bool) -> None:
    """A new target is not told of trouble that is long over, and that there was nobody to tell of."""
    is_its_trouble = troubles.c.subject == raised.c.task_id, troubles.c.kind == raised.c.kind
    lasts = sa.exists().where(*is_its_trouble, *STILL_LASTS)
    was_unwanted = raised.c.routed == had_targets, raised.c.id.not_in(sa.select(deliveries.c.alert_id))
    drop_raised(database, connection, raised.c.raised_at < now - _OLD_NEWS, *was_unwanted, ~lasts)


def drop_raised(database: Database, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> None:
    """A caller's open transaction may have raised an alert, and on MySQL a plain DELETE would wait for its end."""
    locking = sa.select(raised.c.id).where(*conditions).with_for_update(skip_locked=True, of=raised)
    for ids in chunks(connection.scalars(locking).all()):
        database.dialect.write(connection, [Batch("delete", raised, [{"id": id} for id in ids])])


def has_unrouted(connection: sa.Connection) -> bool:
    return connection.execute(_UNROUTED.limit(1)).first() is not None


def route(database: Database) -> bool:
    """Copy new alerts for the targets that want them, and answer whether there may be more."""
    with database.claiming() as (connection, reading):
        alerts = connection.execute(_UNROUTED.limit(_MOST_AT_ONCE).with_for_update(skip_locked=True)).mappings().all()
        for target in connection.execute(targets.select().order_by(targets.c.name)).all():
            wants = _route_of(target).wants
            copies = [
                {"target": target.name, "alert_id": alert["id"]} | {name: alert[name] for name in _COPIED}
                for alert in alerts
                if wants(alert["kind"], alert["handler"])
            ]
            if copies:
                database.dialect.write(connection, [Batch("insert", deliveries, copies)])
            if copies and target.not_before > reading.now + MINUTE:  # News does not wait out the slowest retries.
                update = targets.update().where(targets.c.name == target.name)
                connection.execute(update, {"not_before": reading.now + MINUTE})
        for ids in chunks([alert["id"] for alert in alerts]):
            connection.execute(raised.update().where(raised.c.id.in_(ids)), {"routed": True})
    return len(alerts) == _MOST_AT_ONCE


def _route_of(target: AnyRow) -> Route:
    return Route(*json.loads(target.route))


def forget_removed_targets(connection: sa.Connection, now: int) -> None:
    """A target outlives its last node by a day, so that it misses nothing while that node is being restarted."""
    is_orphan = targets.c.node.not_in(live_nodes(connection, now))
    for target in connection.execute(targets.select().where(is_orphan).with_for_update(skip_locked=True)).all():
        if target.orphaned_at is None:
            connection.execute(targets.update().where(targets.c.name == target.name), {"orphaned_at": now})
        elif target.orphaned_at < now - DAY:
            for column in deliveries.c.target, paces.c.target, targets.c.name:
                connection.execute(column.table.delete().where(column == target.name))


def first_of_each_group(connection: sa.Connection, query: Query) -> Iterator[AnyRow]:
    """The query's columns are a kind, a handler and an order. It steps along an index, where GROUP BY reads it all."""
    kind, handler, order = query.selected_columns
    first = query.order_by(kind, handler, order).limit(1)
    row = connection.execute(first).first()
    while row is not None:
        yield row
        of_that_kind = connection.execute(first.where(kind == row.kind, handler > row.handler)).first()
        row = of_that_kind or connection.execute(first.where(kind > row.kind)).first()


def refusals(connection: sa.Connection, now: int) -> dict[str, Problem]:
    """By name, the targets that have taken nothing for minutes, and are still being tried."""
    is_tried = sa.or_(targets.c.sending, targets.c.not_before > now - _PROBLEM_AFTER)
    rows = connection.execute(targets.select().where(targets.c.trying_since <= now - _PROBLEM_AFTER, is_tried)).all()
    live = live_nodes(connection, now) if rows else set()
    problems = {}
    for target in rows:
        seconds, error = (now - target.trying_since) // SECOND, target.error or "it does not answer"
        sentence = f"the alert target {target.name!r} has taken no alert for {seconds // 60} minutes: {error}"
        if target.node in live:
            problems[target.name] = Problem(sentence, "target_refusing", name=target.name, seconds=seconds, error=error)
    return problems


def gaps(connection: sa.Connection, now: int) -> list[Problem]:
    """In a cluster that has targets, the failures that none of them wants."""
    query = targets.select().where(targets.c.node.in_(live_nodes(connection, now)))
    routes = [_route_of(target) for target in connection.execute(query)]
    if not routes or any(each.handlers is None and each.wants("failing", "") for each in routes):
        return []
    failing = sa.select(troubles.c.kind, troubles.c.handler, troubles.c.told_at).where(troubles.c.kind == "failing")
    handlers = [row.handler for row in first_of_each_group(connection, failing.where(*STILL_LASTS))]
    sentence = "tasks of the handler {!r} are failing, and no alert target takes those alerts"
    untold = [handler for handler in handlers if not any(each.wants("failing", handler) for each in routes)]
    return [Problem(sentence.format(handler), "no_target", handler=handler) for handler in untold]
