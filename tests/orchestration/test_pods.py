"""The real operator under real Airflow. The cluster is an imitation; tests/e2e has the real one."""

import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from tests.orchestration.kubernetes_api import OWNER, arguments, event, exited, status
from tests.orchestration.projects import add_pipeline
from tests.orchestration.runs import airflow, asset_events, parse, run_task, states, summary, tries, trigger
from tidegate.cli import console
from tidegate.orchestration.dags import parse_project
from tidegate.orchestration.params import run_batch
from tidegate.stores.batch import run_mark
from tidegate.stores.summary import Summary

FAILED_AT_EXTRACT = ["failed", "upstream_failed", "upstream_failed", "upstream_failed"]


@pytest.fixture
def orders(airflow_project, cluster):
    """Parse anew for each run, as Airflow does."""

    def build(**settings):
        add_pipeline(airflow_project, "orders", **settings)
        return parse(airflow_project).dags["orders"]

    return build


def batches(cluster):
    return [arguments(pod)[3] for pod in cluster.created]


def test_each_stage_is_one_plain_pod_with_only_its_own_connections(orders, cluster):
    cluster.fate = lambda pod: exited(pod, extracted=3, loaded=2, rejected=1, duplicates=0)
    dag = orders()

    run = dag.test(logical_date=None)

    assert run.state == "success"
    assert all(isinstance(task, KubernetesPodOperator) for task in dag.tasks)
    batch = summary(run, "extract")["batch"]
    for stage, pod in zip(["extract", "transform", "validate", "load"], cluster.created, strict=True):
        [container] = pod["spec"]["containers"]
        command = ["tidegate", stage, "orders", "--batch", batch, "--summary-file", "/dev/termination-log"]
        assert container["command"] + container["args"] == command
        assert (pod["metadata"]["namespace"], container["image"]) == ("etl", "registry.test/etl:1")
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["metadata"]["ownerReferences"] == [OWNER]
        secrets = {each["name"]: each["valueFrom"]["secretKeyRef"]["name"] for each in container["env"]}
        assert secrets == {
            "AIRFLOW_CONN_LAKE": "airflow-conn-lake",
            "AIRFLOW_CONN_WAREHOUSE": "airflow-conn-warehouse" + ("-loader" if stage == "load" else ""),
            **({"AIRFLOW_CONN_SHOP_API": "airflow-conn-shop-api"} if stage == "extract" else {}),
        }
    counts = {"extracted": 3, "loaded": 2, "rejected": 1, "duplicates": 0}
    assert asset_events() == [("shop.orders", {"batch": batch, **counts})]
    assert cluster.pods == {}


def test_only_the_transform_of_a_pipeline_that_hashes_gets_the_key(airflow_project, cluster):
    for mask in ("hash", "redact"):
        columns = {"id": "bigint", "email": {"type": "text", "mask": mask}}
        add_pipeline(airflow_project, mask, cursor=None, table={"name": mask, "columns": columns})

    tasks = [task for dag in parse(airflow_project).dags.values() for task in dag.tasks]

    holders = [task for task in tasks if "airflow-conn-mask" in [one.secret for one in task.secrets]]
    assert [(task.dag_id, task.task_id) for task in holders] == [("hash", "transform")]


def test_a_pipeline_with_a_template_of_its_own_gets_it_and_no_other_does(airflow_project, cluster):
    shared = Path(os.environ["TIDEGATE_POD_TEMPLATE"])
    own = shared.with_name("pod.orders.yaml")
    own.write_text(shared.read_text())
    for name in ("orders", "refunds"):
        add_pipeline(airflow_project, name)

    dags = parse(airflow_project).dags

    assert {task.pod_template_file for task in dags["orders"].tasks} == {str(own)}
    assert {task.pod_template_file for task in dags["refunds"].tasks} == {str(shared)}


def test_a_source_cannot_have_one_of_the_platforms_connections(airflow_project, cluster):
    add_pipeline(airflow_project, "orders")
    file = airflow_project / "pipelines/orders.yml"
    file.write_text(file.read_text().replace("shop_api", "backups"))

    [problem] = parse_project(airflow_project).problems

    assert "'backups' is the platform's own" in problem


@pytest.mark.parametrize(
    ("empty_at", "expected"),
    [("extract", ["success", "skipped", "skipped", "skipped"]), ("load", ["success"] * 3 + ["skipped"])],
)
def test_a_run_that_loads_nothing_succeeds_and_leaves_the_asset_alone(orders, cluster, empty_at, expected):
    cluster.fate = lambda pod: exited(pod, status="empty") if arguments(pod)[0] == empty_at else exited(pod)

    run = orders().test()

    assert (run.state, states(run), asset_events()) == ("success", expected, [])


