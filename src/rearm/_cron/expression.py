"""A whole expression: its dialect, its macros, and the rules that span several fields."""

from functools import lru_cache

from rearm._cron import fields
from rearm._cron.days import year_masks
from rearm._cron.search import Cron
from rearm._errors import InvalidInputError, show

_MAX_LENGTH = 1000
_ALL_HOURS = (1 << 24) - 1
_MACROS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}
# Chinese and Japanese input methods type these twins of the ASCII characters.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def parse(text: str) -> Cron:
    """Read an expression, or raise `InvalidInputError` if it is malformed or can never fire."""
    if not isinstance(text, str):
        raise _refusal(f"a cron expression is text, such as '0 0 2 * * ?', not {show(text)}")
    return _parse(text)


@lru_cache(maxsize=2048)
def _parse(text: str) -> Cron:
    if len(text) > _MAX_LENGTH:
        raise _refusal(f"a cron expression has at most {_MAX_LENGTH:,} characters, and this one has {len(text):,}")
    text = " ".join((text if text.isascii() else text.translate(_FULL_WIDTH)).split())
    words = _split(text)
    unix = len(words) == 5
    second, minute, hour, day, month, weekday = ["0", *words] if unix else words
    try:
        seconds = fields.values(fields.SECOND, second)
        minutes = fields.values(fields.MINUTE, minute)
        hours = fields.values(fields.HOUR, hour)
        days = fields.days_of_month(day)
        months = fields.values(fields.MONTH, month)
        weekdays = fields.days_of_week(fields.UNIX_WEEKDAY if unix else fields.SPRING_WEEKDAY, weekday)
    except fields.FieldError as error:
        name, value, problem = error.args
        raise _refusal(f"{name} {show(value)} in {show(text)} {problem}") from None

    either = unix and day[0] not in "*?" and weekday[0] not in "*?"
    years = year_masks(months, days, weekdays, either)
    if not any(years):
        also = "" if weekday in ("*", "?") else f" that is also day of week {show(weekday)}"
        raise _refusal(f"{show(text)} can never fire: month {show(month)} has no day of month {show(day)}{also}")
    elapsed = minute[0] == "*" or hour[0] == "*" or hours == _ALL_HOURS
    return Cron(text, seconds, minutes, hours, years, elapsed)


def _split(text: str) -> list[str]:
    """The five or six fields that tidied text stands for."""
    if not text.isascii():
        odd = next(character for character in text if not character.isascii())
        raise _refusal(
            f"{show(odd)} (U+{ord(odd):04X}) in {show(text)} is not allowed: use 0-9, English names and * ? , - / #"
        )
    if text.upper().startswith(("TZ=", "CRON_TZ=")):
        raise _refusal(f"{show(text)} starts with a time zone: take it out and pass it as zone='Europe/Berlin'")
    if text.startswith("@"):
        return _macro(text).split()
    # Closing the space up would be a guess: it changes the number of fields, and so the dialect.
    if ", " in text or " ," in text:
        raise _refusal(f"{show(text)} has a space beside a comma: spaces separate fields, so write a list as '1,15'")
    words = text.split()
    if len(words) == 7:
        year = words.pop()
        if year not in ("*", "?"):
            raise _refusal(
                f"year {show(year)} in {show(text)} can only be * or ?: limit the years with start_at and end_at"
            )
    if len(words) not in (5, 6):
        raise _refusal(
            f"{show(text)} has {len(words)} field{'' if len(words) == 1 else 's'}: a cron expression has "
            "6 (second, minute, hour, day of month, month, day of week) or 5 (without the second)"
        )
    return words


def _macro(text: str) -> str:
    name = text.lower()
    if name in _MACROS:
        return _MACROS[name]
    if name.startswith("@reboot"):
        raise _refusal(f"{show(text)} is not a calendar rule: to run once at start, use schedule(fn, 0)")
    if name.startswith("@every"):
        raise _refusal(f"{show(text)} is not a calendar rule: for an interval, use a fixed rate or a fixed delay")
    raise _refusal(f"macro {show(text)} is not one of {', '.join(_MACROS)}")


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError(message, "cron")
