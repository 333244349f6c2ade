"""`shards`: an occurrence is that many runs, and ends when all of them have."""

from threading import Barrier

import pytest
from store_support import execute, ids, sqlite_only
from support import PATIENCE, at, since_start, wait_until

from rearm import Retry, RetryAfter, current_run
from rearm.manager import ConflictError, TaskDefinition

OK = "succeeded"


class Parts:
    """The handler "part", which notes (slot, shard, shards). `steps` has what the next calls of a shard are to do."""

    def __init__(self, node):
        self.manager, self.calls, self.steps = node.manager, [], {}
        node.manager.handler("part")(self.part)

    def part(self):
        run = current_run()
        self.calls.append((since_start(run.scheduled_time), run.shard, run.shards))
        step = self.steps[run.shard].pop(0) if self.steps.get(run.shard) else None
        if isinstance(step, Exception):
            raise step
        return step and step(run)

    def save(self, shards=3, **fields):
        return self.manager.save(TaskDefinition("job", "part", shards=shards, **{"fixed_rate": 100} | fields))

    def log(self):
        """By slot and shard, then oldest first."""
        records = sorted(self.manager.runs("job", limit=1_000), key=lambda run: (run.scheduled_time, run.shard, run.id))
        return [(since_start(run.scheduled_time), run.shard, run.outcome.value) for run in records]


@pytest.fixture
def parts(node):
    return Parts(node)


def test_each_occurrence_is_that_many_runs_each_with_its_number(parts, manager, clock, records):
    parts.save()
    clock.advance(5)
    manager.run_now("job")
    manager.backfill("job", at(-100), at(-100))
    clock.advance(95)
    assert parts.calls == [(slot, shard, 3) for slot in (0, 5, -100, 100) for shard in range(3)]
    assert parts.log() == sorted((slot, shard, OK) for slot, shard, _ in parts.calls)
    assert sorted(record.shard for record in records) == [0] * 4 + [1] * 4 + [2] * 4
    assert (manager.get("job").next_run_time, manager.get("job").last_run.outcome) == (at(200), OK)


@sqlite_only
def test_a_task_without_shards_is_shard_0_of_1(parts, clock):
    parts.save(1)
    clock.advance(0)
    assert parts.calls == [(0, 0, 1)]


def test_shards_run_side_by_side_on_any_nodes(make_node):
    nodes, together = [make_node(clock=None, pool_size=2, poll_interval="20ms", node=name) for name in "ab"], Barrier(4)
    for node in nodes:
        node.manager.handler("part")(lambda: together.wait(PATIENCE))
    manager = nodes[0].manager
    manager.schedule("part", id="job", shards=4)
    manager.wait("job", PATIENCE)
    assert sorted(run.node for run in manager.runs()) == ["a", "a", "b", "b"]


def test_each_shard_has_its_own_retries_and_checkpoint(parts, clock, errors):
    seen = []

    def fail(run):
        seen.append((run.shard, run.attempt, run.last_checkpoint))
        run.checkpoint(f"{run.shard}.{run.attempt}")
        raise OSError

    parts.steps = {0: [fail], 2: [fail, fail]}
    parts.save(retry=Retry(3, 10))
    clock.advance(99)
    assert seen == [(0, 1, None), (2, 1, None), (2, 2, "2.1")]
    assert [entry[1:] for entry in parts.log()] == [
        (0, "failed"),
        (0, OK),
        (1, OK),
        (2, "failed"),
        (2, "failed"),
        (2, OK),
    ]
    assert errors == []


def test_the_next_occurrence_and_the_followers_wait_for_the_last_shard(node, parts, manager, clock):
    parts.steps = {1: [OSError()]}
    parts.save(2, retry=Retry(2, 150), misfire="catch_up")
    node.save("report", follows="job")
    clock.advance(120)
    manager.run_now("job")
    clock.advance(29)
    assert (len(parts.calls), node.ran, manager.get("job").state) == (2, [], "running")
    clock.advance(1)
    assert parts.calls[2] == (0, 1, 2)
    assert sorted(node.log("report")) == [(0, OK), (100, OK), (120, OK)]


