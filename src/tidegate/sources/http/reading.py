"""Reads one partition of a source into a landing: a list, and then its child lists, level by level."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from tidegate.config.window import Window
from tidegate.errors import BadData, Notice, Parked, TidegateError
from tidegate.meter import Report
from tidegate.sources.http.api import Api, Page
from tidegate.sources.http.completeness import ListRead
from tidegate.sources.http.endpoint import Endpoint
from tidegate.sources.http.envelope import Envelope
from tidegate.sources.http.landing import Checkpoint, Landing
from tidegate.sources.http.listing import Listing, listings
from tidegate.sources.http.messages import Refused, Request, Response
from tidegate.sources.http.overlap import Overlap
from tidegate.sources.http.parents import covered_parents, digest_of, each_parent
from tidegate.sources.http.walk import Inline, Progress, Shifted
from tidegate.sources.protocol import Listener
from tidegate.stores.batch import Batch, encode
from tidegate.stores.manifests import MOST_GAPS, Gap, Plan, Raw
from tidegate.stores.pages import Label, RawFile, RawPage, pages_in, read_parts, write_pages
from tidegate.stores.secrets import echoes
from tidegate.transform.json_body import Body
from tidegate.transform.layouts import items_in, records_in, with_fields

_CHILD_IN_MEMORY = 2**20
_SAMPLE_PARENTS = 10

log = logging.getLogger(__name__)


@dataclass
class _Children:
    """One parent's pages, which wait in a file for their turn to land."""

    pages: IO[bytes] = field(default_factory=lambda: SpooledTemporaryFile(_CHILD_IN_MEMORY))  # noqa: SIM115
    files: list[RawFile] = field(default_factory=list)
    records: int = 0
    overlap: Overlap = field(default_factory=Overlap)
    gaps: list[Gap] = field(default_factory=list)
    is_gone: bool = False


