"""Known answers. cron-cases.jsonl was made from Spring's and cronsim's output, checked by brute force."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from freezegun import freeze_time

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


@pytest.mark.parametrize(
    ("expression", "after", "dates"),
    [
        ("0 0 * * 0", "2025-01-01", "2025-01-05 2025-01-12 2025-01-19"),
        ("0 15 10 ? * MON#1", "2025-01-01", "2025-01-06 2025-02-03 2025-03-03"),
        ("0 0 0 29 2 MON", "2045-01-01", "2072-02-29 2112-02-29"),  # 2100 is no leap year
        ("0 0 0 ? 2 MON#5", "2045-01-01", "2072-02-29 2112-02-29"),
        ("0 0 0 1W * ?", "2025-01-15", "2025-02-03 2025-03-03 2025-04-01"),  # two Saturdays
        ("0 0 0 31W * ?", "2025-04-01", "2025-05-30 2025-07-31 2025-08-29 2025-10-31"),  # Saturday, Thursday, Sunday
        ("0 0 0 31W * ?", "2027-04-01", "2027-05-31"),  # Friday 30 April is not next to a 31st
        ("0 0 0 29W 2 ?", "2029-01-01", "2032-02-27 2036-02-29"),
        ("0 0 0 LW * ?", "2025-05-01", "2025-05-30 2025-06-30 2025-07-31 2025-08-29"),
        ("0 0 0 L-30 * ?", "2025-01-15", "2025-03-01 2025-05-01"),
        ("0 0 0 L-28 2 ?", "2025-01-01", "2028-02-01 2032-02-01"),
        ("0 0 0 2,L-1,15W,L * ?", "2025-02-01", "2025-02-02 2025-02-14 2025-02-27 2025-02-28"),
        ("0 0 0 ? * MON#2,FRIL,7L", "2025-02-01", "2025-02-10 2025-02-23 2025-02-28"),
        ("0 0 30 2 MON", "2025-01-01", "2025-02-03 2025-02-10"),
        ("0 0 L * MON#1", "2025-01-01", "2025-01-06 2025-01-31 2025-02-03"),
    ],
)
def test_day_terms_pick_their_dates(expression, after, dates):
    found = upcoming(expression, f"{after}T00:00Z", len(dates.split()))
    assert [time[:10] for time in found] == dates.split()


def test_leap_day_asked_at_its_own_time_waits_four_years():
    assert upcoming("0 9 29 2 *", "2016-02-29T09:00Z", 1) == ["2020-02-29T09:00:00+00:00"]


def test_daily_time_holds_over_the_night_that_clocks_go_forward():
    assert upcoming("0 0 9 * * *", "2021-03-27T09:00+01:00", 1, "Europe/Amsterdam") == ["2021-03-28T09:00:00+02:00"]


def test_times_in_a_gap_run_once_as_it_ends():
    assert upcoming("0 0,30 2,3 * * *", "2025-03-30T01:59:59.999999+01:00", 2, "Europe/Berlin") == [
        "2025-03-30T03:00:00+02:00",
        "2025-03-30T03:30:00+02:00",
    ]


def test_skipped_day_runs_as_the_next_begins():
    assert upcoming("0 9 * * *", "2011-12-29T09:00-10:00", 2, "Pacific/Apia") == [
        "2011-12-31T00:00:00+14:00",
        "2011-12-31T09:00:00+14:00",
    ]


def test_repeated_day_runs_again_only_on_elapsed_time():
    after = "1892-07-04T09:00:00+12:33:04"  # Samoa had this day twice
    assert upcoming("0 9 * * *", after, 1, "Pacific/Apia") == ["1892-07-05T09:00:00-11:26:56"]
    assert upcoming("*/60 9 * * *", after, 1, "Pacific/Apia") == ["1892-07-04T09:00:00-11:26:56"]


def test_elapsed_rule_that_always_falls_in_a_gap_has_no_next_time():
    assert parse("0 * 2 ? 3 SUN#2").next_after(micros("9900-01-01T00:00Z"), ZoneInfo("America/New_York")) is None


@pytest.mark.parametrize(
    ("zone", "last"),
    [
        (UTC, "9999-12-31T23:59:59Z"),
        (ZoneInfo("Pacific/Kiritimati"), "9999-12-31T23:59:59+14:00"),
        (ZoneInfo("America/New_York"), "9999-12-31T23:59:59Z"),
    ],
)
def test_times_end_with_the_year_9999_in_utc_or_in_the_zone(zone, last):
    cron = parse("* * * * * *")
    assert cron.next_after(micros(last) - 1, zone) == micros(last)
    assert cron.next_after(micros(last), zone) is None
    assert cron.next_after(10**30, zone) is None


def test_search_starts_from_the_year_1():
    assert upcoming("@daily", "0001-01-01T00:00Z", 1) == ["0001-01-02T00:00:00+00:00"]


def test_search_works_under_freezegun():
    zone = ZoneInfo.no_cache("Europe/Berlin")  # nothing about it is remembered from outside the freeze
    with freeze_time("2001-01-01", tz_offset=5):
        found = parse("0 */30 * * * *").next_after(micros("2025-10-26T02:45+02:00"), zone)
    assert found == micros("2025-10-26T02:00+01:00")
