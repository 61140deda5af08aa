"""A large dropped file."""

import json

from benchmarks import records
from benchmarks.rig import TIDEGATE, Rig
from benchmarks.table import heading, row


def csv(rig: Rig, size: int, rounds: int) -> None:
    """Ten times the records, which makes a gigabyte. There is no suite."""
    heading("Files")
    with rig.site() as site:
        (site.folder / "pipelines").mkdir()
        table = {"name": "shop.sales", "key": ["id"], "columns": records.SALES}
        pipeline = {"source": {"pattern": "sales/*.csv"}, "table": table}
        (site.folder / "pipelines/sales.yml").write_text(json.dumps(pipeline))
        with (file := site.folder / "sales.csv").open("w", encoding="utf-8") as lines:
            lines.writelines(records.sales(10 * size))
        site.time([TIDEGATE, "drop", "sales", file], site.folder)
        timing = site.time([TIDEGATE, "run", "sales"], site.folder)
        site.expect_rows("shop.sales", 10 * size)
        row("a CSV", timing, f"{10 * size:,} records, {file.stat().st_size / 1e6:,.0f} MB")
