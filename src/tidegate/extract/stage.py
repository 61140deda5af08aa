"""The extract stage."""

import logging
from contextlib import suppress

from msgspec.structs import replace

from tidegate.errors import BadConfig, BadData, TidegateError
from tidegate.extract.landing import Checkpoint, Landing, Listener
from tidegate.extract.plan import check_same, make_plan
from tidegate.extract.reading import Reading
from tidegate.extract.slices import Cuts, cuts_of, joined, sharing_the_rate, slice_batch
from tidegate.extract.walk import Shifted
from tidegate.spec.options import Options
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.project import Definition
from tidegate.stores import runs
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan, Raw
from tidegate.stores.summary import Summary

log = logging.getLogger(__name__)


def extract(
    batch: Batch, definition: Definition, options: Options, listener: Listener | None = None
) -> Summary:
    if raw := batch.read(Raw):
        check_same(raw.plan, options, batch.id)
    elif not definition.pipeline().slices:
        raw = _read(batch, _starting_point(batch, definition, options), listener)
    elif (cuts := cuts_of(batch, definition, options)).windows:
        raw = joined(cuts.plan, [_read_slice(batch, cuts, number) for number in range(len(cuts.windows))])
        batch.write(raw := replace(raw, is_empty=_is_empty(batch, cuts.plan, raw.records, raw.edges)))
    else:
        raw = _read(batch, batch.read(Checkpoint) or Checkpoint(plan=cuts.plan), listener)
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


def extract_slice(batch: Batch, definition: Definition, options: Options, number: int) -> Summary:
    """Read one slice, as one of several processes. An `extract` of the batch then joins them."""
    cuts = cuts_of(batch, definition, options)
    if number >= cuts.side_by_side:
        raise BadConfig(
            f"Batch {batch.id} has no slice {number}: it has {cuts.side_by_side} to read side by side."
        )
    raw = _read_slice(batch, cuts, number, sharing_the_rate(cuts))
    return Summary(
        pipeline=batch.pipeline, batch=batch.id, stage="extract", status="extracted", extracted=raw.records
    )


def _read_slice(whole: Batch, cuts: Cuts, number: int, pipeline: Pipeline | None = None) -> Raw:
    batch = slice_batch(whole, number)
    if raw := batch.read(Raw):
        return raw
    log.info("Reading slice %s, the window %s.", number, cuts.windows[number])
    return _read(batch, batch.read(Checkpoint) or Checkpoint(plan=cuts.slice_plan(number)), None, pipeline)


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


def _read(
    batch: Batch, start: Checkpoint, listener: Listener | None, pipeline: Pipeline | None = None
) -> Raw:
    pipeline, landing = pipeline or start.plan.definition.pipeline(), Landing(batch, start, listener)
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
        is_empty=_is_empty(batch, start.plan, records, edges),
        edges=edges if pipeline.axis else [],
        may_have_gaps=landing.checkpoint.progress.may_have_gaps,
        holds_secret=landing.checkpoint.holds_secret,
        warnings=reading.warnings,
    )
    batch.write(raw)
    landing.close(resumable=False)
    return raw


def _is_empty(batch: Batch, plan: Plan, records: int, edges: list[str]) -> bool:
    pipeline = plan.definition.pipeline()
    if pipeline.table.writes.replaces or (plan.complete and pipeline.table.on_missing != "keep"):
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
