"""Jobs that a command runs and waits for, such as a backup or a restore, and what a failed pod says."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from tidegate.ops.cluster.access import Cluster
from tidegate.ops.cluster.programs import ProgramFailed, console

# Kubernetes would go on trying for as long as the job may last.
HOPELESS = {"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}
# Long enough for an autoscaler to add a node, and for that to pull the image.
IDLE_SECONDS = 600


def run_job(cluster: Cluster, purpose: str, spec: dict[str, Any]) -> str:
    """Return what its containers printed. An interrupted command leaves the job to finish."""
    name = f"{purpose}-{secrets.token_hex(4)}"
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    cluster.kubectl("create", cluster.scope, "--filename=-", stdin=json.dumps(job))
    active_at = time.monotonic()
    while True:
        status = cluster.get("job", name, cluster.scope)["status"]
        pods = cluster.get("pods", cluster.scope, f"--selector=job-name={name}")["items"]
        ended = {each["type"]: each.get("message", "") for each in status.get("conditions", [])}
        stuck = [
            f"{container['image']}: {waiting.get('message', waiting['reason'])}"
            for _, container in _containers(pods)
            if (waiting := container["state"].get("waiting", {})).get("reason") in HOPELESS
        ]
        if any("running" in container["state"] for _, container in _containers(pods)):
            active_at = time.monotonic()
        elif time.monotonic() - active_at > IDLE_SECONDS:
            stuck += _why_idle(cluster, pods)
        if stuck or ended.keys() & {"Complete", "Failed"}:
            break
        time.sleep(2)
    try:
        if "Complete" not in ended:
            causes = [*stuck, *last_words(cluster, pods)] or [ended["Failed"]]
            raise ProgramFailed("\n".join([f"The {purpose} job failed.", *causes]))
        done = next(pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Succeeded")
        return cluster.kubectl("logs", cluster.scope, done, "--all-containers").strip()
    finally:
        cluster.kubectl("delete", "job", name, cluster.scope, "--wait=false")


def _why_idle(cluster: Cluster, pods: list[Any]) -> list[str]:
    conditions = [each for pod in pods for each in pod["status"].get("conditions", [])]
    return [
        f"Nothing of it ran for {IDLE_SECONDS // 60} minutes. See `kubectl get events {cluster.scope}`.",
        *(each["message"] for each in conditions if each["type"] == "PodScheduled" and "message" in each),
    ]


def last_words(cluster: Cluster, pods: list[Any], earlier: Sequence[Any] = ()) -> list[str]:
    """The end of each failed container's log, unless the same failure is among the `earlier` pods."""
    known = {(pod["uid"], one["name"], _failures(one)) for pod, one in _containers(earlier)}
    failed = {
        one["name"]: pod
        for pod, one in _containers(pods)
        if _failures(one) and (pod["uid"], one["name"], _failures(one)) not in known
    }
    end = ("--tail=15", "--ignore-errors")
    return [
        f"{name} in {pod['name']} said:\n"
        + cluster.kubectl("logs", f"--namespace={pod['namespace']}", pod["name"], name, *end)
        for name, pod in failed.items()
    ]


def _failures(container: Any) -> int:
    return int(container["restartCount"] + bool(container["state"].get("terminated", {}).get("exitCode")))


def _containers(pods: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    for pod in pods:
        for kind in ("initContainerStatuses", "containerStatuses"):
            yield from ((pod["metadata"], container) for container in pod["status"].get(kind, []))


def back_up(cluster: Cluster, database: str = "") -> str:
    """Back up one database or both, and return the backup's name."""
    said = _run_cronjob(cluster, "backup", DATABASES=database).splitlines()
    for warning in said[:-1]:
        console.print(warning)
    return said[-1]


def check_restore(cluster: Cluster) -> str:
    """Restore each database's newest backup into a scratch database. Returns the job's account."""
    return _run_cronjob(cluster, "restore-check")


def restore(cluster: Cluster, database: str, backup: str = "") -> str:
    """From the latest backup, if none is named. Returns the job's account of what it did."""
    with _airflow_stopped(cluster) if database == "airflow" else nullcontext():
        return _run_cronjob(cluster, "restore", DATABASE=database, BACKUP=backup)


def _run_cronjob(cluster: Cluster, name: str, **variables: str) -> str:
    spec = cluster.get("cronjob", name, cluster.scope)["spec"]["jobTemplate"]["spec"]
    pod = spec["template"]["spec"]
    added = [{"name": key, "value": text} for key, text in variables.items()]
    for container in pod["initContainers"] + pod["containers"]:
        container.setdefault("env", []).extend(added)
    return run_job(cluster, name, spec)


@contextmanager
def _airflow_stopped(cluster: Cluster) -> Iterator[None]:
    """Its processes would write what they remember into the restored database."""
    parts = "--selector=app.kubernetes.io/component in (api-server,scheduler,dag-processor,triggerer)"
    deployments = cluster.get("deployments", cluster.scope, parts)["items"]
    try:
        cluster.kubectl("scale", "deployments", cluster.scope, parts, "--replicas=0")
        cluster.kubectl("wait", "--for=delete", "pods", cluster.scope, parts, "--timeout=5m")
        yield
    finally:
        for each in deployments:
            replicas = f"--replicas={each['spec']['replicas']}"
            cluster.kubectl("scale", "deployment", each["metadata"]["name"], cluster.scope, replicas)
