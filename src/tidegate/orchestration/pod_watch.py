"""What Kubernetes says of one pod. Its client is slow to import, and every DAG file imports this module."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubernetes.client import CoreV1Api, V1ContainerState, V1Pod


def changes(client: "CoreV1Api", pod: "V1Pod", seconds: int) -> Iterator["V1Pod"]:
    """The pod as it is, and after each change while it can still run. A watch that fails just ends."""
    from kubernetes.client import ApiException
    from kubernetes.watch import Watch
    from urllib3.exceptions import HTTPError

    with suppress(ApiException, HTTPError):
        for event in Watch().stream(
            client.list_namespaced_pod,
            pod.metadata.namespace,
            field_selector=f"metadata.name={pod.metadata.name}",
            timeout_seconds=seconds,
            _request_timeout=2 * seconds,
        ):
            yield (now := event["object"])
            if event["type"] == "DELETED" or now.status.phase in ("Succeeded", "Failed"):
                return


def state_of(pod: "V1Pod") -> "V1ContainerState | None":
    """Of the container that runs the command."""
    return next((one.state for one in pod.status.container_statuses or [] if one.name == "base"), None)
