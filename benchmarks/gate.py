"""What it costs to set rows aside, and to judge the whole table."""

from collections.abc import Iterator
from typing import Any

from benchmarks import records
from benchmarks.rig import Rig, Site, orders_with
from benchmarks.table import heading, row

_POSITIVE = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}}
REJECT = _POSITIVE | {"on_failure": "reject"}
_ORPHANS = "SELECT id FROM {batch} AS o WHERE NOT EXISTS (SELECT FROM customers WHERE id = o.customer_id)"
_CUSTOMERS = {
    "type": "unexpected_rows_expectation",
    "scope": "table",
    "kwargs": {"unexpected_rows_query": _ORPHANS},
}
OF_THE_TABLE = [_POSITIVE | {"scope": "table"}, _CUSTOMERS]
_ALL_FAIL = _POSITIVE | {"kwargs": {"column": "amount", "max_value": -2}, "severity": "warning"}
_BAD = 3


def gate(rig: Rig, size: int, rounds: int) -> None:
    """A first load under each kind of expectation, and then 1,000 changed rows into the judged table."""
    heading(f"The gate, {size:,} orders")
    ids, pipeline = range(1, size + 1), orders_with(max_rejected=_BAD)
    good, faulty = rig.pages(records.orders(ids), size), rig.pages(below_zero(size, size // _BAD), size)
    cases: dict[str, list[Any]] = {
        "an ordinary expectation": [_POSITIVE],
        "a warning that every row fails": [_ALL_FAIL],
        "on_failure: reject, no row fails": [REJECT],
        f"on_failure: reject, {_BAD} rows fail": [REJECT],
        "scope: table, a range and each order's customer": OF_THE_TABLE,
    }
    for work, expectations in cases.items():
        rejects = _BAD if work.endswith("rows fail") else 0
        rig.api.pages = faulty if rejects else good
        with rig.site() as site:
            add_customers(site, size)
            row(work, site.run("orders", pipeline, expectations, size - rejects))
            if _CUSTOMERS in expectations:
                rig.api.pages = rig.pages(records.orders(ids[:1_000], 2), 1_000)
                row("the same, 1,000 changed rows", site.run("orders", pipeline, expectations, size))


def below_zero(count: int, every: int) -> Iterator[str]:
    """Orders, some of which have such an amount."""
    return (text.replace('"n/a"', "-1") for text in records.orders(range(1, count + 1), 1, every))


def add_customers(site: Site, count: int) -> None:
    site.query(f"CREATE TABLE customers AS SELECT generate_series(1, {count})::bigint AS id")
    site.query("ALTER TABLE customers ADD PRIMARY KEY (id); ANALYZE customers")
