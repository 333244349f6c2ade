"""A claimed attempt of a stored task, on the same path as every other run."""

from __future__ import annotations

from functools import cached_property
from logging import LogRecord
from typing import Any, Protocol

from pydantic_core import from_json

from rearm._engine.attempt import Attempt
from rearm._engine.core import Engine
from rearm._engine.options import Policy
from rearm._errors import RunInterrupted, RunLost
from rearm._log import error_name
from rearm._run import Outcome, Progress, RunRecord
from rearm._triggers.once import OFF
from rearm.manager._db.database import Database
from rearm.manager._definitions import CheckedDefinition, Handler, json_text, mask_text
from rearm.manager._errors import StoredDataError
from rearm.manager._node.live_outputs import LiveOutputs
from rearm.manager._node.output_buffer import OutputBuffer
from rearm.manager._queue import leases
from rearm.manager._queue.claims import Claim
from rearm.manager._queue.outputs import CompleteOutput
from rearm.manager._queue.records import End, shown_zone

# Python 3.11 is slow to find an enum's members, and every run is compared with these.
_INTERRUPTED, _LOST, _TIMED_OUT = Outcome.INTERRUPTED, Outcome.LOST, Outcome.TIMED_OUT
_UNFINISHED = _INTERRUPTED, Outcome.MISSED, _LOST


class Owner(Protocol):
    """The node that holds the run's lease."""

    engine: Engine
    outputs: LiveOutputs
    database: Database  # The one for checkpoints.

    @property
    def name(self) -> str: ...
    def timed_out(self, run: StoredRun, end: End) -> None: ...
    def ended(self, run: StoredRun, end: End) -> None: ...


