"""`tidegate.runs`: one audit row for each batch."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

import msgspec
from psycopg import sql
from psycopg.rows import class_row, dict_row
from psycopg.types.json import Jsonb

from tidegate.config.pipeline import Pipeline
from tidegate.config.table import Table
from tidegate.config.window import Window
from tidegate.stores.batch import run_mark
from tidegate.stores.manifests import Drop, Plan
from tidegate.stores.secrets import mask
from tidegate.stores.summary import Summary
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

_SUCCEEDED = "pipeline = %(pipeline)s AND table_name = %(table)s AND status IN ('loaded', 'empty')"
# A read's window opened when the last read with another window began, since that one moved the watermark.
_SIZES = f"""
    WITH reads AS NOT MATERIALIZED (
        SELECT status, loaded, complete, started_at, window_since FROM tidegate.runs
        WHERE {_SUCCEEDED} AND NOT backfill AND started_at < %(now)s
    ), compared AS (
        (
            SELECT loaded, started_at, window_since FROM reads
            WHERE status = 'loaded' AND complete = %(complete)s ORDER BY started_at DESC LIMIT %(count)s
        )
        UNION ALL SELECT %(rows)s, %(now)s, %(since)s
    )
    SELECT
        loaded AS rows, started_at, window_since AS since,
        (SELECT max(started_at) FROM reads WHERE started_at < one.started_at) AS last_read_at,
        (
            SELECT max(started_at) FROM reads
            WHERE started_at < one.started_at AND window_since IS DISTINCT FROM one.window_since
        ) AS opened_at
    FROM compared AS one ORDER BY started_at
"""
_UPSERT = """
    INSERT INTO tidegate.runs ({}) VALUES ({}) ON CONFLICT (pipeline, batch)
    DO UPDATE SET {} WHERE {}
"""
# In a rebuild, a read counts only for the loads that came after it. One that found nothing has no receipt.
_WAS_PUBLISHED = """
    started_at < %(as_of)s AND CASE WHEN digest IS NULL THEN finished_at < %(as_of)s ELSE EXISTS (
        SELECT FROM tidegate.receipts AS r
        WHERE r.pipeline = split_part(runs.pipeline, '.', 1) AND r.batch = runs.batch AND made_at < %(as_of)s
    ) END
"""
_HISTORY = ("finished_at", "accepted_by", "warnings", "warning_codes", "written", "missing")
_STOPPED = """
    SELECT extracted - rejected - duplicates, started_at FROM tidegate.runs
    WHERE pipeline = %(pipeline)s AND batch <> %(batch)s AND status = 'failed' AND stage = 'validate'
    AND started_at > %(after)s AND started_at < %(now)s ORDER BY started_at
"""


@dataclass(frozen=True)
class Size:
    """The rows of a batch, and what tells the length of its window."""

    rows: int
    started_at: datetime
    since: str | None
    last_read_at: datetime | None
    opened_at: datetime | None


@dataclass(frozen=True)
class Read:
    """A batch that was published, and what it covered."""

    batch: str
    started_at: datetime
    window: Window
    complete: bool
    incomplete: bool
    """It settled nothing about the keys that it lacked."""
    is_sighted: bool
    """Its keys are in `tidegate.sightings`."""
    lists_keys: bool = False
    """It read all the source's keys beside its window, and removed the rows that they lacked."""

    @property
    def knows_all_keys(self) -> bool:
        return self.complete or self.lists_keys


def record_success(
    session: Session, summary: Summary, plan: Plan, *, loaded_at: datetime | None = None, **more: object
) -> None:
    """A rebuild gives `loaded_at`, and leaves what the row tells of the first load."""
    pipeline = plan.definition.pipeline()
    facts = _kind_of_run(plan) | {
        "table_name": pipeline.table.qualified_name,
        "axis": pipeline.cursor.label if pipeline.cursor else None,
        "window_since": plan.window.since,
        "window_until": plan.window.until,
        "complete": plan.complete,
        "started_at": plan.started_at,
    }
    row = _columns(summary) | facts | more | {"undone_by": None}
    if loaded_at:
        _upsert(session, row | {"finished_at": loaded_at}, kept=_HISTORY)
    else:
        _upsert(session, row)


def record_undos(session: Session, pipeline: str, undone_by: dict[str, str | None]) -> None:
    session.execute(
        "UPDATE tidegate.runs SET status = 'undone', undone_by = who"
        " FROM unnest(%s::text[], %s::text[]) AS undos (id, who) WHERE pipeline = %s AND batch = id",
        [list(undone_by), list(undone_by.values()), pipeline],
    )


def set_digests(session: Session, digests: dict[tuple[str, str], str]) -> None:
    """By pipeline and batch."""
    statement = "UPDATE tidegate.runs SET digest = %s WHERE pipeline = %s AND batch = %s"
    session.cursor().executemany(statement, [[digest, *row] for row, digest in digests.items()])


