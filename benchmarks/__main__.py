"""`python -m benchmarks [CASE]...`"""

from typing import Annotated

import typer

from benchmarks import (
    audit,
    cluster,
    database,
    files,
    fleet,
    functions,
    gate,
    pods,
    rebuild,
    scale,
    shapes,
    versus,
    wide,
)
from benchmarks.rig import running_rig

CASES = {
    case.__name__: case
    for case in (
        versus.million,
        versus.latency,
        versus.small,
        scale.scale,
        shapes.shapes,
        shapes.modes,
        rebuild.rebuild,
        rebuild.batches,
        wide.wide,
        files.files,
        files.csv,
        gate.gate,
        files.workbook,
        functions.python,
        database.database,
        database.database_scale,
        fleet.fleet,
        audit.audit,
        pods.pods,
        cluster.dag_runs,
        cluster.many_files,
    )
}
USUAL = ["million", "latency", "small", "database", "files"]


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(CASES)}.")] = None,
    records: Annotated[int, typer.Option(min=1_000, help="What the cases' sizes are scaled to.")] = 1_000_000,
    rounds: Annotated[int, typer.Option(min=1, help="Turns of each tool. The median is shown.")] = 3,
) -> None:
    """Time Tidegate against private servers on loopback, and print the figures as Markdown."""
    if unknown := set(cases or ()) - set(CASES):
        raise typer.BadParameter(f"There is no case {min(unknown)}. Use: {', '.join(CASES)}.")
    with running_rig() as rig:
        for name in cases or USUAL:
            CASES[name](rig, records, rounds)


typer.run(main)
