"""The manager's methods that store jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from typing import Any, TypeVar, Unpack, cast, get_args

from rearm._engine.callables import check_callback
from rearm._engine.options import refuse_unknown
from rearm._errors import InvalidCallError, InvalidInputError, show
from rearm._scheduler import TaskScheduler
from rearm._time.durations import Duration
from rearm._triggers.base import Trigger
from rearm.manager._arguments import Joinable, parse_choice
from rearm.manager._db.database import Database
from rearm.manager._db.lookups import require_storable
from rearm.manager._definitions import (
    CheckedDefinition,
    CheckedOptions,
    Handler,
    JobOptions,
    TaskDefinition,
    When,
    check_id,
    job_options,
    json_text,
    read_when,
)
from rearm.manager._editing import TaskEditor
from rearm.manager._node.node import Node
from rearm.manager._queue import jobs
from rearm.manager._queue.editing import all_or_nothing
from rearm.manager._schedules import saving
from rearm.manager._schedules.saving import IfExists
from rearm.manager._types import StoredTask

MetaSource = TypeVar("MetaSource", bound=Callable[[str], Mapping[str, Any] | None])

MOST_PARENTS = 100_000

_IF_EXISTS = get_args(IfExists)


class JobScheduler(TaskEditor):
    def __init__(self, scheduler: TaskScheduler, database: Database, node: Node) -> None:
        super().__init__(scheduler, database, node)
        self._meta_sources: tuple[Callable[[str], Mapping[str, Any] | None], ...] = ()

    def schedule(
        self,
        handler: Callable[..., object] | str,
        when: Duration | datetime | Trigger = 0,
        *,
        params: Mapping[str, Any] | None = None,
        id: str | None = None,
        if_exists: IfExists = "raise",
        meta: Mapping[str, Any] | None = None,
        depends_on: Iterable[str | StoredTask] = (),
        connection: Joinable = None,
        **fields: Unpack[JobOptions],
    ) -> StoredTask:
        """Store a job: a registered function, its name or a `partial` of it, to run now, after a duration or at `when`.

        The job is removed once it has succeeded, unless `transient=False`. If `id` belongs to a task that is running
        or has a run to come, `if_exists` says whether to "raise" `ConflictError`, "keep" that task, "replace" it or
        "coalesce" with it. With "once", the id stays taken for `keep_runs` after the job has ended.
        """
        choice = cast(IfExists, parse_choice(if_exists, "if_exists", _IF_EXISTS))
        if id is None and choice in ("once", "coalesce"):
            raise InvalidInputError(
                f"if_exists={choice!r} needs the id by which the job is known again", "id", "required"
            )
        found, given = self._node.handlers.resolve(handler, params)
        job_id = next(jobs.fresh_ids(found.name)) if id is None else check_id(id, "id")
        time, parent_ids, meta_text = self._read_when(when, fields), _parent_ids(depends_on), self._meta(found, meta)

        def store() -> StoredTask:
            checked = self._check_job(found, job_id, time, given, fields)
            _require_one_row(checked, depends_on=bool(parent_ids), if_exists=choice in ("once", "coalesce"))
            return saving.schedule(self._editor, checked, choice, meta_text, parent_ids)

        # A job that is due after the next poll is no reason to wake this node.
        return self._edit(connection, store, wake=time.delay is None or time.delay <= self._editor.horizon)

    def schedule_many(
        self,
        handler: Callable[..., object] | str,
        params: Iterable[Mapping[str, Any]],
        when: Duration | datetime | Trigger = 0,
        *,
        meta: Mapping[str, Any] | None = None,
        depends_on: Iterable[str | StoredTask] = (),
        connection: Joinable = None,
        **fields: Unpack[JobOptions],
    ) -> list[str]:
        """Store a job for each mapping of `params`, or none, and answer their ids. A generator is read in chunks."""
        if not isinstance(params, Iterable) or isinstance(params, (str, bytes, Mapping)):
            raise InvalidCallError(f"params must be a mapping for each job, not {show(params)}", "params", "wrong_type")
        found, shared = self._node.handlers.resolve(handler, None)
        time, parent_ids, meta_text = self._read_when(when, fields), _parent_ids(depends_on), self._meta(found, meta)
        options = None if time.trigger is not None else job_options(fields, self._engine.zone, found)
        each_params = (self._node.handlers.resolve(handler, each)[1] for each in params) if shared else iter(params)
        ids = jobs.fresh_ids(found.name)
        with self._changing(connection):
            if (first := list(islice(each_params, 1))) == []:
                return []
            model = self._check_job(found, next(ids), time, first[0], fields)
            _require_one_row(model, depends_on=bool(parent_ids))
            if options is not None and jobs.fits_one_row(options):
                require_storable(self._database, handler=found.name, pool=options.pool)
                texts = self._checked_params(found, options, chain(first, each_params))
                return jobs.insert_many(self._editor, model, texts, meta_text, parent_ids)
            with all_or_nothing(self._database):
                all_checked = (
                    self._check_job(found, next(ids), time, each, fields) for each in chain(first, each_params)
                )
                return [
                    saving.schedule(self._editor, each, "raise", meta_text, ()).definition.id for each in all_checked
                ]

    def on_schedule(self, fn: MetaSource) -> MetaSource:
        """Whenever jobs are stored, call `fn` with their handler's name, in the caller's context, for more `meta`."""
        check_callback(fn, "fn")
        self._meta_sources += (fn,)
        return fn

    def _read_when(self, when: object, fields: Mapping[str, Any]) -> When:
        refuse_unknown(fields, JobOptions.__optional_keys__)
        return read_when(when, fields.get("zone") or self._engine.zone)

    def _check_job(
        self, handler: Handler, id: str, when: When, params: Mapping[str, Any], fields: Mapping[str, Any]
    ) -> CheckedDefinition:
        if when.trigger is not None:
            values = {"transient": True, **handler.options, **fields}
            return self._check(TaskDefinition(id, handler.name, params=params, trigger=when.trigger, **values))
        options, text = job_options(fields, self._engine.zone, handler), handler.check(params)
        options.key_for(text)  # It raises if these parameters make the key too long.
        self._require_place(handler, options.pool, text)
        at = self._database.recent_now() + (when.delay or 0) if when.at is None else when.at
        return options.job(id, handler.name, at, text)

    def _checked_params(
        self, handler: Handler, options: CheckedOptions, all_params: Iterable[Mapping[str, Any]]
    ) -> Iterator[str]:
        for number, params in enumerate(all_params):
            try:
                text = handler.check(params)
                if options.key is not None:
                    require_storable(self._database, key=options.key_for(text) or "")
            except InvalidInputError as error:
                raise type(error)(f"job {number}: {error}", error.field, error.code) from None
            yield text

    def _meta(self, handler: Handler, given: Mapping[str, Any] | None) -> str | None:
        if given is None and not self._meta_sources:
            return None
        meta: dict[str, Any] = {}
        for part in *(source(handler.name) for source in self._meta_sources), given:
            if part is not None and not isinstance(part, Mapping):
                raise InvalidInputError(
                    f"meta must map names to JSON values, not be {show(part)}", "meta", "wrong_type"
                )
            meta |= part or {}
        return json_text(meta, "meta") if meta else None


def _parent_ids(depends_on: Iterable[str | StoredTask]) -> list[str]:
    if depends_on == ():
        return []
    if isinstance(depends_on, (str, StoredTask)):
        depends_on = [depends_on]
    if not isinstance(depends_on, Iterable):
        raise InvalidCallError(f"depends_on must be ids of jobs, not {show(depends_on)}", "depends_on", "wrong_type")
    given = list(islice(depends_on, MOST_PARENTS + 1))
    if len(given) > MOST_PARENTS:
        raise InvalidInputError(f"depends_on has more than {MOST_PARENTS:,} jobs", "depends_on", "too_large")
    ids = (each.definition.id if isinstance(each, StoredTask) else check_id(each, "depends_on") for each in given)
    return list(dict.fromkeys(ids))


def _require_one_row(checked: CheckedDefinition, **is_used: bool) -> None:
    for field in (field for field, used in is_used.items() if used and not jobs.fits_one_row(checked)):
        message = f"this {field} is for a plain job, with no trigger, shards, expect_success or transient=False"
        raise InvalidInputError(message, field, "does_not_apply")
