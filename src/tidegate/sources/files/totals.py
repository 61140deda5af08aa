"""Rows of totals and subtotals, which would pass for records and count everything twice.

A word such as Total only makes a row a suspect, since firms and products have such names. Its numbers, its
empty cells and its place decide.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.sources.files.cells import Cells
from tidegate.sources.files.header import kind
from tidegate.sources.files.numbers import as_floats, less_money
from tidegate.transform.arrays import content

_ONLY_TOTALS = (
    r"(?:(?:grand|sub|sous)[ -]?tota(?:ls?|le|al|ux)|eindtotaal|(?:zwischen|gesamt|end)summe"
    r"|(?:gesamt|teil)ergebnis|total g[ée]n[ée]ral|totale (?:generale|complessivo|parziale))"
)
_ELSEWHERE = "razem|celkem|toplam|yhteensä|Итого|ИТОГО|合計|総計|總計|小計|合计|总计|小计|합계"
_WORD = rf"(?:{_ONLY_TOTALS}|tota(?:l[set]?|al|ux)|sum|summ(?:a|en?)|(?:ins)?gesamt|{_ELSEWHERE})"
_ANY_WORD = f"(?i)tota|sum|gesamt|ergebnis|{_ELSEWHERE}"
_WHOLE_WORD = f"(?i)(?:^|[^a-z])(?:{_WORD}|ergebnis)(?:$|[^a-z])"
"""Each label has one, and Summers or Consumer has none."""
_EDGE = r"[\s*=_\-\x{a0}]*"
_LOOKED_BACK, _AT_ONCE, _SAMPLED = 50, 256, 100


class _Label(IntEnum):
    NONE = 1
    """A row of numbers whose first cell is empty."""
    NAME = 2
    """Total Energies"""
    PHRASE = 3
    """Total sales"""
    BARE = 4
    """Total"""
    STRONG = 5
    """Subtotal, or Total: Account"""


_LABELS = {
    _Label.NAME: rf"(?i)^{_EDGE}(?:{_WORD}[^\pL\pN].*|.*[^\pL\pN](?:{_WORD}|ergebnis)[\s:*)]*|{_WORD})$",
    _Label.BARE: rf"(?i)^{_EDGE}{_WORD}{_EDGE}:?{_EDGE}$",
    _Label.STRONG: rf"(?i)^{_EDGE}(?:{_ONLY_TOTALS}(?:$|\PL)|{_WORD}(?:\s*:\s*\S| (?:for|für|pour|voor) ))",
}


@dataclass(frozen=True)
class Total:
    is_sure: bool
    """Whether `totals: skip` may pass it over."""
    is_proved: bool = False
    """Whether its numbers leave no other reading."""

    def reason(self, *, is_skipping: bool) -> str:
        if is_skipping:
            return "the row may be totals or a record; remove it, or set `source.totals` to keep"
        return "the row looks like totals; set `source.totals` to skip or keep"


@dataclass(frozen=True)
class _Suspects:
    """Each array has an entry for each suspect, and those of numbers an entry for each column in that."""

    places: np.ndarray
    labels: np.ndarray
    leads: np.ndarray
    """Whether the label is in the row's first filled cell."""
    is_misshapen: np.ndarray
    has_gap: np.ndarray
    """Whether it lacks a cell that all other rows have."""
    has_id: np.ndarray
    numbers: np.ndarray
    """By row, decimal mark and column."""
    above: np.ndarray
    """The sums of all rows above it."""
    sums: np.ndarray
    rows: int


def may_have_totals(cells: Cells) -> bool:
    return bool(_labels(cells)[0].any())


def find_totals(blocks: Iterable[Cells], ids: Collection[int]) -> dict[int, Total]:
    """By their place among all rows. `ids` are the columns that are never summed."""
    one = _suspects(blocks, ids)
    is_named, is_strong = one.labels >= _Label.BARE, one.labels == _Label.STRONG
    is_at_end = one.places + np.arange(len(one.places), 0, -1) == one.rows
    is_called_so = one.leads & ((is_strong & is_at_end) | (is_named & (one.places == one.rows - 1)))
    is_called_so |= is_named & one.is_misshapen
    is_odd = (is_strong & one.leads) | (is_named & one.has_gap & ~one.has_id)

    adds_up, repeats = _sums_of_rows_above(one, is_odd | is_called_so, np.ones_like(is_named))
    if (repeats & ~is_named).any():  # the file may add up better with those as records
        other = _sums_of_rows_above(one, is_odd | is_called_so, is_named)
        adds_up, repeats = other if other[0].sum() > adds_up.sum() else (adds_up, repeats)
    adds_up |= _sums_of_rows_below(one)
    is_round, is_unlabelled = ~_is_telling(one.numbers).any(axis=(1, 2)), one.labels == _Label.NONE
    if 2 * adds_up[is_unlabelled].sum() < is_unlabelled.sum():  # records may leave the first cell empty
        adds_up &= ~(is_unlabelled & is_round)
    # A later total that adds up has shown what the rows above it are.
    is_settled = np.logical_or.accumulate(adds_up[::-1])[::-1]
    is_pattern = len(np.unique(np.nan_to_num(one.numbers[adds_up | repeats]), axis=0)) > 1
    may_be_a_name = (one.labels == _Label.NAME) | (one.has_id & ~is_strong)
    is_by_chance = is_round & ((may_be_a_name & ~one.has_gap) | (is_unlabelled & ~is_at_end))
    is_proved = adds_up & (~is_by_chance | is_pattern | (adds_up.sum() > 1))
    is_sure = is_proved | is_called_so | (repeats & (is_strong | is_settled | is_pattern))

    is_last = is_at_end & one.leads & (is_named | (one.has_gap & (one.labels > _Label.NONE)))
    is_open = is_odd | (repeats & is_named) | (is_last & ~is_settled)
    is_open |= adds_up & (is_at_end | (one.places == 0))
    return {
        int(one.places[at]): Total(bool(is_sure[at]), bool(is_proved[at]))
        for at in np.flatnonzero(is_sure | is_open)
    }


