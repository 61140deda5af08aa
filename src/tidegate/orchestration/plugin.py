"""What the DAGs need of Airflow's API server and scheduler.

Every Airflow process loads plugins, each task's too, so each part imports its work when it is called.
"""

import sys
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from tidegate.orchestration.compat import is_lineage_on, withhold_values_from_lineage
from tidegate.status.page.plugin import project_folder

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def _checking_triggers(app: "ASGIApp") -> "ASGIApp":
    from tidegate.orchestration.trigger_check import TriggerCheck

    return TriggerCheck(app, project_folder())


class _PoolsOnDemand:
    @hookimpl
    def on_dag_run_running(self, dag_run: Any) -> None:
        from tidegate.orchestration.pools import provide_pools

        provide_pools(project_folder(), dag_run)


class _ImportsForTasks:
    """The scheduler forks its workers, and they each task, which then finds its slowest imports done."""

    @hookimpl
    def on_starting(self, component: object) -> None:
        # Airflow calls this before a job knows its type.
        if sys.argv[1:2] != ["scheduler"]:
            return
        from tidegate.config.source import KINDS
        from tidegate.orchestration.stages import pod_template

        modules = ("dags", "deliveries", *(["pods"] if pod_template() else []))
        for name in (*(f"tidegate.orchestration.{one}" for one in modules), *KINDS.values()):
            resolve_name(name)


if is_lineage_on():
    withhold_values_from_lineage()


class RunsPlugin(AirflowPlugin):
    name = "tidegate_runs"
    fastapi_root_middlewares = [  # noqa: RUF012 - Airflow declares these
        {"name": "Mistaken triggers", "middleware": _checking_triggers}
    ]
    listeners = [_PoolsOnDemand(), _ImportsForTasks()]  # noqa: RUF012
