"""Raw pages in the lake. A part is a zstd file of many pages: for each a line of JSON, then its body."""

import hashlib
import io
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

import msgspec
import zstandard

from tidegate.errors import BadData
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Raw
from tidegate.stores.secrets import Span, protect_all_values, protect_echoes


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a page besides its body."""

    read_at: datetime
    size: int
    lines: bool = False
    is_parent: bool = False
    """It is a page of the parent list, and so holds no rows."""
    parent: str | None = None
    """The JSON of the parent record for which it was requested."""
    echoes: tuple[Span, ...] = ()
    """Where its records hold the source's secrets, which whoever reads the page masks from then on."""
    level: int = 0
    """Of a parent list: how many lie above it."""
    is_change: bool = False
    """It answers the source's `changes`."""
    filename: str | None = None
    """Of an answer that is a file. Its ending may tell the format."""
    encoding: str | None = None
    """Of such a file, where its Content-Type names one that is not UTF-8."""
    echoed: tuple[str, ...] = ()
    """The source's secrets as such a file spells them. It may be packed, so no place could point to them."""
    goes_on: bool = False
    """It is the rest of the page before, from which it was cut only to be stored."""


RawPage = tuple[Label, bytes]
RawFile = tuple[Label, Path]
"""An answer that may be too large for memory. It is a part of its own, in the form of one page."""


def write_pages(stream: IO[bytes], pages: list[RawPage]) -> None:
    stream.writelines(_pieces(pages))


def _pieces(pages: list[RawPage]) -> Iterator[bytes]:
    for label, body in pages:
        yield from (msgspec.json.encode(label), b"\n", body, b"\n")


def pages_in(stream: IO[bytes]) -> Iterator[RawPage]:
    while line := stream.readline():
        label = msgspec.json.decode(line, type=Label)
        yield label, stream.read(label.size)
        stream.readline()


def write_part(batch: Batch, number: int, pages: list[RawPage], kind: str = "pages") -> str:
    # In one call, since a thread must wait for Python's lock after each.
    content = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(b"".join(_pieces(pages)))
    # Two tries of one extract may run at once. Named by content, their parts cannot overwrite each other.
    filename = f"{kind}-{number:05}-{_digest(content)}.zst"
    batch.lake.put("raw", batch.key(filename), content)
    return filename


def write_file_part(batch: Batch, number: int, label: Label, file: Path) -> str:
    packed = file.with_name(f"answer-{number:05}-{file.name[-8:]}.zst")
    with file.open("rb") as content, zstandard.open(packed, "wb", zstandard.ZstdCompressor(1)) as stream:
        stream.write(msgspec.json.encode(label) + b"\n")
        shutil.copyfileobj(content, stream)
    file.unlink()
    return batch.stage_file(packed, "raw")


def is_file_part(filename: str) -> bool:
    return PurePosixPath(filename).name.startswith("answer-")


@contextmanager
def open_file_part(batch: Batch, filename: str) -> Iterator[tuple[Label, IO[bytes]]]:
    with _file_part(batch, filename) as (label, stream), TemporaryFile(dir=batch.scratch) as content:
        shutil.copyfileobj(stream, content)
        content.seek(0)
        yield label, content


@contextmanager
def _file_part(batch: Batch, filename: str) -> Iterator[tuple[Label, IO[bytes]]]:
    path = PurePosixPath(filename)
    packed = batch.sibling(str(batch.id / path.parent)).staged_file(path.name, "raw")
    with io.BufferedReader(zstandard.open(packed, "rb")) as stream:
        label = msgspec.json.decode(stream.readline(), type=Label)
        for text in label.echoed:
            protect_echoes(text.encode(), [(0, len(text))])
        yield label, stream


def read_parts(batch: Batch, filenames: Iterable[str]) -> Iterator[RawPage]:
    """The pages of these parts, in order. The next part is fetched while one is read."""
    with ThreadPoolExecutor(1) as pool:
        fetches = (
            pool.submit(_fetch, batch, filename) for filename in filenames if not is_file_part(filename)
        )
        upcoming = next(fetches, None)
        while upcoming:
            current, upcoming = upcoming, next(fetches, None)
            stream = io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(current.result()))
            for label, content in pages_in(stream):
                if label.echoes:
                    protect_echoes(content, label.echoes)
                yield label, content


def learn_secrets(batch: Batch) -> None:
    """Teach a stage that is not given the source's secret to mask it, where the records echo it."""
    if not (raw := batch.read(Raw)) or not raw.holds_secret or not raw.parts:
        return
    try:
        # To read a page is to protect what its label points to.
        learned = sum(len(label.echoes) for label, _ in read_parts(batch, raw.parts))
        for filename in filter(is_file_part, raw.parts):
            with _file_part(batch, filename) as (label, _):
                learned += len(label.echoed)
    except BadData:  # the pages are gone, which only a stage that needs them must say
        learned = 0
    if not learned:
        protect_all_values()


def _fetch(batch: Batch, filename: str) -> bytes:
    content = batch.lake.get("raw", batch.key(filename))
    if content is None or _digest(content) not in filename:
        state = "is gone" if content is None else "was changed"
        raise BadData(f"{batch.lake.name('raw')}/{batch.key(filename)} {state}. Start a new batch.")
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
