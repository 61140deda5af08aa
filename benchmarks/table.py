"""Prints timings as the rows of a Markdown table."""

import sys
from collections.abc import Sequence
from dataclasses import astuple
from statistics import median

from benchmarks.rig import Timing


def heading(title: str) -> None:
    sys.stdout.write(
        f"\n| {title} | Wall s | CPU s, client + Postgres | Peak MiB | |\n|---|--:|--:|--:|---|\n"
    )


def row(work: str, timing: Timing, note: str = "") -> None:
    cpu = f"{timing.client:.1f} + {timing.postgres:.1f}"
    sys.stdout.write(f"| {work} | {timing.wall:.1f} | {cpu} | {timing.peak_mib:,.0f} | {note} |\n")
    sys.stdout.flush()


def middle(timings: Sequence[Timing]) -> Timing:
    return Timing(*map(median, zip(*map(astuple, timings), strict=True)))


def against(ours: Timing, other: Timing) -> str:
    """The other's time as a multiple of ours."""
    return f"{other.wall / ours.wall:.1f}× wall, {other.cpu / ours.cpu:.1f}× CPU"  # noqa: RUF001
