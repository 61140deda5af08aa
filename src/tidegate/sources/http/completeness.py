"""Reads one list, and then either has the evidence that it is whole or says why it may not be.

The paging's own end is only the start of that. A list is whole if, besides:

1. its last page shows no sign of more, and a flag that says end is borne out;
2. no record moved behind the reader (`recheck`);
3. distinct records meet the counts that the API gives;
4. no record lies beyond a cap (`Cap`), or left the window while it was read.
"""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from datetime import UTC, datetime
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from tidegate.config.window import Bound, Cursor, Window
from tidegate.errors import BadConfig, BadData, Parked, Temporary, TidegateError
from tidegate.sources.http.api import Page
from tidegate.sources.http.listing import Listing
from tidegate.sources.http.messages import Refused
from tidegate.sources.http.paging import Position
from tidegate.sources.http.recheck import Reread, rechecked
from tidegate.sources.http.seen import Seen
from tidegate.sources.http.walk import (
    MAX_EMPTY_PAGES,
    BrokenOff,
    FellShort,
    LostPlace,
    Progress,
    Step,
    missing_page,
)
from tidegate.stores.manifests import Gap

_MOST_RESTARTS = 3

Found = tuple[list[Page], Progress | None]
"""Pages to keep and, where a retry could go on after them, how far the list was read."""


