"""A suite: the expectations that a batch must meet, under Great Expectations' own names."""

import json
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from tidegate.config.base import Mistake, Model, suggest

Severity = Literal["critical", "warning"]
QUERY = "unexpected_rows_expectation"
VOCABULARY = Path(__file__).with_name("expectations.json")
"""GX's names, since importing it takes seconds. `quality/vocabulary.py` writes it."""


@cache
def _arguments() -> dict[str, str]:
    found: dict[str, str] = json.loads(VOCABULARY.read_bytes())
    return found


class Expectation(Model):
    type: str
    """The expectation's name in GX, such as expect_column_values_to_not_be_null."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Its arguments, as GX documents them."""
    severity: Severity = "critical"
    """A critical failure stops the batch. A warning lets it load, and is reported."""
    on_failure: Literal["stop", "reject"] = "stop"
    """`reject` sets its failing rows aside, as rejects under `max_rejected`, and lets the others load."""
    scope: Literal["batch", "table"] = "batch"
    """`table` judges the table as the load would leave it, and allows the expectations that need SQL."""
    description: str = ""
    """Why it matters."""

    @property
    def is_row_by_row(self) -> bool:
        """Whether it says of each row that it passes or fails."""
        of_rows = "_values_to_|_value_lengths_|_values_a_|z_scores|multicolumn_|compound_"
        return bool(re.search(of_rows, self.type) and not re.search("distinct_|unique_v|quantile", self.type))

    @property
    def is_about_layout(self) -> bool:
        """Whether it checks which columns there are, and no values."""
        return self.type == "expect_column_to_exist" or self.type.startswith("expect_table_column")

    @property
    def applies_to_no_rows(self) -> bool:
        """Whether it has an answer for no rows. A mean or a minimum would fail only for want of values."""
        counts = ("contain_set", "equal_set", "unique_value_count", "column_sum_to_be")
        return not self.columns or any(word in self.type for word in counts)

    @property
    def columns(self) -> list[str]:
        """The columns whose values it checks."""
        if self.is_about_layout:
            return []
        listed = self.kwargs.get("column_list")
        named = [self.kwargs.get(key) for key in ("column", "column_A", "column_B")]
        return [
            str(name) for name in [*named, *(listed if isinstance(listed, list) else ())] if name is not None
        ]

    @model_validator(mode="after")
    def _check_columns(self, info: ValidationInfo) -> Self:
        known: Collection[str] = (info.context or {}).get("columns", self.columns)
        for name in self.columns:
            if name not in known:
                raise Mistake(f"'{name}' is not a column of the table. {suggest(name, known)}", "kwargs")
        for key in ("severity", "on_failure", "scope"):
            if key in self.kwargs:
                raise Mistake("belongs beside `kwargs`, not inside it.", "kwargs", key)
        return self

    @property
    def misspelling(self) -> str | None:
        if self.type not in _arguments():
            hint = suggest(self.type, _arguments(), "See its gallery.")
            return f"GX has no such expectation. {hint}"
        known = _arguments()[self.type].split()
        unknown = [name for name in self.kwargs if name not in known]
        return f"it takes no '{unknown[0]}'. {suggest(unknown[0], known)}" if unknown else None

    @model_validator(mode="after")
    def _check_spelling(self, info: ValidationInfo) -> Self:
        is_from_file = info.context is not None and not info.context.get("is_stored")
        if is_from_file and self.misspelling:
            raise Mistake(f"{self.type}: {self.misspelling}")
        return self

    @model_validator(mode="after")
    def _check_on_failure(self, info: ValidationInfo) -> Self:
        if self.on_failure != "reject":
            return self
        if self.scope == "table" and not (info.context or {}).get("is_own_with_key", True):
            why = "with `scope: table` it needs the pipeline's own table, and a `key` to find the rows by"
        elif self.severity == "warning":
            why = "a warning loads its failing rows, and `reject` keeps them out. Remove one of the two"
        elif not (self.is_row_by_row or self.type == QUERY) or "_type" in self.type:
            why = f"{self.type} judges no single row, so it can set none aside. Remove it"
        else:
            return self
        raise Mistake(f"{why}.", "on_failure")


class Volume(Model):
    min_ratio: float = Field(0.5, ge=0, le=1)
    """The fewest rows that a batch may have, as a multiple of the median of recent batches."""
    max_ratio: float | None = Field(None, ge=1)
    """The most rows, likewise. Left out: no limit."""
    batches: int = Field(10, ge=3, le=1000)
    """How many recent batches count."""
    severity: Severity = "critical"
    """As for an expectation."""


class Suite(Model):
    expectations: tuple[Expectation, ...] = ()
    """What the rows must meet."""
    volume: Volume | None = None
    """How far a batch's size may stray from that of recent ones."""

    @property
    def rejecting(self) -> list[Expectation]:
        """Those that the transform asks."""
        return [one for one in self.expectations if one.on_failure == "reject" and one.scope == "batch"]

    @property
    def rejecting_in_load(self) -> list[Expectation]:
        return [one for one in self.of_table if one.on_failure == "reject"]

    @property
    def of_batch(self) -> list[Expectation]:
        """Those that validate asks."""
        return [one for one in self.expectations if one.on_failure != "reject" and one.scope == "batch"]

    @property
    def of_table(self) -> list[Expectation]:
        """Those that the load asks."""
        return [one for one in self.expectations if one.scope == "table"]
