"""The pages that a function yielded, as pieces to type. Flat Arrow batches stay in Arrow."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.columns import Column
from tidegate.config.paths import Layout
from tidegate.config.pipeline import Pipeline
from tidegate.errors import BadData
from tidegate.sources.python.records import json_line
from tidegate.stores.pages import Label, RawPage
from tidegate.stores.secrets import quotable
from tidegate.stores.staged_rows import READ_AT
from tidegate.transform.arrays import cast_if_exact, from_texts
from tidegate.transform.chunks import chunks
from tidegate.transform.rows import Columns, Piece, length_of

_is = pa.types
_SPELLED_EXACTLY = (
    *(_is.is_null, _is.is_boolean, _is.is_integer, _is.is_floating, _is.is_decimal),
    *(_is.is_date32, _is.is_timestamp, _is.is_string, _is.is_large_string, _is.is_string_view),
)


def pieces(pages: Iterable[RawPage], pipeline: Pipeline) -> Iterator[Piece]:
    position, going_on = 1, deque[bool]()

    def noted() -> Iterator[RawPage]:
        for label, body in pages:
            if body:
                going_on.append(label.goes_on)
                yield label, body

    for is_json, run in groupby(noted(), lambda page: page[0].lines):
        for piece in chunks(run, Layout()) if is_json else _from_arrow(run, pipeline):
            # A page is stored in as many pieces as chance has it, which must not decide among duplicates.
            starts = [at - piece.first_position for at, _ in piece.page_starts if not going_on.popleft()]
            yield replace(piece, first_position=position, page_starts=[(position + at, 0) for at in starts])
            position += length_of(piece)


def _from_arrow(pages: Iterable[RawPage], pipeline: Pipeline) -> Iterator[Piece]:
    for label, body in pages:
        rows = pa.ipc.open_stream(body).read_next_batch()
        if columns := _columns(rows, label, pipeline):
            yield columns
        else:
            lines = b"\n".join(_json_lines(rows))
            yield from chunks([(Label(label.read_at, len(lines), lines=True), lines)], Layout())


def _columns(rows: pa.RecordBatch, label: Label, pipeline: Pipeline) -> Columns | None:
    """None where some value needs the rules for JSON."""
    fields = {name: column for name, column in pipeline.table.columns.items() if column.in_record}
    arrays, refused = {}, {}
    for name, column in fields.items():
        is_flat = len(column.path) == 1 and column.path[0] in rows.schema.names
        if not is_flat or not (typed := _typed(column, rows[column.path[0]])):
            return None
        arrays[name], refused[name] = typed

    def original(index: int, name: str | None) -> tuple[Any, str]:
        row = {field: _shown(rows[field].slice(index, 1)) for field in rows.schema.names}
        return name and row[fields[name].path[0]], json_line(row).decode()

    read_at = pa.repeat(pa.scalar(label.read_at, READ_AT.type), len(rows))
    header = dict.fromkeys(rows.schema.names)
    return Columns(0, arrays, read_at, original, refused, page_starts=[(0, 0)], header=header)


def _typed(column: Column, array: pa.Array) -> tuple[pa.Array, dict[int, str]] | None:
    array = array.dictionary_decode() if _is.is_dictionary(array.type) else array
    if (exact := cast_if_exact(column, array)) is not None:
        return exact, {}
    if column.type.base == "jsonb" or (texts := _texts(array)) is None:
        return None
    return None if pc.any(pc.match_substring(texts, "\0")).as_py() else from_texts(column, texts)


def _texts(array: pa.Array) -> pa.Array | None:
    if not any(holds(array.type) for holds in _SPELLED_EXACTLY):
        return None
    # In UTC, since an old zone's offset has seconds, which the text would drop.
    in_utc = array.cast(pa.timestamp(array.type.unit, "UTC")) if getattr(array.type, "tz", None) else array
    return in_utc.cast(pa.string())


def _shown(one: pa.Array) -> Any:
    texts = _texts(one) if _is.is_temporal(one.type) else None  # Python lacks the years after 9999
    return (_with_shortest_digits(one) if texts is None else texts)[0].as_py()


def _with_shortest_digits(array: pa.Array) -> pa.Array:
    """As a double, a float32's 0.1 would be 0.10000000149."""
    return array.cast(pa.string()).cast(pa.float64()) if _is.is_float32(array.type) else array


def _json_lines(rows: pa.RecordBatch) -> list[bytes]:
    shortest = list(map(_with_shortest_digits, rows.columns))
    try:
        records = pa.record_batch(shortest, rows.schema.names).to_pylist(maps_as_pydicts="strict")
        return list(map(json_line, records))
    except (OverflowError, ValueError, KeyError, TypeError) as error:
        cause = quotable(str(error))
        raise BadData(f"An Arrow batch cannot be read: {cause}. Yield that column as text.") from None