def _sums_of_rows_above(
    one: _Suspects, is_no_record: np.ndarray, may_repeat: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which hold the sum of the records since an earlier total or the top, and which only repeat one row."""
    adds_up, repeats_a_row = np.zeros((2, len(one.places)), bool)
    starts, left_out = [(np.zeros_like(one.sums), 0)], np.zeros_like(one.sums)
    at = totals = 0
    while at < len(one.places):
        part = np.arange(at, min(at + _AT_ONCE, len(one.places)))
        if (known := np.flatnonzero(is_no_record[part])).size:
            part = part[: known[0] + 1]
        above, records = one.above[part] - left_out, one.places[part] - totals
        sums, counts = (np.array(each)[:, None] for each in zip(*starts, strict=True))
        is_sum, is_same = _match(one, part, above - sums, records - counts)
        is_same &= may_repeat[part]
        hits = np.flatnonzero((is_sum | is_same).any(axis=0) | is_no_record[part])
        if not hits.size:
            at += len(part)
            continue
        at += (hit := hits[0])
        adds_up[at], repeats_a_row[at] = is_sum[:, hit].any(), is_same[:, hit].any()
        if adds_up[at]:  # the subtotals within it are done with
            del starts[np.flatnonzero(is_sum[:, hit])[-1] + 1 :]
        starts = [starts[0], *starts[1:][-_LOOKED_BACK:], (above[hit], records[hit])]
        left_out = left_out + np.nan_to_num(one.numbers[at])
        at, totals = at + 1, totals + 1
    return adds_up, repeats_a_row


def _sums_of_rows_below(one: _Suspects) -> np.ndarray:
    """Which hold the sum of all other rows, or head their rows where each of the suspects does."""
    every, numbers = np.arange(len(one.places)), np.nan_to_num(one.numbers)
    is_grand = np.zeros(len(every), bool)
    for sums, count in ((one.sums - numbers.sum(axis=0), len(every)), (one.sums - numbers, 1)):
        is_grand |= _match(one, every, sums, np.array(one.rows - count))[0]
    below = np.diff(one.above, axis=0, append=one.sums[None]) - numbers
    heads, is_same = _match(one, every, below, np.diff(one.places, append=one.rows) - 1)
    is_headed = one.places[0] == 0 and heads.any() and (heads | is_same | is_grand).all()
    return np.asarray((is_grand & (one.places == every)) | is_headed)


def _match(
    one: _Suspects, part: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether these suspects hold these sums of so many rows, and whether they do but that shows little."""
    numbers, labels, has_gap = one.numbers[part], one.labels[part], one.has_gap[part]
    size = np.abs(numbers)
    # A report sums its amounts before it rounds them to cents.
    slack = np.minimum(0.005 * (counts[..., None, None] + 1), size / 1_000) + size / 10**9 + 1e-6
    is_equal = np.abs(numbers - sums) <= slack
    is_each = ((is_equal | np.isnan(numbers)).all(axis=-1) & is_equal.any(axis=-1)).any(axis=-1)
    is_any, is_telling = ((is_equal & each).any(axis=(-1, -2)) for each in (size > 0, _is_telling(numbers)))
    is_named, is_labelled = labels >= _Label.BARE, labels > _Label.NONE
    # Some columns hold averages, so one sum is enough where anything else points to totals.
    fits = is_each | (is_any & is_labelled & (is_named | has_gap | (is_telling & (counts > 1))))
    fits &= (counts > 0) & (is_named | (has_gap & is_labelled) | ~one.has_id[part])
    is_sum = fits & is_any & ((counts > 1) | (has_gap & is_named))
    return is_sum, fits & is_each & ~is_sum & is_labelled


def _is_telling(numbers: np.ndarray) -> np.ndarray:
    """Whether each has more than two significant digits. Rounder numbers add up by chance."""
    size = np.abs(np.nan_to_num(numbers)) + 1e-100
    leading = size / 10 ** (np.floor(np.log10(size)) - 1)
    return np.asarray(np.abs(leading - np.round(leading)) > 1e-9)


def _suspects(blocks: Iterable[Cells], ids: Collection[int]) -> _Suspects:
    first = next(blocks := iter(blocks))
    summed = [at for at, column in enumerate(first.columns) if at not in ids and _has_numbers(column)]
    numbered = [at for at in ids if _has_numbers(first.columns[at])]
    parts, rows = [], 0
    sums, is_always_filled = np.zeros((2, len(summed))), np.ones(len(first.columns), bool)
    for cells in chain([first], blocks):
        labels, columns = _labels(cells)
        places, is_misshapen = np.flatnonzero(labels), np.zeros(len(cells), bool)
        is_misshapen[list(cells.misshapen)] = True
        is_filled = np.stack([_lengths(column) > 0 for column in cells.columns], axis=1)
        is_always_filled &= is_filled[(labels == 0) & ~is_misshapen].all(axis=0)
        numbers = np.zeros((len(cells), *sums.shape))
        for index, at in enumerate(summed):
            numbers[:, :, index] = _readings(cells.columns[at])
        counted = np.nan_to_num(numbers)
        above = sums + np.cumsum(counted, axis=0) - counted
        leads = is_misshapen | (columns == is_filled.argmax(axis=1))
        has_id = is_filled[:, numbered].any(axis=1)
        kept: tuple[Any, ...] = (labels, leads, is_misshapen, is_filled, has_id, numbers, above)
        parts.append((places + rows, *(each[places] for each in kept)))
        sums, rows = sums + counted.sum(axis=0), rows + len(cells)
    joined = map(np.concatenate, zip(*parts, strict=True))
    places, labels, leads, is_misshapen, is_filled, has_id, numbers, above = joined
    has_gap = np.asarray((is_always_filled & ~is_filled).any(axis=1) & (len(places) < rows))
    return _Suspects(places, labels, leads, is_misshapen, has_gap, has_id, numbers, above, sums, rows)


def _labels(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Each row's most telling label, or 0, and the column that has it."""
    labels, columns = np.zeros(len(cells), int), np.zeros(len(cells), int)
    unnamed = np.flatnonzero(_lengths(cells.columns[0]) == 0)
    for column in cells.columns[1:]:
        if unnamed.size:
            has_more = pc.match_substring_regex(column.take(unnamed), r"\pL|\d[-/:]\d").fill_null(True)
            unnamed = unnamed[~np.asarray(has_more)]
    labels[unnamed] = _Label.NONE
    for at, column in enumerate(cells.columns):
        if pc.match_substring_regex(pa.scalar(content(column)), _ANY_WORD).as_py():
            found = _label(column)
            columns[found > labels] = at
            labels = np.maximum(labels, found)
    if rows := cells.misshapen:
        found = _label(pa.array(chain.from_iterable(rows.values()), pa.string()))
        labels[list(rows)] = np.maximum.reduceat(found, np.cumsum([0, *map(len, rows.values())])[:-1])
    return labels, columns


def _label(texts: pa.Array) -> np.ndarray:
    if not pc.match_substring_regex(texts, _WHOLE_WORD).true_count:
        return np.zeros(len(texts), int)
    coded = texts.fill_null("").dictionary_encode()
    found = np.zeros(len(coded.dictionary), int)
    for label, pattern in _LABELS.items():
        found[np.asarray(pc.match_substring_regex(coded.dictionary, pattern))] = label
    is_phrase = np.asarray(pc.match_substring_regex(coded.dictionary, r"(?:^|\s)[\p{Ll}\d(]"))
    found[is_phrase & (found == _Label.NAME)] = _Label.PHRASE
    return np.asarray(found[np.asarray(coded.indices)])


def _lengths(column: pa.Array) -> np.ndarray:
    return np.asarray(pc.binary_length(column).fill_null(0))


def _has_numbers(column: pa.Array) -> bool:
    cells = column.filter(_lengths(column) > 0)[:_SAMPLED]
    cells = less_money(cells)[0].to_pylist()
    return 0 < len(cells) <= 2 * sum(kind(cell) == "number" for cell in cells)


def _readings(column: pa.Array) -> np.ndarray:
    """The column with a decimal point, and with a decimal comma."""
    texts = pc.if_else(_lengths(column) > 0, column, None)
    point = as_floats(texts, "point")
    may_differ = b"," in content(column) or pc.any(pc.match_substring_regex(texts, r"\.\d{3}\b")).as_py()
    both = np.stack([point, as_floats(texts, "comma") if may_differ else point], axis=1)
    return np.where(np.abs(both) < 1e100, both, np.nan)
