"""Signs that a read, though it ended well, did not bring every record."""

import re
from collections.abc import Iterator
from typing import Any

from tidegate.extract.api import Page
from tidegate.extract.walk import Step
from tidegate.spec.paths import JsonPath
from tidegate.spec.source import Endpoint

_GAPS = (
    "Paging: records came on two pages, and without them the API's total is not reached, so others were"
    " passed over. The watermark stays, and no row is removed. Ask the API for a stable order, such as by id."
)


def doubts(endpoint: Endpoint, last: Step) -> list[str]:
    if last.progress.pages == 1 and (sign := _sign_of_more(endpoint, last.page)):
        return [f"Paging: only one page was read, though {sign}. Check `pagination`."]
    return [_GAPS] if last.progress.may_have_gaps else []


def _sign_of_more(endpoint: Endpoint, page: Page) -> str | None:
    """A sign that the API has more pages than the one that the paging led to."""
    if (
        not page.count
        or endpoint.one_record
        or endpoint.paginator.counts
        or endpoint.paginator.has_more(page) is False
    ):
        return None
    if 'rel="next"' in (page.header("Link") or ""):
        return "its Link header names a next one"
    signs = _signs_in(page.value(JsonPath()), JsonPath(), endpoint.records) if endpoint.records else ()
    return next((f"its body has '{path}'" for path in signs), None)


def _signs_in(value: Any, path: JsonPath, records: JsonPath) -> Iterator[JsonPath]:
    for name, inner in value.items() if isinstance(value, dict) and path != records else ():
        if inner and re.fullmatch(
            r"(?i)has_?(more|next).*|next_?(page|cursor|link|url|token|offset|$).*", name
        ):
            yield JsonPath([*path, name])
        yield from _signs_in(inner, JsonPath([*path, name]), records)
