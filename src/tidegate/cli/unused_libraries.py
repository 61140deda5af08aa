"""Keeps libraries from importing others that a command will not use. It lasts as long as the process."""

import sys

from tidegate.engine.commands import Command
from tidegate.quality import compat


def leave_out(command: Command) -> None:
    """Before any thread starts."""
    if not command.may_validate_in_sql:
        compat.forgo_sql()
    if command.action == "transform" and "pandas" not in sys.modules:
        import pyarrow as pa

        # Arrow looks for pandas when it makes its first array, and imports it in 0.2 s if it is there.
        sys.modules["pandas"] = None  # type: ignore[assignment]
        pa.array([])
        del sys.modules["pandas"]
