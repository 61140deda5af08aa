"""What the transform must know of an answer that is a file, and only the extract can tell."""

import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import urlsplit

from tidegate.errors import BadData
from tidegate.sources.files.archive import open_archive, open_member
from tidegate.sources.files.text import BLOCK, ZIP, detect_encoding, first_bytes, seekable, unpacked
from tidegate.sources.http.messages import Request, Response
from tidegate.stores import secrets
from tidegate.stores.pages import Label, RawFile

_LONGEST_SECRET = 2**14


def raw_file(request: Request, response: Response, facts: dict[str, Any]) -> RawFile:
    assert response.file
    label = Label(
        response.read_at,
        response.file.stat().st_size,
        filename=_filename(request, response),
        encoding=_encoding(response.file, response.charset),
        echoed=_echoed(response.file),
        **facts,
    )
    return label, response.file


def _filename(request: Request, response: Response) -> str:
    """Only its ending is kept, which tells the format."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
    endings = "".join(PurePosixPath(urlsplit(request.url).path).suffixes[-2:])
    is_named = kind in ("text/csv", "application/json") or not endings
    return "answer" + (
        (is_named and mimetypes.guess_extension(kind)) or (".jsonl" if "json" in kind else endings)
    )


def _encoding(file: Path, charset: str) -> str | None:
    """As with JSON, valid UTF-8 stays so. An archive's charset says nothing of its members."""
    if charset == "utf-8":
        return None
    with suppress(BadData, LookupError), file.open("rb") as stream:
        "a".encode(charset)
        start = first_bytes(stream)
        if not start.startswith(ZIP) and (b"\0" in start or not detect_encoding(stream).startswith("utf")):
            return charset
    return None


def _echoed(file: Path) -> tuple[str, ...]:
    found: set[str] = set()
    with suppress(BadData), file.open("rb") as stream:  # the transform says what is wrong with it
        end = b""
        for block in _blocks(stream) if secrets.known() else ():
            text = end + block.replace(b"\0", b"")  # as in UTF-16
            found |= {text.decode(errors="replace")[slice(*span)] for span in secrets.echoes(text)}
            end = text[-_LONGEST_SECRET:]
    return tuple(sorted(found))


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    if not first_bytes(stream).startswith(ZIP):
        with unpacked(stream) as content:
            yield from iter(partial(content.read, BLOCK), b"")
        return
    with seekable(stream) as packed, open_archive(packed) as archive:
        for member in archive.infolist():
            with open_member(archive, member) as inner, unpacked(inner) as content:
                yield from iter(partial(content.read, BLOCK), b"")
