"""A trigger that reads its cron from configuration before every run, and keeps the last good one.

A change is seen when the next run is planned, so the run that is already planned keeps its time. To apply a change at
once, call `handle.reschedule(trigger)`.
"""

import logging
import tempfile
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from rearm import CronTrigger, TaskScheduler, Trigger, TriggerContext
from rearm.testing import ManualClock

log = logging.getLogger(__name__)


class ConfiguredCron(Trigger):
    def __init__(self, read: Callable[[], str]) -> None:
        self._read = read
        self._good = CronTrigger(read())  # with no good one to fall back on, a bad one raises

    def next_execution(self, ctx: TriggerContext) -> datetime | None:
        try:
            cron = CronTrigger(self._read())
            answer = cron.next_execution(ctx)
        except (OSError, KeyError, ValueError) as error:
            log.warning("keeping %r: %s", self._good.expression, error)
            return self._good.next_execution(ctx)
        self._good = cron
        return answer


def main() -> None:
    # The manual clock plays the hours at once. Leave `clock=` out to run in real time.
    clock = ManualClock(datetime(2030, 1, 7, 9, tzinfo=UTC))
    with tempfile.TemporaryDirectory() as folder, TaskScheduler(zone="UTC", clock=clock) as scheduler:
        settings = Path(folder, "settings.toml")

        def configure(cron: str) -> None:
            settings.write_text(f'report_cron = "{cron}"')
            print(f"{clock.now():%H:%M}  configured {cron}")

        configure("0 0 * * * ?")
        trigger = ConfiguredCron(lambda: tomllib.loads(settings.read_text())["report_cron"])
        scheduler.schedule(lambda: print(f"{clock.now():%H:%M}  report"), trigger)
        clock.advance("90m")

        configure("0 */20 * * * ?")
        clock.advance("1h")

        configure("0 0 25 * * ?")
        clock.advance("30m")


if __name__ == "__main__":
    main()
