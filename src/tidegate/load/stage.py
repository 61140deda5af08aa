"""The load stage."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from psycopg import sql

from tidegate.config.pipeline import Pipeline
from tidegate.config.table import Table
from tidegate.errors import BadData, Notice, Temporary
from tidegate.load.children import Family
from tidegate.load.first_load import is_first_load, is_large
from tidegate.load.incoming import incoming
from tidegate.load.publish import deciders, publish
from tidegate.load.schema_evolution import would_alter
from tidegate.meter import Report, meter
from tidegate.stores import erasures, losses, receipts, runs
from tidegate.stores.batch import Batch, command_for
from tidegate.stores.locks import LONGEST_WAIT, lock, retry_while_locked, try_lock
from tidegate.stores.manifests import Raw, Staged, Verdict
from tidegate.stores.receipts import Decision, Receipt
from tidegate.stores.summary import Summary, already_done, summed
from tidegate.stores.warehouse import Session

Judge = Callable[[Session, Verdict], list[Notice]]
"""Sees a table once it is written. It gives warnings, or raises so that the load is rolled back."""
JudgeOf = Callable[[Batch, Staged], Judge | None]


class WasUndone(BadData):
    pass


def load(tables: Sequence[Batch], *, again: bool = False, judge_of: JudgeOf) -> Summary:
    """Publish all tables of a batch that passed the gate. Only `again` publishes it a second time."""
    ready = [passed(batch) for batch in tables]
    batch, pipeline = tables[0], ready[0].staged.plan.definition.pipeline()
    work, patience = f"The load of {pipeline.table.name}", min(_patience(pipeline), LONGEST_WAIT)
    with batch.warehouse.session() as session, ExitStack() as copies:
        lock_tables(session, pipeline, work)
        if not (summary := _earlier_load(session, ready, again=again)):
            judges = [judge_of(one.batch, one.staged) for one in ready]
            _check_not_erased_since(ready[0])
            with meter("load, copying") as report:
                copied = [copies.enter_context(_incoming(session, one, report)) for one in ready]
            write = partial(_publish_all, session, ready, copied, judges)
            with meter(f"load, writing {pipeline.table.name}"):
                summary = retry_while_locked(session, work, patience, write)
        receipts.copy_to_lake(session, batch.lake, batch.pipeline)
        return summary


def load_ahead(batch: Batch, await_verdict: Callable[[], object]) -> Summary | None:
    """Write a large batch while it is validated, in one transaction that commits only if it passes.

    It gives None for a batch that it does not suit. After that or a failure, `load` starts afresh.
    """
    staged, digest = batch.require_with_digest(Staged, "transform")
    definition, pipeline = staged.plan.definition, staged.plan.definition.pipeline()
    if not is_large(staged) or len(definition.tables()) > 1 or definition.suite().of_table:
        return None
    ready = _ready(batch, staged, Verdict.of(digest, []))

    def warnings(*_: object) -> list[Notice]:
        await_verdict()
        if (verdict := passed(batch).verdict).digest != digest:
            raise Temporary(f"Batch {batch.id} was typed anew during its load.")
        return verdict.notices

    def write() -> Summary:
        with _incoming(session, ready, lambda *_: None) as rows:
            # That would lock readers out, for a batch that may yet fail.
            if rows is not None and would_alter(session, staged.plan, rows):
                warnings()
            summary = _publish_all(session, [ready], [rows], [warnings])
        # If dropping the copy has failed the transaction, this raises. A COMMIT would roll back in silence.
        session.execute("SELECT")
        return summary

    with batch.warehouse.session() as session:
        if not try_lock(session, _lock_name(pipeline.table.qualified_name)):
            return None
        if _earlier_load(session, [ready], again=False):
            return None
        _check_not_erased_since(ready)
        summary = retry_while_locked(session, f"The load of {pipeline.table.name}", timedelta(0), write)
        receipts.copy_to_lake(session, batch.lake, batch.pipeline)
        return summary


def _earlier_load(session: Session, ready: Sequence["Ready"], *, again: bool) -> Summary | None:
    batch = ready[0].batch
    if receipts.is_undone(session, batch.pipeline, batch.id):
        command = command_for("replay", batch.pipeline, batch.id)
        raise WasUndone(f"Batch {batch.id} was undone. To take that back, run `{command}`.", "undone")
    done = [runs.published(session, one.batch.pipeline, one.batch.id, one.verdict.digest) for one in ready]
    return already_done(summed(list(filter(None, done)))) if all(done) and not again else None


def _incoming(
    session: Session, one: "Ready", report: Report
) -> AbstractContextManager[sql.Composable | None]:
    """A first load has none."""
    is_first = is_first_load(session, one.staged)
    return nullcontext() if is_first else incoming(session, one.table, one.file, report)


def _publish_all(
    session: Session,
    ready: Sequence["Ready"],
    copied: Sequence[sql.Composable | None],
    judges: Sequence[Judge | None],
) -> Summary:
    batch, pairs, family = ready[0].batch, zip(ready, copied, strict=True), Family()
    receipts.adopt(session, batch.pipeline, batch.id)
    losses.start_over_if_emptied(session, ready[0].staged.plan.definition.pipeline())
    written = [publish(session, one.batch, one.staged, one.verdict, rows, family) for one, rows in pairs]
    written = list(map(partial(_judged, session), judges, ready, written))
    receipts.add(session, batch.pipeline, [receipt_for(session, ready)])
    return summed(written)


def _check_not_erased_since(own: "Ready") -> None:
    """Under the tables' locks, which an erasure takes once it has stored its keys."""
    batch = own.batch
    known = erasures.read(batch.lake, batch.pipeline)
    if known.made and known.outdate(batch.read(Raw), own.staged):
        raise Temporary(
            f"Keys were erased since batch {batch.id} was typed. Load it again, which types it anew."
        )


