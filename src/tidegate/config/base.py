"""What the models of all files share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Mistake(ValueError):
    """A mistake that lies at a key below the model that found it."""

    def __init__(self, message: str, *at: str | int, meant: str | None = None) -> None:
        """`meant` is the known key that an unknown one is nearest to."""
        super().__init__(message)
        self.at, self.meant = at, meant

    def moved(self, *at: str | int) -> "Mistake":
        return Mistake(str(self), *at, meant=self.meant)


class Mistakes(ValueError):
    """Several mistakes found by one check."""

    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("; ".join(map(str, mistakes)))
        self.mistakes = mistakes


def nearest(word: object, known: Iterable[str]) -> str | None:
    choices = sorted(known)
    found = get_close_matches(str(word), choices, n=1) or get_close_matches(str(word).lower(), choices, n=1)
    return next(iter(found), None)


def suggest(word: object, known: Iterable[str], otherwise: str = "") -> str:
    """The way out of a misspelling: the nearest known word, or else `otherwise`, or all of them."""
    choices = sorted(known)
    meant = nearest(word, choices)
    return f"Did you mean '{meant}'?" if meant else otherwise or f"Use one of: {', '.join(choices)}."


class Model(BaseModel):
    """A frozen part of a file, in which an unknown key is a mistake and a key with no value is left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        given = cls.expand(given)
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [key for key in given if key not in known]:
            advice = {key: f"unknown key. {suggest(key, known)}" for key in unknown}
            raise Mistakes([Mistake(advice[key], key, meant=nearest(key, known)) for key in unknown])
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def expand(cls, given: Any) -> Any:
        """The full form of what the file says, for a model that has a short one."""
        return given
