"""The HTTP API and the console, as one ASGI app. Needs the `web` extra."""

from importlib.util import find_spec

from rearm._errors import missing_extra

if find_spec("fastapi") is None or find_spec("sqlalchemy") is None:
    raise missing_extra("rearm.web", "web")

from rearm.web._app import create_app

__all__ = ["create_app"]
