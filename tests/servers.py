"""Fixtures for the database and Redis servers that the environment names. Each test gets a database of its own."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

VARIABLES = {"postgres": "REARM_TEST_POSTGRES", "mysql": "REARM_TEST_MYSQL", "redis": "REARM_TEST_REDIS"}
DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}


def server_url(kind):
    url = os.environ.get(VARIABLES[kind])
    if not url:
        pytest.skip(f"set {VARIABLES[kind]} to a server's URL to run this")
    return url


@contextmanager
def new_database(kind, folder):
    """The URL of an empty database, which is removed afterwards."""
    if kind == "sqlite":
        yield f"sqlite:///{folder / 'rearm.db'}"
        return
    url, name = sa.make_url(server_url(kind)).set(drivername=DRIVERS[kind]), f"rearm_test_{uuid.uuid4().hex}"
    admin = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name}{' WITH (FORCE)' if kind == 'postgres' else ''}")


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def database(request, tmp_path):
    with new_database(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def redis_url():
    return server_url("redis")
