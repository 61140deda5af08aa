"""Real servers on loopback, shared by all tests. Each starts when a test first asks for it."""

import itertools
import json
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from psycopg import sql

from tests import economies
from tests.browser import browser, tab  # noqa: F401
from tests.databases import app_mysql, app_postgres, mysql_source, postgres_source  # noqa: F401
from tests.economies import built_once  # noqa: F401
from tests.fake_api import running_api
from tests.project import Project
from tests.public_data import public_data  # noqa: F401
from tidegate.ops.sandbox.postgres import connect, running_postgres
from tidegate.ops.sandbox.s3 import running_s3
from tidegate.stores import secrets

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "GX_ANALYTICS_ENABLED": "false"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_prefixes = (f"test{number}" for number in itertools.count())


def pytest_collection_finish():
    economies.compile_the_source()
    economies.collect_garbage_seldom()


@pytest.fixture(scope="session")
def needs():
    def check(program):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")

    return check


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        with connect(server.connection) as session:
            # Tests crash Postgres, never the machine, so nothing needs to reach the disk.
            session.execute("ALTER SYSTEM SET fsync = off")
            session.execute("SELECT pg_reload_conf()")
            economies.log_in_quickly(session, server.connection["password"])
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3"), "moto") as server:
        yield server


@pytest.fixture
def stores(postgres, s3):
    """The connections of an empty warehouse and an empty lake."""
    with connect(postgres.connection) as session:
        ours = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'"
        for (name,) in session.execute(ours).fetchall():
            session.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(name)))
        session.execute("CREATE SCHEMA public")
    return {"warehouse": postgres.connection, "lake": s3.create_buckets(next(_prefixes))}


@pytest.fixture
def api():
    with running_api() as server:
        yield server


@pytest.fixture
def project(tmp_path, monkeypatch, stores, s3, api):
    """An empty project as the current folder, with the connections `warehouse`, `lake` and `api`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(secrets, "_patterns", {})
    monkeypatch.setattr(secrets, "_telltales", set())
    monkeypatch.setattr(secrets, "_may_quote", True)
    for name, connection in (stores | {"api": api.connection}).items():
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(connection))
    return Project(tmp_path, stores, s3, monkeypatch)
