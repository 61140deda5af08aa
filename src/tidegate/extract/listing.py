"""One list of records in an API, and the request for each of its pages."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from tidegate.errors import BadData
from tidegate.extract.addresses import as_text, below, with_query
from tidegate.extract.api import Api, Page
from tidegate.extract.client import Request
from tidegate.pages.body import decode
from tidegate.spec.paging import Position
from tidegate.spec.paths import JsonPath
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.source import PLACEHOLDER, Endpoint
from tidegate.stores.batch import encode
from tidegate.stores.manifests import Plan

_LARGEST = 2**53 - 1  # that any JSON reader takes exactly


@dataclass(frozen=True)
class Listing:
    api: Api
    endpoint: Endpoint
    identity: list[JsonPath] = field(default_factory=list)
    """The fields that tell one version of a record from any other."""
    has_key: bool = True
    """Whether a record that is read twice gives one row."""
    must_be_whole: bool = False
    """Pages that shift would leave a row missed for good, taken for deleted, or doubled."""
    bounds: dict[str, Any] = field(default_factory=dict)
    """The window's parameters."""
    bounds_place: str | None = None
    fills: dict[str, Any] = field(default_factory=dict)
    """The values of {since} and {until}."""
    parent: dict[str, Any] = field(default_factory=dict)
    """The parent's fields, in a child request. They stay out of the body, where {id} may be GraphQL."""

    def fetch(self, position: Position, known: Page | None = None) -> Page:
        return self.api.fetch(self.endpoint, self._request(position), known)

    def identities(self, records: list[Raw]) -> list[bytes]:
        try:
            values = list(map(decode, records)) if self.identity else []
        except (ValueError, RecursionError):
            values = []
        keys = zip(*(path.pick(values) for path in self.identity), strict=True)
        return [encode(key) for key in keys] or list(map(bytes, records))

    def _request(self, position: Position) -> Request:
        endpoint, paginator = self.endpoint, self.endpoint.paginator
        fills = self.fills | self.parent
        query = {name: _filled(value, fills, as_text) for name, value in endpoint.params.items()}
        body = _filled(endpoint.body, self.fills, as_text)
        for place, params in (
            (self.bounds_place, self.bounds),
            (paginator.place, paginator.params(position)),
        ):
            for name, value in params.items():
                if endpoint.in_body(place):
                    body = JsonPath.parse(name).put(body, value)
                else:
                    query[name] = value
        address = _filled(endpoint.url or below(self.api.base, endpoint.path), fills, _segment)
        url = paginator.url(position) or with_query(address, query)
        if body is None:
            return Request(endpoint.method, url)
        return Request(endpoint.method, url, encode(body), {"Content-Type": "application/json"})


def _filled(value: Any, fills: dict[str, Any], spell: Callable[[Any], str]) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, fills, spell) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, fills, spell) for item in value]
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda found: spell(fills[found[1]]) if found[1] in fills else found[0], value)
    return value


def source_listing(api: Api, pipeline: Pipeline, plan: Plan) -> Listing:
    source, table, axis = pipeline.api, pipeline.table, pipeline.axis
    names = [*table.key, *([axis.name] if axis else [])] if table.key else table.columns
    identity = [table.columns[name].path for name in names if not table.columns[name].parent]
    is_forgiving = table.key and not (source.takes_since or table.removes)
    listing = Listing(api, source, identity, has_key=bool(table.key), must_be_whole=not is_forgiving)
    if not axis:
        return listing
    since, until = axis.bounds(plan.window)
    if since is not None and table.writes.by_window:
        # An API whose bound is exclusive would leave out the first rows of the window, and so delete them.
        since = axis.just_before(since)
    start = None if since is None else axis.spell(since)
    end = None if until is None else axis.spell(until, is_end=True)
    named = ((axis.settings.since_param, start), (axis.settings.until_param, end))
    bounds = {name: value for name, value in named if name and value is not None}
    # A text cannot leave its end out. An end at the present would hide the rows that change during the read.
    far = axis.spell(_LARGEST if axis.is_integer else axis.at(plan.started_at + timedelta(days=365)))
    fills = {"since": start, "until": far if end is None else end}
    fills = {name: value for name, value in fills.items() if source.mentions(name)}
    return replace(listing, bounds=bounds, bounds_place=axis.settings.place, fills=fills)


def _segment(value: Any) -> str:
    """A parent's value as one step of a path, whatever it holds."""
    if (text := as_text(value)) in ("", ".", ".."):
        raise BadData(f"A parent record has the key {text!r}, which cannot stand in a path.")
    return quote(text, safe="")
