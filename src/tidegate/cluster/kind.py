"""All that is particular to kind: making the cluster, loading an image into it and deleting it."""

import json

from tidegate.cluster.access import NAME, UI_NODE_PORT, Cluster
from tidegate.cluster.programs import run

PROGRAM = "kind"
CONTEXT = f"kind-{NAME}"


def exists() -> bool:
    return NAME in run("kind", "get", "clusters").split()


def config(ui_port: int) -> str:
    ui = {"containerPort": UI_NODE_PORT, "hostPort": ui_port, "listenAddress": "127.0.0.1"}
    nodes = [{"role": "control-plane", "extraPortMappings": [ui]}]
    return json.dumps({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": nodes})


def create(cluster: Cluster, ui_port: int) -> None:
    options = [f"--name={NAME}", f"--kubeconfig={cluster.kubeconfig}", "--config=-", "--wait=5m"]
    run("kind", "create", "cluster", *options, stdin=config(ui_port))


def load(image: str) -> None:
    run("kind", "load", "docker-image", image, f"--name={NAME}")


def delete(cluster: Cluster) -> None:
    run("kind", "delete", "cluster", f"--name={NAME}", f"--kubeconfig={cluster.kubeconfig}")
