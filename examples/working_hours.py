"""A custom trigger: every 30 minutes from 09:00 to 17:00 on working days, carrying over to the next working day."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from rearm import TaskScheduler, Trigger, TriggerContext, current_run
from rearm.testing import ManualClock

BERLIN = ZoneInfo("Europe/Berlin")


@dataclass(frozen=True)
class WorkingHours(Trigger):
    every: timedelta = timedelta(minutes=30)
    opens: time = time(9)
    closes: time = time(17)
    holidays: frozenset[date] = frozenset()

    def next_execution(self, ctx: TriggerContext) -> datetime:
        # Answering from `ctx.after` alone is what makes every misfire policy work.
        after = ctx.after.astimezone(ctx.zone)
        day = after.date()
        while True:
            if day.weekday() < 5 and day not in self.holidays:
                slot = datetime.combine(day, self.opens, ctx.zone)
                if slot <= after:
                    slot += ((after - slot) // self.every + 1) * self.every
                if slot <= datetime.combine(day, self.closes, ctx.zone):
                    return slot
            day += timedelta(days=1)


def check_orders() -> None:
    print(f"{current_run().scheduled_time.astimezone(BERLIN):%a %d %b %H:%M}  checking orders")


def main() -> None:
    # The manual clock plays Easter at once. Leave `clock=` out to run in real time.
    clock = ManualClock(datetime(2030, 4, 18, 15, 45, tzinfo=BERLIN))
    easter = frozenset({date(2030, 4, 19), date(2030, 4, 22)})
    with TaskScheduler(zone=BERLIN, clock=clock) as scheduler:
        scheduler.schedule(check_orders, WorkingHours(holidays=easter))
        clock.advance("4d18h")


if __name__ == "__main__":
    main()
