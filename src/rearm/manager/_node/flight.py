"""A turn on its way through the database, whose commit may be left to a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context

from rearm.manager._node.turn import Turn


class Flight:
    """`make` sets `turn`, and yields once, where the rest is mostly waiting for the database."""

    def __init__(self, make: Callable[[Flight], Iterator[None]]) -> None:
        self.turn: Turn | None = None
        self.error: BaseException | None = None
        self._steps = make(self)
        self._context = copy_context()  # Calls join the context's transaction, and two turns may be open at once.
        self._thread: threading.Thread | None = None

    def run(self) -> None:
        """Do all that is left."""
        self._advance(list)

    def start(self, thread_name: str) -> None:
        """Do the first part, and leave the rest to a thread."""
        self._advance(next)
        thread = threading.Thread(target=self.run, name=thread_name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The process can start no more threads.
            self.run()
        else:
            self._thread = thread

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _advance(self, through: Callable[[Iterator[None]], object]) -> None:
        try:
            self._context.run(through, self._steps)
        except BaseException as error:
            self.error = error
