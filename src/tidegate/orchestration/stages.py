"""A stage's task runs the command on its batch, and acts on the summary.

The command runs in a pod if this Airflow has a template for one, and else in a subprocess.
"""

import json
import os
import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any, cast

from airflow.sdk import Asset, AssetAlias, BaseOperator, Connection, Context, SkipMixin
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowNotFoundException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTimeout,
)

from tidegate.config.connections import variable
from tidegate.config.file_numbers import numbers_in
from tidegate.config.masks import KEY_CONNECTION
from tidegate.config.pipeline import Pipeline
from tidegate.errors import BadConfig, BadData, Code, Notice, Parked
from tidegate.orchestration.forms import mistake_behind
from tidegate.orchestration.params import check_request, first_tasks_batch, replay_options, replayed_batch
from tidegate.orchestration.tasks import failure, leave_summary

LONGEST_TASK = timedelta(days=365)
ASSET_COUNTS = ("extracted", "loaded", "rejected", "duplicates")
TYPING_STAGES = ("transform", "rebuild", "undo", "erase")
"""Those that make rows of raw pages, or must find a value by its hash."""
ERASING_STAGES = {"erase": ["housekeeping", "warehouse_worker"], "sweep": ["housekeeping"]}
"""Those that delete object versions, with the connections that only they get."""
SOURCE_STAGES = ("look", "extract")
"""Those that reach the source."""


@dataclass(frozen=True)
class Ending:
    """How a command ended. `cause` stands in for the summary of one that could not write it."""

    exit_code: int | None
    summary: str
    cause: str
    code: Code = "failed"


