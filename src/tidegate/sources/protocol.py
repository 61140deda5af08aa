"""What the engine asks of a source. Its settings, and the line that registers it, are in `config.source`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from msgspec.structs import replace

from tidegate.config.pipeline import Pipeline
from tidegate.config.source import Source
from tidegate.config.table import Table
from tidegate.errors import Notice
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Dataset, Plan, Raw
from tidegate.stores.secrets import allow_quotes

if TYPE_CHECKING:
    import pyarrow as pa

    from tidegate.transform.rows import Columns, Piece

Listener = Callable[[Plan, Sequence[str]], None]
"""Is told of the parts that have landed so far, in their final order, while the read goes on."""


S = TypeVar("S", bound=Source)


class Reader(ABC, Generic[S]):
    """Each stage's pod calls one method, so each method imports only what it needs."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.source = pipeline, cast("S", pipeline.source)
        self.warnings: list[Notice] = []
        """Of `plan` and `decode`, for the run's summary."""

    def plan(self, batch: Batch, whole: Plan, *, everything: bool) -> list[Plan]:
        """Divide what a run is to read into slices of its window, or into files.

        `everything` also asks for the files that are published already.
        """
        cursor = self.pipeline.cursor
        windows = cursor.slices(whole.window, whole.started_at) if cursor else [whole.window]
        return [replace(whole, window=window) for window in windows]

    @abstractmethod
    def read(self, batch: Batch, unit: Plan, listener: Listener | None) -> Raw:
        """Land one unit in the lake as it comes, and list each reason to think that it is not whole.

        It may save a `Checkpoint`, from which a retry goes on, and may stop at the unit's `limit`.
        """

    @abstractmethod
    def decode(self, batch: Batch, unit: Plan, parts: Iterable[str]) -> Iterator["Piece"]:
        """The records for the pipeline's table in these raw parts, as JSON or as Arrow columns."""

    def stands_alone(self, part: str) -> bool:
        """Whether `decode` makes the same of this part with no other, and warns of nothing.

        Such parts are typed side by side in several processes, which pays where the records are JSON.
        """
        return False

    def decode_keys(self, batch: Batch, parts: Iterable[str], table: Table) -> Iterator["Piece"]:
        """For a read with `listed_keys`: each key that the source had. `table` has only the key's columns."""
        raise NotImplementedError

    def dataset(self, batch: Batch) -> Dataset:
        """For lineage, after a read. Only here is the source's connection at hand. It must hold no secret."""
        return Dataset("tidegate", self.source.origin)

    def decode_native(self, batch: Batch, native: "pa.Table", table: Table) -> "Columns":
        """For a source whose pieces have `native`: those of its records that an erasure has left."""
        raise NotImplementedError

    @staticmethod
    def preload() -> None:
        """Import what `decode` needs, in the second process of a run while it waits for the first part."""

    def mistakes(self, root: Path) -> list[str]:
        """For `check`: what is wrong with the project's files that it needs. It calls no source."""
        return []

    def news(self, batch: Batch) -> str | None:
        """For a source with a `longest_wait`: what has come that is worth a run, if anything."""
        return None


def reader_of(pipeline: Pipeline) -> Reader[Any]:
    allow_quotes(not pipeline.masks)
    reader: Reader[Any] = resolve_name(pipeline.source.reader)(pipeline.as_read)
    return reader
