"""Bounds the time of a whole answer. A socket's own timeout starts anew with each byte."""

import http.client
import io
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from urllib3 import HTTPConnectionPool

_STILL_FLOWING = 2**20
"""A file may take any time, as long as this much comes in each span that a whole page is allowed."""

_current: ContextVar["Deadline"] = ContextVar("deadline")


@dataclass
class Deadline:
    seconds: float
    since: float
    received: int = 0
    is_for_file: bool = False

    @classmethod
    def start(cls, seconds: float) -> "Deadline":
        """For the next answer that this thread reads."""
        _current.set(deadline := cls(seconds, time.monotonic()))
        return deadline

    def note(self, size: int) -> None:
        self.received += size
        if (now := time.monotonic()) > self.since + self.seconds:
            if not self.is_for_file or self.received < _STILL_FLOWING:
                raise TimeoutError(f"the answer took more than {self.seconds:g} s")
            self.since, self.received = now, 0


def with_deadlines(pool: HTTPConnectionPool) -> HTTPConnectionPool:
    pool.ConnectionCls = _timed(type(pool).ConnectionCls)
    return pool


@cache
def _timed(connection: type) -> Any:
    return type(connection.__name__, (connection,), {"response_class": _Answer})


class _Answer(http.client.HTTPResponse):
    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.fp = io.BufferedReader(_Watched(self.fp.detach()))


class _Watched(io.RawIOBase):
    """All of an answer passes here: its status, its headers and its body."""

    def __init__(self, socket: io.RawIOBase) -> None:
        self._socket, self._deadline = socket, _current.get()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        size = self._socket.readinto(buffer)
        self._deadline.note(size or 0)
        return size

    def close(self) -> None:
        self._socket.close()
        super().close()
