"""Settles the rows of a batch that share a key: the newest is kept, unless nothing says which that is."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidegate.config.columns import ColumnType
from tidegate.config.pipeline import Pipeline
from tidegate.config.table import CHILDREN, Table
from tidegate.config.window import Cursor
from tidegate.stores.rejects import Fault
from tidegate.stores.staged_rows import READ_AT, writing
from tidegate.transform.origins import Origins
from tidegate.transform.shared_keys import SharedKeys, groups, number

_CLASH = (
    "another record has the same key and other values, and nothing says which is newer"
    " (widen `key`, or set `on_duplicate: last`)"
)


@dataclass(frozen=True)
class Duplicates:
    clashes: Any = ()
    """In order, the positions of the records that are to be rejected, for which the batch is typed again."""
    superseded: Any = ()
    """For each row that does not clash, whether another takes its place."""

    def faults(self, first_position: int, count: int) -> dict[int, Fault]:
        """By position, those of so many records."""
        start, end = np.searchsorted(self.clashes, [first_position, first_position + count])
        return dict.fromkeys(map(int, self.clashes[start:end]), (None, _CLASH))

    def without(self, rows: Any) -> "Duplicates":
        """For a file that no longer has the rows at these indexes."""
        is_changed = len(self.superseded) and len(rows)
        return replace(self, superseded=np.delete(self.superseded, rows)) if is_changed else self

    def remove(self, table: Table, file: Path) -> int:
        """Rewrite a file that has no clashes without its duplicates, and say how many they were."""
        if count := int(np.count_nonzero(self.superseded)):
            with pq.ParquetFile(file) as rows, writing(unique := file.with_suffix(".unique"), table) as write:
                for group, indexes in groups(rows, rows.schema_arrow.names):
                    write(group.filter(~self.superseded[indexes]))
            unique.replace(file)
        return count


def find_duplicates(pipeline: Pipeline, file: Path, origins: Origins) -> Duplicates:
    table, cursor = pipeline.table, pipeline.cursor
    if not table.key:
        return Duplicates()
    cursors = [cursor.name] if cursor else []
    # Where every version is kept, only the same version twice is a duplicate.
    key = [
        *table.key,
        *(cursors if table.writes.keeps_versions else []),
        *[CHILDREN] * bool(table.parent_key),
    ]
    with pq.ParquetFile(file) as parquet:
        shared = SharedKeys(parquet, {name: table.staged_types[name] for name in key}, file.parent)
        if not shared.suspects.any():
            return Duplicates()
        moments = _moments_of_pages(groups(parquet, [READ_AT.name], shared.suspects), origins)
        superseded, clashing = np.zeros(len(shared.suspects), bool), [np.zeros(0, int)]
        compared = table.columns if table.on_duplicate == "reject" else ()
        for rows, indexes, keys in shared.rows([READ_AT.name, *cursors, *compared]):
            pages, parents = origins.pages_and_parents(indexes)
            newest, differing = _settle(pipeline, rows, keys, pages, parents, moments[pages])
            superseded[np.delete(indexes, newest)] = True
            clashing.append(indexes[differing])
    del shared  # which holds a byte for each row
    clashes = np.sort(np.concatenate(clashing))
    return Duplicates(origins.positions(clashes), superseded).without(clashes)


def _moments_of_pages(shared: Iterator[tuple[pa.Table, Any]], origins: Origins) -> Any:
    """A page is one sighting, however long its records took to come."""
    moments, last = np.zeros(origins.pages, np.int64), -1
    for rows, indexes in shared:
        pages = origins.pages_and_parents(indexes)[0]
        is_first, last = np.diff(pages, prepend=last) > 0, pages[-1]
        moments[pages[is_first]] = rows[READ_AT.name].cast(pa.int64()).to_numpy()[is_first]
    return moments


def _settle(
    pipeline: Pipeline, rows: pa.Table, keys: Any, pages: Any, parents: Any, moments: Any
) -> tuple[Any, Any]:
    """The indexes of the newest row of each key, and of the rows that clash."""
    table, cursor = pipeline.table, pipeline.cursor
    # Of two parents' children neither is the later version, so they count as rows of one page.
    parents_of_key = np.bincount(keys[_ends(_runs(keys, parents))])
    is_in_turn = (table.on_duplicate == "last") | (parents_of_key[keys] < 2)
    # Parents are read side by side, so their order decides and not which answer came last.
    pages, moments = pages * is_in_turn, moments * (parents_of_key[keys] < 2)
    ranks, is_future = np.zeros(len(rows), int), np.zeros(len(rows), bool)
    if cursor:
        ranks, is_future = _cursors(
            cursor, *(rows[one].combine_chunks() for one in (cursor.name, READ_AT.name))
        )
        if pipeline.source.partitions:
            ranks *= is_in_turn
    order = np.lexsort((ranks, pages, moments, keys))
    keys, pages, ranks, is_future = keys[order], pages[order], ranks[order], is_future[order]
    # From here on, a sighting is the rows of one key in one page.
    sightings = _runs(keys, pages)
    last = _ends(sightings)
    newest = order[last][_newest(keys[last], ranks[last], is_future[last])]
    if table.on_duplicate != "reject":
        return newest, order[:0]
    is_unordered = np.isin(sightings, sightings[ranks == 0])
    return newest, _differing(table, rows, order, _runs(sightings, ranks * ~is_unordered))


def _cursors(cursor: Cursor, values: pa.Array, read_at: pa.Array) -> tuple[Any, Any]:
    """Each value's rank, which is 0 for null, and whether it lay in the future when it was read."""
    ranks = np.zeros(len(values), int)
    known = values.drop_null().to_numpy(zero_copy_only=False)
    ranks[values.is_valid().to_numpy(zero_copy_only=False)] = np.unique(known, return_inverse=True)[1] + 1
    moments = read_at.dictionary_encode()
    now = pa.array(map(cursor.at, moments.dictionary.to_pylist()), values.type).take(moments.indices)
    return ranks, pc.greater(values, now).fill_null(False).to_numpy(zero_copy_only=False)


