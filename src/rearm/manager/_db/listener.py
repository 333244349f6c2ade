"""Hearing PostgreSQL's notifications. They are hints that save a wait for the next poll, and may be lost."""

from __future__ import annotations

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rearm._log import logger
from rearm.manager._db.database import Database
from rearm.manager._db.dialects.postgresql import CHANNEL, is_pooled

WAKE_UP = "due"  # The message that something has changed, so that every node is to look.

_RECONNECT_AFTER = 2  # Seconds.
_CHECK_EVERY = 30  # Seconds. A connection that has gone silent says nothing until it is asked.


class Listener:
    """`serve` calls `heard` with each message, and with `WAKE_UP` whenever some may have been missed, until `stop`."""

    def __init__(self, database: Database, heard: Callable[[str], None]) -> None:
        self._database, self._heard = database, heard
        self._stopped, self._stopper = socket.socketpair()
        self._stopped.settimeout(_RECONNECT_AFTER)

    @staticmethod
    def suits(database: Database) -> bool:
        return database.engine.driver == "psycopg"

    def serve(self) -> None:
        with self._stopped:
            while True:
                try:
                    return self._listen()
                except Exception as error:  # The claim loop reports outages, and polls meanwhile.
                    logger().debug("not listening for notifications: %s", type(error).__name__)
                with suppress(TimeoutError):
                    self._stopped.recv(1)
                    return

    def stop(self) -> None:
        with suppress(OSError), self._stopper:  # A forked child shares the socket, so closing it would tell nobody.
            self._stopper.send(b".")

    def _listen(self) -> None:
        pooled = self._database.engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        with connection, selectors.DefaultSelector() as selector:
            # Through a pooler, notifications would go to whichever client has the server's connection next.
            if is_pooled(connection):
                return
            connection.autocommit = True
            connection.add_notify_handler(lambda notification: self._heard(notification.payload))
            connection.execute(f"LISTEN {CHANNEL}")
            self._heard(WAKE_UP)
            for file in self._stopped, connection:
                selector.register(file, selectors.EVENT_READ)
            while self._stopped not in (ready := [key.fileobj for key, _ in selector.select(_CHECK_EVERY)]):
                if not ready:
                    connection.execute("SELECT 1")
                    continue
                connection.pgconn.consume_input()
                while (notification := connection.pgconn.notifies()) is not None:
                    self._heard(notification.extra.decode(connection.info.encoding))
