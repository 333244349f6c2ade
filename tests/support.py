"""What many test files share. The fixtures are in conftest.py."""

import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime, timedelta

START = datetime(2030, 1, 7, tzinfo=UTC)  # a Monday
PATIENCE = 30  # seconds: how long a test waits for something that should happen at once


def at(seconds):
    return START + timedelta(seconds=seconds)


def since_start(instant):
    return (instant - START).total_seconds()


def noop():
    pass


def wait_until(condition, timeout=PATIENCE):
    """Poll for a state that no event announces, and give the condition's value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def run_python(code, *args, **popen):
    """Run code in a fresh interpreter, and give the completed process with its text output."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **popen)
