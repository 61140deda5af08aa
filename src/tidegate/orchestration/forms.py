"""What makes a request for a run a mistake, in the words of Airflow's trigger form.

The API server refuses such a request. A run that was made in another way fails by the same rules.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tidegate.config.base import suggest
from tidegate.config.options import Options
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import pipeline_names
from tidegate.errors import BadConfig, BadRequest

ACCEPTABLE = ("rejects", "changes")
ON_DEMAND = {"undo": ("batch",), "rebuild": (), "erase": ("keys",)}
"""The DAGs whose form names a pipeline, with the other fields that each needs."""
# No id that Tidegate makes ends in a full stop, and one that is copied from a sentence does.
BATCH_ID = r"^[A-Za-z0-9][A-Za-z0-9._:+-]{0,127}(?<!\.)$"

Conf = Mapping[str, Any]


def accepted(conf: Conf) -> list[str]:
    return [what for what in ACCEPTABLE if conf.get(f"accept_{what}")]


def text_of(conf: Conf, name: str) -> str | None:
    """JSON Schema takes 5.0 for an integer, and a pattern's $ lets a last newline through."""
    if (value := conf.get(name)) is None:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def options_of(conf: Conf) -> Options:
    return Options(text_of(conf, "since"), text_of(conf, "until"), bool(conf.get("full_refresh")))


def check_run(pipeline: Pipeline, conf: Conf) -> None:
    options, batch = options_of(conf), text_of(conf, "replay_batch")
    if batch:
        _check_batch("Replay batch", batch)
        if options != Options():
            raise BadRequest(
                "Replay batch does not read the source. Leave out Since, Until and Full refresh."
            )
    elif what := next(iter(accepted(conf)), None):
        raise BadRequest(
            f"Accept {what} is for one batch whose {what} you have seen. Name it in Replay batch."
        )
    try:
        if (window := options.window(pipeline, ("Since", "Until", "Full refresh"))) and pipeline.cursor:
            pipeline.cursor.slices(window, datetime.now(UTC))  # a mistyped year makes too many
    except BadConfig as error:
        raise BadRequest(str(error)) from None


def with_interval(pipeline: Pipeline, conf: Conf, start: str, end: str) -> dict[str, Any]:
    """The conf of a run whose data interval was set by hand, which is then its window."""
    if pipeline.cursor is None or pipeline.cursor.is_integer:
        raise BadRequest(
            f"{pipeline.name} has no time in `source.incremental`, so it cannot read a Data Interval."
            " Leave that to be inferred."
        )
    if options_of(conf) != Options() or conf.get("replay_batch"):
        raise BadRequest(
            "A Data Interval that is set by hand is the window to read. Leave out Since, Until,"
            " Full refresh and Replay batch, or leave the interval to be inferred."
        )
    return {**conf, "since": start, "until": end}


def check_on_demand(project: Path, dag_id: str, conf: Conf) -> None:
    for name in ("pipeline", *ON_DEMAND.get(dag_id, ())):
        if not conf.get(name):
            raise BadRequest(f"{name.capitalize()} is empty. Fill it in.")
    if (pipeline := text_of(conf, "pipeline")) not in (names := pipeline_names(project)):
        raise BadRequest(f"Pipeline: there is no {pipeline!r}. {suggest(pipeline, names)}")
    if batch := text_of(conf, "batch"):
        _check_batch("Batch", batch)


def _check_batch(field: str, batch: str) -> None:
    if not re.match(BATCH_ID, batch):
        raise BadRequest(f"{field}: {batch!r} is no batch id. Copy the id alone, with no full stop after it.")


def mistake_behind(summary: Mapping[str, Any], task_id: str, *, is_cleared: bool) -> BadRequest | None:
    """For a command that a person asked for: its failure, if only the stores could tell the mistake."""
    batch, code = summary.get("notable") or summary.get("batch"), summary.get("error_code")
    if code in ("no_such_batch", "no_such_key"):
        return BadRequest(summary["error"])
    if code == "undone":
        return BadRequest(
            f"Batch {batch} was undone, so nothing was changed. To take that back, trigger the DAG"
            f" {summary['pipeline']} and name it in Replay batch."
        )
    if code != "stage_missing":
        return None
    stage = summary["error_details"]["stage"][0]
    if stage == "extract":
        return BadRequest(
            f"Batch {batch} was never read to its end, so it cannot be loaded. Trigger a new run."
        )
    if not is_cleared:
        return None  # its files were lost within one run, which is a fault
    earlier = ".".join([*task_id.split(".")[:-1], stage])
    return BadRequest(
        f"The files that {stage} left for batch {batch} have expired, so nothing was changed. Clear the task"
        f" {earlier} with those downstream, which makes them again from the raw pages."
    )
