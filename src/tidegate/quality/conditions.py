"""Finds the rows that meet a condition, on their exact values.

GX would give the condition to pandas, in which no date equals any text and wide numbers equal their
neighbours, and its own parser drops all that follows the first comparison. As in pandas, a null meets `!=`
and `not in`, and no other comparison.
"""

import ast
import operator
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tidegate.config.base import suggest
from tidegate.config.columns import ColumnType
from tidegate.quality import numbers
from tidegate.quality.condition_syntax import ACROSS_ROWS, ARITHMETIC, FUNCTIONS, NEGATIONS
from tidegate.quality.values import Mask, Rows, Values, require_comparable

_SIGNS = {
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PIECES = ColumnType("pieces")
"""What `.str.split` gives. Unlike a `text[]` column, it is not compared as JSON text."""
_NO_ANSWER = object()
"""Such as the mean of no values. Nothing equals it, whereas `== None` asks for the nulls."""


def meeting(condition: ast.expr, rows: Rows) -> Mask:
    """For each row, whether it meets the condition."""
    if any(isinstance(node, ast.Attribute) and node.attr in ACROSS_ROWS for node in ast.walk(condition)):
        return _meeting(condition, rows)
    mask = np.empty(rows.count, bool)
    for place, part in rows.placed_parts():
        mask[place] = _meeting(condition, part)
    return mask


def _meeting(condition: ast.expr, rows: Rows) -> Mask:
    found = _evaluate(condition, rows)
    if isinstance(found, bool):
        return np.full(rows.count, found)
    if not isinstance(found, Values) or found.family != "boolean":
        raise ValueError("a part of it is neither true nor false. Compare that part with a value")
    return np.asarray(found.array.fill_null(False))


def _evaluate(node: ast.expr, rows: Rows) -> Any:
    """`Values`, or a single value."""
    match node:
        case ast.Name(name):
            if name not in rows.table.columns:
                hint = suggest(name, rows.table.columns)
                raise ValueError(f"'{name}' is not a column of the table. {hint}")
            return rows.values(name)
        case ast.BoolOp(kind, parts):
            join = operator.and_ if isinstance(kind, ast.And) else operator.or_
            return _booleans(reduce(join, (_meeting(part, rows) for part in parts)))
        case ast.UnaryOp(_, part):
            return _booleans(~_meeting(part, rows))
        case ast.Compare(first, signs, others):
            sides = [_evaluate(part, rows) for part in (first, *others)]
            return _booleans(reduce(operator.and_, map(_compare, sides, map(type, signs), sides[1:])))
        case ast.BinOp(left, kind, right):
            return _calculate(ARITHMETIC[type(kind)], _evaluate(left, rows), _evaluate(right, rows), rows)
        case ast.Call(ast.Attribute(part, name), arguments, keywords):
            given = [_evaluate(one, rows) for one in arguments]
            return _call(part, name, given, {one.arg: _evaluate(one.value, rows) for one in keywords}, rows)
        case ast.Attribute(ast.Attribute(part, "dt"), name):
            return _from_pandas(getattr(_to_pandas(_column(part, rows)).dt, name))
        case ast.Constant(value):
            return value
    raise ValueError(f"{ast.unparse(node)} is not a value")


def _column(node: ast.expr, rows: Rows) -> Values:
    if not isinstance(found := _evaluate(node, rows), Values):
        raise ValueError(f"{found!r} is not a column")
    return found


def _booleans(mask: Any) -> Values:
    return Values(ColumnType("boolean"), pa.chunked_array([pa.array(mask, pa.bool_())]))


def _compare(left: Any, sign: type[ast.cmpop], right: Any) -> Any:
    if sign in NEGATIONS:
        return ~_compare(left, NEGATIONS[sign], right)
    is_swapped = not isinstance(left, Values)
    column, other = (right, left) if is_swapped else (left, right)
    if not isinstance(column, Values):
        raise ValueError(f"{left!r} and {right!r} are both values. Name a column without quotes")
    if other is _NO_ANSWER:
        return np.zeros(len(column.array), bool)
    if sign is ast.In and is_swapped:
        raise ValueError("`in` takes a list of values. To find a part of a text, use .str.contains")
    if sign in (ast.Eq, ast.Is, ast.In) and not isinstance(other, Values):
        return _is_among(column, other if isinstance(other, list) else [other])
    if sign not in _SIGNS:
        raise ValueError("`in` takes a list of values")
    if sign is not ast.Eq:
        column.require_order()
        if column.family == "text" and _is_number(other):
            raise ValueError(f"the column is text, in which 10 is less than 9. To mean so, quote {other}")
    if isinstance(other, Values):
        require_comparable([column, other])
        sides, _ = _comparable([column, other], [])
    else:
        [values], [bound] = _comparable([column], [other])
        sides = [values, np.full(len(values), bound, object if isinstance(bound, str) else None)]
    mask = ~(pd.isna(sides[0]) | pd.isna(sides[1]))
    mask[mask] = _SIGNS[sign](*(side[mask] for side in (sides[::-1] if is_swapped else sides)))
    return mask


def _is_among(column: Values, wanted: list[Any]) -> Any:
    nulls = column.array.is_null().to_numpy() & (None in wanted)
    if not (given := [one for one in wanted if one is not None]):
        return nulls
    [values], given = _comparable([column], given)
    return nulls | pd.Series(values, dtype=values.dtype).isin(given).to_numpy()


def _comparable(columns: list[Values], given: list[Any]) -> tuple[list[Any], list[Any]]:
    if None in given:
        raise ValueError("nothing is less or more than null")
    given = list(map(columns[0].read, given))
    if not columns[0].is_numerical:
        return [one.plain() for one in columns], given
    encoding = numbers.keeping_order([one.numbers() for one in columns], given)
    return encoding.columns, list(map(encoding.encode, given))


def _calculate(operation: Any, left: Any, right: Any, rows: Rows) -> Any:
    sides = (left, right)
    if left is _NO_ANSWER or right is _NO_ANSWER:
        return _NO_ANSWER
    if all(map(_is_number, sides)):
        single = [numbers.of_decimals([one]) for one in sides]
        return _single(numbers.decimals(numbers.calculate(operation, *single))[0])
    if all(one.family == "number" if isinstance(one, Values) else _is_number(one) for one in sides):
        arrays = [
            one.array if isinstance(one, Values) else pa.chunked_array([pa.repeat(Decimal(one), rows.count)])
            for one in sides
        ]
        return _from_arrow(numbers.calculate(operation, *arrays), text="numeric")
    return _from_pandas(operation(*(_to_pandas(one) if isinstance(one, Values) else one for one in sides)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal)


def _call(part: ast.expr, name: str, arguments: list[Any], keywords: dict[Any, Any], rows: Rows) -> Any:
    if isinstance(part, ast.Attribute) and part.attr in ("str", "dt"):
        column = _column(part.value, rows)
        is_text = part.attr == "str" and column.type != _PIECES
        series = pd.Series(column.text(), dtype="str") if is_text else _to_pandas(column)
        arguments = [tuple(one) if isinstance(one, list) else one for one in arguments]
        found = getattr(getattr(series, part.attr), name)(*arguments, **keywords)
        # Where no row has such a piece, pandas answers in floats.
        return _from_pandas(found.astype("str") if name == "get" else found)
    column = _column(part, rows)
    if column.family == "number" and name in numbers.STATISTICS:
        return _single(numbers.STATISTICS[name]([column.array]))
    if name in (*FUNCTIONS, "std", "quantile") and name != "abs":  # which have no exact answer
        series = pd.Series(numbers.finite_floats(column.numbers()))
        method = getattr(series, name, None)
        arguments = [float(one) for one in arguments]
        return _from_pandas(method(*arguments, **keywords) if method else getattr(np, name)(series))
    if column.type.base == "numeric" and name in ("abs", "round"):
        places = Decimal(1).scaleb(-int(next(iter([*arguments, *keywords.values()]), 0)))
        change = Decimal.copy_abs if name == "abs" else lambda one: numbers.EXACT.quantize(one, places)
        changed = [None if one is None else change(one) for one in numbers.decimals(column.array)]
        return Values(ColumnType("numeric"), numbers.of_decimals(changed))
    if name == "fillna" and column.type.base in ("numeric", "uuid"):
        arguments = list(map(column.read, arguments))
    elif column.type.base == "double precision":
        arguments = [float(one) if isinstance(one, Decimal) else one for one in arguments]
    found = _from_pandas(getattr(_to_pandas(column), name)(*arguments, **keywords))
    is_uuid = column.type.base == "uuid" and isinstance(found, Values) and found.family == "text"
    return Values(column.type, found.array) if is_uuid else found


def _to_pandas(column: Values) -> pd.Series:
    if column.type.base == "numeric":
        return pd.Series(numbers.decimals(column.array), dtype=object)
    if column.type == _PIECES:
        return pd.Series(column.array.to_pylist(), dtype=object)
    if column.family in ("number", "boolean", "text"):
        return pd.Series(pd.arrays.ArrowExtensionArray(column.array))
    return (column.array.cast(pa.timestamp("us")) if column.type.base == "date" else column.array).to_pandas()


def _from_pandas(found: Any) -> Any:
    if not isinstance(found, pd.Series):
        return _single(found.item() if isinstance(found, np.generic) else found)
    array = pa.array(found, from_pandas=True)
    return _from_arrow(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))


def _single(value: Any) -> Any:
    if pd.isna(value):
        return _NO_ANSWER
    return Decimal(str(value)) if isinstance(value, float) else value


def _from_arrow(array: pa.ChunkedArray, text: str = "text") -> Values:
    kind = array.type
    if pa.types.is_timestamp(kind):
        base = "timestamptz" if kind.tz else "timestamp"
        return Values(ColumnType(base), array.cast(pa.timestamp("us", kind.tz)))
    if pa.types.is_duration(kind):
        return Values(ColumnType("duration"), array.cast(pa.duration("us")))
    for base, test in {
        "boolean": pa.types.is_boolean,
        "bigint": pa.types.is_integer,
        "numeric": pa.types.is_decimal,
        "double precision": pa.types.is_floating,
        "date": pa.types.is_date,
        _PIECES.base: lambda kind: pa.types.is_list(kind) or pa.types.is_large_list(kind),
    }.items():
        if test(kind):
            return Values(ColumnType(base), array)
    return Values(ColumnType(text), array.cast(pa.string()))
