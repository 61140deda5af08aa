"""The task that judges a mart's new rows. Like a pipeline's `validate`, it runs GX outside the scheduler."""

import os
from pathlib import Path
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from tidegate.orchestration.processes import StageProcessOperator
from tidegate.orchestration.stages import SUMMARY_KEY, StageOperator
from tidegate.spec.mart import Mart


class _OfTheDraft:
    @property
    def connection_ids(self) -> list[str]:
        return ["lake", "warehouse"]

    def _batch(self, context: Context) -> str:
        built = context["ti"].xcom_pull(task_ids="build", key=SUMMARY_KEY) or {}
        if "batch" not in built:
            raise AirflowFailException("build has made no rows in this run. Clear the whole run.")
        return str(built["batch"])


class MartProcessOperator(_OfTheDraft, StageProcessOperator):
    pass


def mart_gate(project: Path, mart: Mart) -> StageOperator:
    # Of a pipeline, `validate` needs only the name and the timeout, which a mart has too.
    common: dict[str, Any] = {"task_id": "validate", "pipeline": mart}
    # It leaves a summary of its own, which `keep_cause` would replace.
    common["on_failure_callback"] = []
    if not (template := os.environ.get("TIDEGATE_POD_TEMPLATE")):
        return MartProcessOperator(project=project, **common)

    from tidegate.orchestration.pods import StagePodOperator

    class MartPodOperator(_OfTheDraft, StagePodOperator):
        pass

    return MartPodOperator(pod_template_file=template, **common)
