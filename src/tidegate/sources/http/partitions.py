"""Reads each partition of `for_each` by its own watermark, into a folder of its own."""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from msgspec.structs import replace

from tidegate.config.window import Window
from tidegate.errors import BadConfig, Notice, Parked, TidegateError
from tidegate.meter import Report
from tidegate.sources.http.api import Api
from tidegate.sources.http.parents import folder_of
from tidegate.sources.http.reading import Reading
from tidegate.sources.protocol import Listener
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Checkpoint, Gap, Plan, Raw, joined, parts_in

_MOST_NAMED = 3
_MOST_EDGES = 20_000
_SAMPLE_PARTITIONS = 3

log = logging.getLogger(__name__)


def within_reach(api: Api, unit: Plan) -> Plan:
    """A run reads everything once its window starts before the oldest change that the API keeps."""
    changes, cursor = api.source.changes, unit.definition.pipeline().cursor
    if not (changes and changes.kept_for and cursor) or unit.complete:
        return unit
    since, oldest = cursor.parse(unit.window.since), cursor.at(unit.started_at - changes.kept_for)
    if oldest is None or (since is not None and since >= oldest):
        return unit
    if unit.explicit:
        raise BadConfig(
            f"The window {unit.window} starts before {cursor.text(oldest)}, and by `changes.kept_for` the API"
            " has no older changes. Choose a later start, or run a full refresh."
        )
    log.info("The API no longer has the changes since %s, so everything is read.", unit.window.since)
    return replace(unit, window=Window(cursor.text(cursor.start), unit.window.until), complete=True)


@dataclass
class Partitions:
    batch: Batch
    api: Api
    unit: Plan
    report: Report
    listener: Listener | None
    _counts: dict[str, int] = field(default_factory=dict)
    _edges: int = 0
    _has_advanced: bool = False

    def __post_init__(self) -> None:
        self._pipeline = self.unit.definition.pipeline()
        self._is_first_try = not self.batch.exists()

    def read(self) -> Raw:
        source = self.api.source
        wanted = source.partitions[: _SAMPLE_PARTITIONS if self.unit.limit else None]
        self.batch.write(Checkpoint(plan=self.unit))  # so that a retry keeps to this plan
        with ThreadPoolExecutor(source.concurrency) as pool:
            reads = [pool.submit(self._outcome, one) for one in wanted]
            try:
                self._wait(dict(zip(reads, map(folder_of, wanted), strict=True)))
            except BaseException as error:
                self.api.client.close()  # which ends the others, each with its checkpoint
                pool.shutdown(cancel_futures=True)
                if isinstance(error, Parked):
                    error.has_advanced |= self._has_advanced
                raise
        outcomes = {
            str(source.partition_of(one)): (folder_of(one), read.result())
            for one, read in zip(wanted, reads, strict=True)
        }
        raw = self._joined(outcomes)
        return replace(raw, is_sample=raw.is_sample or len(wanted) < len(source.partitions))

    def _wait(self, folders: dict[Future[Raw | TidegateError], str]) -> None:
        """It raises a failure as soon as it comes, and tells of the parts in the partitions' order."""
        untold, parts = deque(folders), list[str]()
        for read in as_completed(folders):
            read.result()
            while self.listener and untold and untold[0].done():
                if isinstance(raw := (first := untold.popleft()).result(), Raw):
                    parts += parts_in(folders[first], raw)
                    self.listener(self.unit, parts)

    def _outcome(self, partition: dict[str, str]) -> Raw | TidegateError:
        folder = folder_of(partition)
        own = self.batch.sibling(f"{self.batch.id}/{folder}", is_new=self._is_first_try)
        if (raw := own.read(Raw)) and raw.plan.started_at == self.unit.started_at:
            return raw

        def report(records: int, _: int | None) -> None:
            self._counts[folder] = records
            self.report(sum(tuple(self._counts.values())), None)

        # Its manifests would else each hold the watermarks of all.
        plan = replace(within_reach(self.api, self._plan(partition)), state=None)
        is_uncut, has_edges = plan.window != self.unit.window, self._edges <= _MOST_EDGES
        reading = Reading(own, self.api, plan, partition, is_uncut=is_uncut, has_edges=has_edges)
        try:
            raw = reading.run(report)
        except TidegateError as error:
            if isinstance(error, Parked) or error.code in ("lake", "warehouse"):
                raise
            return error
        finally:
            if reading.has_advanced:
                self._has_advanced = True
        own.write(raw)
        own.delete(Checkpoint)
        self._edges += len(raw.edges)
        self._has_advanced = True
        return raw

    def _plan(self, partition: dict[str, str]) -> Plan:
        unit, cursor = self.unit, self._pipeline.cursor
        # Of a run's slices only the first has the watermark.
        if not (cursor and unit.watermark) or unit.explicit or unit.complete:
            return unit
        watermark = unit.watermark_of(str(self.api.source.partition_of(partition)))
        since = cursor.next_start(watermark.resume_from if watermark else None)
        if since is not None and (cursor.settings.slices or self._pipeline.table.writes.by_window):
            since = min(since, cursor.parse(unit.window.since))  # the batch's window must be covered
        window = Window(cursor.text(since), unit.window.until)
        return replace(unit, window=window, watermark=watermark, complete=not watermark or since is None)

    def _joined(self, outcomes: dict[str, tuple[str, Raw | TidegateError]]) -> Raw:
        failed = {name: one for name, (_, one) in outcomes.items() if isinstance(one, TidegateError)}
        read = {name: (folder, one) for name, (folder, one) in outcomes.items() if isinstance(one, Raw)}
        # With no key, the rows that were read cannot be told from those that the table has.
        if failed and not (read and self._pipeline.table.key):
            name, error = next(iter(failed.items()))
            error.args = (f"The partition {name} could not be read. {error}",)
            raise error
        raw = joined(self.unit, dict(read.values()))
        behind = {name: str(error) for name, error in failed.items()}
        for name, (_, one) in read.items():
            if gap := next((gap for gap in one.gaps if gap.holds_watermark), None):
                behind[name] = f"The read may be incomplete: {gap.cause}. Check `{gap.key}`."
        edges = [edge for _, one in read.values() for edge in one.edges]
        raw = replace(
            raw,
            edges=edges if len(edges) <= _MOST_EDGES else [],
            whole_partitions=[name for name in read if name not in behind],
            has_new_parents=True,  # the batch's watermark says nothing of a partition's past
        )
        if not (behind and self._pipeline.table.key):
            return raw
        gap = Gap(
            f"{len(behind):,} partitions were not read whole",
            "source.for_each",
            holds_watermark=False,
            fails_if_lasting=False,
        )
        causes = " ".join(
            f"{name}: {cause.rstrip('.')}." for name, cause in list(behind.items())[:_MOST_NAMED]
        )
        for name, cause in list(behind.items())[_MOST_NAMED:]:
            log.warning("The partition %s: %s", name, cause)
        warning = (
            f"Partitions: {len(behind):,} of {len(outcomes):,} were not read whole. Their watermarks stay."
            f" The others were loaded, and no row is removed meanwhile. {causes}"
        )
        notice = Notice("partitions", warning, {"partitions": list(behind)[:20]})
        gaps = [gap, *(one for one in raw.gaps if not one.holds_watermark)]
        return replace(raw, gaps=gaps).with_warnings([*raw.notices, notice])
