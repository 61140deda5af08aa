"""How parsing, and the start of one task, grow with the number of pipelines."""

import sys

from benchmarks.rig import SAMPLES, Rig
from benchmarks.table import heading, middle, row


def fleet(rig: Rig, size: int, rounds: int) -> None:
    """Copies of the sample pipeline and its suite."""
    heading("Pipelines")
    for count in (1, 250, 500):
        with rig.site() as site:
            site.write("dags/pipelines.py", (SAMPLES / "dags/pipelines.py").read_text())
            site.copy_orders(count)
            parses = {"all DAGs": [], "one task's DAG": ["_AIRFLOW_PARSING_CONTEXT_DAG_ID=p0"]}
            for work, context in parses.items():
                command = [
                    "env",
                    f"AIRFLOW_HOME={site.folder}",
                    *context,
                    sys.executable,
                    "dags/pipelines.py",
                ]
                row(
                    f"{count} files: {work}", middle([site.time(command, site.folder) for _ in range(rounds)])
                )
