"""The first task of a pipeline that reads files, which waits for one and holds no worker meanwhile.

Files that lie elsewhere are awaited and listed by `look` in place of `wait`. It is a stage, so that Airflow's
own processes need neither the source's secret nor a way to it.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import (
    BaseOperator,
    BaseSensorOperator,
    Context,
)
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from tidegate.config.pipeline import Pipeline
from tidegate.config.project import read_pipeline
from tidegate.errors import Temporary, TidegateError
from tidegate.orchestration.compat import has_queued_run
from tidegate.orchestration.params import replayed_batch, run_batch
from tidegate.orchestration.stages import stage_operator
from tidegate.orchestration.tasks import require_connection

POKE_SECONDS = 15
LOOK_SECONDS = 60
QUEUE_SECONDS = 3
LOOK = "look"


async def _pause(dag_id: str, seconds: float) -> str | None:
    """Sleep, and say why if that is cut short: a DAG has one run at a time, so a wait holds up the next."""
    until = time.time() + seconds
    while (left := until - time.time()) > 0:
        await asyncio.sleep(min(left, QUEUE_SECONDS))
        if await sync_to_async(has_queued_run)(dag_id):
            return "Another run is queued, so this one waits no longer."
    return None


class PauseTrigger(BaseTrigger):
    """Fires between two looks at a server."""

    def __init__(self, pipeline: str, seconds: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.pipeline, self.seconds = pipeline, seconds

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"pipeline": self.pipeline, "seconds": self.seconds}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(await _pause(self.pipeline, self.seconds))  # type: ignore[no-untyped-call]


class NewFileTrigger(BaseTrigger):
    """Fires when a file is new or another run is queued, or else at `until`, which is a Unix time.

    The Amazon provider's S3KeyTrigger fires on any matching key, and a loaded file stays in the bucket.
    """

    def __init__(self, project: str, pipeline: str, until: float, interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.project, self.pipeline, self.until, self.interval = project, pipeline, until, interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("project", "pipeline", "until", "interval")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    def look(self) -> str | None:
        """Why the wait is over, if it is."""
        # Parsing a DAG is spared the clients of the stores.
        from tidegate.sources.protocol import reader_of
        from tidegate.stores.batch import open_batch

        if time.time() >= self.until:
            return "The time to wait is over."
        try:
            reader = reader_of(read_pipeline(Path(self.project), self.pipeline))
            return reader.news(open_batch(self.pipeline, "", find=require_connection))
        except Temporary as error:
            self.log.warning("%s", error)
            return None
        except TidegateError as error:
            return str(error)  # the next task meets the same fault, and fails the run with it

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # The triggerer has one event loop for all its work.
        while not (reason := await sync_to_async(self.look, thread_sensitive=False)()):
            if reason := await _pause(self.pipeline, min(self.interval, self.until - time.time())):
                break
        yield TriggerEvent(reason)  # type: ignore[no-untyped-call]


class NewFileSensor(BaseSensorOperator):
    """Defers, so that waiting holds no worker. It also succeeds when nothing came, which is no failure."""

    def __init__(self, *, project: Path, longest: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project, self.longest = project, longest

    def execute(self, context: Context) -> None:
        if not (until := _end_of_wait(self.longest, context)):
            return
        trigger = NewFileTrigger(str(self.project), self.dag_id, until, self.poke_interval)
        if reason := trigger.look():
            self.execute_complete(context, reason)
        else:
            self.defer(trigger=trigger, method_name="execute_complete")

    def execute_complete(self, context: Context, event: str) -> None:
        self.log.info("%s", event)


def _end_of_wait(longest: timedelta, context: Context) -> float:
    """A Unix time, which is 0 for a run that does not wait."""
    params, run = context["params"], context["dag_run"]
    seconds = longest.total_seconds() if run.run_type == "scheduled" else 0
    if params["wait_minutes"] is not None:
        seconds = params["wait_minutes"] * 60
    if not seconds or params["full_refresh"] or replayed_batch(context) or has_queued_run(run.dag_id):
        return 0
    return (run.start_date.timestamp() if run.start_date else time.time()) + seconds


def _look_arguments(longest: timedelta, context: Context) -> list[str]:
    if context["params"]["full_refresh"]:
        return ["--full-refresh"]
    return ["--if-new"] if time.time() < _end_of_wait(longest, context) else []


def _look_later(task: BaseOperator) -> None:
    task.defer(trigger=PauseTrigger(task.dag_id, LOOK_SECONDS), method_name="execute_again")


def waiting_task(project: Path, pipeline: Pipeline) -> BaseOperator:
    """It has no timeout, which would count the wait, and no source's pool, whose slot the wait would hold."""
    longest = pipeline.source.longest_wait
    if not pipeline.source.connection_id:
        return NewFileSensor(
            task_id="wait",
            project=project,
            longest=longest,
            poke_interval=POKE_SECONDS,
            execution_timeout=None,
        )
    return stage_operator(project)(
        task_id=LOOK,
        pipeline=pipeline,
        batch_of=run_batch,
        arguments_of=partial(_look_arguments, longest),
        when_empty=_look_later,
        execution_timeout=None,
    )
