"""Keeps the records that have an erased key from every stage."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from msgspec import Raw

from tidegate.config.columns import Column
from tidegate.config.pipeline import Pipeline
from tidegate.config.table import Table
from tidegate.engine.erase.keys import Key, columns_in, columns_then, key_of
from tidegate.engine.erase.pieces import with_columns, without
from tidegate.engine.erase.remains import LISTED, is_remains, read_remains
from tidegate.sources.protocol import Reader
from tidegate.stores.batch import Batch
from tidegate.stores.erasures import Erasures
from tidegate.stores.manifests import Plan
from tidegate.transform.arrays import to_array
from tidegate.transform.chunks import Chunk
from tidegate.transform.fields import FieldCounter
from tidegate.transform.rows import Columns, Piece, columns_of, length_of

TELLING = 5
"""A shorter value may stand anywhere by chance, so it is recognised only in its column."""
SUSPECT = "the record could not be read and was withheld, since an erased key stood in it"
_WORDS = (re.compile(r'"([^"]+)"'), re.compile(r"""[^\s"',;|\\\[\]{}:]+"""))


def words_in(record: str) -> set[str]:
    """The telling values in a record that may not be readable."""
    words = (word.strip() for pattern in _WORDS for word in pattern.findall(record))
    return {word for word in words if len(word) >= TELLING}


def decoded(batch: Batch, reader: Reader[Any], unit: Plan, parts: Iterable[str]) -> Iterator[Piece]:
    """The records in raw parts, be those the source's or what an erasure left."""
    rest = iter(parts)
    first = [part] if (part := next(rest, None)) else []
    if part and is_remains(part):
        return read_remains(
            batch, reader, unit.definition.table, reader.pipeline.table.as_read, chain(first, rest)
        )
    return reader.decode(batch, unit, chain(first, rest))


def stands_alone(reader: Reader[Any], part: str) -> bool:
    return not is_remains(part) and reader.stands_alone(part)


def decoded_keys(batch: Batch, reader: Reader[Any], parts: Iterable[str], table: Table) -> Iterator[Piece]:
    """Likewise, the keys that a source listed."""
    if any(map(is_remains, parts := list(parts))):
        return read_remains(batch, reader, LISTED, table, parts)
    return reader.decode_keys(batch, parts, table)


class Picker:
    """Types some columns of each piece, as the table would before its masks."""

    def __init__(self, pipeline: Pipeline, columns: dict[str, Column]) -> None:
        table = pipeline.table.model_copy(update={"columns": columns, "key": tuple(columns), "children": ()})
        self._pipeline, self._counter = pipeline.model_copy(update={"table": table}), FieldCounter(table)
        self._columns, self._kinds = columns, [column.type for column in columns.values()]

    def columns(self, piece: Piece) -> Columns:
        narrowed = with_columns(piece, self._columns) if isinstance(piece, Columns) else piece
        return columns_of(self._pipeline, narrowed, self._counter)

    def keys(self, columns: Columns) -> list[Key | None]:
        values = zip(*(columns.arrays[name].to_pylist() for name in self._columns), strict=True)
        return [key_of(self._kinds, one) for one in values]

    def former_keys(self, columns: Columns, then: dict[str, Column]) -> list[Key | None]:
        """In the types that the columns had, if those were others. A text 007 is no longer the key 7."""
        if (kinds := [one.type for one in then.values()]) == self._kinds:
            return []
        arrays = (
            to_array(column, [columns.original(at, name)[0] for at in range(length_of(columns))])[0]
            for name, column in then.items()
        )
        return [key_of(kinds, one) for one in zip(*(array.to_pylist() for array in arrays), strict=True)]

    def unread(self, columns: Columns) -> Iterator[tuple[int, Key, set[str]]]:
        """Each record whose key cannot be read, with what stands in the key's place, and with its words."""
        for index in {*columns.unreadable, *chain.from_iterable(columns.refused.values())}:
            in_place = tuple(str(columns.original(index, name)[0]).strip() for name in self._columns)
            yield index, in_place, words_in(columns.original(index, None)[1])


class Sieve:
    def __init__(self, pipeline: Pipeline, erasures: Erasures) -> None:
        self._digest, table = erasures.digest, pipeline.table
        self._sought = [
            (Picker(pipeline, columns_in(table, one)), columns_then(table, one), one.digests)
            for one in erasures.keys
        ]
        self.met: set[str] = set()
        """The digests that it has found."""

    def find(self, piece: Piece) -> tuple[set[int], set[int]]:
        """The indexes of the records that have an erased key, and of unreadable ones that spell one."""
        found, suspects = set(), set()
        for picker, then, digests in self._sought:
            columns = picker.columns(piece)
            for keys in (picker.keys(columns), picker.former_keys(columns, then)):
                found |= {index for index, key in enumerate(keys) if key and self._is_among(digests, key)}
            for index, in_place, words in picker.unread(columns):
                if self._is_among(digests, in_place):
                    found.add(index)
                elif any(self._is_among(digests, (word,)) for word in words):
                    suspects.add(index)
        return found, suspects - found

    def _is_among(self, digests: frozenset[str], key: Key) -> bool:
        if is_erased := (digest := self._digest(key)) in digests:
            self.met.add(digest)
        return is_erased

    def sifted(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """A suspect may be somebody else's, so it stays as a reject, which keeps their row from removal."""
        page_starts: list[tuple[int, int]] = []
        for piece in pieces:
            # A page whose records here are all erased may go on in the next piece.
            page_starts += piece.page_starts
            found, suspects = self.find(piece)
            blanks = (_blank(piece.first_position + index) for index in suspects)
            runs = [*without(piece, found | suspects), *blanks]
            for run in sorted(runs, key=lambda one: one.first_position):
                yield replace(run, page_starts=page_starts)
                page_starts = []


def _blank(position: int) -> Piece:
    return Chunk(position, [Raw(b"{}")], [None], [(datetime.now(UTC), 1)], unreadable={0: SUSPECT})
