"""Shows that long work goes on: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_EVERY_SECONDS = 10

log = logging.getLogger(__name__)


@contextmanager
def meter(work: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function to call with the records done so far, and their total where it is known."""
    if sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        columns = [
            *progress.Progress.get_default_columns(),
            progress.TextColumn("{task.completed:,} records"),
        ]
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(work, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return

    due = time.monotonic() + LOG_EVERY_SECONDS

    def report(done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LOG_EVERY_SECONDS
            log.info("%s: %s%s records", work, f"{done:,}", f" of {total:,}" if total else "")

    yield report
