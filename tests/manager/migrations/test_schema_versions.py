"""Making the tables, adding to them beside running nodes, and refusing those of a newer release."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from migration_support import DUMPS, rows_of, tables_of, tables_of_a_new_database
from node_processes import eventually
from servers import connect, on, query
from support import PATIENCE, at, noop

from rearm.manager import (
    DatabaseUnavailableError,
    StoredDataError,
    TaskDefinition,
    TaskManager,
    migrate,
    migration_sql,
    missing_migrations,
)
from rearm.manager._db.migrations import runner
from rearm.manager._db.migrations.step import NewTable, Step, create, extend
from rearm.manager._db.migrations.steps import FORMAT_2
from rearm.manager._db.tables import metadata

PINNED = DUMPS / "format_2.sql"


def format_2_sql():
    dialect = sa.make_url("postgresql+psycopg://").get_dialect()()
    statements = (
        operation.sql(dialect, None).replace(" \n", "\n").replace("\t", "  ") for operation in FORMAT_2.operations
    )
    return "".join(f"{sql};\n" for sql in statements)


@pytest.fixture
def add_steps(monkeypatch):
    """Makes this a later release, with these steps after today's."""
    today = list(runner.STEPS)

    def add(*steps):
        later = [Step(today[-1].number + number, *step) for number, step in enumerate(steps, 1)]
        monkeypatch.setattr(runner, "STEPS", today + later)

    return add


def test_no_table_changes_without_a_new_step():
    """Step 10 is built of the live tables. Before one of those changes, give the step its own copy of that table."""
    assert format_2_sql() == PINNED.read_text(encoding="utf-8")


def test_the_steps_make_the_tables_that_the_code_uses(database):
    migrate(database)
    found = {
        name: (
            {column: nullable for column, (_, nullable) in columns.items()},
            {name: on for name, (on, _) in indexes.items()},
        )
        for name, (columns, indexes) in tables_of(database).items()
    }
    assert found == {
        name: (
            {each.name: each.nullable for each in table.columns},
            {each.name: each.columns.keys() for each in table.indexes},
        )
        for name, table in metadata.tables.items()
    }


def test_the_tables_page_describes_every_column_and_index():
    page = (Path(__file__).parents[3] / "docs" / "tables.md").read_text(encoding="utf-8")
    for table in metadata.tables.values():
        section = page.split(f"# `{table.name}`")[1].split("\n#")[0]
        assert [part.name for part in (*table.columns, *table.indexes) if f"`{part.name}`" not in section] == []


