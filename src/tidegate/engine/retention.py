"""Removes what is past its retention from the lake and the warehouse. A chore says how much it removed."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from pathlib import Path

from msgspec.structs import replace

from tidegate.config.claims import mart_names
from tidegate.config.connections import Connection
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import pipeline_names, read_pipeline
from tidegate.config.units import spell_moment
from tidegate.errors import BadConfig
from tidegate.stores import migrations, names, rejects, runs, watermarks
from tidegate.stores.lake import Bucket, Lake, MissingBucket
from tidegate.stores.manifests import Raw, Staged
from tidegate.stores.versions import Removed, Version, histories, remove
from tidegate.stores.warehouse import Session, Warehouse

DATABASES = ("airflow", "warehouse")
_BACKUP = re.compile(r"(?P<time>[0-9]{8}T[0-9]{6}Z)/(?P<database>[^/]+)\.dump(\.sha256)?")
# The chart's jobs name a restore check after its time and outcome. Before the first, one is named as `due`.
_CHECK = re.compile(r"checks/[0-9]{8}T[0-9]{6}Z\.(due|passed|failed)")

log = logging.getLogger(__name__)


def remover_of(lake: Lake, housekeeping: Connection | None) -> Lake:
    """What is removed must be in the buckets whose manifests were read."""
    if not housekeeping:
        return lake
    own = replace(housekeeping, extra=housekeeping.extras | {"bucket_prefix": lake.prefix})
    return Lake(own, connection_id="housekeeping")


def untouched(histories: Iterable[list[Version]], before: datetime) -> Iterator[Version]:
    for history in histories:
        if history[-1].written_at < before:
            yield from history


def superseded(histories: Iterable[list[Version]], before: datetime) -> Iterator[Version]:
    """A version's age counts from when it was overwritten or deleted, since until then it was in use."""
    for history in histories:
        yield from (older for older, newer in pairwise(history) if newer.written_at < before)
        if history[-1].is_marker and history[-1].written_at < before:
            yield history[-1]


def old_backups(histories: Iterable[list[Version]], before: datetime) -> Iterator[Version]:
    """All but each database's newest, however old that is. A backup may have failed between two databases."""
    limit = f"{before.astimezone(UTC):%Y%m%dT%H%M%SZ}"
    backups = defaultdict(list)
    for history in histories:
        if named := _BACKUP.fullmatch(history[-1].key):
            backups[named["database"]].append((named["time"], history))
    for found in backups.values():
        dumps = (time for time, history in found if history[-1].size and history[-1].key.endswith(".dump"))
        newest = max(dumps, default="")
        for time, history in found:
            if time < min(limit, newest):
                yield from history


IsDone = Callable[[str, str], bool]
"""Takes the names of a pipeline and of a batch."""
InUse = Callable[[str, str], bool]
"""Takes the first two folders of a key, and says whether a run in progress needs what lies there."""


def expired(histories: Iterable[list[Version]], before: datetime, is_done: IsDone) -> Iterator[Version]:
    """A batch's objects in a bucket go together, once the newest of them is old."""
    for folder, found in groupby(histories, lambda history: history[0].key.split("/")[:-1][:2]):
        versions = [version for history in found for version in history]
        if len(folder) == 2 and all(one.written_at < before for one in versions) and is_done(*folder):
            yield from versions


def done_with_results(session: Session, lake: Lake, marts: Collection[str]) -> IsDone:
    """Any batch is, since its stages can make them again from its pages. Other folders are no batch's."""

    def is_batch(name: str, batch: str) -> bool:
        if name in marts or runs.outcome(session, name, batch):
            return True
        return lake.get(Raw.bucket, f"{name.partition('.')[0]}/{batch}/{Raw.filename}") is not None

    return is_batch


def done_with_pages(session: Session, lake: Lake, pipeline: Pipeline) -> IsDone:
    """A reject can be loaded only from its pages, and an extract looks into the latest batches."""
    needed = {
        runs.last_loaded(session, pipeline),
        watermarks.batch_of(session, pipeline),
        *rejects.batches(session, pipeline),
    }
    return lambda name, batch: batch not in needed and _is_finished(session, lake, name, batch)


def _is_finished(session: Session, lake: Lake, pipeline: str, batch: str) -> bool:
    """The pages of a batch that failed or never ended may be the only copy of their records."""
    status, digest = runs.outcome(session, pipeline, batch) or (None, None)
    if status not in ("loaded", "empty"):
        return False
    # Another manifest than the one that was published is that of a replay, which may yet be loaded.
    staged = lake.get(Staged.bucket, f"{pipeline}/{batch}/{Staged.filename}")
    return staged is None or hashlib.sha256(staged).hexdigest() == digest


