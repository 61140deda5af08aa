"""The validate stage."""

from functools import partial

from tidegate.errors import BadConfig, BadData
from tidegate.spec import documents
from tidegate.stores.batch import Batch, digest
from tidegate.stores.manifests import Finding, Staged, Verdict
from tidegate.stores.summary import Summary


def validate(batch: Batch) -> Summary:
    staged = batch.require(Staged, "transform")
    verdict = batch.read(Verdict)
    if not verdict or verdict.digest != digest(staged):
        findings = _judge(batch, staged)
        passed = all(finding.success or finding.severity == "warning" for finding in findings)
        batch.write(verdict := Verdict(digest=digest(staged), passed=passed, findings=findings))
    summary = staged.summary(batch.id, "validate", verdict.failures("warning"))
    if not verdict.passed:
        raise BadData(
            f"The quality gate stopped the batch: {'. '.join(verdict.failures('critical'))}.",
            extracted=summary.extracted,
            rejected=summary.rejected,
            duplicates=summary.duplicates,
        )
    return summary


def _judge(batch: Batch, staged: Staged) -> list[Finding]:
    definition = staged.plan.definition
    suite, table = definition.suite(), definition.pipeline().table
    if not suite.expectations:
        return []
    # These take seconds to import, which a pipeline with no suite is spared.
    import pyarrow.parquet as pq

    from tidegate.quality.frames import Rows
    from tidegate.quality.gate import Gate
    from tidegate.stores.staged_rows import read_column

    gate = Gate()
    if mistakes := gate.mistakes(suite, table):
        raise BadConfig(documents.report(mistakes, f"dq/{definition.name}.yml"))
    with pq.ParquetFile(batch.staged_file(staged.rows_file)) as file:
        rows = Rows(table, staged.rows, partial(read_column, file))
        # With no rows, a mean or a minimum fails for want of values, which says nothing about the data.
        return [gate.judge(one, rows) for one in suite.expectations if staged.rows or not one.columns]