def rejected_counts(session: Session, pipelines: list[str]) -> dict[tuple[str, str], int]:
    """By pipeline and batch, for those that were loaded with rejects."""
    query = "SELECT pipeline, batch, rejected FROM tidegate.runs WHERE pipeline = ANY (%s) AND rejected > 0"
    found = session.execute(f"{query} AND status = 'loaded'", [pipelines])
    return {(pipeline, batch): count for pipeline, batch, count in found}


def record_warnings(session: Session, summary: Summary) -> None:
    """For those that are found once the batch's row is written."""
    statement = """
        UPDATE tidegate.runs SET warnings = %(warnings)s, warning_codes = %(warning_codes)s
        WHERE pipeline = %(pipeline)s AND batch = %(batch)s
    """
    session.execute(statement, _columns(summary))


def record_mart(session: Session, summary: Summary, table: str) -> None:
    """A batch is `built` until it is published, and keeps the time at which it began."""
    query = "SELECT coalesce(min(started_at), now()) FROM tidegate.runs WHERE pipeline = %s AND batch = %s"
    [(started_at,)] = session.execute(query, [summary.pipeline, summary.batch])
    facts = {"table_name": table, "started_at": started_at}
    _upsert(session, _columns(summary) | facts)


def record_failure(session: Session, summary: Summary, started_at: datetime, *, backfill: bool) -> None:
    """A batch that was published keeps its row when a replay of it fails, since its data still stands.

    One that fails again keeps its place among the others.
    """
    row = _columns(summary) | {"started_at": started_at, "backfill": backfill}
    _upsert(session, row, "runs.status IN ('failed', 'built')", kept=("started_at",))


def record_resumed(session: Session, pipeline: str, batches: list[str], run: str) -> None:
    """Bad files are tried again in their old batches, which then belong to the run that does so."""
    statement = "UPDATE tidegate.runs SET resumed_by = %s, started_at = now(), finished_at = now()"
    session.execute(f"{statement} WHERE pipeline = %s AND batch = ANY (%s)", [run, pipeline, batches])


def _columns(summary: Summary) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.to_builtins(summary.masked(mask))
    return row | {name: Jsonb(row[name]) for name in ("error_details", "warning_codes")}


def _upsert(
    session: Session, row: dict[str, Any], condition: LiteralString = "true", kept: tuple[str, ...] = ()
) -> None:
    names = [sql.Identifier(name) for name in row]
    updated = [name for name in row | {"finished_at": None} if name not in kept]
    updates = [sql.SQL("{0} = excluded.{0}").format(sql.Identifier(name)) for name in updated]
    lists = map(sql.SQL(", ").join, (names, map(sql.Placeholder, row), updates))
    session.execute(sql.SQL(_UPSERT).format(*lists, sql.SQL(condition)), row)


def _row(session: Session, pipeline: str, batch: str) -> dict[str, Any]:
    query = "SELECT * FROM tidegate.runs WHERE pipeline = %s AND batch = %s"
    return session.cursor(row_factory=dict_row).execute(query, [pipeline, batch]).fetchone() or {}


def published(session: Session, pipeline: str, batch: str, digest: str) -> Summary | None:
    """The summary of a batch, if exactly this data of it was published."""
    row = _row(session, pipeline, batch)
    return msgspec.convert(row, Summary) if row.get("digest") == digest else None


def recorded(session: Session, pipeline: str, batch: str) -> Summary | None:
    row = _row(session, pipeline, batch)
    return msgspec.convert(row, Summary) if row else None


def last_finished(session: Session, pipeline: str, batch: str | None) -> datetime | None:
    """Of the batch or, if it is a run's, of its files."""
    query = (
        "SELECT max(finished_at) FROM tidegate.runs"
        " WHERE pipeline = %s AND starts_with(batch || '.', %s || '.')"
    )
    moment: datetime | None = session.execute(query, [pipeline, batch]).fetchall()[0][0]
    return moment


def has_batch(session: Session, pipeline: str, batch: str) -> bool:
    return last_finished(session, pipeline, batch) is not None


def holds_loaded_rows(session: Session, table: Table) -> bool:
    """Whether a row's `_batch` is one that a pipeline loaded into this table."""
    query = sql.SQL(
        "SELECT FROM {} AS held JOIN tidegate.runs ON runs.batch = held._batch"
        " WHERE runs.table_name = %s LIMIT 1"
    ).format(identifier(table))
    return bool(session.execute(query, [table.qualified_name]).rowcount)


def outcome(session: Session, pipeline: str, batch: str) -> tuple[str, str | None] | None:
    """A batch's status, and the digest of the data that it published."""
    query = "SELECT status, digest FROM tidegate.runs WHERE pipeline = %s AND batch = %s"
    return session.execute(query, [pipeline, batch]).fetchone()


def failed_at(session: Session, pipeline: str, batch: str) -> datetime | None:
    row = _row(session, pipeline, batch)
    return row["finished_at"] if row.get("status") == "failed" else None


def is_loaded(session: Session, pipeline: str, batch: str) -> bool:
    return _row(session, pipeline, batch).get("status") == "loaded"


