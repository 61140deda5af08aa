"""One run of one pipeline, through Airflow's API."""

import time
from typing import Any
from urllib.parse import quote

import requests
from urllib3.util import Retry

from tidegate.cluster.access import Cluster
from tidegate.cluster.airflow import release_on
from tidegate.cluster.programs import ProgramFailed
from tidegate.errors import BadConfig, Temporary

MINUTES = 30


def run_pipeline(cluster: Cluster) -> str:
    if not (name := release_on(cluster).values().get("smokePipeline")):
        raise BadConfig(f"Nothing is deployed to {cluster.environment}.")
    with (
        cluster.forward("airflow-api-server", 8080, cluster.namespace) as port,
        requests.Session() as session,
    ):
        session.trust_env = False  # A proxy cannot reach this machine's loopback.
        # After a first deploy, the DAG may not have been parsed yet.
        patience = Retry(total=6, backoff_factor=1, status_forcelist=[404, 503], raise_on_status=False)
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=patience))

        def call(method: str, path: str, body: object = None) -> Any:
            try:
                answer = session.request(method, f"http://127.0.0.1:{port}{path}", json=body, timeout=60)
            except requests.RequestException as error:
                raise Temporary(f"Airflow's API gave no answer ({type(error).__name__}).") from None
            if not answer.ok:
                raise ProgramFailed(f"Airflow answered {answer.status_code} to {path}: {answer.text}")
            return answer.json()

        login = call("POST", "/auth/token", cluster.secret(cluster.namespace, "airflow-admin"))
        session.headers["Authorization"] = f"Bearer {login['access_token']}"
        dag = f"/api/v2/dags/{quote(name)}"
        if call("GET", dag)["is_paused"]:
            raise BadConfig(f"{name} is paused, so it cannot run. Resume it, or change `smokePipeline`.")
        run_id = call("POST", f"{dag}/dagRuns", {"logical_date": None})["dag_run_id"]
        run, deadline = f"{dag}/dagRuns/{quote(run_id)}", time.monotonic() + MINUTES * 60
        while (state := call("GET", run)["state"]) in {"queued", "running"} and time.monotonic() < deadline:
            time.sleep(3)
        tasks = call("GET", f"{run}/taskInstances")["task_instances"]
    states = ", ".join(f"{task['task_id']} {task['state']}" for task in tasks)
    said = f"{name}, run {run_id}: {state} ({states})."
    if state != "success":
        raise ProgramFailed(said)
    return said
