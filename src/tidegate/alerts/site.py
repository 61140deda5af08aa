"""What a process that sends alerts knows of its surroundings."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tidegate.alerts.channels import channel
from tidegate.alerts.ledger import Subject
from tidegate.alerts.record import FindConnection, from_environment
from tidegate.errors import BadConfig
from tidegate.spec.alerts import PlatformAlerts
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.platform import read_platform
from tidegate.spec.project import pipeline_names, read_pipeline
from tidegate.stores.connections import Connection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    project: Path
    find: FindConnection = from_environment
    default_ui_url: str = ""

    @cached_property
    def settings(self) -> PlatformAlerts:
        try:
            return read_platform(self.project).alerts
        except BadConfig as error:
            log.warning("Alerts go on with their default settings: %s", error)
            return PlatformAlerts()

    @property
    def ui_url(self) -> str:
        return (os.environ.get("TIDEGATE_UI_URL") or self.default_ui_url).rstrip("/")

    def connection(self, name: str, to: str) -> Connection | None:
        try:
            return self.find(channel(name).connection_id(to))
        except BadConfig as error:
            log.warning("%s", error)
            return None

    def recipients(self, subject: Subject) -> list[tuple[str, str]]:
        """Each channel and recipient. A channel whose connection is not set is not used."""
        found = []
        for name, default in self.settings.route(defaults=True).items():
            wanted = subject.route.get(name, default) if subject.name else default or self._everyone(name)
            reachable = [to for to in wanted if self.connection(name, to)]
            if wanted and not reachable:
                log.warning("No connection is set for %s to %s.", name, ", ".join(wanted))
                reachable = [to for to in default if self.connection(name, to)]
            found += [(name, to) for to in dict.fromkeys(reachable)]
        return found

    def _everyone(self, name: str) -> list[str]:
        """With nobody named for the platform, its outage concerns all whom a pipeline names."""
        found = []
        for pipeline in pipeline_names(self.project):
            with suppress(BadConfig):
                found += read_pipeline(self.project, pipeline).alerts.route().get(name, [])
        return found


def subject_of(pipeline: Pipeline) -> Subject:
    return Subject(
        name=pipeline.name,
        owner=pipeline.owner,
        table=pipeline.table.qualified_name,
        route=pipeline.alerts.route(),
    )
