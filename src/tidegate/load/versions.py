"""Writes that add rows and remove none: `append`, and `history` with its periods of validity."""

from psycopg import sql

from tidegate.errors import BadData
from tidegate.load.merge import insert
from tidegate.load.target import FALSE, TRUE, Target, each

# `p` is the published version just before the incoming one, and `n` the one just after.
_ADD = """
    INSERT INTO {table} ({columns} {more_columns})
    SELECT {values} {more_values} FROM {incoming} AS s
    LEFT JOIN LATERAL (
        SELECT * FROM {table} AS t WHERE {same_key} AND ({t_cursor}, t._read_at) <= ({s_cursor}, s._read_at)
        ORDER BY {t_cursor} DESC, t._read_at DESC LIMIT 1
    ) AS p ON true
    LEFT JOIN LATERAL (
        SELECT * FROM {table} AS t WHERE {same_key} AND ({t_cursor}, t._read_at) > ({s_cursor}, s._read_at)
        ORDER BY {t_cursor}, t._read_at LIMIT 1
    ) AS n ON true
    WHERE (p._read_at IS NULL OR {p_differs} OR {is_back}) AND CASE
        WHEN n._read_at IS NOT NULL THEN {fits_before_next}
        WHEN p._read_at IS NOT NULL AND {p_cursor} = {s_cursor} THEN NOT {read_again}
        ELSE NOT {removed_since}
    END
    -- The sort finishes all look-ups before the first insert. In a table that starts empty they are scans.
    ORDER BY {s_key}
"""
_SET_PERIODS = """
    UPDATE {table} AS t SET valid_from = new.valid_from, valid_to = new.valid_to
    FROM (
        SELECT place, valid_from, CASE WHEN ends IS NOT NULL THEN greatest(valid_from, ends) END AS valid_to
        FROM (
            SELECT t.ctid AS place,
                min(t.valid_from) OVER (newest_first ROWS UNBOUNDED PRECEDING) AS valid_from,
                least(t._deleted_at, min(t.valid_from) OVER (
                    newest_first ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                )) AS ends
            FROM {table} AS t WHERE {is_touched}
            WINDOW newest_first AS (PARTITION BY {key} ORDER BY {t_cursor} DESC, t._read_at DESC)
        ) AS ordered
    ) AS new
    WHERE t.ctid = new.place AND (t.valid_from, t.valid_to) IS DISTINCT FROM (new.valid_from, new.valid_to)
"""


def append(target: Target) -> int:
    if target.shape.is_new:
        return insert(target)
    if target.pipeline.table.key:
        nothing = sql.SQL("")
        return _amend(target) + _add(
            target, more_columns=nothing, more_values=nothing, is_back=FALSE, fits_before_next=FALSE
        )
    # With no key, a replay takes the place of what its batch added before.
    if (earlier := target.run("DELETE FROM {table} WHERE _batch = {batch}")) > target.staged.rows:
        raise BadData(
            f"Batch {target.batch} published {earlier:,} rows and now has {target.staged.rows:,},"
            " so some would be lost. Mend the cause of its rejects."
        )
    return insert(target)


def history(target: Target) -> int:
    axis = target.pipeline.axis
    valid_from: sql.Composable = sql.SQL("s._read_at")
    if axis and not axis.is_integer:
        moment = (
            "{s_cursor}"
            if axis.column.type.base == "timestamptz"
            else "{s_cursor}::timestamp AT TIME ZONE {zone}"
        )
        # A change that the source did not date is known only from when it was read.
        valid_from = target.compose(
            "CASE WHEN {p_cursor} = {s_cursor} THEN s._read_at ELSE " + moment + " END",
            p_cursor=target.cursor("p"),
            zone=sql.Literal(axis.zone.key),
        )
    written = _amend(target) + _add(
        target,
        more_columns=sql.SQL(", valid_from"),
        more_values=sql.SQL(", ") + valid_from,
        is_back=sql.SQL("p._deleted_at < s._read_at"),
        fits_before_next=target.differs("n"),
    )
    if "valid_from" in target.shape.added:
        # The table was written in another mode until now.
        target.run("UPDATE {table} SET valid_from = coalesce(_read_at, '-infinity') WHERE valid_from IS NULL")
        target.run(_SET_PERIODS, is_touched=TRUE)
    elif written:
        in_batch = target.compose("EXISTS (SELECT FROM {incoming} AS s WHERE {same_key})")
        target.run(_SET_PERIODS, is_touched=in_batch)
    return written


def _add(target: Target, **pieces: sql.Composable) -> int:
    return target.run(
        _ADD,
        p_differs=target.differs("p"),
        p_cursor=target.cursor("p"),
        s_key=each("s.{0}", target.pipeline.table.key),
        **pieces,
    )


def _amend(target: Target) -> int:
    """Update in place a version that is published already: in a replay, or to fill a new column."""
    only_fills = target.compose(
        "t._read_at <= s._read_at AND {agrees} AND NOT EXISTS ("
        " SELECT FROM {table} AS o WHERE {o_same_key} AND {o_cursor} = {s_cursor} AND o.ctid <> t.ctid)",
        agrees=each("(t.{0} IS NULL OR t.{0} = s.{0})", target.pipeline.table.columns, " AND "),
        o_same_key=target.same_key("o"),
        o_cursor=target.cursor("o"),
    )
    return target.run(
        "UPDATE {table} AS t SET {assignments} FROM {incoming} AS s"
        " WHERE {same_key} AND {t_cursor} = {s_cursor} AND {differs}"
        " AND (t._batch = {batch} OR {only_fills})",
        only_fills=only_fills if target.pipeline.axis else FALSE,
    )
