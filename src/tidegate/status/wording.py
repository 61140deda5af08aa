"""The words that the page and the terminal share."""

from datetime import datetime, timedelta

from tidegate.alerts.ledger import Action
from tidegate.alerts.state import State
from tidegate.config.units import spell
from tidegate.status.overview import PipelineStatus
from tidegate.stores.history import GateOutcome, Run

STATES: dict[State, str] = {
    "broken": "Broken file",
    "failing": "Failing",
    "late": "Late",
    "unknown": "Unknown",
    "warning": "Warning",
    "parked": "Parked",
    "waiting": "Not run yet",
    "healthy": "Healthy",
    "paused": "Paused",
}
GATES: dict[GateOutcome, str] = {"passed": "Passed", "warned": "Warned", "stopped": "Stopped"}


def span(seconds: float) -> str:
    """A length of time, in at most two units."""
    if seconds < 10:
        return f"{round(max(seconds, 0), 1):g} s"
    return spell(timedelta(seconds=seconds), (" d", " h", " min", " s"))


def ago(moment: datetime, now: datetime) -> str:
    minutes = (now - moment).total_seconds() // 60
    return f"{span(minutes * 60)} ago" if minutes > 0 else "just now"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def age(pipeline: PipelineStatus, now: datetime) -> str:
    if not pipeline.is_known:
        return "Unknown"
    return ago(pipeline.last_success, now) if pipeline.last_success else "Never loaded"


def sla(pipeline: PipelineStatus) -> str:
    parts = []
    if pipeline.freshness_seconds:
        parts.append(f"within {span(pipeline.freshness_seconds)}")
    if pipeline.ready_by:
        parts.append(f"by {pipeline.ready_by:%H:%M} {pipeline.timezone}")
    return ", ".join(parts) or "no SLA"


def outcome(run: Run) -> str:
    if run.parked_until:
        return f"parked until {run.parked_until:%d %b %H:%M} UTC"
    if run.has_failed:
        return f"failed at {run.stage}"
    if run.status == "undone":
        return "undone"
    if run.stage == "build":
        return "waits for its inputs" if run.status == "empty" else "built, not yet published"
    return "nothing new" if run.status == "empty" else count(run.loaded, "row")


def tone(run: Run) -> State:
    if run.parked_until:
        return "parked"
    return "failing" if run.has_failed else "warning" if run.warnings else "healthy"


def gate(pipeline: PipelineStatus) -> str:
    if pipeline.gate:
        return GATES[pipeline.gate.outcome]
    return "No verdict" if pipeline.has_suite else "No suite"


def action(done: Action) -> str:
    verbs = {
        "acknowledge": "Acknowledged",
        "close": "Closed",
        "silence": "Silenced",
        "unsilence": "Unsilenced",
    }
    until = f" until {done.until:%d %b %H:%M} UTC" if done.until else ""
    return f"{verbs[done.verb]}{until} by {done.by}" + (f": {done.reason}" if done.reason else "")


def no_runs(pipeline: PipelineStatus) -> str:
    return "No runs yet" if pipeline.is_known else "Its runs cannot be read now"