class StoredRun(Attempt):
    lease_lost = False
    abandoned = False  # A shutdown would not wait for it.
    is_taken = False  # It has left its pool's line.
    rank = 0  # Its place in that line, if it was claimed ahead.
    was_told = False  # Its timeout has raised an alert.
    output: CompleteOutput | None = None
    _buffer: OutputBuffer | None = None  # Most runs log nothing, and never get one.
    _result: str | None = None
    _duration = 0
    _is_over = False

    def __init__(
        self, owner: Owner, claim: Claim, handler: Handler, policy: Policy, offsets: tuple[int, int], safe_until: int
    ) -> None:
        """An offset makes elapsed time into the database's, so that this node's own wall clock plays no part."""
        row, options = claim.row, claim.options
        self._owner, self.engine, self.claim = owner, owner.engine, claim
        self.offset, self.highest_offset = offsets
        self.safe_until = safe_until  # The elapsed time until which the lease cannot have run out.
        self._handler, self.body, self.policy = handler, handler.fn, policy
        self.rule = options.rule if isinstance(options, CheckedDefinition) else OFF
        self._name, self._scheduled, self._zone = row.task_id, row.scheduled_at, shown_zone(options)
        self._attempt, self._token = row.attempt, claim.run_id
        self.failures, self.checkpoint_text = row.failures, row.checkpoint

    # What the body sees.

    @property
    def handler(self) -> str:
        return self._handler.name

    @property
    def params(self) -> dict[str, Any]:
        params: dict[str, Any] = from_json(self.claim.params)
        return params

    @cached_property
    def meta(self) -> dict[str, Any]:
        meta: dict[str, Any] = from_json(self.claim.row.meta or "{}")
        return meta

    @property
    def shard(self) -> int:
        return self.claim.row.shard or 0

    @property
    def shards(self) -> int:
        return self.claim.row.shards or 1

    def store_checkpoint(self, text: str) -> None:
        if self.lease_lost or self._is_over or not leases.write_checkpoint(self._owner.database, self.claim, text):
            with self.engine.lock:
                self.lose()
            raise RunInterrupted(f"the run of {self._name!r} no longer has its lease, so its checkpoint was refused")

    def store_log(self, record: LogRecord) -> None:
        (self._buffer or self._open_output()).add_line(self.engine.time.elapsed() + self.offset, record)

    def store_progress(self, progress: Progress) -> None:
        (self._buffer or self._open_output()).set_progress(progress)

    def _open_output(self) -> OutputBuffer:
        outputs, storable = self._owner.outputs, self._owner.database.storable
        self._buffer = outputs.open(self.claim.run_id, lambda text: storable(self._without_secrets(text)))
        if self._is_over:  # The caller is a thread that the body left behind, and nobody else would close it.
            outputs.close(self.claim.run_id)
        return self._buffer

    def _without_secrets(self, text: str) -> str:
        try:
            params = self.params
        except ValueError:  # The run fails of these damaged parameters, and its error must still be logged.
            params = {}
        return mask_text(text, params, self.claim.options.secrets | self._handler.secrets)

    # The run's path.

    def take(self) -> StoredRun:
        self.is_taken = True
        self.engine.active.add(self)
        return self

    def admit(self) -> bool:
        # Binding evaluates the user's annotations, so it is not left to the claim loop.
        try:
            self.body = self._handler.bind(self.claim.params)
        except (ValueError, TypeError) as error:
            self.outcome, self.error = Outcome.FAILED, StoredDataError(f"{self._name!r} has damaged params: {error}")
            return False
        if self.abandoned:
            self.outcome = Outcome.MISSED
        elif self.lease_lost or self.engine.time.elapsed() >= self.safe_until:  # The process may have been frozen.
            self.outcome, self.lease_lost = _LOST, True
        return self.outcome is None

    def lose(self) -> None:
        """Another node may take the task from now on. The engine's lock is held."""
        self.lease_lost = True
        self.interrupt()

    def interrupt(self) -> None:
        """Only an operator rules out a retry. A shutdown or a lost lease leaves the occurrence its attempts."""
        self.final |= not (self.abandoned or self.lease_lost)
        self._signal()

    def node(self) -> str:
        return self._owner.name

    def group(self) -> str:
        return self._handler.name

    def accept_result(self, value: object) -> None:
        if self.claim.options.keep_result:
            self._result = json_text(value, "result")

    def recovery_follows(self) -> bool:
        return self.claim.options.recover

    def retry_follows(self) -> bool:
        return super().retry_follows() or (self._is_cut_short() and (self.recovery_follows() or self.started is None))

    def wind_up(self) -> None:
        if self.started is not None:
            self._duration = self.engine.time.elapsed() + self.offset - self.started
        self.offset = self.highest_offset  # Delays count from the run's end, which must therefore not be put early.

    def record(self) -> RunRecord:
        if self._record is None:
            record = super().record()
            self._record = record._replace(
                id=self.claim.run_id, error=record.error and self._without_secrets(record.error)
            )
        return self._record

    def report(self) -> None:
        outcome = self.outcome
        if outcome is _TIMED_OUT:
            self._owner.timed_out(self, self._end(self.engine.time.elapsed()))
        if outcome is not _LOST:  # That is announced by whichever node logs it.
            super().report()
        if outcome is _INTERRUPTED and self._is_cut_short() and not (self.lease_lost or self.retry_follows()):
            self.engine.report(self.error or self._cut_by_shutdown(), self._name)

    def hand_back(self) -> None:
        end = self._end(self.ended)
        self._is_over, self.body = True, self._handler.fn  # What was bound to the body need not wait for the write.
        if self._buffer is not None:
            self.output = self._owner.outputs.close(self.claim.run_id)
        self._owner.ended(self, end)

    def _is_cut_short(self) -> bool:
        return (self.lease_lost or self.abandoned or self.stopped_early) and self.outcome in _UNFINISHED

    def _cut_by_shutdown(self) -> RunInterrupted:
        return RunInterrupted(f"a shutdown cut the run of {self._name!r} short, and it has recover=False")

    def _end(self, ended: int) -> End:
        """Formatting an error is user code, so this is not left to the claim loop."""
        assert self.outcome is not None
        outcome, cut_short = self.outcome, self._is_cut_short()
        error_class = error = None
        if cut_short and self.lease_lost:
            outcome, error_class, error = _LOST, RunLost.__name__, leases.lease_ran_out(self.node())
        elif self.error is not None:
            error_class, error = error_name(self.error), self.record().error
        if outcome is _INTERRUPTED:
            error_class = RunInterrupted.__name__
        return End(
            outcome,
            ended + self.offset,
            error_class,
            error,
            self.retry_in,
            cut_short,
            self.started,
            self.completed,
            self._result,
            self._duration,
        )
