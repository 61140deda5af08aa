"""The tasks around the files' own: finding the files, choosing the way, and summing up."""

from pathlib import Path
from typing import Any, NoReturn

import msgspec
from airflow.sdk import BaseBranchOperator, BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from tidegate.errors import BadData, Temporary, TidegateError
from tidegate.orchestration.replays import check_replay, replayed_batch
from tidegate.orchestration.stages import FIND, STAGES, SUMMARY_KEY, new_batch
from tidegate.spec.project import read_definition
from tidegate.stores.summary import Summary

GROUP = "file"
NOTHING_NEW = "nothing_new"
MOST_FILES = 1_000  # Airflow maps over 1,024 items at most


class FindFiles(BaseOperator):
    """Lists the bucket and reads no file, so it needs no pod. It returns each file's name and batch."""

    def __init__(self, *, project: Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = project

    def execute(self, context: Context) -> list[dict[str, str]]:
        batch = replayed_batch(context) or new_batch(context)
        summary = Summary(pipeline=self.dag_id, batch=batch, stage="extract", status="extracted")
        try:
            check_replay(context)
            names, warnings = self._find(batch, context)
        except TidegateError as error:
            _tell(context, summary, status="failed", error=str(error))
            raise (AirflowException if isinstance(error, Temporary) else AirflowFailException)(
                error
            ) from None
        _tell(context, summary, warnings=warnings)
        return [{"batch": batch_id, "name": name} for batch_id, name in names.items()]

    def _find(self, batch_id: str, context: Context) -> tuple[dict[str, str], list[str]]:
        from tidegate.extract.drops import find_delivery
        from tidegate.orchestration.connections import open_batch
        from tidegate.stores.deliveries import file_batches, file_of
        from tidegate.stores.manifests import Delivery

        batch = open_batch(self.dag_id, batch_id)
        if not replayed_batch(context):
            definition, everything = (
                read_definition(self.project, self.dag_id),
                context["params"]["full_refresh"],
            )
            delivery = find_delivery(batch, definition, everything=everything, most=MOST_FILES)
        elif found := file_of(batch):
            return {batch_id: found[1].name}, []
        elif earlier := batch.read(Delivery):
            delivery = msgspec.structs.replace(earlier, warnings=[])
        else:
            raise BadData(f"{self.dag_id} has no batch {batch_id}. Check the id.")
        return {one: drop.name for one, drop in file_batches(batch_id, delivery).items()}, delivery.warnings


class AnythingNew(BaseBranchOperator):
    def choose_branch(self, context: Context) -> str:
        return f"{GROUP}.extract" if context["ti"].xcom_pull(task_ids=FIND) else NOTHING_NEW


class Report(BaseOperator):
    """Runs last whatever happened, and gives the run its state and its one summary."""

    def execute(self, context: Context) -> None:
        from tidegate.alerts.runs import KILLED
        from tidegate.stores.deliveries import combine

        ti = context["ti"]
        killed = Summary(pipeline=self.dag_id, batch="", stage="extract", status="failed", error=KILLED)
        found = msgspec.convert(
            ti.xcom_pull(task_ids=FIND, key=SUMMARY_KEY) or killed, Summary, from_attributes=True
        )
        if found.status == "failed":
            _fail(context, found)
        files = [
            (file["name"], _ending(context, index, msgspec.structs.replace(killed, batch=file["batch"])))
            for index, file in enumerate(ti.xcom_pull(task_ids=FIND) or [])
        ]
        # An alert links to one batch's quality report, and names one batch to replay.
        notable = [one for _, one in files if one.error] + [one for _, one in files if one.warnings]
        batch = notable[0].batch if notable and not replayed_batch(context) else found.batch
        summary = combine(self.dag_id, batch, "extract", files, found.warnings)
        for warning in summary.warnings:
            self.log.warning("%s", warning)
        if summary.error:
            # The alert of a failed run shows no warnings, and a bad file must not hide a missing one.
            _fail(context, msgspec.structs.replace(summary, error=" ".join([summary.error, *found.warnings])))
        _tell(context, summary)


def _ending(context: Context, index: int, killed: Summary) -> Summary:
    """The summary of the last stage that a file reached."""
    for stage in reversed(STAGES):
        if found := context["ti"].xcom_pull(task_ids=f"{GROUP}.{stage}", key=SUMMARY_KEY, map_indexes=index):
            has_ended = found["status"] in ("loaded", "empty", "failed")
            return msgspec.convert(found, Summary) if has_ended else killed
    return killed


def _tell(context: Context, summary: Summary, **changes: Any) -> None:
    context["ti"].xcom_push(SUMMARY_KEY, msgspec.to_builtins(summary) | changes)


def _fail(context: Context, summary: Summary) -> NoReturn:
    _tell(context, summary)
    raise AirflowFailException(summary.error)
