"""Known answers. cron-cases.jsonl was made from Spring's and cronsim's output, checked by brute force."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from rearm._cron import parse
from rearm._errors import InvalidInputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
CASES = [json.loads(line) for line in Path(__file__).with_name("cron-cases.jsonl").read_text("utf-8").splitlines()]


def micros(text):
    return (datetime.fromisoformat(text) - EPOCH) // MICROSECOND


def upcoming(expression, after, count, zone="UTC"):
    cron, instant, found = parse(expression), micros(after), []
    for _ in range(count):
        instant = cron.next_after(instant, ZoneInfo(zone))
        found.append((EPOCH + instant * MICROSECOND).astimezone(ZoneInfo(zone)).isoformat())
    return found


@pytest.mark.parametrize("case", [case for case in CASES if case.get("next")], ids=lambda case: case["expr"])
def test_recorded_case_gives_its_times(case):
    assert upcoming(case["expr"], case["after"], len(case["next"]), case["zone"]) == case["next"]


@pytest.mark.parametrize("case", [case for case in CASES if not case.get("next")], ids=lambda case: case["expr"])
def test_recorded_bad_case_is_refused(case):
    with pytest.raises(InvalidInputError):
        parse(case["expr"])
