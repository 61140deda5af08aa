"""An API whose pages are rendered beforehand, so that it takes no processor from what is being timed."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

PAGE = 1_000


class Pages:
    """Records in a file, as pages that can be asked for by number or by cursor."""

    def __init__(self, file: Path, records: Iterable[str], total: int, size: int = PAGE) -> None:
        self.file, self.total = file, total
        self._spans = []
        remaining = iter(records)
        with file.open("wb") as output:
            for number in range(1, -(-total // size) + 2):
                following = number + 1 if number * size < total else "null"
                meta = f'{{"total":{total},"next":{following}}}'
                body = f'{{"data":{{"items":[{",".join(islice(remaining, size))}]}},"meta":{meta}}}'
                self._spans.append((output.tell(), output.write(body.encode())))

    def span(self, number: int) -> tuple[int, int]:
        """Where a page starts in the file, and its length. The last one is empty."""
        return self._spans[min(number, len(self._spans)) - 1]


class Api(ThreadingHTTPServer):
    request_queue_size = 128
    pages: Pages
    children: Pages
    """What /children/N answers with: page N."""
    latency = 0.0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"


@contextmanager
def running_api() -> Iterator[Api]:
    with Api(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Api
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(self.server.latency)
        address = urlsplit(self.path)
        if address.path.startswith("/children/"):
            pages, number = self.server.children, address.path.rpartition("/")[2]
        else:
            pages, number = self.server.pages, parse_qs(address.query).get("page", ["1"])[0]
        start, length = pages.span(int(number))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length))
        self.end_headers()
        with pages.file.open("rb") as file:
            self.connection.sendfile(file, start, length)

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        pass
