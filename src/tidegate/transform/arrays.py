"""From a column's JSON values to an Arrow array.

`values` and `times` decide what each value becomes. Most columns hold only values that need no decision,
such as integers for a bigint, and Arrow takes those whole. A property test holds the two to one result.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from tidegate.config.columns import EPOCHS, INTEGER_BITS, TIMES, Column, ColumnType
from tidegate.config.paths import JsonPath
from tidegate.errors import BadData
from tidegate.stores.staged_rows import arrow_type
from tidegate.transform import times
from tidegate.transform.json_body import MAX_DEPTH, Body
from tidegate.transform.values import Convert, Refusal, converter, text

_WHOLE = JsonPath()
_DATE = r"[1-8]\d{3}-\d\d-\d\d"
_TIME = rf"{_DATE}[T ]\d\d:\d\d:\d\d(\.\d+)?"
_PLAIN_TIMES = {"date": _DATE, "timestamp": _TIME, "timestamptz": rf"{_TIME}(Z|[-+][01]\d:?[0-5]\d)"}
_A_THOUSAND_YEARS = 1000 * 365 * 86_400 * 10**6
_PLAIN_TEXTS = {
    "boolean": "[01]|true|false|True|False|TRUE|FALSE",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "bytea": r"\\x([0-9a-f]{2})*",
    "time": r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{0,5}[1-9])?",
}
_DAYS = range(-719_162, 2_932_897)
"""Of the years 1 to 9999, counted from 1970."""
_DECIMAL_DIGITS = 38
_HAVE_AN_EMPTY_VALUE = ("text", "bytea", "jsonb")
_ALIKE = (
    *(pa.types.is_integer, pa.types.is_decimal128, pa.types.is_float64),
    *(pa.types.is_boolean, pa.types.is_date32),
    lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    lambda kind: pa.types.is_timestamp(kind) and not kind.tz,
)

_encode_lines = msgspec.json.Encoder().encode_lines


def to_array(column: Column, values: list[Any]) -> tuple[pa.Array, dict[int, str]]:
    """The values in the column's type, with null for each that was refused, and the reasons by index."""
    values = _with_nulls(column, values) if column.null_if else values
    try:
        array = _taken_whole(column, values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, RecursionError):
        array = None
    if array is not None:
        return array, {}
    if "" in null_spellings(column) and "" in values:
        return to_array(column, _with_nulls(column, values))
    return one_by_one(column, values)


def with_floats(
    column: Column, typed: tuple[pa.Array, dict[int, str]], values: Sequence[Any] | pa.Array
) -> tuple[pa.Array, dict[int, str]]:
    """With the NaN and infinities among the values, for a source that has them but spells them as text."""
    array, refused = typed
    if column.type.base != "double precision" or not refused:
        return typed
    came = values.to_pylist() if isinstance(values, pa.Array) else values
    if not all(came[at] in ("nan", "inf", "-inf") for at in refused):
        return typed
    return pc.coalesce(
        pa.array([float(one) if at in refused else None for at, one in enumerate(came)]), array
    ), {}


def null_spellings(column: Column) -> set[str]:
    return {*column.null_if, *([] if column.type.base in _HAVE_AN_EMPTY_VALUE else [""])}


def texts_with_nulls(column: Column, texts: pa.Array) -> pa.Array:
    if not column.null_if:
        return texts
    return pc.if_else(pc.is_in(texts, pa.array(column.null_if, texts.type)), None, texts)


def numbers_with_nulls(column: Column, typed: pa.Array) -> pa.Array:
    """A whole number in `null_if` counts in any spelling, since sources send -999 also as -999.00."""
    whole = [one for one in column.null_if if re.fullmatch("0|-?[1-9][0-9]*", one)]
    if not whole or column.type.base not in (*INTEGER_BITS, "numeric", "double precision"):
        return typed
    pattern = rf"^({'|'.join(whole)})(\.0*)?$" + r"|^0E-\d+$" * ("0" in whole)
    return pc.if_else(pc.match_substring_regex(typed.cast(pa.string()), pattern), None, typed)


def _with_nulls(column: Column, values: list[Any]) -> list[Any]:
    nulls, plain = null_spellings(column), (str, int, bool, Raw)
    return [None if type(value) in plain and text(value) in nulls else value for value in values]


