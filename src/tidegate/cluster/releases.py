"""The two Helm releases."""

import json
from collections.abc import Mapping

from tidegate.cluster.access import Cluster
from tidegate.cluster.fingerprints import files_in, fingerprint
from tidegate.cluster.programs import ProgramFailed


def install(cluster: Cluster, chart: str, namespace: str, values: Mapping[str, object]) -> bool:
    """Install or upgrade helm/<chart>, unless the cluster already holds just this."""
    folder = cluster.root / "helm" / chart
    local = cluster.root / f"helm/environments/local/{chart}.yaml"
    label = "inputs=" + fingerprint(cluster.root, files_in(folder, local), json.dumps(values))
    scope = f"--namespace={namespace}"
    if cluster.helm("list", scope, "--deployed", f"--selector={label}", "--short").strip() and _intact(
        cluster, chart, scope
    ):
        return False
    try:
        cluster.helm(
            *("upgrade", "--install", chart, str(folder), scope, f"--labels={label}"),
            *(f"--values={local}", "--values=-", "--wait", "--timeout=10m"),
            # Takes back a field that somebody changed by hand, such as the number of replicas.
            "--force-conflicts",
            stdin=json.dumps(values),
        )
    except ProgramFailed as error:
        parts = [str(error), cluster.kubectl("get", "pods", scope), *_last_words(cluster, scope)]
        raise ProgramFailed("\n\n".join(part.strip() for part in parts)) from None
    return True


def _intact(cluster: Cluster, chart: str, scope: str) -> bool:
    manifest = cluster.helm("get", "manifest", chart, scope)
    try:
        cluster.kubectl("diff", scope, "--filename=-", stdin=manifest)
    except ProgramFailed:
        return False
    return True


def _last_words(cluster: Cluster, scope: str) -> list[str]:
    """The end of each failed container's log: Helm says only that something is not ready."""
    failed = {
        container["name"]: pod["metadata"]["name"]
        for pod in cluster.get("pods", scope)["items"]
        for kind in ("initContainerStatuses", "containerStatuses")
        for container in pod["status"].get(kind, [])
        if container["restartCount"] or container["state"].get("terminated", {}).get("exitCode")
    }
    return [
        f"{name} in {pod} said:\n" + cluster.kubectl("logs", scope, pod, name, "--tail=15", "--ignore-errors")
        for name, pod in failed.items()
    ]
