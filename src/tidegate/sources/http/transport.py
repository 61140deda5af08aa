"""One exchange with a server, within bounds on its time and on the size of the answer."""

import gzip
import io
import ipaddress
import re
import socket
import ssl
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import select_proxy, urldefragauth

from tidegate.errors import BadConfig, BadData, explaining_a_full_disk
from tidegate.sources.http.deadline import Deadline, with_deadlines
from tidegate.sources.http.messages import Request, Response, Retryable
from tidegate.sources.http.model import HttpSource

MAX_PAGE_BYTES = 256 * 2**20
MAX_FILE_BYTES = 16 * 2**30
_MAX_ERROR_BYTES = 2**16
_GZIP = b"\x1f\x8b"
_FILE_TYPES = re.compile(r"/(x-)?(csv|zip|tab-separated-values)\b|parquet|spreadsheet", re.IGNORECASE)


@dataclass(frozen=True)
class _Route:
    """How a server is reached."""

    pool: urllib3.HTTPConnectionPool
    takes_whole_url: bool
    """As a proxy does for plain HTTP."""


class Transport:
    def __init__(self, source: HttpSource, scratch: Path) -> None:
        if source.ca_file and not Path(source.ca_file).is_file():
            raise BadConfig(f"source.ca_file: there is no file {source.ca_file} in the project.")
        self._ca_file, self._timeout, self._scratch = source.ca_file, source.timeout.total_seconds(), scratch
        # Adapters only set up the pools. Their `send` would double the cost of a request, and a session would
        # add cookies and ~/.netrc, and follow redirects anywhere.
        self._adapter, self._public_only = HTTPAdapter(pool_maxsize=source.concurrency), _PublicOnly()
        self._slots = threading.Semaphore(source.concurrency)
        self._routes: dict[str, _Route] = {}
        self._headers = {
            "User-Agent": f"tidegate/{version('tidegate')}",
            "Accept": "application/json, */*;q=0.5",
            "Accept-Encoding": "gzip",
        }

    def close(self) -> None:
        self._routes.clear()
        self._adapter.close()
        self._public_only.close()

    def exchange(self, request: Request, wait_for_turn: Callable[[], None]) -> Response:
        try:
            with self._slots, explaining_a_full_disk():
                wait_for_turn()
                return self._transfer(request, Deadline.start(10 * self._timeout))
        except ValueError as error:
            kind = type(error).__name__
            raise BadConfig(f"{request} is not a request that can be sent ({kind}).") from None
        except (OSError, EOFError, zlib.error, urllib3.exceptions.HTTPError) as error:
            cause = _root(error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise BadConfig(
                    f"The certificate of {urlsplit(request.url).netloc} is not trusted:"
                    f" {cause.verify_message}. If a private CA signed it, name its file in `source.ca_file`."
                ) from None
            # An error of the protocol quotes the bytes that it met.
            may_quote = isinstance(cause, OSError) or not request.is_for_token
            raise Retryable(f"no whole answer ({cause if may_quote else type(cause).__name__})") from None

    def _transfer(self, request: Request, deadline: Deadline) -> Response:
        read_at = datetime.now(UTC)
        with self._answer(request) as answer:
            headers = CaseInsensitiveDict(answer.headers)
            response = Response(answer.status, headers, b"", read_at, request.is_for_token)
            is_file = request.is_for_file
            if is_file is None:
                is_file = bool(_FILE_TYPES.search(headers.get("Content-Type", "")))
            if is_file and answer.status in (200, 201, 203):
                deadline.is_for_file = True
                file, is_json = self._keep(request, answer), "json" in headers.get("Content-Type", "")
                return replace(response, file=file, content=_if_short(file) if is_json else b"")
            limit = MAX_PAGE_BYTES if answer.status < 300 else _MAX_ERROR_BYTES
            content = b"".join(_pieces(answer, limit))
        for _ in ("the transfer's", "a file's own"):
            if content.startswith(_GZIP) and len(content) <= limit:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        if len(content) > MAX_PAGE_BYTES:
            raise BadData(f"{request} sent more than the limit of {MAX_PAGE_BYTES >> 20} MiB.")
        return replace(response, content=content)

    @contextmanager
    def _answer(self, request: Request) -> Iterator[urllib3.BaseHTTPResponse]:
        parts = urlsplit(request.url)
        origin, headers = f"{parts.scheme}://{parts.netloc}", self._headers | dict(request.headers)
        headers |= {"Host": parts.netloc} if request.is_foreign else {}  # its pool knows only an address
        prepared = _prepared(request, headers)
        if request.is_foreign:  # its address is checked anew each time
            route = self._route(origin, prepared, is_foreign=True)
        elif origin in self._routes:
            route = self._routes[origin]
        else:
            route = self._routes[origin] = self._route(origin, prepared, is_foreign=False)
        answer = route.pool.urlopen(
            request.method,
            urldefragauth(str(prepared.url)) if route.takes_whole_url else prepared.path_url,
            request.body,
            prepared.headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=self._timeout,
            preload_content=False,
            decode_content=False,
        )
        try:
            yield answer
        finally:
            answer.close()
            answer.release_conn()

    def _route(self, origin: str, prepared: requests.PreparedRequest, *, is_foreign: bool) -> _Route:
        with requests.Session() as session:
            trusted = (not is_foreign and self._ca_file) or True
            found = session.merge_environment_settings(origin, {}, None, trusted, None)
        adapter, verify, proxies = self._adapter, found["verify"] or True, found["proxies"]
        if is_foreign and select_proxy(origin, proxies):
            _public_address(urlsplit(origin).hostname or "", behind_proxy=True)
        elif is_foreign:
            adapter = self._public_only
        pool = adapter.get_connection_with_tls_context(prepared, verify, proxies)
        assert isinstance(pool, urllib3.HTTPConnectionPool)
        adapter.cert_verify(pool, origin, verify, None)  # type: ignore[no-untyped-call]
        return _Route(with_deadlines(pool), adapter.request_url(prepared, proxies) != prepared.path_url)

    def _keep(self, request: Request, answer: urllib3.BaseHTTPResponse) -> Path:
        file = self._scratch / f"answer-{uuid.uuid4().hex}"
        try:
            with file.open("wb") as content:
                content.writelines(_pieces(answer, MAX_FILE_BYTES))
            if file.stat().st_size > MAX_FILE_BYTES:
                raise BadData(f"{request} sent more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
            _unpack_if_packed_twice(file)
        except BaseException:
            file.unlink()
            raise
        return file


def _prepared(request: Request, headers: dict[str, str]) -> requests.PreparedRequest:
    """As `prepare` does it, less the cookies, hooks and parameters, which take half of its time."""
    prepared = requests.PreparedRequest()
    prepared.prepare_method(request.method)
    prepared.prepare_url(request.url, "")
    prepared.prepare_headers(headers)
    prepared.prepare_body(request.body, None)
    prepared.prepare_auth(None)
    return prepared


def _opened(file: Path) -> io.BufferedIOBase:
    with file.open("rb") as content:
        return gzip.GzipFile(file) if content.read(len(_GZIP)) == _GZIP else file.open("rb")


def _if_short(file: Path) -> bytes:
    with _opened(file) as content:
        start = content.read(_MAX_ERROR_BYTES)
    return start if len(start) < _MAX_ERROR_BYTES else b""


def _unpack_if_packed_twice(file: Path) -> None:
    """The transfer's gzip may lie around a file's own, and the readers of files take one."""
    with _opened(file) as content:
        if content.read(len(_GZIP)) != _GZIP:
            return
        content.seek(0)
        file.unlink()
        with file.open("wb") as inner:
            while inner.write(content.read(2**20)):
                if inner.tell() > MAX_FILE_BYTES:
                    raise BadData(f"An answer unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GiB.")


def _pieces(answer: urllib3.BaseHTTPResponse, limit: int) -> Iterator[bytes]:
    """It stops past the limit. Gzip stays packed, as urllib3 takes a cut stream for a whole one."""
    encoding = answer.headers.get("Content-Encoding", "").lower()
    unpacks = bool(encoding) and "gzip" not in encoding
    while limit >= 0 and (piece := answer.read(2**20, decode_content=unpacks)):
        limit -= len(piece)
        yield piece


class _PublicOnly(HTTPAdapter):
    """It connects to the very address that it checked, so a name cannot change its meaning in between."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return {**host, "host": _public_address(host["host"])}, {**pool, "server_hostname": host["host"]}


def _public_address(host: str, *, behind_proxy: bool = False) -> str:
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except socket.gaierror:
        if behind_proxy:  # which alone knows the names of the internet
            return host
        raise
    if private := [one for one in addresses if not _is_public(one)]:
        raise BadConfig(
            f"The API points to another host, {host}, whose address {private[0]} is private. It is not"
            " followed. If the API has moved, put its new address in the connection or in `url`."
        )
    return addresses[0]


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_global


def _root(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error
