"""Asks Airflow's API server which of its parts are alive."""

import requests

from tidegate.alerts.outages import Health

PARTS = {"scheduler": "scheduler", "triggerer": "triggerer", "dag-processor": "dag_processor"}
TIMEOUT_SECONDS = 10


def airflow_health(url: str) -> Health:
    """The answer is 200 whatever is down, so its content decides."""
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
