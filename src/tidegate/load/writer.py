"""The `Writer` that a write mode is given."""

from tidegate.load import merge, missing, replace, versions
from tidegate.load.target import Target


class TableWriter(Target):
    merge = merge.merge
    replace = replace.replace
    append = versions.append
    history = versions.history
    settle_missing = missing.settle_missing
