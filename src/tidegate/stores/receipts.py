"""`tidegate.receipts`: each load, undo and rebuild of a pipeline, in order.

A receipt is committed with the work that it records. Its copy in the lake outlasts a restore.
"""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.errors import BadData, TidegateError
from tidegate.stores import safeguards
from tidegate.stores.lake import AT_ONCE, Lake
from tidegate.stores.manifests import FORMAT, Drop, SetAside
from tidegate.stores.warehouse import Session

FOLDER = "_receipts"
"""Beside a pipeline's batches in the raw bucket. No batch's id begins so."""

_ADD = """
    INSERT INTO tidegate.receipts (pipeline, batch, made_at, kind, made_by, content, is_in_lake)
    VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING
"""
_UNRECORDED = """
    SELECT r.batch, started_at, axis, window_since, digest, missing, rejected, accepted_by,
        f.name, loaded_version, dropped_at, loaded_seen_at
    FROM tidegate.runs AS r LEFT JOIN tidegate.files AS f USING (pipeline, batch)
    WHERE pipeline = %(pipeline)s AND (r.batch = %(batch)s OR %(batch)s::text IS NULL)
    AND status IN ('loaded', 'empty') AND digest IS NOT NULL
    AND NOT EXISTS (SELECT FROM tidegate.receipts AS c WHERE (c.pipeline, c.batch) = (r.pipeline, r.batch))
"""
_WITH_SECRET = """
    SELECT FROM tidegate.runs JOIN tidegate.receipts AS r
    ON (r.pipeline, r.batch) = (split_part(runs.pipeline, '.', 1), runs.batch)
    WHERE status = 'loaded' AND strpos(%s, lower(table_name)) > 0
    AND content -> 'holds_secret' = 'true' LIMIT 1
"""

log = logging.getLogger(__name__)


class Decision(Struct, frozen=True, kw_only=True):
    """What a load settled for one of its tables."""

    digest: str
    """Of the staged manifest."""
    rows_file: str | None = None
    is_whole: bool | None = None
    """Whether its read was. That is not known of each batch that 0.1.0 loaded."""
    rejected: int = 0
    accepted_by: str | None = None
    set_aside: list[SetAside] = []


class Receipt(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kind: Literal["load", "undo", "rebuild"]
    batch: str
    made_at: datetime
    """By the warehouse's clock and under the table's lock, so it gives their order."""
    made_by: str | None = None
    tables: dict[str, Decision] = {}
    """By the table's short name, which is empty for the pipeline's own."""
    axis: str | None = None
    since: str | None = None
    """Where the batch's window began."""
    file: Drop | None = None
    holds_secret: bool = False

    def key(self, pipeline: str) -> str:
        moment = f"{self.made_at.astimezone(UTC):%Y%m%dT%H%M%S.%fZ}"
        return f"{pipeline}/{FOLDER}/{moment}-{self.kind}-{self.batch}.json"


_encode, _decode = msgspec.json.encode, msgspec.json.Decoder(Receipt).decode


def now(session: Session) -> datetime:
    moment: datetime = session.execute("SELECT clock_timestamp()").fetchall()[0][0]
    return moment


def add(session: Session, pipeline: str, receipts: Sequence[Receipt], *, is_in_lake: bool = False) -> None:
    rows = [
        [pipeline, one.batch, one.made_at, one.kind, one.made_by, _encode(one).decode(), is_in_lake]
        for one in receipts
    ]
    if rows:
        session.cursor().executemany(_ADD, rows)
    if any(one.kind == "undo" for one in receipts):
        safeguards.rely_on(session, "undos")


def adopt(session: Session, pipeline: str, batch: str | None = None) -> None:
    """Give a receipt to the batches that 0.1.0 loaded, or to one. They count in the order of their reads."""
    adopted = []
    for row in session.execute(_UNRECORDED, {"pipeline": pipeline, "batch": batch}).fetchall():
        own, at, axis, since, digest, missing, rejected, who, name, version, dropped_at, seen_at = row
        # Only a whole read found rows to be missing.
        decision = Decision(digest=digest, is_whole=bool(missing) or None, rejected=rejected, accepted_by=who)
        file = Drop(name=name, version=version, dropped_at=dropped_at, seen_at=seen_at) if version else None
        adopted.append(
            Receipt(
                kind="load", batch=own, made_at=at, tables={"": decision}, axis=axis, since=since, file=file
            )
        )
    add(session, pipeline, adopted)


def stored(session: Session, pipeline: str) -> list[Receipt]:
    query = "SELECT content::text FROM tidegate.receipts WHERE pipeline = %s ORDER BY made_at, batch"
    return [_decode(content) for (content,) in session.execute(query, [pipeline])]


def only_in_lake(session: Session, lake: Lake, pipeline: str) -> list[Receipt]:
    """Those that a restore has taken from the warehouse."""
    known = {one.key(pipeline) for one in stored(session, pipeline)}
    lacking = [key for key in lake.keys("raw", f"{pipeline}/{FOLDER}/") if key not in known]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(partial(_fetch, lake), lacking))


def _fetch(lake: Lake, key: str) -> Receipt:
    try:
        return _decode(lake.get("raw", key) or b"")
    except msgspec.DecodeError as error:
        raise BadData(
            f"{lake.name('raw')}/{key} is damaged ({error}). Put back its earlier version."
        ) from None


def undone(receipts: Iterable[Receipt]) -> dict[str, Receipt]:
    """By batch, the undos among these receipts, which are in order, that no later load has taken back."""
    last = {one.batch: one for one in receipts}
    return {batch: one for batch, one in last.items() if one.kind == "undo"}


def is_undone(session: Session, pipeline: str, batch: str) -> bool:
    query = (
        "SELECT kind FROM tidegate.receipts WHERE pipeline = %s AND batch = %s ORDER BY made_at DESC LIMIT 1"
    )
    return session.execute(query, [pipeline, batch]).fetchone() == ("undo",)


def names_a_secret(session: Session, text: str) -> bool:
    """Whether the text names a table into which a record was loaded that echoes its source's secret."""
    return bool(session.execute(_WITH_SECRET, [text.replace('"', "").lower()]).rowcount)


def copy_to_lake(session: Session, lake: Lake, pipeline: str) -> bool:
    """After the commit, so that the lake tells of nothing that did not happen. Says whether it worked."""
    query = "SELECT content::text FROM tidegate.receipts WHERE pipeline = %s AND NOT is_in_lake"
    waiting = [_decode(content) for (content,) in session.execute(query, [pipeline])]
    try:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda one: lake.put("raw", one.key(pipeline), _encode(one)), waiting))
    except TidegateError as error:
        log.warning("%s: the receipt is only in the warehouse, until the next load. %s", pipeline, error)
        return False
    session.execute(
        "UPDATE tidegate.receipts SET is_in_lake = true WHERE pipeline = %s AND NOT is_in_lake", [pipeline]
    )
    return True