@dataclass(frozen=True)
class Chores:
    project: Path
    warehouse: Warehouse
    lake: Lake
    """Reads manifests."""
    remover: Lake
    """Lists and deletes."""
    is_in_use: InUse = lambda _folder, _inner: False

    def task_logs(self, before: datetime) -> Removed:
        return remove(self.remover, "logs", untouched(self._unused("logs"), before))

    def staged(self, before: datetime) -> Removed:
        return self._results("staged", before)

    def reports(self, before: datetime) -> Removed:
        return self._results("reports", before)

    def backups(self, before: datetime) -> Removed:
        old = [*old_backups(self._backups(), before), *untouched(self._checks()[:-1], before)]
        return remove(self.remover, "backups", old)

    def check_backed_up(self, since: datetime) -> None:
        """The backup runs outside Airflow, so only its absence tells that it failed."""
        with self.warehouse.session() as session:
            is_new = migrations.first_applied_at(session) > since
        recent = [history[-1] for history in self._backups() if history[-1].written_at > since]
        made = {dump.key.rpartition("/")[2] for dump in recent if dump.size}
        if not is_new and (missing := [name for name in DATABASES if f"{name}.dump" not in made]):
            raise BadConfig(
                f"There is no backup of {' or '.join(missing)} since {spell_moment(since)}."
                " Run `make backup`, which shows why the nightly one fails.",
                "backup",
            )

    def check_restored(self, since: datetime) -> None:
        """A check that was killed, or never started, leaves no outcome, and so shows as overdue."""
        if not (checks := self._checks()):
            return
        last, advice = checks[-1][-1], "Run `make restore-check`, which shows why."
        when = spell_moment(last.written_at)
        if last.key.endswith(".failed"):
            raise BadConfig(f"The newest backup could not be restored at {when}. {advice}", "restore")
        if last.written_at < since:
            raise BadConfig(f"No backup has been restored as a check since {when}. {advice}", "restore")

    def _checks(self) -> list[list[Version]]:
        return [history for history in self._backups() if _CHECK.fullmatch(history[-1].key)]

    def _backups(self) -> list[list[Version]]:
        try:
            return list(histories(self.remover, "backups"))
        except MissingBucket:
            log.info("There is no bucket of backups.")
            return []

    def old_versions(self, before: datetime) -> Removed:
        removed: Counter[str] = Counter()
        given_up = histories(self.remover, "raw", f"{names.FOLDER}/")
        renamed_at = {one[0].key.partition("/")[2]: one[0].written_at for one in given_up if one[-1].size}

        def was_moved(last: Version) -> bool:
            moment = renamed_at.get(last.key.partition("/")[0])
            return moment is not None and last.is_marker and last.written_at >= moment

        for bucket in ("raw", "staged", "reports", "logs"):
            # The old version of a raw page that somebody deleted may be its only copy.
            found = (
                history
                for history in histories(self.remover, bucket)
                if bucket != "raw" or history[0].key.endswith("/checkpoint.json") or was_moved(history[-1])
            )
            removed.update(remove(self.remover, bucket, superseded(found, before)))
        return dict(removed)

    def rejects(self, before: datetime) -> Removed:
        with self.warehouse.session() as session:
            return {"rows": sum(rejects.remove_fixed(session, one, before) for one in self._pipelines())}

    def raw(self) -> Removed:
        removed = Counter(versions=0, bytes=0)
        for pipeline in self._pipelines():
            if pipeline.keep_raw:
                with self.warehouse.session() as session:
                    old = expired(
                        self._unused("raw", f"{pipeline.name}/"),
                        datetime.now(UTC) - pipeline.keep_raw,
                        done_with_pages(session, self.lake, pipeline),
                    )
                    removed.update(remove(self.remover, "raw", old))
        return dict(removed)

    def _results(self, bucket: Bucket, before: datetime) -> Removed:
        with self.warehouse.session() as session:
            is_done = done_with_results(session, self.lake, set(mart_names(self.project)))
            old = expired(self._unused(bucket), before, is_done)
            return remove(self.remover, bucket, old)

    def _unused(self, bucket: Bucket, prefix: str = "") -> Iterator[list[Version]]:
        for history in histories(self.remover, bucket, prefix):
            folder, _, rest = history[0].key.partition("/")
            if not self.is_in_use(folder, rest.partition("/")[0]):
                yield history

    def _pipelines(self) -> Iterator[Pipeline]:
        for name in pipeline_names(self.project):
            try:
                yield read_pipeline(self.project, name)
            except BadConfig as error:
                log.warning("Nothing of %s is removed, because its file has a mistake: %s", name, error)
