"""`tidegate.files`: for each dropped file, the version last seen and the one that is published."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import asdict, replace
from psycopg import sql

from tidegate.config.pipeline import Pipeline
from tidegate.config.table import Table
from tidegate.stores.manifests import Drop
from tidegate.stores.tables import has_rows
from tidegate.stores.warehouse import Session

_SEE = """
    INSERT INTO tidegate.files AS known (pipeline, name, version, dropped_at, seen_at)
    SELECT %s, * FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %s::timestamptz[])
    ON CONFLICT (pipeline, name) DO UPDATE SET
        version = excluded.version, dropped_at = excluded.dropped_at,
        seen_at = CASE WHEN known.version = excluded.version THEN known.seen_at
            ELSE greatest(excluded.seen_at, known.seen_at + '1 microsecond') END
    RETURNING name, CASE WHEN seen_at IS DISTINCT FROM undone_seen_at THEN seen_at END
"""
_PUBLISH = """
    INSERT INTO tidegate.files AS known VALUES (
        %(pipeline)s, %(name)s, %(version)s, %(dropped_at)s, %(seen_at)s,
        %(table)s, %(version)s, %(seen_at)s, %(batch)s, %(others)s, %(rows)s
    ) ON CONFLICT (pipeline, name) DO UPDATE SET
        table_name = excluded.table_name, loaded_version = excluded.loaded_version,
        loaded_seen_at = excluded.loaded_seen_at, batch = excluded.batch, loaded_rows = excluded.loaded_rows,
        shares_keys_with = array(SELECT DISTINCT unnest(known.shares_keys_with || excluded.shares_keys_with))
"""
# After a restore, the version that was undone may be one that the warehouse has not seen.
_KEEP_OUT = """
    INSERT INTO tidegate.files AS known (pipeline, name, version, dropped_at, seen_at, undone_seen_at)
    VALUES (%(pipeline)s, %(name)s, %(version)s, %(dropped_at)s, %(seen_at)s, %(seen_at)s)
    ON CONFLICT (pipeline, name) DO UPDATE SET
        version = excluded.version, seen_at = excluded.seen_at, undone_seen_at = excluded.seen_at
    WHERE known.seen_at <= excluded.seen_at
"""
# Of a file that 0.1.0 loaded, only the files that it shared keys with are known.
_HOLDERS = """
    SELECT other.name, other.batch, other.loaded_seen_at, s.batch IS NOT NULL
    FROM tidegate.files AS own JOIN tidegate.files AS other USING (pipeline, table_name)
    LEFT JOIN tidegate.sightings AS s ON s.pipeline = own.pipeline AND s.batch = other.batch AND s.key = {key}
    WHERE own.pipeline = {pipeline} AND own.name = {name} AND other.name <> own.name
    AND other.loaded_seen_at IS NOT NULL AND CASE
        WHEN s.batch IS NULL
        THEN other.name = ANY (own.shares_keys_with) OR own.name = ANY (other.shares_keys_with)
        ELSE s.batch IN (
            SELECT batch FROM tidegate.sightings, unnest(digests) AS digest
            WHERE pipeline = {pipeline} AND file <> {name} AND digest IN ({digests})
        )
    END ORDER BY other.loaded_seen_at DESC
