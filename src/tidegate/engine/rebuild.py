"""Undo and rebuild. A table is a function of its receipts, so each adds one and works the table out again."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tidegate.config.options import Retake
from tidegate.config.project import Definition, read_definition
from tidegate.engine.deliveries import file_batches
from tidegate.engine.masks import remove_unmasked
from tidegate.engine.repeat import Repetition
from tidegate.errors import BadData, NoSuchBatch, Notice
from tidegate.load import stage as load
from tidegate.load.reconcile import Changes, Fuse, check_returning, reconcile
from tidegate.load.schema_evolution import evolve_schema
from tidegate.load.shadow import Shadow
from tidegate.meter import meter
from tidegate.quality.compat import import_gx
from tidegate.stores import receipts, runs
from tidegate.stores.batch import Batch, command_for, new_batch_id, open_batch
from tidegate.stores.locks import LONGEST_WAIT, lock_batches, retry_while_locked
from tidegate.stores.manifests import Delivery, Drop, Plan, Raw, Verdict
from tidegate.stores.receipts import Receipt
from tidegate.stores.summary import Rebuilt, Summary, summed
from tidegate.stores.warehouse import Session

Addition = Callable[[Session, list[Receipt]], list[Receipt]]
"""Takes a pipeline's receipts, and gives the new ones."""


def rebuild(batch: Batch, definition: Definition, asked: Retake) -> Summary:
    """`batch` only gives the rebuild's receipt its id."""
    who = ", ".join(dict.fromkeys(filter(None, [asked.by, asked.rejects_by, asked.changes_by])))

    def add(session: Session, history: list[Receipt]) -> list[Receipt]:
        if not history:
            raise BadData(
                f"No batch was ever loaded. Start with `tidegate run {batch.pipeline}`.", "no_such_batch"
            )
        return [Receipt(kind="rebuild", batch=batch.id, made_at=receipts.now(session), made_by=who)]

    return _Work(batch, definition, asked, is_gated=True).do(add)


def undo(batch: Batch, definition: Definition, asked: Retake) -> Summary:
    """The suite does not stand in its way. A run's batch stands for all its files."""
    delivery = batch.read(Delivery)
    named = list(file_batches(batch.id, delivery)) if delivery else [batch.id]

    def add(session: Session, history: list[Receipt]) -> list[Receipt]:
        undone, loaded = receipts.undone(history), {one.batch for one in history if one.kind == "load"}
        if due := [one for one in named if one in loaded and one not in undone]:
            now = receipts.now(session)
            return [Receipt(kind="undo", batch=one, made_at=now, made_by=asked.by) for one in due]
        if earlier := next(filter(None, map(undone.get, named)), None):
            raise BadData(
                f"Batch {batch.id} was already undone, by {earlier.made_by} on"
                f" {earlier.made_at.astimezone(UTC):%Y-%m-%d at %H:%M} UTC. To take that back, run"
                f" `{command_for('replay', batch.pipeline, batch.id)}`.",
                "undone",
            )
        if delivery or runs.outcome(session, batch.pipeline, batch.id) or batch.read(Raw):
            raise BadData(
                f"Batch {batch.id} was never loaded, so there is nothing to undo. The Pipelines page and the"
                " column `_batch` name those that were.",
                "no_such_batch",
            )
        raise NoSuchBatch(batch.pipeline, batch.id)

    return replace(_Work(batch, definition, asked, is_strict=True).do(add), stage="undo", status="undone")


def take_back(tables: Sequence[Batch], judge_of: load.JudgeOf) -> Summary:
    """Load an undone batch that has passed the gate again, in the place that it had among the others."""
    ready, batch = [load.passed(one) for one in tables], tables[0]
    staged = ready[0].staged
    with tempfile.TemporaryDirectory(dir=batch.scratch) as scratch:
        own = Batch(batch.pipeline, batch.id, batch.lake, batch.warehouse, Path(scratch))
        judges = [(judge, one.verdict) for one in ready if (judge := judge_of(one.batch, one.staged))]
        with batch.warehouse.session() as session:
            loads = [one for one in receipts.stored(session, batch.pipeline) if one.batch == batch.id]
        deciders = [
            staged.changes_accepted_by,
            *(one.accepted_by for each in loads for one in each.tables.values()),
        ]
        asked = Retake(changes_by=next(filter(None, deciders), None))
        work = _Work(own, staged.plan.definition, asked, judges=judges)
        done = work.do(lambda session, _: [load.receipt_for(session, ready)])
    summary = summed([one.staged.summary(batch.id, "load", one.verdict.notices) for one in ready])
    summary = summary.with_warnings([*summary.notices, *done.notices])
    return replace(summary, written=done.written, missing=done.missing)


def apply_undos(name: str) -> Summary | None:
    """After a restore: rebuild a pipeline's tables if the lake has an undo that the warehouse lacks."""
    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
        batch = open_batch(name, new_batch_id(), Path(scratch))
        with batch.warehouse.session() as session:
            if not any(one.kind == "undo" for one in receipts.only_in_lake(session, batch.lake, name)):
                return None
        return _Work(batch, read_definition(Path.cwd(), name), Retake()).do(lambda *_: [])


