"""Reads a list page by page, to its true end."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from tidegate.errors import BadData, Temporary, TidegateError
from tidegate.extract.api import NoRecords, Page
from tidegate.extract.client import Refused
from tidegate.extract.listing import Listing
from tidegate.extract.loops import Loops
from tidegate.spec.paging import Paginator, Position
from tidegate.stores.batch import encode

_NEAR_THE_EDGE = 100
_PAST_THE_END = (400, 404, 416, 422)


class Shifted(Temporary):
    """The pages moved too far to be mended, so the read must start again."""


class Progress(msgspec.Struct, frozen=True):
    """How far a list was read: enough to go on from there."""

    position: Position = None
    next: Position = None
    pages: int = 0
    records: int = 0
    largest_page: int = 0
    ended_short: bool = False
    promised_more: bool = False
    repeats: int = 0
    """Records that came on two pages in a row, as they do under an order that is not stable."""
    total: int | None = None
    least_total: int | None = None

    @property
    def is_done(self) -> bool:
        return self.pages > 0 and self.next is None

    @property
    def has_total(self) -> bool:
        return self.total is not None and self.records >= self.total and not self.promised_more

    @property
    def may_have_gaps(self) -> bool:
        return self.least_total is not None and self.records - self.repeats < self.least_total


@dataclass(frozen=True)
class Step:
    page: Page
    progress: Progress


class Inline(Executor):
    """Makes each call at once, for a list that is itself being read by a thread of the pool."""

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(call(*args, **kwargs))
        except TidegateError as error:
            done.set_exception(error)
        return done


def walk(listing: Listing, progress: Progress, pool: Executor, ahead: int) -> Iterator[Step]:
    """The pages that follow `progress`. Where a total shows them coming, some are fetched ahead."""
    paginator, loops = listing.endpoint.paginator, Loops(listing)
    fetches: dict[bytes, Future[Page]] = {}
    tail: list[Raw] = []
    while not progress.is_done:
        position = progress.next if progress.pages else paginator.first()
        for coming in _coming(paginator, progress, ahead):
            if encode(coming) not in fetches:
                fetches[encode(coming)] = pool.submit(listing.fetch, coming)
        fetch = fetches.pop(encode(position), None) or pool.submit(listing.fetch, position)
        page = _next_page(fetch, paginator, progress)
        if page is None and paginator.end_status:
            listing.fetch(progress.position)  # raises if the whole list is gone, and not just at its end
        if page is None or loops.ends_at(page, position, is_past_total=progress.has_total):
            break
        progress = _advance(paginator, progress, position, page, _repeats(listing, progress, tail, page))
        tail = page.records[-_NEAR_THE_EDGE:]
        yield Step(page, progress)
    if progress.least_total is not None and progress.records < progress.least_total:
        raise BadData(
            f"The API reports {progress.least_total:,} records and sent {progress.records:,}. Check that it"
            " does not cut long lists short, and that the total counts the records of this request."
        )


def _coming(paginator: Paginator, progress: Progress, ahead: int) -> range:
    if progress.total is None or not progress.largest_page or not paginator.counts:
        return range(0)
    pages = min(ahead, -((progress.records - progress.total) // progress.largest_page))
    stride = progress.next - progress.position
    return range(progress.next, progress.next + pages * stride, stride)


def _next_page(fetch: Future[Page], paginator: Paginator, progress: Progress) -> Page | None:
    """None where the API refuses a page that, by what came before it, lies past the end."""
    is_guess = paginator.counts and progress.pages > 0
    try:
        return fetch.result()
    except (Refused, NoRecords) as error:
        status = error.status if isinstance(error, Refused) else None
        if is_guess and progress.has_total and status in (None, *_PAST_THE_END):
            return None
        is_end = status and (status == paginator.end_status or (status == 404 and progress.ended_short))
        if is_guess and is_end and not progress.promised_more:
            return None
        was_promised = progress.promised_more or progress.total is not None or not paginator.counts
        if status == 404 and was_promised and progress.pages and paginator.can_shift(progress.next):
            raise Shifted(
                f"The list shrank while it was read, so the next try starts again: {error}"
            ) from None
        raise


def _repeats(listing: Listing, before: Progress, tail: list[Raw], page: Page) -> int:
    repeats = len(set(map(bytes, tail)).intersection(map(bytes, page.records[:_NEAR_THE_EDGE])))
    if listing.has_key:
        return repeats
    if repeats and before.ended_short:
        raise BadData(
            f"{page.request} repeats records of the short page before it, so the API seems to filter its"
            " pages. Add a `key`, by which they load once."
        )
    return 0  # with no key, equal records are rows of their own


def _advance(
    paginator: Paginator, before: Progress, position: Position, page: Page, repeats: int
) -> Progress:
    total = _total(paginator, page, is_first=not before.pages)
    totals = [known for known in (total, before.least_total) if known is not None]
    records, has_more = before.records + page.count, paginator.has_more(page)
    is_short = page.count < (before.largest_page or paginator.size or 0)
    # A total alone is not taken for the end, because some APIs cap or estimate it.
    has_run_dry = (is_short if paginator.counts else not page.count and records > 0) and records == total
    is_last = has_more is False or (has_run_dry and not has_more)
    following = None if is_last else paginator.after(position, page)
    if has_more and following is None:
        raise BadData(f"{page.request} says that more pages follow, and not where. Check `pagination`.")
    if page.count and before.pages >= paginator.max_pages:
        raise BadData(f"The list has more than {paginator.max_pages:,} pages. Raise `pagination.max_pages`.")
    return Progress(
        position=position,
        next=following,
        pages=before.pages + 1,
        records=records,
        largest_page=max(before.largest_page, page.count),
        ended_short=is_short,
        promised_more=bool(has_more),
        repeats=before.repeats + repeats,
        total=before.total if total is None else total,
        least_total=min(totals, default=None),
    )


def _total(paginator: Paginator, page: Page, *, is_first: bool) -> int | None:
    said: Any
    if paginator.total_path is not None:
        said, where = page.value(paginator.total_path), str(paginator.total_path)
    elif paginator.total_header:
        said, where = page.header(paginator.total_header), paginator.total_header
    else:
        return None
    try:
        return int(msgspec.json.decode(encode(said), type=int, strict=False))
    except msgspec.ValidationError:
        if is_first and page.count:
            raise BadData(
                f"{page.request} gives no count of records at '{where}'. Check `pagination`."
            ) from None
        return None
