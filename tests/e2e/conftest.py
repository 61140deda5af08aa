"""The cluster that is up, reached with the platform's own credentials."""

import json
from pathlib import Path

import boto3
import psycopg
import pytest
from botocore.config import Config

from tests.e2e.airflow_api import Airflow, Api
from tests.e2e.shop_api import Shop
from tidegate.cluster import kind
from tidegate.cluster.access import PLATFORM, Cluster


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster(Path(__file__).parents[2], kind.CONTEXT)
    if not cluster.kubeconfig.exists():
        pytest.exit("No cluster is up. Run `make kind-up` first.", returncode=1)
    return cluster


@pytest.fixture(scope="session")
def connection(cluster):
    def read(connection_id):
        secret = cluster.secret(PLATFORM, f"airflow-conn-{connection_id.replace('_', '-')}")
        return json.loads(secret[f"AIRFLOW_CONN_{connection_id.upper()}"])

    return read


@pytest.fixture(scope="session")
def airflow(cluster):
    login = Api(cluster.url).json("POST", "/auth/token", cluster.secret(PLATFORM, "airflow-admin"))
    return Airflow(cluster.url, login["access_token"])


@pytest.fixture(scope="session")
def connect(cluster, connection):
    """Connects to a database as the warehouse's role."""
    role = connection("warehouse")
    with cluster.forward("postgres", 5432) as port:
        yield lambda database: psycopg.connect(
            host="127.0.0.1",
            port=port,
            user=role["login"],
            password=role["password"],
            dbname=database,
            sslmode="disable",
            autocommit=True,
        )


@pytest.fixture(scope="session")
def sql(connect):
    with connect("warehouse") as warehouse:
        yield lambda query, *values: warehouse.execute(query, values).fetchall()


@pytest.fixture(scope="session")
def s3(cluster):
    """Makes an S3 client from an access key."""
    with cluster.forward("minio", 9000) as port:
        yield lambda login, password: boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            region_name="us-east-1",
            aws_access_key_id=login,
            aws_secret_access_key=password,
            config=Config(proxies={}),
        )


@pytest.fixture(scope="session")
def lake(s3, connection):
    keys = connection("lake")
    return s3(keys["login"], keys["password"])


@pytest.fixture(scope="session")
def shop(cluster, connection):
    """The sample API with its clock stopped, so that the table can be compared with it."""
    with cluster.forward("shop", 8000) as port:
        shop = Shop(f"http://127.0.0.1:{port}", connection("shop_api")["password"])
        shop.set_faults()
        shop.set_faults(frozen=True)
        yield shop
        shop.set_faults()


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    if delays := [value for report in reports for name, value in report.user_properties if name == "alert"]:
        terminalreporter.section("from the moment that it could be known to its message")
        terminalreporter.line("\n".join(delays))