class StageOperator(BaseOperator, SkipMixin):
    """Runs the stage that its task id names. A subclass says only where the command runs."""

    def __init__(
        self,
        *,
        pipeline: Pipeline | Callable[[Context], Pipeline],
        batch_of: Callable[[Context], str | None] = first_tasks_batch,
        arguments_of: Callable[[Context], list[str]] = lambda _: [],
        files_of: Callable[[Context], str | None] = lambda _: None,
        when_empty: Callable[[BaseOperator], None] | None = None,
        types_anew: bool = False,
        **kwargs: Any,
    ) -> None:
        """A function for `pipeline` finds the one that a run names. `when_empty` may defer the task.

        `files_of` gives the numbers of the batch's files to work on, if it has several. `types_anew` is for a
        load that may set rows aside.
        """
        super().__init__(**kwargs)
        self._when_empty, self._types_anew = when_empty, types_anew
        self.batch_of, self.arguments_of, self._is_replay = batch_of, arguments_of, False
        self._files_of, self._files = files_of, cast("str | None", None)
        self._pipeline_of = pipeline if callable(pipeline) else lambda _: pipeline
        self._pipeline_name: str | None = None
        self._summary: dict[str, Any] = {}
        if not callable(pipeline):
            self.use(pipeline)

    def use(self, pipeline: Pipeline) -> None:
        self.pipeline, self._pipeline_name = pipeline, pipeline.name

    @abstractmethod
    def launch(self, arguments: list[str], context: Context) -> Ending:
        """Run `tidegate` with these arguments and a `--summary-file`, and wait for it."""

    @property
    def stage(self) -> str:
        return self.task_id.rpartition(".")[2]

    @property
    def connection_ids(self) -> list[str]:
        source = self.pipeline.source.connection_id if self.stage in SOURCE_STAGES else None
        # The replay of a batch that was undone ends in a rebuild.
        is_typing = (
            self.stage in TYPING_STAGES or self._types_anew or (self.stage == "load" and self._is_replay)
        )
        key = KEY_CONNECTION if is_typing and "hash" in self.pipeline.masks else None
        return sorted(
            {"lake", "warehouse", *filter(None, [source, key]), *ERASING_STAGES.get(self.stage, ())}
        )

    @property
    def time_limit(self) -> timedelta:
        """The command itself holds each file to the pipeline's `timeout`."""
        if not self._files:
            return self.pipeline.timeout
        return min(self.pipeline.timeout * len(numbers_in(self._files)), LONGEST_TASK)

    def pre_execute(self, context: Context) -> None:
        super().pre_execute(context)
        self._files = self._files_of(context)
        if self._files:
            self.execution_timeout = self.time_limit

    def execute(self, context: Context) -> None:
        batch = self.batch_of(context)
        try:
            self._is_replay = bool(replayed_batch(context))
            self.use(self._pipeline_of(context))
            ending = self._run_stage(batch, context)
        except BadConfig as error:
            ending = Ending(error.exit_code, "", str(error), error.code)
        except AirflowTaskTimeout:
            cause = (
                f"{self.stage} was stopped after {self.execution_timeout}. If it needs longer, "
                f"raise `timeout` in {self.pipeline.filename}."
            )
            leave_summary(context, self._failure(batch, Notice("timeout", cause)))
            raise AirflowTaskTimeout(cause) from None
        except Exception as error:
            # With no summary, the alert would say that the task was killed.
            leave_summary(context, self._failure(batch, error))
            raise

        exit_code, summary = self._as_asked(*self._outcome(ending, batch), context)
        if until := summary.get("error_details", {}).get(Parked.DETAIL):
            # Unlike a deferred task, a rescheduled one leaves its pool. It also spends no retry.
            self.log.info("The task is parked until %s. %s", until[0], summary["error"])
            raise AirflowRescheduleException(datetime.fromisoformat(until[0]))  # type: ignore[no-untyped-call]
        self._summary = summary
        leave_summary(context, summary)
        if summary["status"] == "failed":
            self._fail(summary, exit_code, context)
        if summary["status"] == "empty":
            self._end_empty(context)
        if not summary.get("dry_run"):
            self._update_assets(context, {key: summary.get(key) for key in ("batch", *ASSET_COUNTS)})

    def _fail(self, summary: dict[str, Any], exit_code: int | None, context: Context) -> None:
        """Files that passed go on once no retry can help the others, for which the run's last task fails."""
        is_hopeless = exit_code in {BadData.exit_code, BadConfig.exit_code}
        is_last_try = is_hopeless or context["ti"].try_number > context["ti"].max_tries
        if not (is_last_try and summary.get("passed")):
            raise (AirflowFailException if is_hopeless else AirflowException)(summary["error"])
        self.log.error("%s", summary["error"])

    def execute_again(self, context: Context, event: object) -> None:
        """For a task that was deferred."""
        self.execute(context)

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        """The provider also asks this of a task that failed."""
        from tidegate.orchestration.lineage import lineage_of

        return lineage_of(self.pipeline, self.stage, self._summary) if self._pipeline_name else None

    def _update_assets(self, context: Context, extra: dict[str, Any]) -> None:
        for outlet in self.outlets:
            if not isinstance(outlet, AssetAlias):
                context["outlet_events"][outlet].extra = extra
                continue
            for table in self.pipeline.tables.values():
                context["outlet_events"][outlet].add(Asset(table), extra)

    def _run_stage(self, batch: str | None, context: Context) -> Ending:
        if self.stage in SOURCE_STAGES:
            check_request(self.pipeline, context)
            if replayed_batch(context):
                self.log.info("Replaying batch %s, so the source is not read.", batch)
                summary = {"pipeline": self.pipeline.name, "batch": batch, "status": "extracted"}
                return Ending(0, json.dumps(summary), "")
        options = [*self.arguments_of(context), *replay_options(self.stage, context)]
        options += [f"--files={self._files}"] if self._files else []
        named = ["--batch", batch] if batch else []
        return self.launch([self.stage, self.pipeline.name, *named, *options], context)

    def _outcome(self, ending: Ending, batch: str | None) -> tuple[int | None, dict[str, Any]]:
        cause = Notice(ending.code, ending.cause)
        try:
            summary = json.loads(ending.summary)
        except ValueError:
            return ending.exit_code, self._failure(batch, cause)
        if batch and summary["batch"] not in {batch, None}:
            cause = Notice(
                "failed",
                f"This try waited for a pod that was left over from batch {summary['batch']}. "
                "The next try starts a new one.",
            )
            return None, self._failure(batch, cause)
        if name := summary.get("at_work"):
            message = " ".join([f"{cause} It was at the file {name!r}.", summary["error"] or ""]).rstrip()
            summary |= failure(Notice(cause.code, message, summary["error_details"]))
        elif ending.exit_code != 0 and not summary["error"]:
            summary |= failure(cause)
        return ending.exit_code, summary

    def _as_asked(
        self, exit_code: int | None, summary: dict[str, Any], context: Context
    ) -> tuple[int | None, dict[str, Any]]:
        """What a failure means depends on who asked for the work."""
        if self.stage == "undo" and summary.get("error_code") == "undone" and context["ti"].try_number > 1:
            # An earlier try committed, and was cut off before it could say so.
            return 0, summary | {"status": "undone", "error": None, "error_code": None}
        is_cleared = bool(context["dag_run"].clear_number)
        is_by_hand = is_cleared or self._is_replay or self.dag_id != self._pipeline_name
        if is_by_hand and (mistake := mistake_behind(summary, self.task_id, is_cleared=is_cleared)):
            summary |= failure(mistake)
        return exit_code, summary

    def _failure(self, batch: str | None, cause: BaseException | Notice) -> dict[str, Any]:
        return {"pipeline": self._pipeline_name, "batch": batch, "stage": self.stage} | failure(cause)

    def _end_empty(self, context: Context) -> None:
        if self._when_empty:
            self._when_empty(self)
        if self.outlets or self.stage == "build":
            # Airflow updates the outlets of every task that succeeds.
            raise AirflowSkipException("Nothing was loaded.")
        self.skip(context["ti"], self.get_flat_relatives(upstream=False))


