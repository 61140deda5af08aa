"""An HTTP API as a source."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tidegate.config.connections import read_connection
from tidegate.errors import Parked, Temporary
from tidegate.meter import meter
from tidegate.sources.http.model import HttpSource
from tidegate.sources.protocol import Listener, Reader
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Dataset, Manifest, Plan, Raw
from tidegate.stores.pages import is_file_part

if TYPE_CHECKING:
    from tidegate.transform.rows import Piece

_MOST_IDLE_PARKINGS = 3


class _Parkings(Manifest, frozen=True, kw_only=True):
    bucket = "raw"
    filename = "parkings.json"
    idle: int = 0
    """The tries in a row that the quota ended before they had saved anything."""


class HttpReader(Reader[HttpSource]):
    def read(self, batch: Batch, unit: Plan, listener: Listener | None) -> Raw:
        from tidegate.sources.http.api import Api
        from tidegate.sources.http.partitions import Partitions, within_reach
        from tidegate.sources.http.reading import Reading

        try:
            with ExitStack() as stack:
                is_paced = self.source.rate_limit and not unit.limit  # a preview has no warehouse
                session = stack.enter_context(batch.warehouse.session()) if is_paced else None
                stack.enter_context(closing((api := Api(self.source, batch.scratch, session)).client))
                report = stack.enter_context(meter("extract"))
                if self.source.for_each:
                    return Partitions(batch, api, unit, report, listener).read()
                return Reading(batch, api, within_reach(api, unit), {}, listener).run(report)
        except Parked as parked:
            idle = 0 if parked.has_advanced else (batch.read(_Parkings) or _Parkings()).idle + 1
            batch.write(_Parkings(idle=idle % (_MOST_IDLE_PARKINGS + 1)))
            if idle > _MOST_IDLE_PARKINGS:
                raise Temporary(
                    f"{parked} No progress was made in {idle} tries in a row.", "source"
                ) from None
            raise

    def dataset(self, batch: Batch) -> Dataset:
        """A query, or a path in the connection's host, may hold a secret."""
        from tidegate.sources.http.addresses import base_url

        name, place = self.source.connection, urlsplit(self.source.url or self.source.path or "")
        host = urlsplit(base_url(name, read_connection(name))) if name and not place.netloc else place
        return Dataset(f"{host.scheme}://{host.netloc.rpartition('@')[2]}", f"/{place.path.lstrip('/')}")

    def stands_alone(self, part: str) -> bool:
        return not is_file_part(part)

    def decode(self, batch: Batch, unit: Plan, parts: Iterable[str]) -> Iterator["Piece"]:
        from tidegate.sources.http.decoding import Decoder

        return Decoder(batch, unit, self.source, self.pipeline.table, self.warnings).pieces(parts)
