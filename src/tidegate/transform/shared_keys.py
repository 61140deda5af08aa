"""Finds the rows of a Parquet file that share a key, with memory for one byte a row.

A first pass looks only at hashes of the keys, and most batches end there. The keys themselves decide.
"""

import decimal
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidegate.config.columns import ColumnType
from tidegate.transform.buckets import SCATTER, in_buckets

_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_INDEX, _HASH = "\0index", "\0hash"  # which no column can be called


class SharedKeys:
    def __init__(self, file: pq.ParquetFile, key: Mapping[str, ColumnType], scratch: Path) -> None:
        self._file, self._key, self._scratch = file, key, scratch
        self.suspects = np.zeros(file.metadata.num_rows, bool)
        """For each row, whether the hash of its key comes more than once."""
        hashed = (
            pa.table({_INDEX: indexes, _HASH: self._hashes(rows)}) for rows, indexes in groups(file, key)
        )
        for bucket in in_buckets(hashed, scratch):
            if len(repeated := _repeated(hashes := bucket[_HASH].to_numpy())):
                self.suspects[bucket[_INDEX].to_numpy()[np.isin(hashes, repeated)]] = True

    def rows(self, names: Iterable[str] = ()) -> Iterator[tuple[pa.Table, Any, Any]]:
        """Some whole keys at a time: the rows with these columns, their indexes, and a number for each key.

        They are ordered by key, and then as in the file.
        """
        hashed = (
            rows.append_column(_INDEX, [indexes]).append_column(_HASH, [self._hashes(rows)])
            for rows, indexes in groups(self._file, [*self._key, *names], self.suspects)
        )
        for bucket in in_buckets(hashed, self._scratch):
            rows = pa.table(list(map(_whole, bucket.columns)), bucket.column_names)
            identity = pa.table({str(at): column for at, column in enumerate(self._comparable(rows))})
            order = pc.sort_indices(identity, [(name, "ascending") for name in identity.column_names])
            is_repeat = np.ones(len(order) - 1, bool)
            for column in identity.take(order).columns:
                is_repeat &= pc.equal(column[1:], column[:-1]).to_numpy()
            if (is_shared := np.append(is_repeat, False) | np.append(False, is_repeat)).any():
                rows = rows.take(order.filter(is_shared))
                yield rows, rows[_INDEX].to_numpy(), np.cumsum(np.append(True, ~is_repeat)[is_shared])

    def _comparable(self, rows: pa.Table) -> Iterator[pa.ChunkedArray]:
        for name, kind in self._key.items():
            if kind.base == "numeric" and not kind.is_decimal128:
                yield pa.chunked_array([[*map(number, rows[name].to_pylist())]])
            elif kind.base == "double precision":  # to Postgres NaN equals NaN, and -0 equals 0
                yield pc.add(rows[name], 0.0).cast(pa.string())
            else:
                yield rows[name]

    def _hashes(self, rows: pa.Table) -> Any:
        """A key that is one integer is its own hash."""
        hashes = np.zeros(len(rows), np.uint64)
        for column in self._comparable(rows):
            if pa.types.is_integer(column.type) or pa.types.is_temporal(column.type):
                own = column.to_numpy().astype(np.int64)
            else:
                plain = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
                own = np.fromiter(map(hash, plain.to_pylist()), np.int64, len(rows))
            hashes = (hashes ^ hashes >> 32) * SCATTER + own.view(np.uint64)
        return hashes


def groups(file: pq.ParquetFile, names: Iterable[str], wanted: Any = None) -> Iterator[tuple[pa.Table, Any]]:
    """These columns of the wanted rows, a row group at a time, with the indexes of the rows."""
    # By position, because Arrow reads a dot in a name as a path into a nested column.
    columns, end = list(map(file.schema_arrow.get_field_index, dict.fromkeys(names))), 0
    for group in range(file.num_row_groups):
        start, end = end, end + file.metadata.row_group(group).num_rows
        if wanted is None:
            yield file.reader.read_row_group(group, columns), np.arange(start, end)
        elif (own := wanted[start:end]).any():
            yield file.reader.read_row_group(group, columns).filter(own), start + np.flatnonzero(own)


def number(text: str) -> str:
    """One spelling for each number, since to Postgres 1.0 and 1.00 are one value."""
    return str(_EXACT.plus(_EXACT.normalize(decimal.Decimal(text))))


def _repeated(hashes: Any) -> Any:
    ordered = hashes if (hashes[1:] >= hashes[:-1]).all() else np.sort(hashes)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return (column.cast(pa.large_string()) if column.type == pa.string() else column).combine_chunks()
