"""The transform stage: types a table's records into two files, of rows and of rejects."""

import logging
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from tidegate.errors import BadData, Details, Notice
from tidegate.stores import rejects, runs
from tidegate.stores.batch import Batch, command_for, encode
from tidegate.stores.manifests import Gap, Plan, Raw, SetAside, Staged
from tidegate.stores.rejects import Fault
from tidegate.stores.secrets import mask
from tidegate.stores.staged_rows import writing
from tidegate.transform.children import remove_lists, taking_lists
from tidegate.transform.duplicates import Duplicates, find_duplicates
from tidegate.transform.listed_keys import stage_keys
from tidegate.transform.masks import Masks
from tidegate.transform.origins import Origins
from tidegate.transform.partitions import Watermarks
from tidegate.transform.rows import Typed
from tidegate.transform.typist import Records, Typist

KEPT_REJECTS_OF_A_FAILED_BATCH = 1_000
_ROWS_AT_ONCE = 2**20

log = logging.getLogger(__name__)

Screen = Callable[[Path, Any, Callable[[int], bool]], tuple[dict[int, Fault], list[str]]]
"""Gives the rows of a file that the suite sets aside, by their index, and the expectations that they fail.

It is also told which rows are duplicates, and whether the batch can load with so many more rejects.
"""


class _Output:
    """One pass over the records, with what it counted on the way."""

    def __init__(
        self,
        batch: Batch,
        records: Records,
        found: Duplicates | None = None,
        failing: dict[int, Fault] | None = None,
    ) -> None:
        self.rows_file, self.rejects_file = batch.scratch / "rows.parquet", batch.scratch / "rejects.jsonl"
        self.rows = self.rejected = self.keyless = self.mended = self.outside = 0
        pipeline, self.typist = records.plan.definition.pipeline(), Typist(records, found, failing)
        self.origins, self.cursors = Origins(), Watermarks(pipeline, records.plan)
        with (
            self.typist.typing(batch) as runs_of_records,
            writing(self.rows_file, pipeline.table) as write,
            self.rejects_file.open("wb") as lines,
            taking_lists(pipeline.table, batch.scratch) as take_lists,
        ):
            for typed in runs_of_records:
                write(take_lists(typed.rows))
                lines.writelines(encode(reject) + b"\n" for reject in typed.rejects)
                self.cursors.add(typed.rows, typed.parent)
                self._count(typed)
                self.origins.add(typed)
                records.report(self.rows + self.rejected + self.outside)

    def _count(self, typed: Typed) -> None:
        self.rows += len(typed.rows)
        self.rejected += len(typed.rejects)
        self.keyless += sum(reject.key is None for reject in typed.rejects)
        self.mended += typed.mended
        self.outside += typed.outside


def transform(
    batch: Batch,
    records: Records,
    accepted_by: str | None = None,
    changes_accepted_by: str | None = None,
    *,
    screen: Screen | None = None,
    set_aside: Sequence[SetAside] = (),
) -> Staged:
    pipeline = records.plan.definition.pipeline()
    labels, output = Masks(pipeline).labels(), _Output(batch, records)
    found = find_duplicates(pipeline, output.rows_file, output.origins)
    if len(found.clashes):
        output = _Output(batch, records, found)
    failed: Details = {}
    if screen or set_aside:
        output, found, failed = _set_aside(
            batch, records, screen, set_aside, output, found, is_accepted=bool(accepted_by)
        )
    raw = _as_far_as_known(replace(records.raw(), plan=records.plan))
    rows_file, rejects_file = output.rows_file, output.rejects_file
    extracted = output.rows + output.rejected
    is_tolerated = pipeline.table.max_rejected.allows(output.rejected, extracted)
    if not is_tolerated and not accepted_by:
        with batch.warehouse.session() as session:
            # A replay that fails leaves the rejects of the load that still stands.
            if not runs.is_loaded(session, batch.pipeline, batch.id):
                first = islice(rejects.read_file(rejects_file), KEPT_REJECTS_OF_A_FAILED_BATCH)
                rejects.store(session, batch.pipeline, batch.id, first)
        finding = f"{_rejects(output)}. max_rejected allows {pipeline.table.max_rejected}."
        raise BadData(
            f"{finding} See `tidegate rejects {batch.pipeline.partition('.')[0]}`, fix the pipeline file, and"
            f" run `{command_for('replay', batch.pipeline, batch.id)}`.",
            "rejects",
            {"findings": [finding]} | failed,
            extracted=extracted,
            rejected=output.rejected,
        )
    duplicates = found.remove(pipeline.table, rows_file)
    remove_lists(pipeline.table, batch.scratch, found)
    listed_keys, unread = stage_keys(batch, raw, records.decode_keys, records.sift)
    gaps = raw.gaps + unread + (_gaps(output) if pipeline.table.key else [])
    warnings = raw.notices + records.warnings + _warnings(output, raw, failed)
    greatest, resume_from, state = output.cursors.reached(raw, batch.id)
    staged = Staged(
        plan=raw.plan,
        rows_file=batch.stage_file(rows_file),
        rejects_file=batch.stage_file(rejects_file) if output.rejected else None,
        rows=output.rows - duplicates,
        rejected=output.rejected,
        duplicates=duplicates,
        mended=output.mended,
        listed_keys=listed_keys,
        greatest=greatest,
        resume_from=resume_from,
        state=state,
        may_have_gaps=raw.may_have_gaps or bool(gaps),
        gaps=gaps,
        holds_secret=raw.holds_secret,
        masks=labels,
        erased_keys=records.erased_keys,
        has_new_parents=raw.has_new_parents,
        fields=output.typist.shares(),
        is_sample=raw.is_sample or output.typist.is_sample,
        accepted_by=None if is_tolerated else accepted_by,
        changes_accepted_by=changes_accepted_by,
        rejects_by=accepted_by,
        positions_file=_stage_positions(batch, records.plan, output, found),
        set_aside=list(set_aside),
    ).with_warnings(warnings)
    batch.write(staged)
    return staged


