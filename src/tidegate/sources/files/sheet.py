"""A CSV file or a workbook's sheet, as the texts that a table's columns take from it."""

import unicodedata
from bisect import bisect
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.columns import INTEGER_BITS, TIMES
from tidegate.config.table import Table
from tidegate.errors import BadData
from tidegate.sources.files import escapes, header, small_print
from tidegate.sources.files.cells import Cells, Kind, Rows, TextRows
from tidegate.sources.files.dates import orders_shown, plain_dates
from tidegate.sources.files.numbers import (
    bare_marks,
    cut_by_a_workbook,
    has_lost_digits,
    have_a_decimal_point,
    less_money,
    marks_shown,
    plain_numbers,
    rounded,
)
from tidegate.sources.files.readings import Readings
from tidegate.sources.files.repeats import Repeats
from tidegate.sources.files.settings import FileFormat
from tidegate.sources.files.totals import Total, find_totals, may_have_totals
from tidegate.transform.arrays import cast_if_plain, texts_with_nulls

_NUMBERS = (*INTEGER_BITS, "numeric", "double precision")
_YES_AND_NO = {"true": ["t", "y", "yes"], "false": ["f", "n", "no"]}
_NO_HEADER = (
    " If it has them, set `source.delimiter` or `source.encoding`."
    " If it has no header, set `source.header` to false."
)
_SMALL_PRINT = "the row looks like small print below the records; set `source.totals` to skip or keep"
_PERHAPS_SMALL_PRINT = (
    "the row may be a record, or small print; set it apart with an empty row, or fill it in"
)
MERGED = "is merged with the row above, and might count twice; say once or repeat in `source.merged`"
# A dash is left out, since accounts write it for zero, and so is #N/A, which is a formula that failed.
_MARKERS = ("\\N", "NA", "N/A", "n.a.", "NULL", "(null)", "<null>", "None", "<NA>", "NaT")
_NULL_MARKERS = pa.array({case(word) for word in _MARKERS for case in (str, str.lower, str.upper, str.title)})
CELL_FAULTS = {
    Kind.ERROR: "is an error in the workbook; correct the cell, or list it in the column's `null_if`",
    Kind.UNSAVED: "is a formula that was never calculated; open the workbook and save it",
    Kind.NO_DATE: "is formatted as a date or time, and is below zero; write it as text",
}


@dataclass(frozen=True)
class Block:
    cells: Cells
    faults: dict[int, str] = field(default_factory=dict)
    """Why some rows are no records, by index."""


