"""A batch's raw pages, as runs of records small enough to type at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec import Raw

from tidegate.config.paths import READ_AT_FIELD, Layout
from tidegate.errors import BadData
from tidegate.stores.pages import RawPage
from tidegate.transform.json_body import MAX_DEPTH, Body, decode
from tidegate.transform.layouts import records_in, with_fields

# Enough to spread the cost of each call to Arrow, which add up to 2 ms for a run of ten columns.
CHUNK_RECORDS = 8_000
CHUNK_BYTES = 4 * 2**20


@dataclass
class Chunk:
    first_position: int
    raws: list[Raw] = field(default_factory=list)
    parents: list[Any] = field(default_factory=list)
    reads: list[tuple[datetime, int]] = field(default_factory=list)
    """When each run of records was read, and its length."""
    page_starts: list[tuple[int, int]] = field(default_factory=list)
    """For each page that begins here, the position of its first record and a number for its parent."""
    unreadable: dict[int, str] = field(default_factory=dict)
    twins: dict[int, Any] = field(default_factory=dict)
    """Records with a NUL or a lone surrogate, decoded with another stand-in: what differs was mended."""
    size: int = 0
    given: dict[str, Any] = field(default_factory=dict)
    """For a child table: `_read_at` and the other columns that no record holds, as Arrow arrays."""
    has_floats: bool = False
    """Whether its source has NaN and the infinities, which JSON has only as text."""
    decoded: list[Any] = field(default_factory=list)
    """Kept so that values are freed record by record. Column by column would scatter the next chunk's."""

    def extend(self, raws: list[Raw], twins: list[Raw] | None, parent: Any, read_at: datetime) -> None:
        start = len(self.raws)
        self.raws += raws
        self.parents += [parent] * len(raws)
        self.reads.append((read_at, len(raws)))
        for index, twin in enumerate(twins or (), start):
            if twin != self.raws[index]:
                self.twins[index] = self._decode(index, twin)

    def records(self) -> list[Any]:
        """Each record decoded, with None and a note in `unreadable` for one that cannot be."""
        try:
            return list(map(decode, self.raws))
        except (ValueError, RecursionError):
            return list(map(self.record, range(len(self.raws))))

    def record(self, index: int) -> Any:
        return self._decode(index, self.raws[index])

    def _decode(self, index: int, raw: Raw) -> Any:
        try:
            return decode(raw)
        except RecursionError:
            self.unreadable[index] = f"the record is nested deeper than the limit of {MAX_DEPTH} levels"
        except ValueError as error:
            self.unreadable[index] = f"the record cannot be read: {error}"
        return None


def chunks(pages: Iterable[RawPage], layout: Layout, first_position: int = 1) -> Iterator[Chunk]:
    chunk = Chunk(first_position)
    for label, content in pages:
        if label.is_parent:
            continue
        body = Body(content, lines=label.lines)
        raws = _records(body, layout)
        if raws is None and content and not layout.records_optional:
            raise BadData(f"The raw pages have no list of records at '{layout.records}'. Check `records`.")
        if not raws:
            continue
        twins = None
        if body.is_mended:
            twins = _records(Body(content, lines=label.lines, stand_in=rb"\u003f"), layout)
        parent = label.parent and decode(label.parent)
        chunk.page_starts.append((chunk.first_position + len(chunk.raws), hash(label.parent)))
        step = max(1, min(CHUNK_RECORDS, CHUNK_BYTES * len(raws) // label.size))
        for start in range(0, len(raws), step):
            piece = raws[start : start + step]
            chunk.extend(piece, twins and twins[start : start + step], parent, label.read_at)
            chunk.size += label.size * len(piece) // len(raws)
            if len(chunk.raws) >= CHUNK_RECORDS or chunk.size >= CHUNK_BYTES:
                yield chunk
                chunk = Chunk(chunk.first_position + len(chunk.raws))
    if chunk.raws:
        yield chunk


def _records(body: Body, layout: Layout) -> list[Raw] | None:
    if (raws := records_in(body, layout)) and layout.read_at:
        return [with_fields(raw, {str(READ_AT_FIELD): layout.read_at}) for raw in raws]
    return raws