@pytest.mark.parametrize(("code", "expected_tries"), [(65, 1), (78, 1), (75, 2)])
def test_only_a_temporary_failure_is_retried_and_on_the_same_batch(orders, cluster, code, expected_tries):
    cluster.fate = lambda pod: exited(pod, code, error="The API said {{ no }}.")
    dag = orders()
    messages = []
    dag.get_task("extract").on_failure_callback = [lambda context: messages.append(str(context["exception"]))]

    run = dag.test()

    assert (run.state, states(run), tries(run, "extract")) == ("failed", FAILED_AT_EXTRACT, expected_tries)
    assert messages == ["The API said {{ no }}."]
    assert batches(cluster) == [summary(run, "extract")["batch"]] * expected_tries


@pytest.mark.parametrize(
    ("fate", "cause"),
    [
        (
            status("Failed", {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            "The pod was killed for using too much memory (its limit: 512Mi).",
        ),
        (
            status("Pending", {"waiting": {"reason": "ErrImagePull", "message": "not found"}}),
            "The image registry.test/etl:1 cannot be pulled.",
        ),
        (
            status("Pending", {"waiting": {"reason": "CreateContainerConfigError", "message": "no secret"}}),
            "The pod cannot start: no secret.",
        ),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "The node was low on disk."},
            "Kubernetes stopped the pod (Evicted): The node was low on disk.",
        ),
        (status("Succeeded", {"terminated": {"exitCode": 0}}), "The pod exited with code 0 and gave no"),
        (
            {
                "phase": "Pending",
                "conditions": [{"type": "PodScheduled", "status": "False", "message": "0/1"}],
            },
            "No node has room for the pod: 0/1",
        ),
        (None, "The pod was deleted before it ended"),
    ],
)
def test_a_pod_that_leaves_no_summary_fails_with_a_plain_cause(orders, cluster, fate, cause):
    cluster.fate = lambda pod: fate
    dag = orders(retries=0)
    dag.get_task("extract").schedule_timeout_seconds = 0
    run = trigger("orders")

    error = str(run_task(dag, run, "extract"))

    assert error.startswith(cause)
    kinds = {"memory": "memory", "The image": "image", "exited with code": "failed"}
    assert summary(run, "extract")["error_code"] == next(
        (kind for words, kind in kinds.items() if words in error), "pod"
    )
    assert (states(run)[0], summary(run, "extract")["error"]) == ("failed", error)
    assert cluster.pods == {}


def test_an_error_of_the_operator_itself_is_the_cause_and_is_retried(orders, cluster):
    dag = orders()
    Path(os.environ["TIDEGATE_POD_TEMPLATE"]).write_text("spec: [")

    run = dag.test()

    assert (states(run), tries(run, "extract")) == (FAILED_AT_EXTRACT, 2)
    assert summary(run, "extract")["error"].startswith("ParserError: ")


def test_a_pod_that_outlasts_the_timeout_is_deleted(orders, cluster):
    cluster.fate = lambda pod: status("Running", {"running": {}})

    error = run_task(orders(timeout="1s", retries=0), run := trigger("orders"), "extract")

    assert str(error).startswith("extract was stopped after 0:00:01.")
    assert summary(run, "extract")["error_code"] == "timeout"
    assert (len(cluster.created), cluster.pods) == (1, {})


def test_clearing_a_later_task_keeps_the_batch_and_clearing_extract_starts_one(orders, cluster):
    cluster.fate = lambda pod: (
        exited(pod, 65, error="Bad.") if arguments(pod)[0] != "extract" else exited(pod)
    )
    run = orders().test()
    first = summary(run, "extract")["batch"]

    airflow("tasks", "clear", "orders", "--task-regex", "transform", "--yes")
    run_task(orders(), run, "transform")
    airflow("tasks", "clear", "orders", "--yes")
    run_task(orders(), run, "extract")
    run_task(orders(), run, "transform")

    second = summary(run, "extract")["batch"]
    assert second != first
    assert batches(cluster) == [first, first, first, second, second]
    assert run_mark(first) == run_mark(second) is not None


