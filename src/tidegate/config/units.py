"""Small values with a spelling of their own: durations, rates, tolerances, names and time zones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from tidegate.config.base import suggest

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"([0-9]{1,6}(?:\.[0-9]+)?)"


def duration(given: object) -> timedelta:
    if match := re.fullmatch(rf"{_NUMBER} ?([smhd])", str(given)):
        return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])
    raise ValueError(f"'{given}' is not a duration. Write a number and s, m, h or d, such as 30m.")


def spell(span: timedelta, units: Sequence[str] = "dhms") -> str:
    """A duration in its two largest units, such as `3h 5m`."""
    minutes, seconds = divmod(max(0, int(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = list(zip((days, hours, minutes, seconds), units, strict=True))
    first = next((index for index, (count, _) in enumerate(parts) if count), None)
    return "0s" if first is None else " ".join(f"{n}{unit}" for n, unit in parts[first : first + 2] if n)


def spell_moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def spell_names(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _positive(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero.")
    return span


def _per_second(given: object) -> float:
    match = re.fullmatch(rf"{_NUMBER} ?/ ?([1-9][0-9]*)?([smhd])", str(given))
    if not match or not float(match[1]):
        raise ValueError(f"'{given}' is not a rate. Write it like 20/s, 600/m or 100/10s.")
    return float(match[1]) / (int(match[2] or 1) * _SECONDS[match[3]])


@dataclass(frozen=True)
class Tolerance:
    """How many rejects a batch may have: a number of rows, or a percentage of them."""

    amount: Decimal = Decimal(0)
    percent: bool = False

    def allows(self, rejected: int, extracted: int) -> bool:
        return rejected <= (self.amount * extracted / 100 if self.percent else self.amount)

    def __str__(self) -> str:
        return f"{self.amount}%" if self.percent else str(self.amount)


def _tolerance(given: object) -> Tolerance:
    if re.fullmatch("[0-9]+", str(given)):
        return Tolerance(Decimal(str(given)))
    if (match := re.fullmatch(f"{_NUMBER} ?%", str(given))) and Decimal(match[1]) <= 100:
        return Tolerance(Decimal(match[1]), percent=True)
    raise ValueError(f"'{given}' is neither a number of rows, such as 10, nor a share, such as 1%.")


def _time_of_day(given: object) -> time:
    if match := re.fullmatch("([01]?[0-9]|2[0-3]):([0-5][0-9])", str(given)):
        return time(int(match[1]), int(match[2]))
    raise ValueError(f"'{given}' is not a time of day. Write it like 09:00 or 17:30.")


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest(name, available_timezones(), "Write it like UTC or Europe/Berlin.")
        raise ValueError(f"'{name}' is not a time zone. {hint}") from None
    return name


def _cron(line: str) -> str:
    from croniter import croniter

    if len(line.split()) not in (1, 5) or not croniter.is_valid(line, strict=True):
        raise ValueError(f"""'{line}' is not a cron line. Write five fields, like "0 * * * *", or @daily.""")
    return line


def _connection_id(name: str) -> str:
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise ValueError(f"'{name}' is not a connection id. Use lower-case letters, digits and _.")
    return name


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Duration = Annotated[
    timedelta, PlainValidator(duration, json_schema_input_type=str), AfterValidator(_positive)
]
Rate = Annotated[float, PlainValidator(_per_second, json_schema_input_type=str)]
MaxRejected = Annotated[Tolerance, PlainValidator(_tolerance, json_schema_input_type=int | str)]
TimeOfDay = Annotated[time, PlainValidator(_time_of_day, json_schema_input_type=str)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Cron = Annotated[str, AfterValidator(_cron)]
ConnectionId = Annotated[str, AfterValidator(_connection_id)]
LISTED = BeforeValidator(_listed, json_schema_input_type=list[str] | str)
Names = Annotated[tuple[str, ...], LISTED]