class ListRead:
    def __init__(self, listing: Listing, pool: Executor, ahead: int) -> None:
        self.gaps: list[Gap] = []
        self.beyond: list[Window] = []
        """The windows that are still to be read, for records that this one may have left out."""
        self._listing, self._pool, self._ahead = listing, pool, ahead
        self._paginator = listing.endpoint.paginator
        self._seen, self._cap = Seen(listing), Cap(listing)
        self._last: Step | None = None
        self._shortfall: FellShort | None = None
        self._always_names_a_next: bool | None = None
        self._has_grown = self._is_resumed = False
        self._walked = self._restarts = 0

    def resume(self, pages: Iterable[Page], progress: Progress) -> None:
        """Take up the pages that an earlier try saved."""
        self._is_resumed, progress = True, replace(progress, was_broken_off=True)
        for page in pages:
            self._note([page], Step(page, progress))

    def pages(self) -> Iterator[Found]:
        progress = self._last.progress if self._last else Progress()
        for _ in range(MAX_EMPTY_PAGES):
            yield from self._walk(progress)
            assert self._last
            last = self._last
            if self._paginator.has_more(last.page) is False:
                position = yield from self._past_the_flag(last)
            else:
                position = self._past_an_empty_page(last)
            if position is None:
                break
            progress = replace(last.progress, next=position)
        self.gaps += last.progress.gaps
        if self._listing.endpoint.one_record:
            return
        if sign := self._sign_of_more(last):
            self.gaps.append(self._by_sign(f"the paging ended, though {sign}"))
        again = Reread(self._listing, self._seen, last.progress, self._pool, self._ahead)
        try:
            for page in again.pages(is_short=bool(self._shortfall or self._unmet_count(last.progress))):
                yield [page], None
        except Parked:
            # A second pass has no checkpoint. One that a whole quota did not cover would never end.
            if not (self._is_resumed and self._walked <= 2 and self._listing.has_key):
                raise
            gap = self._listing.gap("the API's quota does not cover a second pass", "pagination.recheck")
            self.gaps.append(
                replace(gap, holds_watermark=last.progress.has_changed or self._seen.has_repeats())
            )
        self.gaps += again.gaps
        self._check_counts(again.counts)
        self._look_beyond(last.progress)

    def _walk(self, progress: Progress) -> Iterator[Found]:
        self._shortfall = None
        try:
            for pages, step in rechecked(self._listing, progress, self._last, self._pool, self._ahead):
                self._note(pages, step)
                self._walked += 1
                # A saved page has lost its headers, so a retry always reads the last one for itself.
                yield pages, None if step.progress.is_done else step.progress
        except FellShort as error:
            self._shortfall = error
        except LostPlace:
            if not self._listing.has_key or self._restarts == _MOST_RESTARTS:
                raise
            self._last, self._restarts = None, self._restarts + 1
            yield from self._walk(Progress())
        except BrokenOff:
            if not self._listing.has_key:
                raise
            self.gaps.append(missing_page(self._listing, 404))

    def _note(self, pages: list[Page], step: Step) -> None:
        for page in pages:
            self._seen.add(page, is_again=page is not step.page)
            if page is step.page:
                self._cap.add(page.records)
        self._last = step

    def _sign_of_more(self, last: Step) -> str | None:
        """On the page that ended the paging, unless a key of `pagination` overrules it."""
        page, progress = last.page, last.progress
        is_last_by_number = self._paginator.counts and page.count
        is_overruled = is_last_by_number or progress.has_total or self._paginator.has_more(page) is False
        if is_overruled or self._always_names_a_next or not progress.is_done:
            return None
        return page.envelope.sign_of_more()

    def _past_an_empty_page(self, last: Step) -> Position:
        """Access rules can empty a numbered page in the middle of a list, which then still names a next."""
        if not (self._paginator.counts and self._sign_of_more(last)):
            return None
        position, stride = last.progress.position, self._paginator.stride(last.progress.largest_page)
        if self._always_names_a_next is None:
            try:
                far = self._listing.fetch(position + MAX_EMPTY_PAGES * stride)
                self._always_names_a_next = not far.count and bool(far.envelope.sign_of_more())
            except TidegateError as error:
                if isinstance(error, Parked):
                    raise
                if not (isinstance(error, Refused) and error.status == 404):
                    return None
                self._always_names_a_next = False
        return None if self._always_names_a_next else position + stride

    def _past_the_flag(self, last: Step) -> Generator[Found, None, Position]:
        """Where a flag says end beside a way on, that way must bring no record which was there already."""
        paginator, listing, here = self._paginator, self._listing, last.progress.position
        if paginator.recheck is False or last.progress.has_total:
            return None
        flag = f"'{getattr(paginator, paginator.flag_key)}' says that the list ends"
        try:
            if (position := paginator.after(here, last.page)) in (None, here):
                return None
            page = listing.fetch(position)
        except (BadConfig, BadData):
            return None  # there is nothing past the end
        except Parked:
            raise
        except Temporary as error:
            cause = f"{flag}, and the request that would confirm it failed ({str(error).rstrip('.')})"
            self.gaps.append(listing.gap(cause, "pagination.recheck"))
            return None
        if not page.count or all(seen := (has := self._seen.so_far())(page)):
            return None
        again = listing.fetch(here, last.page)
        if paginator.has_more(again) or not all(has(again)):
            # The list has grown. One that does so at each request would never end, so it is followed once.
            had_grown, self._has_grown = self._has_grown, True
            return None if had_grown else position
        self.gaps.append(listing.gap(f"{flag}, and more records follow", f"pagination.{paginator.flag_key}"))
        if listing.has_key or not any(seen):
            yield [page], None
        return None

    def _check_counts(self, progress: Progress) -> None:
        if self._shortfall and max(progress.records, self._seen.count()) < (progress.least_total or 0):
            raise self._shortfall
        if gap := self._unmet_count(progress):
            self.gaps.append(gap)

    def _unmet_count(self, progress: Progress) -> Gap | None:
        totals = progress.totals if progress.least_total is None else {"total": progress.least_total}
        # A total that several pages add up to outranks a count of pages, which is only worked out from it.
        adds_up = progress.records > progress.largest_page and progress.records in totals.values()
        for place, pages in progress.page_counts.items():
            if pages > progress.pages and not adds_up:
                return self._by_sign(f"'{place}' counts {pages:,} pages, and {progress.pages:,} were read")
        if not totals or (total := max(totals.values())) <= (found := self._seen.count()):
            return None
        if total > progress.records:
            place = max(totals, key=totals.__getitem__)
            return self._by_sign(f"'{place}' counts {total:,} records, and {found:,} came")
        if self._seen.twice_on_a_page and not self._listing.is_keyed_table:
            return None  # equal records are at home in this list
        cause = (
            "records came on two pages, and without them the API's total is not reached, so others were"
            " passed over, as happens without a stable order such as by id"
        )
        return self._listing.gap(cause, "params")

    def _look_beyond(self, progress: Progress) -> None:
        beyond = [] if progress.knows_total else self._cap.beyond(progress.records)
        if isinstance(beyond, Gap):
            self.gaps.append(beyond)
        else:
            self.beyond = [*beyond, *self._since_the_start()]

    def _since_the_start(self) -> list[Window]:
        """A row that changes leaves a window that ends at the read's start, and would pass for deleted."""
        listing, cursor = self._listing, self._listing.cursor
        if not (cursor and listing.removes and listing.has_key and listing.window.until):
            return []
        start, now = (cursor.at(one, is_end=True) for one in (listing.started_at, datetime.now(UTC)))
        if listing.window.until != cursor.text(start) or now == start:
            return []
        return [Window(cursor.text(cursor.just_before(start)), cursor.text(now))]

    def _by_sign(self, cause: str) -> Gap:
        advice = f"if it means something else, put it under `{self._listing.key_in_file('ignore')}`"
        return self._listing.gap(f"{cause} ({advice})", "pagination")


