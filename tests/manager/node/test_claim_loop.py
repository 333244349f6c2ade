"""The claim loop on real threads. Each node here is a scheduler with a manager, and all are in this process."""

import logging
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest
import sqlalchemy as sa
from outages import Proxy, is_sqlite, lease_ends, sqlite_locked, with_options
from sqlalchemy.orm import Session
from store_support import Statements
from support import PATIENCE, noop, run_python, wait_until

from rearm import Retry, SchedulerError, current_run
from rearm.manager import DatabaseUnavailableError, TaskDefinition, TaskManager

on_servers = pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


class Held:
    """A body that lasts until it is let go, or interrupted."""

    def __init__(self):
        self.began, self.go = threading.Event(), threading.Event()

    def body(self):
        self.began.set()
        while not self.go.wait(0.005):
            current_run().check()


@pytest.fixture
def held():
    held = Held()
    yield held
    held.go.set()


@pytest.fixture
def proxy(database):
    with ExitStack() as stack:
        yield None if is_sqlite(database) else stack.enter_context(closing(Proxy(database)))


@pytest.fixture
def make_node(database, proxy, make_scheduler, held):
    def make(url=database, *, start=True, pool_size=4, pools=None, handlers=None, **options):
        scheduler = make_scheduler(pool_size, pools=pools)
        manager = TaskManager(scheduler, url, **{"poll_interval": 0.02} | options)
        for name, fn in ({"noop": noop, "held": held.body} if handlers is None else handlers).items():
            manager.handler(name)(fn)
        if start:
            scheduler.start()
        return scheduler, manager

    return make


@pytest.fixture
def engine(database):
    engine = sa.create_engine(database, poolclass=sa.NullPool)
    yield engine
    engine.dispose()


def once(id, handler="noop", after=0, **fields):
    return TaskDefinition(id, handler, at=datetime.now(UTC) + timedelta(seconds=after), **fields)


def outcomes(manager, id):
    return [run.outcome for run in manager.runs(id)][::-1]


def wait_for(manager, id, *expected):
    wait_until(lambda: outcomes(manager, id) == list(expected))


@contextmanager
def row_locked(engine, manager, id):
    """As by a caller who has saved the task, unchanged, and not yet committed."""
    with engine.connect() as connection:
        manager.save(manager.get(id).definition, connection=connection)
        yield


def outage_for(database, proxy):
    """A node's URL, and what makes its calls fail at once."""
    if proxy is None:
        return with_options(database, timeout=0.05), sqlite_locked(database)
    return proxy.url, proxy.refusing()


# Several nodes.


def test_an_interrupt_reaches_another_node_with_no_retry_and_leaves_the_schedule(make_node, held, errors):
    make_node(node="worker")
    _, admin = make_node(start=False)
    first = admin.save(TaskDefinition("t", "held", fixed_rate="1h", retry=Retry(delay=0), recover=True)).next_run_time
    assert held.began.wait(PATIENCE)
    assert admin.get("t").running_on == "worker" and admin.interrupt("t")
    wait_for(admin, "t", "interrupted")
    assert admin.get("t").next_run_time == first + timedelta(hours=1)
    assert not admin.interrupt("t") and errors == []


def test_a_fixed_delay_counts_from_completion_on_another_node(make_node, held):
    first, admin = make_node(node="first")
    admin.save(TaskDefinition("t", "held", fixed_delay="100ms"))
    assert held.began.wait(PATIENCE)
    make_node(node="second")
    first.shutdown(wait=False)
    held.go.set()
    wait_until(lambda: len(admin.runs("t")) > 2)
    runs = admin.runs("t")[::-1]
    assert [run.node for run in runs[:3]] == ["first", "second", "second"]
    for earlier, later in pairwise(runs):
        assert later.started_time >= later.scheduled_time == earlier.completed_time + timedelta(milliseconds=100)


# Waking and sleeping.