def lock_tables(session: Session, pipeline: Pipeline, work: str) -> None:
    """Wait until nobody else writes a pipeline's tables, and keep them until the session ends."""
    for name in sorted(pipeline.tables.values()):
        take = partial(lock, session, _lock_name(name), for_session=True)
        retry_while_locked(session, work, _patience(pipeline), take)


def _lock_name(table: str) -> str:
    return f"table {table}"


def _patience(pipeline: Pipeline) -> timedelta:
    """It gives up before Airflow stops the task, so that the alert can name the session in the way."""
    return pipeline.timeout * 0.8


class Ready(NamedTuple):
    batch: Batch
    staged: Staged
    verdict: Verdict
    table: Table
    file: Path


def passed(batch: Batch) -> Ready:
    staged, digest = batch.require_with_digest(Staged, "transform")
    verdict = batch.require(Verdict, "validate").before("load")
    if verdict.digest != digest:
        raise BadData(f"The verdict on batch {batch.id} is for other data. Run `tidegate validate` again.")
    if not verdict.passed:
        raise BadData(f"Batch {batch.id} did not pass the gate: {verdict.cause}", "gate", verdict.details)
    return _ready(batch, staged, verdict)


def _ready(batch: Batch, staged: Staged, verdict: Verdict) -> Ready:
    if staged.rejects_file:
        batch.staged_file(staged.rejects_file)  # so that no lock is held while the lake is slow
    table = staged.plan.definition.pipeline().table
    return Ready(batch, staged, verdict, table, batch.staged_file(staged.rows_file))


def _judged(session: Session, judge: Judge | None, ready: Ready, summary: Summary) -> Summary:
    """Once all the batch's tables are written, since one's suite may read another."""
    if judge and (warnings := judge(session, ready.verdict)):
        runs.record_warnings(session, summary := summary.with_warnings([*summary.notices, *warnings]))
    return summary


def receipt_for(session: Session, tables: Sequence[Ready]) -> Receipt:
    plan = tables[0].staged.plan
    decisions = {
        one.staged.plan.definition.table or "": Decision(
            digest=one.verdict.digest,
            rows_file=one.staged.rows_file,
            is_whole=not one.staged.may_have_gaps,
            rejected=one.staged.rejected,
            accepted_by=deciders(one.staged),
            set_aside=one.staged.set_aside,
        )
        for one in tables
    }
    return Receipt(
        kind="load",
        batch=tables[0].batch.id,
        made_at=receipts.now(session),
        tables=decisions,
        axis=plan.definition.cursor_label,
        since=None if plan.complete else plan.window.since,
        file=plan.file,
        holds_secret=tables[0].staged.holds_secret,
    )
