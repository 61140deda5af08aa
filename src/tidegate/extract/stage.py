"""The extract stage."""

import logging
from contextlib import suppress

from tidegate.errors import BadData, TidegateError
from tidegate.extract.landing import Checkpoint, Landing
from tidegate.extract.plan import Options, check_same, make_plan
from tidegate.extract.reading import Reading
from tidegate.extract.walk import Shifted
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.project import Definition
from tidegate.stores import runs
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan, Raw
from tidegate.stores.summary import Summary

log = logging.getLogger(__name__)


def extract(batch: Batch, definition: Definition, options: Options) -> Summary:
    if raw := batch.read(Raw):
        check_same(raw.plan, options, batch.id)
    else:
        raw = _read(batch, _starting_point(batch, definition, options))
    summary = Summary(
        pipeline=batch.pipeline,
        batch=batch.id,
        stage="extract",
        status="empty" if raw.is_empty else "extracted",
        extracted=raw.records,
        duplicates=raw.records if raw.is_empty else 0,
        warnings=raw.warnings,
    )
    if raw.is_empty:
        with batch.warehouse.session() as session:
            runs.record_success(session, summary, raw.plan)
    return summary


def _starting_point(batch: Batch, definition: Definition, options: Options) -> Checkpoint:
    checkpoint = batch.read(Checkpoint)
    if checkpoint and checkpoint.plan.definition.pipeline_data == definition.pipeline_data:
        check_same(checkpoint.plan, options, batch.id)
        log.info("Going on after the %s records that an earlier try saved.", f"{checkpoint.records:,}")
        return checkpoint
    if checkpoint:
        batch.lake.delete(checkpoint.bucket, batch.key(checkpoint.filename))
    with batch.warehouse.session() as session:
        plan = make_plan(session, definition, options)
    if plan.window:
        log.info("Reading the window %s.", plan.window)
    return Checkpoint(plan=plan)


def _read(batch: Batch, start: Checkpoint) -> Raw:
    pipeline, landing = start.plan.definition.pipeline(), Landing(batch, start)
    reading = Reading(batch, pipeline, landing)
    try:
        reading.run()
    except BaseException as error:
        with suppress(TidegateError):
            resumable = not isinstance(error, BadData | Shifted)
            landing.save(with_checkpoint=resumable)
            landing.close(resumable=resumable)
        raise
    records, edges = landing.checkpoint.records, reading.edges.digests()
    raw = Raw(
        plan=start.plan,
        parts=landing.save(with_checkpoint=False) if records else [],
        records=records,
        is_empty=_is_empty(batch, pipeline, start.plan, records, edges),
        edges=edges if pipeline.axis else [],
        may_have_gaps=landing.checkpoint.progress.may_have_gaps,
        holds_secret=landing.checkpoint.holds_secret,
        warnings=reading.warnings,
    )
    batch.write(raw)
    landing.close(resumable=False)
    return raw


def _is_empty(batch: Batch, pipeline: Pipeline, plan: Plan, records: int, edges: list[str]) -> bool:
    if pipeline.table.replaces or (plan.complete and pipeline.table.on_missing != "keep"):
        return False  # what is absent may have to be removed, which is the load's decision
    if not records:
        return True
    if plan.complete or plan.explicit or len(edges) < records:
        return False
    with batch.warehouse.session() as session:
        last = runs.last_loaded(session, pipeline)
    loaded = batch.sibling(last).read(Raw) if last else None
    # A chosen window may have left out some of the records that it read.
    is_alike = loaded and loaded.plan.definition == plan.definition and not loaded.plan.explicit
    return bool(loaded and is_alike and set(loaded.edges).issuperset(edges))
