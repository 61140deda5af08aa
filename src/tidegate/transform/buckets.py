"""Brings together the rows that have one hash, however many rows there are."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

HELD_BYTES = 32 * 2**20
SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""A product with it has all of a number's bits mixed into its highest."""

_BUCKETS = 256


def in_buckets(tables: Iterable[pa.Table], scratch: Path) -> Iterator[pa.Table]:
    """The same rows in other tables. Those with one hash, the last column, stay together and in order.

    Rows that are too many to hold wait in a file, in runs that each have a record batch for each bucket.
    """
    runs = _runs(tables)
    firsts = list(islice(runs, 2))
    if len(firsts) < 2:
        yield from firsts
        return
    with TemporaryFile(dir=scratch) as file:
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_file(file, firsts[0].schema, options=options) as writer:
            for run in chain(firsts, runs):
                buckets = (run.columns[-1].to_numpy() * SCATTER // (2**64 // _BUCKETS)).astype(np.uint8)
                [ordered] = run.take(np.argsort(buckets, kind="stable")).combine_chunks().to_batches()
                for start, end in pairwise([0, *np.bincount(buckets, minlength=_BUCKETS).cumsum()]):
                    writer.write_batch(ordered[start:end])
        reader = pa.ipc.open_file(file)
        for bucket in range(_BUCKETS):
            numbers = range(bucket, reader.num_record_batches, _BUCKETS)
            if len(rows := pa.Table.from_batches(map(reader.get_batch, numbers))):
                yield rows


def _runs(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in filter(len, tables):
        held.append(table)
        if (size := size + table.nbytes) >= HELD_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