def from_texts(column: Column, texts: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    """`to_array` for values that Arrow holds as text already, such as the cells of a CSV."""
    texts = texts_with_nulls(column, texts)
    if column.type.base == "text":
        return texts, {}
    if (array := cast_if_plain(column, texts)) is not None:
        return array, {}
    plain = _cast_where_plain(column, texts)
    if column.type.base == "timestamptz" and column.timezone:
        plain = pc.coalesce(plain, _in_zone(column.timezone, _cast_where_plain(as_local(column), texts)))
    coded = pc.if_else(plain.is_null(), texts, None).dictionary_encode()
    distinct, refused = one_by_one(column, coded.dictionary.to_pylist())
    return pc.coalesce(plain, distinct.take(coded.indices)), by_index(coded, refused)


def as_local(column: Column) -> Column:
    return column.model_copy(update={"type": ColumnType("timestamp")})


def _in_zone(zone: str, local: pa.Array) -> pa.Array:
    """With null on the days when the clocks change. Arrow's own zones know no summer time after 2037."""
    days = local.cast(pa.date32()).dictionary_encode()
    offsets = [times.offset_all_day(zone, day) for day in days.dictionary.to_pylist()]
    in_utc = pc.subtract(local, pa.array(offsets, pa.duration("us")).take(days.indices))
    return in_utc.cast(pa.timestamp("us", "UTC"))


def by_index(coded: pa.DictionaryArray, reasons: dict[int, str]) -> dict[int, str]:
    """From a reason for each of some distinct values, to one for each place that has such a value."""
    if not reasons:
        return {}
    places = pc.indices_nonzero(pc.is_in(coded.indices, pa.array(reasons.keys(), coded.indices.type)))
    codes = coded.indices.take(places).to_pylist()
    return {at: reasons[code] for at, code in zip(places.to_pylist(), codes, strict=True)}


def cast_if_plain(column: Column, texts: pa.Array) -> pa.Array | None:
    """In the column's type, if Arrow reads each of them as the column's converter does."""
    if (pattern := _plain_spelling(column)) and all_match(texts, pattern):
        with suppress(pa.ArrowInvalid):
            return _cast(column, texts)
    return None


def cast_if_exact(column: Column, array: pa.Array) -> pa.Array | None:
    """Values that come with a type, in that of the column, if their text would give the same."""
    kind, target = array.type, arrow_type(column.type)
    is_alike = any(holds(kind) and holds(target) for holds in _ALIKE)
    if not is_alike or column.null_if or (column.type.base in TIMES and column.format != "iso"):
        return None
    if pa.types.is_decimal(kind) and kind.precision - kind.scale + target.scale > _DECIMAL_DIGITS:
        return None  # Arrow adds the places first, and does not always see that this wrapped around
    with suppress(pa.ArrowInvalid):
        if pa.types.is_decimal(kind):
            array.validate(full=True)  # a writer may store more digits than it declares
        return cast if _has_a_spelling(cast := array.cast(target)) else None
    return None


def _has_a_spelling(array: pa.Array) -> bool:
    if pa.types.is_floating(array.type):
        return not pc.is_finite(array).false_count
    if not pa.types.is_temporal(array.type):
        return True
    counts, in_a_day = (pa.int32(), 1) if array.type == pa.date32() else (pa.int64(), 86_400 * 10**6)
    ends = pc.min_max(array.view(counts)).as_py().values()
    return all((count or 0) // in_a_day in _DAYS for count in ends)


def from_json_texts(
    column: Column, texts: pa.Array, path: JsonPath = _WHOLE
) -> tuple[pa.Array, dict[int, str]]:
    """`to_array` for what lies at a path in each of these JSON documents."""
    values, unreadable = [], {}
    for index, document in enumerate(texts.to_pylist()):
        try:
            body = Body((document or "null").encode())
            values.append(body.value(_WHOLE))
            if body.is_mended:
                unreadable[index] = "holds a NUL or a lone surrogate, which Postgres cannot"
        except BadData:
            values.append(None)
            unreadable[index] = "is not JSON"
    array, refused = to_array(column, path.pick(values))
    return array, refused | unreadable


def content(texts: pa.Array) -> bytes:
    """The bytes of them all, and perhaps more, which are searched much faster than each text is."""
    return bytes(texts.buffers()[2] or b"")


def all_match(texts: pa.Array, pattern: str) -> bool:
    """For a pattern with no line feed. One search of all of them takes a third of the time of one in each."""
    filled = texts.drop_null()
    if not len(filled) or (b"\n" in content(filled) and pc.match_substring(filled, "\n").true_count):
        return not len(filled)
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), "\n")
    return bool(pc.match_substring_regex(lines, rf"^(?:{pattern})(?:\n(?:{pattern}))*$")[0].as_py())


