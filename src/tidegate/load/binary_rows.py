"""Rows in the binary form of COPY, built a column at a time.

Arrays pass between Arrow and numpy as buffers. Arrow's own conversions would import pandas, which takes as
long as the COPY of 300,000 rows.
"""

import struct
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.columns import INTEGER_BITS, TIMES, ColumnType
from tidegate.stores.far_times import DAYS_TO_2000, count_of, in_a_day

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"

_FORMS = {
    **{name: f"i{bits // 8}" for name, bits in INTEGER_BITS.items()},
    "double precision": "f8",
    "boolean": "u1",
    "date": "i4",
    "timestamp": "i8",
    "timestamptz": "i8",
}
_DIGITS, _PLACES = 18, 16
"""Of a numeric whose digits, in groups of four from the point, are worked out in 64 bits."""
_TEXT_OID = 25

Piece = Any
"""A part of each row: in numpy if all are of one size, and else in Arrow."""


def has_form(kind: ColumnType) -> bool:
    if kind.base == "numeric":
        return bool(kind.precision and kind.precision <= _DIGITS and kind.scale <= _PLACES)
    return kind.base in (*_FORMS, "text", "jsonb", "uuid", "text[]")


def binary_rows(rows: pa.RecordBatch, kinds: Iterable[ColumnType], *last: str) -> memoryview:
    """With the texts `last` at the end of each row. A type that has no form here is sent as text."""
    pieces = [_constant(struct.pack(">h", rows.num_columns + len(last)))]
    for kind, column in zip(kinds, rows.columns, strict=True):
        pieces += _cells(kind, column)
    pieces += [_constant(struct.pack(">i", len(one)) + one) for one in map(str.encode, last)]
    return _content(_joined(pieces, len(rows)))


def _cells(kind: ColumnType, column: pa.Array) -> list[Piece]:
    """Each value's size, and the value."""
    present = column.drop_null() if column.null_count else column
    values = _SPELLINGS.get(kind.base, _numbers)(kind, present) if has_form(kind) else _texts(kind, present)
    is_fixed = isinstance(values, np.ndarray)
    sizes = np.array(values.itemsize) if is_fixed else np.diff(_offsets(values))
    if not column.null_count:
        return [sizes.astype(">i4"), values]
    all_sizes = np.full(len(column), -1)
    all_sizes[_values(column.is_valid().cast(pa.uint8()), "?")] = sizes
    offsets = np.append(0, np.maximum(all_sizes, 0).cumsum())
    return [all_sizes.astype(">i4"), _binary(offsets, values if is_fixed else _content(values))]


def _joined(pieces: list[Piece], count: int) -> pa.Array:
    """Arrow's time goes by the number of pieces, so numpy first joins the neighbours that it can."""
    arrays: list[pa.Array] = []
    for is_fixed, run in groupby(pieces, lambda one: isinstance(one, np.ndarray)):
        neighbours = list(run)
        arrays += [_packed(neighbours, count)] if is_fixed else neighbours
    nothing = _binary(np.zeros(2), b"")[0]
    return pc.binary_join_element_wise(*arrays, nothing) if arrays[1:] else arrays[0]


def _packed(pieces: list[Piece], count: int) -> pa.Array:
    packed = np.empty(count, [(str(at), one.dtype) for at, one in enumerate(pieces)])
    for at, one in enumerate(pieces):
        packed[str(at)] = one
    return _binary(np.arange(count + 1) * packed.itemsize, packed)


def _constant(value: bytes) -> Piece:
    return np.frombuffer(value, f"V{len(value)}")


def _binary(offsets: Any, content: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _values(column: pa.Array, form: str, more: int = 0) -> Any:
    return np.frombuffer(column.buffers()[1], form, column.offset + len(column) + more)[column.offset :]


def _offsets(column: pa.Array) -> Any:
    return _values(column, "i4", 1)


def _content(column: pa.Array) -> memoryview:
    offsets = _offsets(column)
    return memoryview(column.buffers()[2] or b"").cast("B")[offsets[0] : offsets[-1]]


def _texts(_: ColumnType, column: pa.Array) -> pa.Array:
    return column.cast(pa.string()).view(pa.binary())


def _documents(kind: ColumnType, column: pa.Array) -> pa.Array:
    return _joined([_constant(b"\1"), _texts(kind, column)], len(column))


def _lists(_: ColumnType, column: pa.Array) -> pa.Array:
    """Each has one dimension, which starts at 1. Postgres takes one of length 0 for the empty array."""
    items, starts = column.flatten(), _offsets(column) - _offsets(column)[0]
    cells = _joined(_cells(ColumnType("text"), items), len(items))
    pieces = [
        _constant(struct.pack(">iii", 1, 1, _TEXT_OID)),
        np.diff(starts).astype(">i4"),
        np.array(1, ">i4"),
        _binary(_offsets(cells)[starts], _content(cells)),
    ]
    return _joined(pieces, len(column))


def _numbers(kind: ColumnType, column: pa.Array) -> Any:
    form = _FORMS[kind.base]
    values = _values(column.cast(pa.uint8()) if kind.base == "boolean" else column, form)
    if kind.base not in TIMES:
        return values.astype(f">{form}")
    moved = (values - DAYS_TO_2000 * in_a_day(column.type)).astype(f">{form}")
    moved[values == count_of("infinity", column.type)] = np.iinfo(values.dtype).max
    moved[values == count_of("-infinity", column.type)] = np.iinfo(values.dtype).min
    return moved


def _uuids(_: ColumnType, column: pa.Array) -> Any:
    return np.frombuffer(bytes.fromhex(str(_content(column), "ascii").replace("-", "")), "V16")


def _numerics(kind: ColumnType, column: pa.Array) -> Any:
    """Each has all the digits of its type, in base 10,000. Postgres strips the zeros."""
    assert kind.precision
    values = _values(column, "(2,)i8")[:, 0]
    before, after = max(1, -((kind.scale - kind.precision) // 4)), -(-kind.scale // 4)
    whole, fraction = np.divmod(np.abs(values), 10**kind.scale)
    fraction *= 10 ** (4 * after - kind.scale)
    words = np.empty((len(column), 4 + before + after), ">u2")
    words[:, :4] = before + after, before - 1, 0, kind.scale
    words[values < 0, 2] = 0x4000
    for number, places in ((whole, range(4, 4 + before)), (fraction, range(4 + before, words.shape[1]))):
        for place in reversed(places):
            number, words[:, place] = np.divmod(number, 10_000)
    return words.view(f"V{words.itemsize * words.shape[1]}").ravel()


_SPELLINGS = {"text": _texts, "jsonb": _documents, "text[]": _lists, "numeric": _numerics, "uuid": _uuids}
