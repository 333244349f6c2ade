"""Checks on the arguments of the manager's methods."""

from __future__ import annotations

from collections.abc import Collection
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa

from rearm._errors import Code, InvalidCallError, InvalidInputError, show
from rearm._time.instants import parse_instant, read_instant

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

# A transaction of the caller's. The async kinds are for `manager.aio`.
Joinable: TypeAlias = "sa.Connection | Session | AsyncConnection | AsyncSession | None"

LONGEST_SEARCH = 200

_LARGEST_COUNT = 2**31 - 1


def check_count(value: object, field: str, largest: int = _LARGEST_COUNT) -> int:
    if type(value) is not int or not 0 <= value <= largest:
        raise InvalidInputError(
            f"{field} {show(value)} is not a whole number from 0 to {largest}", field, "out_of_range"
        )
    return value


def check_run_id(value: object, field: str) -> int:
    return check_count(value, field, 2**63 - 1)


def check_flag(value: object, field: str, *, optional: bool = False) -> None:
    if not isinstance(value, bool) and not (optional and value is None):
        expected = "True, False or None" if optional else "True or False"
        raise InvalidInputError(f"{field} must be {expected}, not {show(value)}", field, "wrong_type")


def check_text(value: object, field: str, longest: int) -> None:
    if not isinstance(value, str) or len(value) > longest:
        code: Code = "too_large" if isinstance(value, str) else "wrong_type"
        raise InvalidInputError(f"{field} must be text of at most {longest} characters", field, code)


def parse_choice(value: object, field: str, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case, and with spaces or hyphens for its underscores."""
    if type(value) is str and value in choices:
        return value
    spelt = "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else None
    if spelt not in choices:
        raise InvalidInputError(f"{field} {show(value)} is not one of {', '.join(choices)}", field, "unknown")
    return str(spelt)


def parse_time(value: object, zone: tzinfo, field: str) -> int:
    """An aware datetime, or text, which is read in `zone` unless it has an offset."""
    return parse_instant(read_instant(value, zone, field) if isinstance(value, str) else value, field)


def connection_of(given: Any) -> sa.Connection:
    if isinstance(given, sa.Connection):
        return given
    from sqlalchemy.orm import Session, scoped_session

    if isinstance(given, (Session, scoped_session)):
        return given.connection()
    kind = type(given).__name__
    advice = ": use manager.aio" if kind.lower().startswith("async") else ""
    message = f"connection must be a SQLAlchemy Connection or Session, not a {kind}{advice}"
    raise InvalidCallError(message, "connection", "wrong_type")
