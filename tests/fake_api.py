"""An HTTP server on loopback that answers as a test tells it to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SECRET = "s3cr3t/K+ey=9&x"


@dataclass
class Call:
    method: str
    target: str
    headers: Message
    content: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def pairs(self):
        return parse_qsl(urlsplit(self.target).query)

    @property
    def query(self):
        return dict(self.pairs)

    @property
    def json(self):
        return json.loads(self.content)


@dataclass
class Reply:
    """`body` is bytes or text to send as it is, or a value to send as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: int = 0
    """Bytes to promise and then not send."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, self.path, self.headers, content)
        self.server.calls.append(call)
        reply = self.server.answer(call)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes | str) else json.dumps(reply.body)
        body = body.encode() if isinstance(body, str) else body
        self.close_connection = bool(reply.cut)
        with suppress(OSError):
            self.send_response(reply.status)
            usual = {"Content-Type": "application/json", "Content-Length": len(body)}
            for name, value in (usual | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[: len(body) - reply.cut])

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Api(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.connection = {"conn_type": "http", "host": self.url, "login": "client", "password": SECRET}
        self.calls = []
        self.serve([])

    def serve(self, answer):
        """Answer with a function of the call, or always with one value."""
        self.answer = answer if callable(answer) else lambda _: answer
        return answer

    def serve_in_turn(self, *answers):
        """Give these answers one by one, and then keep to the last."""
        waiting = list(answers)
        self.serve(lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0])

    def asked(self, parameter):
        return [call.query.get(parameter) for call in self.calls]

    def handle_error(self, request, address):
        with suppress(OSError):
            raise  # a client may hang up; any other error is the test's


@contextmanager
def running_api(tls=None):
    with Api(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def page_of(records, call, size, parameter="page"):
    start = (int(call.query[parameter]) - 1) * size
    return records[start : start + size]


def numbered(count, start=1):
    return [{"id": number} for number in range(start, start + count)]
