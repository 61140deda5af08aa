"""The validate stage."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tidegate.config.suite import Expectation, Suite
from tidegate.config.table import Table
from tidegate.errors import BadConfig, BadData, Notice
from tidegate.meter import meter
from tidegate.quality.volume import volume_expectation
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Finding, SetAside, Staged, Verdict
from tidegate.stores.summary import Summary
from tidegate.stores.warehouse import Session

if TYPE_CHECKING:
    from tidegate.quality.gate import Gate
    from tidegate.quality.report import Report
    from tidegate.quality.values import Rows


def validate(batch: Batch) -> Summary:
    staged, digest = batch.require_with_digest(Staged, "transform")
    verdict = batch.read(Verdict)
    if not verdict or not verdict.passed or verdict.digest != digest:
        batch.write(verdict := verdict_on(batch, staged, digest))
    summary = staged.summary(batch.id, "validate", verdict.before("load").notices)
    _require_passed(verdict, summary)
    return summary


def _require_passed(verdict: Verdict, summary: Summary) -> None:
    if not verdict.passed:
        raise BadData(
            f"The quality gate stopped the batch: {verdict.cause}",
            "gate",
            verdict.details | {"findings": [f"{one}." for one in verdict.failures]},
            extracted=summary.extracted,
            rejected=summary.rejected,
            duplicates=summary.duplicates,
        )


def expectations_for(staged: Staged) -> list[Expectation]:
    """Those that these rows can answer. A sample says nothing of a batch's count, sums or set of values."""
    suite = staged.plan.definition.suite()
    answerable = [one for one in suite.of_batch if staged.rows or one.applies_to_no_rows]
    return [one for one in answerable if not staged.is_sample or _holds_for_a_part(one)]


def _holds_for_a_part(expectation: Expectation) -> bool:
    return expectation.is_about_layout or (expectation.is_row_by_row and "z_scores" not in expectation.type)


def is_idle(staged: Staged) -> bool:
    """An increment that brings nothing, and takes nothing away, leaves nothing to validate."""
    replaces = staged.plan.definition.pipeline().table.writes.replaces
    return not (staged.rows or staged.rejected or staged.plan.complete or replaces)


def verdict_on(batch: Batch, staged: Staged, digest: str) -> Verdict:
    plan = staged.plan
    suite, table = plan.definition.suite(), plan.definition.pipeline().table
    checks = [("Expectation", one) for one in expectations_for(staged)]
    stored = batch.read(Verdict) if suite.rejecting else None
    earlier = stored.before("validate").findings if stored else []
    if is_idle(staged) or not (checks or suite.volume):
        return Verdict.of(digest, earlier)

    pool = ThreadPoolExecutor(1)
    file = pool.submit(batch.staged_file, staged.rows_file)
    pool.shutdown(wait=False)  # a stage that is stopped must not wait for a lake that hangs
    # These take a second to import, which a pipeline with no suite is spared.
    from tidegate.quality.compat import import_gx
    from tidegate.quality.parts import rows_in

    if checks:
        import_gx()
    with rows_in(file.result(), table, may_quote=not staged.holds_secret) as rows:
        limits = None if plan.limit else suite.volume
        if limits and (volume := volume_expectation(batch, staged, limits, rows)):
            checks.append(("Volume", volume))
        if not checks:
            return Verdict.of(digest, earlier)
        return run_checks(batch, suite, checks, rows, earlier).store(digest)


def run_checks(
    batch: Batch,
    suite: Suite,
    checks: list[tuple[str, Expectation]],
    rows: "Rows",
    earlier: Sequence[Finding] = (),
) -> "Report":
    """Ask GX about each labelled check."""
    from tidegate.quality.gate import Gate
    from tidegate.quality.report import Report

    with meter("validate", "expectations") as progress:
        gate, report = Gate(), Report(batch, earlier)
        for done, (label, expectation) in enumerate(checks, 1):
            finding, result, failing = gate.validate(expectation, rows)
            if result is None:
                refuse_mistakes(gate, batch, suite, rows.table)
            report.add(replace(finding, label=label), result, rows.texts(finding.columns, failing))
            progress(done, len(checks))
    return report


def refuse_mistakes(gate: "Gate", batch: Batch, suite: Suite, table: Table) -> None:
    """Where GX reached no result, the suite may be at fault and not the data."""
    from tidegate.quality.gate import report_mistakes

    if mistakes := gate.mistakes(suite, table):
        raise BadConfig(report_mistakes(mistakes, batch.pipeline, suite))


def table_judge(
    batch: Batch, staged: Staged, refusal: Callable[[list[SetAside]], Exception]
) -> Callable[[Session, Verdict], list[Notice]] | None:
    """For a suite with `scope: table`: what the load calls once it has written, and before it commits.

    That gives the warnings, or raises as the gate does, or raises the `refusal` of the records that are to be
    set aside. GX is imported here, while no lock is held.
    """
    definition = staged.plan.definition
    if not (expectations := definition.suite().of_table) or is_idle(staged):
        return None
    from tidegate.quality import set_aside
    from tidegate.quality.gate import Gate
    from tidegate.quality.report import Report
    from tidegate.quality.table_gate import TableGate

    gate = TableGate(Gate(), definition.pipeline().table, batch.pipeline, may_quote=not staged.holds_secret)

    def judge(session: Session, earlier: Verdict) -> list[Notice]:
        report = Report(batch, earlier.findings)
        set_aside.report_refused(batch, staged, report)
        gate.discreet(session, expectations).judge(session, expectations, report.add)
        batch.write(verdict := report.store(earlier.digest))
        if not verdict.passed and (more := set_aside.refused_records(session, batch, staged, gate)):
            set_aside.require_room(batch, staged, more, verdict)
            raise refusal(more)
        _require_passed(verdict, staged.summary(batch.id, "load"))
        return verdict.notices[len(earlier.notices) :]

    return judge
