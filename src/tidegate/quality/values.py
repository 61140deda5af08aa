"""A column's values as Postgres would hold them: how they compare, how a suite spells one, and their text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tidegate.config.columns import INTEGER_BITS, ColumnType
from tidegate.config.table import Table
from tidegate.config.window import EPOCH
from tidegate.quality import numbers
from tidegate.stores import far_times
from tidegate.stores.failing_rows import Row

# Values of one family can be compared with each other. Any other type is of the family "text".
_FAMILIES = {
    **dict.fromkeys([*INTEGER_BITS, "numeric", "double precision"], "number"),
    **dict.fromkeys(["date", "timestamp"], "local time"),
    "timestamptz": "instant",
    "time": "time of day",
    "duration": "duration",
    "boolean": "boolean",
}
_ROWS_AT_A_TIME = 10_000
_MOMENT = pa.timestamp("us")
_MICROSECOND = timedelta(microseconds=1)
_decode_json = msgspec.json.Decoder(float_hook=Decimal).decode

Mask = NDArray[np.bool_]
"""For each row, whether something holds."""


@dataclass(frozen=True)
class Values:
    type: ColumnType
    array: pa.ChunkedArray
    timezone: str | None = None

    @property
    def family(self) -> str:
        return _FAMILIES.get(self.type.base, "text")

    @property
    def is_numerical(self) -> bool:
        """Whether it is compared as numbers, as times are."""
        return self.family not in ("text", "boolean")

    def require_order(self) -> None:
        if self.family == "text" and self.type.base not in ("text", "uuid"):
            raise ValueError(
                f"{self.type} is compared as text, which is not its order. Cast it to another type"
            )

    def numbers(self) -> pa.ChunkedArray:
        """A time is its microseconds since 1970."""
        if self.family == "number":
            return self.array
        if self.family == "time of day":  # staged as text, since Arrow has no 24:00
            spans = pd.to_timedelta(self.array.to_pandas())
            return pa.chunked_array([pa.array(spans).cast(pa.duration("us")).cast(pa.int64())])
        times = self.array.cast(pa.timestamp("us")) if self.type.base == "date" else self.array
        return times.cast(pa.int64())

    def plain(self, *, in_arrow: bool = False) -> Any:
        """Text or booleans, spelled so that values which Postgres holds equal are equal."""
        if self.family == "boolean":
            return self.array.to_numpy()
        texts = self.array
        if self.type.base in ("jsonb", "text[]"):
            texts = _respelled(self._text(), lambda text: _canonical(_decode_json(text)))
        return pd.arrays.ArrowStringArray(texts) if in_arrow else _strings(texts)

    def read(self, value: Any) -> Any:
        """A value in a suite, in the form of `numbers` or `plain`. YAML has no dates, and 404 is a number."""
        match self.family:
            case "number":
                return _number(value)
            case "boolean":
                if (word := str(value).lower()) not in ("true", "false", "1", "0"):
                    raise ValueError(f"'{value}' is not true or false, as the column's values are")
                return word in ("true", "1")
            case "duration":
                if not isinstance(value, str):
                    raise ValueError(f"{value} has no unit. Write a duration such as '3 days'")
                return Decimal(pd.Timedelta(value) // _MICROSECOND)
            case "time of day":
                if not (clock := re.fullmatch(r"([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(\.[0-9]+)?)?", str(value))):
                    raise ValueError(f"'{value}' is not a time of day. Write it like '09:30:00'")
                return Decimal(pd.Timedelta(clock[1] + (clock[2] or ":00")) // _MICROSECOND)
            case "text":
                return self._read_text(value)
        return Decimal((self._read_time(value) - EPOCH) // _MICROSECOND)

    def show(self, number: Any) -> Any:
        """The value that one of `numbers` stands for."""
        if self.family == "number":
            return number
        if not far_times.is_usual(count := int(Decimal(number)), _MOMENT):
            return far_times.spell(count, _MOMENT)
        moment = EPOCH + count * _MICROSECOND
        if self.type.base == "time":
            return "24:00:00" if moment.day > 1 else str(moment.time())
        if self.type.base == "date":
            return str(moment.date())
        return str(moment if self.family == "instant" else moment.replace(tzinfo=None))

    def text(self) -> Any:
        """In numpy: what `::text` gives in a session in UTC. `jsonb` and `text[]` are JSON text."""
        return _strings(self._text())

    def _text(self) -> pa.ChunkedArray:
        kind, array = self.type, self.array
        if kind.base == "text[]":
            texts = [None if one is None else msgspec.json.encode(one) for one in array.to_pylist()]
            return pa.chunked_array([texts], pa.string())
        if kind.base == "double precision":
            return _respelled(array.cast(pa.string()), _float_text)
        if kind.base == "numeric":
            places = f".{kind.scale}" if kind.precision else ""
            return _respelled(array.cast(pa.string()), lambda text: format(Decimal(text), f"z{places}f"))
        if kind.base in ("timestamp", "timestamptz"):
            texts = array.cast(pa.timestamp("us")).cast(pa.string())
            texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
            return pc.binary_join_element_wise(texts, "+00" if kind.base == "timestamptz" else "", "")
        return array.cast(pa.string())

    def _read_text(self, value: Any) -> str:
        if self.type.base in ("jsonb", "text[]"):
            with suppress(msgspec.DecodeError):
                value = _decode_json(value) if isinstance(value, str) else value
            if self.type.base == "text[]" and not isinstance(value, list | tuple):
                raise ValueError(f"'{value}' is not a list, as the column's values are")
            return _canonical(value)
        if isinstance(value, list | tuple | dict):
            raise ValueError(f"{value} is not a single value, as the column's are")
        if self.type.base == "uuid":
            with suppress(ValueError):
                return str(UUID(str(value)))
        return str(value).lower() if isinstance(value, bool) else str(value)

    def _read_time(self, value: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise ValueError(f"'{value}' is not a time. Write 2026-01-31 or 2026-01-31T09:00:00Z") from None
        zone = ZoneInfo(self.timezone or "UTC")
        if self.family == "instant":
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)
        if moment.tzinfo and self.type.base == "timestamp":
            moment = moment.astimezone(zone)
        return moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Rows:
    """A batch's rows, which are read a column at a time."""

    table: Table
    count: int
    read: Callable[[str], pa.ChunkedArray]
    may_quote: bool = True
    """Whether their text may be shown in a finding."""
    split: Sequence["Rows"] = ()
    """The same rows in runs that each fit in memory. Empty: they are one such."""

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [one for one in parts if one.count] or parts[:1]
        if len(parts) == 1:
            return parts[0]

        def read(name: str) -> pa.ChunkedArray:
            return numbers.joined(one.read(name) for one in parts)

        return replace(parts[0], count=sum(one.count for one in parts), read=read, split=parts)

    @property
    def parts(self) -> Sequence["Rows"]:
        return self.split or [self]

    def placed_parts(self) -> Iterator[tuple[slice, "Rows"]]:
        end = 0
        for part in self.parts:
            yield slice(end, end := end + part.count), part

    def values(self, name: str) -> Values:
        column = self.table.columns[name]
        return Values(column.type, self.read(name), column.timezone)

    def where(self, mask: Mask) -> "Rows":
        if self.split:
            return Rows.joined([part.where(mask[place]) for place, part in self.placed_parts()])
        return replace(
            self, count=int(np.count_nonzero(mask)), read=lambda name: self.read(name).filter(mask)
        )

    def texts(self, checked: list[str], mask: Mask) -> Iterator[Row]:
        """Some rows, as they are reported for an expectation on the `checked` columns."""
        if not self.may_quote or not mask.any():
            return
        names = reported_columns(self.table, checked)
        for part in self.where(mask).parts:
            columns = list(map(part.values, names))
            for start in range(0, part.count, _ROWS_AT_A_TIME):
                texts = [Values(one.type, one.array.slice(start, _ROWS_AT_A_TIME)).text() for one in columns]
                yield from (dict(zip(names, row, strict=True)) for row in zip(*texts, strict=True))


