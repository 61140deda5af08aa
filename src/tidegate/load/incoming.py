"""Copies a batch's rows into the warehouse, beside the table that they are for."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg import sql

from tidegate.config.table import Table
from tidegate.load.session_copy import copy_in_session, held_rows, holder_columns
from tidegate.load.target import each
from tidegate.meter import Report
from tidegate.stores.warehouse import Session


@contextmanager
def incoming(session: Session, table: Table, file: Path, report: Report) -> Iterator[sql.Composable]:
    """The rows as a subquery in the table's types. The caller holds the table's lock.

    They pass through an unlogged table, since a temporary one needs a further right.
    """
    holder = sql.Identifier("tidegate", _prefix(table) + secrets.token_hex(4))
    drop_copies(session, table)
    # An autovacuum's lock would keep it from being dropped.
    create = "CREATE UNLOGGED TABLE {} ({}) WITH (autovacuum_enabled = false)"
    session.execute(sql.SQL(create).format(holder, holder_columns(table.staged_types)))
    try:
        copy_in_session(session, holder, file, table.staged_types, report=report)
        analyze(session, holder, table)
        yield held_rows(holder, table.staged_types)
    finally:
        with suppress(psycopg.Error):
            drop_copies(session, table)


def analyze(session: Session, name: sql.Identifier, table: Table) -> None:
    """The planner must know whether to probe an index or to scan a table. A small sample of keys tells it."""
    statement = "SET default_statistics_target = 10; ANALYZE {} ({}); RESET default_statistics_target"
    session.execute(
        sql.SQL(statement).format(name, each("{0}", table.key or table.parent_key or ["_read_at"]))
    )


def _prefix(table: Table) -> str:
    return f"incoming_{hashlib.sha256(table.qualified_name.encode()).hexdigest()[:16]}_"


def drop_copies(session: Session, table: Table) -> None:
    """Also those of loads that were killed. One that is locked, as by a backup, is left to the next load."""
    find = "SELECT tablename FROM pg_tables WHERE schemaname = 'tidegate' AND starts_with(tablename, %s)"
    for (name,) in session.execute(find, [_prefix(table)]).fetchall():
        with suppress(psycopg.errors.LockNotAvailable), session.transaction():
            [(before,)] = session.execute("SHOW lock_timeout")
            drop = "SET LOCAL lock_timeout = '100ms'; DROP TABLE IF EXISTS {}; SET LOCAL lock_timeout = {}"
            session.execute(sql.SQL(drop).format(sql.Identifier("tidegate", name), before))
