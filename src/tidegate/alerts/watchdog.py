"""One pass of the watchdog, from outside Airflow."""

import logging
import time
from datetime import UTC, datetime

import requests

from tidegate.alerts import undelivered
from tidegate.alerts.actions import name_of
from tidegate.alerts.kinds import ONE_OFFS
from tidegate.alerts.ledger import PLATFORM, Incident, key, open_ledger
from tidegate.alerts.review import review
from tidegate.alerts.routing import Routing
from tidegate.alerts.tracker import Health, IncidentTracker, track
from tidegate.config.parsed import Parsed, parse_project
from tidegate.config.platform import FILENAME, read_platform
from tidegate.config.project import check_is_project
from tidegate.errors import BadConfig

PARTS = {"scheduler": "scheduler", "triggerer": "triggerer", "dag-processor": "dag_processor"}
TIMEOUT_SECONDS = 10
RECHECK_SECONDS = 5

log = logging.getLogger(__name__)


def watch(routing: Routing, airflow_url: str | None) -> list[Incident]:
    """Send what is due, and return the incidents that are open."""
    files = _read_project(routing)
    first_seen: dict[str, datetime] = {}
    while True:
        seen_at = datetime.now(UTC)
        health = airflow_health(airflow_url) if airflow_url else {}
        with open_ledger(routing.find) as store:
            known = store.read().incidents
            first_seen = {
                part: first_seen.get(part, seen_at)
                for part, cause in (health | store.down).items()
                if cause and key(PLATFORM, part) not in known
            }
            waited = seen_at - min(first_seen.values(), default=seen_at)
            if not first_seen or waited >= routing.settings.grace:

                def decide(tracker: IncidentTracker, health: Health = health, at: datetime = seen_at) -> None:
                    tracker.review_platform(health | dict.fromkeys(tracker.store.up) | tracker.store.down, at)
                    review(tracker, files, has_airflow=bool(airflow_url))
                    _end_silences(tracker)
                    _remind(tracker)

                track(routing, store, decide)
                return list(undelivered.check(routing, store).incidents.values())
        time.sleep(min(RECHECK_SECONDS, (routing.settings.grace - waited).total_seconds()))


def ping(url: str) -> None:
    try:
        requests.get(url, timeout=TIMEOUT_SECONDS).raise_for_status()
    except requests.RequestException as error:
        # Its message would hold the URL, which is a secret.
        log.warning("The heartbeat was not taken (%s). Check TIDEGATE_HEARTBEAT_URL.", type(error).__name__)


def _end_silences(tracker: IncidentTracker) -> None:
    """Send what is still wrong, unless it was sent since."""
    ledger = tracker.ledger
    for name in [name for name in ledger.silences if not ledger.silence_of(name, tracker.now)]:
        ended = ledger.silences.pop(name).until or tracker.now
        # A warning that came and went in the silence was never sent, so it must not hold back the next.
        ledger.warned = {
            one: at for one, at in ledger.warned.items() if name_of(one) != name or one in ledger.incidents
        }
        left = [one for one in ledger.incidents.values() if one.pipeline == name]
        left = [one for one in left if not (one.is_heard and one.told_at >= ended)]
        for incident in (one for one in left if one.severity == "failure"):
            tracker.announce(incident, label="REMINDER")
        if warnings := [one for one in left if one.severity == "warning"]:
            tracker.announce(*warnings)


def _remind(tracker: IncidentTracker) -> None:
    for incident in tracker.ledger.incidents.values():
        if incident.kind not in ("warning", "missing", *ONE_OFFS):
            tracker.remind(incident)


def _read_project(routing: Routing) -> dict[str, Parsed]:
    # In the wrong folder every pipeline would seem removed, and its incidents would be dropped.
    check_is_project(routing.project)
    platform, settings = None, Parsed()
    try:
        platform = read_platform(routing.project)
    except BadConfig as error:
        settings = Parsed(problem=str(error))
    return {FILENAME: settings} | parse_project(routing.project, platform)


def airflow_health(url: str) -> Health:
    """Which of Airflow's parts are alive. The answer is 200 whatever is down, so its content decides."""
    try:
        response = requests.get(f"{url.rstrip('/')}/api/v2/monitor/health", timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
        report = response.json()
        if report["metadatabase"]["status"] != "healthy":
            return {"airflow": "Airflow's API server cannot reach Airflow's database."}
        health: Health = {"airflow": None}
        for part, name in PARTS.items():
            state = report.get(name) or {}
            heartbeat = state.get(f"latest_{name}_heartbeat")
            since = f" Its last heartbeat was at {heartbeat}." if heartbeat else ""
            health[part] = f"No {part} is running.{since}" if state.get("status") == "unhealthy" else None
    except (requests.RequestException, LookupError, TypeError, AttributeError) as error:
        why = error.response.status_code if isinstance(error, requests.HTTPError) else type(error).__name__
        return {"airflow": f"Airflow's API server gives no report of its health ({why})."}
    return health
