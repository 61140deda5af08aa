"""The write modes, by name."""

from collections.abc import Callable

from tidegate.load.merge import merge
from tidegate.load.missing import settle_missing
from tidegate.load.replace import replace
from tidegate.load.target import Target
from tidegate.load.versions import append, history
from tidegate.spec.table import Mode

WRITES: dict[Mode, Callable[[Target], tuple[int, int]]] = {
    "merge": lambda target: (merge(target), settle_missing(target)),
    "append": lambda target: (append(target), 0),
    "replace": replace,
    "replace_window": replace,
    "history": lambda target: (history(target), settle_missing(target)),
}
"""Each gives the rows that it wrote, and the published rows that the batch no longer had."""