def with_nul(texts: pa.Array) -> list[int]:
    if b"\0" not in content(texts):
        return []
    return list(pc.indices_nonzero(pc.match_substring(texts, "\0")).to_pylist())


def one_by_one(column: Column, values: list[Any]) -> tuple[pa.Array, dict[int, str]]:
    convert, converted, refused = _converter(column), [], {}
    for index, value in enumerate(_with_nulls(column, values) if column.null_if or "" in values else values):
        try:
            converted.append(None if value is None else convert(value))
        except Refusal as refusal:
            converted.append(None)
            refused[index] = str(refusal)
    return pa.array(converted, arrow_type(column.type)), refused


def _converter(column: Column) -> Convert:
    if column.type.base == "time":
        return partial(times.time_of_day, column)
    return partial(times.convert, column) if column.type.base in TIMES else converter(column)


def _taken_whole(column: Column, values: list[Any]) -> pa.Array | None:
    """Arrow raises for a value that is not of the Python type which it is asked for."""
    kind, target = column.type, arrow_type(column.type)
    if kind.base == "jsonb":
        return _plain_json(values)
    first = type(next((value for value in values if value is not None), None))
    if first is NoneType:
        return pa.nulls(len(values), target)
    if first is (int if kind.base in INTEGER_BITS else {"text": str, "boolean": bool}.get(kind.base)):
        return pa.array(values, target)
    if first is int and column.format in EPOCHS and kind.base == "timestamptz":
        micros = pc.multiply_checked(pa.array(values, pa.int64()), EPOCHS[column.format])
        return micros.cast(target) if pc.max(pc.abs_checked(micros)).as_py() < _A_THOUSAND_YEARS else None
    is_number = first in (int, Raw) and kind.base in ("numeric", "double precision")
    if not is_number and first is not str:
        return None
    return cast_if_plain(column, _json_texts(values) if is_number else pa.array(values, pa.string()))


def _cast_where_plain(column: Column, texts: pa.Array) -> pa.Array:
    if pattern := _plain_spelling(column):
        with suppress(pa.ArrowInvalid):
            return _cast(column, pc.if_else(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts, None))
    return pa.nulls(len(texts), arrow_type(column.type))


def _cast(column: Column, texts: pa.Array) -> pa.Array:
    return (_to_microseconds(texts) if column.type.base in TIMES else texts).cast(arrow_type(column.type))


def _to_microseconds(texts: pa.Array) -> pa.Array:
    if not pc.match_substring_regex(pa.scalar(content(texts)), r"\.\d{7}").as_py():
        return texts
    return pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")


def _plain_spelling(column: Column) -> str | None:
    """The spellings that Arrow's cast reads exactly as the column's converter does."""
    kind = column.type
    if kind.base in TIMES:
        return _PLAIN_TIMES[kind.base] if column.format == "iso" else None
    if kind.base in INTEGER_BITS:
        return r"-?\d{1,18}"
    if kind.base == "double precision" or kind == ColumnType("numeric"):
        return r"-?(0|[1-9]\d{0,99})(\.\d{1,99})?"
    if kind.precision and kind.is_decimal128 and kind.scale < kind.precision:
        fraction = rf"(\.\d{{1,{kind.scale}}})?" if kind.scale else ""
        return rf"-?\d{{1,{kind.precision - kind.scale}}}{fraction}"
    return None if "%" in column.format else _PLAIN_TEXTS.get(kind.base)


def _json_texts(values: list[Any]) -> pa.Array:
    texts = pc.split_pattern(pa.array([_encode_lines(values)], pa.string()), "\n").flatten()[:-1]
    return pc.if_else(pc.equal(texts, "null"), None, texts)


def _plain_json(values: list[Any]) -> pa.Array | None:
    """Values with few brackets cannot be too deep, and short numbers are within Postgres's range."""
    texts = _json_texts(values)
    long = texts.filter(pc.greater(pc.binary_length(texts), 2 * MAX_DEPTH))
    brackets = pc.add(pc.count_substring(long, "["), pc.count_substring(long, "{"))
    is_deep = (pc.max(brackets).as_py() or 0) > MAX_DEPTH
    has_wide_number = pc.any(pc.match_substring_regex(long, r"\d{500}")).as_py()
    has_exponent = pc.any(pc.match_substring_regex(texts, r"\d[eE][-+]?\d{4,}([,\]}]|$)")).as_py()
    return None if is_deep or has_wide_number or has_exponent else texts
