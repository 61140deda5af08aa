"""Runs stages on a batch, and turns whatever happens into a summary and an exit code."""

import dataclasses
import logging
import multiprocessing
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from tidegate.config.file_numbers import numbers_in
from tidegate.config.mart import read_mart
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import check_name, read_pipeline
from tidegate.engine.commands import Command
from tidegate.engine.deliveries import combine, file_batches, file_of, of_files, refused, with_tally
from tidegate.engine.marts import built_on, is_built
from tidegate.engine.renames import WrongName, follow_rename
from tidegate.engine.time_limit import TimedOut, time_limit
from tidegate.errors import (
    BadConfig,
    BadData,
    BadRequest,
    NoSuchBatch,
    Notice,
    StageMissing,
    Temporary,
    TidegateError,
    explaining_a_full_disk,
)
from tidegate.stores import runs
from tidegate.stores.batch import Batch, check_batch_id, new_batch_id, open_batch
from tidegate.stores.manifests import Delivery, Raw
from tidegate.stores.pages import learn_secrets
from tidegate.stores.secrets import mask
from tidegate.stores.summary import STAGES, AlreadyDone, Summary, already_done

UNEXPECTED = 70
RECORDING_SECONDS = 12

Abort = Callable[[Summary], None]
"""Reports the summary of a stage that cannot be interrupted, and ends the process."""

log = logging.getLogger(__name__)


