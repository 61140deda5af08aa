"""Repeats a pipeline's loads in shadows of its tables, by the ordinary transform and writes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace as changed

from msgspec.structs import replace

from tidegate.config.project import Definition
from tidegate.config.window import Window
from tidegate.engine import stages
from tidegate.errors import BadConfig, BadData
from tidegate.load.children import Family
from tidegate.load.first_load import is_first_load
from tidegate.load.publish import publish
from tidegate.load.shadow import Shadow
from tidegate.load.target import Superseded
from tidegate.meter import meter
from tidegate.stores import files, receipts, rejects, runs, sightings, states, watermarks
from tidegate.stores.batch import Batch
from tidegate.stores.lake import AT_ONCE
from tidegate.stores.manifests import Gap, Raw, Staged, Verdict, Watermark
from tidegate.stores.overlay import Overlay
from tidegate.stores.pages import learn_secrets
from tidegate.stores.receipts import Decision, Receipt
from tidegate.stores.summary import Summary, summed
from tidegate.stores.warehouse import Session

_MAX_NAMED = 20
_NOT_WHOLE = Gap("it was not whole when it was loaded", "table.columns", holds_watermark=False)
_OTHER_CURSOR = Gap("its window is of another column", "incremental")


class Repetition:
    """It works in the caller's transaction, and writes nothing to the lake."""

    def __init__(
        self, session: Session, batch: Batch, definition: Definition, rejects_by: str | None
    ) -> None:
        self._session, self._definition, self._rejects_by = session, definition, rejects_by
        self.batch, self._pipeline = changed(batch, lake=Overlay(batch.lake)), definition.pipeline()
        self._lake = batch.lake
        self.shadows = [Shadow(session, one, number) for number, one in enumerate(definition.tables())]
        self.summaries: dict[str, Summary] = {}
        """By batch."""
        self.holds_secret = False
        self.moved: defaultdict[str, list[str]] = defaultdict(list)
        """By column, the batches whose own file took it from another field than today's does."""
        self._rejected = runs.rejected_counts(session, list(self._pipeline.tables))
        self._digests: dict[tuple[str, str], str] = {}
        self._rewound: str | None = None
        """The batch whose watermark an undone one has set back."""
        self._reached: dict[str, Watermark] = {}
        """By batch, the watermarks that records may have set which are erased by now."""

    def run(self, history: Sequence[Receipt], before_writing: Callable[[], None]) -> None:
        session, pipeline, undone = self._session, self._pipeline, receipts.undone(history)
        loads = [one for one in history if one.kind == "load"]
        raws = self._raws([one for one in loads if one.batch not in undone])
        watermark = watermarks.stored(session, pipeline, pipeline.cursor) if pipeline.cursor else None
        plans = [raw.plan for raw in raws.values() if self._definition.has_cursor_of(raw.plan.definition)]
        for one in filter(None, [*(plan.watermark for plan in plans), watermark]):
            if one.batch in raws and raws[one.batch].erased:
                self._reached.setdefault(one.batch, one)
        watermarks.forget(session, pipeline)
        states.forget(session, pipeline)
        for name in pipeline.tables:
            sightings.forget(session, name)
            files.start_over(session, name)
            runs.record_undos(session, name, {batch: one.made_by for batch, one in undone.items()})
        with meter(f"rebuilding {pipeline.table.name}", "batches") as report:
            for done, receipt in enumerate(loads):
                report(done, len(loads))
                if receipt.batch in undone:
                    self._leave_out(receipt)
                elif raw := raws.get(receipt.batch):
                    self._load(receipt, raw, before_writing)
        self._confirm(watermark)
        for receipt in loads:
            if receipt.file and receipt.batch in undone:
                files.keep_out(session, pipeline.name, receipt.file)
        runs.set_digests(session, self._digests)
        rejects.date_by_their_loads(session, list(pipeline.tables))

    def _raws(self, loads: list[Receipt]) -> dict[str, Raw]:
        """By batch, the manifests of those that have their pages. It raises if another is needed."""
        kept = set(self._lake.keys("raw", f"{self.batch.pipeline}/"))
        batches = [self.batch.sibling(one) for one in dict.fromkeys(one.batch for one in loads)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            found = zip(batches, pool.map(lambda batch: batch.read(Raw), batches), strict=True)
            raws = {one.id: raw for one, raw in found if raw and kept.issuperset(map(one.key, raw.parts))}
        # By file, or None for other sources: the start of the last read that replaced all before it.
        replaced_at = {
            one.file and one.file.name: raws[one.batch].plan.started_at
            for one in loads
            if one.batch in raws and self._replaces_the_past(one, raws[one.batch])
        }
        gone = [
            one.batch
            for one in loads
            if one.batch not in raws
            and one.made_at >= replaced_at.get(one.file and one.file.name, one.made_at)
        ]
        if gone := list(dict.fromkeys(gone)):
            raise BadData(
                f"The raw pages of {_named(gone)} are gone from {self.batch.lake.name('raw')}, and"
                f" {self._pipeline.table.name} cannot be built again without them. Nothing was changed."
                " Put them back from their old versions, if `keep_raw` did not remove them.",
                "pages_gone",
                {"batches": gone[:_MAX_NAMED]},
            )
        kind = self._definition.source_model
        if others := [batch for batch, raw in raws.items() if raw.plan.definition.source_model is not kind]:
            raise BadConfig(
                f"{self._pipeline.filename} cannot decode {_named(others)}, of another type of source."
                " Nothing was changed. Give the new source a pipeline and a table of its own."
            )
        return raws

    def _replaces_the_past(self, receipt: Receipt, raw: Raw) -> bool:
        plan, tables = raw.plan, [one.table for one in self.shadows if not one.table.parent_key]
        is_clean = not raw.may_have_gaps and not any(one.rejected for one in receipt.tables.values())
        forgets = all(
            one.writes.replaces
            or (one.on_missing == "delete" and not one.writes.has_periods)
            or (plan.file and one.writes.only_adds)
            for one in tables
        )
        return plan.complete and not raw.partial and is_clean and forgets

    def _leave_out(self, receipt: Receipt) -> None:
        cursor = self._pipeline.cursor
        since = receipt.since if cursor and receipt.axis in cursor.labels else None
        if rewound := watermarks.rewind(self._session, self._pipeline, since):
            self._rewound = rewound
            if self._pipeline.source.partitions:
                states.forget(self._session, self._pipeline)  # their own watermarks lie past the window too
        for name in self._pipeline.tables:
            rejects.store(self._session, name, receipt.batch, ())

    def _confirm(self, watermark: Watermark | None) -> None:
        """A run that found nothing new has no receipt, but the watermark that it left shows that it ran."""
        if watermark and watermark.resume_from == watermark.value and watermark.batch != self._rewound:
            watermarks.confirm(self._session, self._pipeline, watermark)

    def _load(self, receipt: Receipt, raw: Raw, before_writing: Callable[[], None]) -> None:
        batch, plan, gaps = self.batch.sibling(receipt.batch), raw.plan.under(self._definition), []
        if not self._definition.has_cursor_of(raw.plan.definition):
            gaps = [_OTHER_CURSOR] if plan.window and not plan.complete else []
            plan = replace(plan, window=Window(), watermark=None)
        self.holds_secret |= raw.holds_secret
        self._note_moved(batch.id, raw.plan.definition)
        self._confirm(plan.watermark)
        try:
            learn_secrets(batch)
            # Its rejects are held against what was accepted afterwards.
            aside = own.set_aside if (own := receipt.tables.get("")) else []
            replay = stages.Replay(self._definition, rejects_by="rebuild", set_aside=aside)
            stages.transform_parts(batch, plan, raw.parts, lambda _: None, replay)
            before_writing()
            with suppress(Superseded):
                family = Family()
                tables = [self._publish(batch, one, receipt, gaps, family) for one in self.shadows]
                self.summaries[batch.id] = summed(tables)
        except BadData as error:
            raise BadData(
                f"Batch {batch.id} cannot be loaded again: {error}", error.code, error.details
            ) from None
        for file in set(batch.scratch.iterdir()) - {one.same_rows for one in self.shadows}:
            # A corrected file hands its keys back to the rows of earlier ones.
            if file.is_file() and not (plan.file and file.name.startswith("rows-")):
                file.unlink()

    def _note_moved(self, batch: str, then: Definition) -> None:
        before, columns = then.fields, self._pipeline.table.columns
        for name, field in self._definition.fields.items():
            if before.get(name, before.get(columns[name].renamed_from or name, field)) != field:
                self.moved[name].append(batch)

    def _publish(
        self, whole: Batch, shadow: Shadow, receipt: Receipt, gaps: list[Gap], family: Family
    ) -> Summary:
        batch = whole.of(shadow.published)
        staged, digest = batch.require_with_digest(Staged, "transform")
        decision = receipt.tables.get(shadow.published.table or "") or Decision(digest=digest)
        self._check_rejects(batch, staged, decision)
        # A retry of the old load must still find it done. Only a file's staged rows are ever read again.
        is_stale = staged.plan.file and staged.rows_file != decision.rows_file
        self._digests[batch.pipeline, batch.id] = digest if is_stale else decision.digest
        gaps = gaps + _as_decided(staged, decision, has_key=bool(shadow.table.key))
        staged = replace(
            staged,
            plan=replace(staged.plan, definition=shadow.definition),
            gaps=gaps,
            may_have_gaps=bool(gaps),
            # 0.1.0 kept no such value, and its next window began as if there were none.
            resume_from=staged.resume_from if decision.rows_file else None,
            accepted_by=decision.accepted_by,
        )
        if reached := self._reached.get(batch.id):  # or the windows after it would not follow on
            resume_from = None if reached.resume_from == reached.value else reached.resume_from
            staged = replace(staged, greatest=reached.value, resume_from=resume_from)
        is_first = is_first_load(self._session, staged)
        file = batch.staged_file(staged.rows_file)
        rows = None if is_first else shadow.take(file)
        verdict = Verdict(digest=digest, passed=True, findings=[])
        summary = publish(self._session, batch, staged, verdict, rows, family, receipt.made_at)
        shadow.note_written(summary.written, file if is_first else None)
        return summary

    def _check_rejects(self, batch: Batch, staged: Staged, decision: Decision) -> None:
        """A batch may have as many as it was loaded with."""
        had = max(decision.rejected, self._rejected.get((batch.pipeline, batch.id), 0))
        if staged.accepted_by and staged.rejected > had and not self._rejects_by:
            examples = " ".join(one.message for one in staged.notices if one.code == "rejects")
            raise BadData(
                f"it had {had:,} rejects then, and by today's files has more than `max_rejected` allows."
                f" {examples} Nothing was changed. Fix the pipeline file, or add --accept-rejects WHO.",
                "rejects",
            )


def _as_decided(staged: Staged, decision: Decision, *, has_key: bool) -> list[Gap]:
    """A read is as whole as it was when it was loaded."""
    if decision.is_whole:
        # What is left is the gap of a read that today's mode would take for more than it was.
        return [gap for gap in staged.gaps if gap.key != _NOT_WHOLE.key]
    if decision.is_whole is not None:
        return staged.gaps or [_NOT_WHOLE]
    # 0.1.0 named no gaps, and replaced a table with no key in spite of them.
    return staged.gaps or ([_NOT_WHOLE] if staged.may_have_gaps and has_key else [])


def _named(batches: list[str]) -> str:
    more = f" and {len(batches) - _MAX_NAMED:,} more" if len(batches) > _MAX_NAMED else ""
    return f"batch{'es' * (len(batches) > 1)} {', '.join(batches[:_MAX_NAMED])}{more}"
