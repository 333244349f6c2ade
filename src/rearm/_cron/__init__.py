"""Cron expressions: `parse` reads one, and the `Cron` it returns finds its next time."""

from rearm._cron.expression import parse
from rearm._cron.search import Cron

__all__ = ["Cron", "parse"]
