"""Runs the transform beside a long extract, on the parts as they land, and the load beside the gate.

It is a second process, since both stages spend most of their time in Python, and threads would take turns.
"""

import multiprocessing
import selectors
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_int64
from functools import cache, partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from tidegate.config.options import Options
from tidegate.config.project import Definition
from tidegate.engine import stages
from tidegate.engine.extract import extract
from tidegate.errors import Temporary
from tidegate.meter import meter
from tidegate.quality.compat import import_gx
from tidegate.sources.protocol import reader_of
from tidegate.stores import erasures
from tidegate.stores.batch import Batch, open_batch
from tidegate.stores.locks import LONGEST_WAIT
from tidegate.stores.manifests import Plan, Raw, Staged
from tidegate.stores.summary import Stage, Summary
from tidegate.transform.workers import as_worker, receive

FROM_FILE_BYTES = 2**20
"""A file lands whole, and one of this size is typed in the second process while this one starts the gate."""


class HeadStart:
    def __init__(self, definition: Definition, options: Options) -> None:
        self._definition, self._options = definition, options
        self._process: BaseProcess | None = None
        self._sent: list[str] = []
        self._erased_keys = 0

    def steps(self) -> dict[Stage, Callable[[Batch], Summary]]:
        return {
            "extract": self.extract,
            "transform": self.transform,
            "validate": self.validate,
            "load": self.load,
        }

    def extract(self, batch: Batch) -> Summary:
        if not self._definition.source_model.batch_per_file:
            self._start(batch)  # before any thread starts
        with self._stopped_on_failure():
            summary = extract(batch, self._definition, self._options, partial(self._landed, batch))
        if not self._sent or summary.status == "empty":
            self._stop()
        return summary

    def transform(self, batch: Batch) -> Summary:
        if self._definition.source_model.batch_per_file and self._definition.suite_data:
            landed = (one.stat().st_size for one in batch.scratch.iterdir())
            if sum(landed) >= FROM_FILE_BYTES:
                raw = batch.require(Raw, "extract")
                self._start(batch)
                self._landed(batch, raw.plan, raw.parts)
        with self._stopped_on_failure():
            return self._finish(batch) if self._sent else stages.transform(batch)

    def validate(self, batch: Batch) -> Summary:
        with self._stopped_on_failure():
            return stages.validate(batch)

    def load(self, batch: Batch) -> Summary:
        try:
            summary = self._commit() if self._sent else None
        finally:
            self._stop()
        return summary or stages.load(batch)

    def _start(self, batch: Batch) -> None:
        # A fork spares the child its imports, but copies no thread.
        context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
        self._done = context.RawValue(c_int64)
        self._pipe, theirs = multiprocessing.Pipe()
        preload = reader_of(self._definition.pipeline()).preload
        arguments = (theirs, self._pipe, self._done, preload, batch.pipeline, batch.id, batch.scratch)
        process = context.Process(target=_follow, args=arguments, daemon=True)
        with theirs:
            process.start()
        self._process = process

    def _commit(self) -> Summary | None:
        """None unless the other process has published the batch."""
        self._send("validated")
        with meter("load"), suppress(EOFError, ConnectionError):
            # The load stage meets a failure again, and says so.
            if isinstance(outcome := self._pipe.recv(), Summary):
                return outcome
        return None

    @contextmanager
    def _stopped_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._stop()
            raise

    def _landed(self, batch: Batch, plan: Plan, parts: Sequence[str]) -> None:
        """It never waits for the other process, since the read must go on, and notice its own failures."""
        if parts and not self._sent:
            self._erased_keys = erasures.read(batch.lake, batch.pipeline).size
            self._send(plan, parts[0])
            self._sent.append(parts[0])
        with selectors.DefaultSelector() as room:
            room.register(self._pipe, selectors.EVENT_WRITE)
            while len(self._sent) < len(parts) and room.select(0):
                self._send(part := parts[len(self._sent)])
                self._sent.append(part)

    def _is_outdated(self, batch: Batch, raw: Raw) -> bool:
        """By another try of the extract, or by an erasure. The other process has stored nothing yet."""
        has_other_parts = raw.parts[: len(self._sent)] != self._sent
        return has_other_parts or erasures.read(batch.lake, batch.pipeline).size != self._erased_keys

    def _finish(self, batch: Batch) -> Summary:
        raw = batch.require(Raw, "extract")
        if self._is_outdated(batch, raw):
            self._stop()
            self._sent.clear()
            return stages.transform(batch)
        self._send(*raw.parts[len(self._sent) :], None)
        if self._definition.suite_data:
            import_gx()  # which takes seconds, while this process would only wait
        with meter("transform") as report:
            while not self._pipe.poll(0.2):
                report(self._done.value, raw.records or None)
        assert self._process
        summary: Summary = receive(self._pipe, self._process)
        batch.written.add(batch.key(Staged.filename))
        return summary

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()

    def _send(self, *messages: object) -> None:
        with suppress(ConnectionError):  # `_finish` says why
            for message in messages:
                self._pipe.send(message)


def _follow(
    pipe: Connection,
    parents_end: Connection,
    done: c_int64,
    preload: Callable[[], None],
    pipeline: str,
    batch_id: str,
    scratch: Path,
) -> None:
    def report(records: int) -> None:
        done.value = records

    @cache
    def await_verdict() -> None:
        if not pipe.poll(LONGEST_WAIT.total_seconds()):
            raise Temporary("The gate takes so long that the load gives up its locks.")
        pipe.recv()

    with as_worker(pipe, [parents_end]):
        preload()
        plan, parts = pipe.recv(), iter(pipe.recv, None)
        batch = open_batch(pipeline, batch_id, scratch)
        pipe.send(stages.transform_parts(batch, plan, parts, report))
        list(parts)  # a file's reader takes only the first, and their end would pass for the verdict
        if plan.definition.suite_data:
            from tidegate.load.stage import load_ahead

            pipe.send(load_ahead(batch, await_verdict))
