"""One pass over all that a pipeline has stored, which takes its erased keys out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from dataclasses import replace as changed
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import product

from msgspec.structs import replace

from tidegate.config.connections import connection_if_set
from tidegate.config.project import Definition
from tidegate.config.units import spell_names
from tidegate.engine.erase import results, tables
from tidegate.engine.erase.folders import Folder, folders
from tidegate.engine.erase.keys import columns_in, key_of
from tidegate.engine.erase.mentions import WITHHELD, Mentions
from tidegate.engine.erase.raw import Note, RawBatch
from tidegate.engine.erase.sieve import SUSPECT
from tidegate.engine.retention import remover_of
from tidegate.errors import Notice
from tidegate.load.incoming import drop_copies
from tidegate.load.renames import rename_columns
from tidegate.meter import meter
from tidegate.stores import erasures as stored
from tidegate.stores import ledger, names, quotes, runs
from tidegate.stores.batch import Batch
from tidegate.stores.erasures import Erasures
from tidegate.stores.lake import BATCH_BUCKETS, Lake
from tidegate.stores.locks import LONGEST_WAIT, retry_while_locked
from tidegate.stores.versions import remove, versions_under
from tidegate.stores.warehouse import Session

WithholdAlerts = Callable[[set[str], Mentions, set[str]], int]
"""As `alerts.withholding` has it, which lies above the engine."""

_CLOCKS_DIFFER = timedelta(hours=1)
_REMOVED = "Unreadable: batch {} was never published and spells the key, so all its raw objects go."
_BEING_READ = (
    "Under way: batch {} is still being read, and has the key in its raw pages. It will not publish it. The"
    " nightly sweep takes it out of them, or erase again once the run has ended."
)
_LEFT = (
    "Unreadable: these batches cannot be decoded, and may hold the key: {}. Fix the pipeline file or put"
    " their raw pages back, and erase again."
)


@dataclass
class Sweep:
    session: Session
    batch: Batch
    """Any of the pipeline's, for its stores."""
    definition: Definition
    erasures: Erasures
    mentions: Mentions = field(default_factory=Mentions)
    raws: dict[str, RawBatch] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    warnings: list[Notice] = field(default_factory=list)
    met: set[str] = field(default_factory=set)
    """The digests of the keys that some row, reject or raw record had."""
    until: datetime = field(default_factory=lambda: datetime.now(UTC))
    """It covers the raw pages that landed before this."""

    def __post_init__(self) -> None:
        self.pipeline = self.definition.pipeline()

    @cached_property
    def remover(self) -> Lake:
        return remover_of(self.batch.lake, connection_if_set("housekeeping"))

    def folder_of(self, batch: str) -> Folder:
        """Its raw folder, with no object listed."""
        return Folder(self.batch.sibling(batch), self.remover, "raw", [])

    def list_batches(self) -> None:
        found = folders(self.batch, self.remover, "raw")
        self.raws = {one.batch.id: RawBatch(one, self.definition) for one in found}

    def keep_to_new_batches(self) -> None:
        """Those since the last sweep, less any that a run may be reading now."""
        since = self.erasures.swept_until
        new = [
            one for one in self.raws.values() if not since or one.folder.written_at > since - _CLOCKS_DIFFER
        ]
        self.raws = {}
        for one in new:
            batch = one.folder.batch
            if (
                one.parts
                and self._is_recent(one.folder)
                and not runs.outcome(self.session, batch.pipeline, batch.id)
            ):
                self._put_off(one.folder)
            else:
                self.raws[batch.id] = one

    def _is_recent(self, folder: Folder) -> bool:
        return bool(folder.versions) and folder.written_at > datetime.now(UTC) - self.pipeline.timeout

    def _put_off(self, folder: Folder) -> None:
        """Leave it to the next sweep."""
        self.until = min(self.until, folder.written_at - _CLOCKS_DIFFER / 2)

    def _is_being_read(self, one: RawBatch) -> bool:
        """Or was when it was searched. Without its parts, it could be published and never be rebuilt."""
        if one.raw or not one.parts or not self._is_recent(folder := one.folder.listed_again()):
            return False
        failed_at = runs.failed_at(self.session, self.pipeline.name, folder.batch.id)
        return not failed_at or failed_at < folder.written_at or folder.versions != one.folder.versions

    def survey(self, note: Note | None = None) -> None:
        with meter(f"searching the raw pages of {self.pipeline.name}", "batches") as report:
            for done, one in enumerate(self.raws.values()):
                report(done, len(self.raws))
                one.survey(self.erasures, note)
                self.met |= one.met
        self.counts["records"] = sum(len(one.positions) for one in self.raws.values())
        self.counts["batches"] = sum(bool(one.unit) for one in self.raws.values())

    def settle_unreadable(self) -> None:
        """One that was never published and spells a key is removed. Of the others nothing can be told."""
        left = []
        for name, one in self.raws.items():
            if one.raw and not one.is_readable:
                status, _ = runs.outcome(self.session, self.pipeline.name, name) or (None, None)
                one.is_doomed = status in (None, "failed") and one.spells(self.mentions.keys)
                if one.is_doomed:
                    self.warnings.append(Notice("unreadable", _REMOVED.format(name)))
                else:
                    left.append(name)
        if left:
            self.warnings.append(Notice("unreadable", _LEFT.format(spell_names(left))))

    @property
    def touched(self) -> set[str]:
        """The batches whose raw objects have an erased key, or had one."""
        return {name for name, one in self.raws.items() if one.unit or one.erased_positions or one.is_doomed}

    def clean_rows(self, *, dry_run: bool = False) -> None:
        """The published tables and the rejects, in one transaction. The caller holds the tables' locks."""

        def attempt() -> dict[str, int]:
            with self.session.transaction(force_rollback=dry_run):
                for one in self.pipeline.per_table:
                    rename_columns(self.session, one)
                return {"rows": self._delete_rows(), "rejects": self.clean_rejects()}

        work = f"The erasure from {self.pipeline.table.name}"
        self.counts.update(retry_while_locked(self.session, work, LONGEST_WAIT, attempt))
        for table in [] if dry_run else [one.table for one in self.pipeline.per_table]:
            drop_copies(self.session, table)
        for name in [] if dry_run else tables.existing(self.session, list(self.pipeline.tables.values())):
            tables.vacuum(self.session, name)

    def _delete_rows(self) -> int:
        own, count = self.pipeline.table, 0
        for keys in self.erasures.keys:
            columns = columns_in(own, keys)
            sought = [(own, columns, keys.digests)]
            if own.child_tables:
                parents = self._parents(columns, keys.digests)
                sought += [(child, *parents) for child in own.child_tables.values()]
            for place in sought:
                rows, met = tables.delete_rows(self.session, *place, self.erasures)
                self.met |= met
                self.mentions.add(rows)
                count += len(rows)
        return count

    def _parents(
        self, columns: tables.Columns, digests: frozenset[str]
    ) -> tuple[tables.Columns, frozenset[str]]:
        """The same in columns that children have. In a backup, a value may stand in another row."""
        own, digest = self.pipeline.table, self.erasures.digest
        if columns.keys() <= set(own.key):
            return columns, digests
        latest = tables.latest_values(self.session, own, columns)
        found = frozenset(digest(key) for key, values in latest if values and digest(values) in digests)
        return {name: own.columns[name] for name in own.key}, found

    def clean_rejects(self) -> int:
        own, name, count = self.pipeline.table, self.pipeline.name, 0
        family = {name, *(f"{name}.{key}" for key in own.child_tables)}
        sought = [(columns_in(own, keys), keys.digests) for keys in self.erasures.keys]
        positions = {batch: set(one.erased_positions) for batch, one in self.raws.items()}

        def has_key(given: dict[str, str]) -> bool:
            for columns, digests in sought:
                values = [given.get(one) if one in own.key else None for one in columns]
                key = key_of([one.type for one in columns.values()], values)
                if key and (digest := self.erasures.digest(key)) in digests:
                    self.met.add(digest)
                    return True
            return False

        for reject in (one for one in quotes.rejects(self.session, name) if one.reason != SUSPECT):
            erased = positions.get(reject.batch, set())
            is_its = reject.pipeline in family and has_key(reject.key or {})
            if is_its or (reject.pipeline == name and reject.position in erased):
                quotes.delete_reject(self.session, reject)
                count += 1
            elif (erased and reject.pipeline != name and not reject.key) or self.mentions.has_key(
                reject.text
            ):
                quotes.withhold_reject(self.session, reject, WITHHELD)
        return count

    def clean_messages(
        self, marts: Iterable[str], withhold_alerts: WithholdAlerts, all_until: datetime | None = None
    ) -> None:
        touched, mentions, subjects = self.touched, self.mentions, {self.pipeline.name, *marts}
        for row in (row for name in subjects for row in quotes.messages(self.session, name)):
            is_suspect = row.batch in touched or bool(all_until and row.finished_at < all_until)
            withheld = partial(mentions.withheld, anyway=is_suspect)
            error, warnings = row.error and withheld(row.error), list(map(withheld, row.warnings))
            if (error, warnings) != (row.error, row.warnings):
                codes = [replace(one, details=mentions.details(one.details)) for one in row.warning_codes]
                details = mentions.details(row.error_details)
                changes = {"error_details": details, "warnings": warnings, "warning_codes": codes}
                quotes.store_messages(self.session, replace(row, error=error, **changes))
                self.counts["messages"] += 1
        self.counts["messages"] += withhold_alerts(subjects, mentions, touched)
        quotes.vacuum(self.session)

    def clean_staged(self, *, is_whole: bool) -> None:
        """`is_whole` says that all raw pages were searched, so a batch that was not has none."""
        touched = self.touched
        for folder in folders(self.batch, self.remover, "staged"):
            one = self.raws.get(folder.batch.id)
            is_vouched_for = bool(one.raw and one.is_readable) if one else not is_whole
            if folder.batch.id in touched or not is_vouched_for:
                self.counts["versions"] += results.clean_staged(folder, self.erasures)

    def clean_reports(self, marts: Iterable[str]) -> None:
        """With them go the old copies of the incidents."""
        touched = self.touched
        for name in (self.pipeline.name, *marts):
            for folder in folders(changed(self.batch, pipeline=name), self.remover, "reports"):
                if folder.batch.id in touched or results.quotes(folder, self.mentions):
                    self.counts["versions"] += folder.remove()
        old = [one for one in versions_under(self.remover, "reports", ledger.KEY) if not one.is_latest]
        self.counts["versions"] += remove(self.remover, "reports", old)["versions"]

    def clean_former_names(self) -> None:
        """A rename copies each object, and leaves its old versions behind."""
        for name, bucket in product(names.former_names(self.batch.lake, self.pipeline.name), BATCH_BUCKETS):
            for folder in folders(changed(self.batch, pipeline=name), self.remover, bucket):
                self.counts["versions"] += folder.remove()

    def clean_raw(self) -> None:
        """Last of all, since a second try finds by the raw pages what else it has to clean."""
        with meter(f"rewriting the raw pages of {self.pipeline.name}", "batches") as report:
            for done, one in enumerate(self.raws.values()):
                report(done, len(self.raws))
                if not self._is_being_read(one):
                    self.counts["versions"] += one.clean(self.erasures, self.mentions)
                    continue
                self._put_off(one.folder)
                if one.unit:
                    self.warnings.append(Notice("blocked", _BEING_READ.format(one.folder.batch.id)))
        stored.write(self.batch.lake, self.pipeline.name, replace(self.erasures, swept_until=self.until))
