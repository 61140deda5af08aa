"""Counts which fields the records have, so that the load can tell when the API changes."""

from collections import Counter
from typing import Any

from tidegate.spec.paths import JsonPath
from tidegate.spec.table import Table

_MAX_FIELDS = 2_000  # an object with more is a map, whose keys are data


class Census:
    """Looks into each record, and into each object on the way to a column."""

    def __init__(self, table: Table) -> None:
        paths = [column.path for column in table.columns.values() if not column.parent]
        ways = {
            JsonPath(path[:end]) for path in paths for end in range(len(path)) if isinstance(path[end], str)
        }
        self._counts: dict[JsonPath, Counter[str]] = {way: Counter() for way in ways}
        self._declared = {path[:end] for path in paths for end in range(1, len(path) + 1)}
        self._records = 0

    def add(self, records: list[Any]) -> None:
        self._records += len(records)
        for way, counts in self._counts.items():
            layouts = Counter(map(tuple, [one for one in way.pick(records) if type(one) is dict]))
            for keys, count in layouts.items():
                counts.update(dict.fromkeys(keys, count))
            if len(counts) > _MAX_FIELDS:
                self._counts[way] = Counter(
                    {key: n for key, n in counts.items() if (*way, key) in self._declared}
                )

    def shares(self) -> dict[str, float]:
        return {
            str(JsonPath([*way, key])): count / self._records
            for way, counts in sorted(self._counts.items(), key=lambda item: str(item[0]))
            for key, count in counts.items()
        }
