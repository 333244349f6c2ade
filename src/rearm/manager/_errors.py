"""The errors that only stored tasks raise."""

from rearm._errors import SchedulerError


class ConflictError(SchedulerError):
    """`if_revision` is not the task's revision: somebody else has changed it."""


class DatabaseUnavailableError(SchedulerError):
    """The database cannot be reached, or is locked. The call may be repeated."""


class StoredDataError(SchedulerError):
    """What is in the database cannot be read: a damaged row, or tables from a newer release."""
