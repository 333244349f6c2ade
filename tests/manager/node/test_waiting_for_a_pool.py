"""Stored runs wait in the same line as all others, and health shows their wait."""

import time
from datetime import timedelta

import pytest
import sqlalchemy as sa
from node_processes import eventually
from servers import on
from support import noop, wait_until
from threaded_nodes import now

from rearm.testing import ManualClock


def editor_in_the_past(threaded_node, database, **ago):
    return threaded_node(database, start=False, clock=ManualClock(now() - timedelta(**ago)))


def queued(node):
    return node.scheduler.health().pools["default"].queued


@pytest.mark.parametrize("poll", ["100ms", "1ms"])  # The quick one looks between a place's lending and its claim.
def test_stored_and_in_memory_runs_get_a_place_in_the_order_in_which_they_fell_due(threaded_node, database, gate, poll):
    node = threaded_node(database, pool_size=1, poll_interval=poll)
    node.scheduler.schedule(gate.hold, 0)
    wait_until(lambda: gate.held)
    names = ["memory-1", "stored-2", "memory-3", "memory-4", "stored-5", "stored-6", "memory-7"]
    for count, name in enumerate(names, start=1):
        due = now() + timedelta(milliseconds=100)  # far enough apart for the database's clock and ours to agree
        if name.startswith("stored"):
            node.save(name, at=due)
        else:
            node.scheduler.schedule(node.count, due, name=name)
        wait_until(lambda count=count, due=due: queued(node) == count and now() > due)
    gate.open()
    wait_until(lambda: len(node.ran) == len(names))
    assert node.ran == names


def test_a_stored_task_runs_beside_pollers_that_never_leave_the_queue_empty(threaded_node, database):
    node = threaded_node(database, pool_size=2)
    for _ in range(6):
        node.scheduler.schedule_with_fixed_delay(time.sleep, "1ms", args=[0.02])
    wait_until(lambda: queued(node))
    node.save("billing", fixed_rate="50ms")
    node.wait_for_runs("billing", 10)


@on("postgres", "mysql")
def test_a_run_whose_row_was_locked_for_a_while_gets_its_turn_beside_pollers(threaded_node, database):
    node = threaded_node(database, start=False, pool_size=1)
    node.save("billing", at=now())
    for _ in range(4):
        node.scheduler.schedule_with_fixed_delay(time.sleep, "1ms", args=[0.02], initial_delay="50ms")
    node.scheduler.schedule_at_fixed_rate(node.count, "50ms", name="memory")
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as editor:
        editor.exec_driver_sql("SELECT id FROM rearm_queue WHERE id = 'billing' FOR UPDATE")
        node.scheduler.start()
        node.wait_for_runs("memory", 10)
    wait_until(lambda: "billing" in node.ran)


def test_tasks_that_are_catching_up_do_not_shut_out_punctual_ones(threaded_node, database):
    behind = [f"behind-{number}" for number in range(6)]
    editor = editor_in_the_past(threaded_node, database, days=10)
    for id in behind:
        editor.save(id, fixed_rate="1s", misfire="catch_up")
    node = threaded_node(database, pool_size=2)
    node.save("stored", fixed_rate="50ms")
    node.scheduler.schedule_at_fixed_rate(node.count, "50ms", name="memory")
    for id in "stored", "memory", *behind:
        node.wait_for_runs(id, 5)
    assert max(run.scheduled_time for run in node.manager.runs(behind[0])) < now() - timedelta(days=9)


def test_stored_runs_that_wait_for_a_full_pool_are_in_its_queue_and_its_lag(threaded_node, database, gate):
    node = threaded_node(database, pool_size=2)
    for id in "hung-1", "hung-2":
        node.save(id, "hold", at=now())
    wait_until(lambda: len(gate.held) == 2)
    for number in range(20):
        node.save(f"waiting-{number}", at=now())
    wait_until(lambda: queued(node) == 20)
    wait_until(lambda: node.scheduler.health().pools["default"].lag > timedelta(milliseconds=300))
    assert node.scheduler.health().ok and node.manager.health().ok

    editor_in_the_past(threaded_node, database, minutes=5).save("long-overdue", fixed_rate="1h")
    wait_until(lambda: not node.scheduler.health().ok)
    cluster_health = node.manager.health()
    assert (cluster_health.ok, cluster_health.overdue_count) == (False, 1)
    assert any("long-overdue" in problem and "full" in problem for problem in cluster_health.problems)

    gate.open()
    wait_until(lambda: len(node.ran) == 21 and queued(node) == 0)
    node.wait_until_healthy()
    eventually(lambda: node.manager.health().ok)


def test_a_task_whose_handler_no_node_has_is_a_problem_of_the_cluster(threaded_node, database):
    editor = editor_in_the_past(threaded_node, database, days=3)
    editor.manager.handler("retired")(noop)
    editor.save("orphan", "retired", fixed_rate="1h")
    node = threaded_node(database)
    eventually(lambda: node.manager.health().nodes)
    cluster_health = node.manager.health()
    assert (cluster_health.ok, cluster_health.overdue_count) == (False, 1)
    assert any("orphan" in problem and "retired" in problem for problem in cluster_health.problems)
    assert queued(node) == 0
