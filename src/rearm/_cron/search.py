"""The search for an expression's next time.

It works in whole seconds since the epoch. An *instant* counts them in UTC; a *wall* time counts them as a zone's clock
reads, so it is an instant plus an offset. `(mask & -mask).bit_length() - 1` is the lowest value in a mask.
"""

from datetime import tzinfo

from rearm._cron.days import year_of
from rearm._cron.zones import DAY, END, change_near


class Cron:
    """A parsed expression: immutable, and equal to any other that fires at the same times in every zone."""

    __slots__ = ("_text", "_seconds", "_minutes", "_years", "_elapsed", "_first_second", "_first_time", "_meaning")

    def __init__(
        self, text: str, seconds: int, minutes: int, hours: int, years: tuple[int, ...], elapsed: bool
    ) -> None:
        """No mask is empty, nor are all of `years`. `elapsed` is the daylight-saving mode: see `next_after`."""
        of_day = sum(minutes << 60 * hour for hour in range(hours.bit_length()) if hours >> hour & 1)
        self._text = text
        self._seconds = seconds
        self._minutes = of_day
        self._years = years
        self._elapsed = elapsed
        self._first_second = (seconds & -seconds).bit_length() - 1
        self._first_time = 60 * ((of_day & -of_day).bit_length() - 1) + self._first_second
        self._meaning = (seconds, minutes, hours, years, elapsed)

    @property
    def text(self) -> str:
        """The expression as it was written, with its white space tidied."""
        return self._text

    def __eq__(self, other: object) -> bool:
        return self._meaning == other._meaning if isinstance(other, Cron) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._meaning)

    def __repr__(self) -> str:
        return f"<Cron {self._text!r}>"

    def next_after(self, after: int, zone: tzinfo) -> int | None:
        """The first time strictly after `after`, both in UTC microseconds since the epoch; None past the year 9999.

        A rule that follows elapsed time fires whenever the clock shows a match: never in a gap, and in both passes of
        a fold. Any other fires as a gap that hid a match ends, and in the first pass of a fold alone.
        """
        now = after // 1_000_000
        change, old, new = change_near(zone, now // DAY)
        if old > new and change - (old - new) <= now < change + (old - new):
            wall, instant = self._from_fold(now, change, old, new)
            if instant is not None:
                return instant * 1_000_000
        else:
            wall = self._match_from(now + (old if now < change else new) + 1)

        while wall < END:
            change, old, new = change_near(zone, wall // DAY)
            if wall < change + old:
                instant = wall - old
            elif wall >= change + new:
                instant = wall - new
            elif self._elapsed:
                wall = self._match_from(change + new)
                continue
            else:
                instant = change
            return instant * 1_000_000 if instant < END else None
        return None

    def _from_fold(self, now: int, change: int, old: int, new: int) -> tuple[int, int | None]:
        """The next wall time for a `now` in either pass of a fold, with its instant if that is in the second pass."""
        fold_end = change + old
        if now < change:
            wall = self._match_from(now + old + 1)
            if wall < fold_end:
                return wall, None
        if not self._elapsed:
            return self._match_from(fold_end), None
        wall = self._match_from(max(now + 1, change) + new)
        return wall, wall - new if wall < fold_end else None

    def _match_from(self, wall: int) -> int:
        """The first wall time that matches, from `wall` on."""
        day = wall // DAY
        start, end, shape = year_of(day)
        days = self._years[shape] >> day - start
        if days & 1:
            second = wall % 60
            minutes = self._minutes >> wall % DAY // 60
            if minutes & 1 and (seconds := self._seconds >> second):
                return wall + (seconds & -seconds).bit_length() - 1
            if minutes := minutes >> 1:
                return wall - second + 60 * (minutes & -minutes).bit_length() + self._first_second
            days ^= 1
        while not days:  # every shape of year comes round within 40 years
            day, end, shape = year_of(end)
            days = self._years[shape]
        return (day + (days & -days).bit_length() - 1) * DAY + self._first_time
