"""Executions a second when 2,000 stored no-op tasks are due together, on 64 threads.

    python stored.py sqlite|postgres rearm|apscheduler3

Each contender has its default settings, which on SQLite leaves APScheduler with the rollback journal.
"""

import json
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from servers import new_database

COUNT, THREADS = 2000, 64
ran, drained = [], threading.Event()


def body():
    ran.append(None)
    if len(ran) >= COUNT:
        drained.set()


def load_rearm(url):
    from rearm import TaskScheduler
    from rearm.manager import TaskDefinition, TaskManager

    scheduler = TaskScheduler(THREADS, zone="UTC")
    manager = TaskManager(scheduler, url)
    manager.handler("body")(body)
    for i in range(COUNT):
        manager.save(TaskDefinition(id=f"t{i}", handler="body", at=datetime.now(UTC)))

    def logged():
        return sum(len(manager.runs(outcome="succeeded", offset=offset)) for offset in range(0, COUNT, 100))

    return scheduler.start, scheduler.shutdown, logged


def load_apscheduler3(url):
    from apscheduler.executors.pool import ThreadPoolExecutor
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
    from apscheduler.schedulers.background import BackgroundScheduler

    store = SQLAlchemyJobStore(url)
    scheduler = BackgroundScheduler(
        jobstores={"default": store}, executors={"default": ThreadPoolExecutor(THREADS)}, timezone=UTC
    )
    scheduler.start(paused=True)
    for _ in range(COUNT):
        scheduler.add_job(body, "date", run_date=datetime.now(UTC), misfire_grace_time=None)
    return scheduler.resume, scheduler.shutdown, lambda: len(ran)  # it keeps no run log


def drain(url, contender):
    start, stop, logged = {"rearm": load_rearm, "apscheduler3": load_apscheduler3}[contender](url)
    began = time.perf_counter()
    start()
    drained.wait(120)
    stop()  # timed too: the last results must be in the database
    elapsed = time.perf_counter() - began
    return {"runs_per_s": round(COUNT / elapsed), "lost": abs(COUNT - len(ran)) + abs(COUNT - logged())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, new_database(sys.argv[1], Path(folder)) as url:
        print(json.dumps(drain(url, sys.argv[2])))
