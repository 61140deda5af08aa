"""Runs what a command asks of the engine, reports its summary, and exits with its code."""

import inspect
import os
import threading
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from tidegate.cli import console
from tidegate.cli.arguments import AsJson
from tidegate.errors import Temporary
from tidegate.stores.summary import Summary

if TYPE_CHECKING:
    from tidegate.engine.commands import Action

EXIT_SECONDS = 3

owns_process = False
"""False where another program calls `app`, whose process a stage that hangs must not end."""

SummaryFile = Annotated[
    Path | None, Option(metavar="PATH", help="Write that object to a file, in under 4 KB.")
]


class Request:
    """The arguments of the engine's `Command`, which is slow to import. No batch means a new one."""

    def __init__(self, action: "Action", name: str, batch: str | None, **asked: Any) -> None:
        self.action, self.name, self.batch, self.asked = action, name, batch, asked


def executed(ask: Callable[..., Request]) -> Callable[..., None]:
    """Make a command that runs the request, and has `--json` and `--summary-file` after its own options."""

    def command(*, as_json: AsJson = False, summary_file: SummaryFile = None, **given: Any) -> None:
        _execute(ask(**given), as_json, summary_file)

    own = inspect.signature(ask).parameters.values()
    *shared, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return wraps(ask, assigned=("__name__", "__doc__"))(command)


def _execute(request: Request, as_json: bool, file: Path | None) -> None:
    from tidegate.engine.commands import Command
    from tidegate.engine.execution import Execution
    from tidegate.stores.batch import new_batch_id

    def abort(summary: Summary) -> None:
        try:
            console.report(summary, as_json=as_json, file=file)
        finally:
            os._exit(Temporary.exit_code)

    command = Command(request.action, request.name, **request.asked)
    if owns_process and not command.may_validate_in_sql:
        from tidegate.quality.compat import forgo_sql

        forgo_sql()
    batch = new_batch_id() if request.batch is None else request.batch
    note = partial(console.keep, file=file) if file else None
    summary, code = Execution(command, batch, abort if owns_process else None, note=note).run()
    console.report(summary, as_json=as_json, file=file)
    if owns_process:
        # On its way out Python waits for each thread, also for one that hangs on a socket.
        timer = threading.Timer(EXIT_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()
    raise typer.Exit(code)