class Execution:
    def __init__(
        self,
        command: Command,
        batch_id: str,
        abort: Abort | None,
        *,
        note: Callable[[Summary], object] | None = None,
        within: Batch | None = None,
    ) -> None:
        """`note` keeps what is to be told if the process is killed. A file's batch is `within` its run's."""
        self._note, self._within = note, within
        self._command, self._batch_id, self._abort = command, batch_id, abort
        self._name, self._is_mart, self._started_at = command.name, command.is_mart, datetime.now(UTC)
        self._batch: Batch | None = None
        self._failed = Summary(
            pipeline=command.name, batch=batch_id, stage=command.stages[0], status="failed"
        )
        """What a failure would report: the stage at work, and the counts of the one before."""

    def run(self) -> tuple[Summary, int]:
        # A thread that an interrupted stage left behind may still write there.
        with tempfile.TemporaryDirectory(prefix="tidegate-", ignore_cleanup_errors=True) as scratch:
            try:
                check_name(self._name)
                check_batch_id(self._batch_id)
                with explaining_a_full_disk():
                    return self._run(Path(scratch))
            except TidegateError as error:
                cause, code = error.notice, error.exit_code
                self._failed = replace(self._failed, **error.counts)
                if isinstance(error, NoSuchBatch | StageMissing | WrongName):
                    self._batch = None
            except KeyboardInterrupt as stop:
                cause = (
                    self._overrun() if isinstance(stop, TimedOut) else Notice("killed", f"Stopped by {stop}.")
                )
                message = " ".join([cause.message, *getattr(stop, "__notes__", [])])
                cause, code = replace(cause, message=message), Temporary.exit_code
            except Exception as error:
                log.exception("This is a fault in Tidegate or in its surroundings. Please report it.")
                cause, code = Notice("failed", f"Unexpected {type(error).__name__}: {error}"), UNEXPECTED
        return self._fail(cause, code), code

    def _run(self, scratch: Path) -> tuple[Summary, int]:
        name, first, steps = self._name, self._failed.stage, self._command.steps()
        self._timeout = self._read_timeout()
        with self._limited():
            batch, delivery = self._open(scratch)
        if delivery:
            return self._each_file(batch, delivery)
        for stage, step in steps.items():
            self._failed = replace(self._failed, stage=stage)
            batch.written.clear()
            with self._limited():
                if stage in (first, "transform") and stage != "extract" and not self._is_mart:
                    learn_secrets(batch)
                summary = step(batch)
            self._failed = replace(self._failed, **summary.counts())
            # A stage before the load ends by writing a manifest, but not that of a mart.
            if stage in STAGES[:-1] and not self._is_mart and not batch.written:
                summary = already_done(summary)
            if isinstance(summary, AlreadyDone):
                log.info("%s: %s was already done for batch %s.", name, stage, batch.id)
            if summary.status == "empty":
                break
        if (asked := self._command.retake) and asked.marts and not asked.dry_run:
            summary = summary.with_warnings([*summary.notices, *self._build_marts(batch)])
        return summary.masked(mask), 0

    def _open(self, scratch: Path) -> tuple[Batch, Delivery | None]:
        if self._within:
            self._batch = dataclasses.replace(self._within, id=self._batch_id, scratch=scratch, written=set())
            return self._batch, None
        batch = open_batch(self._name, self._batch_id, scratch)
        # No retry would put right an audit row that some files left for their whole run.
        self._batch = batch if self._command.files is None else None
        if not self._is_mart:
            asked = self._command.retake
            follow_rename(Path.cwd(), batch, dry_run=bool(asked and asked.dry_run))
        return batch, self._command.delivery(batch)

    def _build_marts(self, batch: Batch) -> Iterator[Notice]:
        """Those that exist. One that fails holds up none of the others."""
        with batch.warehouse.session() as session:
            built = [one for one in built_on(read_pipeline(Path.cwd(), self._name)) if is_built(session, one)]
        for mart in built:
            log.info("Building the mart %s.", mart.name)
            if error := Execution(Command("run", mart.name), new_batch_id(), self._abort).run()[0].error:
                warning = f"Marts: {mart.table} still has its old rows. {error}"
                yield Notice("marts", warning, {"marts": [mart.name]})

    def _each_file(self, run: Batch, delivery: Delivery) -> tuple[Summary, int]:
        """A bad file keeps no other from loading."""
        drops, asked, abort = file_batches(run.id, delivery), self._command.files, self._abort
        batches = dict(enumerate(drops, start=1))
        numbers = sorted(batches if asked is None else numbers_in(asked))
        if numbers and numbers[-1] not in batches:
            raise BadRequest(f"--files: batch {run.id} has {len(batches):,} files, and no {numbers[-1]}.")
        files: list[tuple[str, Summary]] = []
        failed: list[tuple[str, Summary]] = []
        passed: list[int] = []
        codes = [0]

        def combined(*more: Summary) -> Summary:
            told = [*files, *((drops[one.batch].name, one) for one in more)]
            if asked is not None:
                return of_files(self._failed, told, passed, is_cut_short=len(told) < len(numbers))
            summary = combine(self._name, run.id, self._failed.stage, told, delivery.notices)
            return with_tally(summary, len(told) - len(passed), len(told))

        abort_all = (lambda last: abort(combined(last))) if abort else None
        for number in numbers:
            name = drops[batch_id := batches[number]].name
            if self._note and asked is not None:
                so_far = of_files(self._failed, failed, passed)
                self._note(replace(so_far, status="failed", at_work=name, notable=so_far.notable or batch_id))
            summary, code = Execution(self._command, batch_id, abort_all, within=run).run()
            files.append((name, summary))
            codes.append(code)
            if code:
                failed.append((name, summary))
            else:
                passed.append(number)
            if asked is not None:
                log.info("%r, batch %s: %s", name, batch_id, _told(summary))
            # One file may be too slow, or half written. Else something is down, or we were told to stop.
            is_its_own = summary.error_code in ("timeout", "source") and codes[-2] != code
            if code == Temporary.exit_code and not is_its_own:
                break
        return combined(), Temporary.exit_code if Temporary.exit_code in codes else max(codes)

    def _read_timeout(self) -> timedelta:
        """By today's file, as in Airflow. A batch that was read goes on even if that is gone or broken."""
        with suppress(BadConfig):
            return (read_mart if self._is_mart else read_pipeline)(Path.cwd(), self._name).timeout
        default: timedelta = Pipeline.model_fields["timeout"].default
        return default

    def _limited(self) -> AbstractContextManager[None]:
        return time_limit(self._timeout, self._abandon if self._abort else None)

    def _overrun(self) -> Notice:
        filename = f"dags/{self._name}.sql" if self._is_mart else f"pipelines/{self._name}.yml"
        return Notice(
            "timeout",
            f"{self._failed.stage} was stopped after {self._timeout}."
            f" If it needs longer, raise `timeout` in {filename}.",
        )

    def _abandon(self) -> None:
        assert self._abort
        for child in multiprocessing.active_children():
            child.kill()
        summary = self._fail(self._overrun(), Temporary.exit_code)
        if self._batch:
            shutil.rmtree(self._batch.scratch, ignore_errors=True)
        self._abort(summary)

    def _fail(self, cause: Notice, code: int) -> Summary:
        """The stores may be what hangs, so they get only a few seconds."""
        self._failed = self._failed.failed(cause).masked(mask)
        if self._batch and not self._command.retake:
            recorder = threading.Thread(target=self._record, args=(self._batch, cause, code), daemon=True)
            recorder.start()
            recorder.join(RECORDING_SECONDS)
        return self._failed

    def _record(self, batch: Batch, cause: Notice, code: int) -> None:
        with suppress(TidegateError):
            if code == BadData.exit_code and (found := file_of(batch)):
                self._failed = self._failed.failed(refused(found[1].name, cause)).masked(mask)
        asked = self._command.options
        backfill = asked.backfill or asked.since is not None or asked.until is not None
        with suppress(TidegateError):
            if cause.code not in ("lake", "timeout") and (raw := batch.read(Raw)):
                backfill = raw.plan.backfill or raw.plan.explicit
        with suppress(TidegateError), batch.warehouse.session() as session:
            runs.record_failure(session, self._failed, self._started_at, backfill=backfill)


def _told(summary: Summary) -> str:
    return " ".join([summary.error or f"{summary.status}.", *summary.warnings])
