"""The JSON of one page. Records stay as the bytes that came, and no number passes through a float."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from tidegate.errors import BadData
from tidegate.spec.paths import JsonPath
from tidegate.spec.source import Endpoint
from tidegate.stores.secrets import mask

MAX_DEPTH = 500

decode = msgspec.json.Decoder(float_hook=Raw).decode
"""JSON as Python values. A number that is no integer becomes a `Raw`, which holds its digits."""

_split = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str | bool | float | None).decode
_check = msgspec.json.Decoder(Raw).decode
_BOM = b"\xef\xbb\xbf"
_SUSPECT = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
# An escaped backslash or a whole surrogate pair, else what Postgres cannot hold.
_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..))")
_STRING = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')


class Unreadable(BadData):
    """A body that is not JSON, such as an HTML page or one that was cut short."""


def quote(content: bytes | Raw, limit: int = 300) -> str:
    """The start of a body, safe to show: on one line, and with no secret."""
    text = " ".join(mask(bytes(memoryview(content)[: limit + 20_000]).decode(errors="replace")).split())
    text = "".join(character if character.isprintable() else "\ufffd" for character in text[: limit + 1])
    return f"{text[:limit]}…" if len(text) > limit else text


class Body:
    """A page's body, in which each NUL and lone surrogate reads as `stand_in`."""

    def __init__(self, content: bytes, *, lines: bool = False, stand_in: bytes = rb"\ufffd") -> None:
        self.content = content.removeprefix(_BOM)
        self.lines = lines
        self._text = self.content
        if b"\\" in content and _SUSPECT.search(content):
            self._text = _ESCAPE.sub(lambda match: stand_in if match[1] else match[0], self.content)
        self._parts: dict[tuple[str | int, ...], Any] = {}
        self._beside: dict[str | int, Raw] = {}

    @cached_property
    def is_mended(self) -> bool:
        return self._text is not self.content and self._text != self.content

    def records(self, endpoint: Endpoint) -> list[Raw] | None:
        """None where the body has none in the place that the endpoint names."""
        path = endpoint.records
        if endpoint.one_record and not self.lines:
            record = self.raw(path)
            return [_read(_check, record)] if record and isinstance(self._children(path), dict) else None
        if path and path not in self._parts and not self.lines:
            asked = frozenset(one[0] for _, one in endpoint.paginator if isinstance(one, JsonPath) and one)
            with suppress(ValueError, RecursionError):  # the way below says what is wrong
                self._parts[path], self._beside = _reach(path, asked - {path[0]})(self._text)
        found = self._children(path)
        return found if isinstance(found, list) else None

    def value(self, path: JsonPath) -> Any:
        found = self.raw(path)
        return None if found is None else _read(decode, found)

    def raw(self, path: tuple[str | int, ...]) -> Raw | None:
        if not path:
            return Raw(self._text)
        if len(path) == 1 and path[0] in self._beside:
            return self._beside[path[0]] or None
        found: Raw | None = JsonPath(path[-1:]).pick([self._children(path[:-1])])[0]
        return found

    def _children(self, path: tuple[str | int, ...]) -> Any:
        if path not in self._parts:
            if self.lines and not path:
                self._parts[path] = [_read(_check, line) for line in self._text.split(b"\n") if line.strip()]
            else:
                found = self.raw(path)
                self._parts[path] = None if found is None else _read(_split, found)
        return self._parts[path]

    def masked(self, endpoint: Endpoint) -> bytes:
        """The body as it came, less any secret that the API echoed outside the records."""
        if self.lines or not endpoint.records:
            return self.content
        kept = self.raw(endpoint.records) if self.records(endpoint) else None
        start = self._text.find(kept) if kept else 0
        end = start + len(kept or b"")
        masking = partial(_STRING.sub, partial(_mask_string, endpoint.records))
        before, after = masking(self.content[:start]), masking(self.content[end:])
        return b"".join([before, memoryview(self.content)[start:end], after])


@cache
def _reach(path: JsonPath, beside: frozenset[str | int]) -> Callable[[bytes], tuple[list[Raw], Any]]:
    """Reads the list at a path, and these other keys of the body, in one pass and not one for each key."""
    if not all(isinstance(step, str) for step in (*path, *beside)):
        raise ValueError("Only keys can be the fields of a struct.")
    others = {f"other{number}": key for number, key in enumerate(beside)}
    shape: Any = list[Raw]
    for depth, step in reversed(list(enumerate(path))):
        names: dict[str, Any] = {} if depth else others
        fields: list[Any] = [("inner", shape), *((name, Raw, Raw()) for name in names)]
        shape = msgspec.defstruct("Step", fields, rename={**names, "inner": str(step)})
    decoder, unwrap = msgspec.json.Decoder(shape), attrgetter(".".join(["inner"] * len(path)))

    def read(text: bytes) -> tuple[list[Raw], Any]:
        found = decoder.decode(text)
        return unwrap(found), {key: getattr(found, name) for name, key in others.items()}

    return read


def _mask_string(way_to_records: JsonPath, match: re.Match[bytes]) -> bytes:
    text = json.loads(match[1].decode(errors="replace"))
    masked = mask(text)
    if masked == text or (match[2] and text in way_to_records):
        return match[0]
    return json.dumps(masked).encode() + (match[2] or b"")


def _read(read: Any, content: bytes | Raw) -> Any:
    try:
        return read(content)
    except RecursionError:
        raise BadData(f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        place = re.search(r"\(byte ([0-9]+)\)", str(error))
        if place and re.match(rb"-?(NaN|Infinity)\b", found := bytes(content)[int(place[1]) :][:40]):
            raise BadData(f"The API sends a number that JSON does not have: {quote(found)}") from None
        hint = ". If it is JSON Lines, add `format: jsonl`" if "trailing characters" in str(error) else ""
        raise Unreadable(
            f"the body is not JSON ({error}{hint}): {quote(content, 120) or 'it is empty'}"
        ) from None
