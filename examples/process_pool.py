"""Work in processes: a timeout kills the one that hangs, and the other goes on. Needs the `process` extra."""

import math

from rearm import TaskScheduler
from rearm.pools import ProcessPool


def spin() -> None:
    while True:
        pass


if __name__ == "__main__":  # each worker process imports this script
    pools = {"cpu": ProcessPool(2)}
    with TaskScheduler(pools=pools, error_handler=lambda error, name: print(error)) as scheduler:
        hung = scheduler.schedule(spin, 0, name="spin", pool="cpu", timeout="500ms")
        sound = scheduler.schedule(math.factorial, 0, args=[10], pool="cpu")
        hung.exception()
        print("10! is", sound.result())
