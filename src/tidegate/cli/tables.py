"""Tables on standard output."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def screen() -> Console:
    """In a pipe it is wide enough for each row to stay on one line."""
    console = Console()
    return console if console.is_terminal else Console(width=2_000)


def plain_table(*headings: Text | str) -> Table:
    return Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
