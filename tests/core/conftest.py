from contextlib import contextmanager

import pytest
from support import since_start

from rearm import SchedulerError, current_run


@pytest.fixture
def probe(clock):
    """Makes bodies that note when they ran and for which slot, in seconds since START, and return their run count.

    Each run `takes` that long. The first also calls `during`, halfway through.
    """

    def make(takes=0, during=None):
        def body():
            body.starts.append(since_start(clock.now()))
            body.slots.append(since_start(current_run().scheduled_time))
            clock.stall(takes / 2)
            if during is not None and len(body.starts) == 1:
                body.seen = during()
            clock.stall(takes / 2)
            return len(body.starts)

        body.starts, body.slots = [], []
        return body

    return make


@pytest.fixture
def missed(records):
    """Gives the slots of the `missed` records so far."""
    return lambda: [since_start(record.scheduled_time) for record in records if record.outcome == "missed"]


@pytest.fixture
def refused(scheduler):
    """Expects a ValueError of ours that matches `cause`, and no change to `scheduler`'s tasks."""

    def snapshot():
        return [(task, task.state, task.trigger, task.next_run_time) for task in scheduler.tasks()]

    @contextmanager
    def expect(cause):
        before = snapshot()
        with pytest.raises(ValueError, match=cause) as caught:
            yield caught
        assert isinstance(caught.value, SchedulerError)
        assert snapshot() == before

    return expect
