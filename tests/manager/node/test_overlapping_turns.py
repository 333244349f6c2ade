"""A backlog of runs so short that each turn is left to commit while the next is being decided."""

import threading
from collections import Counter
from functools import partial
from itertools import count

import pytest
import sqlalchemy as sa
from store_support import Statements, execute
from support import PATIENCE, wait_until

from rearm.manager import TaskDefinition, TaskManager
from rearm.manager._node.transactions import Transactions
from rearm.manager._node.turn import Turn

pytestmark = pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)

COUNT = 4_000


class Backlog(Statements):
    """Calls `amid` once, in a turn that overlaps another, as that turn is about to log its claims."""

    def __init__(self, make_scheduler, database, size=8):
        self.ran, self.errors, self.amid, self.has_overlapped = [], [], lambda: None, threading.Event()
        self.scheduler = make_scheduler(size, error_handler=lambda error, name: self.errors.append(name))
        self.manager = TaskManager(self.scheduler, database, poll_interval="50ms", lease="1m")
        self.manager.handler("body")(self.body)
        self._transactions, self._turns = self.manager._node.transactions, 0

    def body(self, n: int):
        self.ran.append(n)

    def store(self, numbers=range(COUNT), **fields):
        return self.manager.schedule_many("body", ({"n": n} for n in numbers), **fields)

    def note(self, statement, parameters):
        if self._transactions.in_flight and statement.startswith("INSERT INTO rearm_runs"):
            self._turns += 1
            if self._turns >= 3 and not self.has_overlapped.is_set():
                self.has_overlapped.set()
                self.amid()

    def wait_until_the_loop_rests(self):
        """For a body on the pool's only thread. The loop has then claimed all that it is going to."""
        wait_until(lambda: not self._transactions.in_progress.unwritten and not self._transactions.in_flight)

    def drain(self, count=COUNT):
        with self:
            self.scheduler.start()
            wait_until(lambda: len(self.ran) >= count and self.manager.count_runs(outcome="succeeded") >= count)
        assert self.has_overlapped.is_set()
        assert self.scheduler.shutdown()


@pytest.fixture(autouse=True)
def every_body_counts_as_quick(monkeypatch):
    """On a busy machine even an empty body can be slow, and a run that was claimed ahead can be late."""
    monkeypatch.setattr("rearm.manager._queue.records.End.duration", 1)
    monkeypatch.setattr("rearm.manager._node.runs_in_progress._LONGEST_WAIT_AHEAD", 60_000_000)


def test_one_thread_runs_each_job_once_and_in_the_order_of_storing(database, make_scheduler):
    before = set(threading.enumerate())
    backlog = Backlog(make_scheduler, database, size=1)
    backlog.store()
    backlog.drain()
    assert backlog.ran == list(range(COUNT))
    assert (backlog.manager.count_runs(), backlog.manager.count_tasks()) == (COUNT, 0)
    assert set(threading.enumerate()) <= before


def test_a_later_claim_does_not_overtake_when_the_clocks_seem_to_drift(database, make_scheduler, monkeypatch):
    drift, compare = count(step=10_000), Turn.compare_with_reading

    def compare_and_drift(turn):
        compare(turn)
        turn.offset += next(drift)

    monkeypatch.setattr(Turn, "compare_with_reading", compare_and_drift)
    backlog = Backlog(make_scheduler, database, size=1)

    @backlog.manager.handler("wait")
    def wait_for_the_next_claim(n: int):
        if n == 2_000:
            backlog.wait_until_the_loop_rests()
        backlog.ran.append(n)

    backlog.manager.schedule_many("wait", ({"n": n} for n in range(COUNT)))
    backlog.drain()
    assert backlog.ran == list(range(COUNT))


def test_runs_that_are_given_back_keep_their_order(database, make_scheduler):
    backlog = Backlog(make_scheduler, database, size=1)
    node = backlog.manager._node

    @backlog.manager.handler("wait")
    def outlast_the_oldest_claims(n: int):
        if n == 1_100:
            backlog.wait_until_the_loop_rests()
            with node.engine.lock:
                claims = node.in_progress._ahead
                oldest = next(each for each in claims if not each.runs[-1].is_taken)
                for position in range(claims.index(oldest) + 1):
                    claims[position] = claims[position]._replace(give_back_at=0)
            wait_until(lambda: not any(each.give_back_at == 0 for each in claims[:]))
        backlog.ran.append(n)

    backlog.manager.schedule_many("wait", ({"n": n} for n in range(COUNT)))
    backlog.drain()
    assert backlog.ran == list(range(COUNT))


