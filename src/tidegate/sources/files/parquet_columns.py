"""A Parquet file's rows, typed column by column. A property test holds this to what their JSON gives."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

import pyarrow as pa

from tidegate.config.columns import INTEGER_BITS, Column
from tidegate.config.table import Table
from tidegate.sources.files.parquet import Run
from tidegate.stores.batch import encode
from tidegate.stores.staged_rows import READ_AT
from tidegate.transform.arrays import as_local, cast_if_exact, from_texts, to_array, with_floats, with_nul
from tidegate.transform.json_body import Body, decode
from tidegate.transform.rows import Columns

Converted = tuple[pa.Array, dict[int, str]]

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_SPELLED_AT_ONCE = 64
"""Rows, for a reject among them. One at a time is slow where there are many rejects, and all where few."""


def typed_columns(
    run: Run, table: Table, from_path: Mapping[str, str | None], read_at: datetime
) -> Columns | None:
    """None where the table looks into a field or asks for whole records, or where a value must be mended.

    An erasure asks for whole records, so that what it leaves is read again as JSON, and not as cells are.
    """
    columns = {name: one for name, one in table.columns.items() if one.value is None}
    if not run.taken or not all(map(_is_flat, columns.values())):
        return None
    fields, arrays, refused = {name: str(one.path[0]) for name, one in columns.items()}, {}, {}
    for name, field in fields.items():
        if field in run.taken:
            typed = _in_arrow(columns[name], run.rows[run.taken[field]])
            typed = typed or _as_json(columns[name], run.values(field))
        else:
            typed = _as_json(columns[name], [{**from_path, **run.unread}.get(field)] * len(run.rows))
        if not typed:
            return None
        arrays[name], refused[name] = typed

    @cache
    def records(start: int) -> list[dict[str, Any]]:
        return list(run.part(start, _SPELLED_AT_ONCE).records())

    def original(index: int, name: str | None) -> tuple[Any, str]:
        record = {**from_path, **records(index - index % _SPELLED_AT_ONCE)[index % _SPELLED_AT_ONCE]}
        return name and decode(encode(record.get(fields[name]))), encode(record).decode()

    moments = pa.repeat(pa.scalar(read_at, READ_AT.type), len(run.rows))
    return Columns(
        0, arrays, moments, original, refused, header=dict.fromkeys([*from_path, *run.unread, *run.taken])
    )


def _is_flat(column: Column) -> bool:
    return column.in_record and len(column.path) == 1 and isinstance(column.path[0], str)


def _in_arrow(column: Column, array: pa.Array) -> Converted | None:
    with suppress(pa.ArrowException):  # which its JSON meets again, and puts in words
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        if (exact := cast_if_exact(column, array)) is not None:
            return exact, {}
        if (
            column.type.base == "timestamptz"
            and (local := cast_if_exact(as_local(column), array)) is not None
        ):
            return from_texts(column, local.cast(pa.string()))
        if _reads_as_its_text(column, array.type):
            (texts := array.cast(pa.string())).validate(full=True)
            return None if with_nul(texts) else with_floats(column, from_texts(column, texts), texts)
    return None


def _reads_as_its_text(column: Column, kind: pa.DataType) -> bool:
    """Arrow and JSON spell a fraction differently, which only some types leave no trace of."""
    base = column.type.base
    if kind in _TEXTS:
        return base not in ("jsonb", "text[]")
    takes_the_value = base in (*INTEGER_BITS, "double precision") or column.type.is_decimal128
    if pa.types.is_integer(kind):
        return takes_the_value or base in ("text", "numeric")
    is_fraction = kind in (pa.float32(), pa.float64()) or pa.types.is_decimal(kind)
    return is_fraction and takes_the_value and not column.null_if


def _as_json(column: Column, values: list[Any]) -> Converted | None:
    with suppress(RecursionError):
        if not (body := Body(encode(values))).is_mended:
            return with_floats(column, to_array(column, decode(body.content)), values)
    return None
