"""Raw parts as columns in the pipeline's types. Values that have their type already are taken as they are."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import Any

import pyarrow as pa

from tidegate.config.columns import Column
from tidegate.config.paths import JsonPath
from tidegate.config.table import Table
from tidegate.errors import BadData, Notice
from tidegate.sources.database.parts import KEYS, ROWS, Label, as_text, is_of, label_of, read_part
from tidegate.sources.database.values import is_json, to_column, with_far_values
from tidegate.stores.batch import Batch, encode
from tidegate.stores.manifests import Plan
from tidegate.stores.staged_rows import READ_AT, arrow_type
from tidegate.transform.json_body import Body
from tidegate.transform.rows import Columns


def decode_rows(
    batch: Batch, unit: Plan, table: Table, parts: Iterable[str], warnings: list[Notice]
) -> Iterator[Columns]:
    position = 1
    for part in filter(partial(is_of, ROWS), parts):
        values = read_part(batch, part, keep=bool(unit.limit))
        yield replace(decode_values(batch, table, values, warnings), first_position=position)
        position += len(values)


def decode_values(batch: Batch, table: Table, values: pa.Table, warnings: list[Notice]) -> Columns:
    own = table.by_fields(values.column_names.__contains__)
    if unread := [name for name, one in _read(own).items() if one.path[0] not in values.column_names]:
        warning = (
            f"Columns: batch {batch.id} was read without {', '.join(map(repr, unread))}, so its rows have"
            " null there. A run with --full-refresh fills that."
        )
        warnings[:] = [Notice("columns", warning, {"columns": unread})]
    return _columns(own, values)


def decode_keys(batch: Batch, table: Table, parts: Iterable[str]) -> Iterator[Columns]:
    """`table` has only the columns of its key."""
    for part in filter(partial(is_of, KEYS), parts):
        values = read_part(batch, part)
        yield _columns(table.by_fields(values.column_names.__contains__), values)


def _read(table: Table) -> dict[str, Column]:
    return {name: column for name, column in table.columns.items() if column.in_record}


def _columns(table: Table, values: pa.Table) -> Columns:
    label = label_of(values)
    came = {name: one.combine_chunks() for name, one in zip(values.column_names, values.columns, strict=True)}
    arrays, refused = {}, {}
    for name, column in _read(table).items():
        if (own := str(column.path[0])) not in came:
            arrays[name] = pa.nulls(len(values), arrow_type(column.type))
            continue
        arrays[name], refused[name] = to_column(column, came[own], label.checked.get(own))
        if (texts := came.get(as_text(own))) is not None and texts.null_count < len(texts):
            arrays[name], others = with_far_values(column, arrays[name], came[own].type, texts)
            refused[name] |= others

    def original(index: int, name: str | None) -> tuple[Any, str]:
        record = {own: _shown(came, own, index) for own in label.names if own in came}
        if name is None:
            return None, encode(record).decode()
        column = table.columns[name]
        value = record.get(str(column.path[0]))
        if isinstance(value, str) and is_json(column):
            with suppress(BadData):
                value = JsonPath(column.path[1:]).pick([Body(value.encode()).value(JsonPath())])[0]
        return value, encode(record).decode()

    moments = pa.repeat(pa.scalar(label.read_at, READ_AT.type), len(values))
    return Columns(1, arrays, moments, original, refused, header=_header(table, label, came), native=values)


def _header(table: Table, label: Label, came: dict[str, pa.Array]) -> object:
    """A record with the source's columns, and with the fields that the table looks for inside them."""
    record = dict.fromkeys(label.names)
    for path in (one.path for one in _read(table).values() if one.path[0] in came and one.path[1:]):
        with suppress(ValueError):
            record = path.put(record, {})
    return record


def _shown(came: dict[str, pa.Array], name: str, index: int) -> Any:
    value = came[name][index].as_py()
    if value is None and as_text(name) in came:
        return came[as_text(name)][index].as_py()
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return str(value) if isinstance(value, float) and not isfinite(value) else value
