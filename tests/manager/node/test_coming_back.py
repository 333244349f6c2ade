"""A node comes back by itself from every state that its database comes back from."""

import re
import time

import pytest
import sqlalchemy as sa
from node_processes import eventually
from outages import lease_ends, read_only
from servers import on, query
from store_support import Statements
from support import wait_until
from threaded_nodes import now

from rearm import current_run
from rearm.manager import DatabaseUnavailableError


@on("postgres", "mysql8")
def test_a_read_only_spell_is_an_outage_that_ends(threaded_node, database):
    node = threaded_node(database)
    node.save("tick", fixed_rate="100ms")
    node.wait_for_runs("tick")
    with read_only(database):
        wait_until(lambda: any("only" in problem.lower() for problem in node.scheduler.health().problems))
        with pytest.raises(DatabaseUnavailableError, match=r"(?i)read.only"):
            node.manager.disable("tick")
        with pytest.raises(DatabaseUnavailableError, match=r"(?i)read.only") as caught:
            node.manager.schedule("count", "1d", id="job")
        assert not caught.value.in_doubt
    node.wait_for_runs("tick")
    node.wait_until_healthy()
    assert node.manager.schedule("count", "1d", id="job").revision == 1
    node.manager.disable("tick")
    assert not node.manager.get("tick").enabled


@on("postgres", "mysql")
@pytest.mark.parametrize("pause", [0.1, 1.1])
def test_a_call_does_not_fail_for_a_connection_that_was_ended_while_it_lay_idle(threaded_node, proxy, pause):
    manager = threaded_node(proxy.url, start=False).manager
    manager.schedule("count", id="before")
    with proxy.refusing():
        time.sleep(pause)
    manager.schedule("count", id="after")
    assert manager.count_tasks() == 2


