"""Two processes may store one id in the same microsecond, and so give it the same row. Only one of them has made it."""

from contextlib import nullcontext

import pytest
from support import at

from rearm.manager import ConflictError, TaskDefinition
from rearm.testing import ManualClock


@pytest.fixture
def first(make_node, clock):
    return make_node(start=False, clock=ManualClock(clock.now())).manager


@pytest.fixture(params=["by URL", "by Engine", "in a transaction"])
def second(request, make_node, engine, clock):
    """A manager with a clock of its own, as another process has, and what its calls are to be given."""
    database = engine.url.render_as_string(hide_password=False) if request.param == "by URL" else engine
    manager = make_node(start=False, clock=ManualClock(clock.now()), database=database).manager

    def call(method, *args, **options):
        with engine.begin() if request.param == "in a transaction" else nullcontext() as connection:
            return getattr(manager, method)(*args, connection=connection, **options)

    return call


@pytest.mark.parametrize(
    ("if_exists", "note", "revision"),
    [("keep", "first", 1), ("once", "first", 1), ("replace", "second", 2), ("coalesce", "second", 2)],
)
def test_the_second_job_meets_the_first(first, second, if_exists, note, revision):
    first.schedule("work", id="job", params={"note": "first"})
    answer = second("schedule", "work", id="job", params={"note": "second"}, if_exists=if_exists)
    assert answer == first.get("job")
    assert (answer.definition.params["note"], answer.revision) == (note, revision)


def test_even_an_equal_job_is_a_conflict(first, second):
    stored = first.schedule("work", id="job")
    with pytest.raises(ConflictError):
        second("schedule", "work", id="job")
    assert first.get("job") == stored


def test_two_requests_both_wait(first, second, make_node, clock):
    make_node(start=False, clock=ManualClock(clock.now())).save("task", cron="0 0 1 * * ?")
    first.run_now("task", params={"note": "first"})
    second("run_now", "task", params={"note": "second"})
    assert [run.params["note"] for run in first.pending_runs("task")] == ["first", "second"]


@pytest.mark.parametrize("fields", [{"fixed_rate": 10}, {"at": at(10), "transient": True}], ids=["tasks", "jobs"])
def test_the_second_batch_saves_over_the_first(first, second, fields):
    first.save_many(TaskDefinition(id, "work", params={"note": "first"}, **fields) for id in "ab")
    second("save_many", [TaskDefinition(id, "work", params={"note": "second"}, **fields) for id in "abc"])
    stored = [(task.definition.params["note"], task.revision) for task in first.tasks()]
    assert stored == [("second", 2), ("second", 2), ("second", 1)]
