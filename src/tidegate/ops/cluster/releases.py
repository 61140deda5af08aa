"""A Helm release of one of the two charts."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tidegate.ops.cluster.access import Cluster
from tidegate.ops.cluster.differences import difference
from tidegate.ops.cluster.jobs import last_words
from tidegate.ops.cluster.programs import ProgramFailed, files_in, fingerprint

Values = Mapping[str, object]
TIMEOUT = "--timeout=10m"
# Takes back a field that somebody changed by hand, such as the number of replicas.
FORCE = "--force-conflicts"


@dataclass(frozen=True)
class Release:
    cluster: Cluster
    chart: str
    namespace: str

    @property
    def values_file(self) -> Path:
        return self.cluster.root / f"helm/environments/{self.cluster.environment}/{self.chart}.yaml"

    def deployed(self) -> dict[str, Any] | None:
        """Helm's metadata of the last revision that was installed whole, with its `revision` and `labels`."""
        if not self._helm("list", f"--filter=^{self.chart}$", "--short").strip():
            return None
        history = self._json("history", self.chart)
        whole = [each["revision"] for each in history if each["status"] == "deployed"]
        return self._json("get", "metadata", self.chart, f"--revision={whole[-1]}") if whole else None

    def values(self) -> dict[str, Any]:
        """Those of the deployed revision, or none."""
        if not (deployed := self.deployed()):
            return {}
        return dict(self._json("get", "values", self.chart, "--all", f"--revision={deployed['revision']}"))

    def difference(self, values: Values) -> str:
        """How the cluster differs from the chart with these values. Empty if it does not."""
        if not self._helm("list", "--deployed", f"--selector={self._label(values)}", "--short").strip():
            return f"The deployed release is not helm/{self.chart} with these values, version and Secrets."
        return difference(self.cluster, self.namespace, self._helm("get", "manifest", self.chart))

    def render(self, template: str, values: Values) -> str:
        only = f"--show-only=templates/{template}"
        return self._helm("template", *self._inputs, only, stdin=json.dumps(values))

    def upgrade(self, values: Values) -> None:
        with self._explained():
            options = ("--install", f"--labels={self._label(values)}", "--wait", TIMEOUT, FORCE)
            self._helm("upgrade", *self._inputs, *options, stdin=json.dumps(values))

    def test(self) -> None:
        with self._explained():
            self._helm("test", self.chart, TIMEOUT)

    def roll_back(self, revision: int) -> None:
        self._helm("rollback", self.chart, str(revision), FORCE)

    @property
    def _scope(self) -> str:
        return f"--namespace={self.namespace}"

    @property
    def _folder(self) -> Path:
        return self.cluster.root / "helm" / self.chart

    @property
    def _inputs(self) -> list[str]:
        return [self.chart, str(self._folder), f"--values={self.values_file}", "--values=-"]

    def _label(self, values: Values) -> str:
        files = files_in(self._folder, self.values_file)
        return "inputs=" + fingerprint(self.cluster.root, files, json.dumps(values, sort_keys=True))

    def _helm(self, *arguments: str, stdin: str = "") -> str:
        return self.cluster.helm(*arguments, self._scope, stdin=stdin)

    def _json(self, *arguments: str) -> Any:
        return json.loads(self._helm(*arguments, "--output=json"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Helm says only that something is not ready."""
        earlier = self.cluster.get("pods", self._scope)["items"]
        try:
            yield
        except ProgramFailed as error:
            pods = self.cluster.get("pods", self._scope)["items"]
            listed = self.cluster.kubectl("get", "pods", self._scope)
            parts = [str(error), listed, *last_words(self.cluster, pods, earlier)]
            raise ProgramFailed("\n\n".join(part.strip() for part in parts)) from None
