"""Writes one dropped file. The mode applies to the file's own rows, and a new version replaces them."""

import dataclasses
import json
from collections.abc import Iterator

import pyarrow.parquet as pq
from psycopg import sql

from tidegate.errors import BadData, Notice
from tidegate.load.keyed import count_missing, is_missing, remove_missing
from tidegate.load.target import TRUE, Superseded, Target, each_typed, filtering
from tidegate.load.writer import TableWriter
from tidegate.stores import files, names, runs
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Drop, Staged

_SENT_AT_ONCE = 20_000


def note_file(target: Target, drop: Drop) -> None:
    """Before its rows are written."""
    if newer := files.newer_batch(target.session, target.pipeline.name, drop):
        raise Superseded(f"Batch {newer} has published a later version of it. Replay that one.")
    files.publish(target.session, target.pipeline, target.batch, drop, target.staged.rows, _sharers(target))


def write_file(target: TableWriter, batch: Batch, drop: Drop, warnings: list[Notice]) -> tuple[int, int]:
    """The rows written, and those that no file has any more."""
    table = target.pipeline.table
    note_file(target, drop)
    if table.writes.only_adds:
        return _append(target)
    if table.key and target.removes and not target.staged.may_have_gaps:
        with target.hash_joins():
            warnings += _hand_back(target, batch, drop)
    return table.writes.write(target)


def _sharers(target: Target) -> list[str]:
    table = target.pipeline.table
    if target.state.is_empty or not table.key or table.writes.only_adds:
        return []
    query = target.compose("SELECT DISTINCT t._file FROM {table} AS t JOIN {incoming} AS s ON {same_key}")
    return [name for (name,) in target.session.execute(query) if name not in (None, target.file)]


def _append(target: TableWriter) -> tuple[int, int]:
    """Files that have the same key stand side by side."""
    if not target.pipeline.table.key:
        return target.replace()
    missing = remove_missing(target)
    is_own = filtering(target.compose("{is_own}"))
    target.run("DELETE FROM {table} AS t USING {incoming} AS s WHERE {same_key} AND {own}", own=is_own)
    return target.insert(), missing


def _hand_back(target: TableWriter, batch: Batch, drop: Drop) -> list[Notice]:
    """Give each row that the file no longer has to the latest other file that has its key."""
    if not count_missing(target):
        return []
    is_gone = target.compose("{is_live} AND {is_missing}", is_missing=is_missing(target))
    gone = target.compose("FROM {table} AS t WHERE {gone}", gone=is_gone)
    digests = sql.SQL("SELECT {} {}").format(target.digest("t"), gone)
    reopened = []
    for other in files.holders(target.session, target.pipeline, drop.name, digests):
        # Where a file's keys are unknown, it may have any. Loading it again removes those that it lacks.
        may_have = target.is_sighted("t", [other.batch]) if other.is_sighted else TRUE
        is_its = sql.SQL("{} AND {}").format(is_gone, may_have)
        if not target.count("FROM {table} AS t WHERE {its}", its=is_its):
            continue
        try:
            for rows in staged_rows(target, batch.sibling(other.batch)):
                _restore(target, other, rows, is_gone)
        except BadData:
            file = sql.Literal(other.name)
            target.run("UPDATE {table} AS t SET _file = {file} WHERE {its}", file=file, its=is_its)
            files.reopen(target.session, target.pipeline.name, other.name)
            reopened.append(other.name)
    warning = (
        "Keys: the file gave up keys that other files have too, whose staged rows are gone. The next run"
        f" loads these again if they are still in the bucket: {', '.join(map(repr, reopened[:10]))}."
    )
    return [Notice("keys", warning)] if reopened else []


def staged_rows(target: Target, other: Batch) -> Iterator[sql.Composable]:
    """The rows that a batch published, as subqueries in today's columns. BadData says that they are gone."""
    staged, digest = other.require_with_digest(Staged, "transform")
    if not runs.published(target.session, other.pipeline, other.id, digest):
        raise BadData(f"Batch {other.id} was staged again since it was published.")
    if staged.masks != target.staged.masks:
        raise BadData(f"Batch {other.id} was staged with other masks.")
    types = target.pipeline.table.staged_types
    as_sent = {name: "text[]" if kind.base == "text[]" else "text" for name, kind in types.items()}
    typed, sent = each_typed("{0}::{1} AS {0}", types), each_typed("{0} {1}", as_sent)
    with pq.ParquetFile(other.staged_file(staged.rows_file), pre_buffer=False) as file:
        renamed = names.renamed_columns(target.session, target.pipeline.table)
        today = [name if name in types else renamed.get(name, name) for name in file.schema_arrow.names]
        for rows in (one.rename_columns(today) for one in file.iter_batches(_SENT_AT_ONCE)):
            records = json.dumps(rows.to_pylist(), default=str, ensure_ascii=False)
            yield sql.SQL("(SELECT {} FROM json_to_recordset({}) AS r ({}))").format(typed, records, sent)


def _restore(target: TableWriter, other: files.Holder, rows: sql.Composable, is_gone: sql.Composable) -> None:
    facts = {"rows": rows, "gone": is_gone, "file": sql.Literal(other.name), "its": sql.Literal(other.batch)}
    if not target.pipeline.table.writes.has_periods:
        target.run(
            "UPDATE {table} AS t SET {assignments}, _file = {file}, _batch = {its}, _read_at = {seen_at}"
            " FROM {rows} AS s WHERE {same_key} AND {gone}",
            seen_at=sql.Literal(other.seen_at),
            **facts,
        )
        return
    # Where the other file's row differs, it is a new version from the moment of the correction.
    assert target.staged.plan.file
    returning = target.compose(
        "(SELECT s.*, {now} AS _read_at FROM {rows} AS s"
        " WHERE EXISTS (SELECT FROM {table} AS t WHERE {same_key} AND {gone}))",
        now=sql.Literal(target.staged.plan.file.seen_at),
        **facts,
    )
    dataclasses.replace(target, incoming=returning, batch=other.batch, file=other.name).history()
    target.run("UPDATE {table} AS t SET _file = {file} FROM {rows} AS s WHERE {same_key} AND {gone}", **facts)