COMMAND = (sys.executable, "-m", "tidegate.orchestration.exit_with_parent", "tidegate.cli")
GRACE_SECONDS = 3


class StageProcessOperator(StageOperator):
    def __init__(self, *, project: Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = project
        self._process: Popen[str] | None = None

    def launch(self, arguments: list[str], context: Context) -> Ending:
        shown = ("--key=…" if one.startswith("--key=") else one for one in arguments)
        self.log.info("Running: tidegate %s", " ".join(shown))
        with TemporaryDirectory(prefix="tidegate-") as scratch:
            summary = Path(scratch, "summary.json")
            summary.touch()
            with Popen(
                [*COMMAND, *arguments, "--summary-file", summary],
                cwd=self.project,
                env={**self._environment(), "TMPDIR": scratch},
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                encoding="utf-8",
                errors="replace",
                # Airflow signals a task's whole group, and a second SIGTERM would cut the audit row short.
                start_new_session=True,
            ) as process:
                self._process = process
                try:
                    for line in process.stdout or ():
                        self.log.info("%s", line.rstrip())
                    process.wait()
                finally:
                    self.on_kill()
            return _ending(process.returncode, summary.read_text("utf-8"))

    def on_kill(self) -> None:
        if self._process is not None:
            self._process.terminate()
            with suppress(TimeoutExpired):
                self._process.wait(GRACE_SECONDS)
            self._process.kill()

    def _environment(self) -> dict[str, str]:
        """Leave out Airflow's own variables, which hold its keys, its database and every connection."""
        variables = {
            name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("AIRFLOW")
        }
        for connection_id in self.connection_ids:
            # The command itself says how to define a connection that is missing.
            with suppress(AirflowNotFoundException):
                variables[variable(connection_id)] = Connection.get(connection_id).as_json()
        return variables


def _ending(exit_code: int, summary: str) -> Ending:
    if exit_code < 0:
        cause = (
            f"The stage's process was ended by signal {-exit_code}. Signal 9 often means too little memory."
        )
        return Ending(exit_code, summary, cause, "killed")
    cause = f"The stage's process exited with code {exit_code} and gave no reason. See the task's log."
    return Ending(exit_code, summary, cause)


def pod_template() -> str | None:
    return os.environ.get("TIDEGATE_POD_TEMPLATE") or None


def stage_operator(project: Path) -> Callable[..., StageOperator]:
    if template := pod_template():
        # The Kubernetes client is slow to import, and an Airflow with no cluster has no use for it.
        from tidegate.orchestration.pods import StagePodOperator

        return partial(StagePodOperator, pod_template_file=template)
    return partial(StageProcessOperator, project=project)
