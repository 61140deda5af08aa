"""How the time and memory of each feature grow with ten times the records."""

from collections.abc import Callable
from typing import Any

from benchmarks import functions, gate, records
from benchmarks.rig import TIDEGATE, Rig, Site, Timing, orders_with
from benchmarks.table import heading, row

_IN_A_PARTITION, _REJECTED_EVERY = 2_000, 1_000


def wide(rig: Rig, size: int, rounds: int) -> None:
    """At a tenth of the records, and at all of them. A million are 500 partitions."""
    heading("Ten times the size")
    features: dict[str, Callable[[Site, int], Timing]] = {
        "plain orders": _orders,
        "a child table": _children,
        "partitions": _partitions,
        "masks": _masks,
        "on_failure: reject": _rejecting,
        "scope: table": _whole_table,
        "a Python source": functions.load,
        "erase": _erase,
    }
    for name, work in features.items():
        timings = []
        for count in (size // 10, size):
            with rig.site() as site:
                timings.append(work(site, count))
        few, many = timings
        row(f"{name}, {size // 10:,} records", few)
        growth = (
            f"{many.wall / few.wall:.1f} times the time, {many.peak_mib / few.peak_mib:.1f} times the memory"
        )
        row(f"{name}, {size:,} records", many, growth)


def _orders(site: Site, count: int, suite: list[Any] | None = None, **table: Any) -> Timing:
    site.rig.api.pages = site.rig.pages(records.orders(range(1, count + 1)), count)
    return site.run("orders", orders_with(**table), suite, rows=count)


def _children(site: Site, count: int) -> Timing:
    columns = {"place": {"type": "smallint", "from": "$index"}, "tag": {"type": "text", "from": "$"}}
    timing = _orders(site, count, children=[{"name": "shop.tags", "from": "tags", "columns": columns}])
    site.expect_rows("shop.tags", site.query("SELECT sum(jsonb_array_length(tags)) FROM shop.orders")[0])
    return timing


def _partitions(site: Site, count: int) -> Timing:
    shops = [f"s{number}" for number in range(max(1, count // _IN_A_PARTITION))]
    each = count // len(shops)
    site.rig.api.pages = site.rig.pages(records.orders(range(1, each + 1)), each)
    source = {"path": "/{shop}/orders", "for_each": {"shop": shops}}
    pipeline = orders_with(source, {"shop": {"type": "text", "value": "{shop}"}}, key=["shop", "id"])
    return site.run("orders", pipeline, rows=each * len(shops))


def _masks(site: Site, count: int) -> Timing:
    city = {"type": "text", "from": "address.city", "mask": "redact"}
    masked = {"customer_id": {"type": "text", "mask": "hash"}, "city": city}
    return _orders(site, count, more=masked | {"record": {"type": "jsonb", "from": "$"}})


def _rejecting(site: Site, count: int) -> Timing:
    site.rig.api.pages = site.rig.pages(gate.below_zero(count, _REJECTED_EVERY), count)
    return site.run("orders", orders_with(max_rejected="1%"), [gate.REJECT], count - count // _REJECTED_EVERY)


def _whole_table(site: Site, count: int) -> Timing:
    gate.add_customers(site, count)
    return _orders(site, count, gate.OF_THE_TABLE)


def _erase(site: Site, count: int) -> Timing:
    _orders(site, count)
    timing = site.time([TIDEGATE, "erase", "orders", "--key", "id=7"], site.folder)
    site.expect_rows("shop.orders", count - 1)
    return timing
