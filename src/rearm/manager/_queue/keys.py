"""Occurrences with one key run one at a time, in order.

The rows of a key stand in a line of their own, by `key_place`, and only the first may run. A claim that comes to any
other blocks it, so that no claim meets it again. When the first leaves, the next is unblocked. As the claim always
checks, unblocking too many does no harm.
"""

from __future__ import annotations

from collections.abc import Collection
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa

from rearm.manager._db.columns import AnyRow, Query, by_index
from rearm.manager._db.tables import queue
from rearm.manager._queue import shards
from rearm.manager._queue.rows import BLOCKED_BY_KEY, SHARD, QueueRow
from rearm.manager._queue.transaction import Transaction

_IN_A_KEYS_LINE = by_index(sa.select(queue.c.key).where(queue.c.key_place.is_not(None)), "rearm_queue_key", queue)
_KEYS_AFTER = _IN_A_KEYS_LINE.where(queue.c.key > sa.bindparam("after")).order_by(queue.c.key).limit(500)


def _first_of(key: sa.ColumnElement[Any]) -> Query:
    query = _IN_A_KEYS_LINE.add_columns(queue.c.id, queue.c.task_id, queue.c.occurrence, queue.c.state)
    in_order = queue.c.key, queue.c.key_place, queue.c.occurrence, queue.c.shard
    return query.where(queue.c.key == key).order_by(*in_order).limit(1)


def firsts(transaction: Transaction, keys: Collection[str]) -> dict[str, AnyRow | None]:
    """The first row of each key, if it has any. A key that another node is deciding on just now is left out.

    An editor takes no lock, which it might hold for long. The sweep mends what it may miss for that.
    """
    if not keys:
        return {}
    transaction.flush()
    connection, dialect = transaction.connection, transaction.dialect
    if not transaction.waits:
        numbers = {key: int.from_bytes(blake2b(key.encode(), digest_size=7).digest()) for key in keys}
        locked = dialect.try_locks(connection, list(numbers.values()))
        keys = [key for key, number in numbers.items() if number in locked]
    found: dict[str, AnyRow | None] = dict.fromkeys(keys)
    return found | {first.key: first for first in dialect.for_each(connection, _first_of, list(keys))}


def may_run(row: QueueRow, first: AnyRow | None) -> bool:
    """The shards of one occurrence hold its key together."""
    return first is None or (first.task_id, first.occurrence) == (row.task_id, row.occurrence)


def pass_on(transaction: Transaction) -> None:
    """Unblock the first occurrence of each of `keys_to_pass`. What could not be locked stays there."""
    found = firsts(transaction, transaction.keys_to_pass)
    blocked = {first.id: key for key, first in found.items() if first is not None and first.state == BLOCKED_BY_KEY}
    transaction.keys_to_pass -= found.keys() - blocked.values()
    for row in transaction.lock(blocked):
        transaction.keys_to_pass.discard(blocked[row.id])
        for each in shards.rows_of(transaction, row) if row.kind == SHARD else [row]:
            if each.state == BLOCKED_BY_KEY:
                each.join_line(transaction.now)


def keys_after(connection: sa.Connection, after: str) -> list[str]:
    """The next few keys that have rows, in order."""
    return sorted(set(connection.scalars(_KEYS_AFTER, {"after": after})))
