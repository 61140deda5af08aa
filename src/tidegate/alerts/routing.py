"""Who gets an alert, through which connection, and with which settings."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tidegate.alerts.channels import Recipient, channel, channel_names
from tidegate.alerts.ledger import FindConnection, Route, Subject
from tidegate.config import documents
from tidegate.config.alerts import Channels, PlatformAlerts
from tidegate.config.connections import connection_if_set
from tidegate.config.mart import Mart, header_of
from tidegate.config.parsed import table_names
from tidegate.config.pipeline import Pipeline
from tidegate.config.platform import FILENAME, read_platform
from tidegate.config.project import files_named
from tidegate.errors import BadConfig

C = TypeVar("C", bound=Channels)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Routing:
    project: Path
    find: FindConnection = connection_if_set
    default_ui_url: str = ""

    @cached_property
    def settings(self) -> PlatformAlerts:
        try:
            return read_platform(self.project).alerts
        except BadConfig as error:
            log.warning("Alerts go on with the settings that can be read: %s", error)
            return _salvage(PlatformAlerts, [self.project / FILENAME])

    def route_of(self, name: str) -> Route:
        """A pipeline's or a mart's own recipients, even where the rest of its file has a mistake."""
        files = [*files_named(self.project, "pipelines", name), f"dags/{name}.sql"]
        return _salvage(Channels, [self.project / file for file in files]).route()

    @property
    def ui_url(self) -> str:
        return (os.environ.get("TIDEGATE_UI_URL") or self.default_ui_url).rstrip("/")

    def recipients(self, subject: Subject) -> list[Recipient]:
        """The platform's stand in where none of a channel's connections is set."""
        found, defaults = [], self.settings.route(defaults=True)
        for name in channel_names():
            wanted = subject.route.get(name, defaults[name])
            # An alert about the platform or about a broken file must reach somebody.
            if not wanted and name not in subject.route and subject.owner is None:
                wanted = [to for route in self._all_routes for to in route.get(name, [])]
            if wanted and not any(self._is_set(name, to) for to in wanted):
                wanted = [*wanted, *defaults[name]]
            found += [(name, to) for to in dict.fromkeys(wanted) if self._is_used(name, to)]
        return found

    def takes_failures_only(self, subject: Subject, recipient: Recipient) -> bool:
        listed = {*self.settings.failures_only, *subject.route.get("failures_only", [])}
        return channel(recipient[0]).RECIPIENTS.are_pagers or not listed.isdisjoint(recipient)

    def is_named(self, recipient: Recipient) -> bool:
        """By tidegate.yml, a pipeline or a mart, and in use."""
        name, to = recipient
        routes = [self.settings.route(defaults=True), *self._all_routes]
        return any(to in route.get(name, []) for route in routes) and self._is_used(name, to)

    def _is_used(self, name: str, to: str) -> bool:
        """A team may do without a channel's usual connection. For any other, the messages wait."""
        is_usual = channel(name).connection_id(to) == channel(name).connection_id(name)
        return self._is_set(name, to) or not (is_usual or os.environ.get("TIDEGATE_SKIP_UNSET_CHANNELS"))

    def _is_set(self, name: str, to: str) -> bool:
        try:
            return self.find(channel(name).connection_id(to)) is not None
        except BadConfig:
            return True  # so its messages wait, and the mistake becomes an incident

    @cached_property
    def _all_routes(self) -> list[Route]:
        """With nobody named for the platform, its outage concerns all whom a file names."""
        return [self.route_of(name) for name in table_names(self.project)]


def _salvage(model: type[C], files: Iterable[Path]) -> C:
    """Those of a file's keys under `alerts` that are valid, each validated with the valid ones before it."""
    valid: dict[str, object] = {}
    for file in files:
        with suppress(BadConfig, OSError, UnicodeError, LookupError, TypeError, AttributeError):
            content = header_of(file.read_text("utf-8-sig")) if file.suffix == ".sql" else file.read_bytes()
            given = documents.load(content, file.name)["alerts"]
            for key, value in sorted(given.items(), key=lambda pair: pair[0] == "failures_only"):
                with suppress(BadConfig):
                    documents.validate(model, valid | {key: value}, file.name)
                    valid[key] = value
    return model.model_validate(valid)


def subject_of(declared: Pipeline | Mart) -> Subject:
    table = declared.table if isinstance(declared, Mart) else declared.table.qualified_name
    is_mart, route = isinstance(declared, Mart), declared.alerts.route()
    return Subject(name=declared.name, owner=declared.owner, table=table, is_mart=is_mart, route=route)
