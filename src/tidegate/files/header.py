"""Finds a CSV's header, below whatever title it has, and which of its names each column means."""

import csv
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tidegate.errors import BadData
from tidegate.spec.base import suggest
from tidegate.spec.columns import Column
from tidegate.spec.table import Table

MAX_TITLE_LINES = 100

_DELIMITERS = "\t;,|"
_SNIFFED = 1_000


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One for each cell, so empty for a cell that has none."""
    delimiter: str
    start: int
    end: int
    """The lines before it, and those up to its end."""


def fold(name: str) -> str:
    """What is left of a name however it is typed: `Order ID`, `order_id` and `orderId` are one."""
    return re.sub(r"[\s_.\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def heading(column: Column) -> str:
    """The name that a column has in a header, where a dot is only a dot."""
    return str(column.path[0]) if len(column.path) == 1 else str(column.path)


def find_header(lines: list[str], delimiter: str | None, wanted: Collection[str]) -> Header:
    """The first line with the most wanted names. With none wanted: the first row of words that is wide."""
    folded, candidates = set(map(fold, wanted)), []
    for start in range(min(len(lines), MAX_TITLE_LINES + 1)):
        candidates.append(candidate := _read(lines, start, delimiter or _sniff(lines[start])))
        if folded and folded <= set(map(fold, candidate.names)):
            break
    if folded:
        return max(candidates, key=lambda one: (len(folded & set(map(fold, one.names))), any(one.names)))
    widest = max(map(_filled, candidates))
    wide = [one for one in candidates if _filled(one) > widest * 2 / 3] or candidates
    return wide[0]


def _filled(header: Header) -> int:
    return sum(any(map(str.isalpha, name)) for name in header.names)


def _sniff(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)  # a name may hold a comma, but hardly a tab
    with suppress(csv.Error):
        return sniffer.sniff(line[:_SNIFFED], _DELIMITERS).delimiter
    return ","


def _read(lines: list[str], start: int, delimiter: str) -> Header:
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    names = [" ".join(name.split()) for name in next(rows)]
    return Header(names, delimiter, start, start + rows.line_num)


def place_columns(
    names: Sequence[str], wanted: dict[str, str], optional: Collection[str], hint: str = ""
) -> dict[str, int]:
    """Where each column's heading stands among a file's names. An optional one that is absent is left out."""
    places, folded, exact = {}, list(map(fold, names)), set(wanted.values())
    for column, sought in wanted.items():
        found = [at for at, name in enumerate(names) if name == sought] or [
            at for at, name in enumerate(folded) if name == fold(sought) and names[at] not in exact
        ]
        if len(found) > 1:
            raise BadData(f"Its columns {found[0] + 1} and {found[1] + 1} are both '{sought}'. Rename one.")
        if found:
            places[column] = found[0]
    missing = [column for column in wanted if column not in places and (column not in optional or not places)]
    if missing:
        raise BadData(_lack(names, wanted, missing, places) + hint * (not places))
    return places


def headings(table: Table) -> dict[str, str]:
    return {name: heading(column) for name, column in table.columns.items()}


def _lack(names: Sequence[str], wanted: dict[str, str], missing: list[str], places: dict[str, int]) -> str:
    spare = [name[:60] for at, name in enumerate(names) if name and at not in places.values()]
    nearest = suggest(wanted[missing[0]], spare)
    others = f" It has {', '.join(map(repr, spare[:10]))}." if spare else ""
    return (
        f"It has no column {', '.join(repr(wanted[column]) for column in missing[:10])}."
        f"{f' {nearest}' if nearest.startswith('Did') else others}"
        " Mend the file, give the column a `from`, or list it in `source.optional`."
    )
