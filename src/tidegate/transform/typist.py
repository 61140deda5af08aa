"""Types a table's records: here or, if they are many and their raw parts stand alone, in workers."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import pyarrow as pa

from tidegate.config.window import Window
from tidegate.errors import Notice
from tidegate.stores import secrets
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


@dataclass(frozen=True)
class Records:
    plan: Plan
    decode: Callable[[Iterable[str]], Iterator[Piece]]
    """Gives the records in some of `parts`."""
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
    parts: Callable[[], Iterable[str]] = tuple
    """They are no sequence while they are still landing."""
    stands_alone: Callable[[str], bool] = lambda _: False


@dataclass
class _Lot:
    """What a worker sends at once. Its positions count from the start of a part."""

    typed: list[Typed] = field(default_factory=list)
    records: int = 0
    """Of the whole part, with its last lot."""
    tallies: tuple[Tally, Counter[str | None]] | None = None
    """Of all the worker's parts, in a last lot."""
    known: set[str] = field(default_factory=secrets.known)
    """The secrets that the worker knows. In a run it learns only those that its own parts echo."""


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
        rest = iter(parts := records.parts())
        # A worker does not know the positions of its records, by which faults are known.
        can_share = count > 1 and not self._found and self._are_many(parts)
        first = list(islice(rest, 1 if can_share else 0))
        if any(map(records.stands_alone, first)):
            first += islice(rest, 1)
        if len(first) < 2:
            yield self._typed(records.decode(chain(first, rest)))
            return
        pa.array([0])  # has Arrow import what it needs, once for all workers
        batch.lake.disconnect()
        rest, others = chain(first, rest), list[str]()

        def jobs() -> Iterator[list[str]]:
            for part in rest:
                if not records.stands_alone(part):
                    others.append(part)
                    break
                yield [part]
            yield from [[]] * count

        def own_lots() -> Iterator[_Lot]:
            yield from self._lots(chain(others, rest)) if others else ()

        with workers.in_turn(self._work, jobs(), count) as lots:
            yield self._joined(chain(lots, own_lots()))

    def _are_many(self, parts: Iterable[str]) -> bool:
        if not isinstance(parts, Sequence):
            return True  # a short read lands nothing before it ends
        columns = len(self._as_read.table.columns)
        return len(parts) > 1 and self._records.raw().records * columns >= MANY_VALUES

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
            for secret in lot.known:
                secrets.protect(secret)
            typed = lot.typed if lot.known == secrets.known() else map(_masked, lot.typed)
            yield from (one.moved(before) for one in typed)
            before += lot.records
            if lot.tallies:
                self._fields.add_tally(lot.tallies[0])
                self._digests.tally.update(lot.tallies[1])

    def _work(self, parts: list[str]) -> Iterable[_Lot]:
        """Runs in a worker, on its copy of this typist. Its last job has no parts."""
        return self._lots(parts) if parts else [_Lot(tallies=(self._fields.tally(), self._digests.tally))]

    def _lots(self, parts: Iterable[str]) -> Iterator[_Lot]:
        lot, size, count = list[Typed](), 0, 0

        def counted() -> Iterator[Piece]:
            nonlocal count
            for piece in self._records.decode(parts):
                count += length_of(piece)
                yield piece

        for typed in self._typed(counted()):
            lot.append(typed)
            size += typed.rows.get_total_buffer_size() + _BYTES_OF_A_REJECT * len(typed.rejects)
            if size >= LOT_BYTES:
                yield _Lot(lot)
                lot, size = [], 0
        yield _Lot(lot, count)


def _masked(typed: Typed) -> Typed:
    """A reject may quote its parent record, which lay in another worker's part."""
    return replace(typed, rejects=[one.masked() for one in typed.rejects])
