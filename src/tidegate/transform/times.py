"""From one JSON value to a date or a time. Nothing is guessed: not a zone, nor an hour that came twice."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from tidegate.config.columns import EPOCHS, Column
from tidegate.config.window import EPOCH
from tidegate.transform.values import Refusal, number, text

# fromisoformat alone takes the offset in 2026-01-31+02:00 for a time, and 10.5 hours for half a second.
_ISO = re.compile(
    r"([0-9]{4}-?[0-9]{2}-?[0-9]{2}(?:[T ][0-9]{2}:?[0-9]{2}(?::?[0-9]{2}(?:[.,][0-9]+)?)?)?)"
    r"(?:(?<=...........) ?(Z|UTC|[-+][0-9]{2}(?::?[0-5][0-9])?))?"
)
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:[.,]([0-9]+))?)?")
# .NET counts from 1970 in UTC. The offset says only where the sender was.
_DOTNET = re.compile(r"\\?/Date\((-?[0-9]+)(?:[-+][0-9]{4})?\)\\?/")
_MAX_EPOCH_DIGITS = 18
_strptime = lru_cache(4096)(datetime.strptime)  # it is slow, and a column of dates repeats itself


def convert(column: Column, value: Any) -> date | datetime:
    try:
        moment = _read(column.format, value)
        zone = ZoneInfo(column.timezone) if column.timezone else None
        if column.type.base == "timestamptz":
            return (moment if moment.tzinfo else _place(moment, zone, column.ambiguous)).astimezone(UTC)
        if moment.tzinfo and (zone or moment.utcoffset() or column.type.base == "timestamp"):
            if not zone and column.format not in EPOCHS:
                raise Refusal(
                    f"has an offset, which {column.type} would lose; use timestamptz, or set `timezone`"
                )
            moment = moment.astimezone(zone or UTC)
    except OverflowError:
        raise Refusal("is outside the years 1 to 9999") from None
    if column.type.base == "timestamp":
        return moment.replace(tzinfo=None)
    if moment.time() != time():
        raise Refusal("has a time of day, which a date would lose")
    return moment.date()


def time_of_day(column: Column, value: Any) -> str:
    """As Postgres spells it, which has 24:00 for the end of a day."""
    spelled = text(value)
    if column.format != "iso":
        moment = _read(column.format, value)
        if moment.tzinfo or moment.date() != date(1900, 1, 1):
            raise Refusal("has a date or an offset, which a time would lose")
        spelled = moment.time().isoformat()
    if re.fullmatch(r"24:00(:00(\.0+)?)?", spelled):
        return "24:00:00"
    if not (match := _CLOCK.fullmatch(spelled)):
        raise Refusal("is not a time of day, such as 09:30:00; for another spelling, set `format`")
    hour, minute, second, fraction = match.groups("00")
    return f"{hour:0>2}:{minute}:{second}" + f".{fraction[:6]}".rstrip("0").rstrip(".")


def offset_all_day(zone: str, day: date) -> timedelta | None:
    """None if the clocks change on that day."""
    ends = [datetime.combine(day, clock, ZoneInfo(zone)) for clock in (time.min, time.max)]
    offsets = {end.replace(fold=fold).utcoffset() for end in ends for fold in (0, 1)}
    return offsets.pop() if len(offsets) == 1 else None


def _read(spelling: str, value: Any) -> datetime:
    if spelling in EPOCHS:
        if (count := number(value)).adjusted() > _MAX_EPOCH_DIGITS:
            raise OverflowError
        top, bottom = count.as_integer_ratio() if count.adjusted() > -_MAX_EPOCH_DIGITS else (0, 1)
        return EPOCH + timedelta(microseconds=top * EPOCHS[spelling] // bottom)
    try:
        if spelling != "iso":
            moment = _strptime(text(value), spelling)
            # strptime reads a zone's name, and then drops it.
            if not moment.tzinfo and re.search(r"\b(GMT|UTC)\b|[0-9]Z$", text(value).upper()):
                return moment.replace(tzinfo=UTC)
            if moment.tzinfo or "%Z" not in spelling:
                return moment
        elif type(value) is str and (match := _ISO.fullmatch(value.upper())):
            return datetime.fromisoformat(match[1] + (match[2] or "").replace("UTC", "Z"))
        elif type(value) is str and (match := _DOTNET.fullmatch(value)):
            return _read("epoch_ms", match[1])
    except ValueError:
        pass
    if spelling == "iso":
        raise Refusal("is not a valid ISO 8601 date or time; for another spelling, set `format`")
    raise Refusal(f"is not a valid date or time in the format {spelling}")


def _place(local: datetime, zone: ZoneInfo | None, ambiguous: str) -> datetime:
    if zone is None:
        raise Refusal("has no offset; set `timezone` on the column")
    earlier, later = local.replace(tzinfo=zone), local.replace(tzinfo=zone, fold=1)
    if earlier.utcoffset() != later.utcoffset():
        came_twice = earlier.timestamp() < later.timestamp()
        if not came_twice or ambiguous == "reject":
            way_out = "; set `ambiguous` to earlier or later" * came_twice
            raise Refusal(f"comes twice or never in {zone}, where the clocks changed{way_out}")
    return later if ambiguous == "later" else earlier
