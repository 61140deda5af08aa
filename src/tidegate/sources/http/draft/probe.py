"""Puts guesses to an API, through the extractor's own client and walk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tidegate.config.paths import JsonPath
from tidegate.errors import Temporary, TidegateError
from tidegate.sources.draft.columns import find_columns, find_key
from tidegate.sources.http.api import Api, NoRecords, Page
from tidegate.sources.http.listing import Listing
from tidegate.sources.http.messages import Refused
from tidegate.sources.http.model import HttpSource
from tidegate.sources.http.walk import Inline, Progress, walk
from tidegate.transform.json_body import decode

SAMPLE_RECORDS, SAMPLE_PAGES = 2_000, 20

Params = dict[str, Any]


class Probe:
    def __init__(self, api: Api, source: dict[str, Any], page_param: str | None = None) -> None:
        self.source = source
        self.named = [page_param] if page_param else []
        """The paging parameter, where the user has named it."""
        self._listing = Listing(api, HttpSource.model_validate(source))
        self.first = self._listing.fetch(None)
        """The answer to the request as it was typed. Each guess is held against it."""
        records = list(map(decode, self.first.records))
        key = find_key(find_columns(records), []) if records else None
        self.key = key.path if key else None
        self._listing = replace(self._listing, identity=[key.path] if key else self._steady_fields(records))
        self.known = self.ids([self.first])
        self.seen = set(self.known)
        """Every record that any guess brought."""
        self.is_at_end = False
        """Whether the last read reached the end of the list."""
        self.failure: TidegateError | None = None
        """Why the last guess that failed did."""
        self.outage: Temporary | None = None
        """A failure that left a guess untried."""

    @property
    def query(self) -> dict[str, str]:
        """The parameters that were typed."""
        return dict(parse_qsl(urlsplit(self.first.request.url).query))

    def ids(self, pages: list[Page]) -> list[bytes]:
        return [one for page in pages for one in self._listing.identities(page.records)]

    def ask(self, params: Params) -> Page | None:
        """None where the API refuses."""
        pages = self.read(None, params, 1)
        return pages[0] if pages else None

    def venture(self, params: Params) -> Page | None:
        """For a request that may well upset the API, so that a failure is no outage."""
        outage = self.outage
        page = self.ask(params)
        self.outage = outage
        return page

    @property
    def met_404(self) -> bool:
        return isinstance(self.failure, Refused) and self.failure.status == 404

    def read(self, paging: Params | None, params: Params, most: int = SAMPLE_PAGES) -> list[Page]:
        """The first pages, or none where the API refuses or the paging goes wrong."""
        self.is_at_end, self.failure, pages = False, None, []
        try:
            endpoint = HttpSource.model_validate(self.source | {"params": params, "pagination": paging})
            for step in walk(replace(self._listing, endpoint=endpoint), Progress(), Inline(), 0):
                pages.append(step.page)
                self.seen.update(self.ids([step.page]))
                is_enough = len(pages) >= most or (len(pages) > 2 and step.progress.records >= SAMPLE_RECORDS)
                if is_enough and not step.progress.is_done:
                    return pages
        except TidegateError as error:
            if isinstance(error, NoRecords) and self._ends_with_no_list(paging, pages):
                self.source["records_optional"] = True
                return self.read(paging, params, most)
            self.failure = error
            if isinstance(error, Temporary):
                self._listing.fetch(None)  # raises if the API is down, and not just upset by the guess
                self.outage = error
            return []
        self.is_at_end = True
        return pages

    def _ends_with_no_list(self, paging: Params | None, pages: list[Page]) -> bool:
        """Whether an answer with no list came after counted pages that all brought something new."""
        ids = self.ids(pages)
        is_counted = paging is not None and paging["type"] in ("page", "offset")
        is_sound = len(set(ids)) == len(ids) > len(self.known) and set(ids).issuperset(self.known)
        return is_counted and is_sound and "records_optional" not in self.source

    def heeded(self, names: Iterable[str], value: Any, base: Params | None = None) -> Iterator[str]:
        """The parameters that change the answer. Most APIs ignore unknown ones, so all go at once first."""
        base, names = base or {}, list(dict.fromkeys(names))
        before = self.ids([page] if (page := self.ask(base) if base else self.first) else [])
        together = self.venture(base | dict.fromkeys(names, value))
        for name in () if together and self.ids([together]) == before else names:
            page = self.ask(base | {name: value})
            if self.ids([page]) != before if page else self.met_404:
                yield name

    def _steady_fields(self, records: list[Any]) -> list[JsonPath]:
        """With no key, a record is known by its fields, less any that change with each request."""
        if not records or not all(type(one) is dict for one in records):
            return []
        again = list(map(decode, self._listing.fetch(None, self.first).records))
        paths = [JsonPath([name]) for name in records[0]]
        steady = [path for path in paths if path.pick(records) == path.pick(again)]
        return steady if len(steady) < len(paths) else []
