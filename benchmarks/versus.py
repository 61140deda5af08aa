"""Orders from an API: Tidegate in one command and in four, beside dlt and the floor."""

import sys
from pathlib import Path

from benchmarks import records
from benchmarks.api import Pages
from benchmarks.rig import TIDEGATE, Rig, Site, Timing
from benchmarks.stores import ORDERS
from benchmarks.table import against, in_all, middle, row
from benchmarks.turns import DLT, FLOOR, compare, digest_of
from tidegate.ops.sandbox.postgres import connect

_IN_DLT = {"city": "address__city", "country": "address__country"}


def million(rig: Rig, size: int, rounds: int) -> None:
    """A first load, and a reload in which every row has changed."""
    loads = {"first load": _orders(rig, size), "reload": _orders(rig, size, version=2)}
    tools = {"Tidegate": _run, "Tidegate, four commands": _as_pods, "dlt": _dlt, "the floor": _floor}
    compare(rig, f"{size:,} orders", loads, tools, _digest, rounds)


def latency(rig: Rig, size: int, rounds: int) -> None:
    """An API that takes 50 ms over each page."""
    rig.api.latency, loads = 0.05, {"first load": _orders(rig, size)}
    compare(rig, f"{size:,} orders, 50 ms a page", loads, {"Tidegate": _run, "dlt": _dlt}, _digest, rounds)
    rig.api.latency = 0


def small(rig: Rig, size: int, rounds: int) -> None:
    """A hundred records, and then none."""
    loads = {"100 records": _orders(rig, 100), "no new data": _orders(rig, 0)}
    timings = compare(rig, "Small runs", loads, {"Tidegate": _run, "dlt": _dlt}, _digest, 3 * rounds)
    with rig.site() as site:
        bare = middle(
            [site.time([sys.executable, "-c", "import great_expectations"]) for _ in range(3 * rounds)]
        )
    row("`import great_expectations`", bare, against(timings["100 records", "Tidegate"], bare))


def _orders(rig: Rig, count: int, version: int = 1) -> Pages:
    return rig.pages(records.orders(range(1, count + 1), version), count)


def _run(site: Site, pages: Pages) -> Timing:
    site.rig.api.pages = pages
    timing = site.time([TIDEGATE, "run", "orders"])
    if not (copy := pages.file.with_suffix(".copy")).exists():
        _export(site, copy)
    return timing


def _as_pods(site: Site, pages: Pages) -> Timing:
    site.rig.api.pages = pages
    return in_all(site.stages("orders").values())


def _dlt(site: Site, pages: Pages) -> Timing:
    site.rig.api.pages = pages
    return site.time([*DLT, "api", str(pages.total)])


def _floor(site: Site, pages: Pages) -> Timing:
    return site.time([*FLOOR, "api", pages.file.with_suffix(".copy")])


def _digest(tool: str) -> str:
    return digest_of("shop.orders", (_IN_DLT.get(name, name) if tool == "dlt" else name for name in ORDERS))


def _export(site: Site, file: Path) -> None:
    """The floor's ready-made file."""
    statement = f"COPY shop.orders ({', '.join(ORDERS)}) TO STDOUT (FORMAT binary)"
    with (
        connect(site.warehouse) as session,
        session.cursor().copy(statement) as rows,
        file.open("wb") as output,
    ):
        output.writelines(rows)
