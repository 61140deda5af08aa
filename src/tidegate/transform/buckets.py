"""Brings together the rows that have one hash, however many rows there are."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

HELD_BYTES = 32 * 2**20
SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""A product with it has all of a number's bits mixed into its highest."""

_BUCKETS = 256
_QUICKLY_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def in_buckets(tables: Iterable[pa.Table], scratch: Path) -> Iterator[pa.Table]:
    """The same rows in other tables. Those with one hash, the last column, stay together and in order.

    Rows that are too many to hold wait in a file, in runs that each have a record batch for each bucket.
    """
    held, size, writer = list[pa.Table](), 0, None
    with ExitStack() as stack:
        for table in filter(len, tables):
            if size >= HELD_BYTES:
                if writer is None:
                    file = stack.enter_context(TemporaryFile(dir=scratch))
                    writer = pa.ipc.new_file(file, table.schema, options=_QUICKLY_PACKED)
                _write_run(writer, held)
                held, size = [], 0
            held.append(table)
            size += table.nbytes
        if writer is None:
            yield from [pa.concat_tables(held)] if held else []
            return
        with writer:
            _write_run(writer, held)
        held.clear()
        reader = pa.ipc.open_file(file)
        for bucket in range(_BUCKETS):
            numbers = range(bucket, reader.num_record_batches, _BUCKETS)
            if len(rows := pa.Table.from_batches(map(reader.get_batch, numbers))):
                yield rows


def _write_run(writer: pa.ipc.RecordBatchFileWriter, tables: list[pa.Table]) -> None:
    run = pa.concat_tables(tables)
    buckets = (run.columns[-1].to_numpy() * SCATTER // (2**64 // _BUCKETS)).astype(np.uint8)
    [ordered] = run.take(np.argsort(buckets, kind="stable")).combine_chunks().to_batches()
    for start, end in pairwise([0, *np.bincount(buckets, minlength=_BUCKETS).cumsum()]):
        writer.write_batch(ordered[start:end])
