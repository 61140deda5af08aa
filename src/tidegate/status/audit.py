"""Reads of the audit tables. Each follows an index from the newest row, and stops once it has enough."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from tidegate.status.model import Gate, RejectedRecord, Run
from tidegate.stores.connections import read_connection
from tidegate.stores.warehouse import Session, Warehouse

CONNECT_SECONDS = 4
_SETTINGS = "SET TIME ZONE 'UTC'; SET statement_timeout = '5s'; SET jit = off"
_LATEST = """
    SELECT name, run.* FROM unnest(%s::text[]) name, LATERAL (
        SELECT batch, status, stage, started_at, extract(epoch FROM finished_at - started_at)::float8,
            extracted, loaded, rejected, backfill, accepted_by, error, warnings
        FROM tidegate.runs WHERE pipeline = name ORDER BY started_at DESC LIMIT %s
    ) run ORDER BY started_at DESC
"""
_GATES = """
    SELECT name, run.* FROM unnest(%s::text[]) name, LATERAL (
        SELECT batch, CASE
            WHEN status = 'failed' THEN 'stopped'
            WHEN EXISTS (SELECT FROM unnest(warnings) one WHERE one ~ '^(Expectation|Volume):') THEN 'warned'
            ELSE 'passed' END
        FROM tidegate.runs WHERE pipeline = name AND (status = 'loaded' OR stage = 'validate')
        ORDER BY started_at DESC LIMIT 1
    ) run
"""
_REJECTS = """
    SELECT reject.* FROM unnest(%(batches)s::text[]) WITH ORDINALITY wanted (batch, age), LATERAL (
        SELECT batch, position, key, column_name, left(value, 200), reason FROM tidegate.rejects
        WHERE pipeline = %(name)s AND batch = wanted.batch ORDER BY position LIMIT %(limit)s
    ) reject ORDER BY age, position LIMIT %(limit)s
"""


@contextmanager
def reading() -> Iterator[Session]:
    """A session that soon gives up and does not migrate. Where nothing has run yet, the block ends early."""
    warehouse = Warehouse(read_connection("warehouse"))
    try:
        with psycopg.connect(
            warehouse.conninfo, autocommit=True, prepare_threshold=None, connect_timeout=CONNECT_SECONDS
        ) as session:
            session.execute(_SETTINGS)
            with suppress(psycopg.errors.UndefinedTable):
                yield session
    except psycopg.Error as error:
        detail = error.diag.message_primary or str(error).partition("\n")[0]
        raise warehouse.explain(error.sqlstate, detail) from None


def latest_runs(session: Session, names: list[str], limit: int) -> dict[str, list[Run]]:
    runs = defaultdict(list)
    for name, *facts in session.execute(_LATEST, [names, limit], binary=True).fetchall():
        runs[name].append(Run(*facts))
    return runs


def last_gates(session: Session, names: list[str]) -> dict[str, Gate]:
    return {name: Gate(batch, outcome) for name, batch, outcome in session.execute(_GATES, [names])}


def newest_rejects(session: Session, name: str, batches: list[str], limit: int) -> list[RejectedRecord]:
    rows = session.execute(_REJECTS, {"name": name, "batches": batches, "limit": limit})
    return [RejectedRecord(*row) for row in rows]
