"""Shows that long work goes on: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

LOG_EVERY_SECONDS = 10

Report = Callable[[int, int | None], None]
"""Takes how many are done so far, and their total where it is known."""

log = logging.getLogger(__name__)


def meter(work: str, unit: str = "records") -> AbstractContextManager[Report]:
    return (_bar if sys.stderr.isatty() else _lines)(work, unit)


@contextmanager
def _bar(work: str, unit: str) -> Iterator[Report]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TextColumn

    columns = [*Progress.get_default_columns(), TextColumn("{task.fields[count]}")]
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(work), total=None, count="")
        yield lambda done, total: bar.update(task, completed=done, total=total, count=f"{done:,} {unit}")


@contextmanager
def _lines(work: str, unit: str) -> Iterator[Report]:
    """A thread writes them, so that they also come during one long call, such as a statement."""
    state, ended = "still at work", threading.Event()

    def report(done: int, total: int | None) -> None:
        nonlocal state
        state = f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}"

    def tell() -> None:
        while not ended.wait(LOG_EVERY_SECONDS):
            log.info("%s: %s", work, state)

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield report
    finally:
        ended.set()
