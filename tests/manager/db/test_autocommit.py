"""A `connection=` that commits each statement. No lock would last on it, so a change gets a transaction of its own."""

import pytest
import sqlalchemy as sa
from store_support import ids

from rearm import InvalidInputError, Retry
from rearm.manager import TaskDefinition


@pytest.fixture(params=["by SQLAlchemy", "by the driver"])
def autocommit(request, engine):
    by_the_driver = {"isolation_level": None} if engine.name == "sqlite" else {"autocommit": True}
    options = {"isolation_level": "AUTOCOMMIT"} if request.param == "by SQLAlchemy" else {"connect_args": by_the_driver}
    autocommit = sa.create_engine(engine.url, pool_size=1, max_overflow=0, pool_timeout=1, **options)
    yield autocommit
    autocommit.dispose()


def test_a_change_is_committed_whole_or_not_at_all(manager, autocommit):
    with autocommit.connect() as connection:
        stored = manager.schedule_many("work", [{}] * 2, connection=connection)
        with pytest.raises(InvalidInputError):
            manager.schedule_many("work", [{}] * 1_500 + [{"unknown": 1}], connection=connection)
        manager.save_many([TaskDefinition("zed", "work", fixed_rate=10)], connection=connection)
        assert ids(manager) == [*stored, "zed"]


def test_others_see_nothing_of_an_edit_until_its_end(manager, autocommit, engine):
    seen = []
    with autocommit.connect() as connection, engine.connect() as other:

        @sa.event.listens_for(connection, "before_cursor_execute")
        def look(*_):
            seen.append(other.exec_driver_sql("SELECT COUNT(*) FROM rearm_queue").scalar())
            other.rollback()

        manager.save(TaskDefinition("task", "work", fixed_rate=10), connection=connection)
    assert (set(seen), ids(manager)) == ({0}, ["task"])


@pytest.mark.parametrize("how", ["by hand", "by a listener"])
def test_a_transaction_that_the_caller_has_begun_is_joined(manager, autocommit, how):
    if how == "by a listener":
        sa.event.listen(autocommit, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    with autocommit.connect() as connection:
        if how == "by hand":
            connection.exec_driver_sql("BEGIN")
        manager.schedule("work", connection=connection)
        connection.exec_driver_sql("ROLLBACK")
    assert ids(manager) == []


@pytest.mark.parametrize("autocommit", ["by SQLAlchemy"], indirect=True)
def test_it_needs_no_second_connection(make_node, autocommit):
    manager = make_node(database=autocommit, start=False).manager
    manager.count_tasks()
    with autocommit.connect() as connection:
        manager.schedule("work", id="job", connection=connection)
    assert ids(manager) == ["job"]


@pytest.mark.parametrize("engine", ["postgres", "mysql"], indirect=True)
def test_an_edit_that_loses_a_deadlock_is_made_again(manager, autocommit, engine):
    deadlocks = [
        "DO $$ BEGIN RAISE deadlock_detected; END $$"
        if engine.name == "postgresql"
        else "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213"
    ]
    with autocommit.connect() as connection:

        @sa.event.listens_for(connection, "before_cursor_execute")
        def lose_once(_, __, statement, *rest):
            if statement.startswith("INSERT INTO rearm_schedules") and deadlocks:
                connection.exec_driver_sql(deadlocks.pop())

        task = manager.save(TaskDefinition("task", "work", fixed_rate=10), connection=connection)
    assert (deadlocks, task.revision, ids(manager)) == ([], 1, ["task"])


def test_a_dropped_retry_is_told_of_at_once(manager, autocommit, clock, errors):
    manager.handler("fail")(lambda: 1 / 0)
    manager.schedule("fail", id="job", retry=Retry(2, "1h"))
    clock.advance(1)
    with autocommit.connect() as connection:
        manager.delete("job", connection=connection)
        assert [name for _, name in errors] == ["job"]
        connection.commit()
    assert len(errors) == 1
