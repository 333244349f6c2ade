"""The manager's methods that check a definition, and save nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from rearm._errors import InvalidCallError, InvalidInputError, TaskNotFoundError, show
from rearm._pools.remote import check_picklable
from rearm._scheduler import TaskScheduler
from rearm._time.instants import to_micros
from rearm._triggers.calendars import Calendar
from rearm.manager._arguments import (
    check_count,
    check_flag,
)
from rearm.manager._db.database import Database
from rearm.manager._db.lookups import require_storable
from rearm.manager._definitions import (
    MASK,
    CheckedDefinition,
    Handler,
    TaskDefinition,
    check,
    faults,
    json_text,
    restore_masks,
)
from rearm.manager._definitions.saved_calendars import SavedCalendars
from rearm.manager._errors import StoredDataError
from rearm.manager._monitoring import tasks
from rearm.manager._node import heartbeats
from rearm.manager._node.node import Node
from rearm.manager._reading import TaskReader
from rearm.manager._schedules import previews
from rearm.manager._types import Preview

_MOST_PREVIEWED = 10_000


class TaskChecker(TaskReader):
    def __init__(self, scheduler: TaskScheduler, database: Database, node: Node) -> None:
        super().__init__(scheduler, database, node)
        self._pools_elsewhere: set[str] = set()

    def check(self, definition: TaskDefinition) -> list[InvalidInputError]:
        """Every fault for which `save` would refuse the definition. Nothing is saved."""
        _require_definition(definition)
        try:
            definition = self._with_real_secrets(definition)
        except InvalidInputError as error:
            return [error]
        found = faults(definition, self._engine.zone, SavedCalendars(self._database), self._handler_of(definition))
        checks = {"handler": self._node.handlers.require, "pool": self._require_pool}
        for field, require in checks.items():
            if all(fault.field != field for fault in found):
                found += _faults_of(partial(require, getattr(definition, field)))
        return found or _faults_of(lambda: previews.check_following(self._database, self._check(definition)))

    def preview(self, definition: TaskDefinition, count: int = 5, *, enabled: bool | None = None) -> Preview:
        """The next runs that `save` would give, if runs took no time. Nothing is saved.

        The handler and its parameters play no part. With an empty id, the definition is taken for a new task.
        """
        _require_definition(definition)
        check_count(count, "count", _MOST_PREVIEWED)
        check_flag(enabled, "enabled", optional=True)
        over = definition.id or None
        schedule = replace(definition, id=over or "preview", handler="preview", params=None, key=None)
        checked = check(schedule, self._engine.zone, SavedCalendars(self._database))
        return previews.preview(self._database, checked, over, enabled, to_micros(self.now()), count)

    def _handler_of(self, definition: TaskDefinition) -> Handler | None:
        return self._node.handlers.get(definition.handler) if isinstance(definition.handler, str) else None

    def _check(
        self,
        definition: TaskDefinition,
        saved: Callable[[str], Calendar | None] | None = None,
        handler: Handler | None = None,
    ) -> CheckedDefinition:
        _require_definition(definition)
        definition, handler = self._with_real_secrets(definition), handler or self._handler_of(definition)
        checked = check(definition, self._engine.zone, saved or SavedCalendars(self._database), handler)
        self._require_place(handler or self._node.handlers.require(checked.handler), checked.pool, checked.params_text)
        return checked

    def _check_one_of_many(self, definition: TaskDefinition, saved: SavedCalendars) -> CheckedDefinition:
        try:
            return self._check(definition, saved)
        except InvalidInputError as error:
            if not isinstance(definition, TaskDefinition):
                raise
            raise type(error)(f"task {show(definition.id)}: {error}", error.field, error.code) from None

    def _with_real_secrets(self, definition: TaskDefinition) -> TaskDefinition:
        """Somebody who is shown masks saves them back, and means the values that are stored."""
        if not isinstance(definition.params, Mapping) or not _has_mask(definition.params):
            return definition
        with suppress(TaskNotFoundError, StoredDataError), self._database.read() as connection:
            stored = tasks.require(self._database, connection, definition.id).checked(SavedCalendars(self._database))
            if stored.handler == definition.handler:  # Another handler might show the secret, or send it elsewhere.
                return replace(definition, params=self._restored(definition.params, stored))
        return definition

    def _restored(self, params: Mapping[str, Any], stored: CheckedDefinition) -> dict[str, Any]:
        handler = self._node.handlers.get(stored.handler)
        return restore_masks(
            params, stored.params, stored.secrets | (frozenset() if handler is None else handler.secrets)
        )

    def _with_overrides(self, overrides: dict[str, Any], checked: CheckedDefinition) -> str:
        """A client without the handler can check only that they are JSON."""
        handler, merged = self._node.handlers.get(checked.handler), checked.params | self._restored(overrides, checked)
        params = json_text(merged, "params") if handler is None else handler.check(merged)
        require_storable(self._database, key=checked.key_for(params) or "")
        return params

    def _require_place(self, handler: Handler, pool: str, params: str) -> None:
        self._require_pool(pool)
        if pool in self._engine.pools and self._engine.pools[pool].pickles:
            check_picklable(handler.bind(params), pool)

    def _require_pool(self, pool: str) -> None:
        """A pool that this process lacks will do, if a handler's options or a node that has been listed names it."""
        if pool in self._engine.pools or pool in self._pools_elsewhere:
            return
        known = {handler.options["pool"] for handler in self._node.handlers if "pool" in handler.options}
        if pool not in known:
            with self._database.read() as connection:
                known.update(name for node in heartbeats.read(connection, 0) for name in node.abilities.pools)
        if pool not in known:
            names = ", ".join(map(repr, dict.fromkeys([*self._engine.pools, *sorted(known)])))
            raise InvalidInputError(f"pool {show(pool)} is not one of {names}", "pool", "unknown")
        self._pools_elsewhere.add(pool)


def _has_mask(value: object, depth: int = 0) -> bool:
    if isinstance(value, str):
        return MASK in value
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    return depth < 50 and any(_has_mask(item, depth + 1) for item in islice(items, 10_000))


def _require_definition(definition: object) -> None:
    if not isinstance(definition, TaskDefinition):
        raise InvalidCallError(
            f"definition must be a TaskDefinition, not {show(definition)}", "definition", "wrong_type"
        )


def _faults_of(action: Callable[[], object]) -> list[InvalidInputError]:
    try:
        action()
    except InvalidInputError as error:
        return [error]
    return []
