"""A delivery is the files that one run found. Each is a batch of its own, named `<run's batch>.<number>`."""

import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from tidegate.config.connections import store_connection
from tidegate.config.file_numbers import as_ranges
from tidegate.config.project import Definition, read_pipeline
from tidegate.errors import BadConfig, BadRequest, Details, NoSuchBatch, Notice
from tidegate.sources.files.model import FilesSource
from tidegate.sources.protocol import reader_of
from tidegate.stores import losses, names, runs
from tidegate.stores.batch import Batch
from tidegate.stores.files import reopen
from tidegate.stores.lake import Lake
from tidegate.stores.manifests import Delivery, Drop, Plan, Raw
from tidegate.stores.summary import COUNTS, AlreadyDone, OfFiles, Stage, Summary
from tidegate.stores.warehouse import Session

MOST_FILES = 1_000  # Airflow maps over 1,024 items at most
SMALL_BYTES = 8 * 2**20  # to read less takes less time than to start a pod
_MAX_EXPLAINED = 3
_MOST_SUSPECTS = 3
_ROOM_FOR_CAUSES = 1_500
_MAX_NAMED = 20

log = logging.getLogger(__name__)


def file_batches(batch_id: str, delivery: Delivery) -> dict[str, Drop]:
    numbered = enumerate(delivery.files, start=1)
    return {delivery.resumed.get(drop.name, f"{batch_id}.{number}"): drop for number, drop in numbered}


def file_of(batch: Batch) -> tuple[Delivery, Drop] | None:
    """None for a batch that is not one file of a delivery."""
    run, _, number = batch.id.rpartition(".")
    delivery = batch.sibling(run).read(Delivery) if run and number.isdecimal() else None
    drop = delivery and file_batches(run, delivery).get(batch.id)
    return (delivery, drop) if delivery and drop else None


def files_in(batch: Batch) -> dict[str, Drop]:
    """By their batches, the files of an earlier run, or the one file that this batch is."""
    if found := file_of(batch):
        return {batch.id: found[1]}
    if not (delivery := batch.read(Delivery)):
        raise NoSuchBatch(batch.pipeline, batch.id)
    return file_batches(batch.id, delivery)


def suspects(run: str, files: dict[str, Drop], started_at: datetime) -> list[str]:
    """The first files that an earlier run neither loaded nor refused.

    One of them may have ended the command that it shared, and would again keep the later ones from loading.
    """
    left = [one for one, drop in files.items() if drop.seen_at < started_at and one.startswith(f"{run}.")]
    return left[:_MOST_SUSPECTS]


def shares(files: dict[str, Drop], alone: Container[str] = ()) -> Iterator[dict[int, str]]:
    """The batches that one command is to take, by their numbers: a large file, or small ones in a row."""

    def apart(file: tuple[int, str]) -> int:
        size = files[file[1]].size
        return 0 if size is not None and size < SMALL_BYTES and file[1] not in alone else file[0]

    return (dict(share) for _, share in groupby(enumerate(files, start=1), apart))


def find_delivery(
    batch: Batch, definition: Definition, *, everything: bool, most: int | None = None
) -> Delivery:
    """The files of a new run. They are fixed by its first try, and a run that has none is recorded."""
    if delivery := batch.read(Delivery):
        return delivery
    whole, reader = (
        Plan(definition=definition, started_at=datetime.now(UTC)),
        reader_of(definition.pipeline()),
    )
    with batch.warehouse.session() as session:
        if losses.emptied(session, names.as_stored(session, definition.pipeline())):
            reopen(session, batch.pipeline)
    due = [unit.file for unit in reader.plan(batch, whole, everything=everything) if unit.file]
    if most and len(due) > most:
        backlog = f"Backlog: a run takes {most:,} files, and {len(due) - most:,} more are left."
        reader.warnings.append(Notice("backlog", backlog))
    with batch.warehouse.session() as session:
        resumed = {} if everything else _resumable(session, batch, definition, due[:most])
        runs.record_resumed(session, batch.pipeline, list(resumed.values()), batch.id)
        if not due:
            runs.record_success(
                session, combine(batch.pipeline, batch.id, "extract", [], reader.warnings), whole
            )
    delivery = Delivery(definition=definition, files=due[:most], resumed=resumed).with_warnings(
        reader.warnings
    )
    batch.write(delivery)
    return delivery


def look(batch: Batch, definition: Definition, *, everything: bool, if_new: bool) -> Summary:
    """Fix the files of a run. With `if_new` it is `empty`, and fixes none, while there is nothing to read."""
    summary = Summary(pipeline=batch.pipeline, batch=batch.id, stage="look", status="empty")
    if not definition.source_model.batch_per_file:
        raise BadConfig(f"pipelines/{definition.name}.yml reads no files.")
    if if_new and not batch.read(Delivery) and not reader_of(definition.pipeline()).news(batch):
        return summary
    delivery = find_delivery(batch, definition, everything=everything, most=MOST_FILES)
    for batch_id, drop in file_batches(batch.id, delivery).items():
        log.info("Found %r, as batch %s.", drop.name, batch_id)
    return replace(summary, status="found").with_warnings(delivery.notices)


def _resumable(session: Session, batch: Batch, definition: Definition, due: list[Drop]) -> dict[str, str]:
    """A bad file is tried again in the batch that has its copy, until it or the pipeline's files change."""
    versions = {(drop.name, drop.version, drop.seen_at) for drop in due}
    return {
        name: earlier
        for name, earlier in runs.refusals(session, batch.pipeline, due).items()
        if (raw := batch.sibling(earlier).read(Raw))
        and (file := raw.plan.file)
        and (file.name, file.version, file.seen_at) in versions
        and raw.plan.definition == definition
    }


