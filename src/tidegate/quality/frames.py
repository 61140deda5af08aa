"""What GX is given for one expectation: only the columns that it names, and its arguments in their types."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tidegate.config.columns import INTEGER_BITS
from tidegate.config.suite import Expectation
from tidegate.quality import numbers
from tidegate.quality.values import Rows, Values, require_comparable

CONDITION_KEYS = ("row_condition", "condition_parser")
READS_TEXT = re.compile("regex|length|json|parseable|strftime|like_pattern")
READS_TYPE = re.compile("_type")
_READS_NULLS = re.compile("_null")
_READS_ORDER = re.compile("creasing|greater_than_b|column_(values|min|max)_to_be_between")
_READS_SPREAD = re.compile("stdev|z_score|outlier")
_COMPARES_COLUMNS = re.compile("pair_values_(a_to_be|to_be_equal)|multicolumn")
_BOUNDS_ARE_VALUES = re.compile("column_(values|min|max|sum|mean|median)_to_be_between")
_LOOK_UP = ("expect_column_values_to_be_in_set", "expect_column_values_to_not_be_in_set")
"""For these GX needs no Python string for each row, and takes a fifth of the time without."""
OBSERVES_VALUES = re.compile("_(min|max|sum|mean|median)_to_be|common_value|distinct_values|quantile")
_STATISTICS = {f"expect_column_{name}_to_be_between": one for name, one in numbers.STATISTICS.items()}


@dataclass(frozen=True)
class Frame:
    data: pd.DataFrame
    kwargs: dict[str, Any]
    decode: Callable[[Any], Any] = lambda observed: observed
    """Turns a value that GX observed back into one of the column."""


def frame_for(expectation: Expectation, rows: Rows) -> Frame:
    """`rows` are those that meet its condition, of which GX is not told."""
    kind = expectation.type
    kwargs = {key: value for key, value in expectation.kwargs.items() if key not in CONDITION_KEYS}
    if expectation.is_about_layout:
        return _frame(dict.fromkeys(rows.table.declared, np.array([], object)), kwargs)
    if not (columns := {name: rows.parts[0].values(name) for name in expectation.columns}):
        return _frame({"_row": np.zeros(rows.count, np.int8)}, kwargs)
    name, first = next(iter(columns.items()))
    refuse_what_gx_gets_wrong(kind, list(columns.values()), kwargs)
    if kind in _STATISTICS and first.is_numerical:  # one number is its own sum, mean and median
        found = _STATISTICS[kind](part.values(name).numbers() for part in rows.parts)
        return _compared(kind, columns, kwargs, {name: numbers.of_decimals([found])})
    return _of_values(kind, {name: rows.values(name) for name in columns} if rows.split else columns, kwargs)


def _of_values(kind: str, columns: dict[str, Values], kwargs: dict[str, Any]) -> Frame:
    name, first = next(iter(columns.items()))
    if READS_TEXT.search(kind):
        return _frame({name: first.text()}, kwargs)
    if READS_TYPE.search(kind):
        return _frame({name: _as_typed(first)}, kwargs)
    if _READS_NULLS.search(kind):
        return _frame({name: np.where(first.array.is_null().to_numpy(), np.nan, 0)}, kwargs)
    if first.family == "number" and _READS_SPREAD.search(kind):
        return _frame({name: numbers.keeping_distances(first.array)}, kwargs)
    if "divergence" in kind or _READS_SPREAD.search(kind) or _interpolates(kwargs):
        is_number = first.family == "number"
        return _frame({name: numbers.finite_floats(first.array) if is_number else _as_typed(first)}, kwargs)
    if kind == "expect_multicolumn_sum_to_equal" and first.family == "number":
        return _row_sums(columns, kwargs)
    arrays = {name: one.numbers() for name, one in columns.items() if one.is_numerical}
    return _compared(kind, columns, kwargs, arrays)


def refuse_what_gx_gets_wrong(kind: str, columns: list[Values], kwargs: dict[str, Any]) -> None:
    if _COMPARES_COLUMNS.search(kind):
        require_comparable(columns)
    if "within_record" in kind:  # a time goes as a number, which must not be taken for another column's
        require_comparable(one for one in columns if one.is_numerical)
    if _READS_ORDER.search(kind):
        columns[0].require_order()
    if "_sum_" in kind and columns[0].family not in ("number", "boolean"):
        raise ValueError(f"{columns[0].type} values cannot be added")
    if kind == "expect_column_values_to_not_be_in_set" and None in (kwargs.get("value_set") or ()):
        raise ValueError("GX passes over nulls here. Forbid them with expect_column_values_to_not_be_null")


def plain_kwargs(kwargs: dict[str, Any]) -> Any:
    return each_value(kwargs, lambda one: float(one) if isinstance(one, Decimal) else one)


def _frame(data: dict[str, Any], kwargs: dict[str, Any], **more: Any) -> Frame:
    series = {name: pd.Series(one, dtype=one.dtype, copy=False) for name, one in data.items()}
    return Frame(pd.DataFrame(series, copy=False), plain_kwargs(kwargs), **more)


def _interpolates(kwargs: dict[str, Any]) -> bool:
    return kwargs.get("allow_relative_error") in ("linear", "midpoint")


def _compared(
    kind: str, columns: dict[str, Values], kwargs: dict[str, Any], arrays: dict[str, pa.ChunkedArray]
) -> Frame:
    """Columns and arguments in a form that keeps their order and equality. `arrays` are those of numbers."""
    in_order = list(columns.values())
    bounds: list[Decimal] = []

    def note(column: Values, value: Any) -> None:
        if column.is_numerical:
            bounds.append(column.read(value))

    with_values(kind, kwargs, in_order, note)
    encoding = numbers.keeping_order(list(arrays.values()), bounds)

    def encode(column: Values, value: Any) -> Any:
        return encoding.encode(column.read(value)) if column.is_numerical else column.read(value)

    def show(number: Any) -> Any:
        return None if pd.isna(number) else in_order[0].show(encoding.decode(number))

    def decode(observed: Any) -> Any:
        """It must not call itself: that cycle would keep each part's columns in memory."""
        if not arrays or not OBSERVES_VALUES.search(kind):
            return observed
        if isinstance(observed, dict) and "values" in observed:
            return observed | {"values": each_value(observed["values"], show)}
        return each_value(observed, show)

    encoded = dict(zip(arrays, encoding.columns, strict=True))
    data = {
        name: encoded[name] if name in encoded else one.plain(in_arrow=kind in _LOOK_UP)
        for name, one in columns.items()
    }
    return _frame(data, with_values(kind, kwargs, in_order, encode), decode=decode)


