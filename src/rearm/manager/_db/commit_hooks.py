"""Calling back when a caller's transaction commits. SQLAlchemy tells of that just before it happens."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

import sqlalchemy as sa

_HOOKS: WeakKeyDictionary[sa.Connection, _Hooks] = WeakKeyDictionary()


def on_commit(connection: sa.Connection, callback: Callable[[], None]) -> None:
    """It is called once, and not at all if the transaction or the savepoint that is open now is rolled back."""
    if connection not in _HOOKS:
        _HOOKS[connection] = hooks = _Hooks()
        for event in "commit", "rollback", "savepoint", "release_savepoint", "rollback_savepoint":
            sa.event.listen(connection, event, getattr(hooks, event))
    _HOOKS[connection].levels[-1][callback] = None


def take(connection: sa.Connection) -> list[Callable[[], None]]:
    """The callbacks that wait, for a transaction that has ended without SQLAlchemy's knowing."""
    return _HOOKS[connection].take() if connection in _HOOKS else []


class _Hooks:
    def __init__(self) -> None:
        self.rollback()

    def take(self) -> list[Callable[[], None]]:
        callbacks = [callback for level in self.levels for callback in level]
        self.rollback()
        return callbacks

    def commit(self, *_: object) -> None:
        for callback in self.take():
            callback()

    def rollback(self, *_: object) -> None:
        # The callbacks of each savepoint that has begun since the first was added, after those that came before.
        self.levels: list[dict[Callable[[], None], None]] = [{}]

    def savepoint(self, *_: object) -> None:
        self.levels.append({})

    def release_savepoint(self, *_: object) -> None:
        if len(self.levels) > 1:
            released = self.levels.pop()
            self.levels[-1] |= released

    def rollback_savepoint(self, *_: object) -> None:
        self.levels = self.levels[:-1] or [{}]
