"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5.

A spreadsheet also takes long ids for numbers. It keeps 15 digits of them, and may save as few as 3.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.sources.files.money import bare_amounts
from tidegate.transform.arrays import all_match, content

_MARKS = {"point": (".", ","), "comma": (",", ".")}
_SPACES = " '"
_LOOKALIKES = str.maketrans("\u2212\u2019\u00a0\u202f\u2009", "-'   ") | {
    ord(plain) + 0xFEE0: ord(plain) for plain in "0123456789+-.,"
}
"""Typographers' signs and spaces, and the full-width digits of East Asian keyboards."""
_OPEN = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""A number that has a value with either mark."""
_SETTLED = r"-?\d+(?:\.(?:\d\d?|\d{4,}))?"
_KEPT = 15
_USES_ALL_KEPT = rf"^\d{{{_KEPT - 2}}}0?[1-9]"
_SHORTENED = range(12, 23)
"""The lengths of the ids that a spreadsheet shortens in a column of any width."""
_SHORTEST_ID = 7
_TELLING_ZEROS = 3
"""So many digits are all 0 by chance once in a thousand times."""
_SCIENTIFIC = r"^([1-9])(?:[.,](\d+))?([eE])\+(\d\d?)$"
_MEASURE = r"^-[\d.,]|^\d*[.,]\d*[1-9]\d*$|\d[eE](?:-|\+?0?\d$)"
_REASON = (
    "looks like an id whose last digits a spreadsheet has lost; export the column as text,"
    " or if the number is meant so, set `source.rounded` to keep"
)


def _valid(texts: pa.Array, mark: str) -> pa.Array:
    decimal, group = _MARKS[mark]
    # One number has one kind of group mark, or 1 234,567 would pass for a million.
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{one}]\d{{3}})+" for one in group + _SPACES)
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    fraction = rf"(?:[{decimal}]\d+)?"
    pattern = rf"^[-+]?(?:\d*{fraction}(?:[eE][-+]?\d+)?|(?:{grouped}|{lakhs}){fraction})$"
    return pc.match_substring_regex(texts, pattern)


def _plain(texts: pa.Array, mark: str) -> pa.Array:
    decimal, group = _MARKS[mark]
    if pc.any(pc.match_substring_regex(texts, f"[{group}{_SPACES}]")).as_py():
        texts = pc.replace_substring_regex(texts, f"[{group}{_SPACES}]", "")
    return pc.replace_substring(texts, decimal, ".")


def _in_ascii(texts: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    return pa.array([text and text.translate(_LOOKALIKES) for text in texts.to_pylist()], pa.string())


def less_money(texts: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """In ASCII, with no sign but a leading minus. Then the currency of each, if any has one."""
    return bare_amounts(_in_ascii(texts))


def as_floats(texts: pa.Array, mark: str) -> np.ndarray:
    """Near enough to add up, with NaN for what is no number."""
    if mark == "point":
        with suppress(pa.ArrowInvalid):
            return np.asarray(texts.cast(pa.float64()).fill_null(np.nan))
    texts = less_money(pc.utf8_trim(texts, " "))[0]
    is_number = pc.and_(_valid(texts, mark), pc.match_substring_regex(texts, r"^[-+]?[.,]?\d"))
    return np.asarray(pc.if_else(is_number, _plain(texts, mark), None).cast(pa.float64()).fill_null(np.nan))


def marks_shown(texts: pa.Array) -> set[str]:
    """The decimal marks without which some of these would be no numbers."""
    texts = less_money(texts)[0]
    point, comma = _valid(texts, "point"), _valid(texts, "comma")
    only = {"point": pc.and_not(point, comma), "comma": pc.and_not(comma, point)}
    return {mark for mark, needs in only.items() if pc.any(needs).as_py()}


def bare_marks(texts: pa.Array) -> set[str] | None:
    """`marks_shown` for numbers that are only digits, a minus and a point. None if any is more."""
    if content(texts).isdigit():
        return set()
    if not all_match(texts, r"-?\d+(?:\.\d+)?"):
        return None
    return set() if all_match(texts, r"-?(?:\d+|[1-9]\d{0,2}\.\d{3})") else {"point"}


def have_a_decimal_point(texts: pa.Array, given: str | None, shown: Callable[[], str | None]) -> bool:
    """For such bare numbers: whether `plain_numbers` would leave them as they are."""
    if given == "point" or b"." not in content(texts):
        return True
    is_open = not all_match(texts, _SETTLED) and pc.match_substring_regex(texts, _OPEN).true_count
    return not given and (not is_open or shown() == "point")


def plain_numbers(
    texts: pa.Array,
    given: str | None,
    shown: Callable[[], str | None],
    currencies: Callable[[], set[str]] = set,
) -> tuple[pa.Array, dict[int, str]]:
    """The numbers in JSON's spelling, and the reasons why some cannot be. What is no number stays as it is.

    `shown` gives the mark that the column uses, and is called only where a value depends on it. Likewise,
    `currencies` gives those of the whole column.
    """
    if given != "comma" and all_match(texts, _SETTLED):
        return texts, {}
    texts, money = less_money(texts)
    valid = {mark: _valid(texts, mark) for mark in _MARKS}
    is_open = pc.match_substring_regex(texts, _OPEN)
    first = given or (shown() if pc.any(is_open).as_py() else "point")
    second = "point" if first == "comma" else "comma"
    others = pc.and_not(valid[second], valid[first or "point"])
    plain = pc.if_else(valid[first or "point"], _plain(texts, first or "point"), texts)
    if given:
        refused, reason = others, f"is not a number with a decimal {given}, which `source.decimal` asks for"
    else:
        plain = pc.if_else(others, _plain(texts, second), plain) if pc.any(others).as_py() else plain
        refused = pc.and_(is_open, first is None)
        reason = "has either thousands or three decimals; set `source.decimal` to point or comma"
    reasons = dict.fromkeys(pc.indices_nonzero(refused).to_pylist(), reason)
    if money is not None and len(several := sorted(currencies())) > 1:
        reason = (
            f"is in a column that mixes {' and '.join(several[:4])}, which a number would lose;"
            " make the column text, or have the currency sent in a column of its own"
        )
        reasons |= dict.fromkeys(pc.indices_nonzero(money.is_valid()).to_pylist(), reason)
    return plain, reasons


def rounded(texts: pa.Array, is_cut: Callable[[], bool], *, is_id: bool, is_whole: bool) -> dict[int, str]:
    """The reasons by index. `is_cut` is `has_lost_digits` for the whole column, and is seldom called."""
    found = []
    if b"+" in content(texts):
        places = pc.indices_nonzero(pc.match_substring_regex(texts, _SCIENTIFIC))
        if len(places) and (
            is_id or is_whole or not pc.any(pc.match_substring_regex(texts, _MEASURE)).as_py()
        ):
            pairs = zip(places.to_pylist(), texts.take(places).to_pylist(), strict=True)
            found = [at for at, text in pairs if _is_shortened(text, is_id=is_id, is_whole=is_whole)]
    if (is_long := _is_long(texts)) is not None and _end_in_zeros(texts.filter(is_long)) and is_cut():
        found += pc.indices_nonzero(is_long).to_pylist()
    return dict.fromkeys(found, _REASON)


def cut_by_a_workbook(numbers: pa.Array, *, is_id: bool) -> dict[int, str]:
    """A workbook says which cells are numbers, so there is no doubt that a longer one has lost its end."""
    if (is_long := _is_long(numbers)) is None:
        return {}
    is_cut = is_long if is_id else pc.and_(is_long, pc.match_substring_regex(numbers, _USES_ALL_KEPT))
    return dict.fromkeys(pc.indices_nonzero(is_cut).to_pylist(), _REASON)


def has_lost_digits(column: Iterable[pa.Array]) -> bool:
    """Whether all its long numbers have only zeros after the 15th digit, and too many for chance."""
    zeros, uses_all_kept = 0, False
    for texts in column:
        if (is_long := _is_long(texts)) is not None:
            if not _end_in_zeros(long := texts.filter(is_long).unique()):
                return False
            zeros += pc.sum(pc.binary_length(long)).as_py() - _KEPT * len(long)
            # Round amounts, and times in nanoseconds, turn to zeros sooner.
            uses_all_kept |= pc.any(pc.match_substring_regex(long, _USES_ALL_KEPT)).as_py()
    return uses_all_kept and zeros >= _TELLING_ZEROS


def _is_shortened(text: str, *, is_id: bool, is_whole: bool) -> bool:
    _, decimals, letter, exponent = re.findall(_SCIENTIFIC, text)[0]
    length = int(exponent) + 1
    if len(decimals) + 1 >= length or (letter == "e" and not decimals):  # R writes 100000 as 1e+05
        return False
    if is_id:
        return length >= _SHORTEST_ID
    return length in _SHORTENED and (is_whole or len(decimals) > 1)


def _is_long(texts: pa.Array) -> pa.Array | None:
    if (pc.max(pc.binary_length(texts)).as_py() or 0) <= _KEPT:
        return None
    is_long = pc.and_(pc.ascii_is_decimal(texts), pc.greater(pc.binary_length(texts), _KEPT))
    is_long = pc.and_not(is_long, pc.starts_with(texts, "0"))
    return is_long if pc.any(is_long).as_py() else None


def _end_in_zeros(long: pa.Array) -> bool:
    return bool(pc.max(pc.binary_length(pc.ascii_rtrim(long, "0"))).as_py() <= _KEPT)
