"""What GX is given for one expectation: only the columns that it names, and its arguments in their types."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from tidegate.quality import numbers
from tidegate.spec.columns import INTEGER_BITS, TIMES, Column
from tidegate.spec.suite import Expectation
from tidegate.spec.table import Table

_NUMBERS = (*INTEGER_BITS, "numeric", "double precision")
_READS_TEXT = re.compile("regex|length|json|parseable|strftime|like_pattern")
_READS_TYPE = re.compile("_type")
_ADDS = re.compile("_(sum|mean|median)_")
_IS_STATISTICAL = re.compile("stdev|z_score|quantile|outlier|divergence|_test_")
_BOUNDS_ARE_VALUES = re.compile("column_(values|min|max|sum|mean|median)_to_be_between")
_OBSERVES_VALUES = re.compile("_(min|max|sum|mean|median)_to_be|common_value|distinct_values")
_SETS = ("value_set", "value_pairs_set", "sum_total")


@dataclass(frozen=True)
class Rows:
    """A batch's rows, which are read a column at a time."""

    table: Table
    count: int
    read: Callable[[str], pa.ChunkedArray]
    may_quote: bool = True
    """Whether their text may be shown in a finding."""


@dataclass(frozen=True)
class Frame:
    data: pd.DataFrame
    kwargs: dict[str, Any]
    decode: Callable[[Any], Any]
    """Turns a value that GX observed back into one of the column."""


def frame_for(expectation: Expectation, rows: Rows) -> Frame:
    columns, names = rows.table.columns, expectation.columns
    condition = str(expectation.kwargs.get("row_condition", ""))
    conditioned = [name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition)]
    keys = [*_SETS, *(("min_value", "max_value") if _BOUNDS_ARE_VALUES.search(expectation.type) else ())]
    values = {key: value for key, value in expectation.kwargs.items() if key in keys}
    data = {name: _series(columns[name], rows.read(name)) for name in conditioned}
    encoding = numbers.Encoding([])

    if expectation.is_about_layout:
        data = dict.fromkeys(columns, pd.Series([], dtype=object))
    elif not names:
        data["_row"] = pd.Series(np.zeros(rows.count, np.int8))
    elif _READS_TEXT.search(expectation.type):
        data |= {name: _as_text(rows.read(name)) for name in names}
    elif _READS_TYPE.search(expectation.type):
        data |= {name: _as_typed(columns[name], rows.read(name)) for name in names}
    elif all(columns[name].type.base in _NUMBERS for name in names):
        bounds: list[Decimal] = []
        _each(values, lambda value: bounds.append(_decimal(value)))
        arrays = [rows.read(name) for name in names]
        # A row condition compares with numbers of its own, which no encoding could follow.
        if _IS_STATISTICAL.search(expectation.type) or set(names) & set(conditioned):
            encoding = numbers.as_floats(arrays)
        elif _ADDS.search(expectation.type):
            encoding = numbers.keeping_sums(arrays)
        else:
            encoding = numbers.keeping_order(arrays, bounds)
        data |= dict(zip(names, encoding.columns, strict=True))
        values = _each(values, lambda value: encoding.encode(_decimal(value)))
    else:
        data |= {name: _series(columns[name], rows.read(name)) for name in names}
        if not values:
            exact = [
                name for name in names if columns[name].type.base in _NUMBERS and name not in conditioned
            ]
            encoded = numbers.keeping_order([rows.read(name) for name in exact], []).columns
            data |= dict(zip(exact, encoded, strict=True))
        values = _typed_values(values, [columns[name] for name in names])

    observes_values = _OBSERVES_VALUES.search(expectation.type)
    decode = partial(_each, change=encoding.decode if observes_values else lambda one: one)
    return Frame(pd.DataFrame(data, copy=False), plain_kwargs(expectation.kwargs | values), decode)


def plain_kwargs(kwargs: dict[str, Any]) -> Any:
    return _each(kwargs, lambda one: float(one) if isinstance(one, Decimal) else one)


def _series(column: Column, array: pa.ChunkedArray) -> pd.Series:
    """Backed by numpy: GX hashes a frame, which is slow for Arrow's types, and its patterns are Python's."""
    if column.type.base in _NUMBERS:
        return pd.Series(numbers.as_floats([array]).columns[0])
    if column.type.base in ("timestamp", "timestamptz"):
        return array.to_pandas()
    if column.type.base == "date":
        return array.to_pandas(date_as_object=True)
    if array.type == pa.string() or column.type.base == "text[]":
        return _as_text(array)
    values = array.to_numpy()
    return pd.Series(values, dtype=values.dtype)


def _as_text(array: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_list(array.type):
        array = _json(array)
    # Equal texts share one Python string, which would otherwise take 60 bytes a row.
    coded = (chunk.cast(pa.string()).dictionary_encode(null_encoding="encode") for chunk in array.chunks)
    texts = [one.dictionary.to_numpy(zero_copy_only=False)[one.indices.to_numpy()] for one in coded]
    return pd.Series(np.concatenate(texts) if texts else [], dtype=object, copy=False)


def _as_typed(column: Column, array: pa.ChunkedArray) -> pd.Series:
    """A null must not turn a column of integers into one of floats."""
    if column.type.base == "numeric":
        return pd.Series([None if one is None else Decimal(one) for one in array.to_pylist()], dtype=object)
    if column.type.base in (*INTEGER_BITS, "boolean"):
        return pd.Series(array.fill_null(pa.scalar(0).cast(array.type)).to_numpy())
    return _series(column, array)


def _json(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = [None if one is None else msgspec.json.encode(one) for one in lists.to_pylist()]
    return pa.chunked_array([texts], pa.string())


def _typed_values(values: dict[str, Any], columns: list[Column]) -> dict[str, Any]:
    """YAML has no dates and reads 404 as a number, so each value takes the type of its column."""
    typed = {key: _each(value, lambda one: _typed(columns[0], one)) for key, value in values.items()}
    if columns[0].type.base not in TIMES:
        typed |= {key: values[key] for key in ("min_value", "max_value") if key in values}
    if pairs := values.get("value_pairs_set"):
        typed["value_pairs_set"] = [tuple(map(_typed, columns, pair)) for pair in pairs]
    return typed


def _typed(column: Column, value: Any) -> Any:
    kind = column.type.base
    if value is None or kind in _NUMBERS or kind == "boolean":
        return value
    if kind not in TIMES:
        return str(value).lower() if kind == "uuid" or isinstance(value, bool) else str(value)
    moment = datetime.fromisoformat(str(value))
    if kind == "timestamptz":
        return (
            moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(column.timezone or "UTC"))
        ).astimezone(UTC)
    return moment.date() if kind == "date" else moment


def _decimal(value: Any) -> Decimal:
    try:
        return Decimal(str(value))
    except InvalidOperation:
        raise ValueError(f"'{value}' is not a number, as the column's values are") from None


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each(item, change) for item in value)
    return None if value is None else change(value)
