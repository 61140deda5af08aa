"""Exact numbers, in a form on which GX's float arithmetic reaches the exact verdict.

GX turns every bound into a float, and computes in floats. Up to 15 digits a float keeps order and equality,
so most columns go as they are. Wider numbers go as their ranks, and what must be added is added here.
A numeric that Arrow has no type for is text, as in the staged rows.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FLOAT_DIGITS = 15
# Wide enough for any sum or product of two numeric(1000). With no traps, 1 / 0 is infinite, as in pandas.
EXACT = Context(prec=2100, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_QUOTIENT = Context(prec=80, traps=[])
_IN_ARROW = {operator.add: pc.add, operator.sub: pc.subtract, operator.mul: pc.multiply}


@dataclass(frozen=True)
class Encoding:
    columns: list[Any]
    """As numpy's numbers, with NaN for null."""
    encode: Callable[[Decimal], float] = float
    """What a number in the suite becomes."""
    decode: Callable[[Any], Any] = lambda observed: observed
    """What a number that GX observed stands for."""


def keeping_order(columns: Sequence[pa.ChunkedArray], bounds: Sequence[Decimal]) -> Encoding:
    """A mart may hold NaN, which Postgres sorts last and GX would take for null."""
    exact = [column for column in columns if not pa.types.is_floating(column.type)]
    fit = not exact or max([*map(_digits, exact), *map(_width, bounds)]) <= _FLOAT_DIGITS
    if fit and all(map(_is_finite, columns)):
        # Arrow leaves integers that have no nulls as they are, so GX reports them as such.
        return Encoding([one.to_numpy() if pa.types.is_integer(one.type) else floats(one) for one in columns])
    if all(pa.types.is_integer(column.type) for column in columns):
        return _integer_ranks(columns, bounds)
    values = [[_sortable(one) for one in decimals(column)] for column in columns]
    ordered = sorted({one for column in values for one in column if one}.union(map(_sortable, bounds)))
    ranks = {value: float(rank) for rank, value in enumerate(ordered)}
    return Encoding(
        [np.array([ranks.get(one, np.nan) for one in column], float) for column in values],
        lambda bound: ranks[_sortable(bound)],
        lambda rank: "NaN" if ordered[int(rank)][0] else f"{ordered[int(rank)][1]:f}",
    )


def _sortable(value: Decimal | None) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (True, 0) if value.is_nan() else (False, value)


def _integer_ranks(columns: Sequence[pa.ChunkedArray], bounds: Sequence[Decimal]) -> Encoding:
    """Times and 64-bit ids come this way, so it makes no Python object for each row."""
    filled = [column.fill_null(0).to_numpy().astype(np.int64) for column in columns]
    distinct, inverse = np.unique(np.concatenate(filled), return_inverse=True)
    ranks, step, shown = {}, 1 / (len(bounds) + 1), {}
    for number, bound in enumerate(sorted(set(bounds)), 1):
        at = bisect_left(distinct, bound, key=lambda one: Decimal(int(one)))
        is_a_value = at < len(distinct) and int(distinct[at]) == bound
        ranks[bound] = float(at) if is_a_value else at - 1 + number * step
        shown[ranks[bound]] = str(bound)
    parts = zip(columns, np.split(inverse, len(columns)), strict=True)
    ranked = [np.where(column.is_null().to_numpy(), np.nan, part) for column, part in parts]
    return Encoding(ranked, ranks.__getitem__, lambda rank: shown.get(rank) or str(distinct[int(rank)]))


def keeping_distances(column: pa.ChunkedArray) -> Any:
    """For a statistic of spread. Wide numbers go as their distances from one of them, which floats hold."""
    if not pa.types.is_floating(column.type) and _digits(column) > _FLOAT_DIGITS:
        origin = pa.chunked_array([pa.repeat(column.drop_null()[0], len(column))])
        return finite_floats(calculate(operator.sub, _finite(column), origin))
    return finite_floats(column)


def finite_floats(column: pa.ChunkedArray) -> Any:
    return floats(_finite(column))


def floats(column: pa.ChunkedArray) -> Any:
    # Arrow's own cast from a decimal is not always the nearest float; its cast from text is.
    source = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
    return source.cast(pa.float64(), safe=False).to_numpy()


def decimals(column: pa.ChunkedArray) -> list[Decimal | None]:
    return [None if one is None else Decimal(str(one)) for one in column.to_pylist()]


def of_decimals(values: Sequence[Decimal | None]) -> pa.ChunkedArray:
    return pa.chunked_array([[None if one is None else str(one) for one in values]], pa.string())


