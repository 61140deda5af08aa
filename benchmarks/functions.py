"""A source that is written in Python."""

from benchmarks.rig import Rig, Site, Timing
from benchmarks.table import heading, row

COLUMNS = {"id": "bigint", "name": "text", "amount": "numeric(12,2)", "paid": "boolean", "at": "timestamptz"}
SOURCE = """
from datetime import UTC, datetime, timedelta
from decimal import Decimal

START = datetime(2026, 1, 1, tzinfo=UTC)

def dicts(context):
    for n in range(SIZE):
        at = START + timedelta(seconds=n)
        yield {"id": n, "name": f"Customer {n}", "amount": Decimal(n) / 100, "paid": n % 2 == 0, "at": at}

def arrow(context):
    import numpy as np, pyarrow as pa, pyarrow.compute as pc

    for start in range(0, SIZE, 50_000):
        n = np.arange(start, min(SIZE, start + 50_000))
        name = pc.binary_join_element_wise("Customer", pa.array(n).cast(pa.string()), " ")
        at = pa.array(n + int(START.timestamp()), pa.timestamp("s", "UTC"))
        yield pa.table({"id": n, "name": name, "amount": n / 100, "paid": n % 2 == 0, "at": at})
"""


def python(rig: Rig, size: int, rounds: int) -> None:
    """The time includes making the records. There is no suite."""
    heading("A Python source")
    for function, label in (("dicts", "a dict at a time"), ("arrow", "Arrow batches")):
        with rig.site() as site:
            row(label, load(site, size, function), f"{size:,} records of five columns")


def load(site: Site, count: int, function: str = "dicts") -> Timing:
    site.write("sources/sales.py", f"SIZE = {count}{SOURCE}")
    table = {"name": "shop.sales", "key": ["id"], "columns": COLUMNS}
    return site.run(
        "sales", {"source": {"function": f"sources.sales:{function}"}, "table": table}, rows=count
    )
