"""The cluster's inbox, at the address that `make kind-up` prints."""

from dataclasses import dataclass
from datetime import UTC, datetime

from tests.e2e.airflow_api import Api, wait_for


@dataclass(frozen=True)
class Alert:
    """One message, as both channels got it."""

    slack: dict
    email: dict

    @property
    def times(self) -> list[datetime]:
        return sorted(datetime.fromisoformat(message["at"]) for message in (self.slack, self.email))

    def lacks(self, *phrases: str) -> list[str]:
        return [one for one in phrases if one not in self.slack["text"] or one not in self.email["text"]]


class Inbox(Api):
    """Sees only what arrives after it was made."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.since = datetime.now(UTC)

    def messages(self) -> list[dict]:
        return [
            one for one in self.json("GET", "/messages") if datetime.fromisoformat(one["at"]) > self.since
        ]

    def alert(self, subject: str, seconds: float = 300) -> Alert:
        def arrived():
            found = [message for message in self.messages() if message["subject"] == subject]
            return found if {message["channel"] for message in found} == {"slack", "email"} else None

        found = wait_for(f"{subject!r} in both channels", arrived, seconds)
        assert len(found) == 2, f"{subject!r} was sent more than once."
        return Alert(**{message["channel"]: message for message in found})
