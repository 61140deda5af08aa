"""Catches rows that slide from one page to another while a list is read.

When a row on page 1 is deleted before page 2 is read, the first row of page 2 moves up to page 1 and is
never seen. Nothing in the answers shows that. So each page is read again after the one that follows it: if
it is unchanged, nothing crossed its edge, and otherwise it now holds what did.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future

from tidegate.errors import TidegateError
from tidegate.extract.api import Page
from tidegate.extract.listing import Listing
from tidegate.extract.walk import Progress, Shifted, Step, walk


def rechecked(
    listing: Listing, progress: Progress, previous: Step | None, pool: Executor, ahead: int
) -> Iterator[tuple[list[Page], Step]]:
    """Each step of a walk, with the pages to keep: any that hold rows which slid, and then its own."""
    steps = _until_failure(walk(listing, progress, pool, ahead))
    pending: deque[tuple[Future[list[Page]] | None, Step]] = deque()
    was_due = False

    def settled(leave: int) -> Iterator[tuple[list[Page], Step]]:
        while len(pending) > leave:
            check, step = pending.popleft()
            yield [*(check.result() if check else []), step.page], step

    for step in steps:
        if isinstance(step, TidegateError):
            yield from settled(0)  # what was read before it is still worth saving
            raise step
        is_due = previous is not None and _is_due(listing, previous, step)
        # Pages that are fetched ahead come in any order, so both sides of a suspect edge are read again.
        check = pool.submit(_slid, listing, previous, step.page) if previous and (is_due or was_due) else None
        pending.append((check, step))
        previous, was_due = step, is_due
        yield from settled(ahead if is_due and step.progress.total else 0)
    yield from settled(0)
    if previous and was_due and previous.page.count:
        yield _slid(listing, previous, None), previous


def _until_failure(steps: Iterator[Step]) -> Iterator[Step | TidegateError]:
    try:
        yield from steps
    except TidegateError as error:
        yield error


def _is_due(listing: Listing, previous: Step, step: Step) -> bool:
    paginator = listing.endpoint.paginator
    if paginator.recheck is not None:
        return paginator.recheck
    suspect = listing.must_be_whole or previous.progress.total != step.progress.total
    return suspect and paginator.can_shift(step.progress.position)


def _slid(listing: Listing, step: Step, following: Page | None) -> list[Page]:
    first, second = step.page, listing.fetch(step.progress.position, step.page)
    if first is second or first.records == second.records:
        return []
    before, after = listing.identities(first.records), listing.identities(second.records)
    if listing.has_key and (not before or not set(before).isdisjoint(after)):
        known = {*before, *listing.identities(following.records if following else [])}
        return [] if known.issuperset(after) else [second]
    if after[len(before) - 1 : len(before)] == before[-1:]:
        return []  # the page still ends with the same record
    raise Shifted(
        f"The list changed too much while it was read, at {second.request}. The next try reads it again."
        + ("" if listing.has_key else " With a `key`, small changes are mended as they happen.")
    )
