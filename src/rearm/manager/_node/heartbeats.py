"""The list of nodes, and the heartbeat by which this one stays in it."""

from __future__ import annotations

import json
from typing import NamedTuple

import sqlalchemy as sa

from rearm.manager._db.database import Database
from rearm.manager._db.tables import nodes
from rearm.manager._definitions import dump
from rearm.manager._queue.rows import Line

NODE_CHANGED = "node:"  # With its id, the message that a node has come, has gone, or can run other things now.


class Abilities(NamedTuple):
    handlers: list[str]
    pools: list[str]
    declarations: dict[str, str]  # The digest of each task that it declares.
    keep_runs: int

    def serve(self, line: Line) -> bool:
        declares = not line.declared or line.declared in self.declarations
        return line.handler in self.handlers and line.pool in self.pools and declares


class NodeRecord(NamedTuple):
    """A node, by its last heartbeat."""

    id: str  # It differs for each start, as a name may be used again.
    name: str
    version: str
    started_at: int
    seen_at: int
    alive: bool
    abilities: Abilities


def beat(
    database: Database, id: str, name: str, version: str, lease: int, abilities: Abilities, *, is_news: bool
) -> list[NodeRecord]:
    """Answer the nodes that are alive."""
    with database.claiming() as (connection, reading):
        now = reading.now
        values = {"name": name, "version": version, "seen_at": now, "alive_until": now + lease, "alerted": None}
        values["abilities"] = dump(abilities._asdict())
        if not connection.execute(nodes.update().where(nodes.c.id == id), values).rowcount:
            connection.execute(database.dialect.insert_if_new(nodes), values | {"id": id, "started_at": now})
        if is_news:
            database.dialect.notify(connection, NODE_CHANGED + id)
        return [each for each in read(connection, now) if each.alive]


def leave(database: Database, id: str) -> None:
    with database.claiming() as (connection, _):
        connection.execute(nodes.delete().where(nodes.c.id == id))
        database.dialect.notify(connection, NODE_CHANGED + id)


def longest_keep(connection: sa.Connection, now: int, own: int) -> int:
    """The `keep_runs` that counts. A node that was left at the default must not delete what another is set to keep."""
    return max([own, *(each.abilities.keep_runs for each in read(connection, now))])


def read(connection: sa.Connection, now: int) -> list[NodeRecord]:
    """By name. A silent node is left out once another has started under its name."""
    records = []
    for row in connection.execute(nodes.select()):
        stored = json.loads(row.abilities)
        abilities = Abilities(*(stored[name] for name in Abilities._fields))
        records.append(
            NodeRecord(row.id, row.name, row.version, row.started_at, row.seen_at, row.alive_until > now, abilities)
        )
    records.sort(key=lambda each: (each.name, each.started_at))
    newest = {each.name: each for each in records}
    return [each for each in records if each.alive or each is newest[each.name]]
