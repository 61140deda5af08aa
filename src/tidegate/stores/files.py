"""`tidegate.files`: for each dropped file, the version last seen and the one that is published."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from tidegate.stores.manifests import Drop
from tidegate.stores.warehouse import Session

_SEE = """
    INSERT INTO tidegate.files AS known (pipeline, name, version, dropped_at, seen_at)
    SELECT %s, * FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %s::timestamptz[])
    ON CONFLICT (pipeline, name) DO UPDATE SET
        version = excluded.version, dropped_at = excluded.dropped_at,
        seen_at = CASE WHEN known.version = excluded.version THEN known.seen_at
            ELSE greatest(excluded.seen_at, known.seen_at + '1 microsecond') END
    RETURNING name, seen_at
"""
_PUBLISH = """
    INSERT INTO tidegate.files AS known VALUES (
        %(pipeline)s, %(name)s, %(version)s, %(dropped_at)s, %(seen_at)s,
        %(table)s, %(version)s, %(seen_at)s, %(batch)s, %(others)s
    ) ON CONFLICT (pipeline, name) DO UPDATE SET
        table_name = excluded.table_name, loaded_version = excluded.loaded_version,
        loaded_seen_at = excluded.loaded_seen_at, batch = excluded.batch,
        shares_keys_with = array(SELECT DISTINCT unnest(known.shares_keys_with || excluded.shares_keys_with))
"""


def published_versions(session: Session, pipeline: str, table: str) -> dict[str, str]:
    """By name. A table that was dropped holds none."""
    query = """
        SELECT name, loaded_version FROM tidegate.files
        WHERE pipeline = %(pipeline)s AND table_name = %(table)s AND loaded_version IS NOT NULL
        AND EXISTS (SELECT FROM pg_tables WHERE schemaname || '.' || tablename = %(table)s)
    """
    return dict(session.execute(query, {"pipeline": pipeline, "table": table}).fetchall())


def see(session: Session, pipeline: str, drops: Sequence[Drop], now: datetime) -> list[Drop]:
    """Give each version, in this order, the moment that ranks it. One that was seen before keeps its own."""
    columns = [
        [drop.name for drop in drops],
        [drop.version for drop in drops],
        [drop.dropped_at for drop in drops],
        [now - timedelta(microseconds=len(drops) - place) for place in range(len(drops))],
    ]
    seen: dict[str, datetime] = dict(session.execute(_SEE, [pipeline, *columns]).fetchall())
    return [replace(drop, seen_at=seen[drop.name]) for drop in drops]


def dropped_since(session: Session, pipeline: str, moment: datetime) -> list[str]:
    query = "SELECT name FROM tidegate.files WHERE pipeline = %s AND dropped_at > %s"
    return [name for (name,) in session.execute(query, [pipeline, moment])]


def newer_batch(session: Session, pipeline: str, drop: Drop) -> str | None:
    """The batch that published a later version of the file."""
    query = "SELECT batch FROM tidegate.files WHERE pipeline = %s AND name = %s AND loaded_seen_at > %s"
    row = session.execute(query, [pipeline, drop.name, drop.seen_at]).fetchone()
    return row[0] if row else None


def publish(session: Session, pipeline: str, table: str, batch: str, drop: Drop, others: list[str]) -> None:
    """`others` are the files that have some of its keys."""
    facts = {"pipeline": pipeline, "table": table, "batch": batch, "others": others}
    session.execute(_PUBLISH, facts | {name: getattr(drop, name) for name in drop.__struct_fields__})


def forget(session: Session, pipeline: str) -> None:
    session.execute(
        "UPDATE tidegate.files SET loaded_version = NULL, loaded_seen_at = NULL, shares_keys_with = '{}'"
        " WHERE pipeline = %s",
        [pipeline],
    )


def reopen_sharers(session: Session, pipeline: str, name: str) -> list[str]:
    """Have the next run load again the files that share keys with this one, and give their names."""
    statement = """
        UPDATE tidegate.files AS other SET loaded_version = NULL FROM tidegate.files AS own
        WHERE own.pipeline = %s AND own.name = %s AND other.pipeline = own.pipeline
        AND (other.name = ANY (own.shares_keys_with) OR own.name = ANY (other.shares_keys_with))
        RETURNING other.name
    """
    return sorted(name for (name,) in session.execute(statement, [pipeline, name]))
