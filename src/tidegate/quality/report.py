"""A batch's verdict, its Data Docs and its failing rows. Up to three stages add to them in turn."""

import html
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.quality import compat
from tidegate.quality.frames import each_value
from tidegate.stores import failing_rows
from tidegate.stores.batch import Batch
from tidegate.stores.failing_rows import FailingRow, Row
from tidegate.stores.lake import MemoryLake
from tidegate.stores.manifests import REPORT, Finding, Verdict
from tidegate.stores.secrets import mask

SHOWN_ROWS = 200
"""Of each expectation. The file has them all."""


class Report:
    def __init__(self, batch: Batch, earlier: Sequence[Finding] = ()) -> None:
        """`earlier` are the first findings of the stored verdict, which stay, with their rows."""
        self._batch, self._findings = batch, list(earlier)
        self._results = [compat.result_from(json.loads(one.result)) for one in earlier if one.result]
        self._file = batch.scratch / failing_rows.FILENAME
        self._shown: dict[int, list[Row]] = defaultdict(list)
        self._file.write_bytes(b"")
        if self._is_kept and any(one.failing for one in earlier):
            stored = failing_rows.read(batch.lake, batch.key(failing_rows.FILENAME)) or ()
            self._append(one for one in stored if one.finding < len(earlier))

    @property
    def _is_kept(self) -> bool:
        """A preview and a rebuild want only the verdict."""
        return not isinstance(self._batch.lake, MemoryLake)

    def add(self, finding: Finding, result: Any, rows: Iterable[Row]) -> None:
        """`result` is GX's, where it reached one."""
        if not self._is_kept:
            self._findings.append(finding)
            return
        number = len(self._findings)
        masked = ({name: text and mask(text) for name, text in row.items()} for row in rows)
        count = self._append(FailingRow(number, row) for row in masked)
        shown = list(self._shown[number][0]) if count else []
        self._findings.append(replace(finding, failing=count, shown=shown, result=_for_later(result)))
        if result is not None:
            self._results.append(result)

    def store(self, digest: str) -> Verdict:
        """The caller writes the verdict, which comes last."""
        batch, verdict = self._batch, Verdict.of(digest, self._findings)
        if self._file.stat().st_size:
            batch.lake.upload("reports", batch.key(failing_rows.FILENAME), self._file)
        elif (before := batch.read(Verdict)) and any(one.failing for one in before.findings):
            batch.lake.delete("reports", batch.key(failing_rows.FILENAME))
        if self._results:
            listed = [(self._findings[number], rows) for number, rows in self._shown.items()]
            page = render_report(batch.pipeline, batch.id, self._results, verdict.passed, listed)
            batch.lake.put("reports", batch.key(REPORT), page)
        return verdict

    def _append(self, rows: Iterable[FailingRow]) -> int:
        count, encode = 0, msgspec.json.Encoder().encode
        with self._file.open("ab") as lines:
            for one in rows:
                lines.write(encode(one) + b"\n")
                count += 1
                if len(shown := self._shown[one.finding]) < SHOWN_ROWS:
                    shown.append(one.row)
        return count


def _for_later(result: Any) -> str | None:
    """What a later stage needs to draw it again. It keeps no value of a row, so that few files hold one."""
    if result is None:
        return None
    whole = result.to_json_dict()
    counts = {name: one for name, one in whole["result"].items() if name.endswith(("_count", "_percent"))}
    if not result.expectation_config.type.startswith("expect_column"):
        counts |= {name: one for name, one in whole["result"].items() if name == "observed_value"}
    return json.dumps(whole | {"result": counts})


def render_report(
    pipeline: str,
    batch: str,
    results: list[Any],
    passed: bool,
    failing: Sequence[tuple[Finding, list[Row]]] = (),
) -> bytes:
    """GX's Data Docs for one batch, as a single page, with the first failing rows of each expectation."""
    gx = compat.import_gx()
    for result in results:
        # GX writes a source's values into the page as they are, markup and all.
        result.result = each_value(result.result, _escaped)
    met = sum(bool(result.success) for result in results)
    suite = gx.core.ExpectationSuiteValidationResult(
        success=passed,
        results=results,
        suite_name=pipeline,
        statistics={
            "evaluated_expectations": len(results),
            "successful_expectations": met,
            "unsuccessful_expectations": len(results) - met,
            "success_percent": 100 * met / len(results),
        },
        meta={
            "run_id": gx.core.RunIdentifier(batch),
            "great_expectations_version": gx.__version__,
            "batch_spec": {"data_asset_name": f"batch {batch}"},
        },
    )
    template = Path(__file__).with_name("templates") / "report.j2"
    # GX prints advice on a query with no {batch}, which would spoil the command's JSON.
    with redirect_stdout(None):
        return compat.render_page(suite, template, failing=failing).encode()


def _escaped(value: Any) -> Any:
    return html.escape(value[:200], quote=False) if isinstance(value, str) else value
