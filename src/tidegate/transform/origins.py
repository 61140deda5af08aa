"""Which record, and which page, each typed row came from. A file is one page."""

from array import array
from itertools import chain
from typing import Any

import numpy as np

from tidegate.transform.rows import Typed


class Origins:
    """It keeps two numbers for each page, and two for each run of records that all became rows."""

    def __init__(self) -> None:
        self._rows = 0
        self._first_rows, self._first_positions = array("q"), array("q")
        self._pages = array("q", [0, 0])

    @property
    def pages(self) -> int:
        return len(self._pages) // 2

    def add(self, typed: Typed) -> None:
        kept = np.flatnonzero(typed.kept)
        starts = np.flatnonzero(np.diff(kept, prepend=-2) > 1)
        self._first_rows.extend((self._rows + starts).tolist())
        self._first_positions.extend((typed.first_position + kept[starts]).tolist())
        self._rows += len(kept)
        self._pages.extend(chain.from_iterable(typed.page_starts))

    def positions(self, rows: Any) -> Any:
        """Of the records that the rows at these indexes came from."""
        first_rows = np.asarray(self._first_rows)
        runs = np.searchsorted(first_rows, rows, side="right") - 1
        return np.asarray(self._first_positions)[runs] + rows - first_rows[runs]

    def rows(self, positions: Any) -> Any:
        """The indexes of the rows that came from these records, as far as they became any."""
        firsts, first_rows = np.asarray(self._first_positions), np.asarray(self._first_rows)
        positions = np.unique(np.asarray(positions, np.int64))
        runs = np.searchsorted(firsts, positions, side="right") - 1
        positions, runs = positions[runs >= 0], runs[runs >= 0]
        rows = first_rows[runs] + positions - firsts[runs]
        return rows[rows < np.append(first_rows[1:], self._rows)[runs]]

    def pages_and_parents(self, rows: Any) -> tuple[Any, Any]:
        starts, parents = np.asarray(self._pages).reshape(-1, 2).T
        pages = np.searchsorted(starts, self.positions(rows), side="right") - 1
        return pages, parents[pages]
