"""The rows below a CSV's header, in blocks of text cells.

Python's reader decides what a row is. Arrow takes a block whose quoting leaves nothing to decide, since it is
many times faster but lets a stray quote swallow rows. A property test holds the two to one result.
"""

import csv
import io
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from itertools import chain, islice
from typing import IO, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tidegate.errors import BadData
from tidegate.sources.files.escapes import Escaped, shown, shown_column
from tidegate.sources.files.header import SAMPLED_LINES, Header, dialect, is_value
from tidegate.sources.files.settings import FileFormat
from tidegate.sources.files.text import MAX_LINE, Text, decoded, read_block, read_line
from tidegate.transform.arrays import content

_MAX_LINES_IN_A_CELL = 1_000
_MARK_OF_A_JOINED_FILE = re.compile('^\ufeff(?=")', re.MULTILINE)
"""Before a quote, a byte order mark would keep the cell from being read as a quoted one."""
_NO_QUOTING = "If no cell is quoted, set `source.quote` to none."

csv.field_size_limit(MAX_LINE)


class Kind(IntEnum):
    """What a workbook's cell is. Only text has a spelling to settle."""

    TEXT = 0
    NUMBER = 1
    MOMENT = 2
    ERROR = 3
    UNSAVED = 4
    NO_DATE = 5


@dataclass(frozen=True)
class Cells:
    columns: list[pa.Array]
    """One for each of the header's cells. Only a misshapen row has nulls."""
    misshapen: dict[int, list[str]] = field(default_factory=dict)
    """The rows whose cells do not line up with the header's, by index."""
    gaps: frozenset[int] = frozenset()
    """The rows that follow a blank one, with the block's length if it ends in one."""
    kinds: np.ndarray | None = None
    """By row and column, for a workbook."""
    copies: np.ndarray | None = None
    """Likewise, whether a cell has its value from a merged cell that starts in a row above."""
    is_small_print: bool = False

    def __len__(self) -> int:
        return len(self.columns[0])

    def row(self, index: int) -> list[str]:
        return self.misshapen.get(index) or [column[index].as_py() for column in self.columns]

    def without(self, indexes: Collection[int]) -> "Cells":
        if not indexes:
            return self
        is_kept = np.ones(len(self), bool)
        is_kept[list(indexes)] = False
        places = np.cumsum(is_kept) - 1
        return replace(
            self,
            columns=[column.filter(is_kept) for column in self.columns],
            misshapen={int(places[at]): row for at, row in self.misshapen.items() if is_kept[at]},
            gaps=frozenset(int(places[at]) for at in self.gaps if at < len(self) and is_kept[at]),
            kinds=None if self.kinds is None else self.kinds[is_kept],
            copies=None if self.copies is None else self.copies[is_kept],
        )


class Rows(Protocol):
    """A CSV, or a workbook's sheet."""

    delimiter: str | None
    """That of `lines`, where it is known."""

    @property
    def lines(self) -> list[str]:
        """The first, among which the header is sought."""

    def blocks(self, header: Header) -> Generator[Cells, None, None]:
        """The rows below it that are not blank."""


class TextRows:
    def __init__(self, stream: IO[bytes], encoding: str, source: FileFormat) -> None:
        self._stream, self._encoding, self._source = stream, encoding, source
        self.delimiter = source.delimiter
        with self._open() as text:
            start = islice(iter(partial(read_line, text), ""), SAMPLED_LINES)
            self.lines = [line.removeprefix("\ufeff") for line in start]

    def blocks(self, header: Header) -> Generator[Cells, None, None]:
        with self._open() as text:
            for cells in _blocks(text, header, tidy=self._source.tidy):
                yield _unescaped(cells, escape) if (escape := self._source.escape) else cells

    @contextmanager
    def _open(self) -> Iterator[Text]:
        with decoded(self._stream, self._encoding) as text:
            yield Escaped(text, self._source) if self._source.escape else text


def _unescaped(cells: Cells, escape: str) -> Cells:
    misshapen = {at: list(map(shown, row)) for at, row in cells.misshapen.items()}
    return replace(cells, columns=[shown_column(one, escape) for one in cells.columns], misshapen=misshapen)


def _blocks(text: Text, header: Header, *, tidy: bool) -> Iterator[Cells]:
    lines = iter(partial(read_line, text), "")
    before = len(list(islice(lines, header.end)))
    while block := read_block(text):
        if header.quote != "none" and block.count('"') % 2:
            block += _to_closing_quote(lines)
        if "\ufeff" in block:
            block = _MARK_OF_A_JOINED_FILE.sub("", block if before else block.removeprefix("\ufeff"))
        if (cells := by_arrow(block, header)) is None:
            cells, length = by_python(block, lines, header, before, tidy=tidy)
        else:
            length = block.count("\n")
        if header.quote is None and length > len(cells) and '"' in block:
            _check_quotes(cells, header, block, before)
        before += length
        yield cells


