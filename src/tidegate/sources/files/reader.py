"""Reads one dropped file, with no store. Flat columns stay in Arrow, and others give JSON as an API does."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from tidegate.config.columns import Column
from tidegate.config.paths import JsonPath, Layout
from tidegate.config.table import Table
from tidegate.errors import BadData, Notice
from tidegate.sources.files.cells import Kind, Rows, TextRows
from tidegate.sources.files.json_file import MAX_JSON, Shape, find_shape, json_bodies
from tidegate.sources.files.names import path_fields
from tidegate.sources.files.parquet import Run, parquet_runs, stored_types
from tidegate.sources.files.parquet_columns import typed_columns
from tidegate.sources.files.settings import FileFormat, Format
from tidegate.sources.files.sheet import Block, Sheet
from tidegate.sources.files.text import PARQUET, decoded, detect_encoding, first_bytes
from tidegate.stores.batch import encode
from tidegate.stores.pages import Label
from tidegate.stores.staged_rows import READ_AT
from tidegate.transform.arrays import from_json_texts, from_texts, with_nul
from tidegate.transform.chunks import Chunk, chunks
from tidegate.transform.json_body import Body, decode
from tidegate.transform.rows import Columns, Piece

_ENDINGS: dict[str, Format] = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}

log = logging.getLogger(__name__)


class DroppedFile:
    """One run of records: a plain file, a member of an archive, or a sheet. The stream must be seekable.

    Given the table, its header is the line that has the columns' names.
    """

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        source: FileFormat,
        table: Table | None = None,
        rows: Rows | None = None,
    ) -> None:
        """`rows` are those of a sheet, if the stream is a workbook. Its format then counts as CSV."""
        self._stream, self.source, self._table, self._rows = stream, source, table, rows
        self.format: Format = "csv" if rows else format_of(name, first_bytes(stream), source)
        declared = {column.path[:1] for column in table.columns.values()} if table else set()
        self.from_path = {key: value for key, value in path_fields(name).items() if (key,) in declared}
        """The fields that the table reads and the path has, for records that lack them."""

    @cached_property
    def encoding(self) -> str:
        return "utf-8" if self._rows else self.source.encoding or detect_encoding(self._stream)

    @cached_property
    def sheet(self) -> Sheet:
        rows = self._rows or TextRows(self._stream, self.encoding, self.source)
        source = self.source.model_copy(update={"quote": None}) if self._rows else self.source
        return Sheet(rows, source, self._table, self.from_path)

    @property
    def layout(self) -> Layout:
        """Where the records lie in each of `bodies`."""
        return Layout(self.source.records if self._shape == "document" else JsonPath())

    @cached_property
    def _shape(self) -> Shape:
        if self.format == "parquet":
            return "lines"
        table = None if self.source.records else self._table
        with decoded(self._stream, self.encoding) as text:
            return find_shape(text, table, is_named_lines=self.format == "jsonl")

    def bodies(self) -> Iterator[Body]:
        """The content of any file but a CSV."""
        if self.format == "parquet":
            yield from map(Run.body, self.runs())
            return
        records, shape = self.layout.records, self._shape
        with decoded(self._stream, self.encoding) as text:
            yield from json_bodies(text, records, shape)

    def runs(self) -> Iterator[Run]:
        """The content of a Parquet file."""
        columns = self._table.columns if self._table else {}
        in_path = [name for name, one in columns.items() if one.path and one.path[0] in self.from_path]
        return parquet_runs(self._stream, self._table, [*self.source.optional, *in_path])

    def stored_types(self) -> dict[JsonPath, pa.DataType]:
        return stored_types(self._stream) if self.format == "parquet" else {}

    def document(self) -> Any:
        """All of a JSON file, for one whose records are yet to be found. None for any other file."""
        if self.format == "csv" or self._shape != "document":
            return None
        with decoded(self._stream, self.encoding) as text, suppress(BadData):  # `bodies` says what is wrong
            return Body(text.read(MAX_JSON).encode()).value(JsonPath())
        return None

    def records(self) -> Iterator[Any]:
        """A CSV's are texts by the header's names, less the faulty rows, which only a transform reports."""
        if self.format != "csv":
            for body in self.bodies():
                yield from map(decode, body.records(self.layout) or ())
            return
        names = self.sheet.header.keys
        for block in self.sheet.blocks():
            texts = [self.sheet.tidied(column, is_text=True) for column in block.cells.columns]
            if (kinds := block.cells.kinds) is not None:
                texts = [pc.if_else(kinds[:, at] < Kind.ERROR, one, None) for at, one in enumerate(texts)]
            for index, row in enumerate(zip(*(one.to_pylist() for one in texts), strict=True)):
                if index not in block.faults:
                    yield {name: cell for name, cell in zip(names, row, strict=True) if name}

    @property
    def warnings(self) -> list[Notice]:
        if self.format == "parquet" or self.source.encoding or self.encoding.startswith("utf"):
            return []
        name = self.encoding.replace("cp125", "windows-125")
        warning = f"Encoding: it is not UTF-8, and was read as {name}. If it is not, set `source.encoding`."
        return [Notice("encoding", warning)]


def format_of(name: str, start: bytes, source: FileFormat) -> Format:
    ending = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    return source.format or _ENDINGS.get(ending, "parquet" if start.startswith(PARQUET) else "csv")


def decode_file(table: Table, file: DroppedFile, read_at: datetime) -> Iterator[Piece]:
    """Some thousands at a time, for `in_sequence` to number. The file was opened with this table."""
    if file.format == "parquet":
        for run in file.runs():
            if columns := typed_columns(run, table, file.from_path, read_at):
                yield columns
            else:
                yield from (replace(one, has_floats=True) for one in _chunks([run.body()], file, read_at))
        return
    if file.format != "csv":
        yield from _chunks(file.bodies(), file, read_at)
        return
    sheet = file.sheet
    if sheet.header.start:
        log.info("The header is on line %s. The lines above it are passed over.", sheet.header.start + 1)
    for block in sheet.blocks():
        yield _columns(table, sheet, block, read_at)
    if sheet.totals and file.source.totals == "skip":
        log.info("Rows of totals passed over: %s.", sum(one.is_sure for one in sheet.totals.values()))
    if sheet.has_small_print and file.source.totals == "skip":
        log.info("The small print below the records is passed over.")


def _chunks(bodies: Iterable[Body], file: DroppedFile, read_at: datetime) -> Iterator[Chunk]:
    pages = ((Label(read_at, len(body.content), body.lines), body.content) for body in bodies)
    # However many pieces it is read in, a file is one page.
    return (replace(_with_fields(one, file.from_path), page_starts=[]) for one in chunks(pages, file.layout))


def _with_fields(chunk: Chunk, fields: dict[str, str | None]) -> Chunk:
    """They are put first, since of two fields with one name the later counts."""
    if not fields:
        return chunk
    start = encode(fields)[:-1]

    def extended(record: bytes) -> Raw:
        rest = record.lstrip()[1:].lstrip()
        is_object = record.lstrip().startswith(b"{")
        return Raw(start + (b"" if rest.startswith(b"}") else b",") + rest if is_object else record)

    twins = {at: fields | one if isinstance(one, dict) else one for at, one in chunk.twins.items()}
    return replace(chunk, raws=[extended(bytes(raw)) for raw in chunk.raws], twins=twins)


def _fields(table: Table, sheet: Sheet) -> object:
    """A record that has the header's names, those of the table's columns spelled as the table does."""
    taken = set(sheet.places.values())
    record = {name: None for at, name in enumerate(sheet.header.keys) if name and at not in taken}
    for name in [*sheet.places, *sheet.constants]:
        path = table.columns[name].path
        if all(isinstance(step, str) for step in path):
            record = JsonPath(path).put(record, {})
    return record


def _columns(table: Table, sheet: Sheet, block: Block, read_at: datetime) -> Columns:
    arrays, refused, mended = {}, {}, {}
    for name, column in table.columns.items():
        if (array := sheet.typed(block.cells, name)) is not None:
            arrays[name] = array
            continue
        texts, unspelled = sheet.texts(block.cells, name)
        mended[name] = with_nul(texts) if column.type.base == "text" else []
        texts = pc.replace_substring(texts, "\0", "\ufffd") if mended[name] else texts
        arrays[name], refused[name] = _convert(column, texts)
        if column.format != "iso" and (kinds := block.cells.kinds) is not None and name in sheet.places:
            # The format is for dates that are written as text, beside which a workbook may have real ones.
            is_moment = kinds[:, sheet.places[name]] == Kind.MOMENT
            real, unfit = _convert(
                column.model_copy(update={"format": "iso"}), pc.if_else(is_moment, texts, None)
            )
            arrays[name] = pc.if_else(is_moment, real, arrays[name])
            refused[name] = {at: why for at, why in refused[name].items() if not is_moment[at]} | unfit
        refused[name] |= unspelled
    moments = pa.repeat(pa.scalar(read_at, READ_AT.type), len(block.cells))
    original, header = partial(_original, sheet, block), _fields(table, sheet)
    return Columns(0, arrays, moments, original, refused, mended, block.faults, header=header, are_cells=True)


def _convert(column: Column, texts: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    return (from_json_texts if column.type.base in ("jsonb", "text[]") else from_texts)(column, texts)


def _original(sheet: Sheet, block: Block, index: int, name: str | None) -> tuple[str | None, str]:
    row = [cell.replace("\0", "\ufffd") for cell in block.cells.row(index)]
    record = row if index in block.cells.misshapen else dict(zip(sheet.header.keys, row, strict=True))
    cell = row[sheet.places[name]] if name and name in sheet.places else sheet.constants.get(name or "")
    return cell or None, encode(record).decode()