def drop_files(name: str, files: list[Path]) -> Iterator[str]:
    """Copy local files to where a pipeline looks for them, and give the place of each."""
    if not isinstance(source := read_pipeline(Path.cwd(), name).source, FilesSource):
        raise BadConfig(f"pipelines/{name}.yml reads no dropped files.")
    if source.connection:
        raise BadConfig(f"pipelines/{name}.yml reads the files of '{source.connection}'. Put them there.")
    keys = {source.folder + file.name: file for file in files}
    if len(keys) < len(files):
        raise BadConfig("Two of the files have one name, so one would replace the other. Rename it.")
    if strangers := [key for key in keys if not source.matches(key)]:
        raise BadConfig(f"{strangers[0]!r} would never be read, since it does not match {source.pattern}.")
    lake = Lake(store_connection("lake"))
    for key, file in keys.items():
        lake.upload("drop", key, file)
        yield f"{lake.name('drop')}/{key}"


def refused(name: str, cause: Notice) -> Notice:
    """A failure that is the file's own fault."""
    message = f"The file {name!r} was not loaded. {cause}"
    return Notice(cause.code, message, cause.details | {"files": [name]})


def combine(
    pipeline: str, batch: str, stage: Stage, files: Sequence[tuple[str, Summary]], warnings: Sequence[Notice]
) -> Summary:
    """One summary of a run, from that of each of its files by name, or of several at once."""
    failed = _failed(files)
    done = [one for _, one in files if one.status not in ("failed", "empty")]
    last = failed[0][1] if failed else done[-1] if done else None
    is_done = files and all(isinstance(one, AlreadyDone) for _, one in files)
    of_files = [
        notice
        if isinstance(one, OfFiles)
        else Notice(notice.code, f"{notice} File: {name!r}.", notice.details | {"files": [name]})
        for name, one in files
        for notice in one.notices
    ]
    counts: dict[str, Any] = {count: sum(getattr(one, count) for _, one in files) for count in COUNTS}
    return (AlreadyDone if is_done else Summary)(
        pipeline=pipeline,
        batch=batch,
        status=last.status if last else "empty",
        stage=last.stage if last else stage,
        error=_error(failed) if failed else None,
        error_code=last.error_code if last else None,
        error_details=_details(one for _, one in failed[:_MAX_NAMED]),
        **counts,
    ).with_warnings([*warnings, *of_files])


def with_tally(summary: Summary, failed: int, total: int) -> Summary:
    if not summary.error or total == 1:
        return summary
    return replace(summary, error=f"{summary.error} {failed:,} of {total:,} files failed.")


def of_files(
    whole: Summary, files: Sequence[tuple[str, Summary]], passed: Iterable[int], *, is_cut_short: bool = False
) -> OfFiles:
    """What `combine` gives, short enough to leave a pod: one warning of a kind, and the start of each cause.

    The log and the audit rows have the rest.
    """
    room = _ROOM_FOR_CAUSES // (min(len(_failed(files)), _MAX_EXPLAINED) or 1)
    short = [(name, replace(one, error=one.error and _start_of(one.error, room))) for name, one in files]
    summary = combine(whole.pipeline, whole.batch, whole.stage, short, [])
    kinds: dict[str, Notice] = {}
    for notice in summary.notices:
        kinds.setdefault(repr([notice.code, notice.details | {"files": []}]), notice)
    fields = asdict(summary.with_warnings(kinds.values()))
    fields.pop("already_done", None)
    if is_cut_short:
        fields["error"] += " The later files were not tried."
    return OfFiles(**fields, passed=as_ranges(passed), notable=notable(files))


def notable(files: Sequence[tuple[str, Summary]]) -> str | None:
    """An alert links to one batch's quality report, and names one batch to replay."""
    found = [one for _, one in _failed(files)] or [one for _, one in files if one.warnings]
    return next(((isinstance(one, OfFiles) and one.notable) or one.batch for one in found), None)


def _start_of(cause: str, room: int) -> str:
    return cause if len(cause) <= room else f"{cause[:room]}…"


def _failed(files: Sequence[tuple[str, Summary]]) -> list[tuple[str, Summary]]:
    """The first gives the run its code, and nobody is told of what may be a mistaken request."""
    failed = [(name, one) for name, one in files if one.status == "failed"]
    mistakes = (BadRequest.code, "undone", "stage_missing", "no_such_batch")
    return sorted(failed, key=lambda file: file[1].error_code in mistakes)


def _details(failed: Iterable[Summary]) -> Details:
    joined: Details = {}
    for summary in failed:
        for name, values in summary.error_details.items():
            joined.setdefault(name, []).extend(values)
    return joined


def _error(failed: list[tuple[str, Summary]]) -> str:
    # What is said of several files at once names them, and so is never left out.
    several = [str(one.error) for _, one in failed[_MAX_EXPLAINED:] if isinstance(one, OfFiles)]
    causes = [
        str(one.error)
        if "files" in one.error_details or isinstance(one, OfFiles)
        else f"{one.error} File: {name!r}."
        for name, one in failed[:_MAX_EXPLAINED]
    ]
    if more := [
        repr(name) for name, one in failed[_MAX_EXPLAINED:_MAX_NAMED] if not isinstance(one, OfFiles)
    ]:
        causes.append(f"Also not loaded: {', '.join(more)}.")
    return " ".join([*causes, *several])
