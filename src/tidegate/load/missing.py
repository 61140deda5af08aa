"""Published rows that a batch should have found, and did not."""

from typing import LiteralString

from psycopg import sql

from tidegate.errors import BadData
from tidegate.load.target import Target

_MISSING = """
    {in_window} AND coalesce(t._read_at, '-infinity') < {started_at}
    AND NOT EXISTS (SELECT FROM {incoming} AS s WHERE {same_key})
    AND NOT EXISTS (SELECT FROM rejected AS s WHERE {same_key})
"""
_MARK = "UPDATE {table} AS t SET _deleted_at = {started_at}"
_REJECTED = """
    WITH own AS MATERIALIZED (
        SELECT key FROM tidegate.rejects WHERE pipeline = {pipeline} AND batch = {batch} AND key IS NOT NULL
    ), rejected AS (SELECT {typed_key} FROM own)
"""


def settle_missing(target: Target) -> int:
    """Apply `on_missing` after a complete read, and say how many rows it concerned."""
    table = target.pipeline.table
    # What a later batch found is not missing, and an unchanged row bears no sign that it did.
    if not target.staged.plan.complete or target.shape.is_new or target.later:
        return 0
    present = (
        "t.valid_to IS NULL"
        if table.writes.has_periods
        else "t._deleted_at IS NULL"
        if target.shape.has_marks
        else "true"
    )
    if table.on_missing == "keep":
        counting = _statement(target, "SELECT count(*) FROM {table} AS t", present)
        return int(target.session.execute(counting).fetchall()[0][0])
    if table.writes.has_periods:
        return remove(target, _MARK + ", valid_to = greatest(valid_from, {started_at})", present)
    if table.on_missing == "mark":
        return remove(target, _MARK, present)
    return remove(target)


def remove(
    target: Target, action: LiteralString = "DELETE FROM {table} AS t", among: LiteralString = "true"
) -> int:
    """Act on the missing rows in the batch's window. A row whose record was rejected is not missing."""
    if target.staged.may_have_gaps:
        return 0
    return allowed(target, target.session.execute(_statement(target, action, among)).rowcount)


def allowed(target: Target, removed: int) -> int:
    """An outage often looks like an empty list, so one removes nothing unless the pipeline says it may."""
    table, staged = target.pipeline.table, target.staged
    if removed and not staged.rows and not table.allow_empty:
        raise BadData(
            f"The batch has no rows, and would remove {removed:,} from {table.name}."
            " If the source may really be empty, set `table.allow_empty: true`."
        )
    return removed


def _statement(target: Target, action: LiteralString, among: LiteralString) -> sql.Composed:
    table = target.pipeline.table
    typed_key = sql.SQL(", ").join(
        sql.SQL("(key ->> {})::{} AS {}").format(
            name, sql.SQL(str(table.columns[name].type)), sql.Identifier(name)
        )
        for name in table.key
    )
    template = _REJECTED + action + " WHERE " + among + " AND " + _MISSING
    return target.compose(template, pipeline=sql.Literal(target.pipeline.name), typed_key=typed_key)
