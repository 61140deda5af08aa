"""A source's API, as pages of records."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from msgspec import Raw

from tidegate.config.connections import Connection, read_connection
from tidegate.config.paths import JsonPath, Layout
from tidegate.errors import BadConfig, BadData
from tidegate.sources.http.addresses import base_url, follow, from_header, lead
from tidegate.sources.http.client import Client
from tidegate.sources.http.credentials import Credentials
from tidegate.sources.http.endpoint import Endpoint, Errors, Parent
from tidegate.sources.http.envelope import Envelope
from tidegate.sources.http.messages import (
    CREDENTIALS_REFUSED,
    Refused,
    Request,
    Response,
    Retryable,
    TurnedAway,
)
from tidegate.sources.http.model import HttpSource
from tidegate.stores.batch import encode
from tidegate.stores.warehouse import Session
from tidegate.transform.json_body import Body, quote
from tidegate.transform.layouts import items_in, records_in

_MAX_REDIRECTS = 5
_USUAL_ERRORS = (JsonPath(["error"]), JsonPath(["errors"]))
_JSON_LINES = re.compile(r"nd-?json|json-?l", re.IGNORECASE)


class NoRecords(BadData):
    """A body with no list where the records should be."""


@dataclass(frozen=True)
class Page:
    """A page that was read whole. It is also the `Answer` that a paginator asks."""

    request: Request
    response: Response
    body: Body
    records: list[Raw]
    """What the API counts and pages by."""
    envelope: Envelope
    unsigned: Callable[[str], str]
    nested: list[Raw] | None = None
    """The records, where they lie within those."""
    files: tuple[tuple[Request, Response], ...] = ()
    """In place of records."""
    was_retried: bool = False
    """The API may have sent an answer before this one."""
    span: tuple[float, float] = (-inf, -inf)
    """When it was asked for and when it had come, by the monotonic clock. A saved page is older than any."""

    @property
    def count(self) -> int:
        return len(self.records)

    def precedes(self, other: "Page") -> bool:
        """Whether it had come before the other was asked for."""
        return self.span[1] < other.span[0]

    def value(self, path: JsonPath) -> Any:
        return self.body.value(path)

    def header(self, name: str) -> str | None:
        return self.response.headers.get(name)

    def link(self, target: str | None) -> str | None:
        target = self.envelope.next_link if target is None else target
        return self.unsigned(follow(self.request.url, target)) if target else None


class Api:
    def __init__(
        self, source: HttpSource, scratch: Path | None = None, session: Session | None = None
    ) -> None:
        """With a session, it keeps to the rate limit together with other runs."""
        connection = read_connection(source.connection) if source.connection else Connection()
        self.base = base_url(source.connection, connection) if source.connection else ""
        self.client = Client(source, scratch or Path(gettempdir()), session)
        self._credentials = Credentials(source, connection, self.base, self.client)
        self.source = source

    def fetch(
        self, endpoint: Endpoint, request: Request, known: Page | None = None, *, is_first: bool
    ) -> Page:
        """A page that comes back just as it is `known` is not parsed again."""
        tries, asked = 0, time.monotonic()

        def attempt() -> Page:
            nonlocal tries
            tries += 1
            try:
                final, response = self._answer(
                    request, endpoint.errors, endpoint.layout if is_first else None
                )
            except TurnedAway:
                tries -= 1
                raise
            if known and known.response.content == response.content:
                return known
            # A link in an answer from another host is still taken as the API's own.
            page = self._page(endpoint, request if final.is_foreign else final, response)
            return replace(page, was_retried=tries > 1, span=(asked, time.monotonic()))

        return self.client.retrying(request, attempt)

    def answer(self, request: Request, errors: Errors | None = None, first: Layout | None = None) -> Response:
        """For a request whose answer is not known to hold records."""
        return self.client.retrying(request, lambda: self._answer(request, errors, first)[1])

    def toward(self, origin: str, target: str, request: Request) -> Request:
        """The request at another address. Another host gets none of its headers, and no credential."""
        url, is_foreign = lead(origin, target)
        if not is_foreign:
            return replace(request, url=self._credentials.unsigned(url), is_foreign=False)
        if request.body is not None:
            follow(origin, target)  # which refuses it
        return replace(request, url=self._credentials.without_echoes(url), headers={}, is_foreign=True)

    def _answer(
        self, request: Request, errors: Errors | None, first: Layout | None
    ) -> tuple[Request, Response]:
        """`first` is given for a list's first page, which alone may say that there are no records."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = self.client.send(signed := self._credentials.sign(request))
            if response.status == 401 and self._credentials.renew(signed):
                response = self.client.send(self._credentials.sign(request))
            if response.status // 100 != 3 or "Location" not in response.headers:
                return request, self._judged(request, response, errors, first)
            if response.status == 303:
                request = replace(request, method="GET", body=None)
            target = from_header(response.headers["Location"])
            if request.is_foreign:  # and so is all that it leads to
                request = replace(request, url=lead(request.url, target)[0])
            else:
                request = self.toward(request.url, target, request)
        raise BadConfig(f"{request} redirects more than {_MAX_REDIRECTS} times. Check the address.")

    def _judged(
        self, request: Request, response: Response, errors: Errors | None, first: Layout | None
    ) -> Response:
        """It raises for any answer but a success. An error that means "no records" becomes a 204."""
        report = _report(errors, response) if errors else b""
        if errors and _has_sign(errors.retry_if, response, report):
            self.client.wait_as_asked(request, response)
            raise Retryable(f"it reports {quote(report)}" if response.status < 300 else str(response))
        if (
            errors
            and first
            and _has_sign(errors.empty_if, response, report)
            and not _has_records(response, first)
        ):
            return Response(204, {}, b"", response.read_at)
        self.client.check(request, response)
        if response.status >= 300:
            raise Refused(request, response)
        for name, sign in errors.refused_if.items() if errors else ():
            if sign in (said := response.headers.get(name, "")):
                raise BadConfig(
                    f"{request} answered with {name}: {said}. {CREDENTIALS_REFUSED}", "credentials"
                )
        if report and errors and errors.path is not None:
            raise BadData(f"{request} reports an error: {quote(report)}")
        return response

    def _page(self, endpoint: Endpoint, request: Request, response: Response) -> Page:
        if response.status == 202:
            self.client.wait_as_asked(request, response)
            raise Retryable(f"its answer is not ready ({response})")
        if response.file:
            return file_page(endpoint, request, response, [(request, response)])
        layout, said = endpoint.layout, response.headers.get("Content-Type", "")
        lines = (
            endpoint.format == "jsonl"
            if endpoint.format
            else bool(_JSON_LINES.search(said)) and not endpoint.records
        )
        body = Body(response.json_text, lines=lines or response.status == 204)
        records = [] if response.status == 204 else records_in(body, layout)
        envelope = Envelope(endpoint, body, response.headers, f"{request.url} {request.body!r}")
        page = Page(request, response, body, records or [], envelope, self._credentials.unsigned)
        if layout.is_nested and not body.lines:
            page = replace(page, records=items_in(body, layout), nested=page.records)
        _check_whole(endpoint, page)
        if records is None and (
            not layout.records_optional or (not page.count and body.value(layout.records))
        ):
            where = f"at '{endpoint.records}'" if endpoint.records else "as its body"
            raise NoRecords(
                f"{request} sent no list of records {where}. Check `records` and `shape`, or set `one_record`"
                f" for an answer with just one. It sent: {quote(body.content)}"
            )
        return page


