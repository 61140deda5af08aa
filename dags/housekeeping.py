"""An Airflow DAG that removes, each night, what is past its retention. See docs/housekeeping.md."""

from pathlib import Path

from tidegate.orchestration.housekeeping import housekeeping_dag

dag = housekeeping_dag(Path(__file__).parents[1])