def _newest(keys: Any, ranks: Any, is_future: Any) -> Any:
    """The index of each key's newest version, among versions in the order in which they were read."""
    # A cursor that is null or in the future beats all that was read before it, and nothing read after it.
    is_unsure = (ranks == 0) | is_future
    order = np.lexsort((ranks, np.cumsum(is_unsure | np.roll(is_unsure, 1)), keys))
    return order[_ends(keys[order])]


def _differing(table: Table, rows: pa.Table, indexes: Any, ties: Any) -> Any:
    """Those of the indexes whose run of `ties` has rows that are not all equal."""
    pairs = np.flatnonzero(ties[1:] == ties[:-1])
    if not len(pairs):
        return indexes[:0]
    differs = np.zeros(len(pairs), bool)
    for name, column in table.columns.items():
        left, right = (rows[name].combine_chunks().take(indexes[side]) for side in (pairs, pairs + 1))
        unsettled = ~differs
        if column.type.base != "text[]":  # which Arrow cannot compare
            is_same = pc.coalesce(pc.equal(left, right), pc.and_(left.is_null(), right.is_null()))
            unsettled &= ~is_same.to_numpy(zero_copy_only=False)
        ones, others = (_as_postgres_has(column.type, side.filter(unsettled)) for side in (left, right))
        differs[unsettled] = [one != other for one, other in zip(ones, others, strict=True)]
    return indexes[np.isin(ties, ties[pairs[differs]])]


def _runs(*columns: Any) -> Any:
    """A number for each run of rows that are equal in these columns."""
    return np.cumsum(np.append(False, np.any([one[1:] != one[:-1] for one in columns], axis=0)))


def _ends(runs: Any) -> Any:
    return np.append(runs[1:] != runs[:-1], True)


def _as_postgres_has(kind: ColumnType, column: pa.Array) -> list[Any]:
    """To Postgres, objects whose fields differ only in their order are one value."""
    values: list[Any] = column.to_pylist()
    if kind.base == "numeric" and not kind.is_decimal128:
        return [text and number(text) for text in values]
    if kind.base == "jsonb":
        return [text and json.loads(text, parse_int=_tagged, parse_float=_tagged) for text in values]
    if kind.base == "double precision":
        return ["NaN" if value and math.isnan(value) else value for value in values]
    return values


def _tagged(text: str) -> tuple[str]:
    """A JSON number that equals neither a text nor, as 1 does in Python, true."""
    return (number(text),)
