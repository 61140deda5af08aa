"""A Parquet file, as pages of JSON Lines, so that its values meet the same rules as an API's."""

import math
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tidegate.errors import BadData
from tidegate.files.header import place_columns
from tidegate.files.text import unpacked
from tidegate.pages.body import Body
from tidegate.spec.table import Table
from tidegate.stores.batch import encode

_ROWS = 8_192


def parquet_bodies(stream: IO[bytes], table: Table | None, optional: Collection[str]) -> Iterator[Body]:
    with ExitStack() as stack:
        if (content := stack.enter_context(unpacked(stream))) is not stream:
            # Parquet is read from its end.
            shutil.copyfileobj(content, spool := stack.enter_context(tempfile.TemporaryFile()))
            content = spool
        try:
            file = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
            taken = _taken(file.schema_arrow.names, table, optional)
            for rows in file.iter_batches(_ROWS, use_threads=False):
                unread = dict.fromkeys(
                    set(rows.schema.names) - {rows.schema.names[at] for at in taken.values()}
                )
                columns = [_values(name, rows.column(at)) for name, at in taken.items()]
                records = (unread | dict(zip(taken, row, strict=True)) for row in zip(*columns, strict=True))
                yield Body(b"\n".join(map(encode, records)), lines=True)
        except (pa.ArrowException, OSError) as error:
            raise BadData(f"It cannot be read as Parquet: {str(error).partition(chr(10))[0]}") from None


def _taken(names: list[str], table: Table | None, optional: Collection[str]) -> dict[str, int]:
    """The place of each field that the table reads, by the name that the table has for it."""
    if table is None or not all(column.path for column in table.columns.values()):
        return {name: at for at, name in enumerate(names)}
    wanted = {name: str(column.path[0]) for name, column in table.columns.items()}
    return {wanted[name]: at for name, at in place_columns(names, wanted, optional).items()}


def _values(name: str, column: pa.Array) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        zone = getattr(column.type, "tz", None)
        # In UTC, since an old zone's offset has seconds, which the text would drop.
        column = (column.cast(pa.timestamp(column.type.unit, "UTC")) if zone else column).cast(pa.string())
    elif pa.types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # so that 0.1 stays 0.1
    values: list[Any] = column.to_pylist()
    if pa.types.is_string(column.type) or pa.types.is_integer(column.type):
        return values
    try:
        return list(map(_plain, values))
    except UnicodeDecodeError:
        raise BadData(f"Its column '{name}' holds bytes that are not text.") from None


def _plain(value: Any) -> Any:
    """The encoder would write NaN as null, and bytes in Base64."""
    match value:
        case float() if not math.isfinite(value):
            return str(value)
        case bytes():
            return value.decode()
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case [tuple(), *_]:
            return {str(_plain(key)): _plain(item) for key, item in value}
        case list():
            return list(map(_plain, value))
    return value.isoformat() if hasattr(value, "isoformat") else value