def test_an_occurrence_has_failed_if_a_shard_has_and_retry_repeats_only_that_one(make_node, clock):
    alerts = []
    node = make_node(alerts=[alerts.append])
    parts, manager = Parts(node), node.manager
    parts.steps = {0: [OSError()], 1: [OSError()]}
    parts.save(fixed_rate="1d")
    node.save("report", follows="job")
    clock.advance(5)
    assert (ids(manager, state="failing"), [alert.kind for alert in alerts]) == (["job"], ["failing"])
    assert manager.get("job").last_run.outcome == "failed"
    by_shard = {run.shard: run.id for run in manager.runs("job")}
    with pytest.raises(ConflictError):
        manager.retry(by_shard[2])
    manager.retry(by_shard[1])
    clock.advance(5)
    assert (parts.calls[3:], node.ran, ids(manager, state="failing")) == ([(0, 1, 3)], [], ["job"])
    manager.retry(by_shard[0])
    clock.advance(5)
    assert (parts.calls[4:], node.log("report"), manager.failures()) == ([(0, 0, 3)], [(0, OK)], [])


def test_the_bulk_retry_repeats_each_failed_shard_and_no_other(node, parts, manager, clock):
    parts.steps = {0: [OSError()], 2: [OSError()]}
    parts.save(fixed_rate="1d")
    node.save("report", follows="job")
    clock.advance(5)
    assert manager.retry_failed() > 0
    clock.advance(5)
    assert (parts.calls[3:], node.log("report")) == ([(0, 0, 3), (0, 2, 3)], [(0, OK)])


def test_a_failed_shard_can_be_retried_while_the_others_go_on(node, parts, manager, clock):
    parts.steps = {0: [KeyError()], 1: [OSError()]}
    parts.save(2, fixed_rate="1d", retry=Retry(2, 60, on=OSError))
    node.save("report", follows="job")
    clock.advance(5)
    manager.retry(next(run.id for run in manager.runs("job") if run.shard == 0))
    clock.advance(100)
    assert (parts.log(), node.starts) == ([(0, 0, "failed"), (0, 0, OK), (0, 1, "failed"), (0, 1, OK)], [60])


def test_interrupt_stops_the_shards_that_run_and_those_that_wait(make_node, clock):
    node = make_node(pool_size=2)
    parts, answers = Parts(node), []
    parts.steps = {0: [OSError()], 2: [lambda run: (answers.append(node.manager.interrupt("job")), run.sleep(5))]}
    parts.save(6, retry=Retry(2, 30))
    node.save("report", follows="job")
    clock.advance(99)
    assert (answers, node.ran, node.manager.get("job").running_on) == ([True], [], None)
    assert (0, 2, "interrupted") in parts.log()
    assert [shard for _, shard, _ in parts.calls] == [0, 1, 2]
    clock.advance(1)
    assert parts.log()[-6:] == [(100, shard, OK) for shard in range(6)]


def test_an_edit_of_shards_applies_from_the_next_occurrence(parts, clock):
    parts.steps = {0: [lambda run: parts.save(2, retry=Retry(2, 10))], 2: [OSError()]}
    parts.save(retry=Retry(2, 10))
    clock.advance(100)
    parts.save(1)
    clock.advance(100)
    assert parts.calls == [(0, 0, 3), (0, 1, 3), (0, 2, 3), (0, 2, 3), (100, 0, 2), (100, 1, 2), (200, 0, 1)]


def test_a_lost_shard_runs_again_with_its_own_number(make_node, clock, killing):
    node = make_node(pool_size=1)
    parts = Parts(node)
    with killing(node) as kill:
        parts.steps = {1: [kill]}
        parts.save()
        clock.advance(0)
    survivor = Parts(make_node())
    clock.advance(60)
    assert survivor.calls == [(0, 2, 3), (0, 1, 3)]
    assert [entry[1:] for entry in survivor.log()] == [(0, OK), (1, "lost"), (1, OK), (2, OK)]


