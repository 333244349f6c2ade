"""Where a zone's clock changes. `tzinfo` does not say, so it is found by probing."""

from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

DAY = 86_400
END = 253_402_300_800  # the year 10000, in seconds since the epoch
_START = -62_135_596_800  # the year 1


@lru_cache(maxsize=4096)
def change_near(zone: tzinfo, day: int) -> tuple[int, int, int]:
    """The instant of the change within a day of `day`, the offset before it and the offset from it on, in seconds.

    With no change the offsets are equal, and the instant means nothing. An offset is under a day, so the answer
    serves for `day` both in UTC and on the zone's clock. No IANA zone changes twice within the three days probed.
    """
    low, high = (day - 1) * DAY, (day + 2) * DAY
    old, new = _offset(zone, low), _offset(zone, high)
    while old != new and high - low > 1:
        middle = (low + high) // 2
        if _offset(zone, middle) == old:
            low = middle
        else:
            high = middle
    return high, old, new


def _offset(zone: tzinfo, instant: int) -> int:
    if not _START + DAY <= instant <= END - DAY:
        instant = _START + DAY if instant < 0 else END - DAY
    # Subtracting two clock readings needs no `fold`, which freezegun's datetimes can lose.
    utc = datetime(1970, 1, 1, 0, 0, 0, 0, zone) + timedelta(0, instant)
    return int((zone.fromutc(utc) - utc).total_seconds())
