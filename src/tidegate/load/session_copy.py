"""Copies a staged file into a table, through the session itself."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
from psycopg import sql

from tidegate.config.columns import ColumnType
from tidegate.load.binary_rows import HEADER, TRAILER, binary_rows, has_form
from tidegate.load.target import each, each_typed
from tidegate.meter import Report
from tidegate.stores.staged_rows import READ_AT
from tidegate.stores.warehouse import Session

Types = Mapping[str, ColumnType]
"""Of a staged file's columns, without `_read_at`."""

_ROWS_AT_A_TIME = 16_384  # which stay in the processor's cache


def holder_columns(types: Types) -> sql.Composable:
    """Of a table that only holds a file's rows. A type that has no binary form here is held as text."""
    held = {name: kind if has_form(kind) else "text" for name, kind in _with_read_at(types).items()}
    return each_typed("{0} {1}", held)


def held_rows(holder: sql.Identifier, types: Types) -> sql.Composable:
    """A subquery for the rows of such a table, in their own types."""
    return sql.SQL("(SELECT {} FROM {})").format(each_typed("{0}::{1} AS {0}", _with_read_at(types)), holder)


def copy_in_session(
    session: Session,
    table: sql.Identifier,
    file: Path,
    types: Types,
    stamps: Mapping[str, str] | None = None,
    report: Report = lambda *_: None,
) -> int:
    """`stamps` are further columns, each with the text that all rows get. It gives the number of rows."""
    types, stamps = _with_read_at(types), stamps or {}
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
        table, each("{0}", [*types, *stamps])
    )

    def groups(rows: pq.ParquetFile) -> Iterator[list[memoryview]]:
        done = 0
        # A row group has a bounded size, however long its rows are.
        for number in range(rows.num_row_groups):
            runs = (group := rows.read_row_group(number, use_threads=False)).to_batches(_ROWS_AT_A_TIME)
            yield [binary_rows(run, types.values(), *stamps.values()) for run in runs if len(run)]
            report(done := done + len(group), rows.metadata.num_rows)

    # Arrow would else read the whole file ahead.
    with pq.ParquetFile(file, pre_buffer=False) as rows, session.cursor() as cursor:
        with ThreadPoolExecutor(1) as pool, cursor.copy(statement) as copy:
            encoded = groups(rows)
            blocks: list[memoryview] | None = [memoryview(HEADER)]
            while blocks is not None:
                # The next group is made while Postgres takes this one.
                upcoming = pool.submit(next, encoded, None)
                for block in blocks:
                    copy.write(block)
                blocks = upcoming.result()
            copy.write(TRAILER)
        return cursor.rowcount


def _with_read_at(types: Types) -> Types:
    return {**types, READ_AT.name: ColumnType("timestamptz")}
