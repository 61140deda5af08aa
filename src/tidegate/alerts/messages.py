"""What an alert says."""

from datetime import datetime
from urllib.parse import quote

from msgspec.structs import replace

from tidegate.alerts.channels import Message
from tidegate.alerts.kinds import KINDS, MART_GATE
from tidegate.alerts.ledger import PLATFORM, Action, Incident, Subject
from tidegate.alerts.routing import Routing
from tidegate.config.units import spell, spell_moment, spell_names

MOST_TABLES = 50
About = dict[str, str] | None
"""Facts of the subject's table."""

_STILL = {
    "broken": "its file has a mistake",
    "failing": "it is still failing",
    "late": "it is still late",
    "unknown": "its state is unknown",
}


def alarm(routing: Routing, incidents: list[Incident], about: About, label: str | None = None) -> Message:
    """One message for incidents of one subject that were noticed together."""
    first = incidents[0]
    kinds = [KINDS[kind] for kind in dict.fromkeys(incident.kind for incident in incidents)]
    if first.kind == "gate" and first.subject.is_mart:
        kinds = [MART_GATE]
    titles = " and ".join(kind.title for kind in kinds)
    facts = {
        "Stage": first.stage,
        "Batch": first.batch,
        "Open since": spell_moment(first.opened_at) if first.told_at > first.opened_at else None,
        "Failed runs": str(first.count) if first.count > 1 else None,
        "Stopped pipelines": _stopped(incidents),
    }
    return Message(
        headline=_headline(label or kinds[0].label, first.subject, titles),
        tone="warning" if first.severity == "warning" else "bad",
        details=[line for incident in incidents for line in _lines(incident)],
        facts=_facts(first.subject, about, facts),
        advice=" ".join(kind.advice for kind in kinds).format(batch=first.batch),
        links=_links(routing, first),
    )


def recovery(
    routing: Routing, incidents: list[Incident], about: About, now: datetime, how: str = ""
) -> Message:
    first, stopped = incidents[0], _stopped(incidents)
    facts = {
        "Was": " and ".join(incident.title for incident in incidents),
        "Lasted": spell(now - min(incident.opened_at for incident in incidents)),
        "Failed runs": str(first.count) if first.count else None,
        "Stopped pipelines": stopped,
    }
    back = f"{' and '.join(incident.kind for incident in incidents)} back up"
    return Message(
        headline=_headline("RECOVERED", first.subject, "back to normal" if first.pipeline else back),
        tone="good",
        details=[how] if how else [],
        facts=_facts(first.subject, about, facts),
        advice="The stopped pipelines catch up on their next run. Trigger any that cannot wait."
        if stopped
        else "",
        links=_overview(routing, first.subject),
    )


def update(recovered: Message, subject: Subject, state: str) -> Message:
    """In place of a recovery, for an incident that ends while something else is wrong."""
    headline = _headline("UPDATE", subject, f"one incident is over, but {_STILL[state]}")
    return replace(recovered, headline=headline, tone="warning", advice="Its page shows what is left.")


def closed(routing: Routing, incident: Incident, action: Action) -> Message:
    return Message(
        headline=_headline("CLOSED", incident.subject, incident.title),
        tone="warning",
        facts=_facts(incident.subject, None, {"Closed by": action.by, "Reason": action.reason}),
        advice="A fault that is still there opens a new incident.",
        links=_overview(routing, incident.subject),
    )


def late_tables(routing: Routing, incidents: list[Incident], label: str) -> Message:
    """One message for the incidents of many tables, or for their ends."""
    count = f"{len(incidents):,} tables"
    names = spell_names([str(one.pipeline) for one in incidents], MOST_TABLES)
    if label == "RECOVERED":
        headline = f"[{label}] {count}: back to normal"
        return Message(headline=headline, tone="good", details=[names], links=_overview(routing, PLATFORM))
    kinds = {one.kind for one in incidents}
    first = replace(incidents[0], subject=PLATFORM)
    return Message(
        headline=f"[{label}] {count} are {'stale' if kinds == {'stale'} else 'late'}",
        tone="bad",
        details=[names],
        advice="Look for one cause: paused DAGs, a full pool, or task pods that do not start.",
        links=_links(routing, first),
    )


def success(routing: Routing, subject: Subject, about: About, how: str) -> Message:
    return Message(
        headline=_headline("LOADED", subject, "the run succeeded"),
        tone="good",
        details=[how],
        facts=_facts(subject, about, {}),
        links=_overview(routing, subject),
    )


def _headline(label: str, subject: Subject, title: str) -> str:
    return f"[{label}] {subject.name or 'platform'}: {title}"


def _facts(subject: Subject, about: About, more: dict[str, str | None]) -> dict[str, str]:
    own = {"Pipeline": subject.name, "Owner": subject.owner, "Table": subject.table}
    return {name: value for name, value in (own | (about or {}) | more).items() if value}


def _stopped(incidents: list[Incident]) -> str:
    return spell_names(sorted({name for one in incidents if not one.pipeline for name in one.pending}))


def _lines(incident: Incident) -> list[str]:
    """Each failed expectation on its own, and none of the advice that is meant for a terminal."""
    findings = incident.details.get("findings")
    return findings if findings and "files" not in incident.details else [incident.cause]


def _overview(routing: Routing, subject: Subject) -> dict[str, str]:
    if not routing.ui_url:
        return {}
    if subject.name is None:
        return {"Pipelines": f"{routing.ui_url}/tidegate/"}
    page = {"Pipeline": f"{routing.ui_url}/tidegate/pipelines/{subject.name}"} if subject.table else {}
    return {"DAG": f"{routing.ui_url}/dags/{subject.name}", **page}


def _links(routing: Routing, incident: Incident) -> dict[str, str]:
    links = {}
    if routing.ui_url and incident.run_id:
        dag_id = incident.dag_id or incident.pipeline
        run = f"{routing.ui_url}/dags/{dag_id}/runs/{quote(incident.run_id, safe='')}"
        links = {"Task log": f"{run}/tasks/{incident.stage}"} if incident.stage else {"Run": run}
    has_report = incident.kind == "gate" or "expectations" in incident.details
    if routing.ui_url and incident.batch and has_report and not incident.dag_id:
        batch, suite = quote(incident.batch, safe=""), incident.details.get("suites", [incident.pipeline])[0]
        links["Quality report"] = f"{routing.ui_url}/tidegate/reports/{suite}/{batch}"
    # The kind is in the path too, because a log-in on the way loses the fragment.
    served = f"{routing.ui_url}/tidegate/runbook/{incident.kind}" if routing.ui_url else "docs/runbook.md"
    runbook = f"{routing.settings.runbook_url or served}#{incident.kind}"
    return {**links, **_overview(routing, incident.subject), "Runbook": runbook}
