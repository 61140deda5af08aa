"""Incidents of the platform. Each stands for all the pipelines that it holds up."""

from datetime import datetime

from tidegate.alerts.desk import PLATFORM, Desk, key

Health = dict[str, str | None]
"""Why each part is down, or None if it is up. A part whose state is unknown is left out."""

HALTING = ("warehouse", "lake", "scheduler", "airflow")


def store_health(desk: Desk) -> Health:
    return {**dict.fromkeys(desk.record.up), **desk.record.down}


def review(desk: Desk, health: Health, seen_at: datetime) -> None:
    """Send one message for the parts that went down, and one for those that came back."""
    incidents, opened, closed = desk.ledger.incidents, [], []
    for part, cause in health.items():
        incident = incidents.get(name := key(PLATFORM, part))
        if cause and not incident:
            incident = incidents[name] = desk.incident(PLATFORM, part, cause)
            opened.append(incident)
        # A part that was up before another process saw it down is not back.
        elif incident and not cause and seen_at > incident.opened_at:
            closed.append(name)
    if opened:
        desk.announce(*opened)
    if halts := [incidents[name].opened_at for name in closed if incidents[name].kind in HALTING]:
        desk.ledger.last_outage = (min(halts), desk.now)
    if closed:
        desk.close(*closed)


def overlapping(desk: Desk, start: datetime, end: datetime) -> datetime | None:
    """When an outage that touched this time ended: now, if it goes on."""
    ongoing = [desk.ledger.incidents.get(key(PLATFORM, part)) for part in HALTING]
    spans = [*((one.opened_at, desk.now) for one in ongoing if one), desk.ledger.last_outage]
    return max((span[1] for span in spans if span and span[0] <= end and start <= span[1]), default=None)
