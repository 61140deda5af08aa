"""The watchdog's check that housekeeping runs, since that DAG alone tells of a missing or broken backup."""

from datetime import timedelta

from tidegate.alerts.ledger import Subject, key
from tidegate.alerts.tracker import IncidentTracker

HOUSEKEEPING = "housekeeping"
"""The DAG, and the kind of its incident."""
MOST_HOURS = 30


def review_housekeeping(tracker: IncidentTracker) -> None:
    """It counts the hours that it sees pass, so that a platform which was switched off is not overdue."""
    ledger, subject, now = tracker.ledger, Subject(name=HOUSEKEEPING), tracker.now
    if now - ledger.hour_counted_at >= timedelta(hours=1) and not tracker.end_of_outage(now, now):
        ledger.hours_without_housekeeping += 1
        ledger.hour_counted_at = now
    if ledger.hours_without_housekeeping > MOST_HOURS and key(subject) not in ledger.incidents:
        cause = (
            f"No run has succeeded for about {MOST_HOURS} hours. Meanwhile nothing checks the backups, and"
            " erased keys stay in new raw pages."
        )
        tracker.announce(tracker.open(subject, "", HOUSEKEEPING, cause))
