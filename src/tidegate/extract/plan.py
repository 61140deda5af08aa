"""Decides which window a batch reads."""

from datetime import UTC, datetime

from tidegate.errors import BadConfig
from tidegate.spec.options import Options
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.project import Definition
from tidegate.spec.window import Axis, Window
from tidegate.stores import runs, watermarks
from tidegate.stores.manifests import Plan
from tidegate.stores.warehouse import Session


def make_plan(session: Session, definition: Definition, options: Options) -> Plan:
    pipeline, now = definition.pipeline(), datetime.now(UTC)
    asked, axis = options.window(pipeline), pipeline.axis
    since = until = None
    complete = asked is None
    if axis:
        if complete and not _is_full(session, pipeline, axis, options, now):
            watermark = watermarks.current(session, pipeline, axis)
            since = None if watermark is None else axis.look_back(watermark)
            complete = since is None
        since = axis.start if since is None or (axis.start is not None and since < axis.start) else since
        until = axis.at(now, is_end=True) if axis.settings.always_until else None
    window = asked or Window(Axis.text(since))
    return Plan(
        definition=definition,
        started_at=now,
        window=Window(window.since, window.until or Axis.text(until)),
        complete=complete,
        explicit=asked is not None,
        backfill=options.backfill,
    )


def _is_full(session: Session, pipeline: Pipeline, axis: Axis, options: Options, now: datetime) -> bool:
    every = axis.settings.full_refresh_every
    is_due = every is not None and not runs.has_complete_read(session, pipeline, now - every)
    return options.full_refresh or is_due or not pipeline.api.takes_since


def check_same(plan: Plan, options: Options, batch: str) -> None:
    """A batch keeps the window that it began with, so asking it for another is a mistake."""
    asked = options.window(plan.definition.pipeline())
    differs = asked and (asked.since != plan.window.since or asked.until not in (None, plan.window.until))
    if differs or (options.full_refresh and not plan.complete):
        raise BadConfig(f"Batch {batch} was started for the window {plan.window}. Give this one a new id.")
