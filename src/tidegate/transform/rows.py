"""Types a run of records into rows, and sets aside those that cannot be."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from types import MappingProxyType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.pipeline import Pipeline
from tidegate.config.window import Window
from tidegate.stores.batch import encode
from tidegate.stores.far_times import printable
from tidegate.stores.rejects import Fault, Reject
from tidegate.stores.staged_rows import READ_AT, schema
from tidegate.transform import constants
from tidegate.transform.arrays import numbers_with_nulls, to_array, with_floats
from tidegate.transform.chunks import Chunk
from tidegate.transform.fields import FieldCounter, Picked, from_parents
from tidegate.transform.json_body import one_line
from tidegate.transform.masks import Masks, withheld

# An entry of a Postgres index holds 2,704 bytes, with its header and the times that order versions.
MAX_KEY_BYTES = 2_000
MAX_WHOLE_KEY_BYTES = 2_660


@dataclass(frozen=True)
class Typed:
    rows: pa.Table
    rejects: list[Reject]
    mended: int
    outside: int
    """Records left out because they lie outside the window."""
    kept: Any
    """For each record, whether it became a row."""
    first_position: int
    page_starts: Sequence[tuple[int, int]]
    parent: Any
    """That of the first record."""

    def moved(self, before: int) -> "Typed":
        """For a run that has so many more records before it than its positions say."""
        return replace(
            self,
            rejects=[msgspec.structs.replace(one, position=before + one.position) for one in self.rejects],
            first_position=before + self.first_position,
            page_starts=[(before + start, parent) for start, parent in self.page_starts],
        )


@dataclass(frozen=True)
class Columns:
    """A run of records whose values are in Arrow, each in the type that its column is staged as."""

    first_position: int
    arrays: dict[str, pa.Array]
    read_at: pa.Array
    original: Callable[[int, str | None], tuple[Any, str]]
    """For a reject: a record's value for a column, and the whole record, as they came."""
    refused: dict[str, dict[int, str]] = field(default_factory=dict)
    """By column and record, why a value did not fit."""
    mended: dict[str, list[int]] = field(default_factory=dict)
    unreadable: dict[int, str] = field(default_factory=dict)
    """Why a record cannot be a row, whatever its values are."""
    page_starts: Sequence[tuple[int, int]] = ()
    header: Any = None
    """A record that has the fields which all of them have, for the report of new ones."""
    parents: Sequence[Any] = ()
    """Each record's parent, if it has one."""
    are_cells: bool = False
    """Whether `original` gives a sheet's cells, which people spell loosely, and not values as in JSON."""
    native: pa.Table | None = None
    """The records in the source's own types, where JSON would lose what typing them depends on."""


Piece = Chunk | Columns


def length_of(piece: Piece) -> int:
    return len(piece.raws if isinstance(piece, Chunk) else piece.read_at)


def type_piece(
    pipeline: Pipeline,
    piece: Piece,
    clip: Window,
    counter: FieldCounter,
    known: Mapping[int, Fault] = MappingProxyType({}),
) -> Typed:
    """`known` has, by position, the faults that only all the rows together could show."""
    columns = columns_of(pipeline, piece, counter)
    if columns.header is not None:
        counter.add([columns.header])
    faults: dict[int, Fault] = {index: (None, reason) for index, reason in columns.unreadable.items()}
    bad_keys = set(faults)
    for name, array in columns.arrays.items():
        refused = _nulls(pipeline, name, array) | columns.refused.get(name, {})
        if name in pipeline.table.key:
            refused |= _unfit_for_a_key(array, columns.mended.get(name, []))
            bad_keys.update(refused)
        faults = {index: (name, reason) for index, reason in refused.items()} | faults
    masks = Masks(pipeline) if pipeline.masks else None
    arrays = masks.arrays(columns.arrays) if masks else columns.arrays
    rows = pa.Table.from_arrays([*arrays.values(), columns.read_at], schema=schema(pipeline.table))
    faults = _key_faults(pipeline, rows, columns.first_position, known) | faults

    inside = _inside(pipeline, rows, clip)
    rejected = [index for index in sorted(faults) if inside[index]]
    rejects = [
        _reject(columns, index, faults[index], _readable(pipeline, key, is_bad=index in bad_keys), masks)
        for index, key in zip(rejected, _keys_at(pipeline, rows, rejected), strict=True)
    ]
    kept = inside.copy()
    kept[rejected] = False
    mended = int(kept[list(chain.from_iterable(columns.mended.values()))].sum())
    rows = rows if kept.all() else rows.filter(kept)
    outside, parent = int((~inside).sum()), columns.parents[0] if columns.parents else None
    return Typed(rows, rejects, mended, outside, kept, columns.first_position, columns.page_starts, parent)


