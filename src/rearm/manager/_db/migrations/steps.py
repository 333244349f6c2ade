"""Every step, in order. Steps 1 to 9 made the tables of format 1, and a new database has no need of them."""

from rearm.manager._alerts import tables as alert_tables
from rearm.manager._db import tables
from rearm.manager._db.migrations.step import Step, Storage, create

# Each claim leaves a dead row in the queue, so PostgreSQL is to vacuum it early, and keep room in its pages. It also
# gives the row's id a second entry in the key's index, whose pages would otherwise all have to split.
_QUEUE_STORAGE = Storage(
    table="fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50",
    key="fillfactor = 45",
)

FORMAT_2 = Step(
    10,
    "format 2",
    [
        *create(tables.schema),
        *create(tables.migrations),
        *create(tables.queue, _QUEUE_STORAGE),
        *create(tables.schedules),
        *create(tables.dependencies),
        *create(tables.runs),
        *create(tables.outputs),
        *create(tables.nodes),
        *create(tables.declarations),
        *create(tables.calendars),
        *create(tables.calendar_uses),
        *create(tables.pools),
        *create(tables.changes),
        *create(alert_tables.troubles),
        *create(alert_tables.raised),
        *create(alert_tables.deliveries),
        *create(alert_tables.targets),
        *create(alert_tables.paces),
    ],
)

STEPS = [FORMAT_2]
