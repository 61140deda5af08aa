"""The DAG of a pipeline that reads files.

wait → find → anything_new → one group of the four stages for each share, or nothing_new → report.

A share is a large file, or small ones in a row. Each stage of those is given the files that passed the last.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, NotRequired, TypedDict

import msgspec
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import (
    DAG,
    BaseBranchOperator,
    BaseOperator,
    Context,
    Param,
    TriggerRule,
    chain,
    task_group,
)
from airflow.sdk.exceptions import AirflowFailException

from tidegate.config.file_numbers import as_ranges, numbers_in
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import read_definition
from tidegate.errors import Notice
from tidegate.orchestration.params import first_tasks_batch, replayed_batch
from tidegate.orchestration.planning import PlanOperator
from tidegate.orchestration.tasks import KILLED, SUMMARY_KEY, leave_summary, summary_of
from tidegate.orchestration.waiting import LOOK, waiting_task
from tidegate.stores.summary import COUNTS, STAGES, OfFiles, Summary

if TYPE_CHECKING:
    from tidegate.stores.batch import Batch

MOST_TASKS_AT_ONCE = 4
FIND = "find"
GROUP = "file"
NOTHING_NEW = "nothing_new"
LEFT_BEHIND = (
    "Some of the files {name!r} did not go through every stage, as when a task is cleared without those "
    "downstream. Clear file.extract with Downstream, or trigger a new run."
)


class Share(TypedDict):
    """What one group of the stages works on."""

    batch: str
    """That of a file, or of the run if there are several."""
    name: str
    files: NotRequired[str]
    """The numbers of several."""
    resumes: NotRequired[list[str]]
    """The earlier runs in whose batches some of them go on."""


class FindFiles(PlanOperator):
    def plan(self, batch: "Batch", context: Context) -> tuple[list[Share], list[Notice]]:
        from tidegate.engine import deliveries
        from tidegate.stores.manifests import Delivery

        everything = context["params"]["full_refresh"]
        if replayed_batch(context):
            files, warnings = deliveries.files_in(batch), []
        elif LOOK in self.upstream_task_ids:
            batch = batch.sibling(first_tasks_batch(context, LOOK))
            files, warnings = deliveries.files_in(batch), batch.require(Delivery, LOOK).notices
        else:
            definition = read_definition(self.project, self.dag_id)
            delivery = deliveries.find_delivery(
                batch, definition, everything=everything, most=deliveries.MOST_FILES
            )
            files, warnings = deliveries.file_batches(batch.id, delivery), delivery.notices

        def described(share: dict[int, str]) -> Share:
            first, *more = share.values()
            if not more:
                return Share(batch=first, name=files[first].name)
            return Share(
                batch=batch.id,
                name=f"{files[first].name} and {len(more):,} more",
                files=as_ranges(share),
                resumes=sorted({one.rpartition(".")[0] for one in share.values()} - {batch.id}),
            )

        started_at, takes_loaded = context["dag_run"].start_date, everything or replayed_batch(context)
        alone = deliveries.suspects(batch.id, files, started_at) if started_at and not takes_loaded else []
        return list(map(described, deliveries.shares(files, alone))), warnings


def _own_share(context: Context) -> Share:
    share: Share = context["ti"].xcom_pull(task_ids=FIND)[context["ti"].map_index]
    # Airflow shows it in place of the index, and keeps 250 characters.
    context["file_name"] = share["name"][-250:]  # type: ignore[typeddict-unknown-key]
    return share


def _batch_of(context: Context) -> str:
    return _own_share(context)["batch"]


def _files_of(context: Context) -> str | None:
    if not (files := _own_share(context).get("files")):
        return None
    ti = context["ti"]
    # A task that was marked a success may have left no summary.
    for stage in STAGES[: STAGES.index(ti.task_id.rpartition(".")[2])]:
        files = _summary_at(context, stage, ti.map_index).get("passed") or files
    return files


def _summary_at(context: Context, stage: str, index: int | None) -> dict[str, Any]:
    return context["ti"].xcom_pull(task_ids=f"{GROUP}.{stage}", key=SUMMARY_KEY, map_indexes=index) or {}


class AnythingNew(BaseBranchOperator):
    def choose_branch(self, context: Context) -> str:
        return f"{GROUP}.extract" if context["ti"].xcom_pull(task_ids=FIND) else NOTHING_NEW


class Report(BaseOperator):
    """Runs last whatever happened, and gives the run its state and its one summary."""

    def execute(self, context: Context) -> None:
        from tidegate.engine.deliveries import combine, notable, with_tally

        ti = context["ti"]
        killed = Summary(pipeline=self.dag_id, batch="", stage="extract", status="failed").failed(KILLED)
        looked = summary_of(context, LOOK) if LOOK in self.dag.task_dict else {}
        told = looked if looked.get("error") else summary_of(context, FIND)
        found = msgspec.convert(told or killed, Summary, from_attributes=True)
        if found.status == "failed":
            _fail(context, found)
        files: list[tuple[str, Summary]] = []
        total = done = 0
        for index, share in enumerate(ti.xcom_pull(task_ids=FIND) or []):
            endings = list(_endings(context, index, share))
            files += [(share["name"], one) for one in endings]
            total += _count(share)
            done += _count_loaded(endings[-1])
        batch = (not replayed_batch(context) and notable(files)) or found.batch
        summary = with_tally(
            combine(self.dag_id, batch, "extract", files, found.notices), total - done, total
        )
        for warning in summary.warnings:
            self.log.warning("%s", warning)
        if summary.error:
            # The alert of a failed run shows no warnings, and a bad file must not hide a missing one.
            _fail(context, msgspec.structs.replace(summary, error=" ".join([summary.error, *found.warnings])))
        leave_summary(context, summary)


def _endings(context: Context, index: int, share: Share) -> Iterator[Summary]:
    """The summary of the last stage that a share reached, after those at which some of its files stopped."""
    kind = OfFiles if "files" in share else Summary
    told = {stage: _summary_at(context, stage, index) for stage in STAGES}
    reached = [msgspec.convert({"stage": stage} | one, kind) for stage, one in told.items() if one]
    last = reached[-1] if reached else None
    goes_on = isinstance(last, OfFiles) and last.passed and last.stage != "load"
    untold = kind(pipeline=context["dag"].dag_id, batch=share["batch"], stage="extract", status="failed")
    if not last or goes_on or last.status not in ("loaded", "empty", "failed"):
        reached.append(untold.failed(KILLED))
    elif _count_loaded(last) < _count(share) and not any(one.error for one in reached):
        yield untold.failed(Notice("failed", LEFT_BEHIND.format(name=share["name"])))
    for one in reached[:-1]:
        if isinstance(one, OfFiles) and one.error:
            yield msgspec.structs.replace(one, **dict.fromkeys(COUNTS, 0)).with_warnings([])
    yield reached[-1]


def _count(share: Share) -> int:
    return len(numbers_in(share["files"])) if "files" in share else 1


def _count_loaded(last: Summary) -> int:
    return len(numbers_in(last.passed)) if isinstance(last, OfFiles) and last.passed else not last.error


def _fail(context: Context, summary: Summary) -> NoReturn:
    leave_summary(context, summary)
    raise AirflowFailException(summary.error)


def _params() -> dict[str, Param]:
    minutes = {"type": ["null", "number"], "minimum": 0, "maximum": 1440}
    return {
        "wait_minutes": Param(
            None,
            "How long to wait for a new file. Empty: `source.wait` in a scheduled run, else not at all.",
            schema={"title": "Minutes to wait", **minutes},
        ),
        "full_refresh": Param(
            False,
            "Load every matching file again, also those that have not changed.",
            schema={"title": "Full refresh", "type": "boolean"},
        ),
    }


def add_file_tasks(dag: DAG, project: Path, pipeline: Pipeline, stages: Callable[..., None]) -> None:
    """`stages` makes the four stages in a row, with the options that it is given."""

    @task_group(group_id=GROUP)
    def one_share(share: Any) -> None:
        stages(batch_of=_batch_of, files_of=_files_of, map_index_template="{{ file_name }}")

    dag.params.update(_params())
    dag.max_active_tasks = MOST_TASKS_AT_ONCE
    with dag:
        first = waiting_task(project, pipeline)
        # Whatever ended a sensor's wait, the files that have come are loaded.
        rule = TriggerRule.ALL_SUCCESS if first.task_id == LOOK else TriggerRule.ALL_DONE
        find = FindFiles(task_id=FIND, project=project, trigger_rule=rule)
        chain(
            first,
            find,
            AnythingNew(task_id="anything_new"),
            [one_share.expand(share=find.output), EmptyOperator(task_id=NOTHING_NEW)],
            Report(task_id="report", trigger_rule=TriggerRule.ALL_DONE),
        )
