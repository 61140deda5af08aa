"""Takes the first records of a source through the stages, in a lake of its own and with no warehouse."""

import json
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from tidegate.config.connections import Connection, is_set, variable
from tidegate.config.masks import KEY_CONNECTION
from tidegate.config.options import Options
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import read_definition
from tidegate.engine import samples, stages
from tidegate.engine.plan import plan_from
from tidegate.errors import BadConfig, BadData, Notice
from tidegate.quality.stage import expectations_for, verdict_on
from tidegate.sources.protocol import reader_of
from tidegate.stores import rejects
from tidegate.stores.batch import Batch
from tidegate.stores.lake import MemoryLake
from tidegate.stores.manifests import Drop, Finding, Plan, Raw, Staged
from tidegate.stores.warehouse import Warehouse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preview:
    pipeline: Pipeline
    rows: pa.Table
    rejects: list[rejects.Reject]
    duplicates: int
    is_whole: bool
    findings: list[Finding]
    unchecked: list[str]
    """The expectations that only a whole batch, or the table, can answer."""
    warnings: list[Notice]
    fields: Collection[str] = ()
    """Those that some record has."""

    @property
    def records(self) -> int:
        return len(self.rows) + len(self.rejects) + self.duplicates

    @property
    def has_too_many_rejects(self) -> bool:
        return not self.pipeline.table.max_rejected.allows(len(self.rejects), self.records)

    @property
    def passed(self) -> bool:
        return not (any(one.stops for one in self.findings) or self.has_too_many_rejects)


def preview_pipeline(name: str, file: Path | None, limit: int, *, record: bool = False) -> list[Preview]:
    """One for each table. It reads as a first run would. `file` stands in for a dropped one."""
    pipeline = (definition := read_definition(Path.cwd(), name)).pipeline()
    if pipeline.source.batch_per_file != bool(file):
        fix = "no files, so it takes no --file" if file else "files. Name one to try with --file"
        raise BadConfig(f"{pipeline.filename} reads {fix}.")
    plan = replace(plan_from(None, definition, Options()), limit=limit)
    with _trial_batch(pipeline, "preview") as batch:
        batch.write(
            raw := _as_landed(batch, plan, file) if file else reader_of(pipeline).read(batch, plan, None)
        )
        try:
            stages.transform(batch, stages.Replay(definition, rejects_by="preview"))
            if record:
                pieces = reader_of(pipeline).decode(batch, raw.plan, raw.parts)
                count = samples.record(Path.cwd(), definition, pieces, limit)
                log.info(
                    "Recorded %s records in %s. Read it before you commit it.", count, samples.path_of(name)
                )
        except BadData as error:
            raise BadData(f"{file}: {error}" if file else str(error)) from None
        return [_preview_of(batch.of(table), raw) for table in definition.tables()]


def preview_sample(sample: samples.Sample) -> list[Preview]:
    """Of the recorded sample, with no connection."""
    definition = samples.for_a_sample(sample.definition)
    plan = replace(plan_from(None, definition, Options()), limit=sys.maxsize)
    recorded = sample.pieces(plan.started_at)
    with _trial_batch(definition.pipeline(), "sample") as batch:
        batch.write(raw := Raw(plan=plan, parts=[], is_sample=True))
        replay = stages.Replay(definition, rejects_by="check")
        stages.transform_parts(batch, plan, [], lambda _: None, replay, recorded)
        return [_preview_of(batch.of(table), raw) for table in definition.tables()]


@contextmanager
def _trial_batch(pipeline: Pipeline, batch_id: str) -> Iterator[Batch]:
    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch, _any_key(pipeline):
        yield Batch(pipeline.name, batch_id, MemoryLake(), Warehouse(Connection()), Path(scratch))


@contextmanager
def _any_key(pipeline: Pipeline) -> Iterator[None]:
    """A preview publishes nothing, so whoever tries a file need not hold the key."""
    if "hash" not in pipeline.masks or is_set(KEY_CONNECTION):
        yield
        return
    log.info("The connection '%s' is not set, so these hashes are by a random key.", KEY_CONNECTION)
    os.environ[variable(KEY_CONNECTION)] = json.dumps({"password": secrets.token_hex()})
    try:
        yield
    finally:
        del os.environ[variable(KEY_CONNECTION)]


def _preview_of(batch: Batch, raw: Raw) -> Preview:
    staged, digest = batch.require_with_digest(Staged, "transform")
    with pq.ParquetFile(batch.staged_file(staged.rows_file)) as parquet:
        rows = parquet.read()
    rejected = rejects.read_file(batch.staged_file(staged.rejects_file)) if staged.rejects_file else ()
    gaps = [Notice("paging", f"Paging: {one.cause}. See `{one.key}`.") for one in raw.gaps]
    suite = staged.plan.definition.suite()
    return Preview(
        staged.plan.definition.pipeline(),
        rows,
        list(rejected),
        staged.duplicates,
        not staged.is_sample,
        verdict_on(batch, staged, digest).findings,
        [
            one.type
            for one in (*expectations_for(replace(staged, is_sample=False)), *suite.of_table)
            if one not in expectations_for(staged)
        ],
        gaps + [one for one in staged.notices if one.code != "rejects"],
        staged.fields,
    )


def _as_landed(batch: Batch, plan: Plan, file: Path) -> Raw:
    (batch.scratch / "file").symlink_to(file.resolve())
    now = datetime.now(UTC)
    drop = Drop(name=file.as_posix(), version="", dropped_at=now, seen_at=now)
    return Raw(plan=replace(plan, file=drop), parts=["file"])
