"""A table's SLA, which is its `freshness` and its `ready_by`."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from croniter import croniter

from tidegate.config.mart import Mart
from tidegate.config.pipeline import Pipeline
from tidegate.config.units import spell


@dataclass(frozen=True)
class Breach:
    kind: Literal["stale", "late", "never"]
    at: datetime
    cause: str


def is_promised(declared: Pipeline | Mart) -> bool:
    """Whether anybody expects its runs."""
    is_due = isinstance(declared, Pipeline) and (declared.schedule or declared.ready_by is not None)
    return bool(is_due or declared.freshness)


def first_success_within(declared: Pipeline | Mart) -> timedelta:
    """Airflow starts a new scheduled DAG at once, and a new mart with the next load of an input."""
    if isinstance(declared, Mart):
        return declared.freshness or timedelta()
    if not declared.schedule:
        return timedelta()
    return min(declared.sla or declared.timeout, declared.freshness or timedelta.max)


def breach_of(declared: Pipeline | Mart, last_success: datetime, now: datetime) -> Breach | None:
    if declared.freshness and now > last_success + declared.freshness:
        cause = (
            f"No run has succeeded for {spell(now - last_success)}, and `freshness` allows "
            f"{spell(declared.freshness)}."
        )
        return Breach("stale", last_success + declared.freshness, cause)
    if isinstance(declared, Pipeline) and declared.ready_by is not None:
        zone = ZoneInfo(declared.timezone)
        due = datetime.combine(now.astimezone(zone), declared.ready_by, zone)
        if now.astimezone(UTC) >= due and last_success < _start_of_day(declared, due):
            cause = f"The day's run had not succeeded by {due:%H:%M} ({declared.timezone})."
            return Breach("late", due.astimezone(UTC), cause)
    return None


def _start_of_day(pipeline: Pipeline, due: datetime) -> datetime:
    """Midnight, or the last scheduled run if that is earlier: last evening's, or Friday's on a Sunday."""
    midnight = datetime.combine(due, time(), due.tzinfo)
    if pipeline.schedule is None:
        return midnight
    return min(midnight, croniter(pipeline.schedule, due).get_prev(datetime))
