"""A file's blocks of cells, for a reading that others interrupt to look at the whole of it."""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import IO

from tidegate.sources.files.cells import Cells

MOST_KEPT = 2**30
"""Bytes on the disk. A larger file is parsed each time."""


class Readings:
    """The first interruption keeps what it has parsed, and every reading then goes on from that."""

    def __init__(self, parse: Callable[[], Generator[Cells, None, None]]) -> None:
        self._parse = parse
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []

    def main(self) -> Iterator[Cells]:
        self._starts = []
        with tempfile.TemporaryFile() as self._file, closing(self._parse()) as blocks:
            for done, cells in enumerate(blocks, 1):
                yield cells
                if self._starts:
                    yield from self._kept(self._file, done)
                    return

    def again(self) -> Generator[Cells, None, None]:
        """Without the small print."""
        with closing(self._from_the_start()) as blocks:
            yield from (cells for cells in blocks if not cells.is_small_print)

    def _from_the_start(self) -> Generator[Cells, None, None]:
        if not (file := self._file) or file.closed:
            yield from self._parse()
        elif self._starts:
            yield from self._kept(file, 0)
        else:
            file.seek(0)
            starts = []
            with closing(self._parse()) as blocks:
                for cells in blocks:
                    starts.append(file.tell())
                    if starts[-1] <= MOST_KEPT:
                        pickle.dump(cells, file, pickle.HIGHEST_PROTOCOL)
                    yield cells
            self._starts = starts if file.tell() <= MOST_KEPT else []

    def _kept(self, file: IO[bytes], first: int) -> Iterator[Cells]:
        for start in self._starts[first:]:
            file.seek(start)
            yield pickle.load(file)