@on("postgres")
def test_nor_for_one_that_the_server_ended_with_a_message(threaded_node, database):
    manager = threaded_node(database, start=False).manager
    manager.schedule("count", id="before")
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    query(database, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    time.sleep(0.1)
    manager.schedule("count", id="after")
    assert manager.count_tasks() == 2


@pytest.mark.slow
@on("postgres", "mysql")
def test_a_connection_that_goes_silent_costs_no_run_its_lease(threaded_node, database, proxy, gate):
    node = threaded_node(proxy.url, lease="6s")
    admin = threaded_node(database, start=False)
    for number in range(4):
        admin.save(f"long-{number}", "hold", at=now())
    wait_until(lambda: len(gate.held) == 4)
    proxy.forget()
    old_end = max(lease_ends(database))
    eventually(lambda: time.time() > old_end)
    gate.open()
    eventually(lambda: "running" not in admin.outcomes())
    assert admin.outcomes() == ["succeeded"] * 4
    node.wait_until_healthy()


@on("postgres", "mysql")
def test_a_claim_whose_commit_went_unanswered_is_run(threaded_node, database, proxy):
    node = threaded_node(proxy.url, start=False, lease="10s")
    ids = [f"job-{number}" for number in range(8)]
    for id in ids:
        node.save(id, at=now())
    proxy.lose_reply_once_changed("SELECT COUNT(*) FROM rearm_runs")
    node.scheduler.start()
    admin = threaded_node(database, start=False)
    eventually(lambda: sum(outcome != "running" for outcome in admin.outcomes()) == 8)
    assert (proxy.replies_lost, admin.outcomes(), sorted(node.ran)) == (1, ["succeeded"] * 8, ids)


@on("postgres", "mysql")
def test_a_result_whose_commit_went_unanswered_stands(threaded_node, database, proxy, gate, errors, caplog):
    node = threaded_node(proxy.url)
    node.save("job", "hold", at=now(), recover=True)
    wait_until(lambda: gate.held)
    proxy.lose_reply_once_changed("SELECT outcome FROM rearm_runs")
    gate.open()
    wait_until(lambda: proxy.replies_lost)
    assert node.scheduler.shutdown()
    assert (node.outcomes(), gate.held, errors) == (["succeeded"], ["job"], [])
    assert "was refused" not in caplog.text


@on("postgres", "mysql")
def test_a_save_whose_commit_went_unanswered_says_that_it_may_have_been_written(threaded_node, database, proxy):
    editor = threaded_node(proxy.url, start=False)
    proxy.lose_reply_once_changed("SELECT id FROM rearm_queue")
    with pytest.raises(DatabaseUnavailableError, match=r"may (or may not )?have|not known|unknown"):
        editor.save("job", cron="0 0 2 * * ?")
    assert editor.manager.get("job").revision == 1


@on("postgres", "mysql")
def test_a_job_whose_commit_went_unanswered_is_in_doubt_and_can_be_scheduled_again(threaded_node, database, proxy):
    manager = threaded_node(proxy.url, start=False).manager
    proxy.lose_reply_once_changed("SELECT id FROM rearm_queue")
    with pytest.raises(DatabaseUnavailableError) as caught:
        manager.schedule("count", "1d", id="job")
    assert caught.value.in_doubt
    assert manager.schedule("count", "2d", id="job", if_exists="keep").revision == 1


@on("mysql")
def test_a_claim_is_run_though_the_connection_breaks_just_after_its_commit(threaded_node, database, proxy):
    """A job with a key is claimed under a lock of the connection's, which is released after the commit."""
    node, cuts = threaded_node(proxy.url, start=False), []

    def cut_once(connection, cursor, statement, *_):
        if "RELEASE_" in statement and not cuts:
            with proxy.refusing():
                cuts.append(statement)

    node.manager.schedule("count", id="job", key="shop", recover=False)
    sa.event.listen(sa.Engine, "before_cursor_execute", cut_once)
    try:
        node.scheduler.start()
        wait_until(lambda: node.ran)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", cut_once)
    admin = threaded_node(database, start=False)
    eventually(lambda: admin.outcomes() == ["succeeded"])
    assert cuts


@pytest.mark.slow
@on("postgres", "mysql")
def test_a_result_whose_commit_lands_late_is_not_called_refused(threaded_node, database, proxy, monkeypatch, caplog):
    node, admin = threaded_node(proxy.url, start=False), threaded_node(database, start=False)
    transactions = node.manager._node.transactions
    settle_doubts = transactions.settle_doubts

    def let_it_land_after_the_look():
        settle_doubts()
        if transactions.in_doubt:
            query(database, "SELECT id FROM rearm_queue FOR UPDATE")  # This waits for that transaction's end.

    class DelayingTheResult(Statements):
        def note(self, statement, parameters):
            if statement.startswith("DELETE FROM rearm_queue") and not self:
                self.append(statement)
                proxy.delay_next_commit(1)

    monkeypatch.setattr(transactions, "settle_doubts", let_it_land_after_the_look)
    node.manager.schedule(node.manager.handler("step")(lambda: None))
    with DelayingTheResult():
        node.scheduler.start()
        eventually(lambda: admin.manager.count_tasks() == 0)
        assert node.scheduler.shutdown()
    wait_until(lambda: proxy.commits_delayed)
    assert "was refused" not in caplog.text


@pytest.mark.slow
@on("postgres", "mysql")
def test_claims_that_are_given_back_by_a_commit_that_lands_late_run_once(threaded_node, database, proxy, gate):
    """While runs are short a node claims ahead, and gives those claims back if the runs before them are long."""
    node, ran = threaded_node(proxy.url, start=False, pool_size=1), []

    @node.manager.handler("step")
    def step():
        ran.append(current_run().name)
        if len(ran) % 50 == 0 and admin.manager.count_runs() > len(ran):  # Others have been claimed.
            gate.hold()

    class DelayingTheGivingBack(Statements):
        def note(self, statement, parameters):
            if re.search("DELETE (FROM )?rearm_runs", statement) and not self:
                self.append(statement)
                proxy.delay_next_commit(2)

    admin = threaded_node(database, start=False)
    ids = node.manager.schedule_many(step, [{}] * 1_000)
    with DelayingTheGivingBack():
        node.scheduler.start()
        wait_until(lambda: proxy.commits_delayed)
    gate.open()
    eventually(lambda: admin.manager.count_tasks() == 0)
    assert sorted(ran) == sorted(ids)
