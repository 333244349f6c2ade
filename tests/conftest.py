import os

import pytest
from servers import database, redis_url  # noqa: F401 (fixtures)
from support import START

from rearm import TaskScheduler
from rearm.testing import ManualClock


def pytest_sessionfinish(session):
    """Where every server is meant to be there, a skipped test must not pass for a green one."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("REARM_TEST_NO_SKIPS") and reporter.stats.get("skipped"):
        reporter.write_line("\nREARM_TEST_NO_SKIPS is set, and tests were skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def clock():
    return ManualClock(START)


@pytest.fixture
def records():
    """What the listeners of `scheduler` and `make_scheduler`'s schedulers have heard."""
    return []


@pytest.fixture
def errors():
    """What their error handlers have heard, as (error, task name)."""
    return []


@pytest.fixture
def make_scheduler(records, errors):
    """Makes unstarted schedulers, on real threads unless given a clock, and shuts them down after the test."""
    made = []

    def make(*args, **options):
        defaults = {"zone": "UTC", "error_handler": lambda error, name: errors.append((error, name))}
        made.append(TaskScheduler(*args, **defaults | options))
        made[-1].add_listener(records.append)
        return made[-1]

    yield make
    for scheduler in made:
        scheduler.shutdown(timeout=5, interrupt=True)


@pytest.fixture
def scheduler(make_scheduler, clock):
    """A started scheduler on the manual `clock`."""
    scheduler = make_scheduler(clock=clock)
    scheduler.start()
    return scheduler
