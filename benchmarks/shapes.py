"""Other shapes of data, other paging and the other write modes."""

from collections.abc import Iterable
from typing import Any

from benchmarks import records
from benchmarks.rig import TIDEGATE, Rig, orders_with
from benchmarks.table import heading, row

_CURSOR = {"type": "cursor", "param": "page", "next_path": "meta.next"}


def shapes(rig: Rig, size: int, rounds: int) -> None:
    """Records and paging that differ from the orders'. There is no suite."""
    heading("Shapes")
    orders, plain = range(1, size // 4 + 1), {"incremental": None}

    def load(
        work: str, texts: Iterable[str], count: int, source: Any = None, rejects: int = 0, **table: Any
    ) -> None:
        rig.api.pages = rig.pages(texts, count)
        with rig.site() as site:
            timing = site.run("orders", orders_with(source, **table), rows=count - rejects)
        megabytes = rig.api.pages.file.stat().st_size / 1e6
        row(work, timing, f"{count:,} records, {megabytes:,.0f} MB")

    load("orders", records.orders(orders), len(orders))
    faulty = records.orders(orders, faulty_every=20)
    load("5% rejects", faulty, len(orders), rejects=len(orders) // 20, max_rejected="6%")
    load("cursor paging", records.orders(orders), len(orders), {"pagination": _CURSOR})
    load("200 columns", records.wide(size // 20), size // 20, plain, columns=records.WIDE)
    load("deep nesting", records.deep(size // 4), size // 4, plain, columns=records.DEEP)
    load("long text", records.long(size // 100), size // 100, plain, columns=records.LONG)

    parents = size // 200
    rig.api.children = rig.pages(records.orders(range(1, 10 * parents + 1)), 10 * parents, size=10)
    rig.api.pages = rig.pages(records.orders(range(1, parents + 1)), parents)
    parent = {key: orders_with()["source"][key] for key in ("path", "records", "pagination")}
    child = plain | {"parent": parent, "path": "/children/{id}", "pagination": None}
    with rig.site() as site:
        timing = site.run("orders", orders_with(child), rows=10 * parents)
    row("child requests", timing, f"{parents:,} requests of 10 records")


def modes(rig: Rig, size: int, rounds: int) -> None:
    """Each write mode, on a first load and on a second in which every row has changed."""
    heading(f"Modes, {size // 4:,} orders")
    ids = range(1, size // 4 + 1)
    loads = {
        "first": rig.pages(records.orders(ids), len(ids)),
        "second": rig.pages(records.orders(ids, 2), len(ids)),
    }
    for mode in ("merge", "append", "replace", "replace_window", "history"):
        window = ["--since", "2025-01-01"] if mode == "replace_window" else []
        with rig.site() as site:
            project = site.project(
                "orders", orders_with({"incremental": None} if mode == "replace" else {}, mode=mode)
            )
            for load, pages in loads.items():
                rig.api.pages = pages
                row(f"{mode}: {load}", site.time([TIDEGATE, "run", "orders", *window], project))