def joined(parts: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    columns = list(parts)
    return pa.chunked_array([chunk for one in columns for chunk in one.chunks], columns[0].type)


def total(parts: Iterable[pa.ChunkedArray]) -> Decimal:
    """Of a column in one part or more. Floats are rounded once, so it is the same however they are cut."""
    columns = map(_finite, parts)
    first = next(columns)
    if pa.types.is_floating(first.type):
        values = (one.drop_null().to_numpy().data for one in chain([first], columns))
        return Decimal(str(math.fsum(chain.from_iterable(values))))
    with localcontext(EXACT):
        return sum(map(_exact_total, chain([first], columns)), Decimal(0))


def _exact_total(column: pa.ChunkedArray) -> Decimal:
    if column.type == pa.string():
        return sum(filter(None, decimals(column)), Decimal(0))
    wide = pa.decimal256(76, getattr(column.type, "scale", 0))
    return Decimal(pc.sum(column.cast(wide), min_count=0).as_py())


def mean(parts: Iterable[pa.ChunkedArray]) -> Decimal | None:
    count = 0

    def counted(column: pa.ChunkedArray) -> pa.ChunkedArray:
        nonlocal count
        count += len(column) - column.null_count
        return column

    added = total(map(counted, parts))
    return Context(prec=_width(added) + _FLOAT_DIGITS).divide(added, count) if count else None


def median(parts: Iterable[pa.ChunkedArray]) -> Decimal | None:
    present = joined(one.drop_null() for one in parts)
    order = np.argsort(keeping_order([present], []).columns[0])
    return mean([present.take(order[(len(order) - 1) // 2 : len(order) // 2 + 1])])


STATISTICS = {"sum": total, "mean": mean, "median": median}


def calculate(
    operation: Callable[[Any, Any], Any], left: pa.ChunkedArray, right: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Row by row. It is exact unless a side is double precision. What has no answer, as 0 / 0, is null."""
    if pa.types.is_floating(left.type) or pa.types.is_floating(right.type):
        with np.errstate(all="ignore"):
            answers = operation(finite_floats(left), finite_floats(right))
        return pa.chunked_array([pa.array(answers, from_pandas=True)])
    if operation in _IN_ARROW and pa.string() not in (left.type, right.type):
        with suppress(pa.ArrowInvalid):  # more digits than Arrow has
            return _IN_ARROW[operation](_as_decimal(left), _as_decimal(right))
    with localcontext(_QUOTIENT if operation is operator.truediv else EXACT):
        pairs = zip(decimals(_finite(left)), decimals(_finite(right)), strict=True)
        found = (None if a is None or b is None else _calculated(operation, a, b) for a, b in pairs)
        return of_decimals([None if one is None or one.is_nan() else one for one in found])


def _calculated(operation: Callable[[Any, Any], Any], left: Decimal, right: Decimal) -> Decimal:
    answer: Decimal = operation(left, right)
    # Decimal rounds these towards zero, and pandas downwards.
    if operation in (operator.mod, operator.floordiv) and left * right < 0 and left % right:
        return answer + right if operation is operator.mod else answer - 1
    return answer


def _as_decimal(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    return column.cast(pa.decimal256(getattr(kind, "precision", 19), getattr(kind, "scale", 0)))


def _is_finite(column: pa.ChunkedArray) -> bool:
    if column.type == pa.string():
        return not pc.any(pc.match_substring_regex(column, "NaN|Inf")).as_py()
    return not pa.types.is_floating(column.type) or pc.all(pc.is_finite(column)).as_py() is not False


def _finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _is_finite(column):
        raise ValueError("a value is NaN or infinite, so nothing can be computed from it")
    return column


def _width(number: Decimal) -> int:
    """The digits that it takes with no exponent, so that one beyond a float's range is wide too."""
    _, digits, exponent = number.normalize(EXACT).as_tuple()
    return max(len(digits), len(digits) + int(exponent), -int(exponent))


def _digits(column: pa.ChunkedArray) -> int:
    """No fewer than the significant digits of the widest value."""
    if column.null_count == len(column):
        return 0
    if column.type == pa.string():
        is_scientific = pc.any(pc.match_substring(column, "E", ignore_case=True)).as_py()
        return _FLOAT_DIGITS + 1 if is_scientific else int(pc.max(pc.binary_length(column)).as_py())
    return max(len(Decimal(end).as_tuple().digits) for end in pc.min_max(column).as_py().values())