def _to_closing_quote(lines: Iterator[str]) -> str:
    taken = []
    for line in islice(lines, _MAX_LINES_IN_A_CELL):
        taken.append(line)
        if line.count('"') % 2:
            break
    return "".join(taken)


def _check_quotes(cells: Cells, header: Header, block: str, before: int) -> None:
    """One cell that starts with a quote and a later one that ends with one make a single, valid cell."""
    suspects, prose = set(cells.misshapen), f"{header.delimiter} "
    for column in cells.columns if len(header.names) > 1 else ():
        if b"\n" in content(column):
            is_wide = pc.greater_equal(pc.count_substring(column, header.delimiter), len(header.names) - 1)
            is_suspect = pc.and_(is_wide, pc.match_substring(column, "\n"))
            if header.delimiter in ",;" and not header.is_spaced:
                is_suspect = pc.and_not(is_suspect, pc.match_substring(column, prose))
            suspects.update(pc.indices_nonzero(is_suspect).to_pylist())
    for row in map(cells.row, sorted(suspects)):
        if _is_many_rows(row, header):
            cell = next(cell for cell in row if "\n" in cell)
            line = before + block.count("\n", 0, block.find(cell.replace('"', '""'))) + 1
            raise BadData(
                f"Line {line:,} has a quote that closes only on line {line + cell.count(chr(10)):,}, and"
                f" those lines look like rows. {_NO_QUOTING} If they are one cell, set it to double."
            )


def _is_many_rows(row: list[str], header: Header) -> bool:
    mark = header.delimiter
    text = mark.join(cell if "\n" in cell else cell.replace(mark, "") for cell in row)
    lines = [line.split(mark) for line in text.split("\n") if line]
    fitting = [line for line in lines if len(line) == len(header.names)]
    if len(fitting) < 2 or 3 * len(fitting) < 2 * len(lines) or lines[0] is not fitting[0]:
        return False
    values = [sum(map(is_value, column)) for column in zip(*fitting, strict=True)]
    return mark == "\t" or not any(values) or 2 * max(values) > len(fitting)


def by_arrow(block: str, header: Header) -> Cells | None:
    data = block.encode()
    is_unclear = header.quote != "none" and not _has_plain_quotes(data, header.delimiter)
    if is_unclear or block.startswith("\ufeff"):
        return None
    names = list(map(str, range(len(header.names))))
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                quote_char=header.quote != "none" and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        columns = [column.combine_chunks() for column in table.columns]
        if not any(is_filled(column).any() for column in columns[header.named :]):
            return less_blank_rows(Cells(columns), header)
    return None


def _has_plain_quotes(data: bytes, delimiter: str) -> bool:
    """Whether each quote starts a cell, ends one, or is written twice inside one."""
    characters = np.frombuffer(b"".join([b"\n", data, b"\n"]), np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    outside = np.concatenate([characters[quotes[::2] - 1], characters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{delimiter}\n"'.encode())).all())


def less_blank_rows(cells: Cells, header: Header) -> Cells:
    is_blank = np.ones(len(cells), bool)
    for column in cells.columns[: header.named]:
        if is_blank.any():
            is_blank &= ~is_filled(column)
    blanks = np.flatnonzero(is_blank)
    return replace(cells.without(blanks.tolist()), gaps=frozenset((blanks - np.arange(len(blanks))).tolist()))


def by_python(
    block: str, more: Iterator[str], header: Header, before: int, *, tidy: bool
) -> tuple[Cells, int]:
    """The block's rows, the last of which may reach into `more`, and how many lines they took."""
    own = io.StringIO(block).readlines()
    options = dialect(header.delimiter, header.quote)
    reader = csv.reader(chain(own, more), skipinitialspace=tidy, strict=True, **options)
    width, named = len(header.names), header.named
    rows: list[list[str] | list[None]] = []
    misshapen, gaps = {}, set()
    while (start := reader.line_num) < len(own):
        try:
            row = next(reader)
        except csv.Error as error:
            raise BadData(
                f"Line {before + start + 1:,} has a quote that does not close where its cell ends"
                f' ({error}). A quote inside a quoted cell is written twice: "5"" disk".'
                f" If it has a backslash before it, set `source.escape` to '\\'. {_NO_QUOTING}"
            ) from None
        is_cut_off = reader.line_num == len(own) and not block.endswith("\n") and not header.has_short_rows
        least = named if is_cut_off else header.least or named
        if not "".join(row).strip():
            gaps.add(len(rows))
        elif least <= len(row) <= width and not "".join(row[named:]).strip():
            rows.append(row + [""] * (width - len(row)))
        else:
            misshapen[len(rows)] = row
            rows.append([None] * width)
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Cells(
        [pa.array(column, pa.string()) for column in columns], misshapen, frozenset(gaps)
    ), reader.line_num


def is_filled(column: pa.Array) -> np.ndarray:
    return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
