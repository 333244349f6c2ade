import pytest
from fastapi.testclient import TestClient
from servers import new_database
from web_support import BEARER, TOKEN, manager_with_handlers

from rearm.web import create_app


@pytest.fixture
def url(request, tmp_path):
    """SQLite, unless the test parametrises it."""
    with new_database(getattr(request, "param", "sqlite"), tmp_path) as url:
        yield url


@pytest.fixture
def manager(url, scheduler):
    """On the manual clock."""
    yield manager_with_handlers(scheduler, url)
    scheduler.shutdown()


@pytest.fixture
def api(manager):
    with TestClient(create_app(manager, token=TOKEN), headers=BEARER) as client:
        yield client
