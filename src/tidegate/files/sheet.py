"""A CSV file, as the texts that a table's columns take from it."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.errors import BadData
from tidegate.files.cells import Cells, blocks
from tidegate.files.dates import orders_shown, plain_dates
from tidegate.files.header import MAX_TITLE_LINES, find_header, headings, place_columns
from tidegate.files.numbers import marks_shown, plain_numbers
from tidegate.files.text import decoded, read_line
from tidegate.spec.columns import INTEGER_BITS, TIMES, Column
from tidegate.spec.files import FilesSource
from tidegate.spec.table import Table

_NUMBERS = (*INTEGER_BITS, "numeric", "double precision")
_YES_AND_NO = {"true": ["t", "y", "yes"], "false": ["f", "n", "no"]}
_TOTALS = re.compile(
    r"(?i)((grand|sub)[ -]?)?(totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|total général) ?:?"
)
_NO_HEADER = " If it has them, set `source.delimiter` or `source.encoding`."


@dataclass(frozen=True)
class Block:
    cells: Cells
    faults: dict[int, str] = field(default_factory=dict)
    """Why some rows are no records, by index."""


class Sheet:
    def __init__(self, stream: IO[bytes], encoding: str, source: FilesSource, table: Table | None) -> None:
        self._open, self._source = partial(decoded, stream, encoding), source
        self._columns = table.columns if table else {}
        with self._open() as text:
            start = islice(iter(partial(read_line, text), ""), 2 * MAX_TITLE_LINES)
            lines = [line.removeprefix("\ufeff") for line in start]
        if not any(map(str.strip, lines)):
            raise BadData("It is empty, with not even a header.")
        wanted = headings(table) if table else {}
        self.header = find_header(lines, source.delimiter, wanted.values())
        self.places = place_columns(self.header.names, wanted, source.optional, _NO_HEADER)
        self.skipped_totals = False
        self._orders = cache(self._find_orders)

    def blocks(self) -> Iterator[Block]:
        with self._open() as text:
            found = blocks(text, self.header, tidy=self._source.tidy)
            cells = next(found, None)
            while cells:
                following = next(found, None)
                yield Block(cells, self._misshapen(cells)) if following else self._last(cells)
                cells = following

    def texts(self, cells: Cells, name: str) -> tuple[pa.Array, dict[int, str]]:
        """A column's cells in the spelling that its type reads, and why some have none, by index."""
        if name not in self.places:
            return pa.nulls(len(cells), pa.string()), {}
        column = self._columns[name]
        texts = self.tidied(cells.columns[self.places[name]], is_text=column.type.base == "text")
        if column.type.base in _NUMBERS:
            return plain_numbers(texts, self._source.decimal, partial(self._mark, column))
        if column.type.base in TIMES and column.format == "iso":
            return plain_dates(texts, self._source.date_order, partial(self._orders, name))
        for word, spellings in _YES_AND_NO.items() if column.type.base == "boolean" else ():
            texts = pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(spellings)), word, texts)
        return texts, {}

    def tidied(self, texts: pa.Array, *, is_text: bool) -> pa.Array:
        if self._source.tidy or not is_text:
            texts = pc.utf8_trim_whitespace(texts)
        if self._source.tidy and is_text:
            texts = _as_typed(texts)
        is_empty = pc.equal(pc.binary_length(texts), 0)
        return pc.if_else(is_empty, None, texts) if pc.any(is_empty).as_py() else texts

    def _misshapen(self, cells: Cells) -> dict[int, str]:
        named = sum(map(bool, self.header.names))
        return {
            index: f"the row has {len(row)} cells where the header names {named}"
            + (f"; a cell that holds {self.header.delimiter!r} needs quotes" if len(row) > named else "")
            for index, row in cells.misshapen.items()
        }

    def _last(self, cells: Cells) -> Block:
        """The file's last block. In a table with no key, a row of totals could pass for a record."""
        last, faults = len(cells) - 1, self._misshapen(cells)
        label = next((cell.strip() for cell in cells.row(last) if cell.strip()), "")
        if self._source.totals == "keep" or not _TOTALS.fullmatch(label):
            return Block(cells, faults)
        if self._source.totals is None:
            reason = f"the last row starts with '{label}', as totals do; set `source.totals` to skip or keep"
            return Block(cells, faults | {last: reason})
        self.skipped_totals = True
        faults.pop(last, None)
        return Block(Cells([column[:last] for column in cells.columns], cells.misshapen), faults)

    def _mark(self, column: Column) -> str | None:
        marks, has_comma = self._marks
        if len(marks) == 1:
            return next(iter(marks))
        # Programs that write decimal commas put something else between the cells. A count has no decimals.
        is_usual = self.header.delimiter == "," and not has_comma and column.type.base not in INTEGER_BITS
        return "point" if is_usual else None

    @cached_property
    def _marks(self) -> tuple[set[str], bool]:
        """The decimal marks that the file's numbers show, and whether any of them has a comma."""
        marks, has_comma = set(), False
        for texts in self._all([name for name in self.places if self._columns[name].type.base in _NUMBERS]):
            has_comma |= bool(pc.any(pc.match_substring(texts, ",")).as_py())
            marks |= marks_shown(texts)
        return marks, has_comma

    def _find_orders(self, name: str) -> set[str]:
        return set().union(*map(orders_shown, self._all([name])))

    def _all(self, names: list[str]) -> Iterator[pa.Array]:
        """Reads the whole file once more, since the value that settles a spelling may be its last."""
        with self._open() as text:
            for cells in blocks(text, self.header, tidy=self._source.tidy):
                yield from (self.tidied(cells.columns[self.places[name]], is_text=False) for name in names)


def _as_typed(texts: pa.Array) -> pa.Array:
    """With plain spaces, and with each accent joined to its letter, which a Mac may keep apart."""
    others = texts.filter(pc.invert(pc.string_is_ascii(texts)))
    if not pc.any(pc.match_substring_regex(others, r"[\p{M}\x{1160}-\x{11ff}\x{a0}]")).as_py():
        return texts
    joined = [text and unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts.to_pylist()]
    return pa.array(joined, pa.string())
