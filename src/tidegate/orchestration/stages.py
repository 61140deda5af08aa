"""What a task does, wherever its command runs: name the batch, run the command, act on its summary."""

import hashlib
import json
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, Context, SkipMixin
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
)

from tidegate.errors import BadConfig, BadData
from tidegate.orchestration.replays import check_replay, replay_options, replayed_batch
from tidegate.orchestration.windows import asked_options
from tidegate.spec.pipeline import Pipeline

STAGES = ("extract", "transform", "validate", "load")
SUMMARY_KEY = "summary"
FIND = "find"
"""The task that names the files of a run, for each of which the stages are then mapped."""
CUT = "cut"
"""The task that cuts a wide window into slices, for each of which `extract` is then mapped."""
COUNTS = ("extracted", "loaded", "rejected", "duplicates")


@dataclass(frozen=True)
class Ending:
    """How a command ended. `cause` stands in for the summary of one that could not write it."""

    exit_code: int | None
    summary: str
    cause: str


def new_batch(context: Context) -> str:
    """The same through a run's retries, and another once the run is cleared."""
    run = context["dag_run"]
    # The start tells apart two runs that had one id, the first of them since deleted.
    started = run.start_date or run.run_after
    digest = hashlib.sha256(f"{run.run_id} {started.timestamp()} {run.clear_number}".encode())
    return f"{started:%Y%m%dT%H%M%SZ}-{digest.hexdigest()[:8]}"


class StageOperator(BaseOperator, SkipMixin):
    """Runs the stage that its task id names. A subclass says only where the command runs."""

    def __init__(self, *, pipeline: Pipeline, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pipeline = pipeline

    @abstractmethod
    def launch(self, arguments: list[str], context: Context) -> Ending:
        """Run `tidegate` with these arguments and a `--summary-file`, and wait for it."""

    @property
    def stage(self) -> str:
        return self.task_id.rpartition(".")[2]

    @property
    def connection_ids(self) -> list[str]:
        source = self.pipeline.source.connection if self.stage == "extract" else None
        return sorted({"lake", "warehouse", *([source] if source else [])})

    def execute(self, context: Context) -> None:
        batch = self._batch(context)
        try:
            ending = self._run_stage(batch, context)
        except BadConfig as error:
            ending = Ending(error.exit_code, "", str(error))
        except AirflowTaskTimeout:
            cause = (
                f"{self.stage} was stopped after {self.execution_timeout}. If it needs longer, "
                f"raise `timeout` in pipelines/{self.pipeline.name}.yml."
            )
            context["ti"].xcom_push(SUMMARY_KEY, self._failure(batch, cause))
            raise AirflowTaskTimeout(cause) from None

        exit_code, summary = self._outcome(ending, batch)
        # Pushed on failure too, because a DAG's callbacks are not given the task's exception.
        context["ti"].xcom_push(SUMMARY_KEY, summary)
        if exit_code in {BadData.exit_code, BadConfig.exit_code}:
            raise AirflowFailException(summary["error"])
        if summary["status"] == "failed":
            raise AirflowException(summary["error"])
        if summary["status"] == "empty":
            self._skip_the_rest(context)
        for table in self.outlets:
            context["outlet_events"][table].extra = {key: summary.get(key) for key in ("batch", *COUNTS)}

    def _run_stage(self, batch: str, context: Context) -> Ending:
        options = replay_options(self.stage, context)
        if self.stage == "extract":
            check_replay(context)
            if replayed_batch(context):
                self.log.info("Replaying batch %s, so the source is not read.", batch)
                summary = {"pipeline": self.pipeline.name, "batch": batch, "status": "extracted"}
                return Ending(0, json.dumps(summary), "")
            options = [] if self.pipeline.files else asked_options(self.pipeline, context).arguments()
            if self.pipeline.slices and self.task_id != self.stage:
                options.append(f"--slice={context['ti'].map_index}")
        return self.launch([self.stage, self.pipeline.name, "--batch", batch, *options], context)

    def _batch(self, context: Context) -> str:
        """Keep one batch through retries, and start a new one when extract itself is cleared."""
        if self.pipeline.files:
            file = context["ti"].xcom_pull(task_ids=FIND)[context["ti"].map_index]
            # Airflow shows it in place of the index, and keeps 250 characters.
            context["file_name"] = file["name"][-250:]  # type: ignore[typeddict-unknown-key]
            return str(file["batch"])
        if self.stage == "extract":
            cut = self.pipeline.slices and context["ti"].xcom_pull(task_ids=CUT, key=SUMMARY_KEY)
            return str(cut["batch"]) if cut else replayed_batch(context) or new_batch(context)
        extracted = context["ti"].xcom_pull(task_ids="extract", key=SUMMARY_KEY)
        if not extracted or extracted["status"] == "failed":
            raise AirflowFailException("extract has not read a batch in this run. Clear the whole run.")
        if extracted["status"] == "empty":
            raise AirflowSkipException("No new data.")
        return str(extracted["batch"])

    def _outcome(self, ending: Ending, batch: str) -> tuple[int | None, dict[str, Any]]:
        try:
            summary = json.loads(ending.summary)
        except ValueError:
            return ending.exit_code, self._failure(batch, ending.cause)
        if summary["batch"] not in {batch, None}:
            cause = (
                f"This try waited for a pod that was left over from batch {summary['batch']}. "
                "The next try starts a new one."
            )
            return None, self._failure(batch, cause)
        if ending.exit_code != 0:
            summary |= {"status": "failed", "error": summary["error"] or ending.cause}
        return ending.exit_code, summary

    def _failure(self, batch: str, cause: str) -> dict[str, Any]:
        return {
            "pipeline": self.pipeline.name,
            "batch": batch,
            "status": "failed",
            "stage": self.stage,
            "error": cause,
        }

    def _skip_the_rest(self, context: Context) -> None:
        if self.outlets:
            # Airflow updates the outlets of every task that succeeds.
            raise AirflowSkipException("Nothing was loaded.")
        self.skip(context["ti"], self.get_flat_relatives(upstream=False))