def test_a_deleted_tasks_shards_stop_and_a_new_task_under_its_id_waits_for_those_that_run(make_node, clock):
    node = make_node(pool_size=2)
    parts, running = Parts(node), []
    parts.steps = {0: [lambda run: (node.manager.delete("job"), node.save(fixed_rate=100), run.sleep(5))]}
    parts.save(6)
    node.during_next_run(lambda: running.append(node.manager.count_runs(outcome="running")))
    clock.advance(60)
    assert (parts.calls, node.starts, running) == ([(0, 0, 6)], [5], [1])


def test_a_job_may_have_shards_and_is_removed_when_all_have_succeeded(node, parts, manager, clock):
    parts.steps = {1: [OSError()]}
    manager.schedule("part", id="job", shards=2, retry=Retry(2, 10))
    clock.advance(5)
    assert manager.status("job").state == "running"
    clock.advance(5)
    assert (manager.status("job").state, ids(manager)) == ("succeeded", [])


def test_a_failed_shard_counts_however_long_the_others_take(make_node, clock):
    node = make_node(keep_runs="10m")
    parts = Parts(node)
    parts.steps = {0: [OSError()], 1: [RetryAfter("30m")]}
    parts.save(2, fixed_rate="1d")
    node.save("report", follows="job")
    clock.advance("31m")
    assert (len(parts.calls), node.ran, ids(node.manager, state="failing")) == (3, [], ["job"])


def test_shards_that_have_not_begun_expire(make_node, clock):
    parts = Parts(make_node(pool_size=1))
    parts.steps = {0: [lambda run: run.sleep(20)]}
    parts.save(expires=10)
    clock.advance(60)
    assert (parts.calls, ids(parts.manager, state="failing")) == ([(0, 0, 3)], ["job"])
    clock.advance(40)
    assert len(parts.calls) == 4


@pytest.mark.slow
@sqlite_only
def test_a_thousand_shards(make_node, clock):
    parts = Parts(make_node(pool_size=100))
    parts.save(1_000)
    clock.advance(0)
    assert sorted(parts.calls) == [(0, shard, 1_000) for shard in range(1_000)]
    assert parts.manager.get("job").next_run_time == at(100)


@sqlite_only
@pytest.mark.parametrize("shards", [0, 1_001, 1.5, True], ids=repr)
def test_a_bad_number_of_shards_is_refused(parts, refuses, shards):
    with refuses("shards"):
        parts.save(shards)


@pytest.mark.parametrize("state", ["waiting", "blocked_by_key"])
def test_shards_start_in_order_wherever_their_rows_lie(make_node, engine, clock, state):
    node = make_node(pool_size=1)
    parts = Parts(node)
    parts.save(4, key="shop")
    # The first shard has the database write the second one's row anew, behind the others.
    second = "state = 'waiting' AND shard = 1"
    moves = [
        f"CREATE TEMPORARY TABLE moved AS SELECT * FROM rearm_queue WHERE {second}",
        f"DELETE FROM rearm_queue WHERE {second}",
        f"UPDATE moved SET state = '{state}'",
        "INSERT INTO rearm_queue SELECT * FROM moved",
        "DROP TABLE moved",
    ]

    def move_the_second(run):
        with engine.begin() as connection:
            assert [connection.exec_driver_sql(sql).rowcount for sql in moves][1:4] == [1, 1, 1]

    parts.steps[0] = [move_the_second]
    clock.advance(0)
    assert parts.calls == [(0, shard, 4) for shard in range(4)]
    assert parts.log() == [(0, shard, OK) for shard in range(4)]


def test_shards_that_have_waited_for_their_key_hold_it_together(make_node, engine):
    manager, together = make_node(clock=None, poll_interval="20ms").manager, Barrier(3)

    @manager.handler("hold", key="shop")
    def hold():
        blocked = "SELECT id FROM rearm_queue WHERE kind = 'shard' AND state = 'blocked_by_key'"
        wait_until(lambda: len(execute(engine, blocked)) == 3)

    @manager.handler("part", key="shop")
    def part():
        run = current_run()
        if (run.shard, run.attempt) == (0, 1):
            manager.schedule(hold, id="holder")
        together.wait(PATIENCE)
        if run.attempt == 1:
            raise RetryAfter(1)

    manager.schedule(part, id="job", shards=3)
    manager.wait("job", 2 * PATIENCE)
    manager.wait("holder", PATIENCE)