def among_all(mask: Mask, selection: Mask) -> Mask:
    """A mask on the rows that `where(selection)` gives, as one on the rows that it was given."""
    wide = np.zeros(len(selection), bool)
    if mask.any():
        wide[selection] = mask
    return wide


def reported_columns(table: Table, checked: list[str]) -> list[str]:
    """Those by which a failing row is shown. With no key, a row is known only by all its values."""
    return list(dict.fromkeys([*table.key, *checked] if table.key else [*checked, *table.columns]))


def require_comparable(columns: Iterable[Values]) -> None:
    if len(kinds := {one.family: one.type for one in columns}) > 1:
        raise ValueError(f"{' and '.join(map(str, kinds.values()))} values cannot be compared")


def _number(value: Any) -> Decimal:
    with suppress(InvalidOperation):
        if (number := Decimal(str(value))).is_finite():
            return number
    raise ValueError(f"'{value}' is not a number, as the column's values are")


def _float_text(text: str) -> str:
    number = Decimal(text).normalize()
    if not number.is_finite() or -4 <= number.adjusted() < 15:
        return f"{number:f}"
    return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03}"


def _canonical(value: Any) -> str:
    """To Postgres neither the order of a JSON object's keys nor the spelling of a number counts."""
    if isinstance(value, dict):
        members = sorted(f"{_canonical(str(key))}:{_canonical(one)}" for key, one in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_canonical, value))}]"
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return format(Decimal(str(value)).normalize(numbers.EXACT), "zf")
    return msgspec.json.encode(value).decode()


def _respelled(texts: pa.ChunkedArray, spell: Callable[[str], str]) -> pa.ChunkedArray:
    distinct = texts.unique().drop_null()
    return pa.array(map(spell, distinct.to_pylist()), pa.string()).take(pc.index_in(texts, distinct))


def _strings(texts: pa.ChunkedArray) -> Any:
    # Equal texts share one Python string, which would otherwise take 60 bytes a row.
    coded = (chunk.dictionary_encode(null_encoding="encode") for chunk in texts.chunks)
    parts = [one.dictionary.to_numpy(zero_copy_only=False)[one.indices.to_numpy()] for one in coded]
    return np.concatenate(parts) if parts else np.array([], object)
