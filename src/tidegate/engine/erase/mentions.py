"""Finds erased values in prose, such as a warning that quotes a reject, and withholds that prose."""

import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tidegate.config.paths import walk
from tidegate.engine.erase.keys import Key
from tidegate.engine.erase.sieve import TELLING, words_in
from tidegate.errors import Details

WITHHELD = "This message was withheld, because it may have quoted a record that was erased."
_MOST = 5_000
_PROSE = ("warnings", "cause")


@dataclass
class Mentions:
    """The values of the erased records. They are only ever in memory."""

    keys: set[str] = field(default_factory=set)
    """The values that were asked for."""
    is_everything: bool = False
    """The values are unknown, or too many to seek, so any text may have one."""
    _terms: set[str] = field(default_factory=set)

    def add_keys(self, names: Sequence[str], keys: Iterable[Key]) -> None:
        for name, value in (pair for key in keys for pair in zip(names, key, strict=True)):
            self.keys.add(value)
            self.add([value, *(f"{name}={value}{end}" for end in "),")])
            # As the file of failing rows has it, which may list the rows of any batch.
            self.add(json.dumps({name: value}, ensure_ascii=False, separators=(",", ":"))[1:-1])

    def add(self, values: Any) -> None:
        for text in (str(one) for _, one in walk(values) if type(one) in (str, int)):
            if len(text) >= TELLING and not self.is_everything:
                # A message quotes only the start of a long value.
                self._terms |= spellings(text[:40])
                self.is_everything = len(self._terms) > _MOST

    def are_in(self, text: str) -> bool:
        return self.is_everything or any(term in text for term in self._terms)

    def has_key(self, text: str) -> bool:
        """Whether a value that was asked for stands in the text as a word."""
        return not self.keys.isdisjoint(words_in(text))

    def withheld(self, text: str, *, anyway: bool = False) -> str:
        return WITHHELD if anyway or self.are_in(text) else text

    def details(self, details: Details) -> Details:
        """Findings repeat the message. The names of files and expectations tell incidents apart."""
        return {
            name: values
            if name in ("files", "expectations")
            else [one for one in values if not self.are_in(one)]
            for name, values in details.items()
            if name != "findings"
        }

    def document(self, value: Any, *, anyway: bool, is_prose: bool = False) -> Any:
        """A manifest as plain data, with its warnings and the causes of its gaps withheld."""
        if isinstance(value, dict):
            return {
                name: one
                if name in ("plan", "definition", "state")
                else self.document(one, anyway=anyway, is_prose=name in _PROSE)
                for name, one in value.items()
            }
        if isinstance(value, list):
            return [self.document(one, anyway=anyway, is_prose=is_prose) for one in value]
        return self.withheld(value, anyway=anyway) if is_prose and isinstance(value, str) else value


def spellings(text: str) -> set[str]:
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return {text, html.escape(text), html.escape(text, quote=False), *(one[1:-1] for one in quoted)}
