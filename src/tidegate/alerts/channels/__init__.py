"""One module for each way of reaching people. Its name is its key under `alerts` in a file.

Reading any file imports them all, so each imports its client only when it sends.
"""

import pkgutil
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, cast

from msgspec import Struct, field

if TYPE_CHECKING:
    from tidegate.config.connections import Connection

TIMEOUT_SECONDS = 10

Recipient = tuple[str, str]
"""A channel, and one of the names under its key."""


class Message(Struct, frozen=True, kw_only=True):
    """What every channel shows, as plain text."""

    headline: str
    tone: Literal["bad", "warning", "good"]
    details: list[str] = []
    """These may quote the source."""
    facts: dict[str, str] = {}
    advice: str = ""
    links: dict[str, str] = {}


class Notification(Struct, kw_only=True):
    """A message that one recipient has yet to get."""

    id: str
    channel: str = field(name="via", default="")
    to: str = field(name="recipient", default="")
    older_channel: str = field(name="channel", default="")
    older_to: str = field(name="to", default="")
    """For 0.1.0, which after a rollback sends nothing at all while a channel that it lacks has a message."""
    message: Message
    written_at: datetime
    claimed_until: datetime | None = None
    dedup_key: str = ""
    """For a pager: the incident that this triggers or, with a good tone, resolves."""
    lost: int = 0
    """If it stands for messages that were given up, their number."""

    def __post_init__(self) -> None:
        self.channel, self.to = self.channel or self.older_channel, self.to or self.older_to
        # It passes over a webhook that has no connection.
        is_known = self.channel in ("email", "slack")
        self.older_channel, self.older_to = self.recipient if is_known else ("slack", "-")

    @property
    def recipient(self) -> Recipient:
        return self.channel, self.to


class Delivery(Struct, kw_only=True):
    """How sending to one recipient has lately gone."""

    sent_at: datetime | None = None
    error: str = ""
    """Why the last try failed."""
    was_dead: bool = False
    """The watchdog has reported it, and it has taken nothing since."""
    was_named: bool = False
    """A file named it while it was dead."""


class Recipients(NamedTuple):
    """What a file lists under the channel's key."""

    meaning: str
    pattern: str
    expected: str
    """Follows "is not" in the mistake for a name that does not fit the pattern."""
    default: tuple[str, ...] = ()
    pause_seconds: float = 0
    """The least time between two messages to one recipient."""
    are_pagers: bool = False
    """They keep incidents open, so each gets a trigger and a resolve for each failure, and nothing else."""


class NotSent(Exception):
    """The connection does not work now. The text is logged and shown, so it holds no secret."""


class NotForRecipient(NotSent):
    """The connection works, and may reach its other recipients."""


class Refused(NotForRecipient):
    """The fault may lie in what the message says."""


class Channel(Protocol):
    RECIPIENTS: Recipients

    def connection_id(self, to: str) -> str:
        """The connection through which this recipient is reached."""

    def send(self, connection: "Connection", notification: Notification) -> None:
        """Raise `NotSent` if it was not taken. Of any other error, only the type is shown."""


def timeout_of(connection: "Connection") -> float:
    return float(connection.extras.get("timeout") or TIMEOUT_SECONDS)


def label(recipient: Recipient) -> str:
    return "{} to {}".format(*recipient)


def channel_names() -> list[str]:
    return sorted(one.name for one in pkgutil.iter_modules(__path__) if not one.name.startswith("_"))


def channel(name: str) -> Channel:
    return cast(Channel, import_module(f"{__name__}.{name}"))
