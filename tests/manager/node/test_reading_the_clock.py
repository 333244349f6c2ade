"""A turn locks rows before it has heard the database's time, and whether any pool has a limit."""

import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, noop

from rearm.manager import TaskDefinition, TaskManager
from rearm.manager._db.dialects.pipeline import Pipeline
from rearm.manager._monitoring import overdue

HOUR = 3_600_000_000

on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


@pytest.fixture
def manager(database, make_scheduler):
    """Its loop, which the test steps, knows of a job that is due in an hour, and is not going to look again."""
    manager = TaskManager(make_scheduler(), database, poll_interval="10h", lease="1d")
    manager.handler("body")(noop)
    manager.schedule("body", "1h", id="job")
    manager._node.loop.step()
    yield manager
    manager._node.in_progress.reset()


def step_an_hour_later(manager, monkeypatch):
    monkeypatch.setattr(manager._node.engine.time, "database_time", lambda reading: reading + HOUR)
    manager._node.loop._offset += HOUR
    manager._node.loop.step()


@on_postgres
def test_a_job_is_claimed_in_two_round_trips(manager, monkeypatch):
    waits, results = [], Pipeline._results
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "_results", lambda *args: waits.append(args) or results(*args))
        patch.setattr("rearm.manager._db.database._SLOW_ANSWER", HOUR)
        step_an_hour_later(manager, patch)
    assert (manager.status("job").state, len(waits)) == ("running", 2)


@pytest.mark.parametrize("limit, state", [(0, "waiting"), (1, "running")])
def test_a_limit_that_was_set_since_the_last_look_holds(manager, database, make_scheduler, monkeypatch, limit, state):
    TaskManager(make_scheduler(), database).limit_pool("default", limit)
    step_an_hour_later(manager, monkeypatch)
    manager._node.loop.step()
    assert manager.status("job").state == state


def test_a_job_does_not_start_early_when_the_databases_clock_has_been_set_back(manager):
    loop = manager._node.loop
    before = loop._offset
    loop._offset += HOUR
    loop.step()
    assert manager.status("job").state == "waiting"
    assert abs(loop._offset - before) < HOUR / 2


def test_jobs_stand_as_they_were_stored_when_a_quick_reading_follows_a_slow_one(manager, monkeypatch):
    monkeypatch.setattr("rearm.manager._db.database._SLOW_ANSWER", HOUR)
    database = manager._database
    with database.read() as connection:
        quick = database.reading(connection)
    database._last_reading = quick._replace(now=quick.now + HOUR // 60)
    first = manager.schedule("body", key="account")
    database._last_reading = quick
    assert manager.schedule("body", key="account").next_run_time >= first.next_run_time


def test_jobs_that_were_locked_too_early_keep_their_place(manager, monkeypatch):
    manager.schedule_many("body", [{}] * 20, "1h")
    loop = manager._node.loop
    loop.step()
    loop._offset += 2 * HOUR
    loop.step()
    loop._paused_lines.clear()  # A claim that came to nothing is not tried again for a moment.
    step_an_hour_later(manager, monkeypatch)
    assert manager.status("job").state == "running"


@on_postgres
def test_a_slow_answer_does_not_make_a_short_run_count_as_long(database, scheduler, clock, monkeypatch):
    manager = TaskManager(scheduler, database)
    manager.handler("body")(noop)
    manager.schedule("body")
    monkeypatch.setattr("rearm.manager._node.turn.Turn.highest_offset", property(lambda turn: turn.offset + 40_000))
    clock.advance(0)
    assert manager._node.in_progress.durations == {"body": 0}


def save(manager):
    manager.save(TaskDefinition("task", "body", cron="0 0 2 * * ?"))


def health(manager):
    manager.health()


@pytest.mark.parametrize(
    "call, slow",
    [(save, "rearm.manager._db.database.Database.reading"), (health, f"{overdue.__name__}.first_in_each_line")],
)
def test_a_call_that_waits_for_its_database_holds_up_no_other_managers(
    make_scheduler, tmp_path, monkeypatch, call, slow
):
    first, second = (TaskManager(make_scheduler(), f"sqlite:///{tmp_path / name}") for name in ("one.db", "two.db"))
    for each in first, second:
        each.handler("body")(noop)
    waiting, answered, original = threading.Event(), threading.Event(), pkgutil.resolve_name(slow)

    def hang_once(*args, **keywords):
        if not waiting.is_set():
            waiting.set()
            answered.wait(2 * PATIENCE)
        return original(*args, **keywords)

    monkeypatch.setattr(slow, hang_once)
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(call, first)
        assert waiting.wait(PATIENCE)
        try:
            threads.submit(call, second).result(PATIENCE)
            assert not stuck.done()
        finally:
            answered.set()
