"""`follows`: each occurrence of a task that succeeds gives its followers one."""

from dataclasses import replace

import pytest
from store_support import ids, outcomes, sqlite_only
from support import at

from rearm import InvalidInputError, Retry
from rearm.manager import ConflictError, TaskDefinition
from rearm.testing import ManualClock

HOUR, OK = 3_600, "succeeded"


def succeeded(*slots):
    return [(slot, OK) for slot in slots]


def test_slots_requests_and_backfills_are_followed_with_their_own_scheduled_time(node, manager, clock):
    node.save("extract", cron="@hourly", seconds=10)
    for id, leader in ("report", "extract"), ("archive", "extract"), ("mail", "report"):
        assert node.save(id, follows=leader).next_run_time is None
    clock.advance(5)
    assert node.ran == []
    manager.run_now("extract")
    manager.backfill("extract", at(-2 * HOUR), at(-HOUR))
    clock.advance("61m")
    for id in "extract", "report", "archive", "mail":
        assert node.log(id) == succeeded(5, -2 * HOUR, -HOUR, HOUR)
    assert manager.runs("report")[0].started_time == at(HOUR + 10)
    assert (manager.get("report").state, manager.health().ok) == ("scheduled", True)


def test_a_follower_that_is_newer_than_the_endings_clock_shows_its_run(node, manager, make_node, clock):
    """A turn reads the clock first, and the follower's save may commit before the turn has locked the leader."""
    node.save("extract", fixed_rate="1h")
    make_node(start=False, clock=ManualClock(at(1))).save("report", follows="extract")
    clock.advance(0)
    assert [list(each.recent_outcomes) for each in manager.task_summaries()] == [[OK], [OK]]


def test_only_a_success_is_followed_and_a_retry_carries_the_chain_through(make_node, clock):
    alerts = []
    node = make_node(alerts=[alerts.append])
    manager = node.manager
    node.script("extract", OSError(), None, OSError(), OSError())
    manager.save(TaskDefinition("extract", "extract", cron="@hourly", retry=Retry(2)))
    node.save("report", follows="extract")
    node.save("mail", follows="report")
    clock.advance("150m")
    assert (node.log("mail"), [alert.kind for alert in alerts]) == (succeeded(HOUR), ["failing"])
    assert manager.retry_failed() == 1
    clock.advance(0)
    assert node.log("report") == node.log("mail") == succeeded(HOUR, 2 * HOUR)


def test_the_occurrence_is_stored_with_the_success_so_that_no_restart_loses_it(node, manager, make_node, clock):
    other = make_node(start=False)
    starts = other.script("report")
    node.save("extract", at=at(5))
    other.manager.save(TaskDefinition("report", "report", follows="extract"))
    node.during_next_run(lambda: node.scheduler.shutdown(wait=False))
    clock.advance(60)
    assert [(run.kind, run.scheduled_time) for run in manager.pending_runs("report")] == [("follow", at(5))]
    other.scheduler.start()
    clock.advance(0)
    assert starts == [60]


def test_occurrences_are_never_merged_or_skipped_however_late(make_node, clock):
    node = make_node(scheduler={"pools": {"slow": 4}})
    manager, running = node.manager, []
    node.save("extract", cron="@hourly")
    node.save("report", follows="extract", pool="slow")
    manager.limit_pool("slow", 0)
    clock.advance("3h")
    manager.backfill("extract", at(HOUR), at(HOUR))
    clock.advance("30m")
    assert manager.get("report").pending == 4
    node.during_next_run(lambda: running.append(manager.count_runs(outcome="running")))
    manager.limit_pool("slow", None)
    clock.advance(60)
    assert (node.log("report"), running) == (succeeded(HOUR, 2 * HOUR, 3 * HOUR, HOUR), [1])


def test_a_disabled_follower_skips_what_succeeds_meanwhile(node, manager, clock):
    node.save("extract", cron="@hourly")
    node.save("report", follows="extract", enabled=False)
    clock.advance("90m")
    manager.enable("report")
    clock.advance("1h")
    assert node.log("report") == succeeded(2 * HOUR)


