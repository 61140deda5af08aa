"""Types a table's records: here or, if they are many and their raw parts stand alone, in workers."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from tidegate.config.window import Window
from tidegate.errors import Notice
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan, Raw
from tidegate.stores.rejects import Fault
from tidegate.transform import workers
from tidegate.transform.children import Digests
from tidegate.transform.duplicates import Duplicates
from tidegate.transform.fields import FieldCounter, Tally
from tidegate.transform.listed_keys import KeyDecoder, Sift
from tidegate.transform.rows import Piece, Typed, length_of, type_piece

MANY_VALUES = 500_000
"""With fewer, workers would not make up for their start."""
LOT_BYTES = 32 * 2**20
_BYTES_OF_A_REJECT = 500

Decode = Callable[[], Iterator[Piece]]


@dataclass(frozen=True)
class Records:
    plan: Plan
    decode: Decode
    raw: Callable[[], Raw]
    """The extract's manifest, which is there once `decode` has ended."""
    warnings: list[Notice]
    """Those that `decode` adds."""
    report: Callable[[int], None]
    """Is told how many records are done."""
    decode_keys: KeyDecoder | None = None
    sift: Sift = iter
    erased_keys: int = 0
    """The size of the erasures that `sift` goes by."""
    by_part: Sequence[Decode] = ()
    """The same records, if their parts have all landed and can each be decoded alone."""


@dataclass
class _Lot:
    """What a worker sends at once. Its positions count from the start of a part."""

    typed: list[Typed] = field(default_factory=list)
    records: int = 0
    """Of the whole part, with its last lot."""
    tallies: tuple[Tally, Counter[str | None]] | None = None
    """Of all the worker's parts, with the last lot of all."""


class Typist:
    """Makes one pass over the records. `found` and `failing` have the faults that an earlier one showed."""

    def __init__(
        self, records: Records, found: Duplicates | None = None, failing: dict[int, Fault] | None = None
    ) -> None:
        self._records, self._found, self._failing = records, found, failing or {}
        pipeline = records.plan.definition.pipeline()
        self._as_read, self._digests = pipeline.as_read, Digests(pipeline)
        self._fields = FieldCounter(self._as_read.table)
        self.is_sample = False

    @contextmanager
    def typing(self, batch: Batch) -> Iterator[Iterator[Typed]]:
        """Enter it before the threads start that write the rows, since a fork copies no thread."""
        records, count = self._records, workers.cores()
        # A worker does not know the positions of its records, by which faults are known.
        can_share = count > 1 and len(records.by_part) > 1 and not self._found
        if not can_share or records.raw().records * len(self._as_read.table.columns) < MANY_VALUES:
            yield self._typed(records.decode())
            return
        pa.array([0])  # has Arrow import what it needs, once for all workers
        batch.lake.disconnect()
        last_turn = len(records.by_part) - count
        tasks = [partial(self._lots, one, is_last=at >= last_turn) for at, one in enumerate(records.by_part)]
        with workers.in_turn(tasks, count) as lots:
            yield self._joined(lots)

    def shares(self) -> dict[str, float]:
        """For each field, the share of the records that have it."""
        return self._fields.shares() | self._digests.shares()

    def _typed(self, pieces: Iterable[Piece]) -> Iterator[Typed]:
        plan = self._records.plan
        # APIs round their bounds, include the end, or take no end at all.
        clip = plan.window if plan.explicit else Window()
        for piece in self._records.sift(pieces):
            if plan.file and plan.limit and piece.first_position > plan.limit:  # a file lands whole
                self.is_sample = True
                return
            clashes = self._found.faults(piece.first_position, length_of(piece)) if self._found else {}
            known = ChainMap(self._failing, clashes) if clashes else self._failing  # ten times as quick
            yield self._digests.added_to(type_piece(self._as_read, piece, clip, self._fields, known))

    def _joined(self, lots: Iterable[_Lot]) -> Iterator[Typed]:
        before = 0
        for lot in lots:
            yield from (typed.moved(before) for typed in lot.typed)
            before += lot.records
            if lot.tallies:
                self._fields.add_tally(lot.tallies[0])
                self._digests.tally.update(lot.tallies[1])

    def _lots(self, decode: Decode, *, is_last: bool) -> Iterator[_Lot]:
        """Runs in a worker, on its copy of this typist."""
        lot, size, count = _Lot(), 0, 0

        def counted() -> Iterator[Piece]:
            nonlocal count
            for piece in decode():
                count += length_of(piece)
                yield piece

        for typed in self._typed(counted()):
            lot.typed.append(typed)
            size += typed.rows.get_total_buffer_size() + _BYTES_OF_A_REJECT * len(typed.rejects)
            if size >= LOT_BYTES:
                yield lot
                lot, size = _Lot(), 0
        yield _Lot(lot.typed, count, (self._fields.tally(), self._digests.tally) if is_last else None)
