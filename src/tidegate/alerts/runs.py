"""What a run's failure, overrun or success does to the incidents."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from tidegate.alerts import messages
from tidegate.alerts.housekeeping import HOUSEKEEPING
from tidegate.alerts.kinds import kind_of
from tidegate.alerts.ledger import PLATFORM, STORES, Incident, Subject, key
from tidegate.alerts.state import MISSED, is_over
from tidegate.alerts.tracker import IncidentTracker
from tidegate.config.units import spell
from tidegate.errors import Notice
from tidegate.stores.runs import last_finished
from tidegate.stores.summary import WarningCode, as_notices


@dataclass(frozen=True, kw_only=True)
class Run:
    subject: Subject
    id: str
    started_at: datetime
    ended_at: datetime
    stage: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    is_one_off: bool = False
    """A backfill, a replay or a chosen window, which says nothing of how the pipeline is doing."""
    is_replay: bool = False
    was_cleared: bool = False
    """Then `started_at` is that of its last start."""
    accepted: Sequence[str] = ()
    """What the person who triggered it let through: "rejects", "changes" or both."""
    triggered_by: str | None = None
    dag_id: str | None = None
    """For a run of a DAG that works on any pipeline, such as `undo`."""

    @property
    def side(self) -> str:
        """The kind of incident that its failure opens if it is a one-off."""
        return {None: "backfill", "erase": "erase"}.get(self.dag_id, "undo")


def failed(run: Run, tracker: IncidentTracker) -> None:
    tracker.follow_rename(run.subject.name)
    cause, code = run.summary["error"], run.summary.get("error_code")
    details = run.summary.get("error_details", {})
    kind = kind_of(code, details)
    if kind in STORES:
        # The pipelines catch up after an outage, but nothing repeats a one-off.
        if not run.is_one_off and _is_part_of_outage(tracker, run, kind):
            return
        kind = "failed"
    names = sorted([*details.get("expectations", []), *map(repr, details.get("files", []))])
    signature = " ".join([kind, run.stage or "", *names])
    topic = run.side if run.is_one_off else ""
    main, known = (tracker.ledger.incidents.get(key(run.subject, one)) for one in ("", topic))
    if run.is_replay and main and signature in main.told:
        return
    last_success = tracker.facts(str(run.subject.name)).last_success
    if not run.is_one_off and last_success and last_success > run.ended_at:
        return

    incident = _open(tracker, run, topic, topic or kind, cause, count=1, code=code, details=details)
    # A replay is fixed by another replay of its batch, and any other one-off run by being cleared.
    if (waiting := _rerun_name(run) if run.is_one_off else incident.batch) not in (None, *incident.pending):
        incident.pending = [*incident.pending[-199:], str(waiting)]
    if signature in incident.told:
        incident.acknowledged = known.acknowledged if known else None
        tracker.remind(incident)
    else:
        incident.told.append(signature)
        tracker.announce(incident)


def _is_part_of_outage(tracker: IncidentTracker, run: Run, part: str) -> bool:
    tracker.review_platform(tracker.store.down, tracker.now)
    if outage := tracker.ledger.incidents.get(key(PLATFORM, part)):
        outage.pending = sorted({*outage.pending, str(run.subject.name)})
    return bool(outage or tracker.end_of_outage(run.started_at, run.ended_at))


def overran(run: Run, sla: timedelta, tracker: IncidentTracker) -> None:
    if run.is_one_off:
        return
    tracker.follow_rename(run.subject.name)
    tracker.review_platform(tracker.store.down, tracker.now)
    known = tracker.ledger.incidents.get(key(run.subject))
    cause = f"The run {run.id} has not ended {spell(sla)} after it was queued, which is its SLA."
    if known and known.kind == "sla":
        known.pending = [*known.pending[-199:], str(known.run_id)]
        known.run_id, known.cause, known.seen_at = run.id, cause, run.started_at
        tracker.remind(known)
    elif not known and not tracker.end_of_outage(run.started_at, tracker.now):
        tracker.announce(_open(tracker, run, "", "sla", cause, seen_at=run.started_at))


def succeeded(run: Run, on_success: bool, tracker: IncidentTracker) -> None:
    tracker.follow_rename(run.subject.name)
    if run.subject.name == HOUSEKEEPING:
        tracker.ledger.hours_without_housekeeping = 0
    tracker.review_platform(dict.fromkeys(tracker.store.up), run.ended_at)
    incidents, how = tracker.ledger.incidents, _outcome(run)
    fixed = []
    if (main := incidents.get(key(run.subject))) and _fixes(tracker, run, main):
        fixed.append(key(run.subject))
    if (side := incidents.get(key(run.subject, run.side))) and _rerun_name(run) in side.pending:
        side.pending.remove(_rerun_name(run))
        if not side.pending:
            fixed.append(key(run.subject, run.side))
    if fixed:
        tracker.close(*fixed, how=how)
    elif _changed_nothing(tracker, run):
        return
    elif main and run.is_replay and run.summary.get("batch") in main.pending:
        # Whoever followed the first alert has yet to learn which batch is left.
        tracker.announce(main, label="REMINDER")
    elif (
        on_success
        and run.summary.get("status", "loaded") == "loaded"
        and not tracker.is_silenced(run.subject)
    ):
        about = tracker.about(run.subject)
        tracker.post(run.subject, messages.success(tracker.routing, run.subject, about, how))
    _warn(tracker, run)


def _changed_nothing(tracker: IncidentTracker, run: Run) -> bool:
    """A run that is cleared succeeds again, with the summary of a batch that it had published before."""
    if not (run.was_cleared and (session := tracker.store.session)):
        return False
    finished = last_finished(session, str(run.subject.name), run.summary.get("batch"))
    return finished is not None and finished < run.started_at


def _fixes(tracker: IncidentTracker, run: Run, incident: Incident) -> bool:
    facts = tracker.facts(str(run.subject.name))
    if incident.kind == "sla":
        # Else a pipeline that is always slow would alert, and recover, on every run.
        return not (run.is_one_off or run.was_cleared or run.id in (incident.run_id, *incident.pending))
    if incident.kind in MISSED:
        # Tables that were told of together are left to the watchdog, which tells of their ends together.
        return not incident.is_one_of_many and is_over(incident, facts, tracker.now)
    last = facts.last_run
    if (run.subject.table and not facts.is_known) or (last and last.has_failed and not last.backfill):
        return False
    if run.is_one_off:
        repeats_it = run.is_replay and run.summary.get("batch") == incident.batch
    else:
        # A DAG that is written by hand leaves no audit rows.
        repeats_it = run.id == incident.run_id or not (last or run.was_cleared)
    # Callbacks may be run out of order.
    return (repeats_it and run.ended_at > incident.seen_at) or is_over(incident, facts, tracker.now)


def _warn(tracker: IncidentTracker, run: Run) -> None:
    ledger, every = tracker.ledger, tracker.routing.settings.warn_every
    ledger.warned = {name: at for name, at in ledger.warned.items() if tracker.now - at < every}
    codes = msgspec.convert(run.summary.get("warning_codes", []), list[WarningCode])
    found = {key(run.subject, _topic(one)): one for one in as_notices(run.summary.get("warnings", []), codes)}
    if run.summary.get("status") == "loaded" and not run.is_one_off:
        ledger.incidents = {
            name: incident
            for name, incident in ledger.incidents.items()
            if name in found or not name.startswith(key(run.subject, "warning "))
        }
    for name, warning in found.items():
        kind = "missing" if warning.code == "missing" else "warning"
        facts: dict[str, Any] = {"code": warning.code, "details": warning.details, "severity": "warning"}
        known = ledger.incidents.get(name)
        incident = _open(tracker, run, _topic(warning), kind, warning.message, **facts)
        incident.acknowledged = known.acknowledged if known else None
    if new := [name for name in found if name not in ledger.warned]:
        ledger.warned |= dict.fromkeys(new, tracker.now)
        # The first one's links are shown, and an expectation's include the quality report.
        new.sort(key=lambda name: "expectations" not in found[name].details)
        tracker.announce(*(ledger.incidents[name] for name in new))


def _topic(warning: Notice) -> str:
    """What stays the same when a warning comes again with other rows, counts and files."""
    names = sorted(name for what, names in warning.details.items() if what != "files" for name in names)
    return " ".join(["warning", warning.code, *names])


def _open(tracker: IncidentTracker, run: Run, topic: str, kind: str, cause: str, **facts: Any) -> Incident:
    known = {"stage": run.stage, "batch": run.summary.get("batch"), "run_id": run.id, "seen_at": run.ended_at}
    return tracker.open(run.subject, topic, kind, cause, dag_id=run.dag_id, **(known | facts))


def _rerun_name(run: Run) -> str:
    if run.dag_id:
        return f"{run.dag_id} {run.summary.get('batch')}"
    return str(run.summary.get("batch")) if run.is_replay else run.id


def _outcome(run: Run) -> str:
    if run.summary.get("status") != "loaded":
        return f"The run {run.id} succeeded{', with nothing new to load' if run.summary else ''}."
    what = " and the ".join(run.accepted)
    accepted = f" The {what} were accepted by {run.triggered_by}." if what and run.triggered_by else ""
    return "Batch {batch}: {loaded:,} loaded, {rejected:,} rejected.".format(**run.summary) + accepted
