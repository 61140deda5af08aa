"""Hashes and redacts values, in their columns and wherever else a row or a reject would show them."""

import hashlib
import hmac
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.config.columns import Listed
from tidegate.config.connections import is_set, read_connection, variable
from tidegate.config.masks import KEY_CONNECTION, masked_inside, masked_places
from tidegate.config.paths import EACH_ITEM
from tidegate.config.pipeline import Pipeline
from tidegate.errors import BadConfig
from tidegate.stores.batch import encode
from tidegate.stores.secrets import MASK, SHORTEST, WITHHELD
from tidegate.transform.json_body import decode
from tidegate.transform.values import text

Steps = Sequence[str | int]
Places = Sequence[tuple[Steps, str]]
"""Paths from a value, each with its mask."""


def hash_key() -> bytes:
    if not is_set(KEY_CONNECTION) or not (password := read_connection(KEY_CONNECTION).password):
        raise BadConfig(
            f"`mask: hash` needs a key, which is the password of the connection '{KEY_CONNECTION}'. Terraform"
            f" and `make dev` make one. Elsewhere, put a long random one in {variable(KEY_CONNECTION)}, as"
            ' {"conn_type": "generic", "password": "..."}, and keep it for as long as the tables.'
        )
    return password.encode()


class Masks:
    """Those of one table. Only a hash asks for the key."""

    def __init__(self, pipeline: Pipeline, key: bytes | None = None) -> None:
        self._given_key = key
        self._table = table = pipeline.table
        everywhere = masked_places(table)
        self._own = {name: column.mask for name, column in table.columns.items() if column.mask}
        inside = {name: masked_inside(everywhere, table, name) for name in table.columns}
        self._inside = {name: places for name, places in inside.items() if places}
        self._places = {name: [(one.path, one.mask) for one in places] for name, places in inside.items()}

    def hashed(self, value: str) -> str:
        return hmac.digest(self._key, value.encode(), "sha256").hex()

    def labels(self) -> dict[str, str]:
        """For each column that a mask changes, a text that is the same only while its values are alike."""
        inside = {
            name: ", ".join(sorted({f"{self._label(one.mask)} at {one.path}" for one in places}))
            for name, places in self._inside.items()
        }
        return {name: self._label(mask) for name, mask in self._own.items()} | inside

    def arrays(self, plain: dict[str, pa.Array]) -> dict[str, pa.Array]:
        masked = plain | {name: self._array(name, plain[name]) for name in self._own}
        if inside := [name for name in self._inside if not isinstance(self._table.columns[name], Listed)]:
            texts = [plain[name].to_pylist() for name in self._own if plain[name].type == pa.string()]
            for name in inside:
                rows = zip(plain[name].to_pylist(), *texts, strict=True)
                documents = [one and self._document(name, decode(one), known) for one, *known in rows]
                masked[name] = pa.array(documents, pa.string())
        return masked

    def record(self, original: Callable[[str], Any]) -> dict[str, Any]:
        """What a reject may show: the value that came for each column. Any other field may repeat a value."""
        values = {name: original(name) for name in self._table.columns}
        known = [values[name] for name in self._own]
        return {
            name: self._value(self._own[name], value)
            if name in self._own
            else self._shown(name, value, known)
            for name, value in values.items()
        }

    @cached_property
    def _key(self) -> bytes:
        return self._given_key or hash_key()

    def _label(self, mask: str) -> str:
        return f"hash by the key {self.hashed('the name of this key')[:12]}" if mask == "hash" else mask

    def _array(self, name: str, values: pa.Array) -> pa.Array:
        if self._own[name] == "hash":
            hashes = [None if one is None else self.hashed(one) for one in values.to_pylist()]
            return pa.array(hashes, pa.string())
        if self._table.columns[name].type.base == "text":
            return pc.if_else(values.is_valid(), MASK, values)
        return pa.nulls(len(values), values.type)

    def _value(self, mask: str, value: Any) -> str | None:
        if value is None:
            return None
        return self.hashed(text(value)) if mask == "hash" and not isinstance(value, dict | list) else MASK

    def _shown(self, name: str, value: Any, known: list[Any]) -> Any:
        """A column's value with its masked places masked, and with no copy of those or of `known` values."""
        places = self._places[name]
        return self._walk(value, places, _copies(value, places, known))

    def _document(self, name: str, value: Any, known: list[Any]) -> bytes:
        """The JSON of `_shown`. Few documents hold a copy, and the others need no visit to each value."""
        places = self._places[name]
        copies, document = _copies(value, places, known), encode(self._walk(value, places, []))
        has_copy = any(encode(one)[1:-1] in document for one in copies)
        return encode(self._walk(value, places, copies)) if has_copy else document

    def _walk(self, value: Any, places: Places, copies: list[str]) -> Any:
        if here := [mask for path, mask in places if not path]:
            return self._value(here[0], value)
        if isinstance(value, dict) and not copies:
            keys = value.keys() & {path[0] for path, _ in places}
            return value | {key: self._walk(value[key], _below(places, value, key), []) for key in keys}
        if isinstance(value, dict):
            return {
                _without(key, copies): self._walk(one, _below(places, value, key), copies)
                for key, one in value.items()
            }
        if isinstance(value, list):
            return [self._walk(one, _below(places, value, at), copies) for at, one in enumerate(value)]
        if value is None or isinstance(value, bool):
            return value
        if places and value:  # it stands in place of the object that holds a masked value
            return MASK
        return value if (cleaned := _without(text(value), copies)) == text(value) else cleaned


def withheld(record: str) -> str:
    """For a record whose fields cannot be told apart. The digest tells it from another such record."""
    digest = hashlib.sha256(record.encode()).hexdigest()[:8]
    return f"{WITHHELD} {digest}"


def _rest(path: Steps, holder: Any, step: str | int) -> Steps | None:
    """What is left of a path below one entry of an object or a list. A field is sought in each item."""
    if isinstance(holder, list) and isinstance(path[0], str):
        return path[1:] if path[0] == EACH_ITEM else path
    is_its = path[0] == step or (isinstance(step, int) and path[0] == step - len(holder))
    return path[1:] if is_its else None


def _below(places: Places, holder: Any, step: str | int) -> Places:
    return [(rest, mask) for path, mask in places if (rest := _rest(path, holder, step)) is not None]


def _copies(value: Any, places: Places, known: list[Any]) -> list[str]:
    """The texts that may stand nowhere else, the longest first."""
    found = [*known, *(one for path, _ in places for one in _at(value, path))]
    return sorted({one for one in _texts(found) if len(one) >= SHORTEST}, key=len, reverse=True)


def _at(value: Any, path: Steps) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, dict):
        if path[0] in value:
            yield from _at(value[path[0]], path[1:])
    elif isinstance(value, list):
        for step, inner in enumerate(value):
            if (rest := _rest(path, value, step)) is not None:
                yield from _at(inner, rest)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif value is not None and not isinstance(value, bool):
        yield text(value)


def _without(content: str, copies: list[str]) -> str:
    for copy in copies:
        if copy.isascii() and copy.isalpha():  # "male" within "female" is no copy
            content = re.sub(f"(?<![A-Za-z]){copy}(?![a-z])", MASK, content) if copy in content else content
        else:
            content = content.replace(copy, MASK)
    return content
