"""The manager's calls are part of Django's transactions."""

from datetime import date
from functools import partial
from zoneinfo import ZoneInfo

from django.db import DatabaseError, connection, transaction
from django.db.transaction import TransactionManagementError
from django.test import TestCase, TransactionTestCase
from shop.models import Order

from django_suite import tasks
from rearm import InvalidInputError, TaskNotFoundError, TaskScheduler
from rearm.django import manager, scheduler
from rearm.manager import ConflictError, JobFailed, TaskDefinition, TaskManager


def ids():
    return [task.definition.id for task in manager.tasks(handler="note")]


def nightly(id, **fields):
    return TaskDefinition(id, "note", cron="0 0 2 * * ?", **fields)


class Joining:
    def test_a_rollback_takes_every_kind_of_change_with_it(self):
        manager.save(nightly("kept"))
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            manager.schedule(tasks.note, "1h", id="job")
            manager.save_many([nightly("a"), nightly("b")])
            manager.limit_pool("default", 1)
            manager.delete("kept")
            self.assertEqual(ids(), ["a", "b", "job"])
            raise ZeroDivisionError
        self.assertEqual((ids(), manager.pool_limits(), len(manager.changes())), (["kept"], {}, 1))

    def test_a_refusal_leaves_the_callers_transaction_usable(self):
        with transaction.atomic():
            manager.schedule(tasks.note, "1h", id="job")
            with self.assertRaises(ConflictError):
                manager.schedule(tasks.note, "1h", id="job")
            with self.assertRaises(TaskNotFoundError):
                manager.disable("none")
            with self.assertRaises(InvalidInputError):
                manager.save_many([*(nightly(f"n{number}") for number in range(1001)), nightly("bad", pool="none")])
            Order.objects.create(item="tea")
        self.assertEqual((ids(), Order.objects.count()), (["job"], 1))

    def test_the_managers_own_transaction_covers_the_orm_too(self):
        with self.assertRaises(ZeroDivisionError), manager.transaction():
            manager.save(nightly("a"))
            Order.objects.create(item="tea")
            raise ZeroDivisionError
        self.assertEqual((ids(), Order.objects.count()), ([], 0))

    def test_text_stays_text(self):
        id = "100%s %(x)s ?:x '商户' 🍵"
        manager.save(nightly(id, title="50% off"))
        self.assertEqual([task.definition.id for task in manager.tasks(search="50%")], [id])

    def test_a_spoilt_transaction_is_refused_as_by_the_orm(self):
        with transaction.atomic():
            transaction.set_rollback(True)
            with self.assertRaises(TransactionManagementError):
                manager.save(nightly("a"))


class InsideATestCase(Joining, TestCase):
    def test_the_defaults_are_djangos(self):
        self.assertIsInstance(manager, TaskManager)
        self.assertIsInstance(scheduler, TaskScheduler)
        self.assertEqual(manager.zone, ZoneInfo("Asia/Shanghai"))
        job = manager.schedule(partial(tasks.note, day=date(2030, 1, 7)), "1h")
        self.assertEqual(job.definition.params, {"day": "2030-01-07"})
        self.assertFalse(scheduler.running)

    def test_a_tests_own_counts_are_not_disturbed(self):
        with self.captureOnCommitCallbacks() as callbacks, self.assertNumQueries(0):
            manager.schedule(tasks.note, 0)
        self.assertEqual(callbacks, [])

    def test_djangos_own_sql_functions_survive(self):
        manager.tasks()
        Order.objects.create(item="Tea")
        self.assertTrue(Order.objects.filter(item__iregex="^t").exists())

    async def test_awaited_calls_join_the_tests_transaction(self):
        await manager.aio.save(nightly("a"))
        self.assertEqual((await manager.aio.get("a")).definition.id, "a")


class WithRealCommits(Joining, TransactionTestCase):
    """Each of these also shows that the flush after the one before it took rearm's rows."""

    def test_manual_transactions_are_joined(self):
        transaction.set_autocommit(False)
        try:
            manager.save(nightly("a"))
            transaction.rollback()
        finally:
            transaction.set_autocommit(True)
        self.assertEqual(ids(), [])

    def test_a_dropped_retry_is_told_of_only_when_the_edit_commits(self):
        manager.schedule(tasks.note, "1h", id="job")
        with connection.cursor() as cursor:  # Running it would put the test on a manual clock, which tells at once.
            cursor.execute("UPDATE rearm_queue SET attempt = 1, run_id = 1")
        tasks.errors.clear()
        with transaction.atomic():
            with self.assertRaises(ZeroDivisionError), transaction.atomic():
                manager.delete("job")
                raise ZeroDivisionError
            manager.delete("job")
            self.assertEqual(tasks.errors, [])
        self.assertEqual([type(error) for error in tasks.errors], [JobFailed])

    def test_a_database_error_in_a_transaction_is_djangos_and_spoils_it(self):
        manager.tasks()
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE rearm_changes RENAME TO rearm_hidden")
        try:
            with transaction.atomic(), self.assertRaises(DatabaseError):
                manager.save(nightly("a"))
        finally:
            with connection.cursor() as cursor:
                cursor.execute("ALTER TABLE rearm_hidden RENAME TO rearm_changes")
        self.assertEqual(ids(), [])
