"""A project's scheduler and manager. They remember what is declared on them, so that a test can have copies."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from traceback import walk_stack
from typing import Any, Unpack

import django
from django.apps import apps

from rearm import ScheduledFuture, StateError, TaskScheduler
from rearm._declare.declarations import F, ScheduleOptions
from rearm._engine.callables import Around, Listener
from rearm._engine.core import NEW
from rearm._scheduler import engine_of, expect_no_start, set_up_workers
from rearm.django._connections import fresh_connections
from rearm.django._database import DjangoDatabase, UnconfiguredDatabase
from rearm.django._settings import read_settings
from rearm.manager import AlertTarget, TaskManager
from rearm.manager.hosting import Database
from rearm.testing import ManualClock


class Project:
    """Making one touches no database, and starts nothing."""

    def __init__(self, clock: ManualClock | None = None, around: Around = fresh_connections) -> None:
        settings = read_settings()
        self.alias = settings.alias
        self.pools = {"default", *settings.scheduler["pools"]}
        arguments = settings.scheduler | {"around": [around, *settings.scheduler.get("around", ())]}
        self.scheduler = ProjectScheduler(clock=clock, **arguments)
        set_up_workers(self.scheduler, django.setup, fresh_connections)
        self.database: Database
        if settings.faults:
            self.database = UnconfiguredDatabase(settings.faults)
        else:
            lease = settings.manager.get("lease")
            self.database = DjangoDatabase(settings.alias, engine_of(self.scheduler).time, lease)
        alerts = settings.manager.get("alerts", ())
        options = settings.manager | {"alerts": alerts if clock is None else _without_urls(alerts)}
        self.manager = ProjectManager(self.scheduler, self.database, **options)

    def copy(self, clock: ManualClock, around: Around) -> Project:
        """The same handlers, declared tasks and listeners, on another clock."""
        other = Project(clock, around)
        self.scheduler.copy_to(other.scheduler)
        self.manager.copy_to(other.manager)
        return other


def _without_urls(alerts: Any) -> list[Any]:
    """A test must page nobody, as it sends no mail."""
    targets = [alerts] if isinstance(alerts, (str, AlertTarget)) or callable(alerts) else alerts
    return [each for each in targets if callable(each.target if isinstance(each, AlertTarget) else each)]


def _only_where_it_would_run(method: Callable[..., ScheduledFuture]) -> Any:
    """A task that a module adds as it is imported is there in every process, and so counts as declared."""

    @wraps(method)
    def add(self: ProjectScheduler, /, *args: Any, **kwargs: Any) -> ScheduledFuture:
        if engine_of(self).phase != NEW:
            return method(self, *args, **kwargs)
        if apps.ready and not _is_importing():
            raise StateError(
                "a task in memory would never run here, as only `manage.py rearm run` starts the scheduler: "
                "store it with rearm.django.manager.schedule(...), or declare it in an app's tasks.py"
            )
        task = method(self, *args, **kwargs)
        self._remember(lambda other: method(other, *args, **kwargs))
        return task

    return add


def _is_importing() -> bool:
    """A web worker imports the views in its first request, long after Django is ready."""
    return any(frame.f_globals.get("__name__") == "importlib._bootstrap" for frame, _ in walk_stack(None))


class ProjectScheduler(TaskScheduler):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.original: TaskScheduler | None = None
        self.declarations: list[Callable[[TaskScheduler], object]] = []

    schedule = _only_where_it_would_run(TaskScheduler.schedule)
    schedule_at_fixed_rate = _only_where_it_would_run(TaskScheduler.schedule_at_fixed_rate)
    schedule_with_fixed_delay = _only_where_it_would_run(TaskScheduler.schedule_with_fixed_delay)

    def scheduled(self, **keywords: Unpack[ScheduleOptions]) -> Callable[[F], F]:
        declare = super().scheduled(**keywords)

        def add(fn: F) -> F:
            declare(fn)
            self._remember(lambda other: TaskScheduler.scheduled(other, **keywords)(fn))
            return fn

        return add

    def register(self, object_or_module: object) -> list[ScheduledFuture]:
        tasks = super().register(object_or_module)
        self._remember(lambda other: TaskScheduler.register(other, object_or_module))
        return tasks

    def add_around(self, factory: Around) -> None:
        super().add_around(factory)
        if self.original is None:  # One that a test adds to its copy ends with the test.
            self.declarations.append(lambda other: TaskScheduler.add_around(other, factory))

    def remove_listener(self, fn: Listener) -> None:
        """A test may have added it before there was a copy."""
        super().remove_listener(fn)
        if self.original is not None:
            self.original.remove_listener(fn)

    def copy_to(self, other: ProjectScheduler) -> None:
        for declare in self.declarations:
            declare(other)
        for listener in self._engine.listeners:
            other.add_listener(listener)
        other.original = self
        other.declarations = self.declarations  # A module that one test imports is not imported by the next.

    def _remember(self, declare: Callable[[TaskScheduler], object]) -> None:
        self.declarations.append(declare)
        expect_no_start(self)  # Web workers and other commands never start it.


class ProjectManager(TaskManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.original: TaskManager | None = None
        self.declarations: list[Callable[[TaskManager], object]] = []

    def handler(self, name: Any = None, **options: Any) -> Any:
        if callable(name):
            return self.handler(**options)(name)
        return self._remembering(lambda manager: TaskManager.handler(manager, name, **options))

    def scheduled(self, **fields: Any) -> Callable[[F], F]:
        return self._remembering(lambda manager: TaskManager.scheduled(manager, **fields))

    def register(self, object_or_module: object) -> None:
        self._remember(lambda manager: TaskManager.register(manager, object_or_module))

    def on_schedule(self, fn: Any) -> Any:
        super().on_schedule(fn)
        if self.original is None:  # One that a test adds to its copy ends with the test.
            self.declarations.append(lambda other: TaskManager.on_schedule(other, fn))
        return fn

    def copy_to(self, other: ProjectManager) -> None:
        for declare in self.declarations:
            declare(other)
        other.original, other.declarations = self, self.declarations

    def _remembering(self, decorator_of: Callable[[TaskManager], Callable[[F], F]]) -> Callable[[F], F]:
        def add(fn: F) -> F:
            self._remember(lambda manager: decorator_of(manager)(fn))
            return fn

        return add

    def _remember(self, declare: Callable[[TaskManager], object]) -> None:
        declare(self)
        if self.original is not None:  # A module that one test imports is not imported by the next.
            declare(self.original)
        self.declarations.append(declare)
