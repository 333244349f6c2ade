"""The `rearm` logger. Importing `logging` takes as long as importing all of rearm, so it waits for the first line."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import Logger


def logger() -> Logger:
    import logging

    return logging.getLogger("rearm")


def call_safely(role: str, fn: Callable[..., object], *args: object) -> None:
    """Call a user's listener, callback or handler, whose failure must harm nothing."""
    try:
        fn(*args)
    except BaseException:
        logger().exception("%s %r failed", role, fn)
