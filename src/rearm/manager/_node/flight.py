"""A turn on its way through the database, in the claim loop's thread or in one of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable

from rearm.manager._node.turn import Turn


class Flight:
    """`make` sets `turn`, decides what that is to do, calls `has_decided`, and then writes and commits.

    The loop waits for the decisions, so only the writing and the commit can run beside anything else that it does.
    """

    def __init__(self, make: Callable[[Flight], None]) -> None:
        self.turn: Turn | None = None
        self.error: BaseException | None = None
        self._make = make
        self._decided: threading.Event | None = None
        self._thread: threading.Thread | None = None

    def run(self) -> None:
        try:
            self._make(self)
        except BaseException as error:
            self.error = error
        finally:
            self.has_decided()

    def start(self, thread_name: str) -> None:
        """Return once the decisions are made."""
        self._decided, thread = threading.Event(), threading.Thread(target=self.run, name=thread_name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The process can start no more threads.
            self.run()
        else:
            self._thread = thread
            self._decided.wait()

    def has_decided(self) -> None:
        if self._decided is not None:
            self._decided.set()

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()
