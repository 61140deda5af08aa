"""From an API's raw parts to pieces of records: pages of JSON, and answers that are files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from posixpath import dirname

from tidegate.config.paths import READ_AT_FIELD
from tidegate.config.table import Table
from tidegate.errors import BadConfig, BadData, Notice
from tidegate.sources.files.settings import FileFormat
from tidegate.sources.http.model import HttpSource
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Plan
from tidegate.stores.pages import is_file_part, open_file_part, read_parts
from tidegate.transform.chunks import Chunk, chunks
from tidegate.transform.json_body import decode
from tidegate.transform.rows import Piece, length_of


@dataclass(frozen=True)
class Decoder:
    batch: Batch
    unit: Plan
    source: HttpSource
    table: Table
    warnings: list[Notice]

    def pieces(self, parts: Iterable[str]) -> Iterator[Piece]:
        """No piece has records of two folders, and so none of two partitions."""
        position = 1
        for (_, is_file), run in groupby(parts, lambda part: (dirname(part), is_file_part(part))):
            for piece in (self._of_files if is_file else self._of_pages)(run, position):
                yield piece
                position += length_of(piece)

    def _of_pages(self, parts: Iterable[str], position: int) -> Iterator[Chunk]:
        is_stamped = any(column.path == READ_AT_FIELD for column in self.table.columns.values())
        # A folder has the answers of one request.
        for is_change, pages in groupby(read_parts(self.batch, parts), lambda page: page[0].is_change):
            if not (endpoint := self.source.changes if is_change else self.source):
                raise BadConfig(
                    f"Batch {self.batch.id} was read by `source.changes`, which is gone. Put it back."
                )
            layout = endpoint.layout._replace(read_at=self.unit.started_at if is_stamped else None)
            yield from chunks(pages, layout, position)

    def _of_files(self, parts: Iterable[str], position: int) -> Iterator[Piece]:
        from tidegate.sources.files.contents import read_file

        if names := [name for name, column in self.table.columns.items() if column.parent]:
            advice = f'Write `value: "{{{self.table.columns[names[0]].path}}}"` in place of `parent`.'
            raise BadConfig(f"table.columns.{names[0]}: the API answers with a file. {advice}")
        said = self.source.format if self.source.format != "zip" else None
        settings = FileFormat(format=said).model_copy(update={"records": self.source.records})
        settings = settings.model_copy(
            update={key: getattr(own, key) for key in own.model_fields_set}
            if (own := self.source.file)
            else {}
        )
        for part in parts:
            with open_file_part(self.batch, part) as (label, stream):
                parent, starts = label.parent and decode(label.parent), [(position, hash(label.parent))]
                its = settings.model_copy(update={"encoding": settings.encoding or label.encoding})
                try:
                    for piece in read_file(
                        stream, label.filename or "", its, self.table, label.read_at, self.warnings
                    ):
                        parents = [parent] * length_of(piece)
                        yield replace(piece, first_position=position, parents=parents, page_starts=starts)
                        position, starts = position + len(parents), []
                except BadData as error:
                    advice = "The keys for reading it stand under `source.file`."
                    raise BadData(f"The API's file cannot be read. {error} {advice}", error.code) from None
