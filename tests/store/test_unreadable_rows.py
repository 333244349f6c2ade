"""One damaged row is reported, stops nothing else, and can be mended."""

import json

import pytest
from store_support import execute, sqlite_only
from support import at

from rearm.manager import StoredDataError


def check_damage(node, clock, engine, errors, change, **values):
    manager = node.manager
    for id in "bad", "good":
        node.save(id, fixed_rate=100)
    execute(engine, f"UPDATE rearm_tasks SET {change} WHERE id = 'bad'", **values)
    clock.advance(150)
    assert (node.log("good"), node.log("bad")) == ([(0, "succeeded"), (100, "succeeded")], [])
    assert [task.definition.id for task in manager.tasks()] == ["good"]
    assert [(type(error), name) for error, name in errors] == [(StoredDataError, "bad")]
    assert node.scheduler.health().ok
    with pytest.raises(StoredDataError, match="'bad'"):
        manager.get("bad")

    manager.disable("bad")
    node.save("bad", fixed_rate=100, enabled=True)
    clock.advance(100)
    assert node.log("bad") == [(250, "succeeded")]


def test_a_definition_that_is_not_json(node, clock, engine, errors):
    check_damage(node, clock, engine, errors, "definition = '{oops'")


def test_a_claim_that_is_not_json(node, clock, engine, errors):
    check_damage(node, clock, engine, errors, "claim = 'oops', due = NULL, lease_until = 0")


@sqlite_only
@pytest.mark.parametrize(
    "change",
    [
        "definition = '[]'",
        "definition = json_remove(definition, '$.pool')",
        "next_slot = 'tomorrow'",
        "next_slot = -9000000000000000000",
        "retry = '[1]', retry_at = 0, next_slot = NULL",
        "requested_at = 'now'",
    ],
)
def test_a_column_that_holds_something_else(node, clock, engine, errors, change):
    check_damage(node, clock, engine, errors, change)


@sqlite_only
@pytest.mark.parametrize(
    ("field", "value"),
    [("timeout", None), ("initial_delay", None), ("title", 7), ("params", []), ("fixed_rate", "0s"), ("colour", "red")],
)
def test_a_field_that_holds_something_else(node, clock, engine, errors, field, value):
    change = f"definition = json_set(definition, '$.{field}', json(:value))"
    check_damage(node, clock, engine, errors, change, value=json.dumps(value))


def test_an_unreadable_row_can_be_deleted(node, manager, engine, errors):
    node.save(at=at(0))
    execute(engine, "UPDATE rearm_tasks SET definition = '', retry = 'x', retry_at = 0")
    manager.delete("job")
    assert (manager.tasks(), errors) == ([], [])


def test_a_row_mended_by_hand_runs_within_a_minute(node, clock, engine):
    node.save(at=at(0))
    [(text,)] = execute(engine, "SELECT definition FROM rearm_tasks")
    execute(engine, "UPDATE rearm_tasks SET definition = ''")
    clock.advance(1)
    execute(engine, "UPDATE rearm_tasks SET definition = :text", text=text)
    clock.advance(60)
    assert node.starts == [60]


def test_an_unreadable_record_is_left_out_with_a_warning(node, manager, clock, engine, caplog):
    node.save("bad", at=at(0))
    node.save("good", at=at(0))
    clock.advance(0)
    execute(engine, "UPDATE rearm_runs SET outcome = 'exploded' WHERE task_id = 'bad'")
    assert [run.name for run in manager.runs()] == ["good"]
    assert [task.last_run is not None for task in manager.tasks()] == [False, True]
    assert "of task 'bad' cannot be read" in caplog.text


@sqlite_only
def test_params_that_no_longer_fit_their_handler_fail_the_run(node, clock, engine):
    node.save(at=at(0))
    execute(engine, "UPDATE rearm_tasks SET definition = json_set(definition, '$.params.gone', 1)")
    clock.advance(0)
    assert "unexpected keyword argument 'gone'" in node.manager.get("job").last_run.error
