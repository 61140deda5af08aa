"""What the commands print: results on standard output, and a log with no secret on standard error."""

import io
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tidegate.errors import Details, Notice
from tidegate.stores.secrets import mask
from tidegate.stores.summary import SUMMARY_LINE, TERMINATION_LOG, AlreadyDone, Erased, Rebuilt, Summary

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

MAX_SUMMARY_BYTES = 4_000  # Kubernetes keeps 4,096 of a termination message
SURE_SUMMARY_BYTES = 500
"""A pod's containers share 12 KB of those, and sidecars may be added to it. A longer one is also logged."""

log = logging.getLogger("tidegate")


class _Masking(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.capitalize()}: "
        return level + mask(super().format(record))


def start_logging() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a source's text that the locale lacks
    handler = logging.StreamHandler()
    handler.setFormatter(_Masking())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    log.setLevel(logging.INFO)


def say(text: str) -> None:
    sys.stdout.write(f"{text}\n")


def say_json(value: object) -> None:
    """JSON is UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def screen() -> "Console":
    """In a pipe it is wide enough for each row to stay on one line."""
    from rich.console import Console

    console = Console()
    return console if console.is_terminal else Console(width=2_000)


def plain_table(*headings: "Text | str") -> "Table":
    from rich.table import Column, Table

    return Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)


def report(summary: Summary, *, as_json: bool, file: Path | None) -> None:
    for warning in summary.warnings:
        log.warning("%s: %s", summary.pipeline, warning)
    if summary.error:
        log.error("%s: %s", summary.pipeline, summary.error)
    if file:
        encoded = keep(summary, file)
        if file == TERMINATION_LOG and len(encoded) > SURE_SUMMARY_BYTES:
            sys.stdout.flush()
            sys.stdout.buffer.write(SUMMARY_LINE.encode() + encoded + b"\n")
    if as_json:
        say_json(summary)
    elif isinstance(summary, Erased):
        say(_receipt(summary))
    elif not summary.error:
        say(f"{summary.pipeline}: {_outcome(summary)} (batch {summary.batch}).")
    sys.stdout.flush()


def keep(summary: Summary, file: Path) -> bytes:
    file.write_bytes(encoded := _within_limit(summary))
    return encoded


def _receipt(done: Erased) -> str:
    counts = {
        "rows in its tables": done.rows,
        "rejects": done.rejects,
        "records in raw pages": done.records,
        "batches to rewrite" if done.dry_run else "batches rewritten": done.batches,
    }
    if not done.dry_run:
        counts |= {"messages withheld": done.messages, "object versions deleted": done.versions}
    share = f"{done.keys - done.not_found:,} of " if done.not_found else ""
    keys = (
        f"{share}{done.keys:,} key{'s' * (done.keys != 1)}"
        if done.stage == "erase"
        else "the keys that came again"
    )
    outcome = f"would erase {keys}" if done.dry_run else f"erased {keys} (erasure {done.batch}, by {done.by})"
    lines = [f"{done.pipeline}: {outcome}.", *(f"  {what}: {count:,}" for what, count in counts.items())]
    if done.marts:
        lines.append(f"  marts {'to build' if done.dry_run else 'built'} again: {', '.join(done.marts)}")
    if done.unreached:
        lines += ["It cannot reach:", *(f"  {place}" for place in done.unreached)]
    return "\n".join(lines)


def _outcome(summary: Summary) -> str:
    if isinstance(summary, AlreadyDone):
        return f"{summary.stage} was already done, so nothing was written"
    if isinstance(summary, Rebuilt):
        done = f"would be {summary.status}" if summary.dry_run else summary.status
        changed = summary.written - summary.added
        rows = f"{summary.added:,} rows added, {changed:,} changed, {summary.missing:,} removed"
        return f"{done}: {rows}, from {summary.batches:,} batch{'es' * (summary.batches != 1)}"
    if summary.status == "empty":
        return "nothing new"
    if summary.status == "found":
        return "the files were listed"
    if summary.status == "extracted" and not summary.extracted:
        return "extracted"  # a file's records are not counted until it is typed
    if summary.status != "loaded":
        return f"{summary.status} {summary.extracted:,} records"
    counts = {
        "rejected": summary.rejected,
        "duplicates": summary.duplicates,
        "gone from the source": summary.missing,
    }
    more = "".join(f", {count:,} {name}" for name, count in counts.items() if count)
    share = f"{summary.loaded:,} of {summary.extracted:,}"
    return f"loaded {share} records, {summary.written:,} new or changed{more}"


def _within_limit(summary: Summary) -> bytes:
    """The summary as JSON, cut as far as it must be. Texts go before the names that tell failures apart."""
    length = MAX_SUMMARY_BYTES
    while len(encoded := msgspec.json.encode(summary)) > MAX_SUMMARY_BYTES and length:
        length = length * 3 // 4
        summary = _shortened(summary, length)
    return encoded


def _shortened(summary: Summary, length: int) -> Summary:
    def cut(details: Details) -> Details:
        # Findings only repeat the message.
        return {name: values[: length // 20] for name, values in details.items() if name != "findings"}

    notices = [Notice(one.code, one.message[:length], cut(one.details)) for one in summary.notices]
    error, details = summary.error and summary.error[:length], cut(summary.error_details)
    return replace(summary, error=error, error_details=details).with_warnings(notices[: length // 20])
