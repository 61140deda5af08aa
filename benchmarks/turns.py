"""Tidegate beside dlt and the floor. They take turns on empty databases, and must leave the same rows."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from benchmarks.rig import ROOT, Rig, Site, Timing
from benchmarks.table import against, heading, middle, row

T = TypeVar("T")

# An environment of its own: dlt imports Airflow wherever it finds it, which takes each process seconds.
DLT: list[str | Path] = [ROOT / ".tidegate/dlt/bin/python", "-m", "benchmarks.with_dlt"]
FLOOR: list[str | Path] = [sys.executable, "-m", "benchmarks.floor"]


def digest_of(table: str, columns: Iterable[str]) -> str:
    return f"SELECT count(*), sum(hashtextextended(ROW({', '.join(columns)})::text, 0)) FROM {table}"


def compare(
    rig: Rig,
    title: str,
    loads: Mapping[str, T],
    tools: Mapping[str, Callable[[Site, T], Timing]],
    digest: Callable[[str], str],
    rounds: int,
) -> dict[tuple[str, str], Timing]:
    """Each tool does the loads one after another. `digest` gives the query that sums up a tool's table."""
    timings, digests = defaultdict(list), {}
    for tool in list(tools) * rounds:
        with rig.site() as site:
            for load, given in loads.items():
                timings[load, tool].append(tools[tool](site, given))
                if digests.setdefault(load, found := site.query(digest(tool))) != found:
                    raise SystemExit(f"After the {load}, the table of {tool} differs from the first tool's.")
    medians = {key: middle(own) for key, own in timings.items()}
    heading(title)
    for load in loads:
        of_load = {tool: medians[load, tool] for tool in tools}
        for tool, timing in of_load.items():
            row(f"{load}: {tool}", timing, _standing(tool, of_load) if tool.startswith("Tidegate") else "")
    return medians


def _standing(tool: str, timings: dict[str, Timing]) -> str:
    peer = timings.get(tool.replace("Tidegate", "dlt")) or timings["dlt"]
    note = f"dlt takes {against(timings[tool], peer)}"
    floor = timings.get("the floor")
    return f"{note}; {timings[tool].wall / floor.wall:.2f} times the floor" if floor else note
