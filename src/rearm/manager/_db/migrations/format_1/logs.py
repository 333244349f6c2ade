"""Bringing the run log, the change log and the unsent alerts up to format 2, in which they hold no secrets."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from rearm.manager._alerts.tables import raised
from rearm.manager._db import tables
from rearm.manager._db.dialects.base import Dialect
from rearm.manager._db.dialects.batch import LARGEST_BATCH, Batch, Values
from rearm.manager._db.migrations.format_1 import old_tables as old
from rearm.manager._db.migrations.format_1.old_task import handler_name
from rearm.manager._db.migrations.old_spellings import respell_definition
from rearm.manager._definitions import dump, mask_text, masked_text

_DAMAGE = ValueError, TypeError, LookupError, AttributeError, RecursionError
_RUN_KEY = "task_id", "scheduled_at", "attempt", "series"
_CLASSES = {"timed_out": "RunTimedOut", "lost": "RunLost", "interrupted": "RunInterrupted"}
# An error's class follows its frames, which are indented and may have a gap. A group's lines have a margin.
_CLASS_IN_TRACEBACK = re.compile(
    r"(?:\A|^Traceback \(most recent call last\):\n(?:  .*\n|.*\n\[\.\.\. .*\n.*\n|\[\.\.\. .*\n.*\n)*+"
    r"|^  \+ Exception Group Traceback.*\n(?:  \|   .*\n)*+  \| )([\w.<>]+)(?::|$)",
    re.MULTILINE,
)


def error_class(outcome: str, error: object) -> str | None:
    """Format 1 kept only the traceback, in which the causes come first."""
    if outcome != "failed":
        return _CLASSES.get(outcome)
    found = _CLASS_IN_TRACEBACK.findall(str(error or ""))
    return (found[-1].rpartition(".")[2][:190] if found else "") or "Exception"


def read_params(text: Any) -> dict[str, Any]:
    with suppress(*_DAMAGE):
        return {**json.loads(text)}
    return {}


def respelled(text: Any) -> Any:
    """A stored definition in today's spellings. One that is damaged stays as it is."""
    with suppress(*_DAMAGE):
        document = json.loads(text)
        new = respell_definition(document)
        return text if new == document else dump(new)
    return text


def _masked(text: Any) -> Any:
    """JSON without its secrets. If it is damaged, no names can be told in it."""
    with suppress(*_DAMAGE):
        return masked_text(text)
    return mask_text(text) if isinstance(text, str) else text


def _next_rows(connection: sa.Connection, query: sa.Select[Any], after: int | None) -> list[Any]:
    id = query.selected_columns.id
    return list(
        connection.execute((query if after is None else query.where(id > after)).order_by(id).limit(LARGEST_BATCH))
    )


# The run log.


def rewrite_some_runs(connection: sa.Connection, dialect: Dialect, after: int | None) -> int | None:
    if "series" not in old.columns_of(connection, old.runs):  # The database's first start was cut short.
        return None
    records = _next_rows(connection, _records_query(), after)
    if not records:
        return None
    changed, params = [], {}
    for record in records:
        before = {name: getattr(record, name) for name in ("id", "outcome", "final", "handler", "params", "error")}
        values = _completed(record, before)
        params[record.id] = values["params"]
        values["params"] = values["params"] and _masked(values["params"])
        if isinstance(record.error, str):
            values["error"] = mask_text(record.error, read_params(params[record.id]))
        values["error_class"] = error_class(values["outcome"], record.error)
        if values != before | {"error_class": None}:
            changed.append(values)
    if changed:
        dialect.write(connection, [Batch("update", tables.runs, changed)])
    _move_outputs(connection, dialect, params)
    return int(records[-1].id)


def _records_query() -> sa.Select[Any]:
    """The records, with what it takes to complete those of the first release."""
    runs, later = old.runs, old.runs.alias("later")
    same_occurrence = (later.c[name] == runs.c[name] for name in _RUN_KEY if name != "attempt")
    next_attempt = sa.select(later.c.id).where(*same_occurrence, later.c.attempt == runs.c.attempt + 1)
    of_its_task = old.tasks.c.id == runs.c.task_id
    lacks_params = sa.or_(runs.c.handler.is_(None), runs.c.final.is_(None))
    lookups = {
        "next_attempt": next_attempt,
        "tasks_handler": sa.select(old.tasks.c.handler).where(of_its_task),
        "definition": sa.select(old.tasks.c.definition).where(of_its_task),
    }
    return runs.select().add_columns(
        lacks_params.label("is_incomplete"),
        *(sa.case((lacks_params, query.scalar_subquery())).label(name) for name, query in lookups.items()),
    )


