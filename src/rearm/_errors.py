"""The errors that rearm raises."""


class SchedulerError(Exception):
    """The base of every error that rearm raises."""


class InvalidInputError(SchedulerError, ValueError):
    """Bad input. The call that brought it changed nothing. `field` names the argument at fault, if one is."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class InvalidCallError(InvalidInputError, TypeError):
    """Bad input that Python's own functions would call a TypeError."""


class StateError(SchedulerError, RuntimeError):
    """The call makes no sense now: the task has ended, or the scheduler is shut down."""


class TaskNotFoundError(SchedulerError, KeyError):
    """No task has that name or id."""

    __str__ = Exception.__str__  # KeyError would quote the message


class RunInterrupted(SchedulerError):
    """Raised in a body by `Run.check` and `Run.sleep` once the run has been asked to stop."""


class RunTimedOut(SchedulerError, TimeoutError):
    """What the error handler and `result()` get when a run passes its `timeout`."""


class MissingExtraError(SchedulerError, ImportError):
    """An optional dependency is not installed."""


def missing_extra(feature: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f"{feature} needs the '{extra}' extra: pip install 'rearm[{extra}]'")


def show(value: object) -> str:
    """Quote a user's value for a message: on one line, and never long."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
