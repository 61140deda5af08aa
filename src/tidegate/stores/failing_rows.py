"""The rows that failed a batch's expectations: one file of JSON Lines, beside its verdict."""

from collections.abc import Iterator
from contextlib import closing

import msgspec

from tidegate.stores.lake import Lake

FILENAME = "failing-rows.jsonl"

Row = dict[str, str | None]
"""By column, as Postgres spells the values."""


class FailingRow(msgspec.Struct, frozen=True):
    finding: int
    """Its place among the verdict's findings, from 0."""
    row: Row


def read(lake: Lake, key: str) -> Iterator[FailingRow] | None:
    """As they arrive, since a million rows may fail. None if there is no such file."""
    with lake.opened("reports", key) as found:
        if not found:
            return None
        body = found["Body"]

    def rows() -> Iterator[FailingRow]:
        with lake.explained("reports"), closing(body):
            yield from map(msgspec.json.Decoder(FailingRow).decode, body.iter_lines(2**20))

    return rows()
