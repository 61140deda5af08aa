"""The DAG `branches`: its sensor in the triggerer, and its stages as pods that small files share."""

import random

import pytest

from tests.e2e.airflow_api import wait_for

DAG = "branches"
BUCKET = "tidegate-drop"
GOOD, BAD = "branches/berlin-e2e.csv", "branches/london-e2e.csv"
TIMEOUT = 1800


def waiting_run(airflow):
    """A run whose sensor is deferred. The DAG has one run at a time, so a scheduled one will do."""

    def look():
        # In this order a run that just starts is not missed. It would give way to a second one.
        active = airflow.runs(DAG, state="queued") + airflow.runs(DAG, state="running")
        if not active:
            airflow.trigger(DAG, wait_minutes=20)
        return next((run for run in active if run.tasks().get("wait") == "deferred"), None)

    wait_for(f"the DAG {DAG}", lambda: airflow.call("GET", f"/api/v2/dags/{DAG}").ok)
    return wait_for(f"a run of {DAG} that waits for a file", look, TIMEOUT)


def deliver(airflow, lake, files):
    """Drop files while a run waits, and give that run once it has ended."""
    run = waiting_run(airflow)
    for key, content in files.items():
        lake.put_object(Bucket=BUCKET, Key=key, Body=content)
    wait_for(f"the end of {run.id}", lambda: run.state in {"success", "failed"}, TIMEOUT)
    return run


def london(units):
    return f"branch,day,product,units,revenue\nLondon,2001-02-13,Tea,{units},2.95\n".encode()


@pytest.fixture(scope="module")
def units():
    """Another number each time, so that the files are new to a cluster that was tested before."""
    return random.randrange(1, 10**9)


@pytest.fixture(scope="module")
def mixed(airflow, lake, units):
    """The run that found one good file and one bad one."""
    berlin = f"Bericht\r\n\r\nBranch;Day;Product;Units;Revenue\r\nBerlin;13.02.2001;Café;{units};1.234,50\r\n"
    for key in (GOOD, BAD):
        lake.delete_object(Bucket=BUCKET, Key=key)
    try:
        yield deliver(airflow, lake, {GOOD: berlin.encode("utf-16"), BAD: london("many")})
    finally:
        for key in (GOOD, BAD):
            lake.delete_object(Bucket=BUCKET, Key=key)


def test_a_bad_file_is_reported_by_name_and_the_other_is_loaded(mixed, sql, units):
    tasks = mixed.get("/taskInstances")["task_instances"]
    pods = sorted((task["task_id"], task["state"]) for task in tasks if task["task_id"].startswith("file."))
    assert pods == [(f"file.{stage}", "success") for stage in ("extract", "load", "transform", "validate")]
    audit = "SELECT status, stage FROM tidegate.runs WHERE pipeline = %s AND batch = %s"
    assert sql(audit, DAG, mixed.summary("report")["batch"]) == [("failed", "transform")]

    assert mixed.state == "failed"
    assert mixed.summary("report")["error"].startswith(f"The file '{BAD}' was not loaded.")
    loaded = sql("SELECT product, units, revenue::text FROM shop.branch_sales WHERE _file = %s", GOOD)
    assert loaded == [("Café", units, "1234.50")]


def test_the_fixed_file_loads_alone_and_a_missing_office_is_named(mixed, airflow, lake, sql, units):
    lake.delete_object(Bucket=BUCKET, Key=BAD)

    run = deliver(airflow, lake, {BAD: london(units)})

    assert run.state == "success", run.tasks()
    report = run.summary("report")
    assert (report["status"], report["loaded"]) == ("loaded", 1)
    assert sql("SELECT units FROM shop.branch_sales WHERE _file = %s", BAD) == [(units,)]
    missing = [text for text in report["warnings"] if text.startswith("Missing:")]
    assert missing, "No office is missing. Did all five drop a sample report?"
    assert "berlin" not in missing[0]
