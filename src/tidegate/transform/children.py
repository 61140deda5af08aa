"""Turns the lists inside a table's records into the records of its child tables.

A source gives each list as a `jsonb` column, so every kind of source has child tables. The lists wait in a
file beside the parents' rows, and lose the same duplicates. In their place a parent keeps a digest of its
children, so that a change to a child alone makes a new version of the parent.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Raw

from tidegate.config.columns import Derived
from tidegate.config.paths import JsonPath, snake
from tidegate.config.pipeline import Pipeline
from tidegate.config.table import CHILDREN, CONTENT_BITS, INDEX, Child, Table
from tidegate.config.window import Window
from tidegate.stores.batch import encode
from tidegate.stores.staged_rows import READ_AT, schema, writing
from tidegate.transform.arrays import to_array
from tidegate.transform.chunks import CHUNK_RECORDS, Chunk
from tidegate.transform.duplicates import Duplicates
from tidegate.transform.fields import FieldCounter
from tidegate.transform.rows import Typed, type_piece
from tidegate.transform.shared_keys import SharedKeys, groups

_FILE = "lists.parquet"
_NO_LIST = (b"null", b'""', b"{}", b"false", b"0")
_items = msgspec.json.Decoder(list[Raw]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Digests:
    """Gives each typed row of a table that has children the digest of those."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._table = pipeline.table
        self._children = [
            (one, FieldCounter(one.table)) for one in pipeline.per_table[1:] if one.table.parent_key
        ]
        self.tally: Counter[str | None] = Counter()
        """By the path of a list, the rows that have it, and under None all rows."""

    def added_to(self, typed: Typed) -> Typed:
        if not self._children:
            return typed
        return replace(typed, rows=typed.rows.append_column(CHILDREN, self._digests(typed.rows)))

    def shares(self) -> dict[str, float]:
        """Of the rows that have a list that lies inside an object, which no column looks into."""
        return {path: count / self.tally[None] for path, count in self.tally.items() if path and count}

    def _digests(self, parents: pa.Table) -> pa.Array:
        """Of the typed and masked children, so that it tells nothing more than their tables do."""
        self.tally[None] += len(parents)
        unsigned = parents.append_column(CHILDREN, pa.nulls(len(parents), pa.int64()))
        sets = []
        for pipeline, counter in self._children:
            child = pipeline.table
            assert isinstance(child, Child)
            chunk, lengths, having = _exploded(child, unsigned, 1)
            self.tally[str(child.path)] += having if child.holder != child.path else 0
            sets.append(pa.array(lengths).cast(pa.string()))
            if chunk.raws:
                typed = type_piece(pipeline, chunk, Window(), counter)
                owners = np.repeat(np.arange(len(parents)), lengths)[typed.kept]
                sets.append(_as_sets(child, typed.rows, owners, len(parents)))
            else:
                sets.append(pa.repeat("", len(parents)))
        texts = pc.binary_join_element_wise(*sets, "\0").cast(pa.binary()).to_pylist()
        layout = _layout(self._table)
        digests = (hashlib.blake2b(text, digest_size=CONTENT_BITS // 8).digest() + layout for text in texts)
        return pa.array(np.frombuffer(b"".join(digests), "<i8"))


@contextmanager
def taking_lists(table: Table, folder: Path) -> Iterator[Callable[[pa.Table], pa.Table]]:
    """Yields a function from the rows as they were typed to the rows as they are staged."""
    if not table.child_tables:
        yield lambda rows: rows
        return
    own, waiting = schema(table).names, _waiting(table)

    def take(rows: pa.Table) -> pa.Table:
        write(rows.select(schema(waiting).names))
        return rows.select(own)

    with writing(folder / _FILE, waiting) as write:
        yield take


def remove_lists(table: Table, folder: Path, duplicates: Duplicates) -> None:
    if table.child_tables:
        duplicates.remove(_waiting(table), folder / _FILE)


def _layout(table: Table) -> bytes:
    """By it the load tells a change of the pipeline file from one at the source."""
    columns = [
        (child.path, str(one.type), one.path, one.value, one.mask, one.null_if, one.format, one.timezone)
        for child in table.children
        for one in child.columns.values()
    ]
    return hashlib.blake2b(repr(columns).encode(), digest_size=8 - CONTENT_BITS // 8).digest()


def records(parent: Table, child: Child, folder: Path) -> Iterator[Chunk]:
    """The children of the rows that the parent's transform has just staged from this folder."""
    position = 1
    with pq.ParquetFile(folder / _FILE) as file:
        is_first = _first_of_each_set(parent, file, folder) if parent.writes.keeps_versions else None
        for group, _ in groups(file, file.schema_arrow.names, is_first):
            for offset in range(0, len(group), CHUNK_RECORDS):
                chunk = _exploded(child, group.slice(offset, CHUNK_RECORDS), position)[0]
                position += len(chunk.raws)
                if chunk.raws:
                    yield chunk


def _waiting(table: Table) -> Table:
    wide = table.as_read.columns
    lists = {name: column for name, column in wide.items() if name not in table.columns}
    known = {name: table.columns[name] for name in (*table.key, CHILDREN)}
    return table.model_copy(update={"columns": known | lists})


def _first_of_each_set(parent: Table, file: pq.ParquetFile, folder: Path) -> Any:
    """Versions of a key may have the same children, which are then staged once."""
    shared = SharedKeys(file, {name: parent.types[name] for name in (*parent.key, CHILDREN)}, folder)
    is_first = np.ones(file.metadata.num_rows, bool)
    for _, indexes, keys in shared.rows():
        is_first[indexes[1:][keys[1:] == keys[:-1]]] = False
    return is_first


def _exploded(child: Child, parents: pa.Table, position: int) -> tuple[Chunk, Any, int]:
    """The parents' children, how many each has, and how many of the parents have the field."""
    chunk, lengths, having = Chunk(position), np.zeros(len(parents), np.int64), 0
    is_inside = child.holder != child.path
    for at, text in enumerate(parents[child.list_column].cast(pa.binary()).to_pylist()):
        around = _members(text) if is_inside and text and text.startswith(b"{") else None
        found = (around or {}).get(str(child.path[-1])) if is_inside else text
        having += found is not None
        items = _listed(listed := b"null" if found is None else bytes(found))
        if is_inside and around is None and text and _listed(text):
            chunk.unreadable[len(chunk.raws)] = (
                f"'{child.holder}' is no object, so it has no '{child.path[-1]}'"
            )
            items = [Raw(text)]
        elif child.required and listed == b"null":
            chunk.unreadable[len(chunk.raws)] = f"the record has no list at '{child.path}', which is required"
            items = [Raw(listed)]
        elif around and (sign := _sign_of_more(around, len(items))):
            reason = f"the list at '{child.path}' is cut short; read it in a pipeline with a `source.parent`"
            chunk.unreadable[len(chunk.raws) + len(items)] = reason
            items.append(Raw(encode({sign: around[sign]})))
        chunk.raws += items
        lengths[at] = len(items)
    owners = np.repeat(np.arange(len(parents)), lengths)
    inherited = [*child.parent_key, CHILDREN, READ_AT.name]
    chunk.given = {name: parents[name].take(owners).combine_chunks() for name in inherited}
    for name, column in child.columns.items():
        if isinstance(column, Derived) and column.path == INDEX:
            places = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
            chunk.given[name] = to_array(column, places.tolist())[0]
    chunk.parents = [None] * len(owners)
    return chunk, lengths, having


def _listed(text: bytes) -> list[Raw]:
    """APIs that were made for XML send a list of one as the bare item."""
    if text.startswith(b"["):
        return _items(text)
    return [] if text in _NO_LIST else [Raw(text)]


def counts_beside(child: Child, record: Any) -> list[JsonPath]:
    """The fields of a record that are read to tell whether this list is whole."""
    [around] = child.holder.pick([record]) if child.holder != child.path else [None]
    return [JsonPath([*child.holder, name]) for name in _counts(around if type(around) is dict else {})]


def _counts(around: dict[str, Any]) -> list[str]:
    """A `total` may be money, and a `totalSize` bytes, unless a field of paging stands beside it."""
    words = {snake(name): name for name in around}
    is_paged = not words.keys().isdisjoint(["max_results", "per_page", "page_size", "done"])
    counting = ("total_count", "total", "total_size") if is_paged else ("total_count",)
    return [name for word, name in words.items() if word in counting]


def _sign_of_more(around: dict[str, Raw], length: int) -> str | None:
    """The field beside a list which says that the list is only a first page."""
    counts = _counts(around)
    for name, value in around.items():
        word = snake(name)
        if word in ("has_more", "has_next_page") and bytes(value) == b"true":
            return name
        if name in counts and bytes(value).isdigit() and int(bytes(value)) > length:
            return name
        if word == "page_info" and bytes(value).startswith(b"{") and _sign_of_more(_members(value), length):
            return name
    return None


def _as_sets(child: Child, rows: pa.Table, owners: Any, count: int) -> pa.Array:
    """One text for each parent, which is the same in whichever order its children came."""
    own = [name for name in child.columns if name not in child.parent_key]
    cells = [_as_text(rows[name].combine_chunks()) for name in own]
    texts = pc.binary_join_element_wise(*cells, "\0", null_handling="replace", null_replacement="\1")
    order = pc.sort_indices(pa.table([owners, texts], ["a", "b"]), [("a", "ascending"), ("b", "ascending")])
    offsets = np.searchsorted(owners, np.arange(count + 1)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts.take(order)), "\0")


def _as_text(array: pa.Array) -> pa.Array:
    if pa.types.is_list(array.type):
        return pa.array(map(encode, array.to_pylist()), pa.string())
    return (array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array).cast(pa.string())
