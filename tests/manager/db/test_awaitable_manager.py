"""`manager.aio`, on each async driver."""

import asyncio
import inspect
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from store_support import execute, sqlite_only
from support import PATIENCE, at

from rearm import Calendar, CronTrigger, InvalidInputError, WorkingDayTrigger
from rearm.manager import ConflictError, TaskDefinition, TaskManager

on_each_driver = pytest.mark.parametrize(
    ("engine", "driver"),
    [("sqlite", "aiosqlite"), ("postgres", "asyncpg"), ("postgres", "psycopg"), ("mysql", "aiomysql")],
    indirect=["engine"],
)


def async_url(engine, driver):
    return engine.url.set(drivername=f"{engine.url.get_backend_name()}+{driver}")


@asynccontextmanager
async def opened(engine, driver):
    async_engine = create_async_engine(async_url(engine, driver))
    try:
        yield async_engine
    finally:
        await async_engine.dispose()


@on_each_driver
@pytest.mark.parametrize("kind", ["session", "connection"])
def test_changes_stand_or_fall_with_an_async_transaction(node, manager, engine, clock, driver, kind):
    manager.save_calendar("office", Calendar())
    manager.schedule("work", 5, id="订单")
    working = TaskDefinition("working", "work", trigger=WorkingDayTrigger(CronTrigger("30 0 0 * * ?"), "office"))
    batch = [TaskDefinition(f"batch-{number}", "work", at=at(20), params={"note": "batch"}) for number in range(2)]

    async def change(connection):
        aio, how = manager.aio, {"connection": connection}
        await aio.schedule(partial(node.work, note="job"), 10, id="job", **how)
        with pytest.raises(ConflictError):
            await aio.schedule("work", 10, id="job", **how)
        await aio.schedule("work", 10, id="it's \\ 订单", **how)
        assert await aio.delete("it's \\ 订单", **how) is True
        assert await aio.delete("订单", **how) is True
        await aio.save(working, **how)
        await aio.disable("working", **how)
        await aio.enable("working", **how)
        await aio.run_now("working", params={"note": "request"}, **how)
        await aio.save_many(batch, **how)
        with pytest.raises(InvalidInputError, match="twice"):
            await aio.save_many(batch * 2, **how)

    async def main():
        async with opened(engine, driver) as async_engine:
            for ending in "rollback", "commit":
                assert await manager.aio.count_tasks() == 1
                async with AsyncSession(async_engine) if kind == "session" else async_engine.connect() as connection:
                    await change(connection)
                    await getattr(connection, ending)()

    asyncio.run(main())
    clock.advance(60)
    assert node.notes == ["request", "job", "batch", "batch", None]


@on_each_driver
def test_a_batch_is_stored_on_a_connection_in_autocommit(manager, engine, driver):
    async def main():
        async with opened(engine, driver) as async_engine:
            autocommit = async_engine.execution_options(isolation_level="AUTOCOMMIT")
            async with AsyncSession(autocommit) as session:
                await manager.aio.schedule_many("work", [{}, {}], connection=session)

    asyncio.run(main())
    assert manager.count_tasks() == 2


@on_each_driver
@pytest.mark.parametrize("joins", [True, False], ids=["joined", "alone"])
def test_a_call_that_waits_for_a_lock_does_not_block_the_loop(node, manager, engine, driver, joins):
    node.save(at=at(10))
    locked, loop_went_on = threading.Event(), threading.Event()

    def hold_the_row():
        with engine.begin() as connection:
            manager.disable("job", connection=connection)
            locked.set()
            return loop_went_on.wait(5)

    async def main():
        async with opened(engine, driver) as async_engine, async_engine.begin() as connection:
            holding = asyncio.create_task(asyncio.to_thread(hold_the_row))
            await asyncio.to_thread(locked.wait, PATIENCE)
            enabling = asyncio.create_task(manager.aio.enable("job", connection=connection if joins else None))
            done, _ = await asyncio.wait([enabling], timeout=0.1)
            loop_went_on.set()
            await enabling
            assert (done, await holding) == (set(), True)

    asyncio.run(main())
    assert (manager.get("job").enabled, manager.get("job").revision) == (True, 3)


@on_each_driver
def test_an_async_url_is_read_with_the_plain_driver(make_node, engine, clock, driver):
    node = make_node(database=async_url(engine, driver).render_as_string(hide_password=False))
    asyncio.run(node.manager.aio.schedule("work", 5))
    clock.advance(5)
    assert execute(engine, "SELECT outcome FROM rearm_runs") == [("succeeded",)]


@sqlite_only
def test_the_wrong_kind_of_engine_or_connection_is_refused_with_the_fix(scheduler, manager, engine):
    async def main():
        async with opened(engine, "aiosqlite") as async_engine:
            for database in async_engine, async_engine.sync_engine:
                with pytest.raises(InvalidInputError, match="pass its URL"):
                    TaskManager(scheduler, database)
            with pytest.raises(InvalidInputError, match=r"use manager\.aio"):
                manager.schedule("work", 5, connection=AsyncSession(async_engine))
            with engine.connect() as plain:
                for connection in plain, async_engine:
                    with pytest.raises(InvalidInputError, match="AsyncConnection or AsyncSession"):
                        await manager.aio.schedule("work", 5, connection=connection)

    asyncio.run(main())
    assert manager.tasks() == []


@sqlite_only
def test_a_scoped_session_and_the_acting_name_reach_the_change(manager, engine):
    async def main():
        async with opened(engine, "aiosqlite") as async_engine:
            session = async_scoped_session(async_sessionmaker(async_engine), asyncio.current_task)
            with manager.acting_as("operator"):
                await manager.aio.schedule("work", 5, id="job", connection=session)
                await session.commit()
                await manager.aio.disable("job")
            await session.remove()

    asyncio.run(main())
    assert [(change.action, change.by) for change in manager.changes()] == [
        ("disable", "operator"),
        ("save", "operator"),
    ]


@sqlite_only
def test_no_statement_is_sent_from_the_loops_thread_by_a_plain_driver(node, manager, engine):
    node.save(cron="@hourly")
    threads = set()

    def note_thread(*_):
        threads.add(threading.current_thread())

    async def main():
        await manager.aio.backfill("job", at(-3600), at(0))
        return await manager.aio.get("job"), await manager.aio.health()

    sa.event.listen(sa.Engine, "before_cursor_execute", note_thread)
    try:
        task, health = asyncio.run(main())
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note_thread)
    assert (task.pending, health.ok) == (2, True)
    assert threads and threading.current_thread() not in threads


@sqlite_only
def test_every_method_that_touches_the_database_is_awaitable(manager):
    without_database = {
        "acting_as",
        "handler",
        "handlers",
        "log_handler",
        "masking",
        "now",
        "on_schedule",
        "register",
        "run_only",
        "scheduled",
        "transaction",
    }
    methods = {name for name, _ in inspect.getmembers(TaskManager, inspect.isfunction) if not name.startswith("_")}
    awaitable = {name for name, _ in inspect.getmembers(manager.aio, inspect.iscoroutinefunction)}
    assert methods - awaitable <= without_database
