"""Has GX validate rows against each expectation of a suite, and puts its results in the table's terms."""

import html
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from psycopg import sql

from tidegate.config import documents
from tidegate.config.base import Mistake
from tidegate.config.project import find_file
from tidegate.config.suite import Expectation, Suite
from tidegate.config.table import Table
from tidegate.errors import BadConfig, is_full_disk
from tidegate.quality import compat
from tidegate.quality.condition_syntax import condition_of
from tidegate.quality.conditions import meeting
from tidegate.quality.frames import Frame, frame_for, plain_kwargs
from tidegate.quality.parts import parts_for
from tidegate.quality.values import Mask, Rows, among_all
from tidegate.quality.views import View, view_for
from tidegate.stores.far_times import printable
from tidegate.stores.manifests import Finding
from tidegate.stores.secrets import mask
from tidegate.stores.staged_rows import arrow_type

_SAMPLES = {
    "boolean": True,
    "text[]": ["a"],
    "time": "04:05:06",
    "date": date(2001, 2, 3),
    "timestamp": datetime(2001, 2, 3),  # noqa: DTZ001
    "timestamptz": datetime(2001, 2, 3, tzinfo=UTC),
}
_EXAMPLES = 3
_SHOWN_COLUMNS = 8
_NEEDS_SQL = re.compile("like_pattern|unexpected_rows|query_results|other_table")


class CannotValidate(ValueError):
    """GX could not reach a verdict."""


class Gate:
    def __init__(self) -> None:
        self._classes = compat.expectation_classes()
        logging.getLogger("great_expectations").addHandler(logging.NullHandler())
        logging.getLogger("great_expectations").propagate = False  # its failures are reported as findings

    def mistakes(self, suite: Suite, table: Table) -> list[Mistake]:
        """The expectations that GX cannot run, found by trying each on a made-up row."""
        found, rows = [], Rows(table, 1, lambda name: _sample(table, name))
        for index, expectation in enumerate(suite.expectations):
            try:
                if expectation.scope == "table":
                    self.in_sql(expectation, table, sql.SQL("true"))
                else:
                    _meeting(expectation, rows)
                    self._run(expectation, rows)
            except CannotValidate as error:
                found.append(Mistake(f"{expectation.type}: {error}", "expectations", index))
        return found

    def validate(self, expectation: Expectation, rows: Rows) -> tuple[Finding, Any, Mask]:
        """The finding, GX's own result where it reached one, and for each row whether it fails."""
        try:
            is_met = _meeting(expectation, rows)
            selected = rows if is_met is None else rows.where(is_met)
            frame, result, failing = self._run(expectation, selected)
        except CannotValidate as error:
            finding = finding_of(expectation, None, f"GX could not validate it: {error}")
            return finding, None, np.zeros(rows.count, bool)
        indexes = result.result.get("partial_unexpected_index_list") or []
        examples = _pick(selected, [*rows.table.key, *expectation.columns], indexes if rows.may_quote else [])
        restore(result, expectation, rows.table, frame.decode, examples, may_quote=rows.may_quote)
        finding = finding_of(expectation, result, describe(result.result, expectation, examples))
        return finding, result, failing if is_met is None else among_all(failing, is_met)

    def in_sql(self, expectation: Expectation, table: Table, is_live: sql.Composable) -> tuple[View, Any]:
        """For `scope: table`: the view that GX is to validate, and its own form of the expectation."""
        self._class_of(expectation)
        with _explained():
            view = view_for(expectation, table, is_live)
            asked = self._classes[view.type](**view.kwargs)
        if not compat.runs_in_sql(asked):
            raise CannotValidate("GX has no SQL for it. Remove `scope: table`.")
        return view, asked

    def _class_of(self, expectation: Expectation) -> Any:
        if expectation.misspelling:
            raise CannotValidate(expectation.misspelling)
        return self._classes[expectation.type]

    def _run(self, expectation: Expectation, rows: Rows) -> tuple[Frame, Any, Mask]:
        kind = self._class_of(expectation)
        if _NEEDS_SQL.search(expectation.type):
            raise CannotValidate("GX runs it only in SQL. Add `scope: table`.")
        tally, failing, first = compat.Tally(), np.zeros(rows.count, bool), list[int]()
        with _explained():
            for places, part in parts_for(expectation, rows):
                frame = frame_for(expectation, part)
                if indexes := tally.add(kind(**frame.kwargs), frame.data):
                    failing[found := places[indexes]] = True
                    first = sorted(first + found[: compat.SHOWN_VALUES].tolist())[: compat.SHOWN_VALUES]
            result = tally.result(rows.count, first)
        require_result(result)
        return frame, result, np.zeros(rows.count, bool) if result.success else failing


def finding_of(expectation: Expectation, result: Any, detail: str) -> Finding:
    success = bool(result and result.success)
    return Finding(
        type=expectation.type,
        columns=expectation.columns,
        severity=expectation.severity,
        success=success,
        detail="" if success else mask(detail.rstrip(".")),  # GX's own errors quote values
    )


