"""What the web tests share. The fixtures are in conftest.py."""

import socket
import threading
from contextlib import contextmanager
from typing import Literal

import sqlalchemy as sa
import uvicorn
from support import PATIENCE

from rearm.manager import TaskManager

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
NIGHTLY = {"handler": "push", "params": {"merchant": "A"}, "cron": "0 0 2 * * ?"}


def manager_with_handlers(scheduler, url, **options):
    manager = TaskManager(scheduler, url, node="node-1", **options)

    @manager.handler("push")
    def push(merchant: str, channel: Literal["email", "sms"] = "email", limit: int | None = None, fail: bool = False):
        """Send a merchant its orders."""
        if fail:
            raise ValueError(f"no answer from {merchant}")

    @manager.handler("anything")
    def anything(**params):
        pass

    return manager


def execute(url, statement):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(statement)


def refusal(response):
    assert response.json().keys() == {"code", "detail", "field"}
    return response.status_code, response.json()["field"]


@contextmanager
def served(app):
    """The address of `app` on a real server. Its socket listens already, so there is no start to wait for."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
