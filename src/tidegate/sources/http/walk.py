"""Reads a list page by page, to its true end."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.errors import BadData, Temporary, TidegateError
from tidegate.sources.http.api import NoRecords, Page
from tidegate.sources.http.listing import Listing
from tidegate.sources.http.messages import Refused
from tidegate.sources.http.paging import Paginator, Position
from tidegate.stores.batch import encode
from tidegate.stores.manifests import Gap

MAX_EMPTY_PAGES = 2_000
_MAX_LOOKALIKES = 10
_NEAR_THE_EDGE = 100
_PAST_THE_END = (400, 404, 416, 422)


class Shifted(Temporary):
    """The pages moved too far to be repaired, so the read must start again."""


class BrokenOff(Shifted):
    """A page that the API had promised is not there."""


class LostPlace(Shifted):
    """The API keeps the reader's place, and a page that it counts as sent may not have come."""


class FellShort(BadData):
    """The list ended before its total."""


class Progress(msgspec.Struct, frozen=True):
    """How far a list was read: enough to go on from there."""

    position: Position = None
    next: Position = None
    pages: int = 0
    records: int = 0
    largest_page: int = 0
    ended_short: bool = False
    promised_more: bool = False
    can_shift: bool = False
    """Its positions count records, so a change to an earlier page moves the later ones."""
    total: int | None = None
    least_total: int | None = None
    totals: dict[str, int] = {}
    """Where `pagination` names no total: the least that was seen in each place that looks like one."""
    page_counts: dict[str, int] = {}
    has_changed: bool = False
    """A total changed on the way."""
    is_keyset: bool = False
    """It pages by a key or a time. No record slides, and one that changes stays or moves to an end."""
    scrolls: bool = False
    """One cursor serves page after page, so no page can be asked for again."""
    was_broken_off: bool = False
    """A request after the first was made twice, or may have been."""
    is_early: bool = False
    """The last page was asked for before the one in front of it had come."""
    gaps: tuple[Gap, ...] = ()

    @property
    def is_done(self) -> bool:
        return self.pages > 0 and self.next is None

    @property
    def has_total(self) -> bool:
        return self.total is not None and self.records >= self.total and not self.promised_more

    @property
    def knows_total(self) -> bool:
        """A plain `count` that fits in one page may be only that page's own."""
        return self.total is not None or any(
            count >= self.records and (count > self.largest_page or not _is_plain_count(place))
            for place, count in self.totals.items()
        )

    @property
    def meets_total(self) -> bool:
        """Also one that `pagination` does not name."""
        is_met = self.knows_total and not self.has_changed and set(self.totals.values()) == {self.records}
        return self.has_total or is_met

    def with_counts_of(self, later: "Progress") -> "Progress":
        """A list that has shrunk since owes only what it holds now."""
        totals = [one for one in (self.least_total, later.least_total) if one is not None]
        return replace(
            self,
            least_total=min(totals, default=None),
            totals=_least(self.totals, later.totals),
            page_counts=_least(self.page_counts, later.page_counts),
        )

    def with_gap(self, gap: Gap) -> "Progress":
        return self if gap in self.gaps else replace(self, gaps=(*self.gaps, gap))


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
    paginator, loops = listing.endpoint.paginator, _Loops(listing)
    fetches: dict[bytes, Future[Page]] = {}
    last: Page | None = None
    while not progress.is_done:
        position = progress.next if progress.pages else paginator.first()
        for coming in _coming(paginator, progress, ahead):
            if encode(coming) not in fetches:
                fetches[encode(coming)] = pool.submit(listing.fetch, coming)
        fetch = fetches.pop(encode(position), None) or pool.submit(listing.fetch, position)
        page, progress = _NextPage(listing, progress, last).confirmed(position, fetch)
        if page is None or loops.ends_at(page, position, progress):
            break
        if last and progress.ended_short and not listing.has_key:
            _check_no_overlap(last, page)
        progress = replace(progress, is_early=last is not None and not last.precedes(page))
        progress, last = _advance(listing, progress, position, page), page
        # If a scroll of two pages loses its second, nothing has shown yet that it is one.
        has_stayed = progress.pages == 2 and not page.count and paginator.stays(position, page)
        if (progress.scrolls or (has_stayed and listing.next_in_record is None)) and progress.was_broken_off:
            raise LostPlace("The API's scroll was broken off and cannot go on, so the next try starts again.")
        yield Step(page, progress)
    if progress.least_total is not None and progress.records < progress.least_total:
        raise FellShort(
            f"The API reports {progress.least_total:,} records and sent {progress.records:,}. Check that it"
            " does not cut long lists short, and that the total counts the records of this request."
        )


