"""Tasks as data: edited at run time, kept in a database, and run once across processes. Needs the `sql` extra."""

from importlib.util import find_spec

from rearm._errors import missing_extra

if find_spec("sqlalchemy") is None:
    raise missing_extra("rearm.manager", "sql")

from rearm.manager._definition import StoredTask, TaskDefinition
from rearm.manager._errors import ConflictError, DatabaseUnavailableError, StoredDataError
from rearm.manager._manager import TaskManager

__all__ = [
    "ConflictError",
    "DatabaseUnavailableError",
    "StoredDataError",
    "StoredTask",
    "TaskDefinition",
    "TaskManager",
]
