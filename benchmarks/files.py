"""Large dropped files."""

import subprocess
import sys
from collections.abc import Callable
from csv import reader
from datetime import date
from pathlib import Path
from typing import Any

import openpyxl

from benchmarks import records
from benchmarks.rig import TIDEGATE, Rig, Site, Timing
from benchmarks.stores import SALES
from benchmarks.table import against, heading, middle, row
from benchmarks.turns import DLT, FLOOR, compare, digest_of

_PIPELINE = {
    "source": {"pattern": "sales/*"},
    "table": {"name": "shop.sales", "key": ["id"], "columns": SALES},
}
_SUITE = [
    {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "shop"}},
    {"type": "expect_column_values_to_be_between", "kwargs": {"column": "revenue", "min_value": 0}},
    {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "units", "value_set": [*range(40)]}},
]
# In a process of its own, since no command's peak of memory reads lower than that of this one.
_TO_PARQUET = """
import sys, pyarrow as pa, pyarrow.csv as csv, pyarrow.parquet as pq
types = {"units": pa.int32(), "revenue": pa.decimal128(12, 2), "sold_at": pa.timestamp("us", "UTC")}
options = csv.ConvertOptions(column_types=types, strings_can_be_null=True)
pq.write_table(csv.read_csv(sys.argv[1], convert_options=options), sys.argv[2])
"""


def files(rig: Rig, size: int, rounds: int) -> None:
    """Twice the records, with a suite, as a CSV and as Parquet. Only Tidegate reads them from S3."""
    text, typed = _sales(rig, count := 2 * size), rig.folder / "sales.parquet"
    subprocess.run([sys.executable, "-c", _TO_PARQUET, text, typed], check=True)
    tools: dict[str, Callable[[Site, None], Timing]] = {
        "Tidegate, CSV": lambda site, _: _load(site, text, count, _SUITE),
        "Tidegate, Parquet": lambda site, _: _load(site, typed, count, _SUITE),
        "dlt, CSV": lambda site, _: site.time([*DLT, "files", text]),
        "dlt, Parquet": lambda site, _: site.time([*DLT, "files", typed]),
        "the floor": lambda site, _: site.time([*FLOOR, "files", text]),
    }
    title = f"{count:,} rows in a file, {text.stat().st_size / 1e6:,.0f} MB as a CSV"
    compare(rig, title, {"first load": None}, tools, lambda _: digest_of("shop.sales", SALES), rounds)


def csv(rig: Rig, size: int, rounds: int) -> None:
    """Ten times the records, which makes a gigabyte. There is no suite."""
    heading("Files")
    file = _sales(rig, 10 * size)
    row("a CSV", _alone(rig, file, 10 * size), f"{10 * size:,} records, {file.stat().st_size / 1e6:,.0f} MB")


def workbook(rig: Rig, size: int, rounds: int) -> None:
    """Half the records, as a workbook and as the CSV that it would be saved as. There is no suite."""
    heading("Workbook")
    text, book = _sales(rig, count := size // 2), rig.folder / "sales.xlsx"
    _save_as_workbook(text, book)
    timings = [middle([_alone(rig, file, count) for _ in range(rounds)]) for file in (text, book)]
    row("a CSV", timings[0], f"{count:,} records")
    row("the same as xlsx", timings[1], against(*timings))


def _sales(rig: Rig, count: int) -> Path:
    with (file := rig.folder / "sales.csv").open("w", encoding="utf-8") as lines:
        lines.writelines(records.sales(count))
    return file


def _save_as_workbook(text: Path, file: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    with text.open(encoding="utf-8") as lines:
        sheet.append(next(rows := reader(lines)))
        for id_, shop, day, product, units, revenue, is_online, sold_at, weight, note in rows:
            numbers = [int(units), float(revenue), is_online == "true"]
            rest = [sold_at, float(weight) if weight else None, note or None]
            sheet.append([int(id_), shop, date.fromisoformat(day), product, *numbers, *rest])
    book.save(file)


def _alone(rig: Rig, file: Path, count: int) -> Timing:
    with rig.site() as site:
        return _load(site, file, count)


def _load(site: Site, file: Path, count: int, suite: list[Any] | None = None) -> Timing:
    site.time([TIDEGATE, "drop", "sales", file], site.project("sales", _PIPELINE))
    return site.run("sales", _PIPELINE, suite, count)