def _coming(paginator: Paginator, progress: Progress, ahead: int) -> range:
    if progress.total is None or not progress.largest_page or not paginator.counts:
        return range(0)
    pages = min(ahead, -((progress.records - progress.total) // progress.largest_page))
    stride = progress.next - progress.position
    return range(progress.next, progress.next + pages * stride, stride)


@dataclass(frozen=True)
class _NextPage:
    """A refusal or a 204 is the end if the pages before it allow that, and if it comes twice."""

    listing: Listing
    progress: Progress
    last: Page | None

    def confirmed(self, position: Position, fetch: Future[Page]) -> tuple[Page | None, Progress]:
        """No page where the API refuses one past the end."""
        listing, progress = self.listing, self.progress
        answer = self._answer(fetch.result)
        is_end = not isinstance(answer, Page) or answer.response.status == 204
        if is_end and not progress.has_total and (progress.pages or listing.must_be_whole):
            answer = self._answer(partial(listing.fetch, position))
            if isinstance(answer, Page) and answer.count:
                cause = "the list seemed to end with a 404 or a 204, and went on when asked again"
                progress = progress.with_gap(listing.gap(cause, "pagination.total_path"))
            elif isinstance(answer, Page) and answer.response.status == 204 and self._is_promised(204):
                progress = progress.with_gap(missing_page(listing, 204))
        if isinstance(answer, Page):
            return answer, progress
        if isinstance(answer, Refused) and answer.status == 404 and self._is_promised(404):
            raise BrokenOff(f"The list shrank while it was read, so the next try starts again: {answer}")
        if listing.endpoint.paginator.end_status:
            listing.fetch(progress.position)  # raises if the whole list is gone, and not just at its end
        return None, progress

    def _answer(self, fetch: Callable[[], Page]) -> Page | Refused | NoRecords:
        """It raises a refusal that cannot have to do with the end of the list."""
        try:
            return fetch()
        except (Refused, NoRecords) as error:
            if self.progress.pages and self._may_end(error.status if isinstance(error, Refused) else None):
                return error
            raise

    def _may_end(self, status: int | None) -> bool:
        paginator, progress = self.listing.endpoint.paginator, self.progress
        if paginator.counts and progress.has_total and status in (None, *_PAST_THE_END):
            return True
        if status == 404 and (progress.ended_short or self._is_promised(404)):
            return True
        return status is not None and status == paginator.end_status and not progress.promised_more

    def _is_promised(self, status: int) -> bool:
        """Whether the pages so far said that the next one exists."""
        paginator, progress, last = self.listing.endpoint.paginator, self.progress, self.last
        if progress.promised_more or not progress.pages:
            return progress.promised_more
        if progress.has_total or status == paginator.end_status:
            return False
        # A cursor that is the last record's id proves nothing. But a 404 may mean that this record is gone.
        is_given = not paginator.counts and (status == 404 or self.listing.next_in_record is None)
        return is_given or progress.total is not None or bool(last and last.envelope.sign_of_more())


def missing_page(listing: Listing, status: int) -> Gap:
    cause = f"a page that the one before it had promised answered {status}"
    return listing.gap(cause, "pagination.end_status")


class _Loops:
    """Notices paging that would never end."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._positions: set[int] = set()
        self._contents: dict[int, Position] = {}
        """By a page's content, its position if that can shift."""
        self._lookalikes: Counter[int] = Counter()
        self._empty_in_a_row = 0

    def ends_at(self, page: Page, position: Position, before: Progress) -> bool:
        """Whether the page only repeats the last one past the total. Any other repeat is an error."""
        if (place := hash(encode(position))) in self._positions and not (
            before.scrolls and position == before.position
        ):
            raise BadData(f"The paging loops: {page.request} comes up a second time. Check `pagination`.")
        self._positions.add(place)
        self._empty_in_a_row = 0 if page.count else self._empty_in_a_row + 1
        if self._empty_in_a_row > MAX_EMPTY_PAGES:
            raise BadData(
                f"The paging loops: {MAX_EMPTY_PAGES:,} pages in a row were empty. Check `pagination`."
            )
        is_repeat = (
            bool(page.count)
            and not self._listing.pages_by_time(page)
            and self._repeats(page, position, before)
        )
        if is_repeat and not before.has_total:
            raise BadData(
                f"The paging loops: {page.request} repeats the records of an earlier page, so the API seems"
                " to ignore the paging parameter. Check `pagination`."
            )
        return is_repeat

    def _repeats(self, page: Page, position: Position, before: Progress) -> bool:
        # Records with a field that changes on each request never repeat to the byte, but their keys do.
        keys = hash(tuple(self._listing.identities([page.records[0], page.records[-1]])))
        self._lookalikes[keys] += 1
        if self._lookalikes[keys] > _MAX_LOOKALIKES:
            return True
        if (content := _content(page)) not in self._contents:
            self._contents[content] = position if before.can_shift or not before.pages else None
            return False
        if before.has_total or not before.can_shift:
            return True
        # A page's worth of new records pushes a page on, which has then left its old place.
        earlier, self._contents[content] = self._contents[content], position
        return _content(self._listing.fetch(earlier)) == content


def _content(page: Page) -> int:
    return hash((sum(map(len, page.records)), *map(bytes, page.records[:1] + page.records[-1:])))


def _check_no_overlap(short: Page, page: Page) -> None:
    """With no key, equal records are rows of their own, so an overlap would double rows."""
    tail = set(map(bytes, short.records[-_NEAR_THE_EDGE:]))
    if not tail.isdisjoint(map(bytes, page.records[:_NEAR_THE_EDGE])):
        raise BadData(
            f"{page.request} repeats records of the short page before it, so the API seems to filter its"
            " pages. Add a `key`, by which they load once."
        )


def _advance(listing: Listing, before: Progress, position: Position, page: Page) -> Progress:
    paginator = listing.endpoint.paginator
    total = _total(paginator, page, is_first=not before.pages)
    totals, page_counts = page.envelope.totals() if total is None else {}, page.envelope.page_counts()
    if before.pages and not page.count:  # past the end, many APIs count 0
        total = total or None
        totals, page_counts = ({at: n for at, n in one.items() if n} for one in (totals, page_counts))
    records, has_more = before.records + page.count, paginator.has_more(page)
    is_short = page.count < (before.largest_page or paginator.size or 0)
    # A total alone is not taken for the end, because some APIs cap or estimate it.
    has_run_dry = (is_short if paginator.counts else not page.count and records > 0) and records == total
    is_last = has_more is False or (has_run_dry and not has_more)
    following = None if is_last else paginator.after(position, page)
    if has_more and following is None:
        raise BadData(f"{page.request} says that more pages follow, and not where. Check `pagination`.")
    if following is not None and listing.pages_by_time(page):
        following, before = _by_time(listing, before, position, page)
    stays = following is not None and following == position and listing.next_in_record is None
    if page.count and before.pages >= paginator.max_pages:
        raise BadData(f"The list has more than {paginator.max_pages:,} pages. Raise `pagination.max_pages`.")
    is_first_cursor = not before.pages and following is not None and listing.next_in_record is None
    counts_records = paginator.counts or (is_first_cursor and paginator.can_shift(following, records))
    changes = [before.totals.get(place, n) != n != page.count for place, n in totals.items()]
    return replace(
        before,
        position=position,
        next=following,
        pages=before.pages + 1,
        records=records,
        largest_page=max(before.largest_page, page.count),
        ended_short=is_short,
        promised_more=bool(has_more),
        can_shift=before.can_shift or counts_records,
        is_keyset=before.is_keyset or listing.pages_by_key or listing.pages_by_time(page),
        scrolls=before.scrolls or stays,
        was_broken_off=before.was_broken_off or (page.was_retried and before.pages > 0),
        total=before.total if total is None else total,
        has_changed=before.has_changed or any(changes) or len({before.total, total} - {None}) > 1,
    ).with_counts_of(Progress(least_total=total, totals=totals, page_counts=page_counts))


def _by_time(listing: Listing, before: Progress, position: Position, page: Page) -> tuple[Position, Progress]:
    """The next page starts before the records that share the last one's time, which a page may cut apart.

    So none is lost, whether or not the API includes its bound.
    """
    *rest, last = listing.times(page)
    earlier = next((one for one in reversed(rest) if one != last), None)
    if earlier is not None:
        return (last if position in (earlier, last) else earlier), before
    size, is_capped = listing.endpoint.paginator.size or 0, before.pages > 2
    if page.count >= max(2, before.largest_page) and (page.count >= size or is_capped):
        cause = "a whole page of records has one time, so paging by it may pass over more of them"
        before = before.with_gap(listing.gap(cause, "pagination.size"))
    return (None if position == last else last), before


def _is_plain_count(place: str) -> bool:
    return place.lower().endswith("count") and "total" not in place.lower()


def _least(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    return one | {place: min(count, one.get(place, count)) for place, count in other.items()}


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
            lack = f"{page.request} gives no count of records at '{where}'."
            raise BadData(f"{lack} Check `pagination`.") from None
        return None
