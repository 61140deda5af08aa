"""The load stage."""

from msgspec.structs import replace
from psycopg import sql

from tidegate.errors import BadData
from tidegate.load.drift import report_drift
from tidegate.load.files import write_file
from tidegate.load.incoming import incoming
from tidegate.load.merge import report_setbacks
from tidegate.load.shape import index_table, shape_table
from tidegate.load.writer import TableWriter
from tidegate.meter import meter
from tidegate.spec.pipeline import Pipeline
from tidegate.stores import rejects, runs, watermarks
from tidegate.stores.batch import Batch, digest
from tidegate.stores.manifests import Staged, Verdict
from tidegate.stores.migrations import lock
from tidegate.stores.summary import Summary
from tidegate.stores.warehouse import Session


def load(batch: Batch, *, again: bool = False) -> Summary:
    """Publish a batch that passed the gate. One that is published already is left, unless `again`."""
    staged = batch.require(Staged, "transform")
    verdict = batch.require(Verdict, "validate")
    if verdict.digest != digest(staged):
        raise BadData(f"The verdict on batch {batch.id} is for other data. Run `tidegate validate` again.")
    if not verdict.passed:
        raise BadData(f"Batch {batch.id} did not pass the gate: {verdict.cause}")
    pipeline = staged.plan.definition.pipeline()
    file = batch.staged_file(staged.rows_file)
    with batch.warehouse.session() as session:
        lock(session, f"table {pipeline.table.qualified_name}", for_session=True)
        if not again and (done := runs.published(session, batch.pipeline, batch.id, verdict.digest)):
            return done
        with (
            incoming(batch.warehouse, session, pipeline.table, file) as rows,
            meter(f"load, writing {pipeline.table.name}"),
            session.transaction(),
        ):
            summary = _write(session, batch, pipeline, staged, rows)
            summary = replace(summary, warnings=summary.warnings + verdict.warnings)
            runs.record_success(
                session, summary, staged.plan, digest=verdict.digest, accepted_by=staged.accepted_by
            )
    return summary


def _write(
    session: Session, batch: Batch, pipeline: Pipeline, staged: Staged, rows: sql.Composable
) -> Summary:
    # A change of shape that waits for a long query makes every other reader wait behind it.
    session.execute("SET LOCAL lock_timeout = '60s'; SET LOCAL work_mem = '64MB'; SET LOCAL jit = off")
    shape = shape_table(session, pipeline)
    if shape.is_new:
        watermarks.forget(session, pipeline)
    rejected = rejects.read_file(batch.staged_file(staged.rejects_file)) if staged.rejects_file else ()
    rejects.store(session, batch.pipeline, batch.id, rejected)
    drop = staged.plan.file
    later = [] if shape.is_new or drop else runs.reads_after(session, pipeline, staged.plan.started_at)
    target = TableWriter(session, pipeline, batch.id, staged, rows, later, shape)
    written, missing, told = write_file(target, drop) if drop else (*pipeline.table.writes.write(target), [])
    if shape.is_new:
        index_table(session, pipeline)
    watermarks.advance(session, pipeline, batch.id, staged.plan.window, staged.greatest)
    summary = staged.summary(batch.id, "load", shape.warnings + told + report_setbacks(target, written))
    drift = (
        report_drift(session, pipeline, staged.fields, summary.extracted)
        if summary.extracted and not later
        else []
    )
    status = "loaded" if summary.extracted or missing else "empty"
    return replace(
        summary, status=status, written=written, missing=missing, warnings=summary.warnings + drift
    )
