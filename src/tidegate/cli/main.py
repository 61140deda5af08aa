"""The command line. Each command imports its work when it is called, to keep --help quick."""

import gc
import os
import signal
from importlib.metadata import version
from types import FrameType
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from tidegate.cli import authoring, console, execution, on_call, operating, stages, taking_back
from tidegate.errors import TidegateError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except TidegateError as error:
            console.log.error("%s", error)
            raise typer.Exit(error.exit_code) from None


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _module in (stages, taking_back, operating, authoring, on_call):
    app.add_typer(_module.app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        console.say(f"tidegate {version('tidegate')}")
        raise typer.Exit


@app.callback(epilog="Example: tidegate new todos --url URL && tidegate run todos")
def _root(
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From an API to a guarded Postgres table. Run it in the folder that holds pipelines/ and dq/.

    Exit codes: 0 done, 65 bad data, 75 temporary failure, 78 bad configuration or refused credentials.
    """
    console.start_logging()


def _stop(number: int, _: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt(signal.Signals(number).name)  # which no library takes for an error of its own


def main() -> None:
    execution.owns_process = True
    # numpy starts a thread for each core, which would else spin for 70 ms while it waits for work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Decoded records hold no cycles, and looking for some among millions of them takes a third of the time.
    gc.set_threshold(1_000_000, 20, 100)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        app(prog_name="tidegate")
    finally:
        gc.freeze()  # on its way out Python would look through all the modules for cycles, three times
