"""The schedulers under test, behind one interface. Instants are aware datetimes, and periods are seconds."""

from datetime import UTC

from floor import Floor


class APScheduler3:
    """BackgroundScheduler, set up so that it never drops a run."""

    imports = "import apscheduler.schedulers.background, apscheduler.triggers.cron"

    def __init__(self, workers):
        import logging

        from apscheduler.executors.pool import ThreadPoolExecutor
        from apscheduler.schedulers.background import BackgroundScheduler
        from apscheduler.triggers.cron import CronTrigger
        from apscheduler.triggers.date import DateTrigger
        from apscheduler.triggers.interval import IntervalTrigger

        logging.getLogger("apscheduler").setLevel(logging.CRITICAL)
        self.cron, self.date, self.interval = CronTrigger, DateTrigger, IntervalTrigger
        self.s = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(workers)},
            job_defaults={"misfire_grace_time": None, "coalesce": False, "max_instances": 1000},
            timezone=UTC,
        )
        self.s.start()

    def add_interval(self, fn, first, period):
        return self.s.add_job(fn, self.interval(seconds=period, start_date=first, timezone=UTC))

    def add_cron(self, fn, expr):
        return self.s.add_job(fn, self.cron.from_crontab(expr, UTC))

    def add_once(self, fn, when):
        return self.s.add_job(fn, self.date(when, UTC))

    def reschedule(self, handle, first, period):
        handle.reschedule(self.interval(seconds=period, start_date=first, timezone=UTC))

    def cancel(self, handle):
        handle.remove()

    def stop(self):
        self.s.shutdown(wait=False)


class Rearm:
    """The product, set up like APScheduler3: every slot runs."""

    imports = "from rearm import CronTrigger, TaskScheduler"

    def __init__(self, workers, **settings):
        import rearm

        self.cron, self.rate = rearm.CronTrigger, rearm.FixedRateTrigger
        self.cron("* * * * *")  # imports are not timed for any contender
        self.s = rearm.TaskScheduler(workers, zone="UTC", **settings)
        self.s.start()

    def add_interval(self, fn, first, period):
        return self.s.schedule_at_fixed_rate(fn, period, start_at=first, misfire="catch_up")

    def add_cron(self, fn, expr):
        return self.s.schedule(fn, self.cron(expr))

    def add_once(self, fn, when):
        return self.s.schedule(fn, when)

    def reschedule(self, handle, first, period):
        handle.reschedule(self.rate(period, start_at=first))

    def cancel(self, handle):
        handle.cancel()

    def stop(self):
        self.s.shutdown(wait=False)


class RearmWithNeighbours(Rearm):
    """The same plain tasks, beside others that use pools, timeouts and retries."""

    def __init__(self, workers):
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        from rearm import Retry

        super().__init__(workers, pools={"slow": 2, "outside": ThreadPoolExecutor(2)})
        for pool in "default", "slow", "outside":
            self.s.schedule_at_fixed_rate(asyncio.sleep, "1h", args=(0,), pool=pool, timeout="1m", retry=Retry())


CONTENDERS = {"rearm": Rearm, "apscheduler3": APScheduler3, "floor": Floor, "neighbours": RearmWithNeighbours}
