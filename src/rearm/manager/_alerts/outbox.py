"""What one target is to be sent next, and when. The alerts of one kind and handler are a group, and one message."""

from __future__ import annotations

from typing import NamedTuple

import sqlalchemy as sa

from rearm._time.durations import DAY, SECOND
from rearm.manager._alerts.messages import Item, Message, named
from rearm.manager._alerts.routing import MINUTE, first_of_each_group, live_nodes
from rearm.manager._alerts.tables import deliveries, paces, raised, targets, troubles
from rearm.manager._alerts.targets import Target
from rearm.manager._alerts.troubles import LASTING, STILL_LASTS
from rearm.manager._db.columns import AnyRow
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.batch import chunks
from rearm.manager._monitoring.overdue import Waits
from rearm.manager._monitoring.tasks import titles

_MOST_IN_A_MESSAGE = 100_000
_SLOWEST_PACE = 15 * MINUTE
_FIRST_RETRY = 2 * SECOND


class Group(NamedTuple):
    kind: str
    handler: str
    is_reminder: bool = False


class Sending(NamedTuple):
    """A message that this node has the turn to send, and the alerts that are dealt with once it has been taken."""

    group: Group
    message: Message
    alert_ids: list[int]
    oldest_at: int


class Outbox:
    """Only one thread of a node uses it at a time."""

    def __init__(self, database: Database, target: Target) -> None:
        self._database, self._target = database, target
        self._is_target = targets.c.name == target.name
        self._refused: list[
            Group
        ] = []  # These go last, so that one message which the target refuses holds up no other.
        self._lasting_since: dict[Group, int] = {}
        self._lasting_read_at: int | None = None

    def next_time(self, connection: sa.Connection, now: int, node_id: str) -> int | None:
        """When there is something to send or, during a pause, when to look again."""
        row = connection.execute(targets.select().where(self._is_target)).first()
        if row is None:
            return None
        free_at = self._free_at(connection, now, row, node_id)
        return free_at if free_at > now else min(self._times(connection, now).values(), default=None)

    def take(self, node_id: str) -> Sending | None:
        """Take the turn to send the first message that is due, if there is one and no other node was quicker."""
        with self._database.claiming() as (connection, reading):
            now, self._lasting_read_at = reading.now, None
            row = connection.execute(targets.select().where(self._is_target).with_for_update(skip_locked=True)).first()
            if row is None or self._free_at(connection, now, row, node_id) > now:
                return None
            due = [group for group, time in self._times(connection, now).items() if time <= now]
            for group in sorted(due, key=lambda group: self._refused.index(group) if group in self._refused else -1):
                sending = self._reminder(connection, now, group) if group.is_reminder else self._news(connection, group)
                if sending is not None:
                    values = {"node": node_id, "sending": True, "trying_since": row.trying_since or now}
                    connection.execute(targets.update().where(self._is_target), values)
                    return sending
            return None

    def note_sent(self, sending: Sending, node_id: str) -> None:
        group, self._lasting_read_at = sending.group, None
        self._refused = [each for each in self._refused if each != group]
        with self._database.claiming() as (connection, reading):
            now = reading.now
            for ids in chunks(sorted(sending.alert_ids)):
                # Locking in order of id keeps two targets' transactions from waiting for each other.
                are_these = raised.c.id.in_(ids)
                connection.execute(sa.select(raised.c.id).where(are_these).order_by(raised.c.id).with_for_update())
                connection.execute(raised.delete().where(are_these))
                copies = self._deliveries(deliveries.c.kind.in_([group.kind, "recovered"]), group.handler)
                connection.execute(deliveries.delete().where(*copies, deliveries.c.alert_id.in_(ids)))
            pace = self._pace(connection, group)
            if group.is_reminder:
                self._set_pace(connection, group, reminded_at=now)
            else:
                # While each message has had to wait for the last, the pauses double: a long burst is a few messages.
                began = pace.burst_began_at if sending.oldest_at <= pace.not_before else now
                pause = min(max(now - began, MINUTE), _SLOWEST_PACE)
                self._set_pace(connection, group, burst_began_at=began, not_before=now + pause)
            self._end_turn(connection, node_id, not_before=0, trying_since=None, error=None)

    def note_refused(self, sending: Sending, node_id: str, error: str) -> None:
        """The pause grows to a minute. After a day with nothing new to tell, it is an hour."""
        self._refused = [*(each for each in self._refused if each != sending.group), sending.group]
        with self._database.claiming() as (connection, reading):
            now = reading.now
            since = connection.scalar(sa.select(targets.c.trying_since).where(self._is_target)) or now
            pause = min(max((now - since) // 2, _FIRST_RETRY), MINUTE)
            if now - max(since, *(item.time for item in sending.message.items)) > DAY:
                pause = 60 * MINUTE
            self._end_turn(connection, node_id, not_before=now + pause, error=self._database.storable(error))

    def keep_turn_after_leaving(self, node_id: str) -> None:
        """The node is shutting down in mid-send. Others give it a minute to finish, although it leaves their list."""
        with self._database.claiming() as (connection, reading):
            is_ours = self._is_target, targets.c.node == node_id, targets.c.sending
            connection.execute(targets.update().where(*is_ours), {"not_before": reading.now + MINUTE})

    def _end_turn(self, connection: sa.Connection, node_id: str, **values: object) -> None:
        update = targets.update().where(self._is_target, targets.c.node == node_id)
        connection.execute(update, {"sending": False, **values})

    def _free_at(self, connection: sa.Connection, now: int, row: AnyRow, node_id: str) -> int:
        """A send is its node's for as long as that node lives, however slow it is."""
        is_anothers = row.sending and row.node != node_id and row.node in live_nodes(connection, now)
        return now + MINUTE if is_anothers else int(row.not_before)

    # When each group is due.

    def _times(self, connection: sa.Connection, now: int) -> dict[Group, int]:
        """The group with the oldest alert is first, and the reminders are last."""
        first_ids, lasting_since = self._first_ids(connection), self._lasting(connection, now)
        times: dict[Group, int] = {}
        for group in sorted(first_ids, key=first_ids.__getitem__):
            # A recovery must not overtake the news that the task was in trouble.
            if group.kind != "recovered" or not any(older.handler == group.handler for older in times):
                times[group] = self._pace(connection, group).not_before
        for group, since in lasting_since.items():
            times[group] = max(since, self._pace(connection, group).reminded_at) + (self._target.remind or 0)
        return times

    def _first_ids(self, connection: sa.Connection) -> dict[Group, int]:
        query = sa.select(deliveries.c.kind, deliveries.c.handler, deliveries.c.alert_id)
        rows = first_of_each_group(connection, query.where(deliveries.c.target == self._target.name))
        return {Group(kind, handler): id for kind, handler, id in rows}

    def _lasting(self, connection: sa.Connection, now: int) -> dict[Group, int]:
        """When each group's oldest trouble was told. No reminder is due sooner than a minute, so it is kept for one."""
        read_at = self._lasting_read_at
        if self._target.remind is not None and (read_at is None or now >= read_at + MINUTE):
            query = sa.select(troubles.c.kind, troubles.c.handler, troubles.c.told_at).where(*STILL_LASTS)
            self._lasting_since = {
                Group(kind, handler, is_reminder=True): told_at
                for kind, handler, told_at in first_of_each_group(connection, query)
                if kind in LASTING and self._target.route.wants(kind, handler)
            }
            self._lasting_read_at = now
        return self._lasting_since

    def _pace(self, connection: sa.Connection, group: Group) -> _Pace:
        query = sa.select(*(paces.c[name] for name in _Pace._fields)).where(*self._is_pace(group))
        return _Pace(*connection.execute(query).first() or ())

    def _set_pace(self, connection: sa.Connection, group: Group, **values: int) -> None:
        key = {"target": self._target.name, "kind": group.kind, "handler": group.handler}
        connection.execute(self._database.dialect.insert_if_new(paces), key | _Pace()._asdict())
        connection.execute(paces.update().where(*self._is_pace(group)), values)

    def _is_pace(self, group: Group) -> tuple[sa.ColumnElement[bool], ...]:
        return paces.c.target == self._target.name, paces.c.kind == group.kind, paces.c.handler == group.handler

    # What each group's message holds.

    def _news(self, connection: sa.Connection, group: Group) -> Sending:
        alerts = self._unsent(connection, group)
        if group.kind == "recovered":
            first_ids = self._first_ids(connection)
            others = [id for other, id in first_ids.items() if other.handler == group.handler and other != group]
            alerts = [alert for alert in alerts if all(alert.alert_id < id for id in others)]
        ids = [alert.alert_id for alert in alerts]
        latest = {alert.task_id or alert.alert_id: alert for alert in alerts}  # A task may have been raised twice.
        if group.kind in LASTING:  # Sent after this, an earlier recovery of the same task would say that all is well.
            for recovery in self._unsent(connection, Group("recovered", group.handler)):
                if recovery.task_id in latest and recovery.alert_id < latest[recovery.task_id].alert_id:
                    ids.append(recovery.alert_id)
        items = [Item(alert.task_id, alert.raised_at, alert.detail) for alert in latest.values()]
        return Sending(group, _message(connection, group, items), ids, alerts[0].raised_at)

    def _unsent(self, connection: sa.Connection, group: Group) -> list[AnyRow]:
        query = deliveries.select().where(*self._deliveries(deliveries.c.kind == group.kind, group.handler))
        return list(connection.execute(query.order_by(deliveries.c.alert_id).limit(_MOST_IN_A_MESSAGE)))

    def _deliveries(self, of_kind: sa.ColumnElement[bool], handler: str) -> tuple[sa.ColumnElement[bool], ...]:
        return deliveries.c.target == self._target.name, of_kind, deliveries.c.handler == handler

    def _reminder(self, connection: sa.Connection, now: int, group: Group) -> Sending | None:
        query = troubles.select().where(
            troubles.c.kind == group.kind, troubles.c.handler == group.handler, *STILL_LASTS
        )
        rows = connection.execute(query.order_by(troubles.c.told_at).limit(_MOST_IN_A_MESSAGE)).all()
        if group.kind == "overdue":  # A node may have taken the task since, though it has yet to succeed.
            overdue = {task.id for each in Waits(connection, now).groups() for task in each.tasks}
            rows = [row for row in rows if row.subject in overdue]
        if not rows:
            self._set_pace(connection, group, reminded_at=now)
            return None
        items = [Item(row.subject, row.began_at, row.detail, row.times) for row in rows]
        return Sending(group, _message(connection, group, items), [], rows[0].told_at)


class _Pace(NamedTuple):
    not_before: int = 0
    burst_began_at: int = 0
    reminded_at: int = 0


def _message(connection: sa.Connection, group: Group, items: list[Item]) -> Message:
    ids = [item.task_id for item in named(items) if item.task_id is not None]
    return Message(group.kind, group.handler, items, titles(connection, ids))
