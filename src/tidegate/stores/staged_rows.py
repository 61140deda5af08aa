"""The Parquet file in which a batch's typed rows pass from stage to stage."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tidegate.config.columns import ColumnType
from tidegate.config.table import Table

READ_AT = pa.field("_read_at", pa.timestamp("us", "UTC"))

_GROUP_BYTES = 8 * 2**20
_ARROW_TYPES = {
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "text[]": pa.list_(pa.string()),
}


def arrow_type(kind: ColumnType) -> pa.DataType:
    """Types that Arrow lacks are kept as the text that Postgres reads them from."""
    if kind.is_decimal128:
        return pa.decimal128(kind.precision, kind.scale)
    return _ARROW_TYPES.get(kind.base, pa.string())


def schema(table: Table) -> pa.Schema:
    return pa.schema([*((name, arrow_type(kind)) for name, kind in table.staged_types.items()), READ_AT])


def parquet_options(columns: pa.Schema) -> dict[str, object]:
    """For a file that is written once and read whole. Ids and times leave less to compress as differences."""
    counted = [one.name for one in columns if pa.types.is_integer(one.type) or pa.types.is_temporal(one.type)]
    encodings = dict.fromkeys(counted, "DELTA_BINARY_PACKED")
    return {
        "compression": "zstd",
        "use_dictionary": False,
        "write_statistics": False,
        "column_encoding": encodings,
    }


@contextmanager
def writing(file: Path, table: Table) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that takes rows, however few at a time, and writes them in large groups."""
    waiting: list[pa.Table] = []
    size = 0
    last: Future[None] | None = None

    def flush() -> None:
        nonlocal size, last
        if last:
            last.result()
        if waiting:  # in a thread, since Arrow compresses without Python's lock
            last = pool.submit(writer.write_table, pa.concat_tables(waiting))
        waiting.clear()
        size = 0

    def write(rows: pa.Table) -> None:
        nonlocal size
        waiting.append(rows)
        size += rows.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            flush()

    options = parquet_options(schema(table))
    with pq.ParquetWriter(file, schema(table), **options) as writer, ThreadPoolExecutor(1) as pool:
        yield write
        flush()
        flush()  # which only waits for the one before
