"""A FastAPI application whose scheduler starts and stops with it.

    pip install fastapi uvicorn
    uvicorn --app-dir examples fastapi_lifespan:app

It serves the `item,price` lines of prices.csv in the working folder, and reads them again every 30 s.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Response

from rearm import TaskScheduler

PRICES = Path("prices.csv")

scheduler = TaskScheduler(shutdown_timeout="25s")  # under the 30 s that Kubernetes allows
prices: dict[str, str] = {}


@scheduler.scheduled(fixed_delay="${prices.reload:30s}", timeout="5m")
async def reload_prices() -> None:
    """Runs on the server's own loop, so it may share clients and data with the routes."""
    global prices
    print("loading prices", flush=True)
    text = await asyncio.to_thread(PRICES.read_text) if PRICES.exists() else ""
    prices = dict(line.split(",") for line in text.split())
    print(f"loaded {len(prices)} prices", flush=True)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with scheduler:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/prices")
async def get_prices() -> dict[str, str]:
    return prices


@app.get("/health")
async def get_health(response: Response) -> dict[str, object]:
    health = scheduler.health()
    response.status_code = 200 if health.ok else 503
    return {"ok": health.ok, "problems": health.problems}
