"""One Airflow DAG for each file in pipelines/. To add one, add a file there: nothing changes here."""

from pathlib import Path

from tidegate.orchestration.dags import parse_project

globals().update({f"dag_{name}": dag for name, dag in parse_project(Path(__file__).parents[1]).dags.items()})
