"""What the tests of stored tasks share. The fixtures are in manager/conftest.py."""

from functools import cache

import pytest
import sqlalchemy as sa
from support import since_start

from rearm import current_run
from rearm.manager import TaskDefinition, TaskManager
from rearm.manager._db.dialects.pipeline import Pipeline

KINDS = ["sqlite", "postgres", "mysql"]

# For what is decided before any SQL is sent.
sqlite_only = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
servers_only = pytest.mark.parametrize("engine", ["postgres", "mysql"], indirect=True)


class Node:
    """A manager whose handler "work" takes `seconds`, fails its first `fails` attempts, and notes when it starts."""

    def __init__(self, scheduler, database, clock, **options):
        self.scheduler, self.clock = scheduler, clock
        self.manager = TaskManager(scheduler, database, **options)
        self.starts, self.notes, self.tokens, self.ran = [], [], [], []
        self._during = []
        self.manager.handler("work")(self.work)

    def work(self, seconds: float = 0, fails: int = 0, note=None):
        run = current_run()
        self.starts.append(since_start(self.clock.now()))
        self.notes.append(note)
        self.ran.append(run.name)
        self.tokens.append(run.fencing_token)
        if self._during:
            run.sleep(1)
            self._during.pop(0)()
            seconds -= 1
        run.sleep(max(seconds, 0))
        if run.attempt <= fails:
            raise ConnectionError("no answer")

    def during_next_run(self, action):
        """Call `action` one second into it."""
        self._during.append(action)

    def script(self, name, *steps, **options):
        """Register a handler whose calls take `steps` in turn: an error is raised, and a function is given the run.

        Later calls do nothing. The answer is a list that gets the start of each call, in seconds.
        """
        starts = []

        def body(**params):
            starts.append(since_start(self.clock.now()))
            step = steps[len(starts) - 1] if len(starts) <= len(steps) else None
            if isinstance(step, BaseException):
                raise step
            return step(current_run()) if callable(step) else step

        self.manager.handler(name, **options)(body)
        return starts

    def save(self, id="job", *, enabled=None, **fields):
        params = {key: fields.pop(key) for key in ("seconds", "fails", "note") if key in fields}
        return self.manager.save(TaskDefinition(id, "work", **{"params": params} | fields), enabled=enabled)

    def log(self, id="job"):
        """Oldest first: the slot in seconds, the outcome and, after the first, the attempt."""
        return [brief(record) for record in reversed(self.manager.runs(id, limit=1000))]


def brief(record):
    return since_start(record.scheduled_time), record.outcome.value, *([record.attempt] if record.attempt > 1 else [])


def execute(engine, sql, **values):
    with engine.begin() as connection:
        result = connection.execute(sa.text(sql), values)
        return result.all() if result.returns_rows else None


@cache
def tables_of(engine):
    """The tables that hold a user's data, as the database describes them."""
    metadata = sa.MetaData()
    metadata.reflect(engine, only=lambda name, _: name.startswith("rearm_"))
    return {name: table for name, table in metadata.tables.items() if name not in ("rearm_schema", "rearm_migrations")}


def copy_rows(engine, *names):
    """The rows of these tables, or of all but the heartbeats."""
    names = names or tables_of(engine).keys() - {"rearm_nodes"}
    with engine.connect() as connection:
        found = {name: connection.execute(tables_of(engine)[name].select()).mappings() for name in names}
        return {name: sorted(map(dict, rows), key=repr) for name, rows in found.items()}


def put_back(engine, copy):
    with engine.begin() as connection:
        for name, rows in copy.items():
            connection.execute(tables_of(engine)[name].delete())
            if rows:
                connection.execute(tables_of(engine)[name].insert(), rows)


def contents(engine):
    """The tasks, their occurrences and their records."""
    return copy_rows(engine, "rearm_queue", "rearm_schedules", "rearm_dependencies", "rearm_runs")


def ids(manager, **filters):
    return [task.definition.id for task in manager.tasks(**filters)]


def outcomes(manager, id="job"):
    """Oldest first."""
    return [record.outcome.value for record in reversed(manager.runs(id, limit=1000))]


def reported(errors):
    """What the error handler has heard: the class's name and the task's."""
    return [(type(error).__name__, name) for error, name in errors]


class Statements(list):
    """What is sent within a `with` block, as (SQL, parameters), by SQLAlchemy or straight through psycopg."""

    def note(self, statement, parameters):
        self.append((statement, parameters))

    def __enter__(self):
        def note(connection, cursor, statement, parameters, context, many):
            self.note(statement, parameters)

        def send(connection, statement, parameters, **options):
            self.note(statement, parameters)
            self._send(connection, statement, parameters, **options)

        self._listener, self._send, Pipeline.send = note, Pipeline.send, send
        sa.event.listen(sa.Engine, "before_cursor_execute", self._listener)
        return self

    def __exit__(self, *_):
        Pipeline.send = self._send
        sa.event.remove(sa.Engine, "before_cursor_execute", self._listener)
