"""The driver's decisions, with scripts that record their calls in place of Docker, kind and the rest."""

import json
import os
import socket
import subprocess
import sys

import pytest

from tidegate.cluster import kind, lifecycle
from tidegate.cluster.access import Cluster, Ports
from tidegate.cluster.programs import INSTALL_PAGES, ProgramFailed, run
from tidegate.errors import BadConfig


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / ".dockerignore").write_text("*\n")
    return Cluster(tmp_path, kind.CONTEXT)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts only the scripts on PATH, and returns the file of their calls."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(**bodies):
        for name in INSTALL_PAGES:
            (folder / name).write_text(
                f'#!/bin/sh\necho {name} "$@" >>"{folder}/calls"\n{bodies.get(name, "")}\n'
            )
            (folder / name).chmod(0o755)
        return folder / "calls"

    return install


def test_all_missing_programs_are_named_before_anything_starts(programs, checkout):
    calls = programs()
    for name in ("helm", "terraform"):
        (calls.parent / name).unlink()

    command = [sys.executable, "-m", "tidegate.cluster", "up", "kind"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)

    assert done.returncode == 78
    assert [line.split(":")[0].strip() for line in done.stderr.splitlines()[1:]] == ["helm", "terraform"]
    assert not calls.exists()


@pytest.mark.parametrize(
    ("bodies", "advice"),
    [
        ({"docker": "exit 1"}, "Docker does not answer"),
        ({"helm": "echo v3.19.0+g3d8990f"}, "Install Helm 4"),
        ({"kind": "echo tidegate"}, "Use the checkout that made it"),
    ],
)
def test_a_machine_that_is_not_ready_gets_advice_and_no_change(programs, cluster, bodies, advice):
    calls = programs(**bodies)

    with pytest.raises(BadConfig, match=advice):
        lifecycle.up(kind, cluster.root, Ports(0, 0))
    assert "create" not in calls.read_text()
    assert not cluster.state.exists()


@pytest.mark.parametrize("page", Ports._fields)
def test_a_port_in_use_is_found_before_the_cluster_is_made(programs, cluster, page):
    calls = programs()

    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(BadConfig, match=f"TIDEGATE_{page.upper()}_PORT"),
    ):
        lifecycle.up(kind, cluster.root, Ports(0, 0)._replace(**{page: taken.getsockname()[1]}))
    assert "create" not in calls.read_text()


def test_a_new_cluster_starts_from_no_state_and_keeps_to_its_own_kubeconfig(programs, cluster):
    calls = programs(kubectl="echo stop here >&2; exit 1")
    cluster.state.mkdir(parents=True)
    (cluster.state / "terraform.tfstate").write_text("of a cluster that is gone")

    with pytest.raises(ProgramFailed, match="stop here"):
        lifecycle.up(kind, cluster.root, Ports(0, 0))
    cluster.helm("list")

    own = f"--kubeconfig={cluster.kubeconfig}"
    assert f"kind create cluster --name=tidegate {own}" in calls.read_text()
    assert f"kubectl {own} --context=kind-tidegate" in calls.read_text()
    assert f"helm {own} --kube-context=kind-tidegate" in calls.read_text()
    assert not (cluster.state / "terraform.tfstate").exists()
    assert cluster.state.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "name", ["KUBECONFIG", "HELM_KUBEAPISERVER", "KUBE_HOST", "AWS_PROFILE", "PGSERVICE"]
)
def test_a_variable_that_points_elsewhere_reaches_no_program(monkeypatch, name):
    monkeypatch.setitem(os.environ, name, "production")

    assert f"{name}=" not in run("env")


def test_the_published_ports_listen_on_loopback():
    [node] = json.loads(kind.config(Ports(8088, 8089)))["nodes"]

    assert [(port["listenAddress"], port["hostPort"]) for port in node["extraPortMappings"]] == [
        ("127.0.0.1", 8088),
        ("127.0.0.1", 8089),
    ]


def test_down_removes_the_cluster_its_state_and_only_its_own_images(programs, cluster):
    calls = programs(kind="echo tidegate", docker="echo tidegate-etl:c0123456789ab postgres:17")
    cluster.state.mkdir(parents=True)

    lifecycle.down(kind, cluster.root)

    assert f"kind delete cluster --name=tidegate --kubeconfig={cluster.kubeconfig}\n" in calls.read_text()
    assert "docker rmi tidegate-etl:c0123456789ab\n" in calls.read_text()
    assert not cluster.state.exists()


def test_down_with_nothing_up_deletes_nothing(programs, cluster):
    calls = programs(kind="echo another")

    lifecycle.down(kind, cluster.root)

    assert "delete" not in calls.read_text()
    assert "rmi" not in calls.read_text()
