"""The open incidents, for those who only show them."""

from tidegate.alerts.ledger import Incident
from tidegate.alerts.record import open_record

__all__ = ["Incident", "open_incidents"]


def open_incidents() -> list[Incident]:
    """Failures before warnings, and then the oldest first. It needs only one of the two stores."""
    with open_record() as record:
        incidents = record.read().incidents.values()
    return sorted(incidents, key=lambda incident: (incident.severity, incident.opened_at))
