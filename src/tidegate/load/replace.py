"""Writes that make the table, or a window of it, equal to the batch.

Rows are deleted and inserted in one transaction. TRUNCATE would show an empty table to a reader with an
older snapshot, and swapping tables would lose views and grants.
"""

from psycopg import sql

from tidegate.errors import BadData
from tidegate.load.merge import insert, merge
from tidegate.load.missing import allowed, remove
from tidegate.load.target import Target, each
from tidegate.spec.window import Window


def replace(target: Target) -> tuple[int, int]:
    table = target.pipeline.table
    for read in target.later:
        if _overlap(target, read.window, target.staged.plan.window):
            raise BadData(
                f"Batch {target.batch} was read before {read.batch}, which is published in {table.name},"
                " so it would bring old rows back. Replay that one, or start a new run."
            )
    if table.key:
        return merge(target), remove(target)
    if target.staged.rejected:
        _check_rejects_remove_nothing(target)
    allowed(target, removed := target.run("DELETE FROM {table} AS t WHERE {in_window}"))
    return insert(target), max(0, removed - target.staged.rows)


def _overlap(target: Target, one: Window, other: Window) -> bool:
    if not (axis := target.pipeline.axis):
        return True
    (since, until), (other_since, other_until) = axis.bounds(one), axis.bounds(other)
    return all(None in pair or pair[0] < pair[1] for pair in ((since, other_until), (other_since, until)))


def _check_rejects_remove_nothing(target: Target) -> None:
    """With no key, any row that would go may be the published version of a record that is newly rejected."""
    table, pipeline = target.pipeline.table, sql.Literal(target.pipeline.name)
    newly_rejected = target.count(
        """FROM (
            SELECT record FROM tidegate.rejects WHERE pipeline = {pipeline} AND batch = {batch}
            EXCEPT SELECT record FROM tidegate.rejects JOIN tidegate.runs USING (pipeline, batch)
            WHERE pipeline = {pipeline} AND batch <> {batch} AND status = 'loaded'
        ) AS new""",
        pipeline=pipeline,
    )
    if newly_rejected and target.count(
        "FROM (SELECT {all} FROM {table} AS t WHERE {in_window}"
        " EXCEPT SELECT {all} FROM {incoming} AS s) AS gone",
        all=each("{0}", table.columns),
    ):
        raise BadData(
            f"The batch has {newly_rejected:,} new rejects, and {table.name} has no key by which to keep"
            " their published rows. Add a `key`, or mend the cause, and replay the batch."
        )
