"""Which records of a list were read. numpy is imported only once it is needed."""

import struct
import uuid
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING

from tidegate.sources.http.api import Page
from tidegate.sources.http.listing import Listing

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

MOST_IN_MEMORY = 2**20
_RANGES = 256
_BLOCK = 512
_SIZE = 8


class Seen:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        scratch = listing.batch.scratch if listing.batch else Path(gettempdir())
        self._keys, self._versions = Hashes(scratch), Hashes(scratch)
        self.twice_on_a_page = 0

    def add(self, page: Page, *, is_again: bool = False) -> None:
        """`is_again` marks a page that was read a second time."""
        keys, versions = self._listing.hashes(page.records)
        self._keys.add(keys)
        twice = self._versions.add(versions)
        self.twice_on_a_page += 0 if is_again else twice

    def count(self) -> int:
        """Of the records, with one that came on several pages counted once."""
        distinct = self._versions.distinct() if self.has_repeats() else self._versions.added
        return distinct + self.twice_on_a_page

    def has_repeats(self) -> bool:
        """Whether a record came on more than one page."""
        hashes = self._keys if self._listing.is_keyed_table else self._versions
        return hashes.distinct() < hashes.added

    def so_far(self) -> Callable[[Page], list[bool]]:
        """A function that says, for each record of a page, whether its key had come by now."""
        has = self._keys.so_far()
        return lambda page: has(self._listing.hashes(page.records)[0])


class Hashes:
    """Past MOST_IN_MEMORY they go to a file in sorted runs, and are read back a range of values at a time."""

    def __init__(self, scratch: Path) -> None:
        self.added = 0
        self._scratch, self._latest = scratch, array("q")
        self._runs: list[tuple[Path, list[int]]] = []
        """Each with the places at which its ranges start and end."""
        self._distinct: int | None = 0
        self._sorted: NDArray[int64] | None = None

    def add(self, page: list[int]) -> int:
        """Those that a page has twice are added once. It says how many it left out."""
        unique = page if len(distinct := set(page)) == len(page) else list(distinct)
        if unique:
            self._distinct, self._sorted = None if self.added else len(unique), None
            self._latest.frombytes(struct.pack(f"{len(unique)}q", *unique))  # thrice as quick as `fromlist`
            self.added += len(unique)
        if len(self._latest) >= MOST_IN_MEMORY:
            self._spill()
        return len(page) - len(unique)

    def distinct(self) -> int:
        if self._distinct is None:
            self._distinct = sum(len(one) - int((one[1:] == one[:-1]).sum()) for one in self._in_order())
        return self._distinct

    def so_far(self) -> Callable[[list[int]], list[bool]]:
        """A function that says, for each of some hashes, whether it had been added by now."""
        if not self._runs:
            [known] = self._in_order()
            return lambda page: list(known.searchsorted(page) != known.searchsorted(page, "right"))
        file, firsts, places = self._new_file(), [], [0]
        with file.open("wb") as output:
            for one in self._in_order():
                for start in range(0, len(one), _BLOCK):
                    firsts.append(int(one[start]))
                    places.append(places[-1] + output.write(one[start : start + _BLOCK].data))

        def has(page: list[int]) -> list[bool]:
            found = []
            with file.open("rb", buffering=0) as blocks:
                for one in page:
                    blocks.seek(places[max(0, bisect_right(firsts, one) - 1)])
                    block = memoryview(blocks.read(_BLOCK * _SIZE)).cast("q")
                    found.append(block[bisect_right(block, one) - 1] == one)
            return found

        return has

    def _in_order(self) -> Iterator["NDArray[int64]"]:
        import numpy as np

        if not self._runs:
            self._sorted = np.sort(self._latest) if self._sorted is None else self._sorted
            yield self._sorted
            return
        if self._latest:
            self._spill()
        for at in range(_RANGES):
            pieces = [
                np.fromfile(file, np.int64, ends[at + 1] - ends[at], offset=ends[at] * _SIZE)
                for file, ends in self._runs
            ]
            yield np.sort(np.concatenate(pieces))

    def _spill(self) -> None:
        import numpy as np

        (run := np.sort(self._latest)).tofile(file := self._new_file())
        starts = run.searchsorted(range(-(2**63), 2**63, 2**64 // _RANGES))
        self._runs.append((file, [*starts.tolist(), len(run)]))
        self._latest = array("q")

    def _new_file(self) -> Path:
        return self._scratch / f"hashes-{uuid.uuid4().hex}"
