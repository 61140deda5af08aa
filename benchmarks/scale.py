"""How time and memory grow with a batch, and with the table that it goes into."""

from benchmarks import records
from benchmarks.rig import TIDEGATE, Rig
from benchmarks.table import against, heading, middle, row

_CHANGED = 1_000


def scale(rig: Rig, size: int, rounds: int) -> None:
    """Each stage on ten times the records, and then 1,000 changed rows into that table."""
    heading("Scale")
    for count in (size, 10 * size):
        with rig.site() as site:
            rig.api.pages = rig.pages(records.orders(range(1, count + 1)), count)
            for stage, timing in site.stages("orders").items():
                row(f"{count:,} orders: {stage}", timing)
            site.expect_rows("shop.orders", count)
            if count == size:
                continue
            site.query("VACUUM ANALYZE shop.orders")  # which autovacuum would otherwise do during the timing
            into_full, into_empty = [], []
            for version in (2, 3, 4):
                ids = range(version, count, count // _CHANGED)
                rig.api.pages = rig.pages(records.orders(ids, version), len(ids))
                into_full.append(site.time([TIDEGATE, "run", "orders"]))
                with rig.site() as empty:
                    into_empty.append(empty.time([TIDEGATE, "run", "orders"]))
            row(f"{_CHANGED:,} rows into an empty table", middle(into_empty))
            note = against(middle(into_empty), middle(into_full))
            row(f"{_CHANGED:,} changed rows into {count:,}", middle(into_full), note)
