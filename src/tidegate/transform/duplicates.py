"""Keeps the newest of the rows in a batch that share a key."""

import decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidegate.spec.columns import ColumnType
from tidegate.spec.pipeline import Pipeline
from tidegate.stores.staged_rows import read_column, writing


def remove_duplicates(pipeline: Pipeline, file: Path) -> int:
    """Rewrite the file without its duplicates, if it has any, and say how many."""
    if not pipeline.table.key:
        return 0
    with pq.ParquetFile(file) as rows:
        kept = _newest(pipeline, rows)
        if kept.all():
            return 0
        rewritten, start = file.with_suffix(".unique"), 0
        with writing(rewritten, pipeline.table) as write:
            for group in map(rows.read_row_group, range(rows.num_row_groups)):
                write(group.filter(kept[start : start + len(group)]))
                start += len(group)
    rewritten.replace(file)
    return int((~kept).sum())


def _newest(pipeline: Pipeline, rows: pq.ParquetFile) -> Any:
    table, axis = pipeline.table, pipeline.axis
    # History keeps every version, so only the same version twice is a duplicate.
    names = dict.fromkeys([*table.key, *([axis.name] if axis and table.writes.has_periods else [])])
    identity = [_comparable(table.columns[name].type, _read(rows, name)) for name in names]
    kept = np.ones(rows.metadata.num_rows, bool)
    if len(kept) < 2 or _last_of_each(identity, identity)[1].all():
        return kept
    versions = [_read(rows, name) for name in ([axis.name, "_read_at"] if axis else ["_read_at"])]
    order, is_last = _last_of_each(identity, identity + versions)
    kept[order[:-1][~is_last]] = False
    return kept


def _last_of_each(identity: list[pa.Array], sort_by: list[pa.Array]) -> tuple[Any, Any]:
    """The rows in sorted order, ties as they came, and for all but the last whether the next is another's."""
    columns = pa.table({str(number): column for number, column in enumerate(sort_by)})
    order = pc.sort_indices(columns, [(name, "ascending", "at_start") for name in columns.column_names])
    differs = np.zeros(len(order) - 1, bool)
    for column in identity:
        ordered = column.take(order)
        differs |= pc.not_equal(ordered[1:], ordered[:-1]).to_numpy(zero_copy_only=False)
    return order.to_numpy(), differs


def _read(rows: pq.ParquetFile, name: str) -> pa.Array:
    column = read_column(rows, name)
    return (column.cast(pa.large_string()) if column.type == pa.string() else column).combine_chunks()


def _comparable(kind: ColumnType, column: pa.Array) -> pa.Array:
    """To Postgres 1.0 and 1.00 are one key, though a numeric with no precision keeps each as written."""
    if kind != ColumnType("numeric"):
        return column
    exact = decimal.Context(prec=decimal.MAX_PREC)
    return pa.array([str(exact.plus(exact.normalize(decimal.Decimal(text)))) for text in column.to_pylist()])
