"""Schedule here, and compute on a Dask cluster.

pip install "dask[distributed]"
python examples/dask_cluster.py
"""

import os
from queue import SimpleQueue

from dask.distributed import Client, LocalCluster

from rearm import RunRecord, TaskScheduler, current_run


def count_primes(below: int) -> None:
    count = sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, below))
    print(f"{current_run().name}: {count} primes below {below}, counted by process {os.getpid()}", flush=True)


def main() -> None:
    # For a cluster that already runs, pass its address to Client instead.
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        TaskScheduler(pools={"cluster": client.get_executor()}) as scheduler,  # last in, so it drains first
    ):
        records: SimpleQueue[RunRecord] = SimpleQueue()
        scheduler.add_listener(records.put)
        scheduler.schedule_with_fixed_delay(count_primes, "100ms", args=[10_000], name="primes", pool="cluster")
        for _ in range(5):
            record = records.get()
            print(f"the run for {record.scheduled_time:%X.%f} {record.outcome}")


if __name__ == "__main__":  # Dask's workers import this file
    main()
