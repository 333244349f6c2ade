"""`@manager.scheduled`: what the code says, and what operators have said since."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest
import tzlocal
from store_support import contents, sqlite_only
from support import at, noop

from rearm import InvalidInputError


@pytest.fixture
def deploy(make_node):
    """Stops the last deployment, and starts one that declares the task "settle"."""
    nodes = []

    def deploy(scheduler=(), **fields):
        for node in nodes:
            node.scheduler.shutdown()
        nodes[:] = [make_node(start=False, scheduler=scheduler)]
        assert nodes[0].manager.scheduled(id="settle", **fields)(noop) is noop
        nodes[0].scheduler.start()
        return nodes[0].manager

    return deploy


def test_a_declaration_is_written_at_the_start_and_runs(make_node, clock):
    node, ran = make_node(start=False), []

    @node.manager.scheduled(fixed_rate=10, params={"region": "north"})
    def settle(region):
        ran.append((region, clock.now()))

    clock.advance(5)
    assert node.manager.tasks() == []
    node.scheduler.start()
    (task,) = node.manager.tasks()
    assert task.definition.id == task.definition.handler == f"{__name__}.{settle.__qualname__}"
    clock.advance(10)
    assert ran == [("north", at(5)), ("north", at(15))]


def test_an_operators_edit_survives_restarts_until_the_declaration_changes(deploy, engine):
    manager = deploy(cron="0 0 3 * * ?")
    manager.save(replace(manager.get("settle").definition, cron="0 0 5 * * ?"), enabled=False)
    before = contents(engine)
    deploy(cron=" 0 0 3  * * ?", misfire_grace="1m")
    assert contents(engine) == before
    task = deploy(cron="0 0 4 * * ?").get("settle")
    assert (task.definition.cron, task.enabled, task.revision) == ("0 0 4 * * ?", False, 3)


def test_a_deleted_declaration_stays_deleted_until_it_changes(deploy, clock):
    deploy(cron="0 0 3 * * ?").delete("settle")
    clock.advance("60d")
    assert deploy(cron="0 0 3 * * ?").tasks() == []
    assert deploy(cron="0 0 4 * * ?").get("settle").enabled


@sqlite_only
def test_a_machines_zone_is_no_part_of_a_declaration(deploy, monkeypatch):
    for zone in "Asia/Tokyo", "America/Lima":
        monkeypatch.setattr(tzlocal, "get_localzone", lambda zone=zone: ZoneInfo(zone))
        task = deploy({"zone": None}, cron="@daily").get("settle")
        assert (task.definition.zone, task.revision) == ("Asia/Tokyo", 1)
    assert deploy({"zone": "Europe/Oslo"}, cron="@daily").get("settle").definition.zone == "Europe/Oslo"


@sqlite_only
def test_a_changed_property_is_a_changed_declaration(deploy):
    for properties, cron in ({}, "@daily"), ({"settle.cron": "@hourly"}, "@hourly"):
        manager = deploy({"properties": properties}, cron="${settle.cron:@daily}")
        assert manager.get("settle").definition.cron == cron


@sqlite_only
def test_a_declaration_on_a_running_scheduler_is_written_at_once(manager):
    manager.scheduled(id="late", fixed_delay=5, initial_delay=2)(noop)
    assert manager.get("late").next_run_time == at(2)


@sqlite_only
def test_stacked_declarations_each_need_an_id(manager):
    manager.scheduled(cron="@daily")(noop)
    with pytest.raises(InvalidInputError, match="its own id"):
        manager.scheduled(cron="@hourly")(noop)
    manager.scheduled(id="hourly", cron="@hourly")(noop)
    found = [(task.definition.id, task.definition.cron) for task in manager.tasks()]
    assert found == [("hourly", "@hourly"), ("support.noop", "@daily")]


@sqlite_only
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"corn": "@daily"}, "did you mean 'cron'"),
        ({"cron": "0 0 25 * * ?"}, "hour '25'"),
        ({"cron": "@daily", "params": {"x": 1}}, "do not fit"),
        ({"cron": "@daily", "id": "a/b"}, "id 'a/b'"),
        ({"cron": "@daily", "id": "work"}, "already registered"),
    ],
)
def test_a_bad_declaration_is_refused_where_it_stands(manager, clock, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        manager.scheduled(**fields)(noop)
    clock.advance(0)
    assert manager.tasks() == []