def report_mistakes(mistakes: list[Mistake], name: str, suite: Suite) -> str:
    """With their lines, unless the file has changed since the batch took its copy."""
    with suppress(BadConfig):
        if found := find_file(Path.cwd(), "dq", name):
            filename, text = found
            if documents.validate(Suite, documents.load(text, filename), filename) == suite:
                return documents.report(mistakes, filename, text)
    return documents.report(mistakes, f"dq/{name}.yml")


def _meeting(expectation: Expectation, rows: Rows) -> Any:
    """For each row, whether it meets the condition. None where there is no condition."""
    with _explained("row_condition: "):
        condition = condition_of(expectation)
        return meeting(condition, rows) if condition else None


@contextmanager
def _explained(where: str = "") -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Exception as error:
            if is_full_disk(error):
                raise  # a full disk says nothing of the rows, and another try may pass
            raise CannotValidate(f"{where}{_reason(error)}.".replace("?.", "?")) from None


def _sample(table: Table, name: str) -> pa.ChunkedArray:
    kind = table.columns[name].type
    return pa.chunked_array([[_SAMPLES.get(kind.base, "0")]]).cast(arrow_type(kind))


def _reason(error: Exception) -> str:
    if callable(errors := getattr(error, "errors", None)):
        reasons = (f"{one['loc'][0]}: {one['msg']}".removeprefix("__root__: ") for one in errors())
        return "; ".join(dict.fromkeys(reasons))
    return " ".join(str(error).split()).rstrip(".")


def require_result(result: Any) -> None:
    """GX reports an error of its own as a failure with no result."""
    if not result.success and not result.result:
        info = result.to_json_dict()["exception_info"]
        messages = [one.get("exception_message") for one in [info, *info.values()] if isinstance(one, dict)]
        raise CannotValidate(
            " ".join(next(filter(None, messages), "it gave no result").split()).rstrip(".") + "."
        )


def restore(
    result: Any,
    expectation: Expectation,
    table: Table,
    decode: Callable[[Any], Any],
    examples: Sequence[Mapping[str, Any]],
    *,
    may_quote: bool,
) -> None:
    """Put the suite's own arguments and the rows' own values back, where GX was given stand-ins."""
    config, own = result.expectation_config, plain_kwargs(expectation.kwargs)
    has_clock = any(table.types[name].base == "time" for name in expectation.columns)
    if has_clock or config.type != expectation.type:
        # GX checks the arguments again for its report, and takes no time of day as a bound.
        config.description = html.escape(f"{expectation.type}: {expectation.kwargs}"[:200], quote=False)
        own = {key: value for key, value in own.items() if key.startswith("column")}
    config.kwargs |= own
    found = result.result
    if expectation.columns and not may_quote:
        counts = {key: value for key, value in found.items() if isinstance(value, int | float)}
        result.result = counts | {"observed_value": "values that are withheld, since a record holds a secret"}
        return
    if (observed := found.get("observed_value")) is not None:
        found["observed_value"] = decode(observed)
    if examples and expectation.columns:
        values = [", ".join(_short(row[name]) for name in expectation.columns) for row in examples]
        found["partial_unexpected_list"] = values
        counted = Counter(values).items()
        found["partial_unexpected_counts"] = [{"value": one, "count": n} for one, n in counted]
    elif values := found.get("partial_unexpected_list"):
        found["partial_unexpected_list"] = decode(values)
    if values := found.get("partial_missing_list"):
        found["partial_missing_list"] = decode(values)


def describe(found: dict[str, Any], expectation: Expectation, examples: Sequence[Mapping[str, Any]]) -> str:
    if examples:
        pairs = (islice(row.items(), _SHOWN_COLUMNS) for row in examples[:_EXAMPLES])
        shown = "), (".join(", ".join(f"{name}={_short(one)}" for name, one in row) for row in pairs)
        if "element_count" in found:
            seen = f"{found['unexpected_count']:,} of {found['element_count']:,} rows fail, such as ({shown})"
        else:
            seen = f"its query finds {found['observed_value']:,} rows, such as ({shown})"
    elif (observed := found.get("observed_value")) is not None:
        seen = f"observed {_short(observed)}"
    elif unexpected := found.get("partial_unexpected_list"):
        seen = f"found {_short(unexpected)}"
    else:
        seen = "not met"
    limits, why = wanted(expectation), expectation.description.rstrip(". ")
    return seen + (f"; expected {limits}" if limits else "") + (f". {why}" if why else "")


def wanted(expectation: Expectation) -> str:
    """Its arguments, less its columns and its queries."""
    shown = {key: one for key, one in expectation.kwargs.items() if not re.search("^column|_query$", key)}
    return ", ".join(f"{key}={_short(value)}" for key, value in shown.items())


def _pick(rows: Rows, names: list[str], indexes: list[int]) -> list[dict[str, Any]]:
    if not indexes:
        return []
    is_picked = np.zeros(rows.count, bool)
    is_picked[indexes] = True
    picked = rows.where(is_picked)
    found: list[dict[str, Any]] = printable(pa.table({name: picked.read(name) for name in names})).to_pylist()
    return found


def _short(value: Any) -> str:
    if value is None:
        return "null"
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= 80 else f"{text[:79]}…"
