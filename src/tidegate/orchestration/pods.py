"""A stage as a pod. Its summary comes back as the termination message, which needs no sidecar or exec."""

from dataclasses import replace
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from airflow.sdk import Context
from kubernetes.client import ApiException, V1Pod

from tidegate.config.connections import variable
from tidegate.config.pipeline import Pipeline
from tidegate.errors import BadConfig, Code
from tidegate.orchestration.compat import PodRunner
from tidegate.orchestration.pod_watch import state_of
from tidegate.orchestration.stages import ERASING_STAGES, SOURCE_STAGES, Ending, StageOperator
from tidegate.stores.summary import SUMMARY_LINE, TERMINATION_LOG

COMMAND = ["tidegate"]
SCHEDULE_SECONDS = 600
"""Long enough for an autoscaler to add a node."""
IMAGE_FAULTS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
LOADER = "warehouse_loader"
REACHES_FILES = {"tidegate/reaches": "file-servers"}
"""The label by which the chart's network rules let a pod out."""
NOT_FOR_TASKS = {LOADER, "airflow_db", "backups", "housekeeping", "task_logs"}


class StagePodOperator(StageOperator, PodRunner, KubernetesPodOperator):
    def __init__(self, *, pod_template_file: str, **kwargs: Any) -> None:
        self._template = Path(pod_template_file)
        super().__init__(
            pod_template_file=pod_template_file,
            cmds=COMMAND,
            # A retry waits for the pod of the try before, if that still runs.
            durable=True,
            schedule_timeout_seconds=SCHEDULE_SECONDS,
            startup_check_interval_seconds=1,
            # The summary is read in `cleanup`, in the process that started the pod.
            deferrable=False,
            log_pod_spec_on_failure=False,
            container_name_log_prefix_enabled=False,
            **kwargs,
        )

    def use(self, pipeline: Pipeline) -> None:
        super().use(pipeline)
        own_template = self._template.with_suffix(f".{pipeline.name}.yaml")
        self.pod_template_file = str(own_template if own_template.exists() else self._template)
        self.name = f"{pipeline.name}-{self.stage}"
        self.active_deadline_seconds = deadline_seconds(self.time_limit)
        if refused := NOT_FOR_TASKS.intersection(self.connection_ids) - set(
            ERASING_STAGES.get(self.stage, ())
        ):
            raise BadConfig(
                f"{pipeline.filename}: the connection '{refused.pop()}' is the platform's own, "
                "and is given to no source."
            )
        # A mart has no source.
        if self.stage in SOURCE_STAGES and pipeline.source.batch_per_file and pipeline.source.connection_id:
            self.labels = {**self.labels, **REACHES_FILES}
        # Only for these is `warehouse` the role that can write the published tables.
        stand_ins = {"warehouse": LOADER} if self.stage in ("load", "undo", "rebuild", "erase") else {}
        stand_ins["warehouse_worker"] = "warehouse"
        if self.stage in ERASING_STAGES:
            self.service_account_name = "erase"
        self.secrets = [connection_secret(each, stand_ins.get(each, each)) for each in self.connection_ids]

    def launch(self, arguments: list[str], context: Context) -> Ending:
        # Kubernetes would expand a $(VARIABLE).
        self.arguments = [
            *(one.replace("$", "$$") for one in arguments),
            "--summary-file",
            str(TERMINATION_LOG),
        ]
        logged = [""]

        def note_summary(_container: str, line: str) -> str:
            if line.startswith(SUMMARY_LINE):
                logged.append(line.removeprefix(SUMMARY_LINE))
            return line

        self.log_formatter = note_summary
        try:
            ending = ending_of(self.run_pod(context))
        except ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND and self.has_created_pod:
                return Ending(
                    None, "", "The pod was deleted before it ended, as when its node is drained.", "pod"
                )
            return Ending(None, "", f"Kubernetes answered {error.status} {error.reason}: {error.body}", "pod")
        # Kubernetes cuts the message of a pod with many containers, perhaps within a character.
        start = ending.summary.rstrip("\ufffd")
        return replace(ending, summary=logged[-1]) if start and logged[-1].startswith(start) else ending


def deadline_seconds(timeout: timedelta) -> int:
    """Ends a pod whose task died for good, and so cannot time out."""
    return int(timeout.total_seconds()) + 60


def connection_secret(connection_id: str, stored_as: str) -> Secret:
    name = f"airflow-conn-{stored_as.replace('_', '-')}"
    return Secret("env", variable(connection_id), name, variable(stored_as))  # type: ignore[no-untyped-call]


def ending_of(pod: V1Pod) -> Ending:
    status, state = pod.status, state_of(pod)
    ended = state.terminated if state else None
    if ended is None:
        waiting = state.waiting if state else None
        code: Code = "image" if waiting and waiting.reason in IMAGE_FAULTS else "pod"
        return Ending(None, "", _why_not_started(pod, waiting), code)

    if ended.reason == "OOMKilled":
        resources = pod.spec.containers[0].resources
        limit = ((resources and resources.limits) or {}).get("memory", "none")
        code, cause = (
            "memory",
            (
                f"The pod was killed for using too much memory (its limit: {limit}). "
                "Raise it under `tasks` in the chart's values, or load a smaller window."
            ),
        )
    elif status.reason:
        code, cause = "pod", f"Kubernetes stopped the pod ({status.reason}): {status.message}"
    elif ended.reason in {"StartError", "ContainerCannotRun"}:
        code, cause = "pod", f"The pod's command could not start: {ended.message}"
    else:
        code, cause = (
            "failed",
            f"The pod exited with code {ended.exit_code} and gave no reason. See the task's log.",
        )
    return Ending(ended.exit_code, ended.message or "", cause, code)


def _why_not_started(pod: V1Pod, waiting: Any) -> str:
    if waiting and waiting.reason in IMAGE_FAULTS:
        return (
            f"The image {pod.spec.containers[0].image} cannot be pulled. Check that its tag was pushed and "
            f"that the cluster may read the registry. Kubernetes says: {waiting.message or waiting.reason}"
        )
    if waiting and waiting.reason == "CreateContainerConfigError":
        return (
            f"The pod cannot start: {waiting.message}. "
            "Each connection that a pipeline names needs its Secret in the pod's namespace."
        )
    if pod.status.reason:
        return f"Kubernetes stopped the pod ({pod.status.reason}): {pod.status.message}"
    for condition in pod.status.conditions or []:
        if condition.type == "PodScheduled" and condition.status == "False":
            return f"No node has room for the pod: {condition.message}"
    return f"The pod did not start in time ({waiting.reason if waiting else pod.status.phase})."
