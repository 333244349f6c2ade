"""A WSGI application with a scheduler in each gunicorn worker. gunicorn.conf.py starts and stops it.

    pip install gunicorn
    cd examples/gunicorn_app
    gunicorn app:application            # with or without --preload

Each worker serves the `item,price` lines of prices.csv in the working folder, and reads them again every 30 s.
"""

import json
import logging
from pathlib import Path

from rearm import TaskScheduler

PRICES = Path("prices.csv")

log = logging.getLogger("gunicorn.error")  # gunicorn's own log

scheduler = TaskScheduler(shutdown_timeout="25s")  # under gunicorn's graceful_timeout
prices: dict[str, str] = {}


@scheduler.scheduled(fixed_delay="${prices.reload:30s}", timeout="5m")
def reload_prices() -> None:
    """Every worker runs this, which suits a cache. Work that must happen once needs a lock or a stored task."""
    global prices
    log.info("loading prices")
    text = PRICES.read_text() if PRICES.exists() else ""
    prices = dict(line.split(",") for line in text.split())
    log.info("loaded %d prices", len(prices))


def application(environ, start_response):
    status, reply = "200 OK", prices
    if environ["PATH_INFO"] == "/health":
        health = scheduler.health()
        reply = {"ok": health.ok, "problems": health.problems}
        status = status if health.ok else "503 Service Unavailable"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(reply).encode()]
