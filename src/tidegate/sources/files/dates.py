"""Dates and times as people write them: 31/01/2026, 31.01.2026, 2026/01/31, 31 Jan 2026 2:05 PM."""

import re
from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.transform.arrays import by_index

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    word: number for number, name in enumerate(_MONTHS.split(), 1) for word in (name, name[:3])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR, _NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})", r"(?P<name>[a-z]{3,9})\.?"
_CLOCK = (
    r"(?:(?:,? |t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)(?: ?(?P<half>[ap])m)?"
    r"(?P<zone> ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?)?"
)
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _CLOCK, re.ASCII)
    for date in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<one>\d\d?)(?P<mark>[-/.]) ?(?P<two>\d\d?)(?P=mark) ?{_YEAR}",
        rf"{_DAY}\.?[- /]{_NAME},?[- /]{_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
    )
]
_YEAR_LAST = r"^\D*(?P<one>\d\d?)[-/.] ?(?P<two>\d\d?)[-/.] ?\d{4}"


Shown = Callable[[], set[str]]


class _Open(ValueError):
    """A date whose meaning the file does not settle."""


def orders_shown(texts: pa.Array) -> set[str]:
    """The orders without which some of these would be no dates."""
    parts = pc.extract_regex(texts.unique(), _YEAR_LAST).drop_null()
    one, two = (pc.greater(parts.field(name).cast(pa.int8()), 12) for name in ("one", "two"))
    only = {"day_first": pc.and_not(one, two), "month_first": pc.and_not(two, one)}
    return {order for order, needs in only.items() if pc.any(needs).as_py()}


def plain_dates(texts: pa.Array, given: str | None, shown: Shown) -> tuple[pa.Array, dict[int, str]]:
    """The dates in ISO 8601, and the reasons why some cannot be. What is no date stays as it is.

    `shown` gives the orders that the column uses, and is called only where a value depends on it.
    """
    is_iso = pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:[-+:.\dZ]*)?$")
    if pc.all(is_iso, min_count=0).as_py():
        return texts, {}
    coded, reasons = pc.if_else(is_iso, None, texts).dictionary_encode(), {}
    plain: list[str | None] = []
    for code, text in enumerate(coded.dictionary.to_pylist()):
        try:
            plain.append(_to_iso(text, given, shown))
        except _Open as error:
            plain.append(None)
            reasons[code] = str(error)
    return pc.if_else(is_iso, texts, pa.array(plain, pa.string()).take(coded.indices)), by_index(
        coded, reasons
    )


@lru_cache(4096)
def _parts(text: str) -> dict[str, str] | None:
    words = " ".join(text.lower().split())
    return next((match.groupdict("") for one in _SPELLINGS if (match := one.fullmatch(words))), None)


def _to_iso(text: str, given: str | None, shown: Shown) -> str:
    if re.fullmatch(r"[2-6][0-9]{4}([.,][0-9]+)?", text):
        # Workbooks count from 1900 or from 1904, and the text does not say which.
        raise _Open("looks like a spreadsheet's count of days; format the cells as dates and save again")
    if not (parts := _parts(text)):
        return text
    if "one" in parts:
        day, month = _day_and_month(int(parts["one"]), int(parts["two"]), parts["mark"], given, shown)
    else:
        day, month = int(parts["day"]), int(parts.get("month") or _MONTH_NUMBERS.get(parts["name"], 0))
    date = f"{parts['year']}-{month:02}-{day:02}"
    if not parts["hour"]:
        return date
    hour = int(parts["hour"])
    if parts["half"]:
        if not 1 <= hour <= 12:
            return text
        hour = hour % 12 + 12 * (parts["half"] == "p")
    return f"{date}T{hour:02}{parts['rest']}{parts['zone'].replace('gmt', 'utc').upper()}"


def _day_and_month(one: int, two: int, mark: str, given: str | None, shown: Shown) -> tuple[int, int]:
    if given:
        day, month = (one, two) if given == "day_first" else (two, one)
        if month > 12:
            raise _Open(f"is not a date in the order {given}, which `source.date_order` asks for")
        return day, month
    if one == two or max(one, two) > 12:
        return max(one, two), min(one, two)
    # Wherever dates are written with dots, the day is first.
    orders = shown() or ({"day_first"} if mark == "." else set())
    if len(orders) != 1:
        raise _Open(
            "has either its day or its month first; set `source.date_order` to day_first or month_first"
        )
    return (one, two) if "day_first" in orders else (two, one)