def columns_of(pipeline: Pipeline, piece: Piece, counter: FieldCounter) -> Columns:
    """Its values in the table's types, before any mask."""
    columns = _from_json(pipeline, piece, counter) if isinstance(piece, Chunk) else piece
    columns = _with_constants(pipeline, columns)
    nullable = {name: column for name, column in pipeline.table.columns.items() if column.null_if}
    nulled = {name: numbers_with_nulls(column, columns.arrays[name]) for name, column in nullable.items()}
    return replace(columns, arrays=columns.arrays | nulled)


def _from_json(pipeline: Pipeline, chunk: Chunk, counter: FieldCounter) -> Columns:
    table = pipeline.table
    own, of_parents = counter.read(chunk), from_parents(table, chunk.parents)
    arrays, refused, mended = {name: chunk.given.get(name) for name in table.staged_types}, {}, {}
    for name, column in table.columns.items():
        if column.value is not None or name in chunk.given:
            continue
        picked = of_parents if column.parent else own
        typed = to_array(column, values := picked[column.path])
        arrays[name], refused[name] = with_floats(column, typed, values) if chunk.has_floats else typed
        refused[name] |= {index: misfit.reason for index, misfit in picked.misfits[column.path].items()}
        twins = [] if column.parent else column.path.pick(list(chunk.twins.values()))
        mended[name] = [at for at, twin in zip(chunk.twins, twins, strict=False) if twin != values[at]]

    def original(index: int, name: str | None) -> tuple[Any, str]:
        record = bytes(chunk.raws[index]).decode(errors="backslashreplace")
        if name is None:
            return None, record
        if name in chunk.given:
            return chunk.given[name][index].as_py(), record
        path, picked = table.columns[name].path, of_parents if table.columns[name].parent else own
        misfit = picked.misfits[path].get(index)
        return misfit.value if misfit else picked[path][index], record

    if (read_at := chunk.given.get(READ_AT.name)) is None:
        moments, lengths = zip(*chunk.reads, strict=True)
        read_at = pa.array(moments, READ_AT.type).take(np.repeat(np.arange(len(moments)), lengths))
    unreadable = _misshapen(pipeline, chunk, own)
    return Columns(
        chunk.first_position,
        arrays,
        read_at,
        original,
        refused,
        mended,
        unreadable,
        chunk.page_starts,
        parents=chunk.parents,
    )


def _with_constants(pipeline: Pipeline, columns: Columns) -> Columns:
    """A source need not give a column that has a `value`."""
    fixed = {name: column for name, column in pipeline.table.columns.items() if column.value is not None}
    if not fixed:
        return columns
    arrays, refused = dict(columns.arrays), dict(columns.refused)
    for name, column in fixed.items():
        arrays[name], refused[name] = constants.filled(column, columns.parents, len(columns.read_at))

    def original(index: int, name: str | None) -> tuple[Any, str]:
        if name is None or name not in fixed:
            return columns.original(index, name)
        parent = columns.parents[index] if columns.parents else None
        return constants.spelled(fixed[name], parent), columns.original(index, None)[1]

    in_order = {name: arrays[name] for name in pipeline.table.staged_types}
    return replace(columns, arrays=in_order, refused=refused, original=original)