def test_a_locked_row_that_is_to_be_given_back_does_not_slow_another_pool(database, make_scheduler):
    backlog, free = Backlog(partial(make_scheduler, pools={"other": 1}), database), threading.Event()
    node = backlog.manager._node
    backlog.manager.handler("hold", pool="other")(lambda n: n == 1 and free.wait(PATIENCE))
    ids = backlog.manager.schedule_many("hold", [{"n": n} for n in range(3)])
    backlog.scheduler.start()
    wait_until(lambda: node.in_progress._ahead)
    with sa.create_engine(database, poolclass=sa.NullPool, isolation_level="READ COMMITTED").begin() as connection:
        connection.execute(sa.text("SELECT id FROM rearm_queue WHERE id = :id FOR UPDATE"), {"id": ids[2]})
        with node.engine.lock:
            node.in_progress._ahead[0] = node.in_progress._ahead[0]._replace(give_back_at=0)
        wait_until(lambda: node.in_progress.to_give_back)
        backlog.store()
        wait_until(lambda: any(each.pool.size == 8 for each in node.in_progress._ahead[:]))
    free.set()


def test_nothing_is_claimed_ahead_of_higher_jobs_that_cannot_be(database, make_scheduler, monkeypatch):
    monkeypatch.setattr("rearm.manager._node.loop._FIRST_PAUSE", 50_000)
    backlog, logged = Backlog(make_scheduler, database, size=1), []
    backlog.manager.handler("high")(lambda: logged.append(backlog.manager.count_runs()))
    backlog.manager.schedule_many("high", [{}] * 30, priority=5, expires="1d")
    backlog.store(range(100))
    backlog.manager._node.in_progress.durations["body"] = 1
    backlog.scheduler.start()
    wait_until(lambda: len(logged) == 30)
    assert logged[:29] == list(range(1, 30))


def test_a_shutdown_gives_back_what_the_turns_in_flight_have_claimed(database, make_scheduler):
    first = Backlog(make_scheduler, database)
    first.store()
    first.amid = lambda: first.scheduler.shutdown(wait=False)
    with first:
        first.scheduler.start()
        assert first.has_overlapped.wait(PATIENCE)
        assert first.scheduler.shutdown()
    assert len(first.ran) < COUNT
    assert first.manager.count_runs() == first.manager.count_runs(outcome="succeeded") == len(first.ran)
    second = Backlog(make_scheduler, database)
    second.scheduler.start()
    wait_until(lambda: first.manager.count_tasks() == 0)
    assert sorted(first.ran + second.ran) == list(range(COUNT))


def test_cut_connections_cost_no_run_and_repeat_none(database, proxy, make_scheduler):
    def cut():
        with proxy.refusing():
            pass

    backlog = Backlog(make_scheduler, proxy.url)
    backlog.store()
    backlog.amid, backlog.manager = cut, TaskManager(make_scheduler(), database)
    backlog.drain()
    assert sorted(backlog.ran) == list(range(COUNT))
    assert backlog.manager.count_runs() == COUNT


def test_a_row_that_the_database_refuses_stops_no_other(database, make_scheduler, monkeypatch):
    turns, work = [], Transactions.work
    monkeypatch.setattr(Transactions, "work", lambda self, it: turns.append(1) or work(self, it))
    backlog = Backlog(make_scheduler, database)
    refused = backlog.store()[COUNT - 100]
    engine = sa.create_engine(database, poolclass=sa.NullPool)
    execute(engine, f"ALTER TABLE rearm_runs ADD CONSTRAINT picky CHECK (params NOT LIKE '%{COUNT - 100}%')")
    backlog.drain(COUNT - 1)
    assert sorted(backlog.ran) == [n for n in range(COUNT) if n != COUNT - 100]
    assert backlog.errors == [refused]
    assert len(turns) < 500  # It is found by halving, and not by trying a batch's rows one by one.


def hold_all_at_once(database, make_scheduler, count):
    """Start so many jobs, which end when the event is set. Nothing else is due then."""
    scheduler, free, began = make_scheduler(count), threading.Event(), []
    manager = TaskManager(scheduler, database, lease="1m")
    manager.handler("hold")(lambda: (began.append(1), free.wait(PATIENCE)))
    ids = manager.schedule_many("hold", [{}] * count)
    scheduler.start()
    wait_until(lambda: len(began) == count)
    return manager, ids, free


