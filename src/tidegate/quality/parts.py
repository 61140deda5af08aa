"""Cuts a batch into parts that fit in memory, such that GX's counts for them add up to those of the whole."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidegate.config.suite import Expectation
from tidegate.config.table import Table
from tidegate.quality import numbers
from tidegate.quality.values import Rows, Values

PART_ROWS = 500_000
PART_BYTES = 64 * 2**20
"""A part ends with the file's first group of rows that takes it to either."""

_MOST_PARTS_AT_ONCE = 4
_MOST_SHARES = 256
_FINDS_EQUALS = re.compile("to_be_unique$|unique_value")
_NEEDS_SPREAD = re.compile("z_scores|outliers")
_ADDS_UP = re.compile("row_count|non_null_values|type_to_be")

Part = tuple[Any, Rows]
"""Some rows, after the place of each in the batch. The places rise."""


@contextmanager
def rows_in(file: Path, table: Table, *, may_quote: bool = True) -> Iterator[Rows]:
    """Those of a staged file."""
    with pq.ParquetFile(file) as parquet:
        names = parquet.schema_arrow.names

        def read(groups: list[int], name: str) -> pa.ChunkedArray:
            # By position, because Arrow reads a dot in a name as a path into a nested column.
            return parquet.reader.read_row_groups(groups, [names.index(name)], use_threads=False).column(0)

        runs = _runs_of_groups(parquet.metadata)
        yield Rows.joined([Rows(table, count, partial(read, groups), may_quote) for count, groups in runs])


def _runs_of_groups(metadata: pq.FileMetaData) -> Iterator[tuple[int, list[int]]]:
    """The last may be empty."""
    groups, count, size = list[int](), 0, 0
    for number in range(metadata.num_row_groups):
        groups.append(number)
        count += metadata.row_group(number).num_rows
        size += metadata.row_group(number).total_byte_size
        if count >= PART_ROWS or size >= PART_BYTES:
            yield count, groups
            groups, count, size = [], 0, 0
    yield count, groups


def parts_for(expectation: Expectation, rows: Rows) -> Iterator[Part]:
    """What is not named here gets the rows whole, and `frame_for` reads only its columns of them."""
    kind, names = expectation.type, expectation.columns
    if not rows.split:
        return _in_order(rows)
    if _FINDS_EQUALS.search(kind):
        is_small = len(rows.parts) <= _MOST_PARTS_AT_ONCE
        return _whole(rows) if is_small else _by_value(rows, list(dict.fromkeys(names)))
    if kind.endswith("creasing"):
        return _after_previous(rows, names[0])
    if (expectation.is_row_by_row and not _NEEDS_SPREAD.search(kind)) or _ADDS_UP.search(kind):
        return _in_order(rows)
    if re.search("column_(min|max)_|distinct_values", kind):
        return _thinned(rows, names[0], _distinct if "distinct" in kind else _extremes)
    return _whole(rows)


def _whole(rows: Rows) -> Iterator[Part]:
    yield _Places(), rows


class _Places:
    """Each row is at its own index. An array that said so would be as large as a column."""

    def __getitem__(self, indexes: list[int]) -> Any:
        return np.array(indexes)


def _in_order(rows: Rows) -> Iterator[Part]:
    return ((np.arange(place.start, place.stop), part) for place, part in rows.placed_parts())


def _holding(rows: Rows, columns: dict[str, pa.ChunkedArray]) -> Rows:
    return replace(rows, count=len(next(iter(columns.values()))), read=columns.__getitem__, split=())


def _after_previous(rows: Rows, name: str) -> Iterator[Part]:
    """Each part begins with the last value before it, which GX passes as it does any first one."""
    last: list[pa.ChunkedArray] = []
    for place, part in rows.placed_parts():
        column = numbers.joined([*last, part.read(name)])
        yield np.arange(place.stop - len(column), place.stop), _holding(rows, {name: column})
        last = [column.drop_null()[-1:]]


def _thinned(rows: Rows, name: str, keep: Callable[[Values], pa.ChunkedArray]) -> Iterator[Part]:
    """Only the values that can bear on the answer."""
    columns = (part.values(name) for part in rows.parts)
    kept = (one.array if pa.types.is_list(one.array.type) else keep(one) for one in columns)
    return _whole(_holding(rows, {name: numbers.joined(kept)}))


def _distinct(column: Values) -> pa.ChunkedArray:
    return pa.chunked_array([column.array.unique()])


def _extremes(column: Values) -> pa.ChunkedArray:
    """With a null if there is one, which decides whether pandas shows an integer as a float."""
    array, present = column.array, replace(column, array=column.array.drop_null())
    if column.is_numerical and len(present.array):
        order = numbers.keeping_order([present.numbers()], []).columns[0]
        ends = list(present.array.take([order.argmin(), order.argmax()]))
    else:
        ends = list(pc.min_max(present.array).values()) if len(present.array) else []
    return pa.chunked_array([pa.array(ends, array.type), pa.nulls(min(array.null_count, 1), array.type)])


def _by_value(rows: Rows, names: list[str]) -> Iterator[Part]:
    """Deals the rows into shares, in a temporary file, so that equal ones are in the same."""
    shares = min(len(rows.parts), _MOST_SHARES)
    written: dict[int, list[tuple[int, int]]] = defaultdict(list)
    with tempfile.TemporaryFile() as file:
        for places, part in _in_order(rows):
            columns = list(map(part.values, names))
            share = (_hashes(columns, places) % np.uint64(shares)).astype(np.uint8)
            dealt = pa.table([places, *(one.array for one in columns)], ["", *names])
            dealt, start = dealt.take(np.argsort(share, kind="stable")), 0
            for number, count in zip(*np.unique(share, return_counts=True), strict=True):
                written[number].append((file.tell(), file.write(_packed(dealt.slice(start, count)))))
                start += count
        for spans in written.values():
            tables = []
            for offset, size in spans:
                file.seek(offset)
                tables.append(pa.ipc.open_stream(file.read(size)).read_all())
            at, *arrays = pa.concat_tables(tables).columns
            yield at.to_numpy(), _holding(rows, dict(zip(names, arrays, strict=True)))


def _packed(table: pa.Table) -> pa.Buffer:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _hashes(columns: list[Values], places: Any) -> Any:
    """The same for rows that are equal, however their values are spelled."""
    hashes = np.zeros(len(places), np.uint64)
    for column in columns:
        if column.is_numerical:
            values = np.nan_to_num(numbers.floats(column.numbers())) + 0.0  # which turns -0.0 into 0.0
        else:
            values = column.text() if column.family == "boolean" else column.plain()
        hashes = hashes * np.uint64(31) + pd.util.hash_array(values, categorize=False)
    if len(columns) > 1:
        return hashes
    # GX compares no nulls of a single column, and they could fill a share.
    return np.where(columns[0].array.is_null().to_numpy(), places.astype(np.uint64), hashes)