class Reading:
    def __init__(
        self,
        batch: Batch,
        api: Api,
        plan: Plan,
        partition: dict[str, str],
        listener: Listener | None = None,
        *,
        is_uncut: bool = False,
        has_edges: bool = True,
    ) -> None:
        """`is_uncut` says that the plan's window may be wider than a slice. `has_edges` is for `Overlap`."""
        if (start := batch.read(Checkpoint)) and start.plan.started_at != plan.started_at:
            start = None
        if start:
            log.info("Going on after the %s records that an earlier try saved.", f"{start.records:,}")
        self._batch, self._source, self._plan, self._partition = batch, api.source, plan, partition
        self._start = start or Checkpoint(plan=plan)
        if api.source.job and not start:
            batch.write(self._start)  # an export belongs to the plan for which it was started
        self._is_uncut = is_uncut
        self._landing = Landing(batch, self._start, listener)
        self._overlap = Overlap()
        self._holds_secret = self._start.holds_secret
        self._is_sample = self._has_new_parents = False
        self._levels = listings(api, plan.definition.pipeline(), plan, batch, partition)
        self._has_edges = has_edges and self._levels[-1].cursor is not None
        self._pool = ThreadPoolExecutor(api.source.concurrency)

    @property
    def has_advanced(self) -> bool:
        return self._landing.has_advanced

    def run(self, report: Report) -> Raw:
        self._report = report
        try:
            self._read()
            end = self._landing.checkpoint
            parts = self._landing.save(with_checkpoint=False) if end.records or len(self._levels) > 1 else []
        except BaseException as error:
            with suppress(TidegateError):
                is_resumable = not isinstance(error, BadData | Shifted)
                self._landing.save(with_checkpoint=is_resumable)
                if not is_resumable:
                    self._batch.delete(Checkpoint)
            if isinstance(error, Parked):
                error.has_advanced |= self.has_advanced
            raise
        finally:
            self._landing.close()
        warning = f"Paging: {len(end.gone):,} parent records were gone when asked for their children."
        return Raw(
            plan=self._plan,
            parts=parts,
            records=end.records,
            edges=self._overlap.digests(),
            gaps=list(end.gaps),
            gone=list(end.gone),
            has_new_parents=self._has_new_parents,
            is_sample=self._is_sample,
            holds_secret=self._holds_secret,
        ).with_warnings([Notice("paging", warning)] if end.gone else [])

    def _read(self) -> None:
        try:
            self._read_windows(self._levels[0])
            for level in range(1, len(self._levels)):
                self._read_children(level)
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _read_windows(self, listing: Listing) -> None:
        start = self._landing.checkpoint
        if start.parents_done:
            return
        if (windows := start.windows) is None:
            windows = tuple(step for wide in self._slices(listing) for step in listing.windows(wide))
        while windows and not self._is_sample:
            ahead = 0 if self._plan.limit else self._source.concurrency
            read = ListRead(step := replace(listing, window=windows[0]), self._pool, ahead)
            self._read_list(read, step)
            windows = (*read.beyond, *windows[1:])
            self._mark(read.gaps, windows=windows, progress=Progress(), pages_before=self._landing.pages)

    def _slices(self, listing: Listing) -> list[Window]:
        if self._is_uncut and listing.cursor and listing.takes("since"):
            return listing.cursor.slices(listing.window, listing.started_at)
        return [listing.window]

    def _read_list(self, read: ListRead, listing: Listing) -> None:
        start, parent = (
            self._landing.checkpoint,
            encode(self._partition).decode() if self._partition else None,
        )
        if start.progress.pages:
            saved = islice(read_parts(self._batch, start.parts), start.pages_before, None)
            read.resume((_saved_page(listing.endpoint, *one) for one in saved), start.progress)
        for pages, progress in read.pages():
            for page in pages:
                for one in self._raw_files(page, listing, parent):
                    self._landing.add(one, 1)
                if not page.files:
                    records = _own_records(page, listing)
                    self._landing.add(self._raw_page(page, listing, parent), len(records))
                    if self._has_edges:
                        self._overlap.add(records, len(page.body.content), parent)
            if progress:
                self._mark([], progress=progress)
                self._report(self._landing.records or progress.records, progress.total)
                if self._has_a_sample(listing, progress.records):
                    return
        self._is_sample = bool(start.windows) and self._has_a_sample(listing, 0)

    def _has_a_sample(self, listing: Listing, seen: int) -> bool:
        if limit := self._plan.limit:
            self._is_sample |= (
                seen >= _SAMPLE_PARENTS if listing.is_parent else self._landing.records >= limit
            )
        return self._is_sample

    def _mark(self, gaps: list[Gap], **changes: Any) -> None:
        known = tuple(dict.fromkeys([*self._landing.checkpoint.gaps, *gaps]))[:MOST_GAPS]
        self._landing.mark(gaps=known, holds_secret=self._holds_secret, **changes)

    def _read_children(self, level: int) -> None:
        pending: deque[tuple[str, Future[_Children]]] = deque()
        start, plan, each = self._landing.checkpoint, self._plan, self._levels[level]
        done = {level: start.parents_done}.get(start.level, 0 if start.level < level else float("inf"))
        covered = (
            covered_parents(self._batch, plan, each.endpoint, self._partition)
            if each.takes("since")
            else None
        )
        parents = each_parent(self._batch, self._landing.save(), each.endpoint, self._partition)
        for number, (record, values) in enumerate(parents):
            if plan.limit and number == _SAMPLE_PARENTS:
                self._is_sample = True
                break
            digest = digest_of(values)
            is_new = covered is not None and digest not in covered
            self._has_new_parents |= is_new
            if number >= done:
                listing = replace(each, parent=values)
                windows = _with_past(listing) if is_new and not plan.complete else self._slices(listing)
                pending.append((digest, self._pool.submit(self._children, listing, windows, record)))
            while len(pending) > 2 * self._source.concurrency:
                self._land_children(level, *pending.popleft())
        while pending:
            self._land_children(level, *pending.popleft())

    def _children(self, listing: Listing, windows: list[Window], record: str) -> _Children:
        """A parent is gone only if it is still so when asked again."""
        assert listing.endpoint.parent
        for is_second in (False, True):
            children, has_answered = _Children(), False
            try:
                for step, page in _child_pages(listing, windows, children.gaps):
                    has_answered = True
                    children.files += self._raw_files(page, step, record)
                    if page.count:
                        write_pages(children.pages, [self._raw_page(page, step, record)])
                        children.records += len(records := _own_records(page, step))
                        if self._has_edges:
                            children.overlap.add(records, len(page.body.content), record)
            except Refused as error:
                # One whose first page still answers is there, whatever a later page says.
                is_gone = error.status in (404, 410) and not (is_second and has_answered)
                if is_gone and listing.endpoint.parent.allow_gone:
                    continue
                raise
            if is_second:
                cause = "a parent was gone, and was back when asked again"
                children.gaps.append(listing.gap(cause, "parent.allow_gone"))
            return children
        return _Children(is_gone=True)

    def _land_children(self, level: int, digest: str, fetch: Future[_Children]) -> None:
        children, before = fetch.result(), self._landing.checkpoint
        with children.pages as file:
            file.seek(0)
            for page in pages_in(file):
                self._landing.add(page, children.records)
                children.records = 0
        for one in children.files:
            self._landing.add(one, 1)
        self._overlap.extend(children.overlap)
        gone = (*before.gone, digest) if children.is_gone else before.gone
        done = before.parents_done if before.level == level else 0
        self._mark(children.gaps, level=level, parents_done=done + 1, gone=gone)
        self._report(self._landing.records, None)

    def _raw_page(self, page: Page, listing: Listing, parent: str | None) -> RawPage:
        content = page.body.content
        if found := echoes(content) and echoes(content := page.body.masked(listing.endpoint.layout)):
            self._holds_secret = True
        facts = self._facts(listing, parent)
        return Label(page.response.read_at, len(content), page.body.lines, echoes=found, **facts), content

    def _raw_files(self, page: Page, listing: Listing, parent: str | None) -> list[RawFile]:
        """Each counts as one record, until the transform has read it."""
        if not page.files:
            return []
        from tidegate.sources.http.answer_files import raw_file

        files = [raw_file(*one, self._facts(listing, parent)) for one in page.files]
        if any(label.echoed for label, _ in files):
            self._holds_secret = True
        return files

    def _facts(self, listing: Listing, parent: str | None) -> dict[str, Any]:
        if (settings := self._source.incremental) and settings.step and listing.takes("since"):
            parent = bytes(with_fields((parent or "{}").encode(), listing.bounds)).decode()
        return {
            "is_parent": listing.is_parent,
            "parent": parent,
            "level": len(listing.endpoint.levels) - 1 if listing.is_parent else 0,
            "is_change": self._levels[-1].endpoint is self._source.changes,
        }


