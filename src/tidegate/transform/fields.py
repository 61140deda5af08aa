"""Picks each column's values out of the records, and counts their fields, by which the load sees a change.

Records are decoded as dicts until their fields are known, and then as structs of those fields, which takes
half the time and passes over what no column reads. A chunk that does not fit the structs is decoded as
dicts, and so teaches them. A property test holds the two to one result.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import astuple

from tidegate.config.paths import JsonPath, pick_all
from tidegate.config.table import Table
from tidegate.stores.secrets import mask
from tidegate.transform.chunks import Chunk

_MAX_FIELDS = 2_000  # an object with more is a map, whose keys are data
_MIN_FILLED = 0.25  # below this share of its fields, a struct is slower than a dict
_UNFIT_FOR_A_STRUCT = re.compile(r'[\\"\x00-\x1f]')

Tally = tuple[int, dict[JsonPath, tuple[int, Counter[str]]]]
"""How many records there were and, for each place in them, how many objects, and how many with each field."""


@dataclass(frozen=True)
class Misfit:
    """A value on the way to a column, into which the column's path cannot go."""

    value: Any
    reason: str


class Picked(dict[JsonPath, list[Any]]):
    """The values at each column's path."""

    def __init__(self) -> None:
        self.misfits: defaultdict[JsonPath, dict[int, Misfit]] = defaultdict(dict)


def from_parents(table: Table, parents: list[Any]) -> Picked:
    root = _Place(JsonPath(), {one.path for one in table.columns.values() if one.parent})
    return root.pick(parents, Picked(), are_structs=False)


class FieldCounter:
    """Looks into each record, and into each object on the way to a column."""

    def __init__(self, table: Table) -> None:
        self._former = {table.columns[name].path: path for name, path in table.former_paths.items()}
        paths = {one.path for one in table.columns.values() if one.in_record}
        self._root = _Place(JsonPath(), {*paths, *self._former.values()})
        self._records = 0
        self._decode: Callable[[Raw], Any] | None = None

    def read(self, chunk: Chunk) -> Picked:
        structs = self._structs(chunk.raws) if self._records else None
        chunk.decoded = structs or chunk.records()
        picked = self.add(chunk.decoded, are_structs=bool(structs))
        for path, former in self._former.items():
            for index, value in enumerate(picked[former]):
                if value is not None and picked[path][index] is None and path[0] not in chunk.record(index):
                    picked[path][index] = value
        return picked

    def add(self, records: list[Any], *, are_structs: bool = False) -> Picked:
        self._records += len(records)
        return self._root.pick(records, Picked(), are_structs=are_structs)

    def tally(self) -> Tally:
        return self._records, {place.path: (place.objects, place.seen) for place in self._root.places()}

    def add_tally(self, tally: Tally) -> None:
        """That of another counter, for the same table."""
        self._records += tally[0]
        for place in self._root.places():
            place.count(*tally[1][place.path])

    def shares(self) -> dict[str, float]:
        counts = Counter(dict(chain.from_iterable(place.counts() for place in self._root.places())))
        for path, former in self._former.items():
            if counts[former]:
                counts[path] = min(self._records, counts[path] + counts[former])
        return {str(path): count / self._records for path, count in counts.items()}

    def _structs(self, raws: list[Raw]) -> list[Any] | None:
        self._decode = self._decode or msgspec.json.Decoder(self._root.struct_type(), float_hook=Raw).decode
        with suppress(ValueError, RecursionError):
            return list(map(self._decode, raws))
        self._decode = None
        return None


