"""`manager.aio`: the manager's own methods, called where they cannot block an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from rearm._errors import InvalidCallError
from rearm._time.durations import SECOND, Duration
from rearm.manager._db.database import Database
from rearm.manager._scheduling import JobScheduler

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[JobScheduler, P], T],
) -> Callable[Concatenate[AsyncManager, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: AsyncManager, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._call(method, args, kwargs)

    return call


class AsyncManager:
    """The methods that touch the database, awaitable. `connection=` is an `AsyncSession` or an `AsyncConnection`."""

    def __init__(self, manager: JobScheduler, database: Database) -> None:
        self._manager, self._database = manager, database

    async def _call(self, method: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        given = kwargs.get("connection")
        if given is None:
            return await self._database.off_the_loop(partial(method, self._manager, *args, **kwargs))
        if hasattr(given, "session_factory"):  # It is a scoped session, which gives the current one when called.
            given = given()
        if not hasattr(given, "run_sync"):
            message = f"connection must be a SQLAlchemy AsyncConnection or AsyncSession, not a {type(given).__name__}"
            raise InvalidCallError(message, "connection", "wrong_type")
        if not self._database.is_prepared:
            await self._database.off_the_loop(self._database.prepare)
        # SQLAlchemy runs the plain method in a greenlet, and awaits the driver wherever that would block.
        answer: T = await given.run_sync(lambda plain: method(self._manager, *args, **kwargs | {"connection": plain}))
        return answer

    async def wait(self, id: str, timeout: Duration | None = None) -> Any:
        """As `TaskManager.wait`. It holds no thread between its looks."""
        waiter = self._manager._waiter(id, timeout)
        while (pause := await self._database.off_the_loop(waiter.look)) is not None:
            await asyncio.sleep(pause / SECOND)
        return waiter.result

    save = _awaitable(JobScheduler.save)
    save_many = _awaitable(JobScheduler.save_many)
    schedule = _awaitable(JobScheduler.schedule)
    schedule_many = _awaitable(JobScheduler.schedule_many)
    check = _awaitable(JobScheduler.check)
    preview = _awaitable(JobScheduler.preview)
    enable = _awaitable(JobScheduler.enable)
    disable = _awaitable(JobScheduler.disable)
    delete = _awaitable(JobScheduler.delete)
    run_now = _awaitable(JobScheduler.run_now)
    backfill = _awaitable(JobScheduler.backfill)
    cancel_pending = _awaitable(JobScheduler.cancel_pending)
    interrupt = _awaitable(JobScheduler.interrupt)
    adopt = _awaitable(JobScheduler.adopt)
    retry = _awaitable(JobScheduler.retry)
    retry_failed = _awaitable(JobScheduler.retry_failed)
    discard_failed = _awaitable(JobScheduler.discard_failed)
    limit_pool = _awaitable(JobScheduler.limit_pool)
    limit_rate = _awaitable(JobScheduler.limit_rate)
    save_calendar = _awaitable(JobScheduler.save_calendar)
    delete_calendar = _awaitable(JobScheduler.delete_calendar)
    calendar_revision = _awaitable(JobScheduler.calendar_revision)
    calendar_tasks = _awaitable(JobScheduler.calendar_tasks)
    preview_calendar = _awaitable(JobScheduler.preview_calendar)
    get = _awaitable(JobScheduler.get)
    task_detail = _awaitable(JobScheduler.task_detail)
    tasks = _awaitable(JobScheduler.tasks)
    task_summaries = _awaitable(JobScheduler.task_summaries)
    count_tasks = _awaitable(JobScheduler.count_tasks)
    pending_runs = _awaitable(JobScheduler.pending_runs)
    status = _awaitable(JobScheduler.status)
    failures = _awaitable(JobScheduler.failures)
    failure_summaries = _awaitable(JobScheduler.failure_summaries)
    runs = _awaitable(JobScheduler.runs)
    count_runs = _awaitable(JobScheduler.count_runs)
    get_run = _awaitable(JobScheduler.get_run)
    shard_progress = _awaitable(JobScheduler.shard_progress)
    overview = _awaitable(JobScheduler.overview)
    changes = _awaitable(JobScheduler.changes)
    health = _awaitable(JobScheduler.health)
    pools = _awaitable(JobScheduler.pools)
    pool_limits = _awaitable(JobScheduler.pool_limits)
    rate_limits = _awaitable(JobScheduler.rate_limits)
    calendar = _awaitable(JobScheduler.calendar)
    calendars = _awaitable(JobScheduler.calendars)
