"""A schedule under unit test: a week passes at once, with no threads and no sleeping."""

import unittest
from datetime import UTC, datetime

from rearm import TaskScheduler, current_run, scheduled
from rearm.testing import ManualClock


class Billing:
    """The code under test."""

    def __init__(self) -> None:
        self.settled: list[str] = []
        self.bank_is_up = True

    @scheduled(cron="0 0 2 * * MON-FRI", zone="Asia/Shanghai", misfire="catch_up")
    def settle(self) -> None:
        if not self.bank_is_up:
            raise ConnectionError("the bank is down")
        self.settled.append(f"{current_run().scheduled_time:%a}")


class BillingSchedule(unittest.TestCase):
    def setUp(self) -> None:
        self.clock = ManualClock(datetime(2030, 1, 6, tzinfo=UTC))  # a Sunday
        self.billing = Billing()
        self.errors: list[BaseException] = []
        scheduler = TaskScheduler(clock=self.clock, error_handler=lambda error, name: self.errors.append(error))
        self.enterContext(scheduler).register(self.billing)

    def test_it_settles_on_working_days(self) -> None:
        self.clock.advance("7d")
        self.assertEqual(self.billing.settled, ["Mon", "Tue", "Wed", "Thu", "Fri"])
        self.assertEqual(self.errors, [])

    def test_it_makes_up_for_a_frozen_process(self) -> None:
        self.clock.stall("3d")
        self.assertEqual(self.billing.settled, [])
        self.clock.advance(0)
        self.assertEqual(self.billing.settled, ["Mon", "Tue", "Wed"])

    def test_a_failure_is_reported_and_the_next_day_runs(self) -> None:
        self.billing.bank_is_up = False
        self.clock.advance("1d")
        self.billing.bank_is_up = True
        self.clock.advance("1d")
        self.assertEqual([str(error) for error in self.errors], ["the bank is down"])
        self.assertEqual(self.billing.settled, ["Tue"])


if __name__ == "__main__":
    unittest.main()
