"""The rows below a CSV's header, in blocks of text cells.

Python's reader decides what a row is. Arrow takes a block whose quoting leaves nothing to decide, since it is
many times faster but lets a stray quote swallow rows. A property test holds the two to one result.
"""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tidegate.errors import BadData
from tidegate.files.header import Header
from tidegate.files.text import MAX_LINE, read_block, read_line

_MAX_LINES_IN_A_CELL = 1_000

csv.field_size_limit(MAX_LINE)


@dataclass(frozen=True)
class Cells:
    columns: list[pa.Array]
    """One for each of the header's cells. Only a misshapen row has nulls."""
    misshapen: dict[int, list[str]] = field(default_factory=dict)
    """The rows whose cells do not line up with the header's, by index."""

    def __len__(self) -> int:
        return len(self.columns[0])

    def row(self, index: int) -> list[str]:
        return self.misshapen.get(index) or [column[index].as_py() for column in self.columns]


def blocks(text: IO[str], header: Header, *, tidy: bool) -> Iterator[Cells]:
    """No block is empty, and no row is blank."""
    lines = iter(partial(read_line, text), "")
    before = len(list(islice(lines, header.end)))
    while block := read_block(text):
        if block.count('"') % 2:
            block += _to_closing_quote(lines)
        if (cells := by_arrow(block, header)) is None:
            cells, length = by_python(block, lines, header, before, tidy=tidy)
        else:
            length = block.count("\n")
        before += length
        if len(cells):
            yield cells


def _to_closing_quote(lines: Iterator[str]) -> str:
    taken = []
    for line in islice(lines, _MAX_LINES_IN_A_CELL):
        taken.append(line)
        if line.count('"') % 2:
            break
    return "".join(taken)


def by_arrow(block: str, header: Header) -> Cells | None:
    content, mark = block.encode(), f"\\x{ord(header.delimiter):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
    if block.startswith("\ufeff") or (
        '"' in block
        and not pc.match_substring_regex(pa.scalar(content), rf"^(?:{cell}[{mark}\n])*{cell}$").as_py()
    ):
        return None
    names = list(map(str, range(len(header.names))))
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        columns = [column.combine_chunks() for column in table.columns]
        is_blank = np.ones(len(table), bool)
        for column in columns:
            if is_blank.any():
                is_blank &= ~_is_filled(column)
        if not any(_is_filled(column).any() for column in columns[_named(header) :]):
            return Cells([column.filter(~is_blank) for column in columns] if is_blank.any() else columns)
    return None


def by_python(
    block: str, more: Iterator[str], header: Header, before: int, *, tidy: bool
) -> tuple[Cells, int]:
    """The block's rows, the last of which may reach into `more`, and how many lines they took."""
    own = io.StringIO(block).readlines()
    reader = csv.reader(chain(own, more), delimiter=header.delimiter, skipinitialspace=tidy, strict=True)
    width, named = len(header.names), _named(header)
    rows: list[list[str] | list[None]] = []
    misshapen = {}
    while (start := reader.line_num) < len(own):
        try:
            row = next(reader)
        except csv.Error as error:
            raise BadData(
                f"Line {before + start + 1:,} has a quote that does not close where its cell ends"
                f' ({error}). A quote inside a quoted cell is written twice: "5"" disk".'
            ) from None
        if not "".join(row).strip():
            continue
        if named <= len(row) <= width and not "".join(row[named:]).strip():
            rows.append(row + [""] * (width - len(row)))
        else:
            misshapen[len(rows)] = row
            rows.append([None] * width)
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Cells([pa.array(column, pa.string()) for column in columns], misshapen), reader.line_num


def _named(header: Header) -> int:
    """The header's width, less the empty cells that a delimiter at the end of each line leaves."""
    return max((at + 1 for at, name in enumerate(header.names) if name), default=0)


def _is_filled(column: pa.Array) -> np.ndarray:
    return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
