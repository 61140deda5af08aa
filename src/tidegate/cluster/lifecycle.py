"""Up and down, step by step. Each step says whether it changed anything."""

import json
import shutil
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from rich.console import Console

from tidegate.cluster import airflow, images, stores, terraform
from tidegate.cluster.access import NAME, PLATFORM, Cluster, Ports
from tidegate.cluster.programs import ProgramFailed, require, run, succeeds
from tidegate.errors import BadConfig

console = Console(markup=False, highlight=False, soft_wrap=True)


class Tool(Protocol):
    """A maker of local clusters."""

    PROGRAM: str
    CONTEXT: str

    def exists(self) -> bool: ...
    def create(self, cluster: Cluster, ports: Ports) -> None: ...
    def load(self, image: str) -> None: ...
    def delete(self, cluster: Cluster) -> None: ...


def up(tool: Tool, root: Path, ports: Ports) -> None:
    require(["docker", tool.PROGRAM, "kubectl", "helm", "terraform"])
    _check_helm()
    _check_docker()
    cluster = Cluster(root, tool.CONTEXT)
    _step("Cluster", lambda: _create(tool, cluster, ports))
    tag = images.content_tag(root)
    _step("Build images", lambda: images.build(root, tag))
    _step("Load images", lambda: images.load(cluster, tag, tool.load))
    _step("helm/stores", lambda: stores.install(cluster, tag))
    _step("Terraform", lambda: terraform.apply(cluster))
    _step("helm/platform", lambda: airflow.install(cluster, tag))
    kubectl = f"kubectl --kubeconfig {cluster.kubeconfig.relative_to(root)} -n {PLATFORM}"
    password = "{{.data.password | base64decode | println}}"
    console.print(
        f"\nAirflow is at {cluster.url} (version {tag}). Scheduled pipelines load by themselves.\n"
        "Log in as admin, with the password that this prints:\n"
        f"  {kubectl} get secret airflow-admin -o go-template='{password}'\n"
        f"Slack messages and emails arrive at {cluster.inbox_url}"
    )


def down(tool: Tool, root: Path) -> None:
    require(["docker", tool.PROGRAM])
    _check_docker()
    _step("Delete cluster", lambda: _delete(tool, Cluster(root, tool.CONTEXT)))
    _step("Delete images", images.remove)


def _step(title: str, work: Callable[[], bool]) -> None:
    started = time.monotonic()
    with console.status(title):
        changed = work()
    console.print(f"{title:<16}{'done' if changed else 'unchanged':<10}{time.monotonic() - started:4.0f} s")


def _check_helm() -> None:
    version = run("helm", "version", "--short").strip()
    if version.startswith("v3."):
        raise BadConfig(f"Helm is {version}. Install Helm 4, then try again.")


def _check_docker() -> None:
    if not succeeds("docker", "info"):
        raise BadConfig("Docker does not answer. Start it, check that `docker info` works, then try again.")


def _check_free(ports: Ports) -> None:
    pages = [("Airflow UI", "TIDEGATE_UI_PORT"), ("inbox", "TIDEGATE_INBOX_PORT")]
    with ExitStack() as held:
        for (page, variable), port in zip(pages, ports, strict=True):
            try:
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError as error:
                raise BadConfig(
                    f"The {page} cannot have port {port}: {error.strerror}. Set {variable} to another."
                ) from None


def _create(tool: Tool, cluster: Cluster, ports: Ports) -> bool:
    afresh = f"`make {tool.PROGRAM}-down` deletes it, with its data."
    if tool.exists():
        if not (cluster.kubeconfig.exists() and cluster.ports_file.exists()):
            raise BadConfig(
                f"A cluster named {NAME} exists, but its state is not in {cluster.state}. "
                f"Use the checkout that made it, or start afresh: {afresh}"
            )
        try:
            cluster.kubectl("get", "--raw=/readyz")
        except ProgramFailed as error:
            raise BadConfig(f"{error}\nStart the cluster's container in Docker, or {afresh}") from None
        return False

    _check_free(ports)
    # State that outlived its cluster describes things that are gone.
    _forget(cluster)
    cluster.state.mkdir(mode=0o700, parents=True)
    cluster.ports_file.write_text(json.dumps(ports._asdict()))
    tool.create(cluster, ports)
    return True


def _delete(tool: Tool, cluster: Cluster) -> bool:
    if existed := tool.exists():
        tool.delete(cluster)
    _forget(cluster)
    return existed


def _forget(cluster: Cluster) -> None:
    if cluster.state.exists():
        shutil.rmtree(cluster.state)
    (cluster.root / "terraform/local/.terraform.lock.hcl").unlink(missing_ok=True)
