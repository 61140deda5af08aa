"""Exact numbers, in a form on which GX's float arithmetic reaches the exact verdict.

GX turns every bound into a float, and computes in floats. Up to 15 digits a float keeps order and equality,
so most columns go as they are. Wider numbers go as their ranks, and sums are made in whole units of the
last decimal place, where 0.1 + 0.2 is 0.3.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FLOAT_DIGITS = 15


@dataclass(frozen=True)
class Encoding:
    columns: list[Any]
    encode: Callable[[Decimal], float] = float
    """What a number in the suite becomes."""
    decode: Callable[[Any], Any] = lambda observed: observed
    """What a number that GX observed stands for."""


def as_floats(columns: list[pa.ChunkedArray]) -> Encoding:
    return Encoding([_floats(column) for column in columns])


def keeping_order(columns: list[pa.ChunkedArray], bounds: list[Decimal]) -> Encoding:
    exact = [column for column in columns if not pa.types.is_floating(column.type)]
    widths = [*map(_digits, exact), *(len(bound.normalize().as_tuple().digits) for bound in bounds)]
    if not exact or max(widths, default=0) <= _FLOAT_DIGITS:
        # Integers that have no nulls stay integers, so that GX reports them as such.
        return Encoding([one.to_numpy() if _is_plain(one) else _floats(one) for one in columns])
    values = [
        [None if one is None else Decimal(str(one)) for one in column.to_pylist()] for column in columns
    ]
    ordered = sorted({one for column in values for one in column if one is not None}.union(bounds))
    ranks: dict[Decimal | None, float] = {value: float(rank) for rank, value in enumerate(ordered)}
    encoded = [np.array([ranks.get(one, np.nan) for one in column], float) for column in values]
    return Encoding(encoded, ranks.__getitem__, lambda rank: str(ordered[int(rank)]))


def keeping_sums(columns: list[pa.ChunkedArray]) -> Encoding:
    plain = as_floats(columns)
    if any(pa.types.is_floating(column.type) for column in columns):
        return plain
    places = max(map(_places, columns))
    if places > _FLOAT_DIGITS:
        return plain
    return Encoding(
        [np.rint(column * 10**places) for column in plain.columns],
        lambda bound: float(bound.scaleb(places)),
        lambda observed: observed / 10**places,
    )


def _is_plain(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) and not column.null_count)


def _floats(column: pa.ChunkedArray) -> Any:
    # Arrow's own cast from a decimal is not always the nearest float; its cast from text is.
    source = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
    return source.cast(pa.float64(), safe=False).to_numpy()


def _digits(column: pa.ChunkedArray) -> int:
    """No fewer than the significant digits of the widest value."""
    if column.null_count == len(column):
        return 0
    if column.type == pa.string():
        is_scientific = pc.any(pc.match_substring(column, "E")).as_py()
        return _FLOAT_DIGITS + 1 if is_scientific else int(pc.max(pc.binary_length(column)).as_py())
    return max(len(Decimal(end).as_tuple().digits) for end in pc.min_max(column).as_py().values())


def _places(column: pa.ChunkedArray) -> int:
    """The decimal places that the values use."""
    if pa.types.is_integer(column.type):
        return 0
    texts = column.cast(pa.string())
    if pc.any(pc.match_substring(texts, "E")).as_py():
        return _FLOAT_DIGITS + 1
    point = pc.find_substring(texts, ".")
    places = pc.subtract(pc.binary_length(pc.ascii_rtrim(texts, "0")), pc.add(point, 1))
    return int(pc.max(places.filter(pc.greater_equal(point, 0))).as_py() or 0)
