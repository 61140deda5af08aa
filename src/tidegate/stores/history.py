"""Reads of the audit tables for the page and the watchdog. Each follows an index from the newest row."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import reduce
from typing import Literal

import msgspec
import psycopg
from msgspec import Struct
from msgspec.structs import replace

from tidegate.config.connections import read_connection
from tidegate.errors import Details, Parked
from tidegate.stores.migrations import is_outdated
from tidegate.stores.summary import Warned, WarningCode, as_notices
from tidegate.stores.warehouse import SET_UP, Session, Warehouse

CONNECT_SECONDS = 4
_SETTINGS = f"{SET_UP}; SET statement_timeout = '5s'; SET jit = off"
# A run has a row for each of its files, and takes up to a thousand.
_ROWS_OF_FILES = 3_000
# A mart's row is `built` until it is published, and `empty` while it waits for its inputs.
_COUNTS = "NOT backfill AND (stage <> 'build' OR status = 'failed')"
_LATEST = f"""
    SELECT name, id, batch, status, stage, started_at, extract(epoch FROM finished_at - started_at)::float8,
        extracted, loaded, rejected, backfill, accepted_by, error, warnings,
        undone_by, error_code, error_details::text, warning_codes::text
    FROM unnest(%(names)s::text[], %(by_file)s::boolean[]) AS wanted (name, by_file), LATERAL (
        SELECT *, dense_rank() OVER (ORDER BY newest DESC, id) AS age FROM (
            SELECT *, max(started_at) OVER (PARTITION BY id) AS newest FROM (
                SELECT *, coalesce(
                    resumed_by, CASE WHEN by_file THEN substring(batch FROM '^(.+)[.][0-9]+$') END, batch
                ) AS id
                FROM tidegate.runs WHERE pipeline = name AND (%(all)s OR {_COUNTS}) ORDER BY started_at DESC
                LIMIT CASE WHEN by_file THEN {_ROWS_OF_FILES} ELSE %(limit)s END
            ) AS batches
        ) AS dated
    ) AS ranked WHERE age <= %(limit)s ORDER BY age, started_at DESC
"""
_GATES = """
    SELECT name, run.* FROM unnest(%s::text[], %s::timestamptz[]) AS wanted (name, last_success), LATERAL (
        SELECT batch, status, warnings, warning_codes::text FROM tidegate.runs WHERE pipeline = name AND (
            status = 'loaded' OR (stage = 'validate' OR error_details ? 'expectations')
            AND started_at > coalesce(last_success, '-infinity')
        ) ORDER BY started_at DESC LIMIT 1
    ) run
"""
_REJECTS = """
    SELECT reject.* FROM unnest(%(batches)s::text[]) WITH ORDINALITY wanted (batch, age),
    unnest(%(names)s::text[]) AS name, LATERAL (
        SELECT batch, position, key, column_name, left(value, 200), reason, pipeline FROM tidegate.rejects
        WHERE pipeline = name AND batch = wanted.batch ORDER BY position LIMIT %(limit)s
    ) reject ORDER BY age, pipeline, position LIMIT %(limit)s
"""
_LAST_SUCCESSES = f"""
    SELECT name, started_at FROM unnest(%s::text[]) AS name, LATERAL (
        SELECT started_at FROM tidegate.runs
        WHERE pipeline = name AND status IN ('loaded', 'empty') AND {_COUNTS}
        ORDER BY started_at DESC LIMIT 1
    ) AS last
"""
# A load that ended after the build may have begun well before it.
_UNCHANGED = """
    WITH later AS (
        SELECT status, started_at, backfill FROM tidegate.runs WHERE pipeline = ANY (%(names)s)
        AND started_at > %(since)s - interval '1 day' AND finished_at > %(since)s
    )
    SELECT greatest(%(since)s, max(started_at)) FROM later WHERE status = 'empty' AND NOT backfill
    AND started_at < ALL (SELECT started_at FROM later WHERE status = 'loaded')
