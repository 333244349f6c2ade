"""Three processes share one SQLite file, and each occurrence runs on one of them. It takes about four seconds.

python examples/cluster.py          # needs the `sql` extra
"""

import multiprocessing
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from rearm import TaskScheduler, current_run
from rearm.manager import TaskDefinition, TaskManager

NODES, MERCHANTS, ROUNDS = 3, 6, 5
PERIOD = timedelta(milliseconds=300)


def build(url, node, pushes):
    """Every process runs this same code. None of them is a leader."""
    scheduler = TaskScheduler(pool_size=2, zone="UTC")
    manager = TaskManager(scheduler, url, node=node, poll_interval="100ms")

    @manager.handler("push")
    def push(merchant: str) -> None:
        time.sleep(0.1)
        pushes.put((merchant, current_run().scheduled_time, node))

    return scheduler, manager


def serve(url, node, pushes, together):
    scheduler, _ = build(url, node, pushes)
    with scheduler:
        together.wait()  # all have started
        together.wait()  # the work is done


def main() -> None:
    context = multiprocessing.get_context("spawn")
    pushes, together = context.SimpleQueue(), context.Barrier(NODES + 1, timeout=60)
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/rearm.db"
        nodes = [context.Process(target=serve, args=(url, f"node-{n + 1}", pushes, together)) for n in range(NODES)]
        for node in nodes:
            node.start()
        scheduler, manager = build(url, "admin", pushes)  # never started, so it only edits
        together.wait()

        start = datetime.now(UTC) + timedelta(milliseconds=500)
        ids = [f"merchant-{n + 1}" for n in range(MERCHANTS)]
        schedule = {"fixed_rate": PERIOD, "start_at": start, "end_at": start + (ROUNDS - 1) * PERIOD}
        for id in ids:
            manager.save(TaskDefinition(id, "push", params={"merchant": id}, misfire="catch_up", **schedule))
        while any(task.next_run_time or task.running_on for task in manager.tasks()):
            time.sleep(0.1)

        together.wait()
        for node in nodes:
            node.join()
        scheduler.shutdown()

    ran = []
    while not pushes.empty():
        ran.append(pushes.get())
    for id in ids:
        print(f"{id}: ", *(node for merchant, _, node in sorted(ran) if merchant == id))
    occurrences = Counter((merchant, slot) for merchant, slot, _ in ran)
    print(f"{len(occurrences)} occurrences, {len(ran)} runs, {len(ran) - len(occurrences)} repeated")


if __name__ == "__main__":
    main()
