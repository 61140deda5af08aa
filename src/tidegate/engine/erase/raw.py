"""Finds the erased keys in one batch's raw objects, and takes them out."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from dataclasses import replace as changed
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO, cast

import msgspec
import zstandard
from msgspec.structs import replace

from tidegate.config.columns import Column, ColumnType, Unread
from tidegate.config.paths import JsonPath, walk
from tidegate.config.pipeline import Pipeline
from tidegate.config.project import Definition
from tidegate.config.table import Table
from tidegate.engine.erase.folders import Folder
from tidegate.engine.erase.keys import columns_in
from tidegate.engine.erase.mentions import Mentions, spellings
from tidegate.engine.erase.pieces import parsed
from tidegate.engine.erase.remains import LISTED, is_remains, write_remains
from tidegate.engine.erase.sieve import Sieve, decoded, decoded_keys
from tidegate.engine.plan import Cuts
from tidegate.errors import BadConfig, BadData
from tidegate.sources.protocol import reader_of
from tidegate.stores.batch import Batch, encode
from tidegate.stores.erasures import Erasures
from tidegate.stores.manifests import Checkpoint, Plan, Raw
from tidegate.stores.pages import read_parts
from tidegate.stores.versions import Version
from tidegate.transform.chunks import Chunk
from tidegate.transform.json_body import decode
from tidegate.transform.rows import Piece

Note = Callable[[Plan, Piece, set[int]], None]
"""Is told of each piece that has erased records, with their indexes."""

_BLOCK = 2**22
_UNREAD: dict[str, Column] = {
    "$unread": Unread.model_construct(type=ColumnType("text"), path=JsonPath(["$unread"]))
}


@dataclass
class RawBatch:
    folder: Folder
    definition: Definition
    """Today's."""
    raw: Raw | None = None
    """None until its extract has ended."""
    unit: Plan | None = None
    """By which it was found to hold an erased key."""
    positions: list[int] = field(default_factory=list)
    is_readable: bool = False
    is_doomed: bool = False
    """It cannot be read, and is to go whole."""
    met: set[str] = field(default_factory=set)
    """The digests of the erased keys that it was found to have."""
    _listed: int = 0
    """The erased keys among those that the source listed beside its rows."""

    @property
    def erased_positions(self) -> list[int]:
        """Also those of earlier erasures."""
        return [*(self.raw.erased_positions if self.raw else []), *self.positions]

    def survey(self, erasures: Erasures, note: Note | None = None) -> None:
        """By today's file and by the batch's own, since either may be the one that can read it."""
        self.raw = self.folder.batch.read(Raw)
        self.unit, self.positions, self.is_readable = None, [], not self.parts
        with tempfile.TemporaryDirectory(dir=self.folder.batch.scratch) as scratch:
            batch = changed(self.folder.batch, scratch=Path(scratch))
            for unit in [] if self.is_readable else self._units():
                with suppress(BadData, BadConfig):
                    self.positions = self._find(batch, unit, erasures, note)
                    self.is_readable = True
                    if self.positions or self._listed or self._lists_erased_parent(unit, erasures):
                        self.unit = unit
                        return

    @property
    def parts(self) -> list[str]:
        if self.raw:
            return self.raw.parts
        return sorted({self.folder.name_of(one) for one in self.folder.versions if _is_part(one)})

    def _units(self) -> list[Plan]:
        today = self.definition
        if not (started := self.raw or self.folder.batch.read(Checkpoint)):
            return (
                []
                if today.source_model.batch_per_file
                else [Plan(definition=today, started_at=datetime.now(UTC))]
            )
        own = started.plan.definition
        is_same = all(own.pipeline_data[key] == today.pipeline_data[key] for key in ("source", "table"))
        by_today = [started.plan.under(today)] if own.source_model is today.source_model else []
        return by_today if is_same else [*by_today, started.plan]

    def _find(self, batch: Batch, unit: Plan, erasures: Erasures, note: Note | None) -> list[int]:
        pipeline, positions = unit.definition.pipeline(), []
        sieve = Sieve(pipeline, erasures)
        for piece in decoded(batch, reader_of(pipeline), unit, self.parts):
            if (found := set().union(*sieve.find(piece))) and note:
                note(unit, piece, found)
            positions += [piece.first_position + index for index in sorted(found)]
        self._listed = sum(len(sieve.find(piece)[0]) for piece in self._listed_keys(batch, pipeline))
        self.met |= sieve.met
        return positions

    def _lists_erased_parent(self, unit: Plan, erasures: Erasures) -> bool:
        """A parent's record is landed even if it has no children.

        A record may name its parent in a field of its own, so any field of a parent may have the value.
        """
        pipeline = unit.definition.pipeline()
        if not pipeline.source.has_parents:
            return False
        sought = {
            digest
            for keys in erasures.keys
            if (columns := columns_in(pipeline.table, keys)).keys() != set(pipeline.table.key)
            or any(one.parent or one.has_placeholders for one in columns.values())
            for digest in keys.digests
        }
        sieve, met = Sieve(pipeline, erasures), set[str]()
        for label, body in read_parts(self.folder.batch, self.parts if sought else ()):
            lines = (body.splitlines() if label.lines else [body]) if label.is_parent else []
            records = [parsed(line.decode("utf-8-sig", "replace")) for line in lines]
            if objects := [one for _, one in walk(records) if isinstance(one, dict)]:
                nothing = [msgspec.Raw(b"{}")] * len(objects)
                sieve.find(Chunk(1, nothing, objects, [(label.read_at, len(objects))]))
                values = (value for one in objects for value in one.values() if type(value) in (str, int))
                met |= sought.intersection(erasures.digest([str(value)]) for value in values)
        self.met |= met | sieve.met
        return bool(met | sieve.met)

    def clean(self, erasures: Erasures, mentions: Mentions) -> int:
        """Give the number of versions that were removed. A kill at any point leaves the batch whole."""
        if not self.raw and (self.unit or not self.is_readable):
            # A retry of the extract starts anew.
            return self.folder.remove(lambda one: self.folder.name_of(one) != Cuts.filename)
        if not self.is_readable:
            return self.folder.remove(lambda _: self.is_doomed)
        is_changed = bool(self.unit)
        while self.raw and self.unit:
            self._rewrite(self.raw, self.unit, erasures, mentions)
            self.survey(erasures)
        documents = [one for one in self.folder.current() if not _is_part(one)]
        for name in map(self.folder.name_of, documents):
            is_changed |= self._withhold(name, mentions)
        return (self.folder.listed_again() if is_changed else self.folder).remove(self._is_left_over)

    def _rewrite(self, raw: Raw, unit: Plan, erasures: Erasures, mentions: Mentions) -> None:
        with tempfile.TemporaryDirectory(dir=self.folder.batch.scratch) as scratch:
            batch = changed(self.folder.batch, scratch=Path(scratch))
            try:
                parts = write_remains(batch, unit, self._remaining(batch, unit, erasures, _UNREAD))
            except BadData:  # a field that no column reads may be one that cannot be read
                parts = write_remains(batch, unit, self._remaining(batch, unit, erasures, {}))
        positions = sorted(self.erased_positions)
        listed = raw.listed_keys and raw.listed_keys - self._listed
        raw = replace(raw, parts=parts, edges=[], listed_keys=listed)
        raw = replace(raw, erased=len(positions), erased_positions=positions)
        document = mentions.document(decode(encode(raw)), anyway=True)
        batch.lake.put("raw", batch.key(Raw.filename), encode(document))

    def _remaining(
        self, batch: Batch, unit: Plan, erasures: Erasures, more: dict[str, Column]
    ) -> Iterator[tuple[str | None, Table, Piece]]:
        """A child table has none of its own, since its rows come from its parent's records."""
        own = unit.definition.pipeline()
        sieve = Sieve(own, erasures)
        for definition in (
            one for one in unit.definition.tables() if one.table not in own.table.child_tables
        ):
            pipeline = definition.pipeline()
            table = pipeline.table.model_copy(update={"columns": pipeline.table.columns | more})
            reader = reader_of(pipeline.model_copy(update={"table": table}))
            pieces = decoded(batch, reader, unit.under(definition), self.parts)
            for piece in pieces if definition.table else sieve.sifted(pieces):
                yield definition.table, table.as_read, piece
        yield from ((LISTED, own.table, piece) for piece in sieve.sifted(self._listed_keys(batch, own)))

    def _listed_keys(self, batch: Batch, pipeline: Pipeline) -> Iterator[Piece]:
        if self.raw and self.raw.listed_keys and pipeline.table.key:
            columns = {name: pipeline.table.columns[name] for name in pipeline.table.key}
            table = pipeline.table.model_copy(update={"columns": columns, "children": ()})
            yield from decoded_keys(batch, reader_of(pipeline), self.parts, table)

    def _withhold(self, name: str, mentions: Mentions) -> bool:
        batch = self.folder.batch
        content = batch.lake.get("raw", batch.key(name)) or b""
        document = parsed(content.decode(errors="replace"))
        if (withheld := mentions.document(document, anyway=False)) != document:
            batch.lake.put("raw", batch.key(name), encode(withheld))
        return bool(withheld != document)

    def _is_left_over(self, version: Version) -> bool:
        """Such as the parts that were rewritten, those of an earlier try, checkpoints and exports' notes."""
        name, is_rewritten = self.folder.name_of(version), any(map(is_remains, self.parts))
        is_spent = bool(self.raw) and PurePosixPath(name).name == Checkpoint.filename
        if not version.is_latest or version.is_marker or is_spent:
            return True
        is_needed = not (_is_part(version) or is_rewritten) or name in (Raw.filename, Cuts.filename)
        return name not in self.parts and not is_needed

    def spells(self, keys: set[str]) -> bool:
        """For a batch that cannot be decoded: whether its bytes have one of the values as a word."""
        words = b"|".join(re.escape(one.encode()) for key in keys for one in spellings(key))
        pattern = re.compile(rb"(?<![0-9A-Za-z])(?:%b)(?![0-9A-Za-z])" % words)
        for version in filter(_is_part, self.folder.versions) if keys else ():
            with (
                suppress(zstandard.ZstdError, gzip.BadGzipFile, zlib.error, EOFError),
                self.folder.opened(version) as file,
            ):
                stream, end = _unpacked(file), b""
                while block := stream.read(_BLOCK).replace(b"\0", b""):  # as in UTF-16
                    if pattern.search(end + block):
                        return True
                    end = block[-4096:]
        return False


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    start = file.read(4)
    file.seek(0)
    if start == zstandard.FRAME_HEADER:
        return zstandard.ZstdDecompressor().stream_reader(file)
    return cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if start.startswith(b"\x1f\x8b") else file


def _is_part(version: Version) -> bool:
    return not version.is_marker and not version.key.endswith(".json")
