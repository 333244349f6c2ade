"""Definitions that have passed their checks, ready to be stored, scheduled and run. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, tzinfo
from typing import Literal

from pydantic_core import from_json

from rearm._schedule.misfire import Misfire
from rearm._schedule.retiming import only_moves_slots
from rearm._time.durations import parse_duration
from rearm._time.instants import optional_datetime, parse_zone, to_datetime
from rearm._triggers.base import Rule
from rearm._triggers.binding import calendar_names
from rearm._triggers.jitter import jitter_offset, with_jitter
from rearm._triggers.once import At
from rearm.manager._definitions import keys
from rearm.manager._definitions.json_values import Document, dump
from rearm.manager._definitions.kinds import microseconds
from rearm.manager._definitions.model import TaskDefinition, as_json, without_defaults
from rearm.manager._definitions.schedule_fields import SCHEDULE_FIELDS


class CheckedOptions:
    """A definition's fields apart from `id`, `handler`, `at` and `params`. Many jobs share one, so it never changes.

    Two things that only the handler knows are stored with the fields, for processes that lack it: the names of its
    `secrets`, and the defaults of the parameters in the key.
    """

    def __init__(self, read: TaskDefinition, secrets: Collection[str], key_defaults: Document) -> None:
        self.zone: tzinfo = parse_zone(read.zone)
        self.follows = read.follows
        self.initial_delay = microseconds(read.initial_delay)
        self.jitter = microseconds(read.jitter)
        self.title = read.title
        self.description = read.description
        self.misfire = Misfire(read.misfire)
        self.grace = parse_duration(read.misfire_grace, "misfire_grace")
        self.pool = read.pool
        self.timeout = microseconds(read.timeout)
        self.retry = read.retry
        self.recover = read.recover
        self.priority = read.priority
        self.key = read.key
        self.expires = microseconds(read.expires)
        self.keep_result = read.keep_result
        self.shards = read.shards
        self.transient = read.transient
        self.expect_success = microseconds(read.expect_success)
        self.alert_after = read.alert_after
        self.secrets = frozenset(secrets)

        self._read = read
        self._key_defaults = key_defaults
        own: Document = {"id": None, "handler": None, "params": {}}
        of_handler = {"secrets": sorted(secrets) or None, "key_defaults": key_defaults or None}
        self.written = without_defaults(as_json(read) | own | of_handler)
        self.schedule = {name: getattr(read, name) for name in self.written if name in SCHEDULE_FIELDS}
        self.options_text = dump(self.written)

    def key_for(self, params_text: str) -> str | None:
        """The key of an occurrence with these parameters. One that is too long raises `InvalidInputError`."""
        return None if self.key is None else keys.render(self.key, self._key_defaults | from_json(params_text))

    def jitter_offset(self, id: str) -> int:
        """How much later than its slots the task with this id runs."""
        return 0 if self.jitter is None else jitter_offset(self.jitter, id)

    def job(self, id: str, handler: str, at: int, params_text: str) -> CheckedDefinition:
        return CheckedDefinition(self, id, handler, at, params_text, At(at))


class CheckedDefinition(CheckedOptions):
    """A whole definition. Its `rule` has its zone, its calendars and its jitter."""

    def __init__(
        self, options: CheckedOptions, id: str, handler: str, at: int | None, params_text: str, rule: Rule
    ) -> None:
        self.__dict__ = vars(options).copy()
        self.id = id
        self.handler = handler
        self.at = at
        self.params_text = params_text
        self.rule = with_jitter(rule, self.jitter_offset(id))

    @property
    def params(self) -> Document:
        """A fresh copy, so that nobody's changes reach another run."""
        params: Document = from_json(self.params_text)
        return params

    @property
    def document(self) -> Document:
        """The definition as JSON, without its id and without the fields that have their defaults."""
        at = None if self.at is None else to_datetime(self.at).isoformat()
        return self.written | without_defaults({"handler": self.handler, "at": at, "params": self.params})

    @property
    def text(self) -> str:
        """The document as it is stored. Equal definitions have equal text."""
        return dump(self.document)

    @property
    def calendar_names(self) -> frozenset[str]:
        return calendar_names(self.rule)

    @property
    def search_words(self) -> str:
        return "\n".join((self.id, self.handler, self.title, self.description))

    def definition(self) -> TaskDefinition:
        definition = object.__new__(TaskDefinition)  # `dataclasses.replace` is slow enough to show in a job's storing.
        own = {"id": self.id, "handler": self.handler, "at": optional_datetime(self.at), "params": self.params}
        vars(definition).update(vars(self._read), **own)
        return definition


def schedule_change(
    old: CheckedDefinition, new: CheckedDefinition, *, has_run: bool = False
) -> Literal["none", "moved", "new"]:
    """What an edit does to the schedule. Another calendar or jitter has only "moved" its slots."""
    if old.follows != new.follows:
        return "new"
    if only_moves_slots(old.rule, new.rule):
        return "moved"
    # A one-shot that `has_run` is not run again because its local time is now read in another zone.
    if old.rule == new.rule or (has_run and _local_time(old) is not None and _local_time(old) == _local_time(new)):
        return "none"
    return "new"


def _local_time(checked: CheckedDefinition) -> datetime | None:
    try:
        return None if checked.at is None else to_datetime(checked.at, checked.zone).replace(tzinfo=None)
    except OverflowError:
        return None
