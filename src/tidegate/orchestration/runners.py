"""Where a stage runs: in a pod if this Airflow has a template for one, and else in a subprocess."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tidegate.orchestration.processes import StageProcessOperator
from tidegate.orchestration.stages import StageOperator


def pod_template() -> str | None:
    return os.environ.get("TIDEGATE_POD_TEMPLATE") or None


def stage_operator(project: Path) -> Callable[..., StageOperator]:
    if template := pod_template():
        # The Kubernetes client is slow to import, and an Airflow with no cluster has no use for it.
        from tidegate.orchestration.pods import StagePodOperator

        return partial(StagePodOperator, pod_template_file=template)
    return partial(StageProcessOperator, project=project)
