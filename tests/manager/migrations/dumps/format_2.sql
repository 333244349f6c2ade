CREATE TABLE rearm_schema (
  id INTEGER NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (id)
);
CREATE TABLE rearm_migrations (
  step INTEGER NOT NULL,
  name VARCHAR(64) NOT NULL,
  PRIMARY KEY (step)
);
CREATE TABLE rearm_queue (
  id VARCHAR(250) COLLATE "C" NOT NULL,
  task_id VARCHAR(190) COLLATE "C" NOT NULL,
  kind VARCHAR(16) NOT NULL,
  occurrence BIGINT NOT NULL,
  state VARCHAR(24) NOT NULL,
  line VARCHAR(600) COLLATE "C" NOT NULL,
  handler VARCHAR(190) COLLATE "C" NOT NULL,
  pool VARCHAR(190) COLLATE "C" NOT NULL,
  scheduled_at BIGINT NOT NULL,
  due BIGINT NOT NULL,
  ready_at BIGINT NOT NULL,
  params TEXT,
  options TEXT,
  meta TEXT,
  expires_at BIGINT,
  key VARCHAR(190) COLLATE "C",
  key_place BIGINT,
  shard INTEGER,
  shards INTEGER,
  attempt INTEGER NOT NULL,
  failures INTEGER NOT NULL,
  losses INTEGER,
  postponed_since BIGINT,
  checkpoint TEXT,
  run_id BIGINT,
  lease_until BIGINT,
  interrupted BOOLEAN NOT NULL,
  enabled BOOLEAN NOT NULL,
  revision BIGINT NOT NULL,
  behind VARCHAR(250) COLLATE "C",
  awaited BOOLEAN NOT NULL,
  search_text TEXT,
  PRIMARY KEY (id) WITH (fillfactor = 45)
) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50);
CREATE INDEX rearm_queue_expiry ON rearm_queue (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX rearm_queue_key ON rearm_queue (key, key_place, occurrence, shard) WHERE key_place IS NOT NULL;
CREATE INDEX rearm_queue_line ON rearm_queue (state, line, due, occurrence, shard);
CREATE TABLE rearm_schedules (
  id VARCHAR(190) COLLATE "C" NOT NULL,
  serial BIGINT NOT NULL,
  definition TEXT NOT NULL,
  transient BOOLEAN NOT NULL,
  declared BOOLEAN NOT NULL,
  follows VARCHAR(190) COLLATE "C",
  next_slot BIGINT,
  armed_at BIGINT NOT NULL,
  settled TEXT,
  outdated BOOLEAN NOT NULL,
  superseded BOOLEAN NOT NULL,
  has_extras BOOLEAN NOT NULL,
  last_run_id BIGINT,
  failed_occurrence BIGINT,
  stale_at BIGINT,
  ended_at BIGINT,
  PRIMARY KEY (id)
);
CREATE INDEX rearm_schedules_ended ON rearm_schedules (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX rearm_schedules_follows ON rearm_schedules (follows) WHERE follows IS NOT NULL;
CREATE INDEX rearm_schedules_stale ON rearm_schedules (stale_at) WHERE stale_at IS NOT NULL;
CREATE TABLE rearm_dependencies (
  parent_id VARCHAR(190) COLLATE "C" NOT NULL,
  child_id VARCHAR(190) COLLATE "C" NOT NULL,
  child_occurrence BIGINT NOT NULL,
  PRIMARY KEY (parent_id, child_id, child_occurrence)
);
CREATE INDEX rearm_dependencies_child ON rearm_dependencies (child_id, child_occurrence, parent_id);
CREATE TABLE rearm_runs (
  id BIGSERIAL NOT NULL,
  task_id VARCHAR(190) COLLATE "C" NOT NULL,
  scheduled_at BIGINT NOT NULL,
  attempt INTEGER NOT NULL,
  started_at BIGINT,
  completed_at BIGINT,
  logged_at BIGINT NOT NULL,
  outcome VARCHAR(16) NOT NULL,
  passed_over BOOLEAN NOT NULL,
  error TEXT,
  node VARCHAR(190) NOT NULL,
  zone VARCHAR(64),
  final BOOLEAN,
  handler VARCHAR(190) COLLATE "C",
  params TEXT,
  occurrence BIGINT,
  shard INTEGER,
  shards INTEGER,
  pool VARCHAR(190) COLLATE "C",
  meta TEXT,
  error_class VARCHAR(190) COLLATE "C",
  result TEXT,
  lease_until BIGINT,
  PRIMARY KEY (id)
);
CREATE INDEX rearm_runs_handler ON rearm_runs (handler, id) WHERE outcome <> 'running';
CREATE INDEX rearm_runs_node ON rearm_runs (node, id) WHERE outcome <> 'running';
CREATE INDEX rearm_runs_outcomes ON rearm_runs (outcome, id) WHERE outcome <> 'succeeded' AND outcome <> 'running';
CREATE INDEX rearm_runs_task ON rearm_runs (task_id, id);
CREATE INDEX rearm_runs_unusual ON rearm_runs (task_id, outcome, id) WHERE outcome <> 'succeeded' AND outcome <> 'running';
CREATE TABLE rearm_run_outputs (
  run_id BIGINT NOT NULL,
  complete BOOLEAN NOT NULL,
  head TEXT,
  tail TEXT,
  progress TEXT,
  PRIMARY KEY (run_id, complete)
);
CREATE TABLE rearm_nodes (
  id VARCHAR(32) NOT NULL,
  name VARCHAR(190) NOT NULL,
  version VARCHAR(64) NOT NULL,
  started_at BIGINT NOT NULL,
  seen_at BIGINT NOT NULL,
  alive_until BIGINT NOT NULL,
  abilities TEXT NOT NULL,
  alerted BOOLEAN,
  PRIMARY KEY (id)
);
CREATE TABLE rearm_declarations (
  task_id VARCHAR(190) COLLATE "C" NOT NULL,
  document TEXT NOT NULL,
  digests TEXT NOT NULL,
  PRIMARY KEY (task_id)
);
CREATE TABLE rearm_calendars (
  name VARCHAR(190) COLLATE "C" NOT NULL,
  definition TEXT NOT NULL,
  revision BIGINT NOT NULL,
  PRIMARY KEY (name)
);
CREATE TABLE rearm_calendar_uses (
  task_id VARCHAR(190) COLLATE "C" NOT NULL,
  name VARCHAR(190) COLLATE "C" NOT NULL,
  revision BIGINT NOT NULL,
  PRIMARY KEY (task_id, name)
);
CREATE INDEX rearm_calendar_uses_name ON rearm_calendar_uses (name, revision);
CREATE TABLE rearm_pools (
  name VARCHAR(190) COLLATE "C" NOT NULL,
  most_runs INTEGER,
  released_at BIGINT NOT NULL,
  most_starts INTEGER,
  per BIGINT,
  recent_starts TEXT,
  PRIMARY KEY (name)
);
CREATE TABLE rearm_changes (
  id BIGSERIAL NOT NULL,
  logged_at BIGINT NOT NULL,
  task_id VARCHAR(190) COLLATE "C",
  action VARCHAR(32) NOT NULL,
  actor TEXT NOT NULL,
  note TEXT NOT NULL,
  old_value TEXT,
  new_value TEXT,
  detail TEXT,
  PRIMARY KEY (id)
);
CREATE INDEX rearm_changes_task ON rearm_changes (task_id, id);
CREATE TABLE rearm_troubles (
  subject VARCHAR(190) COLLATE "C" NOT NULL,
  kind VARCHAR(16) NOT NULL,
  handler VARCHAR(190) COLLATE "C" NOT NULL,
  serial BIGINT NOT NULL,
  is_job BOOLEAN NOT NULL,
  began_at BIGINT NOT NULL,
  times INTEGER NOT NULL,
  detail TEXT NOT NULL,
  told_at BIGINT,
  well_since BIGINT,
  recovered_at BIGINT,
  PRIMARY KEY (subject, kind)
);
CREATE INDEX rearm_troubles_told ON rearm_troubles (kind, handler, told_at);
CREATE INDEX rearm_troubles_well ON rearm_troubles (well_since) WHERE well_since IS NOT NULL;
CREATE TABLE rearm_raised_alerts (
  id BIGSERIAL NOT NULL,
  raised_at BIGINT NOT NULL,
  kind VARCHAR(16) NOT NULL,
  handler VARCHAR(190) COLLATE "C" NOT NULL,
  task_id VARCHAR(190) COLLATE "C",
  detail TEXT NOT NULL,
  routed BOOLEAN NOT NULL,
  PRIMARY KEY (id)
);
CREATE INDEX rearm_raised_alerts_routed ON rearm_raised_alerts (routed, id);
CREATE TABLE rearm_alert_deliveries (
  target VARCHAR(190) COLLATE "C" NOT NULL,
  kind VARCHAR(16) NOT NULL,
  handler VARCHAR(190) COLLATE "C" NOT NULL,
  alert_id BIGINT NOT NULL,
  raised_at BIGINT NOT NULL,
  task_id VARCHAR(190) COLLATE "C",
  detail TEXT NOT NULL,
  PRIMARY KEY (target, kind, handler, alert_id)
);
CREATE TABLE rearm_alert_targets (
  name VARCHAR(190) COLLATE "C" NOT NULL,
  route TEXT NOT NULL,
  node VARCHAR(32) NOT NULL,
  sending BOOLEAN NOT NULL,
  not_before BIGINT NOT NULL,
  trying_since BIGINT,
  error TEXT,
  orphaned_at BIGINT,
  PRIMARY KEY (name)
);
CREATE TABLE rearm_alert_paces (
  target VARCHAR(190) COLLATE "C" NOT NULL,
  kind VARCHAR(16) NOT NULL,
  handler VARCHAR(190) COLLATE "C" NOT NULL,
  not_before BIGINT NOT NULL,
  burst_began_at BIGINT NOT NULL,
  reminded_at BIGINT NOT NULL,
  PRIMARY KEY (target, kind, handler)
);
