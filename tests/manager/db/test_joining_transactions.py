"""`connection=`, `transaction()` and `save_many`: all of a change, or none of it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session
from store_support import KINDS, copy_rows, sqlite_only
from support import at

from rearm import Calendar, CronTrigger, InvalidInputError, Retry, WorkingDayTrigger
from rearm.manager import ConflictError, TaskDefinition

CHANGES = {
    "save": lambda manager, **how: manager.save(job("new"), **how),
    "save over": lambda manager, **how: manager.save(job("on", title="edited"), **how),
    "save_many": lambda manager, **how: manager.save_many([job("new"), job("on", title="edited")], **how),
    "schedule": lambda manager, **how: manager.schedule("work", 5, **how),
    "schedule_many": lambda manager, **how: manager.schedule_many("work", [{}, {"note": 1}], **how),
    "once": lambda manager, **how: manager.schedule("work", id="new", if_exists="once", **how),
    "coalesce": lambda manager, **how: manager.schedule(
        "work", id="job", params={"note": 1}, if_exists="coalesce", **how
    ),
    "depend": lambda manager, **how: manager.schedule("work", depends_on=["job"], **how),
    "delete a job": lambda manager, **how: manager.delete("job", **how),
    "run a job now": lambda manager, **how: manager.run_now("job", **how),
    "schedule over": lambda manager, **how: manager.schedule("work", 5, id="on", if_exists="replace", **how),
    "delete": lambda manager, **how: manager.delete("on", **how),
    "enable": lambda manager, **how: manager.enable("off", **how),
    "disable": lambda manager, **how: manager.disable("on", **how),
    "run_now": lambda manager, **how: manager.run_now("on", **how),
    "run_now with params": lambda manager, **how: manager.run_now("on", params={"note": 1}, **how),
}


def job(id, **fields):
    return TaskDefinition(id, "work", **{"at": at(10)} | fields)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_stands_or_falls_with_the_callers_transaction(manager, engine, change):
    manager.save(job("on"))
    manager.save(job("off"), enabled=False)
    manager.schedule("work", 10, id="job")
    before = copy_rows(engine)
    for begin in engine.connect, lambda: Session(engine):
        with begin() as connection:
            CHANGES[change](manager, connection=connection)
            assert copy_rows(engine) == before
            connection.rollback()
        assert copy_rows(engine) == before
    with Session(engine) as session, session.begin():
        CHANGES[change](manager, connection=session)
    assert copy_rows(engine) != before


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_a_taken_id_leaves_the_callers_last_insert_id_and_changes_no_row(manager, engine):
    manager.schedule("work", id="job")
    statements = []
    with engine.begin() as connection:
        connection.exec_driver_sql("DO LAST_INSERT_ID(42)")
        sa.event.listen(connection, "before_cursor_execute", lambda _, __, sql, *rest: statements.append(sql))
        manager.schedule("work", id="job", if_exists="keep", connection=connection)
        manager.schedule("work", id="new", connection=connection)
        assert connection.exec_driver_sql("SELECT LAST_INSERT_ID()").scalar() == 42
    assert not [sql for sql in statements if sql.startswith("UPDATE")]


def test_a_job_runs_once_its_transaction_has_committed(node, manager, engine, clock):
    clock.advance(5)
    with engine.begin() as connection:
        manager.schedule("work", "30m", connection=connection)
        manager.schedule("work", "10m", id="paid", connection=connection)
        assert manager.delete("paid", connection=connection) is True
    clock.advance("1h")
    assert node.starts == [1805]


@pytest.mark.parametrize("engine", ["postgres", "mysql"], indirect=True)
def test_a_dropped_retry_is_told_of_only_if_the_edit_is_committed(manager, engine, clock, errors):
    manager.handler("fail")(lambda: 1 / 0)
    for id in "rolled back", "in a savepoint", "released", "committed":
        manager.schedule("fail", id=id, retry=Retry(2, "1h"))
    clock.advance(1)
    with engine.connect() as connection:
        manager.delete("rolled back", connection=connection)
        connection.rollback()
        manager.delete("committed", connection=connection)
        with connection.begin_nested() as savepoint:
            manager.delete("in a savepoint", connection=connection)
            savepoint.rollback()
        with connection.begin_nested():
            manager.delete("released", connection=connection)
        assert errors == []
        connection.commit()
        connection.execute(sa.select(1))
        connection.commit()
    assert [name for _, name in errors] == ["committed", "released"]


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_a_calendar_saved_behind_an_old_snapshot_re_arms_a_task_by_its_newest_schedule(manager, engine):
    def at_hour(hour):
        trigger = WorkingDayTrigger(CronTrigger(f"0 0 {hour} * * ?"), "office")
        return TaskDefinition("report", "work", trigger=trigger, zone="UTC")

    manager.save_calendar("office", Calendar(weekend=()))
    manager.save(at_hour(2))
    with engine.execution_options(isolation_level="REPEATABLE READ").begin() as connection:
        connection.execute(sa.text("SELECT * FROM rearm_schedules")).all()
        first = manager.save(at_hour(5)).next_run_time
        with manager._database.joining(connection):  # Django's `atomic` joins every call like this.
            manager.save_calendar("office", Calendar(weekend=(), days_off=[first.date()]))
    assert manager.get("report").next_run_time == first + timedelta(days=1)


def test_a_refusal_leaves_the_callers_transaction_usable(manager, engine):
    with engine.begin() as connection:
        manager.schedule("work", 5, id="first", connection=connection)
        with pytest.raises(ConflictError):
            manager.schedule("work", 5, id="first", connection=connection)
        manager.schedule("work", 5, id="second", connection=connection)
    assert manager.count_tasks() == 2


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
@pytest.mark.parametrize("change", CHANGES)
def test_a_connection_to_another_kind_of_database_is_refused(manager, change):
    other = sa.create_engine("sqlite://", poolclass=sa.NullPool)
    with other.connect() as connection, pytest.raises(InvalidInputError, match="connection is to sqlite") as caught:
        CHANGES[change](manager, connection=connection)
    assert caught.value.field == "connection"


@sqlite_only
def test_an_engine_is_not_a_connection(manager, engine):
    with pytest.raises(InvalidInputError, match="Connection or Session"):
        manager.schedule("work", 5, connection=engine)


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_a_request_does_not_coalesce_with_one_that_only_an_old_snapshot_has(node, manager, engine, clock):
    node.save(at=at(999), retry=None)
    manager.run_now("job", params={"note": "same"})
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql("SELECT * FROM rearm_queue").all()
        clock.advance(1)
        manager.run_now("job", params={"note": "other"})
        manager.run_now("job", params={"note": "same"}, connection=connection)
        connection.commit()
    clock.advance(1)
    assert node.notes == ["same", "other", "same"]


def test_a_transaction_sees_its_own_changes_and_an_error_undoes_them_all(manager, engine, clock):
    manager.save(job("old", at=None, cron="@hourly"))
    before = copy_rows(engine)

    def change_everything():
        manager.save_calendar("office", Calendar())
        manager.save(job("new", at=None, trigger=WorkingDayTrigger(CronTrigger("@daily"), "office")))
        manager.save_calendar("office", Calendar(days_off=["2030-01-08"]))
        manager.limit_pool("default", 0)
        assert manager.backfill("old", at(-7200), at(-1)) == manager.get("old").pending == 2
        assert manager.get("new").next_run_time == at(2 * 86_400)

    with pytest.raises(ZeroDivisionError), manager.transaction():
        change_everything()
        raise ZeroDivisionError
    assert copy_rows(engine) == before
    with manager.transaction():
        change_everything()
    assert (manager.count_tasks(), manager.pool_limits()) == (2, {"default": 0})


def test_an_inner_transaction_is_undone_by_itself(node, manager, clock):
    with manager.transaction():
        manager.save(job("outer"))
        with pytest.raises(ZeroDivisionError), manager.transaction():
            manager.save(job("inner"))
            raise ZeroDivisionError
    clock.advance(10)
    assert [run.name for run in manager.runs()] == ["outer"]


def test_a_batch_is_saved_as_each_would_be(node, manager, clock):
    for id in "same", "edited", "deleted":
        manager.save(job(id), enabled=id != "edited")
    manager.delete("deleted")
    manager.save_calendar("office", Calendar())
    working = job("working", at=None, trigger=WorkingDayTrigger(CronTrigger("20 0 0 * * ?"), "office"))
    new = [job(f"new-{number}", title="Größe") for number in range(4)]
    assert manager.save_many([*new, job("same"), job("edited", title="x"), job("deleted"), working]) is None

    found = {task.definition.id: (task.revision, task.enabled) for task in manager.tasks()}
    assert (found["new-3"], found["same"], found["edited"]) == ((1, True), (1, True), (2, False))
    assert manager.count_tasks(search="GRÖSSE") == 4
    assert [change.action for change in manager.changes("new-0")] == ["save"]
    clock.advance(20)
    assert node.starts == [10] * 6 + [20]
    with pytest.raises(InvalidInputError, match="in use"):
        manager.delete_calendar("office")


@sqlite_only
def test_a_generator_is_read_a_thousand_at_a_time(manager):
    stored_so_far = []

    def jobs():
        for number in range(2_001):
            if number % 500 == 0:
                stored_so_far.append(manager.count_tasks())
            yield job(f"job-{number}", transient=True)

    manager.save_many(jobs())
    assert stored_so_far == [0, 0, 1_000, 1_000, 2_000]


def test_a_batch_may_be_empty_or_large(manager):
    manager.save_many([])
    manager.save_many(job(f"job-{number}", transient=True) for number in range(1_201))
    assert manager.count_tasks() == 1_201


@pytest.mark.parametrize(
    ("engine", "last", "field", "named"),
    [
        *((kind, job("job-1"), "id", "'job-1'") for kind in KINDS),
        ("sqlite", job("a/b"), "id", "'a/b'"),
        ("sqlite", job("odd", params={"secnds": 1}), "params", "'odd'"),
        ("sqlite", {"id": "odd"}, "definition", "odd"),
    ],
    indirect=["engine"],
)
def test_one_bad_definition_is_named_and_nothing_is_saved(manager, engine, last, field, named):
    manager.save(job("job-0", title="old"))
    before, batch = copy_rows(engine), [*(job(f"job-{number}", transient=True) for number in range(1_001)), last]
    with pytest.raises(InvalidInputError, match=named) as caught:
        manager.save_many(batch)
    assert caught.value.field.partition(".")[0] == field
    assert copy_rows(engine) == before

    with engine.begin() as connection:
        manager.save(job("mine"), connection=connection)
        with pytest.raises(InvalidInputError, match=named):
            manager.save_many(batch, connection=connection)
    assert [(task.definition.id, task.definition.title) for task in manager.tasks()] == [("job-0", "old"), ("mine", "")]


def test_a_generators_own_error_undoes_the_batch(manager):
    with pytest.raises(ZeroDivisionError):
        manager.save_many(job(f"job-{1 / number}", transient=True) for number in range(1_001, -1, -1))
    assert manager.tasks() == []


@pytest.mark.parametrize("are_new", [True, False], ids=["new", "saved before"])
def test_two_batches_of_the_same_tasks_in_opposite_orders_do_not_deadlock(manager, are_new):
    batch = [job(f"job-{number}") for number in range(100)]
    if not are_new:
        manager.save_many(batch)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(manager.save_many, [batch, batch[::-1]]))
    assert manager.count_tasks() == 100