class Cap:
    """Many APIs cut a window off at 1,000 or 10,000 records, and do not say so. This asks for the rest."""

    def __init__(self, listing: Listing) -> None:
        self._listing, settings = listing, listing.api.source.incremental
        may_be_capped = listing.cursor_path is not None or (listing.is_parent and listing.takes("since"))
        self.sizes = settings.caps if settings and may_be_capped else ()
        self._cursors: list[Any] = []

    def add(self, records: list[Raw]) -> None:
        if self._listing.cursor_path is not None and len(self._cursors) < max(self.sizes, default=0):
            self._cursors += self._listing.fields(records)[-1]

    def beyond(self, records: int) -> list[Window] | Gap:
        """The windows in which a list of this many records may have more, if they can be asked for."""
        listing, cursor = self._listing, self._listing.cursor
        if not cursor or records not in self.sizes:
            return []
        cause = f"the list ended at exactly {records:,} records, which may be a cap of the API"
        if not listing.has_key:
            return Gap(f"{cause}, and it takes a key to join the rest to them", "source.incremental.cap")
        if not (cursors := [one for one in map(listing.bound, self._cursors) if one is not None]):
            return Gap(cause, "source.incremental.cap")
        least, greatest = min(cursors), max(cursors)
        ends = (cursors[0], cursors[-1]) if least < greatest else None
        is_rising, is_falling = ends == (least, greatest), ends == (greatest, least)
        if not (is_rising or is_falling):  # the rest may lie anywhere, so the window is halved
            least = greatest = sorted(cursors)[len(cursors) // 2]
        older = self._up_to(cursor, cursor.just_after(least))
        newer = self._from(cursor, cursor.just_before(greatest))
        if (not older and not is_rising) or (not newer and not is_falling):
            return Gap(f"{cause}, and the rest cannot be asked for", "source.incremental.cap")
        # The newer part comes last, since a row that changes meanwhile moves into it.
        return [window for window in (older, newer) if window]

    def _up_to(self, cursor: Cursor, end: Bound) -> Window | None:
        window = self._listing.window
        since, until = cursor.bounds(window)
        is_narrower = (until is None or end < until) and (since is None or since < end)
        return (
            Window(window.since, cursor.text(end)) if self._listing.takes("until") and is_narrower else None
        )

    def _from(self, cursor: Cursor, start: Bound) -> Window | None:
        window = self._listing.window
        since, _ = cursor.bounds(window)
        is_narrower = since is None or since < start
        return (
            Window(cursor.text(start), window.until) if self._listing.takes("since") and is_narrower else None
        )
