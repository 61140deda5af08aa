"""The erasure that a person asks for, the nightly sweep, and what a restore repeats of both."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from tidegate.config.options import Retake
from tidegate.config.project import Definition
from tidegate.engine.erase.marts import marts_on, rebuild_marts
from tidegate.engine.erase.raw import Note, RawBatch
from tidegate.engine.erase.request import Request
from tidegate.engine.erase.sweeping import Sweep, WithholdAlerts
from tidegate.errors import BadConfig
from tidegate.load.stage import lock_tables
from tidegate.stores import erasures as stored
from tidegate.stores import rejects, safeguards
from tidegate.stores.batch import Batch
from tidegate.stores.erasures import Erasure, Erasures
from tidegate.stores.locks import lock_batches
from tidegate.stores.manifests import Raw
from tidegate.stores.summary import Erased, Stage

UNREACHED = [
    "backups, until they expire, and databases that a restore set aside",
    "the source, and files in the drop bucket",
    "task logs",
    "this run's Params, and the summaries of earlier runs, in Airflow's database",
    "messages that were already sent",
    "a watermark, a source's saved state or a file's name, where that has the key",
    "other pipelines, and what your own DAGs and people have copied",
]


def erase(
    batch: Batch, definition: Definition, asked: Retake, keys: list[str], withhold_alerts: WithholdAlerts
) -> Erased:
    """`batch` only gives the erasure its id. Each step can be done again after a kill."""
    erasure = Erasure(id=batch.id, at=datetime.now(UTC), by=asked.by or "", keys=[])
    with _alone(batch, definition) as work:
        request = Request(work.session, definition, work.erasures, work.mentions, keys)
        marts = marts_on(work.pipeline, work.warnings)
        if not asked.dry_run:
            _check_rights(work)

        def remember() -> None:
            """From then on no transform lets the keys pass, and no load that has yet to lock its tables."""
            work.erasures = request.added_to(erasure)
            if not asked.dry_run:
                safeguards.rely_on(work.session, "erasures")
                stored.write(batch.lake, batch.pipeline, work.erasures)

        if doubtful := request.yet_to_come():
            trial = _searched(work, request.added_to(erasure))
            with work.session.transaction(force_rollback=True):
                trial.clean_rejects()
            if doubtful := doubtful & request.unmet(trial.met):
                raise request.refusal(doubtful)
        remember()
        work.list_batches()
        work.survey(request.note)
        if request.is_redacted:
            _searched(work, request.holders(), request.note_latest)
        if request.widen():
            remember()
            work.survey(request.note)
        work.settle_unreadable()
        _clean_rows(work, dry_run=asked.dry_run)
        work.warnings += request.warnings(work.met, dry_run=asked.dry_run)
        if not asked.dry_run:
            work.clean_messages([one.name for one in marts], withhold_alerts)
            work.clean_staged(is_whole=True)
            work.clean_reports([one.name for one in marts])
            work.clean_former_names()
            work.clean_raw()
            rebuild_marts(batch, marts)
    facts = {"by": asked.by, "dry_run": asked.dry_run, "marts": [one.table for one in marts]}
    counts = {"keys": len(request.keys), "not_found": len(request.unmet(work.met))}
    return _receipt(work, "erase", unreached=UNREACHED, **counts, **facts)


def sweep(batch: Batch, definition: Definition, asked: Retake) -> Erased:
    """Take the keys that the source still sends out of the raw pages that have landed since the last time."""
    with _alone(batch, definition) as work:
        if work.erasures.made:
            work.list_batches()
            work.keep_to_new_batches()
            work.survey()
            work.settle_unreadable()
            with work.session.transaction():
                work.counts["rejects"] = work.clean_rejects()
            work.clean_staged(is_whole=False)
            work.clean_former_names()
            work.clean_raw()
    return _receipt(work, "sweep", by=asked.by)


def apply_erasures(batch: Batch, definition: Definition, withhold_alerts: WithholdAlerts) -> Erased:
    """For a restored warehouse. The values are unknown by now, so any older message may quote one."""
    with _alone(batch, definition) as work:
        if work.erasures.made:
            safeguards.rely_on(work.session, "erasures")
            work.raws = {
                name: RawBatch(work.folder_of(name), definition, batch.sibling(name).read(Raw))
                for name in rejects.batches(work.session, work.pipeline)
            }
            _clean_rows(work, dry_run=False)
            until = max(one.at for one in work.erasures.made) + work.pipeline.timeout
            marts = [one.name for one in marts_on(work.pipeline, work.warnings)]
            work.clean_messages(marts, withhold_alerts, all_until=until)
    return _receipt(work, "erase", keys=work.erasures.size)


@contextmanager
def _alone(batch: Batch, definition: Definition) -> Iterator[Sweep]:
    with batch.warehouse.session() as session:
        lock_batches(session, batch.pipeline)
        yield Sweep(session, batch, definition, stored.read(batch.lake, batch.pipeline))


def _searched(work: Sweep, keys: Erasures, note: Note | None = None) -> Sweep:
    """A search of the raw pages that changes nothing."""
    trial = Sweep(work.session, work.batch, work.definition, keys)
    trial.list_batches()
    trial.survey(note)
    return trial


def _check_rights(work: Sweep) -> None:
    lake = work.remover
    try:
        with lake.explained("raw"):
            lake.client.delete_object(
                Bucket=lake.name("raw"), Key=work.batch.key("nothing"), VersionId="null"
            )
    except BadConfig as error:
        raise BadConfig(
            f"{error} An erasure deletes object versions, as the connection 'housekeeping' may. Set that, or"
            " trigger the DAG `erase`. Nothing was changed."
        ) from None


def _clean_rows(work: Sweep, *, dry_run: bool) -> None:
    """Loads wait only for this step."""
    with work.batch.warehouse.session() as locks:
        lock_tables(locks, work.pipeline, f"The erasure from {work.pipeline.table.name}")
        work.clean_rows(dry_run=dry_run)


def _receipt(work: Sweep, stage: Stage, **facts: Any) -> Erased:
    facts |= {"pipeline": work.batch.pipeline, "batch": work.batch.id, **work.counts}
    return Erased(stage=stage, status="erased", **facts).with_warnings(work.warnings)