def test_a_followers_failure_is_its_own_and_holds_up_none_of_its_later_occurrences(node, manager, clock):
    node.save("extract", cron="@hourly")
    node.script("report", OSError(), OSError())
    manager.save(TaskDefinition("report", "report", follows="extract", retry=Retry(2, 10)))
    clock.advance("90m")
    assert ids(manager, state="failing") == ["report"]
    clock.advance("1h")
    assert node.log("report") == [(HOUR, "failed"), (HOUR, "failed", 2), (2 * HOUR, OK)]


def test_a_run_that_is_recovered_is_followed_once(node, make_node, clock, die_in_mid_run):
    node.save("extract", fixed_rate="1d")
    node.save("report", follows="extract")
    die_in_mid_run(node)
    make_node()
    clock.advance("5m")
    assert (outcomes(node.manager, "extract"), node.log("report")) == (["lost", OK], succeeded(0))


def test_an_edit_to_or_from_following_takes_effect_at_once_and_causes_no_run(node, clock):
    node.save("extract", cron="@hourly")
    node.save("other", cron="0 30 * * * ?")
    node.save("report", cron="0 10 * * * ?")
    for fields in {"follows": "extract"}, {"follows": "other"}, {"cron": "0 10 * * * ?"}:
        node.save("report", **fields)
        clock.advance("1h")
    assert node.log("report") == succeeded(HOUR, 1.5 * HOUR, 2 * HOUR + 600)


def test_a_follower_that_is_saved_during_its_leaders_run_follows_that_run(node, clock):
    node.save("extract", fixed_rate="1d", seconds=5)
    node.during_next_run(lambda: node.save("report", follows="extract"))
    clock.advance(60)
    assert node.log("report") == succeeded(0)


def test_a_follower_can_be_run_by_itself(node, manager, clock):
    node.save("extract", cron="@daily")
    node.save("report", follows="extract")
    manager.run_now("report")
    clock.advance(0)
    assert node.ran == ["report"]


def test_a_task_that_another_follows_cannot_be_deleted(node, manager):
    node.save("extract", cron="@daily")
    node.save("report", follows="extract", enabled=False)
    with pytest.raises((InvalidInputError, ConflictError), match="'report'"):
        manager.delete("extract")
    assert manager.delete("report") and manager.delete("extract")


def test_an_unknown_task_or_a_circle_is_refused(node, manager, refuses):
    node.save("extract", cron="@daily")
    node.save("report", follows="extract")
    node.save("mail", follows="report")
    with refuses("follows", "'nobody'"):
        node.save(follows="nobody")
    with refuses("follows", "itself"):
        node.save("itself", follows="itself")
    with refuses("follows", "extract", "report", "mail"):
        node.save("extract", follows="mail")
    with refuses("follows", "one", "two"):
        manager.save_many([TaskDefinition("one", "work", follows="two"), TaskDefinition("two", "work", follows="one")])
    assert [fault.field for fault in manager.check(TaskDefinition("extract", "work", follows="mail"))] == ["follows"]
    assert [fault.field for fault in manager.check(TaskDefinition("new", "work", follows="nobody"))] == ["follows"]


@sqlite_only
def test_following_does_not_go_with_another_schedule(node, manager, refuses):
    node.save("extract", cron="@daily")
    with pytest.raises(InvalidInputError, match="exactly one") as caught:
        node.save(follows="extract", cron="@daily")
    assert (caught.value.field in ("follows", "cron"), ids(manager)) == (True, ["extract"])


def test_a_batch_may_have_a_follower_before_its_leader(node, manager, clock):
    report = TaskDefinition("a report", "work", follows="extract")
    manager.save_many(
        [replace(report, id="a mail", follows="a report"), report, TaskDefinition("extract", "work", at=at(5))]
    )
    clock.advance(5)
    assert node.ran == ["extract", "a report", "a mail"]


def test_a_follower_may_be_declared_before_its_leader(make_node, clock, errors):
    node = make_node(start=False)
    node.manager.scheduled(id="a report", follows="extract")(lambda: node.ran.append("report"))
    node.manager.scheduled(id="extract", cron="@hourly")(lambda: node.ran.append("extract"))
    node.scheduler.start()
    clock.advance("1h")
    assert (node.ran, errors) == (["extract", "report"], [])
