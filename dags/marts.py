"""One Airflow DAG for each SQL file in this folder. To add one, add a file: nothing changes here."""

from pathlib import Path

from tidegate.orchestration.marts import mart_dags

globals().update({f"dag_{name}": dag for name, dag in mart_dags(Path(__file__).parents[1]).items()})