"""


@dataclass(frozen=True)
class Holder:
    """The published version of a file that has some of the keys in question or, unless sighted, may have."""

    name: str
    batch: str
    seen_at: datetime
    is_sighted: bool


def published_versions(session: Session, pipeline: str, table: str) -> dict[str, str]:
    """By name. A table that was dropped holds none, and one that was emptied only those that had no rows.

    A version that was undone passes for published, so that it stays out.
    """
    query = """
        SELECT name, loaded_version FROM tidegate.files
        WHERE pipeline = %(pipeline)s AND table_name = %(table)s AND loaded_version IS NOT NULL
        AND EXISTS (SELECT FROM pg_tables WHERE schemaname || '.' || tablename = %(table)s)
        AND (%(has_rows)s OR loaded_rows = 0)
    """
    is_filled = has_rows(session, Table.named(table))
    given = {"pipeline": pipeline, "table": table, "has_rows": is_filled}
    undone = "SELECT name, version FROM tidegate.files WHERE pipeline = %s AND seen_at = undone_seen_at"
    return dict(session.execute(query, given).fetchall() + session.execute(undone, [pipeline]).fetchall())


def see(session: Session, pipeline: str, drops: Sequence[Drop], now: datetime) -> list[Drop]:
    """Give each version, in this order, the moment that ranks it. One that was seen before keeps its own.

    One that was undone is left out.
    """
    columns = [
        [drop.name for drop in drops],
        [drop.version for drop in drops],
        [drop.dropped_at for drop in drops],
        [now - timedelta(microseconds=len(drops) - place) for place in range(len(drops))],
    ]
    seen: dict[str, Any] = dict(session.execute(_SEE, [pipeline, *columns]).fetchall())
    return [replace(drop, seen_at=seen[drop.name]) for drop in drops if seen[drop.name]]


def dropped_since(session: Session, pipeline: str, moment: datetime) -> list[str]:
    query = "SELECT name FROM tidegate.files WHERE pipeline = %s AND dropped_at > %s"
    return [name for (name,) in session.execute(query, [pipeline, moment])]


def newer_batch(session: Session, pipeline: str, drop: Drop) -> str | None:
    """The batch that published a later version of the file."""
    query = "SELECT batch FROM tidegate.files WHERE pipeline = %s AND name = %s AND loaded_seen_at > %s"
    row = session.execute(query, [pipeline, drop.name, drop.seen_at]).fetchone()
    return row[0] if row else None


def publish(
    session: Session, pipeline: Pipeline, batch: str, drop: Drop, rows: int, others: list[str]
) -> None:
    """`others` are the files that have some of its keys."""
    table = pipeline.table.qualified_name
    facts = {"pipeline": pipeline.name, "table": table, "batch": batch, "rows": rows, "others": others}
    session.execute(_PUBLISH, facts | asdict(drop))


def forget(session: Session, pipeline: str) -> None:
    """For a table that has lost its rows."""
    session.execute(
        "UPDATE tidegate.files SET loaded_version = NULL, loaded_seen_at = NULL, shares_keys_with = '{}'"
        " WHERE pipeline = %s AND loaded_rows IS DISTINCT FROM 0",
        [pipeline],
    )


def start_over(session: Session, pipeline: str) -> None:
    """For a rebuild, which publishes each file again or keeps it out."""
    session.execute(
        "UPDATE tidegate.files SET loaded_version = NULL, loaded_seen_at = NULL, loaded_rows = NULL,"
        " batch = NULL, shares_keys_with = '{}', undone_seen_at = NULL WHERE pipeline = %s",
        [pipeline],
    )


def keep_out(session: Session, pipeline: str, drop: Drop) -> None:
    """Have no run load this version of the file."""
    session.execute(_KEEP_OUT, {"pipeline": pipeline} | asdict(drop))


def holders(session: Session, pipeline: Pipeline, name: str, digests: sql.Composable) -> list[Holder]:
    """The other files that have one of the keys whose digests a query gives, the latest first."""
    key = list(pipeline.table.key)
    query = sql.SQL(_HOLDERS).format(pipeline=pipeline.name, name=name, key=key, digests=digests)
    return [Holder(*row) for row in session.execute(query)]


def reopen(session: Session, pipeline: str, name: str | None = None) -> None:
    """Have the next run load the file again or, with no name, all files."""
    statement = (
        "UPDATE tidegate.files SET loaded_version = NULL WHERE pipeline = %s AND name = coalesce(%s, name)"
    )
    session.execute(statement, [pipeline, name])
