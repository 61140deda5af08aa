"""The Parquet file in which a batch's typed rows pass from stage to stage."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tidegate.spec.columns import ColumnType
from tidegate.spec.table import Table

READ_AT = pa.field("_read_at", pa.timestamp("us", "UTC"))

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
    return pa.schema([*((name, arrow_type(column.type)) for name, column in table.columns.items()), READ_AT])


def open_writer(file: Path, table: Table) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        file, schema(table), compression="zstd", use_dictionary=False, write_statistics=False
    )


def read_column(rows: pq.ParquetFile, name: str) -> pa.ChunkedArray:
    # By position, because Arrow reads a dot in a name as a path into a nested column.
    return rows.reader.read_column(rows.schema_arrow.get_field_index(name))
