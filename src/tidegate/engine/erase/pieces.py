"""Cuts records out of a piece, and finds columns in one that was decoded for another table."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice, pairwise
from typing import Any, TypeVar

import pyarrow as pa

from tidegate.config.columns import INTEGER_BITS, Column
from tidegate.config.paths import JsonPath, snake
from tidegate.transform.arrays import to_array
from tidegate.transform.chunks import Chunk
from tidegate.transform.json_body import decode
from tidegate.transform.rows import Columns, Piece, length_of

T = TypeVar("T")

_UNSURE_NUMBER = re.compile(r"\s*[-+]?[1-9][0-9]{0,2}\.[0-9]{3}\s*")
_UNSURE = "may have a decimal point or a thousands mark, and the file is gone since an erasure. Drop it again"


def without(piece: Piece, indexes: Collection[int]) -> Iterator[Piece]:
    """The runs of records between those, so that each keeps its position."""
    if not indexes:
        yield piece
        return
    runs = [(before + 1, end) for before, end in pairwise([-1, *sorted(indexes), length_of(piece)])]
    for start, end in (run for run in runs if run[0] < run[1]):
        run = _chunk(piece, start, end) if isinstance(piece, Chunk) else _columns(piece, start, end)
        yield replace(run, first_position=piece.first_position + start)


def _within(by_index: dict[int, T], start: int, end: int) -> dict[int, T]:
    return {index - start: one for index, one in by_index.items() if start <= index < end}


def _chunk(chunk: Chunk, start: int, end: int) -> Chunk:
    moments = islice((moment for moment, length in chunk.reads for _ in range(length)), start, end)
    return replace(
        chunk,
        raws=chunk.raws[start:end],
        parents=chunk.parents[start:end],
        reads=[(moment, len(list(run))) for moment, run in groupby(moments)],
        unreadable=_within(chunk.unreadable, start, end),
        twins=_within(chunk.twins, start, end),
    )


def _columns(columns: Columns, start: int, end: int) -> Columns:
    # A slice would share its buffers with the records that are cut out.
    taken = pa.array(range(start, end), pa.int64())
    return replace(
        columns,
        arrays={name: array.take(taken) for name, array in columns.arrays.items()},
        read_at=columns.read_at.take(taken),
        original=lambda index, name: columns.original(index + start, name),
        refused={name: _within(one, start, end) for name, one in columns.refused.items()},
        mended={name: list(_within(dict.fromkeys(one), start, end)) for name, one in columns.mended.items()},
        unreadable=_within(columns.unreadable, start, end),
        parents=columns.parents[start:end],
        native=None if columns.native is None else columns.native.take(taken),
    )


def with_columns(piece: Columns, wanted: dict[str, Column]) -> Columns:
    """The piece with just these columns. One that it lacks is typed from the records as they came."""
    arrays, refused, found = {}, {}, dict[str, list[Any]]()
    records: list[Any] = []
    for name, column in wanted.items():
        if name in piece.arrays:
            arrays[name], refused[name] = piece.arrays[name], piece.refused.get(name, {})
        elif column.in_record or column.parent:
            records = records or [parsed(piece.original(at, None)[1]) for at in range(length_of(piece))]
            holders = (piece.parents or [None] * len(records)) if column.parent else records
            found[name] = [value_in(one, column, are_cells=piece.are_cells) for one in holders]
            arrays[name], refused[name] = to_array(column, found[name])
            refused[name] |= _unsure(column, found[name]) if piece.are_cells else {}

    def original(index: int, name: str | None) -> tuple[Any, str]:
        if name in found:
            return found[name][index], piece.original(index, None)[1]
        return piece.original(index, name)

    mended = {name: indexes for name, indexes in piece.mended.items() if name in arrays}
    return replace(piece, arrays=arrays, refused=refused, mended=mended, original=original)


def parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return decode(text)
    return None


def value_in(record: Any, column: Column, *, are_cells: bool) -> Any:
    """Cells stand under headings, and people spell both loosely."""
    [value] = column.path.pick([record])
    if value is None and type(record) is dict and column.path:
        if type(outer := record.get(column.path[0])) is str:  # JSON in a cell
            [value] = JsonPath(column.path[1:]).pick([parsed(outer)])
        elif column.path[0] not in record:
            sought = {_folded(*column.path), _folded(column.renamed_from or str(column.path))}
            value = next((one for name, one in record.items() if _folded(name) in sought), None)
    if not are_cells or type(value) is not str or (value and column.type.base == "text"):
        return value
    is_json = column.type.base in ("jsonb", "text[]") and (inner := parsed(value)) is not None
    return inner if is_json else value.strip() or None


@lru_cache(4096)
def _folded(*words: str | int) -> str:
    return snake(*words).replace("_", "")


def _unsure(column: Column, values: list[Any]) -> dict[int, str]:
    """Only its source could tell from a whole file how a cell such as 1.250 is meant."""
    if column.type.base not in (*INTEGER_BITS, "numeric", "double precision"):
        return {}
    return {
        at: _UNSURE for at, one in enumerate(values) if type(one) is str and _UNSURE_NUMBER.fullmatch(one)
    }
