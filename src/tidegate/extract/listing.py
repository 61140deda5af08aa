"""One list of records in an API, and the request for each of its pages."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from tidegate.errors import BadData
from tidegate.extract.addresses import as_text, below, with_query
from tidegate.extract.api import Api, Page
from tidegate.extract.client import Request
from tidegate.spec.paging import Position
from tidegate.spec.paths import JsonPath
from tidegate.spec.source import PLACEHOLDER, Endpoint
from tidegate.stores.batch import encode


@dataclass(frozen=True)
class Listing:
    api: Api
    endpoint: Endpoint
    identity: list[JsonPath] = field(default_factory=list)
    """The fields that tell one record from another. With none, its bytes do."""
    must_be_whole: bool = False
    """A row that this read passed over would be missed for good, or taken for deleted."""
    bounds: dict[str, Any] = field(default_factory=dict)
    """The window's parameters."""
    bounds_place: str | None = None
    parent: dict[str, Any] = field(default_factory=dict)
    """The values of the placeholders, in a child request."""

    def fetch(self, position: Position) -> Page:
        return self.api.fetch(self.endpoint, self._request(position))

    def _request(self, position: Position) -> Request:
        endpoint, paginator = self.endpoint, self.endpoint.paginator
        query = {name: self._filled(value, as_text) for name, value in endpoint.params.items()}
        body = endpoint.body
        for place, params in (
            (self.bounds_place, self.bounds),
            (paginator.place, paginator.params(position)),
        ):
            for name, value in params.items():
                if endpoint.in_body(place):
                    body = JsonPath.parse(name).put(body, value)
                else:
                    query[name] = value
        address = self._filled(endpoint.url or below(self.api.base, endpoint.path), _segment)
        url = paginator.url(position) or with_query(address, query)
        if body is None:
            return Request(endpoint.method, url)
        return Request(endpoint.method, url, encode(body), {"Content-Type": "application/json"})

    def _filled(self, text: Any, spell: Any) -> Any:
        if self.parent and isinstance(text, str):
            return PLACEHOLDER.sub(lambda match: spell(self.parent[match[1]]), text)
        return text


def _segment(value: Any) -> str:
    """A parent's value as one step of a path, whatever it holds."""
    if (text := as_text(value)) in ("", ".", ".."):
        raise BadData(f"A parent record has the key {text!r}, which cannot stand in a path.")
    return quote(text, safe="")
