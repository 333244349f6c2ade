"""Adding tasks: their names, their shared policies, and replacement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

from rearm._engine.callables import Body, bind, check_body
from rearm._engine.core import RUNNING, Engine, Later, run_later
from rearm._engine.options import Policy, check_name, refuse_unknown
from rearm._engine.task import Task
from rearm._errors import InvalidInputError, show
from rearm._pools.remote import check_picklable
from rearm._triggers.base import Rule
from rearm._triggers.once import After

_PLAIN_OPTIONS = frozenset({"misfire", "misfire_grace", "timeout", "retry"})


class Draft:
    """A task whose input has been checked, and which has yet to be added."""

    __slots__ = ("name", "label", "replace", "body", "policy", "rule")

    def __init__(self, registry: Registry, fn: Callable[..., object], rule: Rule, options: dict[str, Any]) -> None:
        self.label = check_body(fn)
        refuse_unknown(options)
        options = dict(options)
        self.body = bind(fn, options.pop("args", ()), options.pop("kwargs", None))
        self.name = check_name(options.pop("name", None))  # None gets a generated one
        self.replace = bool(options.pop("replace", False))
        self.policy = policy = registry.policy(options)
        if policy.pool.pickles:
            check_picklable(self.body, options.get("pool", "default"))
        self.rule = rule if policy.lock is None else rule._locked()
        if self.name is None and (self.replace or policy.lock is not None):
            option = "replace" if self.replace else "lock"
            raise InvalidInputError(
                f"{option} needs a name that stays the same, not a generated one: pass name=", option
            )

    def apply_to(self, task: Task, keep_phase: bool, slot: int | None, now: int, later: Later) -> Task:
        """Replace `task` in place. The lock is held."""
        task.update(self.body, self.policy, later)
        if not keep_phase:
            task.rule = self.rule
            task.plan(slot, now, True, later)
        return task


class Registry:
    def __init__(self, engine: Engine, watch: Callable[[], None]) -> None:
        self._engine, self._watch = engine, watch
        self._serials = count(1)
        self.on_replace: Callable[[Task], object] = lambda task: None
        self._shared_policy = lru_cache(maxsize=256, typed=True)(partial(Policy, engine.pools))
        self._usual: tuple[dict[str, Any], Policy] = {}, self.policy({})  # the latest plain options that were all text

    def policy(self, options: dict[str, Any]) -> Policy:
        if "retry" not in options:  # equal retries may still name different classes
            try:
                return self._shared_policy(**options)
            except TypeError:  # a value is unhashable, and the checks will say which
                pass
        return Policy(self._engine.pools, **options)

    def add(self, fn: Callable[..., object], rule: Rule, options: Any) -> Task:
        """Most tasks have nothing to bind, name or send away, and are added a fifth quicker without a draft."""
        engine, (usual, policy) = self._engine, self._usual
        if (same := options == usual) or _PLAIN_OPTIONS.issuperset(options):
            body, label = fn, check_body(fn)
            if not same:
                policy = self.policy(options)
                if all(isinstance(value, str) for value in options.values()):  # True equals 1, and is no duration
                    self._usual = options, policy
            if policy.pool.pickles:
                check_picklable(fn, "default")
        else:
            draft = Draft(self, fn, rule, options)
            if draft.name is not None:
                task = self.add_all([draft])[0]
                if draft.replace:
                    self.on_replace(task)
                return task
            body, label, policy = draft.body, draft.label, draft.policy
        now = engine.time.now()
        slot = rule._first(now, engine.zone, False)
        with engine.lock:
            return self._insert(None, label, body, policy, rule, slot, now)

    def add_all(self, drafts: Sequence[Draft]) -> list[Task]:
        """Add or replace all of them, or raise and change nothing."""
        engine, later = self._engine, Later()
        while True:
            # Triggers are asked and compared outside the lock, so look again under it at what was being replaced.
            seen = self._holders(drafts)
            now = engine.time.now()
            kept = [
                rule is not None and _keeps_phase(rule, draft.rule)
                for draft, (_, rule, _) in zip(drafts, seen, strict=True)
            ]
            slots = [
                None if keep else draft.rule._first(now, engine.zone, old is not None)
                for draft, (old, _, _), keep in zip(drafts, seen, kept, strict=True)
            ]
            with engine.lock:
                engine.require_open()
                if any(a[0] is not b[0] or a[1] is not b[1] for a, b in zip(seen, self._holders(drafts), strict=True)):
                    continue
                tasks = [
                    self._insert(draft.name, draft.label, draft.body, draft.policy, draft.rule, slot, now)
                    if old is None
                    else draft.apply_to(old, keep, slot, now, later)
                    for draft, (old, _, _), keep, slot in zip(drafts, seen, kept, slots, strict=True)
                ]
            run_later(later)
            return tasks

    def _holders(self, drafts: Sequence[Draft]) -> list[tuple[Task | None, Rule | None, object]]:
        """For each draft, the task that it replaces, with that task's rule and (to be freed outside the lock) body."""
        holders: list[tuple[Task | None, Rule | None, object]] = []
        names = set()
        for draft in drafts:
            old = None if draft.name is None else self._engine.tasks.get(draft.name)
            if old is not None and not old.named and draft.replace:
                raise InvalidInputError(f"{draft.name!r} is a generated name, which cannot be replaced", "replace")
            if (old is not None and not draft.replace) or draft.name in names:
                raise InvalidInputError(
                    f"a task named {show(draft.name)} already exists: pass replace=True, or another name", "name"
                )
            if draft.name is not None:
                names.add(draft.name)
            holders.append((None, None, None) if old is None else (old, old.rule, old.body))
        return holders

    def _insert(
        self, name: str | None, label: str, body: Body, policy: Policy, rule: Rule, slot: int | None, now: int
    ) -> Task:
        engine, named = self._engine, name is not None
        if engine.phase != RUNNING:
            engine.require_open()
            self._watch()
        while name is None or name in engine.tasks:
            name = f"{label}#{next(self._serials)}"
        task = engine.tasks[name] = Task(engine, name, named, body, policy, rule)
        task.begin(slot, now)
        return task


def _keeps_phase(old: Rule, new: Rule) -> bool:
    """The same duration given again means another instant: so many seconds from now."""
    return old is new or (not isinstance(new, After) and old == new)
