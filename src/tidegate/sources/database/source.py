"""A database as a source."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tidegate.config.table import Table
from tidegate.sources.database.model import DatabaseSource
from tidegate.sources.protocol import Listener, Reader
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Dataset, Plan, Raw

if TYPE_CHECKING:
    import pyarrow as pa

    from tidegate.transform.rows import Columns, Piece


class DatabaseReader(Reader[DatabaseSource]):
    @staticmethod
    def preload() -> None:
        import pandas  # noqa: F401 - Arrow would import it for the first part, when no core is idle

    def read(self, batch: Batch, unit: Plan, listener: Listener | None) -> Raw:
        from tidegate.sources.database.reading import Reading

        return Reading(batch, self, unit, listener).run()

    def dataset(self, batch: Batch) -> Dataset:
        from tidegate.sources.database.server import server_of

        server = server_of(self.source.connection)
        given, parts = server.connection, (self.source.table or "").split(".")
        if given.conn_type == "postgres" and self.source.table:
            parts = [given.schema or given.login or "", *["public", *parts][-2:]]
        elif len(parts) == 1:
            parts.insert(0, given.schema or "")
        namespace = f"{given.conn_type}://{given.host}:{given.port or server.usual_port}"
        return Dataset(namespace, ".".join(filter(None, parts)) or self.pipeline.name)

    def decode(self, batch: Batch, unit: Plan, parts: Iterable[str]) -> Iterator["Piece"]:
        from tidegate.sources.database.decoding import decode_rows

        return decode_rows(batch, unit, self.pipeline.table.as_read, parts, self.warnings)

    def decode_keys(self, batch: Batch, parts: Iterable[str], table: Table) -> Iterator["Piece"]:
        from tidegate.sources.database.decoding import decode_keys

        return decode_keys(batch, table, parts)

    def decode_native(self, batch: Batch, native: "pa.Table", table: Table) -> "Columns":
        from tidegate.sources.database.decoding import decode_values

        return decode_values(batch, table, native, self.warnings)
