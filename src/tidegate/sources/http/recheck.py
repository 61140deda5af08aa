"""Catches rows that slide from one page to another while a list is read.

When a row on page 1 is deleted before page 2 is read, the first row of page 2 moves up to page 1 and is
never seen. Nothing in the answers shows that. So each page is read again after the one that follows it: if
it is unchanged, nothing crossed its edge, and otherwise it now holds what did.

No page can be spared this. A row that comes and goes while one page is read shows on no other page, and in
no total that is cached or capped.
"""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace

from tidegate.errors import TidegateError
from tidegate.sources.http.api import Page
from tidegate.sources.http.listing import Listing
from tidegate.sources.http.messages import Refused
from tidegate.sources.http.seen import Seen
from tidegate.sources.http.walk import BrokenOff, FellShort, Progress, Shifted, Step, walk
from tidegate.stores.manifests import Gap

Slid = tuple[list[Page], bool]
"""The page again if it holds rows that slid, and whether those are all that did."""
_MOST_PASSES = 3


def rechecked(
    listing: Listing, progress: Progress, previous: Step | None, pool: Executor, ahead: int
) -> Iterator[tuple[list[Page], Step]]:
    """Each step of a walk, with the pages to keep: any that hold rows which slid, and then its own."""
    steps = _until_failure(walk(listing, progress, pool, ahead))
    pending: deque[tuple[Future[Slid] | None, Step]] = deque()
    was_due, failure = False, None
    gaps: list[Gap] = []

    def kept(slid: Slid, step: Step) -> tuple[list[Page], Step]:
        pages, is_repaired = slid
        if not is_repaired:
            cause = "the list shifted by more than a page while it was read"
            gaps[:] = [listing.gap(cause, "pagination.size")]
        return pages, Step(step.page, step.progress.with_gap(*gaps)) if gaps else step

    def settled(leave: int) -> Iterator[tuple[list[Page], Step]]:
        while len(pending) > leave:
            check, step = pending.popleft()
            pages, step = kept(check.result() if check else ([], True), step)
            yield [*pages, step.page], step

    for step in steps:
        if isinstance(step, TidegateError):
            failure = step
            break
        is_due = previous is not None and _is_due(listing, previous, step)
        # Pages that are fetched ahead come in any order, so both sides of a suspect edge are read again.
        check = pool.submit(_slid, listing, previous, step.page) if previous and (is_due or was_due) else None
        pending.append((check, step))
        previous, was_due = step, is_due
        yield from settled(ahead if is_due and step.progress.total else 0)
    yield from settled(0)  # what was read before a failure is still worth saving
    if failure and not isinstance(failure, BrokenOff | FellShort):
        raise failure
    # A list that ends with a refusal has no page after its last, into which a row may have slid.
    is_unchecked = previous and not previous.progress.is_done and _is_due(listing, previous, previous)
    if previous and (previous.page.count or previous.progress.is_early) and (was_due or is_unchecked):
        yield kept(_slid(listing, previous, None), previous)
    if failure:
        raise failure


def _until_failure(steps: Iterator[Step]) -> Iterator[Step | TidegateError]:
    try:
        yield from steps
    except TidegateError as error:
        yield error


def _is_due(listing: Listing, previous: Step, step: Step) -> bool:
    paginator = listing.endpoint.paginator
    if step.progress.scrolls:
        return False
    if paginator.recheck is not None:
        return paginator.recheck
    has_changed = previous.progress.total != step.progress.total
    return step.progress.can_shift and (listing.must_be_whole or has_changed)


def _slid(listing: Listing, step: Step, following: Page | None) -> Slid:
    first, is_early = step.page, step.progress.is_early
    try:
        second = listing.fetch(step.progress.position, first)
    except Refused as error:
        if error.status != 404:
            raise
        second = replace(first, records=[])
    if first is second or first.records == second.records:
        return [], True
    before, after = listing.identities(first.records), listing.identities(second.records)
    if listing.has_key:
        known = {*before, *listing.identities(following.records if following else [])}
        # No row lay beyond the last page. Only from the page in front, if read later, can one slide past it.
        is_last = not before or step.progress.meets_total
        may_overflow = is_early and second.count >= step.progress.largest_page
        is_joined = (is_last and not may_overflow) or not set(before).isdisjoint(after)
        if is_joined or listing.bears_gaps:
            return [] if known.issuperset(after) else [second], is_joined
    elif after[len(before) - 1 : len(before)] == before[-1:] and (not is_early or after[:1] == before[:1]):
        return [], True  # the same records stand at the edges that it answers for
    raise shifted(second)


def shifted(page: Page) -> Shifted:
    return Shifted(
        f"The list changed while it was read, at {page.request}. The next try reads it again."
        " With a `key`, changes are repaired as they happen."
        " `pagination.recheck: false` stops looking for them."
    )


class Reread:
    """Reads a list again from its start, for records that moved behind the reader."""

    def __init__(self, listing: Listing, seen: Seen, first: Progress, pool: Executor, ahead: int) -> None:
        self.counts = first
        """The first pass, with the counts that the API gave latest."""
        self.gaps: list[Gap] = []
        self._listing, self._seen, self._first, self._pool, self._ahead = listing, seen, first, pool, ahead

    def pages(self, *, is_short: bool) -> Iterator[Page]:
        """Those with unseen records. `is_short` says that the first pass did not meet the API's counts."""
        listing, first = self._listing, self._first
        recheck = listing.endpoint.paginator.recheck
        if first.pages < 2 or recheck is False or first.scrolls or not (listing.must_be_whole or is_short):
            return
        has_moved = first.has_changed or self._seen.has_repeats()
        if not (is_short or has_moved or listing.removes or listing.api.source.takes_since):
            return  # rows are only appended, and none came twice
        if first.can_shift or recheck:  # each page was rechecked, and a record that moves leaves a repeat
            to_the_end = is_short or (listing.removes and has_moved)
            if first.pages == 2 and not to_the_end:
                return  # the recheck has just read the first page again
        else:
            to_the_end = is_short or (not first.is_keyset and (listing.removes or has_moved))
        for left in reversed(range(_MOST_PASSES)):
            # A record that has just changed comes with the next window, but a removal does not wait for it.
            excuses_recent = listing.has_key and not (listing.removes and left)
            if not (yield from self._pass(to_the_end=to_the_end, excuses_recent=excuses_recent)):
                return
        cause = f"records kept moving behind the reader in {_MOST_PASSES + 1} passes over the list"
        self.gaps.append(listing.gap(cause, "pagination.recheck"))

    def _pass(self, *, to_the_end: bool, excuses_recent: bool) -> Generator[Page, None, bool]:
        """Whether it met a hole: an unseen record before a seen one, past the first page."""
        listing, has = self._listing, self._seen.so_far()
        has_unseen = has_hole = False
        with suppress(FellShort, BrokenOff):
            for step in walk(listing, Progress(), self._pool, self._ahead if to_the_end else 0):
                records, seen = step.page.records, has(step.page)
                self.counts = self.counts.with_counts_of(step.progress)
                if not (listing.has_key and step.progress.pages == 1):
                    excused = listing.are_recent(records) if excuses_recent and not all(seen) else seen
                    for is_seen, is_excused in zip(seen, excused, strict=True):
                        has_hole |= is_seen and has_unseen
                        has_unseen |= not (is_seen or is_excused)
                if has_hole and not listing.has_key:
                    raise shifted(step.page)
                if listing.has_key and not all(seen):
                    self._seen.add(step.page, is_again=True)
                    yield step.page
                if not to_the_end and seen[-1:] == [True]:
                    break
        return has_hole
