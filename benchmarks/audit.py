"""What the person on call waits for, with a long history: the Pipelines page, the status and the watchdog."""

import json
import os
import shutil
import sys
import time
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.rig import SAMPLES, TIDEGATE, Rig, Site
from benchmarks.table import heading, middle, row
from tidegate.config.connections import read_connection, variable
from tidegate.ops.sandbox.inbox import running_inbox
from tidegate.stores.warehouse import Warehouse

# The pipelines take turns, a minute apart for each. p0 has never found anything new and p1 has never
# succeeded, which makes a search for the last verdict or the last success as long as it can be.
HISTORY = """
    INSERT INTO tidegate.runs
        (pipeline, batch, status, stage, table_name, extracted, loaded, started_at, finished_at)
    SELECT 'p' || n % {pipelines}, 'b' || n, (ARRAY['empty', 'failed', 'loaded'])[kind],
        (ARRAY['extract', 'extract', 'load'])[kind], 'shop.p' || n % {pipelines}, size, size, at, at + '9 s'
    FROM generate_series({rows} - 1, 0, -1) AS n, least(n % {pipelines} + 1, 3) AS kind,
        LATERAL (SELECT now() - n / {pipelines} * interval '1 min', kind / 3 * (n % 997)) run (at, size);
    ANALYZE tidegate.runs
"""
PAGES = {"list": "/", "one pipeline": "/pipelines/p2", "one that never loaded": "/pipelines/p0"}


def audit(rig: Rig, size: int, rounds: int) -> None:
    """Copies of the sample pipeline and its suite, with one audit row for each ten of `size`."""
    rows, pages = size // 10, {}
    heading(f"{rows:,} audit rows")
    for count in (5, 500):
        with rig.site() as site, patch.dict(os.environ, site.environment, clear=True):
            site.copy_orders(count)
            with Warehouse(read_connection("warehouse")).session() as session:
                session.execute(HISTORY.format(pipelines=count, rows=rows))
            for command in ("status", "watchdog"):
                timings = [site.time([TIDEGATE, command], site.folder) for _ in range(rounds)]
                row(f"{count} pipelines: `tidegate {command}`", middle(timings))
            pages |= {f"{count} pipelines: {page}": times for page, times in _requests(site, rounds).items()}
            _all_stale(site, count)

    sys.stdout.write("\n| The Pipelines page | First request s | Later ones s |\n|---|--:|--:|\n")
    for page, (first, *later) in pages.items():
        sys.stdout.write(f"| {page} | {first:.2f} | {median(later):.2f} |\n")


def _all_stale(site: Site, count: int) -> None:
    """The watchdog's worst round, in which each pipeline has an alert to send to both channels."""
    site.query("UPDATE tidegate.runs SET started_at = started_at - interval '1 day'")
    shutil.copy(SAMPLES / "tidegate.yml", site.folder)
    with running_inbox() as inbox:
        channels = [f"{variable(name)}={json.dumps(one)}" for name, one in inbox.connections.items()]
        timing = site.time(["env", *channels, TIDEGATE, "watchdog"], site.folder)
        if not inbox.messages:
            raise SystemExit("The watchdog told nobody of the stale tables.")
        row(f"{count} pipelines: the same, with all stale", timing, f"{len(inbox.messages):,} messages")


def _requests(site: Site, rounds: int) -> dict[str, list[float]]:
    """To the page's own app, without Airflow's log-in before it."""
    # Not at the top, since a child's peak memory starts at this process's size.
    from fastapi.testclient import TestClient

    from tidegate.status.page.app import create_app

    admin = SimpleNamespace(readable=set, may_trigger=lambda _: True, may_edit=lambda _: True)
    client = TestClient(create_app(site.folder, "", lambda: admin))

    def request(path: str) -> float:
        started = time.monotonic()
        answer = client.get(path).raise_for_status()
        if "cannot be shown" in answer.text:
            raise SystemExit(f"{path} could not read the stores:\n{answer.text}")
        return time.monotonic() - started

    return {page: [request(path) for _ in range(1 + rounds)] for page, path in PAGES.items()}