def _completed(record: Any, before: Values) -> Values:
    """The first release logged no handler and no parameters, and could only run a task with its own."""
    values = before.copy()
    if record.is_incomplete:
        values["handler"] = record.handler or handler_name(record.tasks_handler or "")
        own_params = read_params(record.definition).get("params")
        values["params"] = record.params or (dump(own_params) if own_params else None)
    if record.final is None:
        values["final"] = record.next_attempt is None
    if record.outcome == "running" and record.occurrence is None:  # Its task's claim was damaged.
        values["outcome"], values["final"] = "lost", True
    return values


def _move_outputs(connection: sa.Connection, dialect: Dialect, params: dict[int, Any]) -> None:
    """`params` has those of a stretch of records, by their ids."""
    if not old.exists(connection, old.outputs):
        return
    runs, outputs = old.runs, old.outputs
    joined = runs.join(outputs, sa.and_(*(outputs.c[name] == runs.c[name] for name in _RUN_KEY)))
    query = sa.select(runs.c.id, outputs.c.complete, outputs.c.head, outputs.c.tail, outputs.c.progress)
    rows = []
    for found in connection.execute(query.select_from(joined).where(runs.c.id.between(min(params), max(params)))):
        its_params = read_params(params[found.id])
        texts = {name: _masked_output(getattr(found, name), its_params) for name in ("head", "tail", "progress")}
        rows.append({"run_id": found.id, "complete": found.complete} | texts)
    if rows:
        dialect.write(connection, [Batch("insert", tables.outputs, rows)])


def _masked_output(text: Any, params: dict[str, Any]) -> Any:
    """Each line is JSON: an array that ends in a log line's message, or an object with the progress's."""
    if not isinstance(text, str):
        return text
    lines = text.split("\n")
    for number, line in enumerate(lines):
        with suppress(*_DAMAGE):
            value = json.loads(line)
            place = -1 if isinstance(value, list) else "message"
            value[place] = mask_text(value[place], params)
            lines[number] = json.dumps(value, ensure_ascii=False)
    return "\n".join(lines)


# The change log and the alerts.


def rewrite_some_changes(connection: sa.Connection, dialect: Dialect, after: int | None) -> int | None:
    changes = tables.changes
    query = sa.select(changes.c.id, changes.c.old_value, changes.c.new_value, changes.c.detail)
    rows = _next_rows(connection, query.where(changes.c.task_id.is_not(None)), after)
    changed = []
    for id, before, afterwards, detail in rows:
        texts = [text and _masked(text) for text in (respelled(before), respelled(afterwards), detail)]
        if texts != [before, afterwards, detail]:
            changed.append({"id": id, "old_value": texts[0], "new_value": texts[1], "detail": texts[2]})
    if changed:
        dialect.write(connection, [Batch("update", changes, changed)])
    return int(rows[-1].id) if rows else None


def move_some_alerts(connection: sa.Connection, _dialect: Dialect, after: int | None) -> int | None:
    """Format 1 knew a target by its place in a list, so one that only some targets have taken goes to them all."""
    if not old.exists(connection, old.alerts):
        return None
    # Where no node has ever had a target, the first that has one drops the old news.
    groups = old.alert_groups
    had_targets = old.exists(connection, groups) and bool(connection.scalar(sa.select(sa.exists().select_from(groups))))
    runs = old.runs
    failure = sa.select(runs.c.params).where(runs.c.task_id == old.alerts.c.task_id, sa.text(tables.UNUSUAL_OUTCOME))
    failure = failure.where(runs.c.outcome == "failed", runs.c.logged_at <= old.alerts.c.raised_at)
    params = failure.order_by(runs.c.id.desc()).limit(1).scalar_subquery()
    alerts = _next_rows(connection, old.alerts.select().add_columns(params.label("params")), after)
    if not alerts:
        return None
    rows = [
        {name: getattr(alert, name) for name in ("raised_at", "kind", "handler", "task_id")}
        | {"detail": mask_text(str(alert.detail), read_params(alert.params)), "routed": had_targets}
        for alert in alerts
    ]
    connection.execute(raised.insert(), rows)
    return int(alerts[-1].id)
