"""One module for each way of reaching people, named after its key in `tidegate.spec.alerts.Channels`."""

from importlib import import_module
from typing import Protocol, cast

from tidegate.alerts.ledger import Letter
from tidegate.stores.connections import Connection

TIMEOUT_SECONDS = 10


class Refused(Exception):
    """The channel works, and would not take this one message."""


class Channel(Protocol):
    def connection_id(self, to: str) -> str:
        """The connection through which this recipient is reached."""

    def send(self, connection: Connection, letter: Letter) -> None:
        """Raise if it was not taken. The error is logged, so it must hold no secret."""


def channel(name: str) -> Channel:
    return cast(Channel, import_module(f"{__name__}.{name}"))
