"""Shows a broken pipeline, suite or tidegate.yml as an import error.

Airflow stops every DAG of a file that raises, so the raising is done here, in a file that has none.
"""

from pathlib import Path

from tidegate.errors import BadConfig
from tidegate.orchestration.dags import parse_project

if problems := parse_project(Path(__file__).parents[1]).problems:
    raise BadConfig("\n\n".join(problems))
