"""Windows over a pipeline's incremental column."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from tidegate.spec.columns import EPOCHS, INTEGER_BITS, Column
from tidegate.spec.source import Incremental

Bound = Any
"""A value of the incremental column: an int, a date or a datetime, as its type demands."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_UNITS = [timedelta(seconds=seconds) for seconds in (0.001, 1, 60, 3600, 86400, 31 * 86400)]


@dataclass(frozen=True)
class Window:
    """[since, until), as ISO 8601 or integers. None leaves that side open."""

    since: str | None = None
    until: str | None = None

    def __bool__(self) -> bool:
        return self.since is not None or self.until is not None

    def __str__(self) -> str:
        return f"[{self.since or 'the beginning'}, {self.until or 'now'})"


@dataclass(frozen=True)
class Axis:
    """The incremental column, as the line on which windows and the watermark lie."""

    settings: Incremental
    column: Column

    @property
    def name(self) -> str:
        return self.settings.column

    @property
    def is_integer(self) -> bool:
        return self.column.type.base in INTEGER_BITS

    @property
    def label(self) -> str:
        """Names the axis in the ledger, so that bounds kept for another column are never read as its own."""
        return f"{self.name} {'integer' if self.is_integer else self.column.type}"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone or self.column.timezone or "UTC")

    @property
    def start(self) -> Bound:
        return self.parse(self.settings.start)

    def parse(self, text: str | None, *, is_end: bool = False) -> Bound:
        """A bound as people type it, and as `text` keeps it. With no offset it lies in the axis's zone."""
        if text is None:
            return None
        if self.is_integer:
            if not re.fullmatch("-?[0-9]{1,19}", text):
                raise ValueError(f"'{text}' is not an integer, as the column '{self.name}' is.")
            return int(text)
        try:
            moment = datetime.fromisoformat(text)
            return self.at(moment if moment.tzinfo else moment.replace(tzinfo=self.zone), is_end=is_end)
        except (ValueError, OverflowError):
            raise ValueError(f"'{text}' is not a time. Write 2026-01-31 or 2026-01-31T09:00:00Z.") from None

    def bounds(self, window: Window) -> tuple[Bound, Bound]:
        return self.parse(window.since), self.parse(window.until, is_end=True)

    @staticmethod
    def text(bound: Bound) -> str | None:
        if bound is None:
            return None
        return bound.isoformat() if isinstance(bound, date) else str(bound)

    def at(self, moment: datetime, *, is_end: bool = False) -> Bound:
        """The column's value at a moment. An end that falls inside a day takes in that day."""
        if self.is_integer:
            return None
        if self.column.type.base == "timestamptz":
            return moment.astimezone(UTC)
        local = moment.astimezone(self.zone).replace(tzinfo=None)
        if self.column.type.base == "timestamp":
            return local
        return local.date() + timedelta(days=is_end and local.time() != time())

    def look_back(self, watermark: Bound) -> Bound:
        lookback = self.settings.lookback
        if not lookback:
            return watermark
        if self.is_integer:
            return watermark - lookback
        return self.at(self._moment(watermark).astimezone(UTC) - lookback)  # type: ignore[operator]

    def just_before(self, bound: Bound) -> Bound:
        if self.is_integer:
            return bound - 1
        return bound - (timedelta(seconds=1) if isinstance(bound, datetime) else timedelta(days=1))

    def spell(self, bound: Bound, *, is_end: bool = False) -> str | int:
        """A bound as the API takes it. A coarse format widens the window and never narrows it."""
        if self.is_integer:
            return int(bound)
        moment = self._moment(bound)
        spelled = self._spell(moment)
        if is_end and spelled == self._spell(moment - _TICK):
            later = (self._spell(moment + unit) for unit in _UNITS)
            return next((text for text in later if text != spelled), spelled)
        return spelled

    def _moment(self, bound: Bound) -> datetime:
        moment: datetime = bound if isinstance(bound, datetime) else datetime.combine(bound, time())
        return moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def _spell(self, moment: datetime) -> str | int:
        spelling = self.settings.format or self.column.format
        if spelling in EPOCHS:
            return (moment - EPOCH) // (_TICK * EPOCHS[spelling])
        if spelling != "iso":
            return moment.strftime(spelling)
        return (moment.date() if self.column.type.base == "date" else moment).isoformat()
