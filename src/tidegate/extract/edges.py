"""Tells a read that found nothing new. A window includes its start, so it seldom comes back empty."""

import hashlib
from collections import deque

from msgspec import Raw

EDGE_RECORDS = 2_500


class Edges:
    """The records at both ends of a read, where a sorted list has those that the next window overlaps."""

    def __init__(self) -> None:
        self._first: list[tuple[str | None, Raw]] = []
        self._last: deque[tuple[str | None, list[Raw]]] = deque()
        self._in_last = 0

    def add(self, records: list[Raw], parent: str | None) -> None:
        room = EDGE_RECORDS - len(self._first)
        self._first += [(parent, record.copy()) for record in records[:room]]
        if rest := records[room:][-EDGE_RECORDS:]:
            self._last.append((parent, rest))
            self._in_last += len(rest)
            while self._in_last - len(self._last[0][1]) >= EDGE_RECORDS:
                self._in_last -= len(self._last.popleft()[1])

    def digests(self) -> list[str]:
        last = [(parent, record) for parent, records in self._last for record in records]
        return [
            hashlib.blake2b((parent or "").encode() + bytes(record), digest_size=10).hexdigest()
            for parent, record in self._first + last
        ]