class _Place:
    """One place in the records, and those below it that lead to columns."""

    def __init__(self, path: JsonPath, columns: Collection[JsonPath]) -> None:
        self.path, self._is_column = path, path in columns
        self._inner_columns = [column for column in columns if column != path]
        by_step = defaultdict(list)
        for column in self._inner_columns:
            by_step[column[len(path)]].append(column)
        self._below = {step: _Place(JsonPath([*path, step]), paths) for step, paths in by_step.items()}
        self._keys = [step for step in self._below if isinstance(step, str)]
        self._expected = {dict if isinstance(step, str) else list for step in self._below}
        self.objects = 0
        self.seen: Counter[str] = Counter()
        self._struct: Any = None

    def places(self) -> Iterator["_Place"]:
        yield self
        for step in sorted(self._below, key=str):
            yield from self._below[step].places()

    def counts(self) -> Iterator[tuple[JsonPath, int]]:
        for key, count in self.seen.items():
            yield JsonPath([*self.path, key if key in self._below else mask(key)]), count

    def count(self, objects: int, fields: Counter[str]) -> None:
        self.objects += objects
        self.seen.update(fields)
        if len(self.seen) > _MAX_FIELDS:
            self.seen = Counter({key: n for key, n in self.seen.items() if key in self._below})

    def struct_type(self) -> Any:
        """The type as which msgspec is to decode this place, by what was seen here so far."""
        self._struct = None
        is_dense = self.seen.total() >= _MIN_FILLED * self.objects * len(self.seen)
        is_plain = len(self._keys) == len(self._below) and not self._is_column
        if not (self.seen and is_dense and is_plain) or any(map(_UNFIT_FOR_A_STRUCT.search, self.seen)):
            return Any
        names = {f"f{number}": key for number, key in enumerate(self.seen)}
        fields: list[Any] = [
            (name, self._below[key].struct_type() if key in self._below else Raw)
            + (() if self.seen[key] == self.objects else (UNSET,))
            for name, key in names.items()
        ]
        self._struct = msgspec.defstruct(
            "Fields", fields, rename=names, kw_only=True, forbid_unknown_fields=True, gc=False
        )
        self._fields = msgspec.structs.fields(self._struct)
        self._blank = self._struct(**{field.name: None for field in self._fields if field.required})
        return self._struct | None

    def pick(self, values: list[Any], picked: Picked, *, are_structs: bool) -> Picked:
        if self._is_column:
            picked[self.path] = values
        are_structs = are_structs and self._struct is not None
        # A misfit is never decoded as a struct.
        if self._below and not are_structs and (misfits := self._misfits(values)):
            for column in self._inner_columns:
                picked.misfits[column] |= misfits
        inner = self._from_structs(values) if are_structs else self._from_dicts(values)
        for step, place in self._below.items():
            found = inner.get(JsonPath([step]))
            place.pick(found or [None] * len(values), picked, are_structs=are_structs and bool(found))
        return picked

    def _misfits(self, values: list[Any]) -> dict[int, Misfit]:
        """APIs also write "none" as "", [], {}, false or 0, so only other values would be lost."""
        if set(map(type, filter(None, values))) <= self._expected:
            return {}
        where = f"at '{self.path}'" if self.path else "the whole record"
        reason = f"is {where}, where {'an object' if self._keys else 'a list'} is expected"
        indexes = [index for index, value in enumerate(values) if value and type(value) not in self._expected]
        return {index: Misfit(values[index], reason) for index in indexes}

    def _from_dicts(self, values: list[Any]) -> dict[JsonPath, list[Any]]:
        if self._keys:
            shapes, fields = Counter(map(tuple, [one for one in values if type(one) is dict])), Counter[str]()
            for keys, count in shapes.items():
                fields.update(dict.fromkeys(keys, count))
            self.count(shapes.total(), fields)
        return pick_all([JsonPath([step]) for step in self._below], values)

    def _from_structs(self, values: list[Any]) -> dict[JsonPath, list[Any]]:
        objects = len(list(filter(None, values)))
        structs = values if objects == len(values) else [one or self._blank for one in values]
        self.objects += objects
        # Slicing one long list is twice as quick as asking each struct for each field.
        cells = list(chain.from_iterable(map(astuple, structs)))
        picked = {}
        for number, field in enumerate(self._fields):
            key = field.encode_name
            found = cells[number :: len(self._fields)] if key in self._below or not field.required else []
            self.seen[key] += objects if field.required else len(found) - found.count(UNSET)
            if key in self._below:
                picked[JsonPath([key])] = (
                    found if field.required else [None if one is UNSET else one for one in found]
                )
        return picked
