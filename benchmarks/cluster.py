"""Whole runs of the sample DAGs, on the local cluster that is up."""

import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from benchmarks.rig import ROOT, Rig
from tests.e2e.airflow_api import Airflow, Api, Run, wait_for
from tests.e2e.stores import s3_at
from tidegate.errors import BadConfig
from tidegate.ops.cluster.access import PLATFORM, Cluster
from tidegate.ops.cluster.local import local_cluster
from tidegate.stores.summary import STAGES

RECORDS = 100
BAD_EVERY = 400
BUCKET = "tidegate-drop"


def dag_runs(rig: Rig, size: int, rounds: int) -> None:
    """Runs of `orders`, from queued to done. CLUSTER_ROOT may name another checkout, whose cluster is up."""
    with _logged_in() as (_, airflow):

        def run(days: float) -> Run:
            _await_quiet(airflow, "orders")
            since = datetime.now(UTC) - timedelta(days=days)
            ended = airflow.trigger("orders", since=f"{since:%Y-%m-%dT%H:%M:%SZ}").finished()
            if ended.tasks().get("load") != "success":
                raise SystemExit(f"The run {ended.id} of orders loaded nothing: {ended.tasks()}")
            return ended

        # The first run warms the cluster, and shows how many days hold that many orders.
        days = 30 * RECORDS / run(30).summary("load")["extracted"]
        sys.stdout.write(f"\n| Records | Queued to done, s | {' | '.join(STAGES)} |\n{'|--:' * 6}|\n")
        seconds = []
        for _ in range(2 * rounds + 1):
            facts = (one := run(days)).get()
            queued, ended = (datetime.fromisoformat(facts[name]) for name in ("queued_at", "end_date"))
            seconds.append((ended - queued).total_seconds())
            tasks = " | ".join(f"{one.tasks('duration')[stage]:.1f}" for stage in STAGES)
            sys.stdout.write(f"| {one.summary('load')['extracted']} | {seconds[-1]:.1f} | {tasks} |\n")
    sys.stdout.write(f"| median | {median(seconds):.1f} | | | | |\n")


def many_files(rig: Rig, size: int, rounds: int) -> None:
    """One run of `branches` over 1,000 files, a few of them bad. The good ones' rows stay in its table."""
    mark, count = secrets.token_hex(3), min(size // 1_000, 1_000)
    units = {f"branches/{mark}-{at:04}.csv": "many" if at % BAD_EVERY == 1 else at for at in range(count)}
    with _logged_in() as (cluster, airflow), cluster.forward("minio", 9000) as port:
        keys = json.loads(cluster.secret(PLATFORM, "airflow-conn-lake")["AIRFLOW_CONN_LAKE"])
        lake = s3_at(port, keys["login"], keys["password"])
        airflow.trigger("branches").finished()  # which ends a scheduled run's wait, and takes what lies there
        try:
            with _paused(airflow, "branches"):
                for key, sold in units.items():
                    rows = f"branch,day,product,units,revenue\nBench,2001-01-01,{key},{sold},2.95\n"
                    lake.put_object(Bucket=BUCKET, Key=key, Body=rows.encode())
                run = next(iter(_open_runs(airflow, "branches")), None) or airflow.trigger("branches")
            began = time.monotonic()
            wait_for(f"the end of {run.id}", lambda: run.state in {"success", "failed"}, 3_600)
            seconds = time.monotonic() - began
        finally:
            lake.delete_objects(Bucket=BUCKET, Delete={"Objects": [{"Key": key} for key in units]})
        tasks, report = run.get("/taskInstances")["task_instances"], run.summary("report")
        airflow.trigger("branches").finished()  # which ends the incident
    pods = sum(task["try_number"] for task in tasks if task["task_id"].startswith("file."))
    bad = [key for key, sold in units.items() if sold == "many"]
    named = sum(key in (report["error"] or "") for key in bad)
    sys.stdout.write(f"\n| Files | Rows loaded | Bad files named | Pods | Wall s |\n{'|--:' * 5}|\n")
    sys.stdout.write(
        f"| {count:,} | {report['loaded']:,} | {named} of {len(bad)} | {pods} | {seconds:.0f} |\n"
    )


@contextmanager
def _logged_in() -> Iterator[tuple[Cluster, Airflow]]:
    try:
        cluster = local_cluster(Path(os.environ.get("CLUSTER_ROOT") or ROOT))
    except BadConfig as error:
        raise SystemExit(str(error)) from None
    with cluster.forward("airflow-api-server", 8080, PLATFORM) as port:
        url = f"http://127.0.0.1:{port}"
        login = Api(url).json("POST", "/auth/token", cluster.secret(PLATFORM, "airflow-admin"))
        yield cluster, Airflow(url, login["access_token"])


@contextmanager
def _paused(airflow: Airflow, dag: str) -> Iterator[None]:
    airflow.json("PATCH", f"/api/v2/dags/{dag}", {"is_paused": True})
    try:
        yield
    finally:
        airflow.json("PATCH", f"/api/v2/dags/{dag}", {"is_paused": False})


def _open_runs(airflow: Airflow, dag: str) -> list[Run]:
    return airflow.runs(dag, state="running") + airflow.runs(dag, state="queued")


def _await_quiet(airflow: Airflow, dag: str) -> None:
    """A load starts the marts that read its table, and their pods would share the cores."""
    time.sleep(5)
    others = ("monthly_revenue", "revenue_export")
    wait_for("the end of other runs", lambda: not any(_open_runs(airflow, one) for one in (dag, *others)))
