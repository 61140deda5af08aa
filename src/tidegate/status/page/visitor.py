"""The person who asks for a page, and what they may see and do."""

from pathlib import Path
from typing import Protocol

from fastapi import HTTPException

from tidegate.config.parsed import table_names

# One answer for both cases, so that it does not tell which pipelines exist.
UNKNOWN = "There is no such pipeline, or you may not read its DAG."


class Visitor(Protocol):
    @property
    def name(self) -> str:
        """Their log-in."""

    def readable(self, dags: list[str]) -> set[str]: ...

    def may_trigger(self, dag: str) -> bool: ...

    def may_edit(self, dag: str | None) -> bool:
        """With no DAG: all of them, which is what the platform's own incidents take."""

    def record(self, event: str, dag: str | None, facts: dict[str, str]) -> None:
        """Write what they did into the audit log."""


def require(project: Path, name: str, visitor: Visitor) -> None:
    """That it is a pipeline or a mart, and that they may read it."""
    if name not in table_names(project) or not visitor.readable([name]):
        raise HTTPException(404, UNKNOWN)