class Sheet:
    def __init__(
        self, rows: Rows, source: FileFormat, table: Table | None, from_path: Mapping[str, str | None]
    ) -> None:
        """`from_path` has the values of the columns that the file itself need not have."""
        self._rows, self._source, lines = rows, source, rows.lines
        self._columns = table.columns if table else {}
        if not any(map(str.strip, lines)):
            raise header.MissingColumns("It is empty, with not even a header.", 0)
        wanted = header.headings(table) if table else {}
        self.constants = {name: from_path[one] for name, one in wanted.items() if one in from_path}
        spelling = source.model_copy(update={"delimiter": rows.delimiter})
        former = [str(path[0]) for path in table.former_paths.values()] if table else []
        found = header.find_header(lines, spelling, [*wanted.values(), *former])
        found = replace(found, names=list(map(escapes.shown, found.names)))
        wanted = header.headings(header.by_header(table, found.names)) if table else {}
        self.places = self._place(found.names, wanted)
        self._check_masks()
        least = _least_cells(self.places, source.optional) if table else header.shortest_rows(lines, found)
        self.header = replace(found, least=least, has_short_rows=header.has_short_rows(lines, found))
        self.first_rows = header.rows_below(lines, self.header)
        self.has_small_print = False
        self.currencies: dict[str, set[str]] = {}
        """By column. They are sought once an amount has one."""
        self._of_text = {at for name, at in self.places.items() if self._columns[name].type.base == "text"}
        is_all_text = bool(table) and all(self._columns[name].type.base == "text" for name in self.places)
        self._repeats = Repeats(
            self.header, header.read_title(lines, self.header, source.title_lines), is_all_text
        )
        self._ids = {at for at, name in enumerate(self.header.names) if header.names_an_id(name)}
        self._ids |= {at for name, at in self.places.items() if header.names_an_id(name)}
        self._keys = {at for name, at in self.places.items() if table and name in table.key}
        self.totals: dict[int, Total] | None = None
        """By their place among the rows. They are sought once a row looks like one."""
        self._readings = Readings(self._cells)
        self._orders, self._has_lost_digits = cache(self._find_orders), cache(self._find_lost_digits)

    def _place(self, names: list[str], wanted: dict[str, str]) -> dict[str, int]:
        optional, own = [*self._source.optional, *self.constants], wanted.keys() - self.constants
        if self._source.header or not own or any(wanted[name] in names for name in own):
            hint = _NO_HEADER * isinstance(self._rows, TextRows)
            return header.place_columns(names, wanted, optional, hint)
        places = dict(zip((name for name in wanted if name in own), range(len(names)), strict=False))
        if len(names) > len(own) or own - places.keys() - {*optional}:
            raise header.MissingColumns(
                f"Its rows have {len(names)} cells, and the table has {len(own)} columns."
                ' Give each column its place, as in `from: "[0]"`.',
                0,
            )
        return places

    def _check_masks(self) -> None:
        """A cell goes by its heading in any spelling and by its place, so only a file shows who reads it."""
        masked = {at: name for name, at in self.places.items() if self._columns[name].mask}
        for name, at in self.places.items():
            if at in masked and not self._columns[name].mask:
                raise BadData(f"The column '{name}' would show what '{masked[at]}' masks. Mask it too.")

    def blocks(self) -> Iterator[Block]:
        start = 0
        for cells in self._readings.main():
            if cells.is_small_print:
                self.has_small_print |= not small_print.may_be_a_record(cells, self._of_text)
                if self._source.totals != "skip":
                    yield Block(cells, {0: _SMALL_PRINT})
                elif not self.has_small_print:
                    yield Block(cells, {0: _PERHAPS_SMALL_PRINT})
                continue
            if self.totals is None and self._source.totals != "keep" and may_have_totals(cells):
                self.totals = find_totals(self._readings.again(), self._ids | self._keys)
            found = self.totals or {}
            totals = {at - start: one for at, one in found.items() if start <= at < start + len(cells)}
            start += len(cells)
            faults = self._misshapen(cells) | self._repeats.faults(cells)
            if len((block := self._less_totals(cells, faults, totals)).cells):
                yield block

    def typed(self, cells: Cells, name: str) -> pa.Array | None:
        """A column in its type, if no cell needs `texts`. A property test holds the two to one result."""
        column, at = self._columns[name], self.places.get(name)
        if at is None or column.type.base == "text" or cells.kinds is not None or cells.copies is not None:
            return None
        texts = texts_with_nulls(column, _null_if_empty(cells.columns[at]))
        if (array := cast_if_plain(column, texts)) is None or column.type.base not in _NUMBERS:
            return array
        is_settled = have_a_decimal_point(texts, self._source.decimal, partial(self._mark, name))
        return array if is_settled and not self._rounded(texts, name) else None

    def texts(self, cells: Cells, name: str) -> tuple[pa.Array, dict[int, str]]:
        """A column's cells in the spelling that its type reads, and why some have none, by index."""
        if name not in self.places:
            return pa.repeat(pa.scalar(self.constants.get(name), pa.string()), len(cells)), {}
        texts, refused = self._spelled(cells, name)
        at, choice = self.places[name], self._source.merged.get(name)
        if cells.copies is None or choice == "repeat":
            return texts, refused
        is_copy = cells.copies[:, at]
        if choice == "once":
            return pc.if_else(is_copy, None, texts), {
                row: why for row, why in refused.items() if not is_copy[row]
            }
        if self._columns[name].type.base in _NUMBERS and at not in self._ids | self._keys:
            amounts = np.flatnonzero(is_copy & np.asarray(texts.is_valid())).tolist()
            refused = dict.fromkeys(amounts, MERGED) | refused
        return texts, refused

    def _spelled(self, cells: Cells, name: str) -> tuple[pa.Array, dict[int, str]]:
        texts, at = self._cleaned(cells, name), self.places[name]
        if cells.kinds is None or not (kinds := cells.kinds[:, at]).any():
            return self._respelled(texts, name)
        written, refused = self._respelled(pc.if_else(kinds == Kind.TEXT, texts, None), name)
        base, numbers = self._columns[name].type.base, pc.if_else(kinds == Kind.NUMBER, texts, None)
        if base in TIMES:
            refused |= self._respelled(numbers, name)[1]
        elif self._source.rounded == "reject" and base != "double precision":
            refused |= cut_by_a_workbook(numbers, is_id=at in self._ids | self._keys)
        for index in np.flatnonzero(kinds >= Kind.ERROR).tolist():
            refused |= {index: CELL_FAULTS[kinds[index]]} if texts[index].is_valid else {}
        return pc.if_else(kinds == Kind.TEXT, written, pc.if_else(kinds < Kind.ERROR, texts, None)), refused

    def _cleaned(self, cells: Cells, name: str) -> pa.Array:
        column = self._columns[name]
        texts = texts_with_nulls(column, cells.columns[self.places[name]])  # `null_if` may have its spaces
        texts = self.tidied(texts, is_text=column.type.base == "text")
        if column.type.base not in ("text", "bytea"):
            texts = without_markers(texts)
        return texts_with_nulls(column, texts)

    def _respelled(self, texts: pa.Array, name: str) -> tuple[pa.Array, dict[int, str]]:
        column = self._columns[name]
        if column.type.base == "text":
            return texts, self._rounded(texts, name)
        if column.type.base in _NUMBERS:
            mark, currencies = partial(self._mark, name), partial(self._currencies, name)
            plain, refused = plain_numbers(texts, self._source.decimal, mark, currencies)
            return plain, refused | self._rounded(plain, name)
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
        return _null_if_empty(texts)

    def _misshapen(self, cells: Cells) -> dict[int, str]:
        named = sum(map(bool, self.header.names))
        return {
            index: f"the row has {len(row)} cells where the header names {named}"
            + (f"; a cell that holds {self.header.delimiter!r} needs quotes" if len(row) > named else "")
            + (
                "; if the sender leaves out empty cells at the end, list their columns in `source.optional`"
                if 1 < len(row) < named
                else ""
            )
            for index, row in cells.misshapen.items()
        }

    def _less_totals(self, cells: Cells, faults: dict[int, str], totals: dict[int, Total]) -> Block:
        is_skipping = self._source.totals == "skip"
        skipped = sorted(at for at, one in totals.items() if is_skipping and one.is_sure)
        faults = faults | {at: one.reason(is_skipping=is_skipping) for at, one in totals.items()}
        kept = faults.keys() - skipped
        return Block(cells.without(skipped), {at - bisect(skipped, at): faults[at] for at in kept})

    def _rounded(self, texts: pa.Array, name: str) -> dict[int, str]:
        base = self._columns[name].type.base
        if self._source.rounded == "keep" or base == "double precision":
            return {}
        is_id = self.places[name] in self._ids | self._keys
        is_cut = partial(self._has_lost_digits, name)
        return rounded(texts, is_cut, is_id=is_id, is_whole=base in INTEGER_BITS)

    def _mark(self, name: str) -> str | None:
        """Columns come from different programs, so another's mark can only back up this one's own signs."""
        shown, has_comma, has_money = self._marks
        if shown[name]:
            return next(iter(shown[name])) if len(shown[name]) == 1 else None
        kind, others = self._columns[name].type, set().union(*shown.values())
        is_whole = kind.base in INTEGER_BITS
        has_thousands = others == {"point" if has_comma[name] else "comma"}
        if has_thousands and (is_whole or (kind.precision and kind.scale < 3)):
            return others.pop()
        # Programs that write decimal commas put something else between the cells.
        is_usual = not has_comma[name] and (others == {"point"} or not any(has_comma.values()))
        is_usual = is_usual and self.header.delimiter == "," and not is_whole
        # Money seldom has three decimals.
        return "point" if is_usual and not has_money[name] else None

    @cached_property
    def _marks(self) -> tuple[dict[str, set[str]], dict[str, bool], dict[str, bool]]:
        """The decimal marks that each column of numbers shows, and whether it has a comma and a currency."""
        names = [name for name in self.places if self._columns[name].type.base in _NUMBERS]
        shown: dict[str, set[str]] = {name: set() for name in names}
        has_comma, has_money = dict.fromkeys(names, False), dict.fromkeys(names, False)
        for name, texts in zip(cycle(names), self._all(names)):
            if (marks := bare_marks(texts)) is not None:
                shown[name] |= marks
                continue
            has_comma[name] |= bool(pc.any(pc.match_substring(texts, ",")).as_py())
            has_money[name] |= less_money(texts)[1] is not None
            shown[name] |= marks_shown(texts)
        return shown, has_comma, has_money

    def _currencies(self, wanted: str) -> set[str]:
        if not self.currencies:
            names = [name for name in self.places if self._columns[name].type.base in _NUMBERS]
            self.currencies = {name: set() for name in names}
            for name, texts in zip(cycle(names), self._all(names)):
                if (money := less_money(texts)[1]) is not None:
                    self.currencies[name].update(money.drop_null().unique().to_pylist())
        return self.currencies[wanted]

    def _find_orders(self, name: str) -> set[str]:
        return set().union(*map(orders_shown, self._all([name])))

    def _find_lost_digits(self, name: str) -> bool:
        with closing(self._all([name])) as column:
            return has_lost_digits(column)

    def _all(self, names: list[str]) -> Generator[pa.Array, None, None]:
        """Reads the whole file once more, since the value that settles a spelling may be its last."""
        with closing(self._readings.again()) as found:
            for cells in found:
                for name in names:
                    texts, kinds = self._cleaned(cells, name), cells.kinds
                    yield texts if kinds is None else texts.filter(kinds[:, self.places[name]] == Kind.TEXT)

    def _cells(self) -> Generator[Cells, None, None]:
        with closing(self._rows.blocks(self.header)) as blocks:
            is_kept = self._source.totals == "keep"
            found = blocks if is_kept else small_print.marked(blocks, self.first_rows, self._of_text)
            yield from filter(None, map(self._repeats.removed, filter(None, found)))


def without_markers(texts: pa.Array) -> pa.Array:
    """With null for each word that, where no text is expected, can only mean that the value is missing."""
    is_marker = pc.is_in(texts, _NULL_MARKERS)
    return pc.if_else(is_marker, None, texts) if pc.any(is_marker).as_py() else texts


def _null_if_empty(texts: pa.Array) -> pa.Array:
    is_filled = pc.binary_length(texts).cast(pa.bool_())
    return pc.if_else(is_filled, texts, None) if is_filled.false_count else texts


def _least_cells(places: dict[str, int], optional: Collection[str]) -> int | None:
    """A row may end before an optional column, if no other column comes after that."""
    last = max((at for name, at in places.items() if name not in optional), default=0)
    return min((at for at in places.values() if at > last), default=None)


def _as_typed(texts: pa.Array) -> pa.Array:
    """With plain spaces, and with each accent joined to its letter, which a Mac may keep apart."""
    others = texts.filter(pc.invert(pc.string_is_ascii(texts)))
    if not pc.any(pc.match_substring_regex(others, r"[\p{M}\x{1160}-\x{11ff}\x{a0}]")).as_py():
        return texts
    joined = [text and unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts.to_pylist()]
    return pa.array(joined, pa.string())