def test_each_edit_wakes_its_own_node_despite_a_long_poll_interval(make_node, engine, held):
    _, manager = make_node(poll_interval="1h")
    manager.save(once("saved"))
    wait_for(manager, "saved", "succeeded")
    manager.run_now("saved")
    wait_for(manager, "saved", "succeeded", "succeeded")
    manager.save(once("enabled"), enabled=False)
    manager.enable("enabled")
    wait_for(manager, "enabled", "succeeded")
    with engine.begin() as connection:
        manager.save(once("joined"), connection=connection)
    wait_for(manager, "joined", "succeeded")
    with Session(engine) as session, session.begin():
        manager.save(once("in a session", "held"), connection=session)
    assert held.began.wait(PATIENCE) and manager.interrupt("in a session")
    wait_for(manager, "in a session", "interrupted")


@on_sqlite
def test_slots_and_freed_workers_are_not_left_to_the_next_poll(make_node):
    _, manager = make_node(poll_interval="1h", pool_size=1)
    for id in "abc":
        manager.save(TaskDefinition(id, "noop", fixed_rate="10ms"))
    wait_until(lambda: all(outcomes(manager, id).count("succeeded") > 5 for id in "abc"))


def assert_not_spinning():
    """A node that went round without a pause would send thousands of statements a second."""
    began = time.monotonic()
    with Statements() as sent:
        time.sleep(0.5)
    assert len(sent) < 100 + 100 * (time.monotonic() - began)


@on_sqlite
def test_work_that_a_node_cannot_take_does_not_keep_it_busy(make_node, held):
    _, manager = make_node(poll_interval="1h", pools={"full": 1, "held": 1, "slow": 1})
    make_node(start=False, handlers={"other": noop})[1].schedule("other")
    manager.limit_pool("held", 0)
    manager.limit_rate("slow", 1, "1h")
    manager.schedule("held", pool="full", key="taken")
    assert held.began.wait(PATIENCE)
    for fields in {"pool": "full"}, {"pool": "held"}, {"pool": "slow"}, {"key": "taken"}:
        manager.schedule_many("noop", [{}, {}], **fields)
    wait_until(lambda: manager.count_runs(outcome="succeeded") == 1)
    assert_not_spinning()


@on_sqlite
def test_a_full_pool_holds_up_no_other_pool(make_node, held):
    scheduler, manager = make_node(poll_interval="1h", pool_size=1, pools={"other": 1})
    scheduler.schedule(held.body, 0)
    assert held.began.wait(PATIENCE)
    manager.save(once("waiting", "held"))
    manager.save(once("elsewhere", after=0.3, pool="other"))
    wait_for(manager, "elsewhere", "succeeded")
    assert manager.runs("waiting") == []
    held.go.set()
    wait_for(manager, "waiting", "succeeded")


# Callers' transactions.


@on_servers
def test_a_callers_open_transaction_on_one_row_costs_no_other_task_anything(make_node, engine, held):
    scheduler, manager = make_node(poll_interval="1h", start=False)
    manager.save(once("locked"))
    manager.save(TaskDefinition("free", "noop", fixed_delay="20ms"))
    _, admin = make_node(start=False)
    with ThreadPoolExecutor(15) as callers, row_locked(engine, admin, "locked"), Statements() as sent:
        waiting = [callers.submit(manager.enable, "locked") for _ in range(15)]  # all the connections of a pool
        wait_until(lambda: sum("locked" in f"{sql} {values}" for sql, values in list(sent)) >= 15)
        scheduler.start()
        wait_until(lambda: outcomes(admin, "free").count("succeeded") > 3)
        assert scheduler.health().ok and admin.runs("locked") == [] and not any(call.done() for call in waiting)
    manager.enable("locked")
    wait_for(admin, "locked", "succeeded")


@on_servers
def test_a_locked_row_is_tried_again_without_spinning_until_it_is_free(make_node, engine, held):
    scheduler, manager = make_node(poll_interval="1h", start=False)
    manager.save(once("t", "held"))
    manager.save(once("free"))
    with row_locked(engine, manager, "t"):
        scheduler.start()
        wait_for(manager, "free", "succeeded")
        assert_not_spinning()
    assert held.began.wait(PATIENCE)
    with row_locked(engine, manager, "t"):
        held.go.set()
        assert_not_spinning()
        assert outcomes(manager, "t") == ["running"]
    wait_for(manager, "t", "succeeded")


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_lease_is_kept_though_its_row_is_locked_at_two_renewals(make_node, database, engine, held):
    _, manager = make_node(poll_interval="1h", lease=9)
    manager.save(once("t", "held"))
    assert held.began.wait(PATIENCE)
    with row_locked(engine, manager, "t"):
        (end,) = lease_ends(database)
        wait_until(lambda: time.time() > end - 2.8)
    wait_until(lambda: lease_ends(database) != [end])
    held.go.set()
    wait_until(lambda: outcomes(manager, "t") != ["running"])
    assert outcomes(manager, "t") == ["succeeded"]


