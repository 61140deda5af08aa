"""A rebuild and an undo: of one large batch, and of many small ones."""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from benchmarks import records
from benchmarks.rig import SAMPLES, TIDEGATE, Rig, Site, orders_with
from benchmarks.table import against, heading, row
from tidegate.engine.commands import Command
from tidegate.engine.execution import Execution
from tidegate.stores.summary import STAGES

_ROWS_A_BATCH = 20


def rebuild(rig: Rig, size: int, rounds: int) -> None:
    """The sample orders: by unchanged files, and with a new column, for which each row is written."""
    heading(f"Rebuild, {size:,} orders")
    rig.api.pages = rig.pages(records.orders(range(1, size + 1)), size)
    with rig.site() as site:
        row("first load", first := site.time([TIDEGATE, "run", "orders"]))
        site.query("VACUUM ANALYZE shop.orders")  # which autovacuum would otherwise do during the timing
        for work, project in (("unchanged", SAMPLES), ("a new column", _with_a_new_column(site))):
            timing = site.time([TIDEGATE, "rebuild", "orders"], project)
            row(f"rebuild, {work}", timing, against(first, timing))
        site.expect_rows("shop.orders WHERE town IS NOT NULL", size)


def batches(rig: Rig, size: int, rounds: int) -> None:
    """A batch for each 500 of `--records`. Each has ten new orders, and changes the ten before."""
    heading(f"Rebuild, {(count := size // 500):,} batches of {_ROWS_A_BATCH} orders")
    step = _ROWS_A_BATCH // 2
    with rig.site() as site:
        # In this process, since 2,000 commands would take an hour to start.
        with (
            chdir(site.project("orders", orders_with())),
            patch.dict(os.environ, site.environment, clear=True),
        ):
            for number in range(count):
                changed, new = (range(at * step + 1, (at + 1) * step + 1) for at in (number, number + 1))
                rig.api.pages = rig.pages([*records.orders(changed, 2), *records.orders(new)], _ROWS_A_BATCH)
                for stage in STAGES:
                    if error := Execution(Command(stage, "orders"), f"b{number}", None).run()[0].error:
                        raise SystemExit(error)
        project = _with_a_new_column(site)
        row("rebuild, a new column", site.time([TIDEGATE, "rebuild", "orders"], project))
        site.expect_rows("shop.orders WHERE town IS NOT NULL", (count + 1) * step)
        row("undo of the first", site.time([TIDEGATE, "undo", "orders", "--batch", "b0"], project))
        site.expect_rows("shop.orders", count * step)


def _with_a_new_column(site: Site) -> Path:
    shutil.copytree(SAMPLES / "dq", site.folder / "dq")
    return site.project("orders", orders_with(more={"town": {"type": "text", "from": "address.city"}}))
