"""Keeps libraries from importing others that a command will not use. It lasts as long as the process."""

from tidegate.engine.commands import Command
from tidegate.quality import compat
from tidegate.quality.imports import hidden


def leave_out(command: Command) -> None:
    if not command.may_validate_in_sql:
        compat.forgo_sql()
    if command.action == "transform":
        import pyarrow as pa

        # Arrow looks for pandas when it makes its first array, and imports it in 0.2 s if it is there.
        with hidden(["pandas"]):
            pa.array([])