def _key_faults(
    pipeline: Pipeline, rows: pa.Table, first_position: int, known: Mapping[int, Fault]
) -> dict[int, Fault]:
    """Those that are known, and the rows whose key, taken as a whole, the table cannot have."""
    places = range(len(rows) if known else 0)
    faults = {at: known[first_position + at] for at in places if first_position + at in known}
    if len(pipeline.table.key) > 1:
        size = np.zeros(len(rows), int)
        for column in rows.select(pipeline.table.key).columns:
            is_text = column.type == pa.string()
            size += 8  # for its length and its padding
            size += pc.binary_length(column).fill_null(0).to_numpy() if is_text else 24
        reason = f"the key's columns together are longer than the {MAX_WHOLE_KEY_BYTES:,} bytes of an index"
        faults |= dict.fromkeys(np.flatnonzero(size > MAX_WHOLE_KEY_BYTES).tolist(), (None, reason))
    return faults


def _misshapen(pipeline: Pipeline, chunk: Chunk, picked: Picked) -> dict[int, str]:
    """Records in which no field can be found, and that would otherwise pass for rows of nulls."""
    if pipeline.table.key or not picked or not all(path and isinstance(path[0], str) for path in picked):
        return chunk.unreadable
    nulls = [index for index in range(len(chunk.raws)) if index not in chunk.unreadable]
    for values in picked.values():
        nulls = [index for index in nulls if values[index] is None]
    fields, records = {path[0] for path in picked}, {index: chunk.record(index) for index in nulls}
    strangers = (index for index, one in records.items() if type(one) is not dict or fields.isdisjoint(one))
    return dict.fromkeys(strangers, "the record has none of the declared fields") | chunk.unreadable


def _nulls(pipeline: Pipeline, name: str, array: pa.Array) -> dict[int, str]:
    table, cursor = pipeline.table, pipeline.cursor
    if name in table.key:
        reason = "is not allowed in a key"
    elif name in table.columns and table.columns[name].required:
        reason = "is not allowed in a required column"
    elif cursor and name == cursor.name and (table.writes.by_window or table.writes.keeps_versions):
        reason = f"is not allowed in the incremental column in {table.mode} mode"
    else:
        return {}
    return dict.fromkeys(pc.indices_nonzero(array.is_null()).to_pylist(), reason) if array.null_count else {}


def _unfit_for_a_key(array: pa.Array, altered: list[int]) -> dict[int, str]:
    refused = {}
    if array.type == pa.string():
        indexes = pc.indices_nonzero(pc.greater(pc.binary_length(array), MAX_KEY_BYTES)).to_pylist()
        refused = dict.fromkeys(indexes, f"is longer than the {MAX_KEY_BYTES:,} bytes that a key may have")
    return refused | dict.fromkeys(altered, "held a NUL or a lone surrogate, which a key cannot")


def _inside(pipeline: Pipeline, rows: pa.Table, clip: Window) -> Any:
    inside = np.ones(len(rows), bool)
    if cursor := pipeline.cursor:
        for bound, holds in zip(cursor.bounds(clip), (pc.greater_equal, pc.less), strict=True):
            if bound is not None:
                inside &= holds(rows[cursor.name], bound).fill_null(True).to_numpy()
    return inside


def _keys_at(pipeline: Pipeline, rows: pa.Table, indexes: list[int]) -> list[dict[str, str] | None]:
    if not (names := pipeline.table.key or pipeline.table.parent_key) or not indexes:
        return [None] * len(indexes)
    keys = printable(rows.select(names).take(indexes)).to_pylist()
    return [{name: str(value) for name, value in key.items()} for key in keys]


def _readable(pipeline: Pipeline, key: dict[str, str] | None, *, is_bad: bool) -> dict[str, str] | None:
    """A child whose own key cannot be read still has its parent's."""
    return ({name: key[name] for name in pipeline.table.parent_key} or None) if key and is_bad else key


def _reject(
    columns: Columns, index: int, fault: Fault, key: dict[str, str] | None, masks: Masks | None
) -> Reject:
    name, reason = fault
    value, record = columns.original(index, name)
    if masks and index in columns.unreadable:
        record = withheld(record)
    elif masks:
        values = masks.record(lambda column: columns.original(index, column)[0])
        value, record = name and values[name], encode(values).decode()
    shown = one_line(encode(value), 200) if name else None
    return Reject(columns.first_position + index, key, name, shown, reason, record).masked()
