"""helm/platform, and the wait for all of Airflow to be at work."""

import requests
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tidegate.cluster import releases
from tidegate.cluster.access import NODE_PORTS, PLATFORM, Cluster
from tidegate.cluster.terraform import secrets_version
from tidegate.errors import Temporary


def install(cluster: Cluster, tag: str) -> bool:
    values = {
        "images": {"tag": tag},
        "url": cluster.url,
        "service": {"nodePort": NODE_PORTS.ui},
        "secretsVersion": secrets_version(cluster),
    }
    changed = releases.install(cluster, "platform", PLATFORM, values)
    check_health(cluster)
    return changed


@retry(retry=retry_if_exception_type(Temporary), wait=wait_fixed(2), stop=stop_after_delay(180), reraise=True)
def check_health(cluster: Cluster) -> None:
    look = f"Look at its pods: kubectl --kubeconfig {cluster.kubeconfig} -n {PLATFORM} get pods"
    try:
        with requests.Session() as session:
            session.trust_env = False  # A proxy cannot reach this machine's loopback.
            parts = session.get(f"{cluster.url}/api/v2/monitor/health", timeout=10).json()
    except requests.RequestException:
        raise Temporary(f"Airflow does not answer at {cluster.url}. {look}") from None
    # The status is 200 whatever the state of the parts.
    if down := [name for name, part in parts.items() if part["status"] != "healthy"]:
        raise Temporary(f"Airflow is up, but not its {', '.join(down)}. {look}")
