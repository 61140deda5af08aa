"""The open incidents, from whichever store answers in time."""

from functools import partial

import msgspec

from tidegate.alerts.record import open_record
from tidegate.errors import Temporary
from tidegate.status.model import OpenIncident
from tidegate.status.patience import from_lake
from tidegate.stores.connections import read_connection


def read_incidents(*, with_warehouse: bool) -> tuple[list[OpenIncident], list[str]]:
    """The incidents, worst and then oldest first, and what is wrong with the stores that keep them."""
    warehouse = ["warehouse"] if with_warehouse else []
    try:
        return from_lake(partial(_read, [*warehouse, "lake"]))
    except Temporary as error:
        incidents, troubles = _read(warehouse)
        return incidents, [*troubles, str(error)]


def _read(stores: list[str]) -> tuple[list[OpenIncident], list[str]]:
    with open_record(lambda store: read_connection(store) if store in stores else None) as record:
        found = list(record.read().incidents.values())
    incidents = msgspec.convert(found, list[OpenIncident], from_attributes=True)
    incidents.sort(key=lambda one: (one.severity, one.pipeline is not None, one.opened_at))
    return incidents, list(record.down.values())
