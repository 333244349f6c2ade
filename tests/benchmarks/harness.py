"""What the benchmarks of stored tasks share: scratch databases, nodes in processes of their own, and tables.

`releases.py` runs this on other releases too, so it imports only public names that they all have.
"""

import os
import sys
import tempfile
import time
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

import sqlalchemy as sa
from scenarios import rss

import rearm
from rearm import TaskScheduler, current_run
from rearm.manager import TaskManager

sys.path.append(str(Path(__file__).parents[1]))

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MariaDB"}
SPAWN = get_context("spawn")
PATIENCE = 120  # A benchmark fails if it sees no progress for so many seconds.

# Arguments and tables.


def parser_for(description, *choices):
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    if choices:
        add_choices(parser, *choices)
    return parser


def add_choices(parser, *choices):
    """Take any of `choices`, or none, as `chosen`. Before Python 3.12, argparse's own check refuses none."""

    def choice(text):
        if text not in choices:
            raise ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    parser.add_argument("chosen", nargs="*", type=choice, metavar="|".join(choices))


def available(*kinds):
    """Those kinds of database that need no server, or whose server the environment names."""
    return [kind for kind in kinds if kind == "sqlite" or os.environ.get(f"REARM_TEST_{kind.upper()}")]


def figure(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


def ratio(ours, theirs):
    """The median of the rounds' own ratios, which a machine's changing speed affects least."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*titles):
    print()
    print_row(*titles)
    print(f"|---|{'--:|' * (len(titles) - 1)}", flush=True)


def print_columns(corner, columns):
    """`columns` maps each kind of database to its cells, by the titles of the rows."""
    print_heading(corner, *(DATABASES[kind] for kind in columns))
    for title in next(iter(columns.values())):
        print_row(title, *(cells[title] for cells in columns.values()))


# Measuring.


def milliseconds(fn):
    began = time.perf_counter()
    fn()
    return 1e3 * (time.perf_counter() - began)


def peak_mebibytes():
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024


def poll_milliseconds(manager):
    """No public call is just one poll, so this reaches inside."""
    return median(milliseconds(manager._node.loop._look) for _ in range(200))


def require(condition, message):
    if not condition:
        raise RuntimeError(message)


def require_each_once(found, expected):
    found, expected = Counter(found), Counter(expected)
    missing, extra = (expected - found).total(), (found - expected).total()
    require(found == expected, f"of {expected.total():,} runs, {missing:,} are missing, and there are {extra:,} more")


def wait_until(read, goal, what):
    """Wait until `read()`, a count of `what`, has reached the goal."""
    last, moved_at = 0, time.monotonic()
    while (count := read()) < goal:
        if count != last:
            last, moved_at = count, time.monotonic()
        require(time.monotonic() < moved_at + PATIENCE, f"stuck at {count:,} of {goal:,} {what}")
        time.sleep(0.005)


# Databases.


@contextmanager
def scratch(kind):
    """The URL of an empty database, which is removed afterwards."""
    from servers import new_database  # It loads pytest, which would count towards a node's memory.

    with tempfile.TemporaryDirectory() as folder, new_database(kind, Path(folder)) as url:
        yield url


def connect(url):
    """A connection on which each statement commits by itself."""
    options = {"isolation_level": "AUTOCOMMIT", "poolclass": sa.NullPool, "enable_from_linting": False}
    return sa.create_engine(url, **options).connect()


def count_rows(connection, rows):
    return connection.scalar(sa.text(f"SELECT count(*) FROM {rows}"))


def count_other_connections(connection):
    """How many other clients a PostgreSQL database has."""
    clients = "pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
    return count_rows(connection, clients) - 1


def copy_first_row(connection, name, count, changes):
    """Add `count` copies of a table's first row. `changes(row, n)` gives SQL for the columns that differ in copy n."""
    table = sa.Table(name, sa.MetaData(), autoload_with=connection)
    first, numbers = table.select().limit(1).subquery(), numbers_below(count)
    changed = changes(first.c, numbers.c.n)
    names = [column.name for column in table.c if column.name != "id" or "id" in changed]
    copies = sa.select(*(changed.get(name, first.c[name]) for name in names))
    connection.execute(table.insert().from_select(names, copies.select_from(first.join(numbers, sa.true()))))


def numbers_below(limit):
    digits = [
        sa.union_all(*(sa.select(sa.literal_column(str(d)).label("d")) for d in range(10))).subquery()
        for _ in str(limit - 1)
    ]
    number, joined = sum(each.c.d * 10**place for place, each in enumerate(digits)), digits[0]
    for each in digits[1:]:
        joined = joined.join(each, sa.true())
    return sa.select(number.label("n")).select_from(joined).where(number < limit).subquery()


def numbered(prefix, number):
    return sa.literal(prefix) + sa.cast(number, sa.String(20))


def flush(connection):
    """The server would otherwise still be writing out copied rows during the measurements."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("CHECKPOINT")
    elif connection.dialect.name != "sqlite":
        connection.exec_driver_sql("FLUSH TABLES rearm_queue, rearm_runs FOR EXPORT")
        connection.exec_driver_sql("UNLOCK TABLES")


# Processes.


@contextmanager
def children_import(source):
    """Processes that are started within this import rearm from the folder `source`, if one is given."""
    path = sys.path[:]
    if source:
        sys.path.insert(0, str(source))
    try:
        yield
    finally:
        sys.path[:] = path


def require_source(source):
    require(not source or Path(rearm.__file__).is_relative_to(source), f"rearm was not imported from {source}")


def in_fresh_process(fn, *args, source=None):
    with children_import(source), ProcessPoolExecutor(1, SPAWN) as process:
        process.submit(require_source, source).result()
        return process.submit(fn, *args).result()


def nothing(n: int = 0):
    pass


def pause(seconds, n):
    time.sleep(seconds)


@contextmanager
def open_manager(url, threads=None, body=nothing):
    """A manager with one handler, `body`, and a second pool, `side`. Its scheduler has not been started."""
    size = [] if threads is None else [threads]
    scheduler = TaskScheduler(*size, zone="UTC", pools={"side": 2}, error_handler=lambda error, name: None)
    manager = TaskManager(scheduler, url)
    manager.handler("body")(body)
    try:
        yield manager
    finally:
        scheduler.shutdown()


def numbers(count):
    """Parameters for so many jobs."""
    return ({"n": n} for n in range(count))


class Call(NamedTuple):
    """A call of the body, as the body itself saw it."""

    id: str
    shard: int | None
    began: float


class Report(NamedTuple):
    calls: list[Call]
    background: list[Call]  # The calls with a negative `n`, which are not waited for.
    cpu_seconds: float
    mebibytes: float


def serve(pipe, progress, url, threads, act, source):
    require_source(source)
    calls, background = [], []

    def body(n: int = 0):
        run = current_run()
        (background if n < 0 else calls).append(Call(run.name, getattr(run, "shard", None), time.time()))
        act(n)

    with open_manager(url, threads, body) as manager:
        pipe.send("ready")
        pipe.recv()
        cpu = time.process_time()
        manager.scheduler.start()
        pipe.send("started")
        while not pipe.poll(0.01):
            progress.value = len(calls)
        cpu, memory = time.process_time() - cpu, rss() / 2**20
    pipe.send(Report(calls, background, cpu, memory))


class Nodes:
    """Nodes, each in a fresh process, whose body notes its call and then calls `act(n)`.

    They are loaded on entry, so that the time from `start` includes no imports.
    """

    def __init__(self, url, count=1, *, threads=None, act=nothing, outcome="succeeded", source=None):
        self.url, self.count, self.outcome, self.source = url, count, outcome, source
        self.arguments = url, threads, act, source
        self.processes, self.pipes, self.progress = [], [], []

    def __enter__(self):
        for _ in range(self.count):
            (ours, theirs), progress = SPAWN.Pipe(), SPAWN.RawValue("q")
            process = SPAWN.Process(target=serve, args=(theirs, progress, *self.arguments), daemon=True)
            with children_import(self.source), theirs:
                process.start()
            self.processes.append(process)
            self.pipes.append(ours)
            self.progress.append(progress)
        for pipe in self.pipes:
            pipe.recv()
        self.connection = connect(self.url)
        self.last_old_run = self.connection.scalar(sa.text("SELECT max(id) FROM rearm_runs")) or 0
        return self

    def __exit__(self, *error):
        self.connection.close()
        for process in self.processes:
            process.kill()
            process.join()

    def _ask(self, message):
        for pipe in self.pipes:
            pipe.send(message)
        return [pipe.recv() for pipe in self.pipes]

    def _records(self):
        # Without an upper bound, PostgreSQL reads the whole of a log that has no statistics.
        is_new = f"id > {self.last_old_run} AND id < {1 << 40}"
        return count_rows(self.connection, f"rearm_runs WHERE {is_new} AND outcome = '{self.outcome}'")

    def start(self):
        self._ask("start")

    def wait_for(self, count):
        """Wait until the body has been called so often, and the run log has as many records."""
        wait_until(lambda: sum(each.value for each in self.progress), count, "calls")
        wait_until(self._records, count, "records")

    def drain(self, count):
        """Start, and answer the runs a second until `count` of them are on record."""
        began = time.perf_counter()
        self.start()
        self.wait_for(count)
        return count / (time.perf_counter() - began)

    def stop(self, ids=None):
        """Answer each node's report. Fail unless every call has its record, and each of `ids` ran once.

        With no `ids`, whatever ran must have run once.
        """
        reports = self._ask("stop")
        calls, records = sum(len(each.calls) + len(each.background) for each in reports), self._records()
        require(calls == records, f"{calls:,} calls have {records:,} records that say {self.outcome}")
        ran = [call.id for each in reports for call in each.calls]
        require_each_once(ran, set(ran) if ids is None else ids)
        return reports


def run_once(url, id):
    """Run a task that is due, so that there are rows to copy."""
    with Nodes(url) as nodes:
        nodes.drain(1)
        nodes.stop([id])