def refuse_success(engine, id):
    rule = f"task_id <> '{id}' OR outcome <> 'succeeded'".replace(":", r"\:")
    execute(engine, f"ALTER TABLE rearm_runs ADD CONSTRAINT picky CHECK ({rule})")


def test_a_refused_result_at_a_backlogs_end_stops_no_other(database, make_scheduler):
    manager, ids, free = hold_all_at_once(database, make_scheduler, 200)
    engine = sa.create_engine(database, poolclass=sa.NullPool)
    refuse_success(engine, ids[100])
    with engine.begin() as connection:  # The results pile up behind these locks.
        connection.execute(sa.text("SELECT id FROM rearm_queue FOR UPDATE"))
        free.set()
        wait_until(lambda: len(manager._node.in_progress.unwritten) == 200)
    wait_until(lambda: manager.count_runs(outcome="succeeded") == 199)


def test_a_locked_result_does_not_end_the_search_for_a_refused_one(database, make_scheduler):
    manager, _, free = hold_all_at_once(database, make_scheduler, 10)
    engine = sa.create_engine(database, poolclass=sa.NullPool, isolation_level="READ COMMITTED")
    lock = sa.text("SELECT id FROM rearm_queue WHERE id = :id FOR UPDATE")
    held, unwritten = manager._node.in_progress.held, manager._node.in_progress.unwritten
    first, second, *_ = held
    refuse_success(engine, second.row.id)
    with engine.begin() as keeping_one:
        keeping_one.execute(lock, {"id": first.row.id})
        with engine.begin() as keeping_the_others:
            for claim in list(held)[1:]:
                keeping_the_others.execute(lock, {"id": claim.row.id})
            free.set()
            wait_until(lambda: len(unwritten) == 10)
            with manager._node.engine.lock:
                for claim in held:
                    unwritten[claim] = unwritten.pop(claim)
        wait_until(lambda: manager.count_runs(outcome="succeeded") == 8)


def test_many_locked_results_are_tried_with_pauses(database, make_scheduler, monkeypatch):
    monkeypatch.setattr("rearm.manager._node.transactions.LARGEST_BATCH", 100)
    manager, _, free = hold_all_at_once(database, make_scheduler, 250)
    overlaps, work = [], Transactions.work
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.text("SELECT id FROM rearm_queue FOR UPDATE"))
        free.set()
        wait_until(lambda: len(manager._node.in_progress.unwritten) == 250)
        monkeypatch.setattr(Transactions, "work", lambda self, it: overlaps.append(it.overlaps) or work(self, it))
        wait_until(lambda: len(overlaps) >= 6)
        assert not any(overlaps[3:])  # While a turn is in flight, the loop does not sleep.
    wait_until(lambda: manager.count_runs(outcome="succeeded") == 250)


def test_jobs_that_cannot_be_claimed_ahead_run_in_their_turn(database, make_scheduler):
    backlog = Backlog(make_scheduler, database)
    backlog.store(range(2_500))
    backlog.store(range(2_500, 2_550), recover=False)
    backlog.store(range(2_550, 2_600), key="one")
    backlog.store(range(2_600, COUNT))
    backlog.drain()
    assert Counter(backlog.ran) == Counter(range(COUNT))
    assert [n for n in backlog.ran if 2_550 <= n < 2_600] == list(range(2_550, 2_600))
    assert backlog.ran.index(2_549) < 2_600


@pytest.mark.parametrize("kind", ["priority", "recurring"])
def test_other_work_does_not_wait_for_the_end_of_the_backlog(database, make_scheduler, kind):
    backlog = Backlog(make_scheduler, database)
    backlog.store(range(2 * COUNT))
    if kind == "priority":
        backlog.amid = lambda: in_another_thread(lambda: backlog.store([-1], priority=1))
    else:
        task = TaskDefinition("tick", "body", params={"n": -1}, fixed_delay="1d")
        backlog.amid = lambda: in_another_thread(lambda: backlog.manager.save(task))
    backlog.drain(2 * COUNT + 1)
    assert backlog.ran.index(-1) < COUNT + 1_000


def in_another_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()