def leave_a_load_running(orders, cluster):
    """Return a run whose load is to be tried again while its first pod, abandoned, still runs."""
    cluster.fate = lambda pod: exited(pod, 75, error="Down.") if arguments(pod)[0] == "load" else exited(pod)
    run = orders(retries=0).test()
    airflow("tasks", "clear", "orders", "--task-regex", "load", "--yes")
    pod = cluster.created[-1]
    del pod["metadata"]["labels"]["already_checked"]
    cluster.pods[pod["metadata"]["name"]] = pod
    reads = iter([status("Running", {"running": {}})] * 2)
    cluster.fate = lambda pod: next(reads, None) or exited(pod)
    return run, pod


def test_a_retry_waits_for_the_pod_that_still_runs_and_starts_no_other(orders, cluster):
    run, _ = leave_a_load_running(orders, cluster)

    assert run_task(orders(), run, "load") is None
    assert (len(cluster.created), len(asset_events()), cluster.pods) == (4, 1, {})


def test_a_pod_left_over_from_another_batch_does_not_count_as_the_load(orders, cluster):
    run, pod = leave_a_load_running(orders, cluster)
    arguments(pod)[3] = "older"

    assert "left over from batch older" in str(run_task(orders(), run, "load"))
    assert (asset_events(), cluster.pods) == ([], {})


@pytest.mark.parametrize("phase", ["Pending", "Running"])
def test_a_task_ends_with_its_container_and_does_not_wait_for_the_pods_phase(orders, cluster, phase):
    cluster.fate = lambda pod: exited(pod) | {"phase": phase}

    run = orders(timeout="20s", retries=0).test(logical_date=None)

    assert (run.state, cluster.pods) == ("success", {})


@pytest.mark.parametrize("allows_watch", [True, False])
def test_a_pod_is_polled_only_where_it_cannot_be_watched(orders, cluster, allows_watch):
    starting = status("Pending", {"waiting": {"reason": "ContainerCreating"}})
    states = iter([starting])
    cluster.fate, cluster.allows_watch = lambda pod: next(states, None) or exited(pod), allows_watch
    dag, run = orders(retries=0), trigger("orders")

    assert run_task(dag, run, "extract") is None
    assert (summary(run, "extract")["status"], cluster.pods) == ("extracted", {})
    assert (cluster.reads == 0) == allows_watch


@pytest.mark.parametrize("line", [b"", b"<html>", b'{"type": "ERROR", "object": {"code": 500}}'])
def test_a_watch_that_sends_an_odd_line_does_not_fail_the_task(orders, cluster, line):
    cluster.watch_lines = [line]
    dag, run = orders(retries=0), trigger("orders")

    assert run_task(dag, run, "extract") is None
    assert summary(run, "extract")["status"] == "extracted"


def test_a_pull_that_fails_is_told_with_its_first_cause_and_the_pods_events(orders, cluster):
    refused = status("Pending", {"waiting": {"reason": "ErrImagePull", "message": "401 Unauthorized"}})
    backing_off = status("Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off"}})
    task_ended = threading.Event()

    def lines():
        yield event(cluster.created[-1], refused)
        task_ended.wait(8)
        cluster.fate = lambda _: backing_off

    cluster.fate, cluster.watch_lines = lambda _: refused, lines()
    error = run_task(orders(retries=0), trigger("orders"), "extract")
    task_ended.set()

    assert "401 Unauthorized" in str(error)
    assert cluster.event_reads


def test_a_summary_that_is_cut_in_a_pod_with_sidecars_is_taken_from_its_log(
    orders, cluster, tmp_path, monkeypatch, capfdbinary
):
    dag, file = orders(), tmp_path / "termination-log"
    monkeypatch.setattr(console, "TERMINATION_LOG", file)
    run = trigger("orders")
    error, batch = "Größe " * 400, run_batch({"dag_run": run, "params": {}})
    failed = Summary(pipeline="orders", batch=batch, stage="extract", status="failed", error=error)
    capfdbinary.readouterr()
    console.report(failed, as_json=False, file=file)
    [line] = [one for one in capfdbinary.readouterr().out.splitlines() if one.startswith(b"Summary: ")]
    cluster.log = b"2026-01-01T00:00:00Z " + line + b"\n"
    message = file.read_bytes()[: 12 * 1024 // 6].decode(errors="replace")
    ended = {"exitCode": 65, "message": message, "finishedAt": datetime.now(UTC).isoformat()}
    cluster.fate = lambda _: status("Failed", {"terminated": ended})

    assert str(run_task(dag, run, "extract")) == error
