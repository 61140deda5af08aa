"""What Kubernetes says of one pod. Its client is slow to import, and every DAG file imports this module."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubernetes.client import CoreV1Api, V1ContainerState, V1Pod


def once_in(states: tuple[str, ...], client: "CoreV1Api", pod: "V1Pod", seconds: int) -> "V1Pod | None":
    """The pod as soon as its command is in one of these states, if a watch sees that."""
    for now in _changes(client, pod, seconds):
        if (state := state_of(now)) and any(getattr(state, one) for one in states):
            return now
    return None


def _changes(client: "CoreV1Api", pod: "V1Pod", seconds: int) -> Iterator["V1Pod"]:
    """The pod as it is, and after each change while all is well. A watch that fails just ends."""
    from kubernetes.watch import Watch

    with suppress(Exception):  # the client meets an odd line with a KeyError or a TypeError
        for event in Watch().stream(
            client.list_namespaced_pod,
            pod.metadata.namespace,
            field_selector=f"metadata.name={pod.metadata.name}",
            resource_version="0",  # the server may else wait for seconds until its cache is proved fresh
            timeout_seconds=seconds,
            _request_timeout=2 * seconds,
        ):
            yield (now := event["object"])
            if event["type"] == "DELETED" or now.status.phase in ("Succeeded", "Failed") or _is_stuck(now):
                return


def state_of(pod: "V1Pod") -> "V1ContainerState | None":
    """Of the container that runs the command."""
    return next((one.state for one in pod.status.container_statuses or [] if one.name == "base"), None)


def has_succeeded(pod: "V1Pod") -> bool:
    return bool((state := state_of(pod)) and state.terminated and state.terminated.exit_code == 0)


def _is_stuck(pod: "V1Pod") -> bool:
    waiting = state.waiting if (state := state_of(pod)) else None
    return bool(waiting and waiting.reason not in ("ContainerCreating", "PodInitializing"))