def file_page(
    endpoint: Endpoint, request: Request, response: Response, files: list[tuple[Request, Response]]
) -> Page:
    if files and (endpoint.pagination or isinstance(endpoint, Parent)):
        kind = response.headers.get("Content-Type")
        raise BadConfig(f"{request} sent a file ({kind}), where a page of JSON is needed. Check the request.")
    body = Body(b"", lines=True)
    envelopes = [Envelope(endpoint, body, one.headers) for _, one in files or [(request, response)]]
    envelope = next((one for one in envelopes if one.sign_of_more()), envelopes[0])
    return Page(request, response, body, [], envelope, str, files=tuple(files))


def _check_whole(endpoint: Endpoint, page: Page) -> None:
    """An error often comes with an empty or a short list, which would pass for the end of the read."""
    # PostgREST answers 206 for each page of a list, and its total then shows whether all were read.
    is_a_page = endpoint.pagination and page.envelope.range_total is not None
    if page.response.status == 206 and not is_a_page:
        raise BadData(
            f"{page.request} answered 206, so it sent only a part. If the API pages, add `pagination`."
        )
    place = page.envelope.failure()
    if not (layout := endpoint.layout).records and (
        layout.one_record or not (layout.is_plain and page.count)
    ):
        usual = (path for path in _USUAL_ERRORS if path not in endpoint.ignore and page.value(path))
        place = next(usual, None)
    if place:
        around = encode({str(path): value for path, value in page.envelope.values.items()})
        sent = quote(around if page.envelope.values else page.body.content)
        raise (BadData if page.count else NoRecords)(
            f"{page.request} says by '{place}' that it failed or is not whole. If that field means something"
            f" else, put it under `ignore`. It sent: {sent}"
        )


def _report(errors: Errors, response: Response) -> bytes:
    """What an answer says of its error: all of a refusal, and of a success only the place for errors."""
    if response.status >= 400:
        return response.content
    body = Body(response.json_text)
    has_signs = any(isinstance(one, str) for one in (*errors.retry_if, *errors.empty_if))
    with suppress(BadData):  # which reading it as a page tells
        for path in [errors.path] if errors.path is not None else _USUAL_ERRORS * has_signs:
            if body.value(path):
                return bytes(body.raw(path) or b"")
    return b""


def _has_records(response: Response, layout: Layout) -> bool:
    """GraphQL sends what it could get beside its errors. An error that is the whole body is no record."""
    with suppress(BadData):
        return response.status < 300 and bool(layout.records and records_in(Body(response.json_text), layout))
    return False


def _has_sign(signs: tuple[int | str, ...], response: Response, report: bytes) -> bool:
    """A number is the status, or an error's code in an answer whose status says nothing."""
    codes = re.findall(rb"\b[0-9]+\b", report) if response.status < 300 else []
    return any(
        sign.encode() in report if isinstance(sign, str) else sign == response.status or b"%d" % sign in codes
        for sign in signs
    )
