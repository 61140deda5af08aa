"""Fetches the pages of a list before their turn."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field
from typing import Any

from tidegate.errors import TidegateError
from tidegate.sources.http.api import Page
from tidegate.sources.http.listing import Listing
from tidegate.sources.http.paging import Position


@dataclass
class Ahead:
    listing: Listing
    pool: Executor
    pages: int
    odd_first: bool = False
    """The second, fourth and so on are asked for only once both their neighbours have come."""
    _fetches: dict[int, Future[Page]] = field(default_factory=dict)

    def fetch(self, position: Position, coming: range, done: int) -> Future[Page]:
        """The page after `done` others. `coming` has the expected positions, from its own on."""
        for at, one in enumerate(coming[: self.pages]):
            if self.odd_first and (done + at) % 2:
                # The odd pages are kept so far in front that a thread seldom has to wait for one.
                for odd in coming[at + 1 : at + 2 + self.pages : 2] if one not in self._fetches else ():
                    self._start(odd)
                self._start(one, one - coming.step, one + coming.step)
            else:
                self._start(one)
        fetch = self._fetches.pop(position, None) if self._fetches else None
        return fetch or self.pool.submit(self.listing.fetch, position)

    def _start(self, position: int, *after: int) -> None:
        if position not in self._fetches:
            earlier = [self._fetches[one] for one in after if one in self._fetches]
            self._fetches[position] = self.pool.submit(self._fetch_after, earlier, position)

    def _fetch_after(self, earlier: list[Future[Page]], position: int) -> Page:
        wait(earlier)  # the pool starts its calls in order, so these are under way
        return self.listing.fetch(position)


class Inline(Executor):
    """Makes each call at once, for a list that is itself being read by a thread of the pool."""

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(call(*args, **kwargs))
        except TidegateError as error:
            done.set_exception(error)
        return done
