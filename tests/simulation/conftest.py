import json
from collections import Counter

import pytest

from tests.fake_api import running_api
from tests.simulation.lake import serve_empty_lake
from tests.simulation.scenario import Scenario
from tests.simulation.setups import DATABASE
from tidegate.ops.sandbox.postgres import connect


@pytest.fixture
def simulate(postgres, api, tmp_path, monkeypatch):
    """Starts a scenario, on an empty warehouse and an empty lake. A test that fails prints its last one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(postgres.connection))
    monkeypatch.setenv("AIRFLOW_CONN_API", json.dumps({"conn_type": "http", "host": api.url}))
    with running_api() as lake, connect(postgres.connection) as session:

        def start(setup, scenario=Scenario):
            session.execute("DROP SCHEMA IF EXISTS shop, tidegate CASCADE")
            monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(serve_empty_lake(lake)))
            started.append(scenario(setup, api, session))
            if setup.paging == DATABASE:
                monkeypatch.setenv(
                    "AIRFLOW_CONN_MODEL", json.dumps(model := postgres.create_database("model"))
                )
                started[-1].serve_from(model, lake)
            return started[-1]

        start.started = started = []
        yield start
    outcomes = Counter(outcome for scenario in started for outcome in scenario.outcomes)
    print(f"{len(started)} scenarios had {dict(outcomes.most_common())}.")  # noqa: T201
    print(f"To run the last again, add it to tests/simulation/test_scenarios.py:\n\n{started[-1].story}")  # noqa: T201