def refusals(session: Session, pipeline: str, drops: list[Drop]) -> dict[str, str]:
    """By name, the last batch that failed for a file's own fault since its `seen_at`."""
    query = (
        "SELECT DISTINCT ON (name) name, batch"
        " FROM unnest(%s::text[], %s::timestamptz[]) AS dropped (name, seen_at)"
        " JOIN tidegate.runs ON pipeline = %s AND status = 'failed' AND started_at >= seen_at"
        " AND error_details #>> '{files,0}' = name ORDER BY name, started_at DESC"
    )
    names, times = [drop.name for drop in drops], [drop.seen_at for drop in drops]
    return dict(session.execute(query, [names, times, pipeline]).fetchall())


def last_loaded(session: Session, pipeline: Pipeline) -> str | None:
    """Of the batches that brought rows, the one that was read last."""
    query = f"SELECT batch FROM tidegate.runs WHERE {_SUCCEEDED} AND status = 'loaded'"
    row = session.execute(f"{query} ORDER BY started_at DESC LIMIT 1", _of(pipeline)).fetchone()
    return row[0] if row else None


def recent_sizes(session: Session, plan: Plan, rows: int, count: int) -> list[Size]:
    """Of the last batches of the plan's kind, complete reads or increments, and then of its own `rows`."""
    given = _of(plan.definition.pipeline()) | {"rows": rows, "count": count}
    given |= {"complete": plan.complete, "since": plan.window.since, "now": plan.started_at}
    return session.cursor(row_factory=class_row(Size)).execute(_SIZES, given).fetchall()


def stopped_sizes(session: Session, plan: Plan, batch: str, after: datetime | None) -> list[tuple[Any, ...]]:
    """The rows and the start of each other batch that the gate stopped between then and the plan."""
    given = {"pipeline": plan.definition.name, "batch": batch, "after": after, "now": plan.started_at}
    return session.execute(_STOPPED, given).fetchall()


def has_complete_read(session: Session, pipeline: Pipeline, since: datetime) -> bool:
    query = (
        f"SELECT FROM tidegate.runs WHERE {_SUCCEEDED} AND complete AND NOT lacks_records AND NOT held_back"
        " AND started_at > %(since)s LIMIT 1"
    )
    return bool(session.execute(query, _of(pipeline) | {"since": since}).rowcount)


def reads_after(session: Session, pipeline: Pipeline, moment: datetime, as_of: datetime | None) -> list[Read]:
    """The published batches that were read after a moment, and so know better what they covered."""
    sighting = (
        "SELECT FROM tidegate.sightings AS s"
        " WHERE (s.pipeline, s.batch) = (runs.pipeline, runs.batch) AND s.key = %(key)s"
    )
    query = (
        "SELECT batch, started_at, window_since, window_until, complete, incomplete,"
        f" EXISTS ({sighting}), EXISTS ({sighting} AND removed IS NOT NULL) FROM tidegate.runs"
        f" WHERE {_SUCCEEDED} AND started_at > %(moment)s AND (extracted > 0 OR digest IS NOT NULL)"
        " AND (axis = %(axis)s OR (window_since IS NULL AND window_until IS NULL))"
        f" AND {_WAS_PUBLISHED if as_of else 'true'} ORDER BY started_at"
    )
    cursor = pipeline.cursor.label if pipeline.cursor else None
    given = {"moment": moment, "as_of": as_of, "axis": cursor, "key": list(pipeline.table.key)}
    rows = session.execute(query, _of(pipeline) | given)
    return [Read(batch, at, Window(since, until), *facts) for batch, at, since, until, *facts in rows]


def held_back_before(session: Session, plan: Plan, batch: str, count: int) -> int:
    """In how many of the last `count` published runs a gap held something back. Each file has its own."""
    query = (
        f"SELECT held_back FROM tidegate.runs WHERE {_SUCCEEDED} AND batch <> %(batch)s"
        " AND started_at < %(before)s AND backfill = %(backfill)s AND file IS NOT DISTINCT FROM %(file)s"
        " ORDER BY started_at DESC LIMIT %(count)s"
    )
    given = _of(plan.definition.pipeline()) | {"batch": batch, "before": plan.started_at, "count": count}
    return sum(held for (held,) in session.execute(query, given | _kind_of_run(plan)))


def other_tries(session: Session, pipeline: Pipeline, batch: str) -> list[str]:
    """The other published batches of the same run."""
    if not (mark := run_mark(batch)):
        return []
    query = f"SELECT batch FROM tidegate.runs WHERE {_SUCCEEDED} AND batch LIKE %(like)s AND batch <> %(own)s"
    return [one for (one,) in session.execute(query, _of(pipeline) | {"like": f"%{mark}", "own": batch})]


def is_written_whole(session: Session, pipeline: str, batch: str, rows: int) -> bool:
    """Whether a batch is published, and `rows` are all that it had."""
    row = _row(session, pipeline, batch)
    return row.get("status") == "loaded" and row["loaded"] == rows


def _kind_of_run(plan: Plan) -> dict[str, Any]:
    return {"backfill": plan.backfill or plan.explicit, "file": plan.file.name if plan.file else None}


def _of(pipeline: Pipeline) -> dict[str, Any]:
    return {"pipeline": pipeline.name, "table": pipeline.table.qualified_name}
