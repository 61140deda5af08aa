"""The expectations with `on_failure: reject`.

The transform asks them, since it makes every reject. Those with `scope: table` are asked by the load, which
hands the records that fail back to the transform.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace as changed
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from tidegate.config.suite import Expectation
from tidegate.errors import BadConfig, BadData
from tidegate.quality.gate import Gate, wanted
from tidegate.quality.parts import rows_in
from tidegate.quality.report import Report
from tidegate.quality.stage import refuse_mistakes
from tidegate.quality.table_gate import TableGate
from tidegate.quality.values import among_all
from tidegate.stores import rejects
from tidegate.stores.batch import Batch, command_for
from tidegate.stores.failing_rows import Row
from tidegate.stores.manifests import Finding, Plan, Raw, SetAside, Staged, Verdict
from tidegate.stores.rejects import Fault
from tidegate.stores.warehouse import Session


def screen(
    batch: Batch,
    plan: Plan,
    raw: Callable[[], Raw],
    file: Path,
    superseded: Any,
    tolerates: Callable[[int], bool],
) -> tuple[dict[int, Fault], list[str]]:
    """By their place in the file, the rows to set aside, and the names of the expectations that they fail.

    `superseded` marks the duplicates, and `tolerates` says whether the batch loads with so many more rejects.
    """
    suite, table = plan.definition.suite(), plan.definition.pipeline().table
    gate, report = _gate(), Report(batch)
    with rows_in(file, table, may_quote=not raw().holds_secret) as written:
        kept = ~superseded if np.any(superseded) else None
        rows = written if kept is None else written.where(kept)
        outcomes = [(one, *gate.validate(one, rows)) for one in suite.rejecting if written.count]
        faults: dict[int, Fault] = {}
        for expectation, _, result, failing in outcomes:
            if result is None:
                refuse_mistakes(gate, batch, suite, table)
            places = np.flatnonzero(failing if kept is None else among_all(failing, kept))
            faults = dict.fromkeys(places.tolist(), _fault(expectation)) | faults
        for _, finding, result, failing in outcomes:
            # One that fails and names no row stays critical, so that the gate stops the batch.
            severity = "reject" if failing.any() and tolerates(len(faults)) else finding.severity
            shown = rows.texts(finding.columns, failing)
            report.add(replace(finding, stage="transform", severity=severity), result, shown)
    batch.write(report.store(digest=""))
    return faults, [finding.name for _, finding, _, failing in outcomes if failing.any()]


def refused_records(session: Session, batch: Batch, staged: Staged, gate: TableGate) -> list[SetAside]:
    """The batch's records whose keys are those of rows that fail in the table as it stands."""
    if not staged.positions_file:
        return []
    key, found = gate.table.key, []
    positions = np.load(batch.staged_file(staged.positions_file), mmap_mode="r")

    def positions_of(keys: set[tuple[str | None, ...]]) -> list[int]:
        with rows_in(batch.staged_file(staged.rows_file), gate.table) as rows:
            own = rows.texts([], np.ones(rows.count, bool))
            return list(map(int, positions[np.fromiter((tuple(one.values()) in keys for one in own), bool)]))

    def note(expectation: Expectation, _finding: Finding, _result: Any, failing: Iterable[Row]) -> None:
        try:
            keys = {tuple(row[name] for name in key) for row in failing}
        except KeyError:
            raise BadConfig(
                f"dq/{gate.name}.yml: {expectation.type}: to set rows aside, its query must select the key"
                f" ({', '.join(key)}). Nothing was changed."
            ) from None
        if keys and (its := positions_of(keys)):
            kind, columns, fault = expectation.type, expectation.columns, _fault(expectation)
            found.append(SetAside(expectation=kind, columns=columns, fault=fault, positions=its))

    # No value leaves this function, so it may see those that a report withholds.
    for one in staged.plan.definition.suite().rejecting_in_load:
        changed(gate, may_quote=True).judge(session, [one], partial(note, one))
    return found


def require_room(batch: Batch, staged: Staged, more: list[SetAside], verdict: Verdict) -> None:
    limit, counts = staged.plan.definition.pipeline().table.max_rejected, staged.summary(batch.id, "load")
    rejected = staged.rejected + len({position for one in more for position in one.positions})
    if not staged.rejects_by and not limit.allows(rejected, counts.extracted):
        finding = (
            f"{rejected:,} of {counts.extracted:,} records would be rejected, and max_rejected allows"
            f" {limit}: {verdict.cause}"
        )
        command = f"{command_for('replay', batch.pipeline, batch.id)} --accept-rejects WHO"
        raise BadData(
            f"{finding} Nothing was changed. To load the others, run `{command}`.",
            "rejects",
            verdict.details | {"findings": [finding]},
            extracted=counts.extracted,
            rejected=rejected,
        )


def report_refused(batch: Batch, staged: Staged, report: Report) -> None:
    """Those that an earlier try of the load has set aside, and that the table therefore lacks."""
    key = staged.plan.definition.pipeline().table.key
    for one in staged.set_aside if staged.rejects_file else ():
        positions, stored = set(one.positions), rejects.read_file(batch.staged_file(str(staged.rejects_file)))
        rows = (
            {name: (its.key or {}).get(name) for name in key} for its in stored if its.position in positions
        )
        finding = Finding(
            type=one.expectation,
            columns=one.columns,
            severity="reject",
            success=False,
            detail=f"{len(positions):,} rows fail",
            stage="load",
        )
        report.add(finding, None, rows)


@cache
def _gate() -> Gate:
    """A rebuild screens each of its batches."""
    return Gate()


def _fault(expectation: Expectation) -> Fault:
    columns, limits = expectation.columns, wanted(expectation)
    on = f" on {', '.join(columns)}" if len(columns) > 1 else ""
    why = limits if columns else expectation.description.rstrip(". ")
    column = columns[0] if len(columns) == 1 else None
    return column, f"fails {expectation.type}{on}" + (f" ({why})" if why else "")