def test_the_default_database_needs_no_set_up(scheduler, clock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TaskManager(scheduler).scheduled(id="job", at=at(1))(noop)
    clock.advance(1)
    with closing(sqlite3.connect(tmp_path / "rearm.db")) as raw:
        assert raw.execute("SELECT version, outcome FROM rearm_schema, rearm_runs").fetchall() == [(2, "succeeded")]


@on("postgres")
def test_postgresql_vacuums_the_queue_early(database):
    migrate(database)
    [(options,)] = query(database, "SELECT reloptions FROM pg_class WHERE relname = 'rearm_queue'")
    assert options == ["fillfactor=85", "autovacuum_vacuum_scale_factor=0.02", "autovacuum_vacuum_threshold=50"]
    assert query(database, "SELECT reloptions FROM pg_class WHERE relname = 'rearm_queue_pkey'") == [
        (["fillfactor=45"],)
    ]


@on("sqlite", "postgres", "mysql")
def test_a_manager_that_is_not_to_migrate_names_the_command_and_the_printed_sql_serves(database, scheduler, tmp_path):
    with pytest.raises(StoredDataError, match="rearm migrate"):
        TaskManager(scheduler, database, migrate=False)
    assert tables_of(database) == {}

    with connect(database) as connection:
        for statement in filter(str.strip, migration_sql(database).split(";\n")):
            connection.exec_driver_sql(statement)
    assert (missing_migrations(database), migration_sql(database)) == ([], "")
    assert tables_of(database) == tables_of_a_new_database(database, tmp_path / "new")
    assert TaskManager(scheduler, database, migrate=False).tasks() == []


@on("sqlite", "postgres", "mysql")
def test_a_first_start_that_was_cut_short_is_completed(database, scheduler):
    migrate(database)
    whole = tables_of(database)
    with connect(database) as connection:
        min(metadata.tables["rearm_runs"].indexes, key=lambda index: index.name).drop(connection)
    for statement in "DROP TABLE rearm_changes", "DELETE FROM rearm_schema", "DELETE FROM rearm_migrations":
        query(database, statement)
    TaskManager(scheduler, database)
    assert (tables_of(database), query(database, "SELECT version FROM rearm_schema")) == (whole, [(2,)])


@on("sqlite", "postgres", "mysql")
def test_a_newer_format_is_refused_untouched_and_stops_a_running_node(database, scheduler, clock):
    manager = TaskManager(scheduler, database)
    manager.handler("work")(noop)
    manager.save(TaskDefinition("job", "work", fixed_rate=1))
    clock.advance(1)
    query(database, "UPDATE rearm_schema SET version = 3")
    before = rows_of(database)
    clock.advance(3)
    for call in (
        lambda: TaskManager(scheduler, database),
        lambda: migrate(database),
        lambda: manager.save(TaskDefinition("new", "work", fixed_rate=1)),
        lambda: manager.delete("job"),
    ):
        with pytest.raises(StoredDataError, match="version 3, from a newer release"):
            call()
    assert (rows_of(database), scheduler.health().ok) == (before, False)


@on("sqlite", "postgres", "mysql")
def test_later_steps_run_in_order_beside_a_node_and_one_that_failed_is_run_again(database, scheduler, clock, add_steps):
    manager = TaskManager(scheduler, database)
    manager.handler("work")(noop)
    manager.save(TaskDefinition("job", "work", fixed_rate=10))
    extra = sa.Table("rearm_extra", sa.MetaData(), sa.Column("id", sa.Integer))
    wider = sa.Table("rearm_runs", sa.MetaData(), sa.Column("cost", sa.Integer), sa.Index("rearm_runs_cost", "cost"))
    troubles = [KeyError("half-way")]

    class Failing(NewTable):
        def is_done(self, inspector, schema):
            if troubles:
                raise troubles.pop()
            return True

    add_steps(("extra", [*create(extra), Failing(extra)]), ("cost", extend(wider, "cost")))
    missing = missing_migrations(database)
    with pytest.raises(KeyError):
        migrate(database)
    assert (missing_migrations(database), "rearm_extra" in tables_of(database)) == (missing, True)
    assert migrate(database) == missing
    columns, indexes = tables_of(database)["rearm_runs"]
    assert ("cost" in columns, "rearm_runs_cost" in indexes) == (True, True)

    add_steps()  # The earlier release goes on, and starts again.
    clock.advance(10)
    assert TaskManager(scheduler, database, migrate=False).count_runs() == 2


@on("postgres")
def test_an_index_of_a_large_table_that_was_left_half_built_is_built_again(database, add_steps):
    migrate(database)
    query(database, "CREATE TABLE rearm_large AS SELECT generate_series(1, 20000) AS id")
    large = sa.Table("rearm_large", sa.MetaData(), sa.Column("id", sa.Integer), sa.Index("rearm_large_id", "id"))
    add_steps(("an index", extend(large)))
    builders = (
        "pg_stat_activity WHERE datname = current_database() "
        "AND query LIKE 'CREATE%INDEX CONCURRENTLY%' AND wait_event = 'virtualxid'"
    )
    half_built = "SELECT indexrelid FROM pg_index WHERE NOT indisvalid"
    engine = sa.create_engine(database, isolation_level="REPEATABLE READ", poolclass=sa.NullPool)
    with ThreadPoolExecutor() as thread, engine.connect() as reader:
        reader.exec_driver_sql("SELECT 1")  # A concurrent build waits for this snapshot before it finishes.
        migration = thread.submit(migrate, database)
        eventually(lambda: query(database, f"SELECT pg_terminate_backend(pid) FROM {builders}"))
        assert isinstance(migration.exception(PATIENCE), DatabaseUnavailableError)
    assert query(database, half_built)
    assert migrate(database)
    assert (query(database, half_built), missing_migrations(database)) == ([], [])
