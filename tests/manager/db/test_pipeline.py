"""PostgreSQL's statements that are sent without waiting, and the connection that is kept at hand."""

import psycopg
import pytest
import sqlalchemy as sa
from node_processes import eventually
from support import wait_until

from rearm import current_run
from rearm.manager import TaskManager
from rearm.manager._db.dialects.pipeline import Pipeline

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def connect(database, kind=psycopg.Connection, **options):
    return kind.connect(sa.make_url(database).set(drivername="postgresql").render_as_string(False), **options)


@pytest.fixture
def other(database):
    with connect(database, autocommit=True) as connection:
        connection.execute("CREATE TABLE notes (id int PRIMARY KEY, text text)")
        yield connection


@pytest.fixture
def pipeline(database, other):
    with connect(database, Pipeline, prepare_threshold=None) as connection:
        yield connection


def add(pipeline, id, text=""):
    pipeline.send("INSERT INTO notes VALUES ($1, $2)", [id, text])


def fetch(pipeline, sql):
    rows = []
    pipeline.send(sql, [], rows=rows)
    pipeline.receive()
    return rows


def ids(connection):
    return [id for (id,) in connection.execute("SELECT id FROM notes ORDER BY id")]


def test_what_is_sent_is_one_transaction_that_other_statements_see(pipeline, other):
    add(pipeline, 1)
    assert (ids(pipeline), ids(other)) == ([1], [])
    add(pipeline, 2)
    pipeline.commit()
    add(pipeline, 3)
    pipeline.rollback()
    assert ids(other) == [1, 2]


@pytest.mark.parametrize("next_use", [Pipeline.commit, Pipeline.receive, ids])
def test_an_error_comes_from_the_next_use_and_nothing_is_committed(pipeline, other, next_use):
    for id in 1, 1, 2:
        add(pipeline, id)
    with pytest.raises(psycopg.errors.UniqueViolation):
        next_use(pipeline)
    pipeline.rollback()
    add(pipeline, 3)
    pipeline.commit()
    assert ids(other) == [3]


def test_a_statement_that_could_not_be_prepared_is_prepared_again(pipeline, other):
    pipeline.send("SELECT id FROM later", [])
    add(pipeline, 1)
    pipeline.rollback()
    other.execute("CREATE TABLE later AS SELECT 7 AS id")
    add(pipeline, 1)
    assert fetch(pipeline, "SELECT id FROM later") == [(7,)]


def test_prepared_statements_outlast_a_rollback_and_do_not_pile_up(pipeline):
    for number in range(450):
        assert fetch(pipeline, f"SELECT {number}") == [(number,)]
        pipeline.rollback()
    assert pipeline.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (50,)


def test_values_larger_than_a_sockets_buffer_arrive_whole(pipeline):
    text = "é🙂" * 2_000_000
    add(pipeline, 1, text)
    add(pipeline, 2, text)
    assert fetch(pipeline, "SELECT text FROM notes") == [(text,), (text,)]


def test_a_process_that_freezes_after_sending_loses_its_locks(pipeline, other):
    pipeline.execute("SET idle_in_transaction_session_timeout = '100ms'")
    pipeline.commit()
    add(pipeline, 1, "frozen")
    wait_until(
        lambda: not other.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [pipeline.info.backend_pid]).rowcount
    )
    with pytest.raises(psycopg.Error):
        pipeline.commit()
    assert pipeline.closed and ids(other) == []


def test_a_call_after_the_server_has_ended_the_last_ones_connection_gets_a_new_one(database, make_scheduler, other):
    manager = TaskManager(make_scheduler(), database)
    manager.handler("body")(lambda: None)
    manager.schedule("body")
    manager.schedule("body")
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    other.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")
    other.execute("SELECT pg_sleep(0.06)")  # A connection that was in use a moment ago is not checked.
    manager.schedule("body")
    assert manager.count_tasks() == 3


@pytest.fixture
def node(database, threaded_node):
    node = threaded_node(database, start=False, lease="3s", poll_interval="50ms")
    node.ran = []
    node.manager.handler("note")(lambda: node.ran.append(current_run().name))
    return node


def test_a_write_that_is_refused_at_the_commit_stops_no_other_job(node, other):
    other.execute("ALTER TABLE rearm_queue ADD CHECK (id <> 'refused' OR lease_until IS NULL)")
    for id in "refused", "sound":
        node.manager.schedule("note", id=id)
    node.scheduler.start()
    eventually(lambda: node.outcomes("sound") == ["succeeded"])
    assert node.ran == ["sound"]


def test_a_run_log_that_does_not_own_its_sequence_still_gives_tokens(node, other):
    other.execute("ALTER SEQUENCE rearm_runs_id_seq OWNED BY NONE")
    node.manager.schedule_many("note", [{}] * 4)
    node.scheduler.start()
    eventually(lambda: node.outcomes() == ["succeeded"] * 4)


def test_a_claim_whose_write_waits_for_the_table_is_not_committed_after_the_node_has_given_up(node, other):
    node.manager.schedule("note", id="job", recover=False)
    waiters = "SELECT pid FROM pg_locks WHERE relation = 'rearm_queue'::regclass AND NOT granted"
    with other.transaction():
        other.execute("LOCK TABLE rearm_queue IN SHARE MODE")  # This is the lock that building an index takes.
        node.scheduler.start()
        first = wait_until(lambda: other.execute(waiters).fetchone())
        wait_until(lambda: first not in other.execute(waiters).fetchall())
    eventually(lambda: node.outcomes("job") == ["succeeded"])
    assert node.ran == ["job"]


def test_a_result_is_kept_while_its_row_can_be_neither_removed_nor_set_aside(node, other):
    other.execute("CREATE SEQUENCE refusals")
    other.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM nextval('refusals'); RAISE 'no'; END $$"
    )
    other.execute(
        "CREATE TRIGGER refusing BEFORE UPDATE OR DELETE ON rearm_queue FOR EACH ROW "
        "WHEN (old.state = 'running') EXECUTE FUNCTION refuse()"
    )
    node.manager.schedule("note", id="job")
    node.scheduler.start()
    wait_until(lambda: other.execute("SELECT last_value > 3 FROM refusals").fetchone()[0])
    other.execute("DROP TRIGGER refusing ON rearm_queue")
    eventually(lambda: node.outcomes("job") == ["succeeded"])
    assert node.ran == ["job"]


def test_a_caller_whose_connection_is_lost_amid_a_batch_gets_the_drivers_error(node, other, database):
    with pytest.raises(sa.exc.OperationalError), sa.create_engine(database, poolclass=sa.NullPool).begin() as callers:
        pid = callers.scalar(sa.text("SELECT pg_backend_pid()"))

        def params():
            yield {}
            other.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])

        node.manager.schedule_many("note", params(), connection=callers)
