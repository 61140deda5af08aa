"""Where alerts go, and how often."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from tidegate.spec.base import Model
from tidegate.spec.units import Duration, Names


def _each(pattern: str, what: str) -> AfterValidator:
    def check(names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(pattern, name):
                raise ValueError(f"{name!r} is not {what}.")
        return names

    return AfterValidator(check)


Addresses = Annotated[
    Names, _each(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", "an email address. Write a list, like [a@example.com]")
]
Webhooks = Annotated[
    Names, _each("[a-z][a-z0-9_]*", "a connection id. Name the connection that holds the channel's webhook")
]


class Channels(Model):
    """Each key is a module in `tidegate.alerts.channels`."""

    email: Addresses = ()
    """Who is written to, through the connection `smtp_default`."""
    slack: Webhooks = ("slack",)
    """The connections of the Slack webhooks that are posted to."""

    def route(self, *, defaults: bool = False) -> dict[str, list[str]]:
        keys = [key for key in Channels.model_fields if defaults or key in self.model_fields_set]
        return {key: list(getattr(self, key)) for key in keys}


class Alerts(Channels):
    """A pipeline's alerts. A channel that it leaves out is as in tidegate.yml."""

    on_success: bool = False
    """Also announce each load."""


class PlatformAlerts(Channels):
    """Where the platform's own alerts go, and those of a pipeline that does not say."""

    remind_every: Duration = timedelta(hours=4)
    """How often an open failure is sent again."""
    warn_every: Duration = timedelta(days=1)
    """How long the same warning is held back."""
    grace: Duration = timedelta(seconds=15)
    """How long a store or a part of Airflow may be down, as in a restart, before the watchdog alerts."""
    runbook_url: str = Field("docs/runbook.md", pattern=r"^[^\s<>|#]+$")
    """Where people read the runbook."""