def with_values(
    kind: str, kwargs: dict[str, Any], columns: list[Values], change: Callable[[Values, Any], Any]
) -> dict[str, Any]:
    """The arguments, after a change to each that is a value of a column. GX refuses those of other shapes."""

    def one(column: Values, value: Any) -> Any:
        return None if value is None else change(column, value)

    first, changed = partial(one, columns[0]), dict(kwargs)
    if _BOUNDS_ARE_VALUES.search(kind) and columns[0].is_numerical:
        changed |= {key: first(kwargs[key]) for key in ("min_value", "max_value") if key in kwargs}
    match kwargs:
        case {"value_set": [*values]}:
            changed["value_set"] = list(map(first, values))
        case {"value_pairs_set": [*pairs]}:
            sides = (columns[0], columns[-1])
            changed["value_pairs_set"] = [
                tuple(one(*side) for side in zip(sides, pair, strict=True)) for pair in pairs
            ]
        case {"quantile_ranges": {"value_ranges": ranges} as given}:
            changed["quantile_ranges"] = given | {"value_ranges": each_value(ranges, first)}
    return changed


def _row_sums(columns: dict[str, Values], kwargs: dict[str, Any]) -> Frame:
    """GX adds up zeros where a row's sum is right and ones where it is wrong, with the nulls in place."""
    wanted = next(iter(columns.values())).read(kwargs.get("sum_total"))
    sums = reduce(partial(numbers.calculate, operator.add), (one.array for one in columns.values()))
    encoding = numbers.keeping_order([sums], [wanted])
    is_wrong = encoding.columns[0] != encoding.encode(wanted)
    data = {name: np.where(one.array.is_null().to_numpy(), np.nan, is_wrong) for name, one in columns.items()}
    return _frame(data, kwargs | {"sum_total": 0})


def _as_typed(column: Values) -> Any:
    kind, array = column.type.base, column.array
    if kind == "numeric":
        return np.array(numbers.decimals(array), object)
    if kind in (*INTEGER_BITS, "boolean"):  # a null must not turn a column of integers into one of floats
        return array.fill_null(pa.scalar(0).cast(array.type)).to_numpy()
    return column.text() if column.family == "text" else array.to_pandas(date_as_object=True)


def each_value(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: each_value(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(each_value(item, change) for item in value)
    return None if value is None else change(value)