def _as_far_as_known(raw: Raw) -> Raw:
    """Decided here, since a replay may have another mode than the batch was read for."""
    if not raw.partial:
        return raw
    table, plan = raw.plan.definition.pipeline().table, replace(raw.plan, complete=False)
    gaps = [replace(raw.partial, holds_watermark=not table.key)] if table.writes.replaces else []
    return replace(raw, plan=plan, gaps=raw.gaps + gaps, may_have_gaps=raw.may_have_gaps or bool(gaps))


def _set_aside(
    batch: Batch,
    records: Records,
    screen: Screen | None,
    by_load: Sequence[SetAside],
    output: _Output,
    found: Duplicates,
    *,
    is_accepted: bool,
) -> tuple[_Output, Duplicates, Details]:
    """The batch is typed again, so that a failing row is a reject like any other, and counts for nothing."""
    limit, extracted = records.plan.definition.pipeline().table.max_rejected, output.rows + output.rejected

    def tolerates(more: int) -> bool:
        return is_accepted or limit.allows(output.rejected + more, extracted)

    failing, names = screen(output.rows_file, found.superseded, tolerates) if screen else ({}, [])
    for one in by_load if output.rows else ():
        failing = dict.fromkeys(output.origins.rows(one.positions).tolist(), one.fault) | failing
        names = list(dict.fromkeys([*names, one.name]))
    if not failing:
        return output, found, {}
    faults = dict(zip(output.origins.positions(list(failing)).tolist(), failing.values(), strict=True))
    return (
        _Output(batch, records, found, faults),
        found.without(list(failing)),
        {"expectations": names},
    )


def _stage_positions(batch: Batch, plan: Plan, output: _Output, found: Duplicates) -> str | None:
    if not (output.rows and plan.definition.suite().rejecting_in_load):
        return None
    count = output.rows - int(np.count_nonzero(found.superseded))
    with (file := batch.scratch / "positions.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<i8", "fortran_order": False, "shape": (count,)}
        )
        for start in range(0, output.rows, _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, output.rows))
            rows = rows[~found.superseded[rows]] if len(found.superseded) else rows
            stream.write(output.origins.positions(rows).astype("<i8"))
    return batch.stage_file(file)


def _gaps(output: _Output) -> list[Gap]:
    """Any published row that the batch lacks may be that of a reject whose key is unknown."""
    cause = f"the key of {output.keyless:,} rejected records cannot be read"
    return [Gap(cause, key="table.columns", holds_watermark=False)] if output.keyless else []


def _rejects(output: _Output) -> str:
    examples = "; ".join(map(str, islice(rejects.read_file(output.rejects_file), 3)))
    share = f"{output.rejected:,} of {output.rows + output.rejected:,} records were rejected"
    return f"{share}, such as {mask(examples)}"


def _warnings(output: _Output, raw: Raw, failed: Details) -> list[Notice]:
    definition = raw.plan.definition
    where = f" Table: {definition.pipeline().table.qualified_name}." if definition.table else ""
    warnings = [Notice("rejects", f"Rejects: {_rejects(output)}.{where}", failed)] if output.rejected else []
    if output.mended:
        mended = f"Mended: a NUL or a lone surrogate became U+FFFD in {output.mended:,} values."
        warnings.append(Notice("mended", mended))
    if output.outside:
        count = f"{output.outside:,}"
        log.info("Left out %s records that lie outside the window %s.", count, raw.plan.window)
    return warnings
