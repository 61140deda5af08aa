"""Dates and times that Postgres has and Python lacks: the infinities, and years outside 1 to 9999.

Arrow has no infinity either, so in staged rows two far days stand for them, and keep their order.
"""

import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAYS_TO_2000 = 10_957
"""From Arrow's first day to that of Postgres's binary form."""
_DAY = 86_400 * 10**6
_EPOCH = date(1970, 1, 1)
_USUAL_DAYS = range((date.min - _EPOCH).days, (date.max - _EPOCH).days + 1)
_SPELLING = re.compile(r"([0-9]+)(-[0-9-]+)( [0-9:.]+)?(?:\+00)?( BC)?")


def _days(year: str, rest: str, is_before_christ: bool) -> int:
    return int(np.datetime64(f"{1 - int(year) if is_before_christ else year}{rest}").astype(np.int64))


_INFINITE_DAYS = {"-infinity": _days("4714", "-11-24", True), "infinity": _days("290000", "-01-01", False)}
"""The stand-ins. The first is where Postgres's calendar starts, and the second near the end of Arrow's."""


def in_a_day(kind: pa.DataType) -> int:
    return 1 if pa.types.is_date(kind) else _DAY


def count_of(text: str, kind: pa.DataType) -> int | None:
    """Arrow's number for what Postgres prints in UTC. None from the stand-ins on."""
    if text in _INFINITE_DAYS:
        return _INFINITE_DAYS[text] * in_a_day(kind)
    if not (match := _SPELLING.fullmatch(text)):
        return None
    count = _days(match[1], match[2], bool(match[4])) * in_a_day(kind)
    count += int(np.datetime64(f"1970-01-01{match[3] or ''}", "us").astype(np.int64))
    least, greatest = (days * in_a_day(kind) for days in _INFINITE_DAYS.values())
    return count if least < count < greatest else None


def is_usual(count: Any, kind: pa.DataType) -> Any:
    """Whether Python has the time with this number, or with each of these."""
    days = count // in_a_day(kind)
    return (days >= _USUAL_DAYS.start) & (days < _USUAL_DAYS.stop)


def spell(count: int, kind: pa.DataType) -> str:
    """As Postgres reads it."""
    for word, days in _INFINITE_DAYS.items():
        if count == days * in_a_day(kind):
            return word
    return spell_finite(count, kind)


def spell_finite(count: int, kind: pa.DataType) -> str:
    """The number need not fit in 64 bits."""
    days, micros = divmod(count, in_a_day(kind))
    year, month, rest = str(np.datetime64(days, "D")).rsplit("-", 2)
    if not pa.types.is_date(kind):
        rest += " " + str(np.datetime64(micros, "us")).partition("T")[2]
    era, number = (" BC", 1 - int(year)) if int(year) < 1 else ("", int(year))
    return f"{number:04}-{month}-{rest}{'+00' if getattr(kind, 'tz', None) else ''}{era}"


def printable(rows: pa.Table) -> pa.Table:
    """The rows, with text in place of each column that has such a time."""
    for at, column in enumerate(rows.columns):
        if pa.types.is_temporal(column.type) and column.null_count < len(column):
            counts = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
            if not all(is_usual(end, column.type) for end in pc.min_max(counts).as_py().values()):
                texts = [None if one is None else spell(one, column.type) for one in counts.to_pylist()]
                rows = rows.set_column(at, rows.column_names[at], pa.array(texts))
    return rows
