"""Prints timings as the rows of a Markdown table."""

import sys
from collections.abc import Iterable, Sequence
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


def in_all(timings: Iterable[Timing]) -> Timing:
    """Of commands that follow one another."""
    wall, client, postgres, peaks = zip(*map(astuple, timings), strict=True)
    return Timing(sum(wall), sum(client), sum(postgres), max(peaks))


def against(ours: Timing, other: Timing) -> str:
    """The other's time as a multiple of ours."""
    return f"{other.wall / ours.wall:.2f}× wall, {other.cpu / ours.cpu:.2f}× CPU"  # noqa: RUF001
