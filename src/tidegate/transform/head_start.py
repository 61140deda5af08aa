"""Types the parts of a long extract while it is still reading, where one process runs both stages."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import TYPE_CHECKING

from tidegate.meter import meter
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan, Raw

if TYPE_CHECKING:
    from tidegate.transform.tally import Tally


class HeadStart:
    def __init__(self, first: Callable[[], object]) -> None:
        """`first` is other work that should not wait for the end of the extract, such as a slow import."""
        self._first = first
        self._waiting: SimpleQueue[str | None] = SimpleQueue()
        self._taken = self._typed = 0
        self._is_abandoned = False
        self._typing: Future[Tally] | None = None

    def take(self, batch: Batch, plan: Plan, parts: Sequence[str]) -> None:
        """`parts` are all that have landed so far."""
        for part in parts[self._taken :]:
            self._waiting.put(part)
        self._taken = len(parts)
        if not self._typing:
            pool = ThreadPoolExecutor(1)
            self._typing = pool.submit(self._type, batch, plan)
            pool.shutdown(wait=False)

    def finish(self, batch: Batch) -> "Tally | None":
        """None where the extract was too short for a head start."""
        if not self._typing:
            return None
        raw = batch.require(Raw, "extract")
        self.take(batch, raw.plan, raw.parts)
        self._waiting.put(None)
        with meter("transform") as report:
            while wait([self._typing], timeout=0.2).not_done:
                report(self._typed, raw.records)
        return self._typing.result()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._waiting.put(None)
        wait([self._typing] if self._typing else [])

    def _type(self, batch: Batch, plan: Plan) -> "Tally":
        from tidegate.transform.tally import type_parts

        self._first()
        return type_parts(batch, plan, self._parts(), self._count)

    def _parts(self) -> Iterator[str]:
        while (part := self._waiting.get()) and not self._is_abandoned:
            yield part

    def _count(self, records: int) -> None:
        self._typed = records
