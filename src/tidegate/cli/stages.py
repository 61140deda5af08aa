"""The commands that take a batch through its stages."""

from typing import Annotated

import typer
from typer import Option

from tidegate.cli.arguments import AcceptChanges, AcceptRejects, Name
from tidegate.cli.execution import Request, executed

BatchId = Annotated[str, Option("--batch", metavar="ID", help="The batch. A stage given it again resumes.")]
Since = Annotated[
    str | None, Option(metavar="T", help="Read from this time or integer, not from the watermark.")
]
Until = Annotated[
    str | None, Option(metavar="T", help="Read up to this time or integer, and not including it.")
]
FullRefresh = Annotated[bool, Option("--full-refresh", help="Read everything. The table is not dropped.")]
Files = Annotated[
    str | None, Option(metavar="N-M,…", help="Of a run's dropped files, only these, such as 1-40,42.")
]

app = typer.Typer()


@app.command(epilog="Example: tidegate run orders --since 2026-01-01 --until 2027-01-01")
@executed
def run(name: Name, since: Since = None, until: Until = None, full_refresh: FullRefresh = False) -> Request:
    """Take a new batch through all four stages, or rebuild a mart."""
    from tidegate.config.options import Options

    return Request("run", name, None, options=Options(since, until, full_refresh))


@app.command(epilog="Example: tidegate look branches --batch b1")
@executed
def look(
    name: Name,
    batch: BatchId,
    full_refresh: FullRefresh = False,
    if_new: Annotated[bool, Option("--if-new", help="Fix none until there is a new one.")] = False,
) -> Request:
    """List the files that an extract of this batch is to read, and fetch none."""
    from tidegate.config.options import Options

    options = Options(full_refresh=full_refresh)
    return Request("look", name, batch, options=options, if_new=if_new)


@app.command(epilog="Example: tidegate extract orders --batch b1")
@executed
def extract(
    name: Name,
    batch: BatchId,
    since: Since = None,
    until: Until = None,
    full_refresh: FullRefresh = False,
    backfill: Annotated[bool, Option("--backfill", help="Do not count this run as freshness.")] = False,
    slice_number: Annotated[
        int | None, Option("--slice", metavar="N", min=0, help="Read only this share of the slices.")
    ] = None,
    files: Files = None,
) -> Request:
    """Land the API's pages, or the new files, in the lake."""
    from tidegate.config.options import Options

    options = Options(since, until, full_refresh, backfill)
    return Request("extract", name, batch, options=options, pod=slice_number, files=files)


@app.command(epilog="Example: tidegate transform orders --batch b1")
@executed
def transform(
    name: Name,
    batch: BatchId,
    again: Annotated[bool, Option("--again", help="Do it anew, by today's files, as a replay does.")] = False,
    accept_rejects: AcceptRejects = None,
    accept_changes: AcceptChanges = None,
    files: Files = None,
) -> Request:
    """Type a batch's raw pages into rows and rejects."""
    accepted = {"rejects_by": accept_rejects, "changes_by": accept_changes}
    return Request("transform", name, batch, again=again, files=files, **accepted)


@app.command(epilog="Example: tidegate validate orders --batch b1")
@executed
def validate(name: Name, batch: BatchId, files: Files = None) -> Request:
    """Check a batch's rows by the pipeline's suite, or the new rows of a mart by the mart's."""
    return Request("validate", name, batch, files=files)


@app.command(epilog="Example: tidegate load orders --batch b1")
@executed
def load(
    name: Name,
    batch: BatchId,
    again: Annotated[
        bool, Option("--again", help="Write it even if it was published, as a replay does.")
    ] = False,
    files: Files = None,
) -> Request:
    """Publish a batch that passed the gate."""
    return Request("load", name, batch, again=again, files=files)


@app.command(epilog="Example: tidegate build monthly_revenue --batch b1")
@executed
def build(name: Name, batch: BatchId) -> Request:
    """Run a mart's query into its staging table. A mart with no suite is published too."""
    return Request("build", name, batch)


@app.command(epilog="Example: tidegate publish monthly_revenue --batch b1")
@executed
def publish(name: Name, batch: BatchId) -> Request:
    """Replace a mart's rows with those that a batch built, if they pass its suite."""
    return Request("publish", name, batch)


@app.command(epilog="Example: tidegate replay orders --batch b1")
@executed
def replay(
    name: Name, batch: BatchId, accept_rejects: AcceptRejects = None, accept_changes: AcceptChanges = None
) -> Request:
    """Transform, validate and load a batch's raw pages again, by today's files. The API is not called."""
    accepted = {"rejects_by": accept_rejects, "changes_by": accept_changes}
    return Request("replay", name, batch, again=True, **accepted)
