"""What an erasure leaves of a batch: its other records as they were decoded, whatever its source is.

They are raw parts of pages. A page's body is a line of JSON that describes a piece, then a line for each
record as it came and, where the source gave columns, those in Arrow's stream format. Where it has types of
its own, the records are kept in those instead, and it types them as it would its raw parts.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw, Struct

from tidegate.config.columns import Column
from tidegate.config.table import Table
from tidegate.engine.erase.pieces import parsed, value_in, with_columns
from tidegate.sources.protocol import Reader
from tidegate.stores.batch import Batch, encode
from tidegate.stores.manifests import Plan
from tidegate.stores.pages import Label, RawPage, read_parts, write_part
from tidegate.transform.chunks import Chunk
from tidegate.transform.rows import Columns, Piece, length_of

KIND = "records"
LISTED = "$keys"
"""Stands for a table's name where the records are the keys that a source listed."""
_PART_BYTES = 24 * 2**20
_TYPING = ("type", "path", "parent", "format", "timezone", "ambiguous", "null_if")


class _Head(Struct, frozen=True, omit_defaults=True):
    table: str | None
    first_position: int
    sizes: list[int]
    parents: list[Any]
    parent_of: list[int]
    page_starts: list[tuple[int, int]]
    unreadable: dict[int, str]
    reads: list[tuple[datetime, int]] = []
    twins: dict[int, Any] = {}
    has_floats: bool = False
    typing: dict[str, str] | None = None
    """For columns: by which settings each was typed."""
    refused: dict[str, dict[int, str]] = {}
    mended: dict[str, list[int]] = {}
    header: Any = None
    are_cells: bool = True
    is_native: bool = False


_read_head = msgspec.json.Decoder(_Head, float_hook=Raw).decode


def is_remains(part: str) -> bool:
    return part.startswith(f"{KIND}-")


def write_remains(batch: Batch, plan: Plan, pieces: Iterable[tuple[str | None, Table, Piece]]) -> list[str]:
    """Store the pieces, each of which was decoded for its table, and give the names of the parts."""
    parts: list[str] = []
    pages: list[RawPage] = []
    size = 0
    for name, table, piece in pieces:
        if size >= _PART_BYTES:
            parts.append(write_part(batch, len(parts), pages, KIND))
            pages, size = [], 0
        body = _body(name, table, piece)
        pages.append((Label(plan.started_at, len(body)), body))
        size += len(body)
    return [*parts, write_part(batch, len(parts), pages, KIND)]


def read_remains(
    batch: Batch, reader: Reader[Any], name: str | None, table: Table, parts: Iterable[str]
) -> Iterator[Piece]:
    """The pieces of the table that has this short name, for its columns as they are now."""
    for _, body in read_parts(batch, parts):
        stream = io.BytesIO(body)
        if (head := _read_head(stream.readline())).table != name:
            continue
        records = [stream.read(size + 1)[:-1] for size in head.sizes]
        parents = [head.parents[at] for at in head.parent_of]
        if head.is_native:
            piece = reader.decode_native(batch, pa.ipc.open_stream(stream.read()).read_all(), table)
            yield replace(piece, first_position=head.first_position, page_starts=head.page_starts)
        elif head.typing is None:
            raws, starts = list(map(Raw, records)), head.page_starts
            chunk = Chunk(head.first_position, raws, parents, head.reads, starts, head.unreadable, head.twins)
            yield replace(chunk, has_floats=head.has_floats)
        else:
            arrow = pa.ipc.open_stream(stream.read()).read_next_batch()
            yield _columns(head, table, records, arrow)


def _body(name: str | None, table: Table, piece: Piece) -> bytes:
    more: dict[str, Any]
    if isinstance(piece, Chunk):
        records, arrow = list(map(bytes, piece.raws)), b""
        more = {"reads": piece.reads, "twins": piece.twins, "has_floats": piece.has_floats}
    elif piece.native is not None:
        records, arrow, more = [], _as_stream(piece.native), {"is_native": True}
    else:
        records, arrow = (
            [piece.original(at, None)[1].encode() for at in range(length_of(piece))],
            _arrow(piece),
        )
        typing = {one: _typing(table.columns[one]) for one in piece.arrays}
        more = {"typing": typing, "refused": piece.refused, "mended": piece.mended, "header": piece.header}
        more["are_cells"] = piece.are_cells
    parents = {id(one): one for one in piece.parents}
    numbers = {key: number for number, key in enumerate(parents)}
    head = _Head(
        name,
        piece.first_position,
        list(map(len, records)),
        list(parents.values()),
        [numbers[id(one)] for one in piece.parents],
        list(piece.page_starts),
        piece.unreadable,
        **more,
    )
    return b"\n".join([encode(head), *records, arrow])


def _arrow(piece: Columns) -> bytes:
    arrays = [*piece.arrays.values(), piece.read_at]
    whole = [one.combine_chunks() if isinstance(one, pa.ChunkedArray) else one for one in arrays]
    return _as_stream(pa.record_batch(whole, [*piece.arrays, "_read_at"]))


def _as_stream(rows: pa.RecordBatch | pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := io.BytesIO(), rows.schema) as writer:
        writer.write(rows)
    return sink.getvalue()


def _columns(head: _Head, table: Table, records: list[bytes], arrow: pa.RecordBatch) -> Columns:
    """A column whose settings have not changed keeps its values, even under another name."""
    stored = {typing: name for name, typing in (head.typing or {}).items()}
    was = {
        name: stored[key]
        for name, one in table.columns.items()
        if (key := _typing(one)) in stored and one.value is None
    }

    def original(index: int, name: str | None) -> tuple[Any, str]:
        record = records[index].decode()
        if name is None:
            return None, record
        column = table.columns[name]
        holder = piece.parents[index] if column.parent else parsed(record)
        return value_in(holder, column, are_cells=head.are_cells), record

    piece = Columns(
        head.first_position,
        {name: arrow.column(old) for name, old in was.items()},
        arrow.column("_read_at"),
        original,
        {name: head.refused.get(old, {}) for name, old in was.items()},
        {name: head.mended.get(old, []) for name, old in was.items()},
        head.unreadable,
        head.page_starts,
        head.header,
        [head.parents[at] for at in head.parent_of],
        head.are_cells,
    )
    return with_columns(piece, table.columns)


def _typing(column: Column) -> str:
    return encode([column.value, *(str(getattr(column, setting)) for setting in _TYPING)]).decode()