# Outages.


def test_a_node_that_starts_in_an_outage_sets_up_and_runs_once_it_is_over(make_node, database, proxy):
    url, outage = outage_for(database, proxy)
    with outage:
        scheduler, manager = make_node(url, start=False)
        manager.scheduled(id="declared", fixed_rate="1h")(noop)
        scheduler.start()
        wait_until(lambda: not scheduler.health().ok)
        assert "the database is unavailable" in scheduler.health().problems[0]
        with pytest.raises(DatabaseUnavailableError):
            manager.save(once("t"))
    wait_until(lambda: scheduler.health().ok)
    wait_for(manager, "declared", "succeeded")


@on_servers
def test_a_connection_that_never_answers_again_is_given_up(make_node, proxy):
    _, admin = make_node(start=False)
    make_node(with_options(proxy.url, read_timeout=1))
    admin.save(once("before"))
    wait_for(admin, "before", "succeeded")
    proxy.forget()
    admin.save(once("after"))
    wait_for(admin, "after", "succeeded")


@on_servers
def test_no_password_is_in_any_log_or_error(make_node, proxy, caplog):
    secret = "hunter2-" + "secret"  # in two parts, as a traceback quotes its source lines
    caplog.set_level(logging.DEBUG)
    texts, url = [], sa.make_url(proxy.url)
    with proxy.refusing():
        for each in url.set(password=secret), url.update_query_dict({"password": secret}):
            scheduler, manager = make_node(each.render_as_string(False))
            wait_until(lambda scheduler=scheduler: not scheduler.health().ok)
            with pytest.raises(DatabaseUnavailableError) as caught:
                manager.tasks()
            texts += [*traceback.format_exception(caught.value), repr(scheduler.health()), repr(vars(manager))]
            scheduler.shutdown()
    for bad in f"://u:{secret}@127.0.0.1:port/d", f"://u:x@{secret}@127.0.0.1/d", f"+nothing://u:{secret}@127.0.0.1/d":
        with pytest.raises(SchedulerError) as caught:
            make_node(url.get_backend_name() + bad)
        texts += traceback.format_exception(caught.value)
    assert "stored tasks are on hold" in caplog.text
    assert secret not in caplog.text + "".join(texts)


# Shutdown and fork.


def test_shutdown_writes_its_results_and_leaves_no_thread_or_connection(make_node, database, proxy, held, tmp_path):
    before = set(threading.enumerate())
    scheduler, manager = make_node(proxy.url if proxy else database, poll_interval="1h")
    scheduler.add_listener(lambda record: time.sleep(0.05) or heard.append(record.outcome))
    heard = []
    manager.save(TaskDefinition("t", "held", fixed_rate="1ms"))
    assert held.began.wait(PATIENCE)
    scheduler.shutdown(wait=False)
    held.go.set()
    assert scheduler.shutdown()
    assert heard == ["succeeded", "missed"]
    assert [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("rearm")] == []
    wait_until(lambda: proxy.connections == 0 if proxy else not (tmp_path / "rearm.db-wal").exists())
    assert outcomes(make_node(start=False)[1], "t") == ["succeeded", "missed"]


@on_sqlite
def test_shutdown_in_an_outage_waits_only_for_results_and_names_those_it_could_not_write(
    make_node, database, held, caplog
):
    busy, manager = make_node()
    idle, other = make_node(handlers={"other": noop}, start=False)
    other.save(once("unclaimed", "other"))
    manager.save(once("t", "held"))
    assert held.began.wait(PATIENCE)
    with sqlite_locked(database):
        idle.start()
        held.go.set()
        assert not busy.shutdown(timeout=0.05)
        assert idle.shutdown(timeout=0.05)
    assert "shutdown could not write the results of: 't'" in caplog.text
    wait_for(manager, "t", "succeeded")
    assert manager.runs("unclaimed") == []