"""
_decode_details = msgspec.json.Decoder(Details).decode
_decode_codes = msgspec.json.Decoder(list[WarningCode]).decode

GateOutcome = Literal["passed", "warned", "stopped"]


class Run(Struct, Warned, frozen=True):
    batch: str
    """Of several files: that of one that failed, or else the newest."""
    status: str
    stage: str
    started_at: datetime
    seconds: float
    extracted: int
    loaded: int
    rejected: int
    backfill: bool
    accepted_by: str | None
    error: str | None
    warnings: list[str]
    undone_by: str | None = None
    error_code: str | None = None
    error_details: Details = {}
    warning_codes: list[WarningCode] = []
    id: str = ""
    """Its batch or, for files, the id that theirs begin with."""
    batches: list[str] = []
    """One for each file."""
    failed_files: list["Run"] = []
    """Of several files, each that failed."""

    @property
    def finished_at(self) -> datetime:
        return self.started_at + timedelta(seconds=self.seconds)

    @property
    def parked_until(self) -> datetime | None:
        until = self.error_details.get(Parked.DETAIL) if self.status == "failed" else None
        return datetime.fromisoformat(until[0]) if until else None

    @property
    def has_failed(self) -> bool:
        """One that waits for a quota has not."""
        return self.status == "failed" and not self.parked_until

    @property
    def was_validated(self) -> bool:
        was_loaded = self.status in ("loaded", "undone")
        return was_loaded or self.stage == "validate" or "expectations" in self.error_details

    def plus(self, other: "Run") -> "Run":
        """With the counts and the warnings of another table of its batch."""
        pairs = [zip(one.warnings, one.warning_codes, strict=True) for one in (self, other)]
        warned = {message: code for pair in pairs for message, code in pair}
        return replace(
            self,
            extracted=self.extracted + other.extracted,
            loaded=self.loaded + other.loaded,
            rejected=self.rejected + other.rejected,
            warnings=list(warned),
            warning_codes=list(warned.values()),
        )

    def with_file(self, other: "Run") -> "Run":
        """With an earlier file of the same run. The worse of the two tells how the run went."""
        worse, better = sorted([self, other], key=lambda one: (not one.has_failed, one.status != "loaded"))
        start, end = min(self.started_at, other.started_at), max(self.finished_at, other.finished_at)
        seconds, batches = (end - start).total_seconds(), self.batches + other.batches
        return replace(worse.plus(better), started_at=start, seconds=seconds, batches=batches)


class Gate(Struct, frozen=True):
    """How the last batch that reached the quality gate fared there."""

    batch: str
    outcome: GateOutcome


class RejectedRecord(Struct, frozen=True):
    batch: str
    position: int
    key: dict[str, str] | None
    column_name: str | None
    value: str | None
    reason: str
    pipeline: str
    """For a further table: `NAME.TABLE`."""


@contextmanager
def reading() -> Iterator[Session]:
    """A session that soon gives up and makes no schema. Where nothing has run yet, the block ends early."""
    warehouse = Warehouse(read_connection("warehouse"))
    try:
        with psycopg.connect(
            warehouse.conninfo, autocommit=True, prepare_threshold=None, connect_timeout=CONNECT_SECONDS
        ) as session:
            session.execute(_SETTINGS)
            if is_outdated(session):
                with warehouse.session():
                    pass  # which migrates
            with suppress(psycopg.errors.UndefinedTable):
                yield session
    except psycopg.Error as error:
        detail = error.diag.message_primary or str(error).partition("\n")[0]
        raise warehouse.explain(error.sqlstate, detail) from None


def latest_runs(
    session: Session, names: list[str], limit: int, by_file: Collection[str] = (), *, with_all: bool = True
) -> dict[str, list[Run]]:
    """Newest first. Those in `by_file` have a batch for each file, which are summed.

    Without `with_all`, only the runs that say how a pipeline is doing, so no backfill.
    """
    given = {"names": names, "by_file": [name in by_file for name in names], "limit": limit, "all": with_all}
    found: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for name, run, *facts, details, codes in session.execute(_LATEST, given, binary=True).fetchall():
        facts += [_decode_details(details), _decode_codes(codes), run, facts[:1]]
        row = Run(*facts)
        # 0.1.0 stored no codes.
        has_codes = len(row.warning_codes) == len(row.warnings)
        found[name][run].append(row if has_codes else row.with_warnings(row.notices))
    return {name: list(map(_summed, runs.values())) for name, runs in found.items()}


def _summed(rows: list[Run]) -> Run:
    # A run that failed before it had found its files keeps that row, though a retry went on to load them.
    end = max(one.finished_at for one in rows)
    files = [one for one in rows if one.batch != one.id or one.finished_at == end]
    failed = [one for one in files if one.has_failed] if len(files) > 1 else []
    return replace(reduce(Run.with_file, files), failed_files=failed)


def last_gates(session: Session, last_successes: dict[str, datetime | None]) -> dict[str, Gate]:
    """A stopped batch counts only until a later run succeeds, even one that finds nothing new."""
    gates, given = {}, [list(last_successes), list(last_successes.values())]
    for name, batch, status, warnings, codes in session.execute(_GATES, given):
        notices = as_notices(warnings, _decode_codes(codes))
        has_warned = any(
            one.code in ("expectation", "volume") or "expectations" in one.details for one in notices
        )
        gates[name] = Gate(batch, "stopped" if status == "failed" else "warned" if has_warned else "passed")
    return gates


def last_successes(session: Session, pipelines: Iterable[str]) -> dict[str, datetime]:
    """When each pipeline's last good batch began to read: a replay or a backfill makes no table younger."""
    return dict(session.execute(_LAST_SUCCESSES, [list(pipelines)]).fetchall())


def unchanged_until(session: Session, pipelines: list[str], since: datetime) -> datetime:
    """The start of their last run that found nothing new while none of them had loaded since then."""
    moment: datetime = session.execute(_UNCHANGED, {"names": pipelines, "since": since}).fetchall()[0][0]
    return moment


def newest_rejects(
    session: Session, names: list[str], batches: list[str], limit: int
) -> list[RejectedRecord]:
    rows = session.execute(_REJECTS, {"names": names, "batches": batches, "limit": limit})
    return [RejectedRecord(*row) for row in rows]
