"""From a local file to pieces of records, whatever it is packed in. `read_file` is the way in."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING
from zipfile import ZipFile

from tidegate.config.base import suggest
from tidegate.config.table import Table
from tidegate.errors import BadData, Notice
from tidegate.sources.files.archive import chosen_members, is_workbook, open_archive, open_member, path_of
from tidegate.sources.files.cells import Rows
from tidegate.sources.files.header import MissingColumns
from tidegate.sources.files.names import fits
from tidegate.sources.files.reader import DroppedFile, decode_file, format_of
from tidegate.sources.files.settings import FileFormat
from tidegate.sources.files.text import OLE, ZIP, first_bytes, seekable
from tidegate.transform.rows import Piece, length_of

if TYPE_CHECKING:
    from tidegate.sources.files.workbooks.book import Workbook

_EMPTY = "It has no visible sheet that holds anything. Name a hidden one in `source.sheet`."


@dataclass(frozen=True)
class Part:
    file: DroppedFile
    member: str | None = None
    sheet: str | None = None


def read_file(
    stream: IO[bytes],
    name: str,
    settings: FileFormat,
    table: Table,
    read_at: datetime,
    warnings: list[Notice],
) -> Iterator[Piece]:
    """The table's records, some thousands at a time and numbered from 1. New `warnings` are appended.

    The stream must be seekable, and may be gzip, zstd, a workbook, or a zip archive of any of them.
    The ending of `name`, or of a member's, gives the format where the settings do not. A file that cannot be
    read raises `BadData`, whose message calls it "It".
    """

    def pieces() -> Iterator[Piece]:
        currencies: dict[str, set[str]] = {}
        with closing(parts(stream, name, settings, table)) as found:
            for part in found:
                with named(part.member, part.sheet):
                    yield from decode_file(table, part.file, read_at)
                if part.file.format == "csv":
                    _keep_to(currencies, part.file.sheet.currencies)
                warnings.extend(one for one in part.file.warnings if one not in warnings)

    return in_sequence(pieces())


def _keep_to(known: dict[str, set[str]], found: dict[str, set[str]]) -> None:
    """A part that mixes currencies has rejects of its own, but earlier parts are past rejecting."""
    for name, own in found.items():
        if len(own) == 1 and known.setdefault(name, own) != own:
            raise BadData(
                f"Its sheets or members have the column {name} in {' and '.join(sorted(known[name] | own))},"
                " which a number would lose. Make the column text, or have the currency sent in a column"
                " of its own."
            )


def in_sequence(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces of several files, with their records numbered as those of one."""
    position = 1
    for piece in pieces:
        yield replace(piece, first_position=position)
        position += length_of(piece)


def parts(
    stream: IO[bytes], name: str, settings: FileFormat, table: Table | None
) -> Generator[Part, None, None]:
    """Each can be read until the next is asked for. With no table, no sheet is ruled out by its columns."""
    return _parts(stream, name, settings, table, None)


def _parts(
    stream: IO[bytes], name: str, settings: FileFormat, table: Table | None, member: str | None
) -> Generator[Part, None, None]:
    with ExitStack() as stack:
        start = first_bytes(stream)
        is_packed, kind = start.startswith((*ZIP, OLE)), format_of(name, start, settings)
        content = stack.enter_context(seekable(stream)) if is_packed or kind == "parquet" else stream
        archive = stack.enter_context(open_archive(content)) if start.startswith(ZIP) else None
        if is_packed and (archive is None or is_workbook(archive)):
            from tidegate.sources.files.workbooks.book import Workbook

            opened = partial(DroppedFile, content, name, settings, table)
            sheets = _sheets(Workbook(content, archive), opened, settings.sheet, has_table=bool(table))
            yield from (Part(file, member, sheet) for sheet, file in sheets)
        elif archive and member:
            raise BadData("It is an archive in an archive. Pack its files directly.")
        elif archive:
            yield from _members(archive, name, settings, table)
        elif start or not member or kind == "csv":  # an export may have a member for each hour, busy or not
            yield Part(DroppedFile(content, name, settings, table), member)


def _members(archive: ZipFile, name: str, settings: FileFormat, table: Table | None) -> Iterator[Part]:
    is_empty = True
    for member in chosen_members(archive, settings.members):
        path = str(PurePosixPath(name).parent / path_of(member))
        with named(member.filename), open_member(archive, member) as stream:
            for part in _parts(stream, path, settings, table, member.filename):
                is_empty = False
                yield part
    if is_empty:
        raise BadData("It is a zip archive of empty files.")


def _sheets(
    book: "Workbook", opened: Callable[[Rows], DroppedFile], choice: str | None, *, has_table: bool
) -> Iterator[tuple[str, DroppedFile]]:
    """A hidden sheet is read only by its name."""
    names = [one for one in book.names if choice and one.strip().casefold() == choice.strip().casefold()]
    names = names or [one for one in book.visible if fits(choice or "*", one)]
    if not names:
        raise BadData(f"It has no sheet {choice!r}. {suggest(choice, book.names)}" if choice else _EMPTY)
    files = ((name, opened(rows)) for name in names if (rows := book.rows(name)))
    if has_table and not choice:
        files = (one for one in [_with_the_columns(files)])
    if not (first := next(files, None)):
        raise BadData(f"Its sheet {names[0]!r} is empty." if choice else _EMPTY)
    yield from chain([first], files)


def _with_the_columns(files: Iterable[tuple[str, DroppedFile]]) -> tuple[str, DroppedFile]:
    fitting, faults = [], []
    for name, file in files:
        try:
            with named(None, name):
                _ = file.sheet
            fitting.append((name, file))
        except MissingColumns as error:
            faults.append(error)
    if len(fitting) > 1:
        raise BadData(
            f"Its sheets {' and '.join(repr(name) for name, _ in fitting[:3])} each have the columns."
            ' Set `source.sheet` to one of them, or to "*" for all.'
        )
    if not fitting:
        raise max(faults, key=lambda error: error.found, default=BadData(_EMPTY))
    return fitting[0]


@contextmanager
def named(member: str | None, sheet: str | None = None) -> Iterator[None]:
    try:
        yield
    except BadData as error:
        places = [f"{what} {one[:200]!r}" for what, one in (("member", member), ("sheet", sheet)) if one]
        hint = " If that is no data, choose the others with `source.members`." if member else ""
        error.args = (f"In its {', '.join(places)}: {error}{hint}" if places else str(error),)
        raise