FORK = """
    import os, signal, sys, threading, time
    import sqlalchemy as sa
    from rearm import TaskScheduler
    from rearm.manager import TaskDefinition, TaskManager

    def wait_for_runs_on(pid):
        while sum(run.node.endswith(f":{pid}") for run in manager.runs("tick", outcome="succeeded")) < 3:
            time.sleep(0.01)

    scheduler = TaskScheduler(zone="UTC")
    manager = TaskManager(scheduler, sys.argv[1], poll_interval=0.02)
    manager.handler("noop")(lambda: None)
    manager.save(TaskDefinition("tick", "noop", fixed_delay=0.001))
    scheduler.start()
    wait_for_runs_on(os.getpid())
    writing = threading.Event()

    @sa.event.listens_for(sa.Engine, "commit")
    def dawdle(connection):
        if not writing.is_set():
            writing.set()
            time.sleep(0.1)
            scheduler.tasks()  # a turn takes the scheduler's lock, which a fork takes too

    writing.wait()
    (child_ready, tell_parent), (parent_done, tell_child) = os.pipe(), os.pipe()
    if child := os.fork():
        os.close(tell_parent)
        os.read(child_ready, 1)
        assert scheduler.health().ok and scheduler.shutdown()
        os.write(tell_child, b".")
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    signal.alarm(50)  # if it hangs, it must not outlive the test
    os.close(tell_child)
    manager.get("tick")
    os.write(tell_parent, b".")
    os.read(parent_done, 1)
    with scheduler:
        wait_for_runs_on(os.getpid())
        manager.save(TaskDefinition("from the child", "noop", cron="@yearly"))
        os._exit(0)  # with no checkpoint, as in a crash
"""


@pytest.mark.slow
def test_a_forked_child_goes_on_when_its_parent_has_closed_the_database(make_node, database):
    result = run_python(FORK, database)
    assert result.returncode == 0 and "on hold" not in result.stderr, result.stderr
    assert [task.definition.id for task in make_node(start=False)[1].tasks()] == ["from the child", "tick"]


@on_sqlite
def test_a_delay_is_not_cut_short_when_the_database_is_slow_to_tell_its_time(make_node, engine):
    starts = []
    scheduler, manager = make_node(engine, start=False, handlers={"note": lambda: starts.append(time.monotonic())})
    manager.save(TaskDefinition("job", "note", fixed_delay="400ms"))
    sa.event.listen(engine, "after_cursor_execute", lambda *_: time.sleep(0 if starts else 0.03))
    scheduler.start()
    wait_until(lambda: len(starts) > 1)
    assert starts[1] - starts[0] > 0.398  # SQLite's clock counts milliseconds


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_node_keeps_its_prepared_statements_from_poll_to_poll(make_node, engine):
    pooled = sa.create_engine(engine.url, pool_size=1, max_overflow=0)
    scheduler, _ = make_node(pooled)

    def polls_are_prepared():
        with pooled.connect() as connection:
            prepared = connection.scalars(sa.text("SELECT statement FROM pg_prepared_statements")).all()
            connection.commit()
        return any("rearm_queue" in statement for statement in prepared)

    wait_until(polls_are_prepared)
    scheduler.shutdown()
    pooled.dispose()


@on_sqlite
def test_a_node_sends_the_alerts_that_wait_as_soon_as_it_starts(database, make_scheduler, monkeypatch):
    """It may not live for long. Here the chores that wait at the start do so for the whole test."""
    monkeypatch.setattr("rearm.manager._node.upkeep.SECOND", 3_600_000_000)
    monkeypatch.setattr("rearm.manager._alerts.sending.SECOND", 3_600_000_000)
    sent = []
    for _ in range(2):
        scheduler = make_scheduler()
        manager = TaskManager(scheduler, database, poll_interval="1h", alerts=[sent.append])
        manager.handler("fails")(lambda: 1 / 0)
        scheduler.start()
        if not manager.runs():
            manager.schedule("fails")
            wait_until(partial(manager.runs, outcome="failed"))
            assert scheduler.shutdown()
    wait_until(lambda: sent)
