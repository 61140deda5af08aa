"""Which batches are done with their objects."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from itertools import groupby

from tidegate.housekeeping.versions import Version
from tidegate.spec.pipeline import Pipeline
from tidegate.stores import runs
from tidegate.stores.lake import Lake
from tidegate.stores.manifests import Staged
from tidegate.stores.warehouse import Session

IsDone = Callable[[str, str], bool]
"""Takes the names of a pipeline and of a batch."""


def expired(histories: Iterable[list[Version]], before: datetime, is_done: IsDone) -> Iterator[Version]:
    """A batch's objects in a bucket go together, once the newest of them is old."""
    for folder, found in groupby(histories, lambda history: history[0].key.split("/")[:-1][:2]):
        versions = [version for history in found for version in history]
        if len(folder) == 2 and all(one.written_at < before for one in versions) and is_done(*folder):
            yield from versions


def finished(session: Session, lake: Lake, marts: Collection[str] = ()) -> IsDone:
    """A batch that failed or never ended may yet be resumed. So may the replay of one that was published."""

    def is_finished(pipeline: str, batch: str) -> bool:
        query = "SELECT status, digest FROM tidegate.runs WHERE pipeline = %s AND batch = %s"
        status, digest = session.execute(query, [pipeline, batch]).fetchone() or (None, None)
        if status not in ("loaded", "empty"):
            return pipeline in marts
        staged = lake.get(Staged.bucket, f"{pipeline}/{batch}/{Staged.filename}")
        return staged is None or hashlib.sha256(staged).hexdigest() == digest

    return is_finished


def done_with_pages(session: Session, lake: Lake, pipeline: Pipeline) -> IsDone:
    """A reject can be loaded only from its pages, and the next extract compares with the last batch."""
    query = "SELECT DISTINCT batch FROM tidegate.rejects WHERE pipeline = %s"
    needed = {
        runs.last_loaded(session, pipeline),
        *(one for (one,) in session.execute(query, [pipeline.name])),
    }
    is_finished = finished(session, lake)
    return lambda name, batch: batch not in needed and is_finished(name, batch)
