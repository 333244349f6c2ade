"""Pools other than threads. Needs the `process` extra."""

from rearm._engine.options import parse_size
from rearm._pools.processes import ProcessRunner
from rearm._pools.remote import Runner, RunnerSource

__all__ = ["ProcessPool"]


class ProcessPool(RunnerSource):
    """Up to `size` worker processes, for `TaskScheduler(pools=...)`. A timeout or an interruption kills the run's own.

    Workers are spawned when first needed, and end with the scheduler.
    """

    def __init__(self, size: int) -> None:
        self._size = parse_size(size, "size")

    def _runner(self) -> Runner:
        return ProcessRunner(self._size)

    def __repr__(self) -> str:
        return f"ProcessPool({self._size})"
