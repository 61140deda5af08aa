"""The way into the local cluster. Every command names its own kubeconfig and context, never the user's."""

import base64
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from tidegate.cluster.programs import ProgramFailed, environment, run

NAME = "tidegate"
PLATFORM = "tidegate"
STORES = "tidegate-stores"


class Ports(NamedTuple):
    """The ports of the two pages that a cluster publishes."""

    ui: int
    inbox: int


NODE_PORTS = Ports(ui=30080, inbox=30025)


@dataclass(frozen=True)
class Cluster:
    root: Path
    context: str

    @property
    def state(self) -> Path:
        return self.root / ".tidegate/cluster"

    @property
    def kubeconfig(self) -> Path:
        return self.state / "kubeconfig"

    @property
    def ports_file(self) -> Path:
        return self.state / "ports.json"

    @property
    def ports(self) -> Ports:
        return Ports(**json.loads(self.ports_file.read_text()))

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.ports.ui}"

    @property
    def inbox_url(self) -> str:
        return f"http://127.0.0.1:{self.ports.inbox}"

    def kubectl_command(self, *arguments: str) -> list[str]:
        return ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--context={self.context}", *arguments]

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return run(*self.kubectl_command(*arguments), stdin=stdin)

    def helm(self, *arguments: str, stdin: str = "") -> str:
        own = [f"--kubeconfig={self.kubeconfig}", f"--kube-context={self.context}"]
        return run("helm", *own, *arguments, stdin=stdin)

    def get(self, *arguments: str) -> Any:
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def secret(self, namespace: str, name: str) -> dict[str, str]:
        data = self.get("secret", name, f"--namespace={namespace}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    @contextmanager
    def forward(self, service: str, port: int) -> Iterator[int]:
        """Yield a free port of 127.0.0.1 that leads to a store, which has no published port."""
        command = self.kubectl_command(
            "port-forward", f"--namespace={STORES}", "--address=127.0.0.1", f"service/{service}", f":{port}"
        )
        # A file, because kubectl writes a line for each connection and would stall on a full pipe.
        with (
            tempfile.NamedTemporaryFile() as log,
            subprocess.Popen(command, stdout=log, stderr=log, env=environment({})) as process,
        ):
            try:
                yield _forwarded_port(process, Path(log.name), service)
            finally:
                process.terminate()


def _forwarded_port(process: subprocess.Popen[bytes], log: Path, service: str) -> int:
    found = Retrying(
        retry=retry_if_result(lambda match: not match and process.poll() is None),
        wait=wait_fixed(0.1),
        stop=stop_after_delay(60),
        retry_error_callback=lambda _: None,
    )(lambda: re.search(r"Forwarding from 127\.0\.0\.1:(\d+) ", log.read_text()))
    if not found:
        raise ProgramFailed(f"kubectl could not forward a port to {service}:\n{log.read_text()}")
    return int(found[1])