def _own_records(page: Page, listing: Listing) -> list[Any]:
    """Those that become rows."""
    return [] if listing.is_parent else page.records if page.nested is None else page.nested


def _child_pages(listing: Listing, windows: list[Window], gaps: list[Gap]) -> Iterator[tuple[Listing, Page]]:
    """One parent's pages that have records. Their gaps are added to `gaps`."""
    windows = [step for wide in windows for step in listing.windows(wide)]
    while windows:
        read = ListRead(step := replace(listing, window=windows[0]), Inline(), 0)
        yield from ((step, page) for pages, _ in read.pages() for page in pages if page.count or page.files)
        gaps += read.gaps
        windows = [*read.beyond, *windows[1:]]


def _with_past(listing: Listing) -> list[Window]:
    """For a parent that the watermark does not cover."""
    cursor = listing.cursor
    assert cursor
    return cursor.slices(Window(cursor.text(cursor.start), listing.window.until), listing.started_at)


def _saved_page(endpoint: Endpoint, label: Label, content: bytes) -> Page:
    body, response = Body(content, lines=label.lines), Response(200, {}, content, label.read_at)
    records = (
        content and (items_in if endpoint.layout.is_nested else records_in)(body, endpoint.layout)
    ) or []
    return Page(Request("GET", ""), response, body, records, Envelope(endpoint, body, {}), str)
