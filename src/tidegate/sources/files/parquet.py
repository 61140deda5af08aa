"""A Parquet file, as runs of rows. They are spelled in JSON to meet the same rules as an API's values."""

import math
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tidegate.config.columns import Column, Unread
from tidegate.config.paths import JsonPath
from tidegate.config.table import Table
from tidegate.errors import BadData
from tidegate.sources.files.header import by_header, place_columns
from tidegate.sources.files.text import seekable
from tidegate.stores.batch import encode
from tidegate.stores.secrets import quotable
from tidegate.transform.json_body import Body, decode

_ROWS = 8_192
_TO_THE_SECOND = len("2026-01-31 10:00:00")
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097
_EPOCH = datetime.fromisoformat("1970-01-01")
_PYTHONS_DAYS = range((datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days + 1)  # noqa: DTZ901


@dataclass(frozen=True)
class Run:
    """Some thousands of a file's rows."""

    rows: pa.RecordBatch
    twins: pa.RecordBatch
    """The same, with Spark's times in nanoseconds."""
    taken: dict[str, int]
    """The place of each field that the table reads, by the name that the table has for it."""
    readers: list[Column]

    @cached_property
    def unread(self) -> dict[str, None]:
        names = self.rows.schema.names
        read = {names[at] for at in self.taken.values()}
        return dict.fromkeys(name for name in names if name not in read)

    def part(self, start: int, length: int) -> "Run":
        return replace(self, rows=self.rows.slice(start, length), twins=self.twins.slice(start, length))

    def values(self, name: str) -> list[Any]:
        at, own = self.taken[name], [one for one in self.readers if one.path[:1] == (name,)]
        is_text = any(one.type.base == "text" and len(one.path) == 1 for one in own)
        with _told_if_unreadable():
            return _values(
                name, self.rows[at], self.twins[at], {one.type.base for one in own}, is_text=is_text
            )

    def records(self) -> Iterator[dict[str, Any]]:
        rows = zip(*map(self.values, self.taken), strict=True)
        return (self.unread | dict(zip(self.taken, row, strict=True)) for row in rows)

    def body(self) -> Body:
        return Body(b"\n".join(map(encode, self.records())), lines=True)


def parquet_runs(stream: IO[bytes], table: Table | None, optional: Collection[str]) -> Iterator[Run]:
    with seekable(stream) as content, _told_if_unreadable():
        opened = partial(pq.ParquetFile, pa.PythonFile(content, "r"), buffer_size=2**20, pre_buffer=False)
        # Spark's INT96 times wrap around outside 1677 to 2262 if read as nanoseconds, and else lose those.
        file = opened(coerce_int96_timestamp_unit="us")
        has_int96 = any(file.schema.column(at).physical_type == "INT96" for at in range(len(file.schema)))
        in_nanoseconds = opened().iter_batches(_ROWS, use_threads=False) if has_int96 else iter(())
        taken = _taken(file.schema_arrow.names, table, optional)
        readers = [one for one in table.columns.values() if one.in_record] if table else []
        for rows in file.iter_batches(_ROWS, use_threads=False):
            yield Run(rows, next(in_nanoseconds, rows), taken, readers)


@contextmanager
def _told_if_unreadable() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise BadData(f"It cannot be read as Parquet: {str(error).partition(chr(10))[0]}") from None


def stored_types(stream: IO[bytes]) -> dict[JsonPath, pa.DataType]:
    """Of each column, and of the fields in each struct. The file has been read before."""
    with seekable(stream) as content:
        fields = [(JsonPath([one.name]), one.type) for one in pq.read_schema(pa.PythonFile(content, "r"))]
    for path, kind in fields:
        fields += (
            [(JsonPath([*path, one.name]), one.type) for one in kind] if pa.types.is_struct(kind) else []
        )
    return dict(fields)


def _taken(names: list[str], table: Table | None, optional: Collection[str]) -> dict[str, int]:
    if table is None or not all(column.path for column in table.columns.values()):
        return place_columns(names, {name: name for name in names}, ())
    columns = by_header(table, names).columns
    wanted = {name: str(column.path[0]) for name, column in columns.items() if column.in_record}
    places = place_columns(names, wanted, optional)
    taken = {str(table.columns[name].path[0]): at for name, at in places.items()}
    if any(isinstance(column, Unread) for column in table.columns.values()):
        return {name: at for at, name in enumerate(names) if at not in places.values()} | taken
    return taken


def _values(name: str, column: pa.Array, twin: pa.Array, kinds: set[str], *, is_text: bool) -> list[Any]:
    """`kinds` are the types of the table's columns that read it."""
    try:
        values = _json_values(column)
        if isinstance(column.type, pa.JsonType) and not is_text:
            return list(map(_parsed, values))
        values = values if twin.type == column.type else list(map(_finer, values, _json_values(twin)))
        return _spelled(values, kinds) if _has_bytes(column.type) else values
    except BadData as error:
        raise BadData(f"Its column '{name}' {error}") from None


def _has_bytes(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_bytes(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _has_bytes(kind.value_type)
    return is_binary(kind) or any(_has_bytes(kind.field(at).type) for at in range(kind.num_fields))


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def _spelled(value: Any, kinds: Collection[str]) -> Any:
    """Bytes as text where they are, since older programs mark no strings, and else in hex."""
    if isinstance(value, list):
        return [_spelled(one, kinds) for one in value]
    if isinstance(value, dict):
        return {key: _spelled(one, kinds) for key, one in value.items()}
    if not isinstance(value, bytes):
        return value
    if "bytea" not in kinds:
        with suppress(UnicodeDecodeError):
            return value.decode()
        if "text" in kinds:
            raise BadData("holds bytes that are not text. Make the column bytea.")
    return f"\\x{value.hex()}"


def _parsed(text: str | None) -> Any:
    try:
        return text and decode(text)
    except (ValueError, RecursionError):
        raise BadData("is marked as JSON, and has a value that is not. Read it as text.") from None


def _finer(value: Any, twin: Any) -> Any:
    """The value with the nanoseconds of its twin's times, where those did not wrap around."""
    match value:
        case dict() if len(value) == len(twin):
            values = map(_finer, value.values(), twin.values())
            return dict(zip(map(_finer, value, twin), values, strict=True))
        case list():
            return list(map(_finer, value, twin))
        case str() if value[:_TO_THE_SECOND] == twin[:_TO_THE_SECOND]:
            return twin
    return value


def _json_values(array: pa.Array, *, is_nested: bool = False) -> list[Any]:
    """Values of any type and depth. Where JSON would lose something, the error reads on from the column."""
    kind = array.type
    if isinstance(kind, pa.UuidType):
        return [one and str(uuid.UUID(bytes=one)) for one in array.storage.to_pylist()]
    if isinstance(kind, pa.BaseExtensionType):
        inner = array.storage.cast(pa.bool_()) if isinstance(kind, pa.Bool8Type) else array.storage
        return _json_values(inner, is_nested=is_nested)
    if pa.types.is_dictionary(kind):
        return _json_values(array.dictionary_decode(), is_nested=is_nested)
    if pa.types.is_struct(kind):
        return _structs(array)
    if pa.types.is_map(kind):
        pairs = _lists(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        return [None if row is None else _object([tuple(one.values()) for one in row]) for row in pairs]
    if pa.types.is_nested(kind):
        return _lists(array)
    if pa.types.is_temporal(kind):
        return _times(array, is_nested=is_nested)
    return _scalars(array)


def _structs(array: pa.StructArray) -> list[Any]:
    names = list(_object([(field.name, None) for field in array.type]))
    fields = [_json_values(field, is_nested=True) for field in array.flatten()]
    rows = zip(array.is_valid().to_pylist(), *fields, strict=True)
    return [dict(zip(names, row, strict=True)) if is_valid else None for is_valid, *row in rows]


def _lists(array: pa.Array) -> list[Any]:
    items = iter(_json_values(array.flatten(), is_nested=True))
    lengths = pc.list_value_length(array).to_pylist()
    return [None if length is None else list(islice(items, length)) for length in lengths]


def _object(pairs: list[tuple[Any, ...]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        spelled = _spelled(key, ())
        name = encode(spelled).decode() if isinstance(key, dict | list) else str(spelled)
        if name in found:
            raise BadData(
                f"has the key {quotable(repr(name[:60]))} twice in one value. Write it with each key once."
            )
        found[name] = value
    return found


def _scalars(array: pa.Array) -> list[Any]:
    """The encoder would write NaN as null."""
    if pa.types.is_float32(array.type):
        array = array.cast(pa.string())  # so that 0.1 stays 0.1
    elif not pa.types.is_floating(array.type):
        return list(array.to_pylist())
    floats = array.cast(pa.float64()).to_pylist()
    return [one if one is None or math.isfinite(one) else str(one) for one in floats]


def _times(array: pa.Array, *, is_nested: bool) -> list[Any]:
    kind = array.type
    if pa.types.is_date64(kind):
        return _times(array.cast(pa.date32(), safe=False), is_nested=is_nested)
    counts = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    digits = _DIGITS[getattr(kind, "unit", "s")]
    if pa.types.is_duration(kind):
        return [None if one is None else _duration(one, digits) for one in counts.to_pylist()]
    if pa.types.is_time(kind):
        return [None if one is None else _clock(one, digits) for one in counts.to_pylist()]
    in_a_day = 1 if pa.types.is_date(kind) else _DAY * 10**digits

    def is_far(count: int | None) -> bool:
        return count is not None and (count // in_a_day not in _PYTHONS_DAYS or count == -(2**63))

    if any(map(is_far, pc.min_max(counts).as_py().values())):
        # Arrow and Python both fail for such a time, and the others must be spelled as they always are.
        return [
            _far(count, kind) if is_far(count) else _times(array[at : at + 1], is_nested=is_nested)[0]
            for at, count in enumerate(counts.to_pylist())
        ]
    if is_nested:
        with suppress(OverflowError, ValueError, KeyError):  # the zone is unknown, or leads past 9999
            return [one and one.isoformat() for one in array.to_pylist()]
    # In UTC, since an old zone's offset has seconds, which the text would drop.
    in_utc = array.cast(pa.timestamp(kind.unit, "UTC")) if getattr(kind, "tz", None) else array
    return list(in_utc.cast(pa.string()).to_pylist())


def _far(count: int, kind: pa.DataType) -> str:
    """A date or time in any year. The calendar repeats after 400."""
    is_date, digits = pa.types.is_date(kind), _DIGITS[getattr(kind, "unit", "s")]
    days, rest = (count, 0) if is_date else divmod(count, _DAY * 10**digits)
    cycles, days = divmod(days, _DAYS_IN_400_YEARS)
    day = _EPOCH + timedelta(days)
    year = day.year + 400 * cycles
    date = f"{'-' * (year < 0)}{abs(year):04}-{day:%m-%d}"
    return date if is_date else f"{date}T{_clock(rest, digits)}{'Z' * bool(kind.tz)}"


def _clock(count: int, digits: int) -> str:
    seconds, fraction = _split(count, digits)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"


def _duration(count: int, digits: int) -> str:
    seconds, fraction = _split(abs(count), digits)
    days, seconds = divmod(seconds, _DAY)
    clock = f"T{seconds}{fraction}S" if seconds or fraction else ""
    return f"{'-' * (count < 0)}P{f'{days}D' if days or not clock else ''}{clock}"


def _split(count: int, digits: int) -> tuple[int, str]:
    """Whole seconds, and the fraction with no, six or nine digits."""
    seconds, nanos = divmod(count * 10 ** (9 - digits), 10**9)
    return seconds, f".{nanos:09}".removesuffix("000") if nanos else ""
