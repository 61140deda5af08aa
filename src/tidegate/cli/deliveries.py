"""Runs stages on each file of a delivery, so that a bad file keeps no other from loading."""

from collections.abc import Callable
from dataclasses import dataclass

from tidegate.errors import Temporary
from tidegate.spec.project import Definition
from tidegate.stores.batch import Batch
from tidegate.stores.deliveries import combine, file_batches, file_of
from tidegate.stores.manifests import Delivery
from tidegate.stores.summary import Stage, Summary


@dataclass(frozen=True)
class FileExtract:
    """The extract step of a pipeline that reads files."""

    definition: Definition
    everything: bool

    def delivery(self, batch: Batch) -> Delivery | None:
        """None for the batch of one file."""
        from tidegate.extract.drops import find_delivery

        return None if file_of(batch) else find_delivery(batch, self.definition, everything=self.everything)

    def __call__(self, batch: Batch) -> Summary:
        from tidegate.extract.files import extract_file

        return extract_file(batch)


def each_file(
    batch: Batch, delivery: Delivery, first: Stage, execute: Callable[[str], tuple[Summary, int]]
) -> tuple[Summary, int]:
    summaries, worst = [], 0
    for batch_id, drop in file_batches(batch.id, delivery).items():
        summary, code = execute(batch_id)
        summaries.append((drop.name, summary))
        worst = max(worst, code)
        if code == Temporary.exit_code:  # a store is down, or the command was told to stop
            worst = code
            break
    return combine(batch.pipeline, batch.id, first, summaries, delivery.warnings), worst