@dataclass
class _Work:
    batch: Batch
    definition: Definition
    asked: Retake
    is_gated: bool = False
    is_strict: bool = False
    """The batches that stay may lose nothing."""
    judges: Sequence[tuple[load.Judge, Verdict]] = ()
    """For a batch that is loaded again: those of its expectations that judge the table."""
    _warnings: list[Notice] = field(default_factory=list)

    def do(self, addition: Addition) -> Rebuilt:
        name, lake = self.batch.pipeline, self.batch.lake
        with self._alone() as session:
            with session.transaction(force_rollback=self.asked.dry_run):
                receipts.add(
                    session, name, lost := receipts.only_in_lake(session, lake, name), is_in_lake=True
                )
                self.is_strict &= not lost  # the batches since a backup may remove rows, as they did
                receipts.adopt(session, name)
                history = receipts.stored(session, name)
                receipts.add(session, name, new := addition(session, history))
                summary = self._work_out(session, history + new)
            if not self.asked.dry_run and not receipts.copy_to_lake(session, lake, name):
                warning = "Lake: it did not take the receipt. Until the next load, a restore would lose this."
                self._warnings.append(Notice("lake", warning))
        if not self.asked.dry_run:
            remove_unmasked(self.batch, self.definition)
        return summary.with_warnings(self._warnings)

    @contextmanager
    def _alone(self) -> Iterator[Session]:
        with self.batch.warehouse.session() as session:
            # It can be set only before the first temporary table is made.
            session.execute("SET temp_buffers = '256MB'; SET work_mem = '64MB'; SET jit = off")
            lock_batches(session, self.batch.pipeline)
            load.lock_tables(session, self.definition.pipeline(), self._name)
            yield session

    @property
    def _name(self) -> str:
        return f"The rebuild of {self.definition.pipeline().table.name}"

    def _work_out(self, session: Session, history: list[Receipt]) -> Rebuilt:
        repetition = Repetition(session, self.batch, self.definition, self.asked.rejects_by)
        has_suite = self.is_gated and any(one.suite().expectations for one in self.definition.tables())
        # That takes seconds, in which this process would only wait for Postgres.
        importer = threading.Thread(target=import_gx if has_suite else None, daemon=True)
        repetition.run(history, before_writing=cache(importer.start))
        if importer.is_alive():
            importer.join()
        for shadow in repetition.shadows:
            # No batch may be left to make it.
            evolve_schema(session, _plan(shadow.definition), shadow.incoming)
        if self.is_gated:
            for shadow in repetition.shadows:
                self._warnings += _validate(session, repetition, shadow)
        batches = sorted({one.batch for one in history if one.kind == "load"})
        fuse = None if self.asked.changes_by else Fuse(list(receipts.undone(history)), self.is_strict)
        if fuse and self.is_strict:
            check_returning(session, repetition.shadows[0], repetition.moved)
        write = partial(reconcile, session, batches=batches, fuse=fuse)

        def write_all() -> list[Changes]:
            changes = [write(one, _plan(one.published)) for one in repetition.shadows]
            found = [judge(session, verdict) for judge, verdict in self.judges]
            found += [_judge(session, repetition, one) for one in repetition.shadows if self.is_gated]
            self._warnings += chain(*found)
            return changes

        with meter(f"writing {self.definition.pipeline().table.name}"):
            changes = retry_while_locked(session, self._name, LONGEST_WAIT, write_all)
        added, changed = sum(one.added for one in changes), sum(one.changed for one in changes)
        counts: dict[str, Any] = {
            count: sum(getattr(one, count) for one in repetition.summaries.values())
            for count in ("extracted", "loaded", "rejected", "duplicates", "mended")
        }
        return Rebuilt(
            pipeline=self.batch.pipeline,
            batch=self.batch.id,
            stage="rebuild",
            status="rebuilt",
            batches=len(repetition.summaries),
            added=added,
            written=added + changed,
            missing=sum(one.removed for one in changes),
            dry_run=self.asked.dry_run,
            **counts,
        )


def _plan(definition: Definition) -> Plan:
    """One from which a table gets its columns and indexes."""
    now = datetime.now(UTC)
    file = Drop(name="", version="", dropped_at=now, seen_at=now)
    has_files = definition.source_model.batch_per_file
    return Plan(definition=definition, started_at=now, complete=True, file=file if has_files else None)


def _validate(session: Session, repetition: Repetition, shadow: Shadow) -> list[Notice]:
    if not (suite := shadow.published.suite()).of_batch:
        return []
    from tidegate.quality.rebuilt import validate_rebuilt

    batch, may_quote = repetition.batch.of(shadow.published), not repetition.holds_secret
    verdict = validate_rebuilt(session, batch, suite, shadow.current(), shadow.same_rows, may_quote=may_quote)
    return _warnings_of(verdict, shadow)


def _judge(session: Session, repetition: Repetition, shadow: Shadow) -> list[Notice]:
    if not (suite := shadow.published.suite()).of_table:
        return []
    from tidegate.quality.rebuilt import judge_rebuilt

    batch, table = repetition.batch.of(shadow.published), shadow.published.pipeline().table
    return _warnings_of(
        judge_rebuilt(session, batch, suite, table, may_quote=not repetition.holds_secret), shadow
    )


def _warnings_of(verdict: Verdict, shadow: Shadow) -> list[Notice]:
    if not verdict.passed:
        raise BadData(
            f"{shadow.table.name} is unchanged, because the rebuilt rows fail its suite: {verdict.cause}",
            "gate",
            verdict.details,
        )
    return verdict.notices
