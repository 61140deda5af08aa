"""The transform stage."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from msgspec.structs import replace

from tidegate.errors import BadConfig, BadData
from tidegate.meter import meter
from tidegate.pages.parts import read_parts
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.project import Definition
from tidegate.spec.window import Axis, Window
from tidegate.stores import rejects, runs
from tidegate.stores.batch import Batch, encode
from tidegate.stores.manifests import Plan, Raw, Staged
from tidegate.stores.staged_rows import writing
from tidegate.stores.summary import Summary
from tidegate.transform.chunks import chunks
from tidegate.transform.duplicates import remove_duplicates
from tidegate.transform.fields import Census
from tidegate.transform.rows import Typed, type_chunk

KEPT_REJECTS_OF_A_FAILED_BATCH = 1_000

log = logging.getLogger(__name__)


@dataclass
class _Tally:
    census: Census
    holds_secret: bool
    rows: int = 0
    rejected: int = 0
    mended: int = 0
    outside: int = 0
    has_unreadable: bool = False
    peaks: list[Any] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, typed: Typed, axis: Axis | None, plan: Plan) -> None:
        self.rows += len(typed.rows)
        self.rejected += len(typed.rejects)
        self.mended += typed.mended
        self.outside += typed.outside
        if axis:
            values = typed.rows[axis.name]
            # A row dated in the future would otherwise carry the watermark past rows that are yet to come.
            if (now := axis.at(plan.started_at)) is not None:
                values = values.filter(pc.less_equal(values, now))
            if (peak := pc.max(values).as_py()) is not None:
                self.peaks.append(peak)


def transform(batch: Batch) -> Summary:
    staged = batch.read(Staged)
    return (
        staged.summary(batch.id, "transform")
        if staged
        else _stage(batch, batch.require(Raw, "extract"), None)
    )


def restage(batch: Batch, definition: Definition, accepted_by: str | None) -> Summary:
    """Type a batch's raw pages again, by a newer definition."""
    raw = batch.require(Raw, "extract")
    if bool(raw.plan.file) != bool(definition.pipeline().files):
        raise BadConfig(f"Batch {batch.id} was read from another type of source. Start a new run.")
    was, now = (
        one.axis and one.axis.label for one in (raw.plan.definition.pipeline(), definition.pipeline())
    )
    if raw.plan.window and was != now:
        raise BadConfig(
            f"Batch {batch.id} read only the window {raw.plan.window} of '{was}', which is no longer the"
            " incremental column. Start a new run."
        )
    return _stage(batch, replace(raw, plan=replace(raw.plan, definition=definition)), accepted_by)


def _stage(batch: Batch, raw: Raw, accepted_by: str | None) -> Summary:
    pipeline = raw.plan.definition.pipeline()
    rows_file, rejects_file = batch.scratch / "rows.parquet", batch.scratch / "rejects.jsonl"
    tally = _type(batch, raw, pipeline, rows_file, rejects_file)
    extracted = tally.rows + tally.rejected
    is_tolerated = pipeline.table.max_rejected.allows(tally.rejected, extracted)
    if not is_tolerated and not accepted_by:
        with batch.warehouse.session() as session:
            # A replay that fails leaves the rejects of the load that still stands.
            if not runs.is_loaded(session, batch.pipeline, batch.id):
                first = islice(rejects.read_file(rejects_file), KEPT_REJECTS_OF_A_FAILED_BATCH)
                rejects.store(session, batch.pipeline, batch.id, first)
        raise BadData(
            f"{_rejects(tally, rejects_file)}. max_rejected allows {pipeline.table.max_rejected}."
            f" See `tidegate rejects {batch.pipeline}`, mend the pipeline file, and run"
            f" `tidegate replay {batch.pipeline} --batch {batch.id}`.",
            extracted=extracted,
            rejected=tally.rejected,
        )
    duplicates = remove_duplicates(pipeline, rows_file)
    warnings = raw.warnings + tally.warnings + _warnings(tally, rejects_file, raw.plan)
    staged = Staged(
        plan=raw.plan,
        rows_file=batch.stage_file(rows_file),
        rejects_file=batch.stage_file(rejects_file) if tally.rejected else None,
        rows=tally.rows - duplicates,
        rejected=tally.rejected,
        duplicates=duplicates,
        mended=tally.mended,
        greatest=None if raw.may_have_gaps else Axis.text(max(tally.peaks, default=None)),
        may_have_gaps=raw.may_have_gaps or tally.has_unreadable,
        holds_secret=raw.holds_secret,
        fields=tally.census.shares(),
        accepted_by=None if is_tolerated else accepted_by,
        warnings=warnings,
    )
    batch.write(staged)
    return staged.summary(batch.id, "transform")


def _type(batch: Batch, raw: Raw, pipeline: Pipeline, rows_file: Path, rejects_file: Path) -> _Tally:
    tally = _Tally(Census(pipeline.table), raw.holds_secret)
    with (
        writing(rows_file, pipeline.table) as write,
        rejects_file.open("wb") as lines,
        meter("transform") as report,
    ):
        for typed in (_from_file if raw.plan.file else _from_pages)(batch, raw, pipeline, tally):
            write(typed.rows)
            lines.writelines(encode(reject) + b"\n" for reject in typed.rejects)
            tally.add(typed, pipeline.axis, raw.plan)
            report(tally.rows + tally.rejected + tally.outside, raw.records or None)
    return tally


def _from_pages(batch: Batch, raw: Raw, pipeline: Pipeline, tally: _Tally) -> Iterator[Typed]:
    # APIs round their bounds, include the end, or take no end at all.
    clip = raw.plan.window if raw.plan.explicit or pipeline.table.mode == "replace_window" else Window()
    for chunk in chunks(read_parts(batch, raw.parts), pipeline.api):
        yield type_chunk(pipeline, chunk, clip, tally.census)
        tally.has_unreadable |= bool(chunk.unreadable)


def _from_file(batch: Batch, raw: Raw, pipeline: Pipeline, tally: _Tally) -> Iterator[Typed]:
    # An API's batch is spared these imports.
    from tidegate.files.reader import DroppedFile
    from tidegate.transform.files import type_file

    assert raw.plan.file
    assert pipeline.files
    with batch.staged_file(raw.parts[0], "raw").open("rb") as stream:
        file = DroppedFile(stream, raw.plan.file.name, pipeline.files, pipeline.table)
        for typed in type_file(pipeline, file, raw.plan.file.seen_at, tally.census):
            # Nobody can tell whose row a line was that has lost its shape.
            tally.has_unreadable |= any(not reject.column_name for reject in typed.rejects)
            yield typed
        tally.warnings += file.warnings


def _rejects(tally: _Tally, file: Path) -> str:
    examples = "; ".join(map(str, islice(rejects.read_file(file), 3)))
    share = f"{tally.rejected:,} of {tally.rows + tally.rejected:,} records were rejected"
    return share if tally.holds_secret else f"{share}, such as {examples}"


def _warnings(tally: _Tally, rejects_file: Path, plan: Plan) -> list[str]:
    warnings = [f"Rejects: {_rejects(tally, rejects_file)}."] if tally.rejected else []
    if tally.mended:
        warnings.append(f"Mended: a NUL or a lone surrogate became U+FFFD in {tally.mended:,} values.")
    if tally.outside:
        log.info("Left out %s records that lie outside the window %s.", f"{tally.outside:,}", plan.window)
    return warnings
