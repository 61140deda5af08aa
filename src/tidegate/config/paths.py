"""Paths into JSON, such as `address.city`, `data[-1].id` or `["a.b"]`. `$` is the whole value."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Annotated, Any, NamedTuple, Self

from pydantic import PlainValidator

_STEP = re.compile(r"""\[(-?[0-9]+)\]|\["([^"]*)"\]|\['([^']*)'\]|(?:^|(?<=.)\.)([^.\[\]]+)""")
EACH_VALUE, EACH_ITEM = "*", "[*]"
"""Steps that only `records` takes: into each value of an object, and into each item of a list."""
_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class JsonPath(tuple[str | int, ...]):
    """The keys and indexes that lead to a value."""

    __slots__ = ()

    @classmethod
    def parse(cls, given: object) -> Self:
        text = re.sub(r"^\$(\.|$|(?=\[))", "", str(given))
        steps = list(_STEP.finditer(text))
        if not isinstance(given, str | int) or given == "" or "".join(step[0] for step in steps) != text:
            raise ValueError(
                f"""'{given}' is not a path. Write it like address.city, items[0] or '["a.b"]'."""
            )
        return cls(int(step[1]) if step[1] else step[2] or step[3] or step[4] or "" for step in steps)

    def __str__(self) -> str:
        return "".join(map(_spell, self)).removeprefix(".") or "$"

    def pick(self, values: list[Any]) -> list[Any]:
        """What each of the values holds at this path, with None where it holds nothing."""
        for step in self:
            if isinstance(step, str):
                try:
                    values = list(map(dict.get, values, repeat(step)))
                except TypeError:  # not all of them are objects
                    values = [value.get(step) if type(value) is dict else None for value in values]
            else:
                needed = step + 1 if step >= 0 else -step
                values = [v[step] if type(v) is list and len(v) >= needed else None for v in values]
        return values

    def put(self, into: Any, value: Any) -> Any:
        """A copy of `into` that holds the value at this path. Objects on the way are made; lists are not."""
        if not self:
            return value
        step, rest = self[0], JsonPath(self[1:])
        if isinstance(step, str) and isinstance(into, dict | None):
            return (into or {}) | {step: rest.put((into or {}).get(step), value)}
        if isinstance(step, int) and isinstance(into, list) and -len(into) <= step < len(into):
            items = list(into)
            items[step] = rest.put(into[step], value)
            return items
        raise ValueError(f"the body has no place for '{self}'.")


READ_AT_FIELD = JsonPath(["$read_at"])
"""A field that each record of an API has: the time at which its batch began to read."""


class Layout(NamedTuple):
    """Where the records lie in a body."""

    records: JsonPath = JsonPath()
    one_record: bool = False
    records_optional: bool = False
    inner: JsonPath = JsonPath()
    """The steps from the first wildcard on."""
    shape: str = "list"
    header: JsonPath | None = None
    read_at: datetime | None = None
    """What each record is given as `READ_AT_FIELD`."""

    @property
    def is_plain(self) -> bool:
        return not self.inner and self.shape == "list"

    @property
    def is_nested(self) -> bool:
        """The records lie within the items that the API counts."""
        return len(self.inner) > 1


def pick_all(paths: Collection[JsonPath], values: list[Any]) -> dict[JsonPath, list[Any]]:
    """`pick` for many paths, with one visit to each value where all of them have all the keys."""
    steps = list(dict.fromkeys(path[0] for path in paths if path))
    firsts: dict[str | int, list[Any]] = {}
    if values and len(steps) > 1 and all(isinstance(step, str) for step in steps):
        with suppress(KeyError, TypeError):
            columns = zip(*map(itemgetter(*steps), values), strict=True)
            firsts = dict(zip(steps, map(list, columns), strict=True))
    return {
        path: JsonPath(path[1:]).pick(firsts[path[0]]) if firsts and path else path.pick(values)
        for path in paths
    }


def walk(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The value and all that it holds, each with the name of the nearest field above it."""
    yield name, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from walk(inner, key)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from walk(inner, name)


@lru_cache(4096)
def snake(*words: str | int) -> str:
    """The words as one name in snake case, such as `page_info_has_next_page`."""
    text = _WORD_START.sub(" ", re.sub(r"(?<=[A-Z])s(?![a-z])", "S", " ".join(map(str, words)))).lower()
    kept = (one if unicodedata.category(one)[0] in "LMN" else " " for one in text)
    return unicodedata.normalize("NFC", "_".join("".join(kept).split()))


def _spell(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    if step == EACH_ITEM:
        return step
    return f'["{step}"]' if re.search(r"[.\[\]]|^$", step) else f".{step}"


def _with_wildcards(given: object) -> JsonPath:
    return JsonPath.parse(given.replace(EACH_ITEM, f'["{EACH_ITEM}"]') if isinstance(given, str) else given)


WildPath = Annotated[JsonPath, PlainValidator(_with_wildcards, json_schema_input_type=str)]
PathText = Annotated[JsonPath, PlainValidator(JsonPath.parse, json_schema_input_type=str)]
