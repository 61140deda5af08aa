"""`python -m tidegate.cluster up kind`, run at the top of the checkout."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from tidegate.cluster import kind, lifecycle
from tidegate.cluster.access import Ports
from tidegate.errors import BadConfig, TidegateError

TOOLS: dict[str, lifecycle.Tool] = {"kind": kind}
ToolName = Annotated[Literal["kind"], typer.Argument()]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def up(
    tool: ToolName,
    ui_port: Annotated[
        int, typer.Option(min=1, max=65535, envvar="TIDEGATE_UI_PORT", help="Fixed when the cluster is made.")
    ] = 8088,
    inbox_port: Annotated[
        int, typer.Option(min=1, max=65535, envvar="TIDEGATE_INBOX_PORT", help="Fixed likewise.")
    ] = 8089,
) -> None:
    """Bring up the platform, or change what has changed."""
    lifecycle.up(TOOLS[tool], _checkout(), Ports(ui_port, inbox_port))


@app.command()
def down(tool: ToolName) -> None:
    """Remove the cluster with its data, its state and its images."""
    lifecycle.down(TOOLS[tool], _checkout())


def _checkout() -> Path:
    if not Path("helm/platform").is_dir():
        raise BadConfig("There is no helm/platform here. Run this at the top of the checkout.")
    return Path.cwd()


if __name__ == "__main__":
    try:
        app()
    except TidegateError as error:
        typer.echo(error, err=True)
        sys.exit(error.exit_code)
