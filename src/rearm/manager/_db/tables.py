"""The tables as this release reads and writes them. `migrations/` makes them, and docs/tables.md describes them."""

from __future__ import annotations

import sqlalchemy as sa

from rearm.manager._db.columns import KEY, LINE, ROW_ID, SERIAL, TEXT, TIME, partial_index, table

metadata = sa.MetaData()

# The conditions of the run log's partial indexes. A query must repeat one to the letter to use its index.
UNUSUAL_OUTCOME = "outcome <> 'succeeded' AND outcome <> 'running'"
ENDED = "outcome <> 'running'"

schema = table(
    metadata,
    "rearm_schema",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("version", sa.Integer, nullable=False),
)

migrations = table(
    metadata,
    "rearm_migrations",
    sa.Column("step", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.String(64), nullable=False),
)

# `_queue/rows.py` says what each column of these two holds.

queue = table(
    metadata,
    "rearm_queue",
    sa.Column("id", ROW_ID, primary_key=True),
    sa.Column("task_id", KEY, nullable=False),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("occurrence", sa.BigInteger, nullable=False),
    sa.Column("state", sa.String(24), nullable=False),
    sa.Column("line", LINE, nullable=False),
    sa.Column("handler", KEY, nullable=False),
    sa.Column("pool", KEY, nullable=False),
    sa.Column("scheduled_at", TIME, nullable=False),
    sa.Column("due", TIME, nullable=False),
    sa.Column("ready_at", TIME, nullable=False),
    sa.Column("params", TEXT),
    sa.Column("options", TEXT),
    sa.Column("meta", TEXT),
    sa.Column("expires_at", TIME),
    sa.Column("key", KEY),
    sa.Column("key_place", TIME),
    sa.Column("shard", sa.Integer),
    sa.Column("shards", sa.Integer),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("losses", sa.Integer),
    sa.Column("postponed_since", TIME),
    sa.Column("checkpoint", TEXT),
    sa.Column("run_id", sa.BigInteger),
    sa.Column("lease_until", TIME),
    sa.Column("interrupted", sa.Boolean, nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("behind", ROW_ID),
    sa.Column("awaited", sa.Boolean, nullable=False),
    sa.Column("search_text", TEXT),
    sa.Index("rearm_queue_line", "state", "line", "due", "occurrence", "shard"),
    partial_index("rearm_queue_key", "key", "key_place", "occurrence", "shard", where="key_place IS NOT NULL"),
    partial_index("rearm_queue_expiry", "expires_at", where="expires_at IS NOT NULL"),
)

schedules = table(
    metadata,
    "rearm_schedules",
    sa.Column("id", KEY, primary_key=True),
    sa.Column("serial", sa.BigInteger, nullable=False),
    sa.Column("definition", TEXT, nullable=False),
    sa.Column("transient", sa.Boolean, nullable=False),
    sa.Column("declared", sa.Boolean, nullable=False),
    sa.Column("follows", KEY),
    sa.Column("next_slot", TIME),
    sa.Column("armed_at", TIME, nullable=False),
    sa.Column("settled", TEXT),
    sa.Column("outdated", sa.Boolean, nullable=False),
    sa.Column("superseded", sa.Boolean, nullable=False),
    sa.Column("has_extras", sa.Boolean, nullable=False),
    sa.Column("last_run_id", sa.BigInteger),
    sa.Column("failed_occurrence", sa.BigInteger),
    sa.Column("stale_at", TIME),
    sa.Column("ended_at", TIME),
    partial_index("rearm_schedules_follows", "follows", where="follows IS NOT NULL"),
    partial_index("rearm_schedules_stale", "stale_at", where="stale_at IS NOT NULL"),
    partial_index("rearm_schedules_ended", "ended_at", where="ended_at IS NOT NULL"),
)

# A row for each job that another still waits for. The numbers are the two jobs' occurrences.
dependencies = table(
    metadata,
    "rearm_dependencies",
    sa.Column("parent_id", KEY, primary_key=True),
    sa.Column("child_id", KEY, primary_key=True),
    sa.Column("child_occurrence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Index("rearm_dependencies_child", "child_id", "child_occurrence", "parent_id"),
)

# An id is a fencing token, so SQLite must never give one out again.
runs = table(
    metadata,
    "rearm_runs",
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("task_id", KEY, nullable=False),
    sa.Column("scheduled_at", TIME, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("started_at", TIME),
    sa.Column("completed_at", TIME),
    sa.Column("logged_at", TIME, nullable=False),
    sa.Column("outcome", sa.String(16), nullable=False),
    sa.Column("passed_over", sa.Boolean, nullable=False),
    sa.Column("error", TEXT),
    sa.Column("node", sa.String(190), nullable=False),
    sa.Column("zone", sa.String(64)),
    sa.Column("final", sa.Boolean),
    sa.Column("handler", KEY),
    sa.Column("params", TEXT),
    sa.Column("occurrence", sa.BigInteger),
    sa.Column("shard", sa.Integer),
    sa.Column("shards", sa.Integer),
    sa.Column("pool", KEY),
    sa.Column("meta", TEXT),
    sa.Column("error_class", KEY),
    sa.Column("result", TEXT),
    sa.Column("lease_until", TIME),  # The lease is renewed here while an editor has the queue's row locked.
    sa.Index("rearm_runs_task", "task_id", "id"),
    partial_index("rearm_runs_outcomes", "outcome", "id", where=UNUSUAL_OUTCOME),
    partial_index("rearm_runs_unusual", "task_id", "outcome", "id", where=UNUSUAL_OUTCOME),
    partial_index("rearm_runs_handler", "handler", "id", where=ENDED),
    partial_index("rearm_runs_node", "node", "id", where=ENDED),
    sqlite_autoincrement=True,
)

outputs = table(
    metadata,
    "rearm_run_outputs",
    sa.Column("run_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("complete", sa.Boolean, primary_key=True),
    sa.Column("head", TEXT),
    sa.Column("tail", TEXT),
    sa.Column("progress", TEXT),
)

nodes = table(
    metadata,
    "rearm_nodes",
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("name", sa.String(190), nullable=False),
    sa.Column("version", sa.String(64), nullable=False),
    sa.Column("started_at", TIME, nullable=False),
    sa.Column("seen_at", TIME, nullable=False),
    sa.Column("alive_until", TIME, nullable=False),
    sa.Column("abilities", TEXT, nullable=False),
    sa.Column("alerted", sa.Boolean),
)

# It outlives a deleted task, or the next start would declare that again.
declarations = table(
    metadata,
    "rearm_declarations",
    sa.Column("task_id", KEY, primary_key=True),
    sa.Column("document", TEXT, nullable=False),
    sa.Column("digests", TEXT, nullable=False),
)

calendars = table(
    metadata,
    "rearm_calendars",
    sa.Column("name", KEY, primary_key=True),
    sa.Column("definition", TEXT, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
)

calendar_uses = table(
    metadata,
    "rearm_calendar_uses",
    sa.Column("task_id", KEY, primary_key=True),
    sa.Column("name", KEY, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Index("rearm_calendar_uses_name", "name", "revision"),
)

pools = table(
    metadata,
    "rearm_pools",
    sa.Column("name", KEY, primary_key=True),
    sa.Column("most_runs", sa.Integer),
    sa.Column("released_at", TIME, nullable=False),
    sa.Column("most_starts", sa.Integer),
    sa.Column("per", sa.BigInteger),
    sa.Column("recent_starts", TEXT),
)

changes = table(
    metadata,
    "rearm_changes",
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("logged_at", TIME, nullable=False),
    sa.Column("task_id", KEY),
    sa.Column("action", sa.String(32), nullable=False),
    sa.Column("actor", TEXT, nullable=False),
    sa.Column("note", TEXT, nullable=False),
    sa.Column("old_value", TEXT),
    sa.Column("new_value", TEXT),
    sa.Column("detail", TEXT),
    sa.Index("rearm_changes_task", "task_id", "id"),
)
