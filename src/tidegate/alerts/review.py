"""The watchdog's check of each pipeline and mart: its files, and its table's promise."""

from datetime import datetime, timedelta

from tidegate.alerts.housekeeping import review_housekeeping
from tidegate.alerts.kinds import ONE_OFFS
from tidegate.alerts.ledger import Subject, key
from tidegate.alerts.routing import subject_of
from tidegate.alerts.sla import Breach, first_success_within, is_promised
from tidegate.alerts.state import MISSED, Facts, is_over
from tidegate.alerts.tracker import IncidentTracker
from tidegate.config.mart import Mart
from tidegate.config.parsed import Parsed
from tidegate.config.pipeline import Pipeline
from tidegate.stores.history import Run

LONGEST_CATCH_UP = timedelta(hours=1)


def review(tracker: IncidentTracker, files: dict[str, Parsed], *, has_airflow: bool) -> None:
    tracker.learn(files)
    for name in files:
        tracker.follow_rename(name)
    _forget(tracker, {name for name, one in files.items() if not one.pipeline or one.pipeline.enabled})
    if has_airflow:
        review_housekeeping(tracker)
    for name, one in files.items():
        _review_files(tracker, name, one.problem)
        if one.declared and tracker.facts(name).is_known:
            _review_table(tracker, one.declared, has_airflow=has_airflow)


def _review_files(tracker: IncidentTracker, name: str, problem: str | None) -> None:
    known = tracker.ledger.incidents.get(broken := key(Subject(name=name), "broken"))
    if problem and not (known and known.cause == problem):
        subject = Subject(name=name, route=tracker.routing.route_of(name))
        tracker.announce(tracker.open(subject, "broken", "broken", problem))
    elif known and not problem and tracker.state(name) != "unknown":
        tracker.close(broken, how="The files are valid again.")


def _review_table(tracker: IncidentTracker, declared: Pipeline | Mart, *, has_airflow: bool) -> None:
    subject, facts = subject_of(declared), tracker.facts(declared.name)
    if last := facts.last_success:
        tracker.ledger.first_seen.pop(declared.name, None)
    breach = facts.breach(tracker.now) if last else _never(tracker, declared, has_airflow=has_airflow)
    if known := tracker.ledger.incidents.get(key(subject)):
        known.subject = subject
        if is_over(known, facts, tracker.now) and (
            known.kind in MISSED or not _may_go_on(facts, tracker.now)
        ):
            tracker.close(key(subject), how=_outcome(facts.last_run))
        # An overrun stays open after its slow run has loaded, and must not hide that runs then stopped.
        elif not (known.kind == "sla" and last and last >= known.seen_at):
            known.cause = breach.cause if breach and breach.kind == known.kind else known.cause
            return
    if breach and not _follows_outage(tracker, declared, breach):
        tracker.announce(tracker.open(subject, "", breach.kind, breach.cause, seen_at=last or tracker.now))


def _may_go_on(facts: Facts, now: datetime) -> bool:
    """A run over files has rows while it is still at work, so its callback tells of a failure's end."""
    pipeline, last = facts.files.pipeline, facts.last_run
    return bool(pipeline and last and facts.files.is_by_file and now < last.finished_at + pipeline.timeout)


def _outcome(run: Run | None) -> str:
    """The run may have been in a terminal, or its callback may come a moment later."""
    if not run or run.status not in ("loaded", "empty"):
        return ""
    accepted = f" It was accepted by {run.accepted_by}." if run.accepted_by else ""
    return f"Batch {run.id}: {run.loaded:,} loaded, {run.rejected:,} rejected.{accepted}"


def _never(tracker: IncidentTracker, declared: Pipeline | Mart, *, has_airflow: bool) -> Breach | None:
    if not is_promised(declared):
        return None
    due = tracker.ledger.first_seen.setdefault(declared.name, tracker.now)
    due += first_success_within(declared) if has_airflow else timedelta()
    cause = f"No run has ever succeeded, so {subject_of(declared).table} has no data from it."
    return Breach("never", due, cause) if tracker.now >= due else None


def _follows_outage(tracker: IncidentTracker, declared: Pipeline | Mart, breach: Breach) -> bool:
    ended = tracker.end_of_outage(breach.at, breach.at)
    catch_up = min(declared.freshness or LONGEST_CATCH_UP, LONGEST_CATCH_UP)
    return ended is not None and tracker.now < ended + catch_up


def _forget(tracker: IncidentTracker, names: set[str]) -> None:
    """Drop in silence a failed one-off that was left, and all else of a removed or paused pipeline."""
    ledger = tracker.ledger
    ledger.first_seen = {name: at for name, at in ledger.first_seen.items() if name in names}
    for name, incident in list(ledger.incidents.items()):
        if incident.kind in ONE_OFFS:
            age = tracker.now - max(incident.seen_at, incident.told_at)
            if incident.is_heard and age > tracker.routing.settings.warn_every:
                del ledger.incidents[name]
        elif (incident.subject.table or incident.kind == "broken") and incident.pipeline not in names:
            del ledger.incidents[name]
