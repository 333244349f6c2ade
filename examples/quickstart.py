"""Cron, rate and delay tasks fire; one is rescheduled and one cancelled. It takes about four seconds."""

import time
from datetime import UTC, datetime

from rearm import CronTrigger, TaskScheduler

scheduler = TaskScheduler(pool_size=4)


def say(message: str) -> None:
    now = datetime.now(UTC).astimezone().time().isoformat("milliseconds")
    print(f"{now}  {message}\n", end="", flush=True)  # one write, so that threads' lines do not mix


@scheduler.scheduled(cron="*/2 * * * * *")
def report() -> None:
    say("cron:  report")


def heartbeat() -> None:
    say("rate:  heartbeat")


def sync_stock() -> None:
    say("delay: sync stock")
    time.sleep(0.2)


def main() -> None:
    with scheduler:
        beat = scheduler.schedule_at_fixed_rate(heartbeat, "500ms")
        sync = scheduler.schedule_with_fixed_delay(sync_stock, "500ms")
        time.sleep(1.75)

        beat.cancel()
        say("heartbeat is cancelled")
        sync.reschedule(CronTrigger("* * * * * *"))
        say("sync stock is rescheduled to each whole second")
        time.sleep(2.5)
    say("shut down")


if __name__ == "__main__":
    main()
