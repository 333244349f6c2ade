"""Start the scheduler in each worker, never at import: with --preload, that would run the tasks in the master."""

import os

bind = "127.0.0.1:8000"
workers = 2
graceful_timeout = 30


def post_worker_init(worker):
    from app import scheduler

    scheduler.start()


def worker_exit(server, worker):
    if worker.pid == os.getpid():  # the master calls this too, for a worker that has vanished
        from app import scheduler

        scheduler.shutdown()
