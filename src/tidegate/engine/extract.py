"""The extract stage: it has the source land each unit of a batch, and says whether any of it is new."""

import logging
from datetime import UTC, datetime

from msgspec.structs import replace

from tidegate.config.options import Options
from tidegate.config.project import Definition
from tidegate.engine.deliveries import file_of
from tidegate.engine.plan import Cuts, check_same, cuts_of, make_plan
from tidegate.errors import BadConfig
from tidegate.sources.protocol import Listener, reader_of
from tidegate.stores import runs, watermarks
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Checkpoint, Plan, Raw, joined, parts_in
from tidegate.stores.summary import Summary

log = logging.getLogger(__name__)


def extract(
    batch: Batch, definition: Definition, options: Options, listener: Listener | None = None
) -> Summary:
    if raw := batch.read(Raw):
        check_same(raw.plan, options, batch.id)
    elif found := file_of(batch):
        delivery, file = found
        log.info("Reading %r as batch %s.", file.name, batch.id)
        unit = Plan(definition=delivery.definition, started_at=datetime.now(UTC), complete=True, file=file)
        raw = _land(batch, unit)
    elif not definition.pipeline().slices:
        raw = _land(batch, _plan(batch, definition, options), listener)
    elif (cuts := cuts_of(batch, definition, options)).windows:
        raw = _read_slices(batch, cuts, listener)
        batch.write(raw := replace(raw, is_empty=_is_empty(batch, raw)))
    else:
        raw = _land(batch, cuts.plan, listener)
    summary = Summary(
        pipeline=batch.pipeline,
        batch=batch.id,
        stage="extract",
        status="empty" if raw.is_empty else "extracted",
        extracted=raw.records,
        duplicates=raw.records if raw.is_empty else 0,
    ).with_warnings(raw.notices)
    if raw.is_empty:
        with batch.warehouse.session() as session:
            runs.record_success(session, summary, raw.plan)
            if (watermark := raw.plan.watermark) and not raw.plan.explicit and _is_settled(raw):
                watermarks.confirm(session, raw.plan.definition.pipeline(), watermark, watermark.resume_from)
    return summary


def extract_slices(batch: Batch, definition: Definition, options: Options, pod: int) -> Summary:
    """Read a share of the slices, as one of several pods. An `extract` of the batch then joins them."""
    cuts = cuts_of(batch, definition, options)
    if pod >= cuts.side_by_side:
        raise BadConfig(
            f"Batch {batch.id} has no slice {pod}: it has {cuts.side_by_side} to read side by side."
        )
    records = sum(_read_slice(batch, cuts, number).records for number in cuts.share(pod))
    return Summary(
        pipeline=batch.pipeline, batch=batch.id, stage="extract", status="extracted", extracted=records
    )


def _plan(batch: Batch, definition: Definition, options: Options) -> Plan:
    """That of an earlier try, unless the pipeline file has changed since."""
    checkpoint = batch.read(Checkpoint)
    if checkpoint and checkpoint.plan.definition.pipeline_data == definition.pipeline_data:
        check_same(checkpoint.plan, options, batch.id)
        return checkpoint.plan
    if checkpoint:
        batch.delete(Checkpoint)
    if (plan := make_plan(batch, definition, options)).window:
        log.info("Reading the window %s.", plan.window)
    return plan


def _land(batch: Batch, unit: Plan, listener: Listener | None = None, *, is_slice: bool = False) -> Raw:
    reader = reader_of(unit.definition.pipeline())
    raw = replace(reader.read(batch, unit, listener), dataset=reader.dataset(batch))
    is_empty = not (is_slice or unit.file) and _is_empty(batch, raw)
    batch.write(
        raw := replace(raw, is_empty=is_empty, may_have_gaps=bool(raw.gaps), ended_at=datetime.now(UTC))
    )
    batch.delete(Checkpoint)
    return raw


def _read_slices(batch: Batch, cuts: Cuts, listener: Listener | None) -> Raw:
    raws, parts = {}, list[str]()
    for number in range(len(cuts.windows)):
        raws[_folder(number)] = raw = _read_slice(batch, cuts, number)
        parts += parts_in(_folder(number), raw)
        if listener:
            listener(cuts.plan, parts)
    return joined(cuts.plan, raws)


def _read_slice(whole: Batch, cuts: Cuts, number: int) -> Raw:
    batch = whole.sibling(f"{whole.id}/{_folder(number)}")
    if raw := batch.read(Raw):
        return raw
    log.info("Reading slice %s, the window %s.", number, cuts.windows[number])
    return _land(batch, cuts.slice_plan(number), is_slice=True)


def _folder(number: int) -> str:
    return f"slice-{number:03}"


def _is_settled(raw: Raw) -> bool:
    """Whether no row can still come with a value below the watermark."""
    if (
        raw.resume_from is None
        or not raw.plan.watermark
        or not (cursor := raw.plan.definition.pipeline().cursor)
    ):
        return True
    return bool(cursor.parse(raw.resume_from) >= cursor.parse(raw.plan.watermark.value))


def _may_forbid_no_rows(table: Definition) -> bool:
    suite = table.suite()
    return bool(suite.volume) or any(one.applies_to_no_rows for one in suite.expectations)


def _is_empty(batch: Batch, raw: Raw) -> bool:
    plan, pipeline = raw.plan, raw.plan.definition.pipeline()
    tables = [one.pipeline().table for one in plan.definition.tables()]
    tables = [one for one in tables if not one.parent_key]  # children follow their parents
    if (
        raw.gaps
        or raw.listed_keys is not None
        or any(one.writes.replaces or (plan.complete and one.removes) for one in tables)
    ):
        return False  # what is absent or unread is the load's decision
    if raw.state not in (None, plan.state.value if plan.state else {}):
        return False  # only a load saves it
    if not raw.records:
        return not (plan.complete and any(map(_may_forbid_no_rows, plan.definition.tables())))
    if plan.complete or plan.explicit or len(raw.edges) < raw.records:
        return False
    with batch.warehouse.session() as session:
        last = runs.last_loaded(session, pipeline)
    if not (loaded := batch.sibling(last).read(Raw) if last else None):
        return False
    # A chosen window may have left out some of the records that it read, and a gap left work undone.
    if loaded.plan.definition != plan.definition or loaded.plan.explicit or loaded.may_have_gaps:
        return False
    return set(loaded.edges).issuperset(raw.edges)
