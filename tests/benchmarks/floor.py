"""A yardstick, not a product: a heap, a timer thread and workers.

It has no handles, misfire rules, error reporting, clock-step handling or graceful shutdown.
"""

import heapq
import itertools
import queue
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache


class Task:
    # `ticket` names the one live heap entry; 0 means cancelled or finished.
    __slots__ = ("fn", "trigger", "ticket")

    def __init__(self, fn, trigger):
        self.fn = fn
        self.trigger = trigger


class Cron:
    """Just enough cron to price parsing and searching: UTC, numbers, no DST rules."""

    __slots__ = ("minutes", "hours", "days", "months", "weekdays")

    def __init__(self, expr):
        limits = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
        for name, text, (low, high) in zip(self.__slots__, expr.split(), limits, strict=True):
            values = set()
            for part in text.split(","):
                span, _, step = part.partition("/")
                ends = (low, high) if span == "*" else [int(x) for x in span.split("-")]
                values.update(range(ends[0], ends[-1] + 1, int(step or 1)))
            setattr(self, name, sorted(values))

    def next(self, now):
        day, after = now.date(), (now.hour, now.minute)
        while True:
            if day.isoweekday() % 7 in self.weekdays and day.day in self.days and day.month in self.months:
                for slot in itertools.product(self.hours, self.minutes):
                    if slot > after:
                        return datetime(day.year, day.month, day.day, *slot, tzinfo=UTC)
            day, after = day + timedelta(1), (-1, -1)


parse_cron = lru_cache(1024)(Cron)


class Floor:
    imports = "import datetime, heapq, queue, threading"

    def __init__(self, workers):
        self.heap, self.stale, self.running = [], 0, True
        self.tickets, self.ready = itertools.count(1), queue.SimpleQueue()
        self.lock = threading.Lock()
        self.changed = threading.Condition(self.lock)
        for target in [self.timer] + [self.worker] * workers:
            threading.Thread(target=target, daemon=True).start()

    def add(self, task, due):
        with self.lock:
            self.push(task, due.timestamp())
        return task

    def add_interval(self, fn, first, period):
        return self.add(Task(fn, float(period)), first)

    def add_cron(self, fn, expr):
        cron = parse_cron(expr)
        return self.add(Task(fn, cron), cron.next(datetime.now(UTC)))

    def add_once(self, fn, when):
        return self.add(Task(fn, None), when)

    def reschedule(self, task, first, period):
        with self.lock:
            task.trigger = float(period)
            self.push(task, first.timestamp())
            self.note_stale()

    def cancel(self, task):
        with self.lock:
            task.ticket, task.fn = 0, None
            self.note_stale()

    def stop(self):
        with self.lock:
            self.running = False
            self.changed.notify()

    def note_stale(self):
        self.stale += 1
        if self.stale > 64 and 2 * self.stale > len(self.heap):
            self.heap[:] = [e for e in self.heap if e[1] == e[2].ticket]
            heapq.heapify(self.heap)
            self.stale = 0

    def push(self, task, due):
        task.ticket = ticket = next(self.tickets)
        entry = (due, ticket, task)
        heapq.heappush(self.heap, entry)
        if self.heap[0] is entry:
            self.changed.notify()

    def timer(self):
        heap, put, pop = self.heap, self.ready.put, heapq.heappop
        with self.lock:
            while self.running:
                now = time.time()
                while heap and heap[0][0] <= now:
                    put(pop(heap))
                self.changed.wait(heap[0][0] - time.time() if heap else None)

    def worker(self):
        for due, ticket, task in iter(self.ready.get, None):
            with self.lock:
                if ticket != task.ticket:
                    continue
                fn, trigger = task.fn, task.trigger
            fn()
            if trigger is None:
                task.ticket = 0
                continue
            if type(trigger) is float:
                due += trigger
            else:
                due = trigger.next(datetime.now(UTC)).timestamp()
            with self.lock:
                if ticket == task.ticket:
                    self.push(task, due)
