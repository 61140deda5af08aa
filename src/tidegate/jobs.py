"""What the jobs of helm/platform run inside the cluster: `python -m tidegate.jobs`.

A chart may be deployed with an older image, so this module's path and the chart's commands never change.
"""

import importlib
import pkgutil
from pathlib import Path
from typing import Annotated

import typer
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tidegate.alerts.watchdog import airflow_health
from tidegate.config.connections import read_connection
from tidegate.config.project import valid_pipelines
from tidegate.errors import Temporary, exit_on_failure
from tidegate.quality.compat import import_gx
from tidegate.stores import ownership, safeguards
from tidegate.stores.lake import BATCH_BUCKETS, Lake
from tidegate.stores.warehouse import Warehouse

STAGE_PACKAGES = ("cli", "engine", "sources", "transform", "quality", "load")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def migrate(restored: Annotated[bool, typer.Option(envvar="RESTORED")] = False) -> None:
    """Bring the `tidegate` schema up to date, as opening a session does. Run it as the role `loader`.

    A warehouse that was restored then gets the erasures and undos that it lacks.
    """
    with Warehouse(read_connection("warehouse")).session() as session:
        ownership.leave_worker_the_rows(session)
        if any(one.masks for one in valid_pipelines(Path.cwd())):
            safeguards.rely_on(session, "masks")
        else:
            safeguards.release(session, "masks")
    if restored:
        from tidegate.alerts.withholding import withhold_alerts
        from tidegate.engine.restore import apply_again

        for line in apply_again(Path.cwd(), withhold_alerts):
            typer.echo(line)
    typer.echo("The warehouse is up to date.")


@app.command()
def test(airflow_url: str) -> None:
    """Fail unless a pipeline could run. Run it in the tasks' image, with their connections."""
    import_stages()
    _check_services(airflow_url)


def import_stages() -> None:
    """The command line imports a stage only to run it, so a library that is missing would show only then."""
    for name in STAGE_PACKAGES:
        package = importlib.import_module(f"tidegate.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith(".__main__"):
                importlib.import_module(module.name)
    import_gx()


@retry(retry=retry_if_exception_type(Temporary), wait=wait_fixed(3), stop=stop_after_delay(300), reraise=True)
def _check_services(airflow_url: str) -> None:
    lake = Lake(read_connection("lake"))
    for bucket in BATCH_BUCKETS:
        with lake.explained(bucket):
            lake.client.list_objects_v2(Bucket=lake.name(bucket), MaxKeys=1)
    with Warehouse(read_connection("warehouse")).session() as session:
        ownership.check_audit_is_readable(session)
    if causes := [cause for cause in airflow_health(airflow_url).values() if cause]:
        raise Temporary(" ".join(causes))


if __name__ == "__main__":
    with exit_on_failure():
        app()
