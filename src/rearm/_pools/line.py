"""What waits for a pool's places. They go in turn to recurring tasks and to the rest, each kind in order of rank.

A rank is the elapsed time at which a run fell due, less a long step for each point of its priority.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import Any, Generic, TypeVar

T = TypeVar("T")

PRIORITY_STEP = 1 << 59  # This is longer than any two due times are apart.

Entry = tuple[int, int, Any, "Line"]  # The rank, a serial number, the item and its line.


class Placeholder:
    """Stands in a line for runs that wait in a database. A place that comes to it is lent, until they are claimed."""

    __slots__ = ("rank", "on_lent", "places")

    def __init__(self, rank: int, on_lent: Callable[[], object]) -> None:
        self.rank, self.on_lent = rank, on_lent
        self.places = 0


class Line:
    """A queue that is sorted by rank, and by arrival among equals.

    A deque inserts and deletes cheaply near either end. That is where nearly everything goes: a run that has just
    fallen due at the back, and stored runs that have waited in a database at the front.
    """

    def __init__(self) -> None:
        self.entries: deque[Entry] = deque()

    def first_rank_after(self, rank: int) -> int | None:
        position = bisect_left(self.entries, (rank + 1,))
        return self.entries[position][0] if position < len(self.entries) else None


class Lines(Generic[T]):
    """A pool's two lines, and before them the runs that have been promised a place. Placeholders are not counted."""

    def __init__(self) -> None:
        self.promised = Line()
        self.lines = Line(), Line()  # The rest, and the recurring tasks.
        self.placeholders = 0
        self._where: dict[T | Placeholder, Entry] = {}
        self._serials = count(1)
        self._passed_over: Line | None = None

    def __len__(self) -> int:
        return len(self._where) - self.placeholders

    def __iter__(self) -> Iterator[T]:
        entries = chain(self.promised.entries, sorted(chain(*(line.entries for line in self.lines))))
        return (item for _, _, item, _ in entries if type(item) is not Placeholder)

    def add(self, item: T | Placeholder, rank: int, line: Line) -> None:
        entries = line.entries
        self._where[item] = entry = rank, next(self._serials), item, line
        if not entries or rank >= entries[-1][0]:
            entries.append(entry)
        else:
            insort(entries, entry)

    def remove(self, item: T | Placeholder) -> None:
        rank, serial, _, line = self._where.pop(item)
        del line.entries[bisect_left(line.entries, (rank, serial))]

    def in_turn(self) -> Line | None:
        """The line that the next place goes to. When the two first meet, that is the one that has waited longer."""
        rest, recurring = self.lines
        if self.promised.entries:
            return self.promised
        if not recurring.entries:
            return rest if rest.entries else None
        if not rest.entries:
            return recurring
        return self._passed_over or (rest if rest.entries[0] < recurring.entries[0] else recurring)

    def take_turn(self, line: Line) -> T | Placeholder:
        """The first in the line gets a place. A placeholder stays where it is."""
        if line is not self.promised:
            other = self.lines[line is self.lines[0]]
            self._passed_over = other if other.entries else None
        item: T | Placeholder = line.entries[0][2]
        if type(item) is not Placeholder:
            del self._where[line.entries.popleft()[2]]
        return item

    def oldest_due(self) -> int | None:
        """When the first of the runs at the usual priority fell due."""
        ranks = []
        for line in self.lines:
            usual = (
                line.entries[position]
                for position in range(bisect_left(line.entries, (-PRIORITY_STEP // 2,)), len(line.entries))
            )
            ranks.append(next((rank for rank, _, item, _ in usual if type(item) is not Placeholder), PRIORITY_STEP))
        return min(ranks) if min(ranks) < PRIORITY_STEP // 2 else None
