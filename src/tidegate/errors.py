"""Failures and warnings. People read the message, and programs only the code and the details."""

import errno
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct

Code = Literal[
    "backlog", "backup", "blocked", "columns", "config", "credentials", "data", "encoding", "expectation",
    "failed", "fields", "fuse", "gate", "image", "incomplete", "keys", "killed", "lake", "marts", "mask",
    "memory", "mended", "missing", "no_such_batch", "no_such_key", "pages_gone", "paging", "partitions",
    "pod", "rejects", "request", "restore", "source", "stage_missing", "timeout", "undone", "unreadable",
    "versions", "volume", "warehouse", "windows",
]  # fmt: skip
Details = dict[str, list[str]]
"""What it concerns, such as `files`, `expectations` or `senders`. Counts and times belong in the message."""


class Notice(Struct, frozen=True):
    """A warning, or a failure once it has been caught."""

    code: Code
    message: str
    details: Details = {}

    def __str__(self) -> str:
        return self.message


class TidegateError(Exception):
    """A failure whose message is all that the user needs: it is shown with no traceback."""

    exit_code: ClassVar[int]
    """Tells Airflow whether to retry."""
    code: Code = "failed"

    def __init__(
        self, message: str, code: Code | None = None, details: Details | None = None, **counts: int
    ) -> None:
        """`counts` are the rows that the stage had counted when it failed, for the batch's summary."""
        super().__init__(message)
        self.code, self.details, self.counts = code or self.code, details or {}, counts

    def __reduce__(self) -> tuple[object, ...]:
        """For the way from another process. Python would call a subclass with the message alone."""
        return type(self).__new__, (type(self), *self.args), vars(self)

    @property
    def notice(self) -> Notice:
        return Notice(self.code, str(self), self.details)


class BadData(TidegateError):
    """The data is at fault, so a retry would fail in the same way."""

    exit_code = 65
    code: Code = "data"


class NoSuchBatch(BadData):
    """A mistyped id says nothing of how the pipeline is doing, so it is recorded nowhere."""

    code: Code = "no_such_batch"

    def __init__(self, pipeline: str, batch: str) -> None:
        super().__init__(
            f"There is no such batch: nothing is stored of {batch} for {pipeline}. Check the id."
            " If the batch was never read, or its raw pages have expired, start a new run."
        )


class StageMissing(BadData):
    """A stage was asked for before the one that it follows, or after that one's files expired."""

    code: Code = "stage_missing"

    def __init__(self, message: str, stage: str) -> None:
        super().__init__(message, details={"stage": [stage]})


class Temporary(TidegateError):
    """An API, the lake or the warehouse is unavailable, so a retry may succeed."""

    exit_code = 75


class Parked(Temporary):
    """A quota is used up. Airflow tries again when it is renewed, and counts that as no failure."""

    DETAIL = "parked_until"
    has_advanced = False
    """The try saved something that the next need not read again."""

    def __init__(self, message: str, until: datetime) -> None:
        super().__init__(message, "source", {self.DETAIL: [until.isoformat(timespec="seconds")]})


class BadConfig(TidegateError):
    """A file, an option or a connection is wrong, or credentials were refused."""

    exit_code = 78
    code: Code = "config"


class BadRequest(BadConfig):
    """A person asked for what cannot be done. It says nothing of the pipeline, so nobody is alerted."""

    code: Code = "request"


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    """For a stage, which writes only to its scratch folder."""
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        raise Temporary(
            f"The disk of the scratch folder, {tempfile.gettempdir()}, is full."
            " Make room there, or set TMPDIR to a larger disk."
        ) from None


@contextmanager
def exit_on_failure() -> Iterator[None]:
    """End the program with the failure's message and exit code."""
    try:
        yield
    except TidegateError as error:
        sys.stderr.write(f"{error}\n")
        sys.exit(error.exit_code)
