"""`tidegate.watermarks`: how far each pipeline has read with no gap."""

from tidegate.spec.pipeline import Pipeline
from tidegate.spec.window import Axis, Bound, Window
from tidegate.stores.warehouse import Session


def current(session: Session, pipeline: Pipeline, axis: Axis) -> Bound:
    """The watermark, unless it was kept for another table or column, or for a table that is gone."""
    table = pipeline.table
    row = session.execute(
        "SELECT value FROM tidegate.watermarks WHERE pipeline = %s AND table_name = %s AND axis = %s"
        " AND EXISTS (SELECT FROM pg_tables WHERE schemaname = %s AND tablename = %s)",
        [pipeline.name, table.qualified_name, axis.label, table.schema_name, table.table_name],
    ).fetchone()
    return axis.parse(row[0]) if row else None


def advance(session: Session, pipeline: Pipeline, batch: str, window: Window, greatest: str | None) -> None:
    """Move the watermark forward to `greatest`, unless the window left a gap behind it."""
    if not (axis := pipeline.axis) or greatest is None:
        return
    watermark, since = current(session, pipeline, axis), axis.parse(window.since)
    reached = max((bound for bound in (axis.start, watermark) if bound is not None), default=None)
    if since is not None and (reached is None or since > reached):
        return
    if watermark is None or axis.parse(greatest) > watermark:
        forget(session, pipeline)
        session.execute(
            "INSERT INTO tidegate.watermarks (pipeline, table_name, axis, value, batch)"
            " VALUES (%s, %s, %s, %s, %s)",
            [pipeline.name, pipeline.table.qualified_name, axis.label, greatest, batch],
        )


def forget(session: Session, pipeline: Pipeline) -> None:
    session.execute("DELETE FROM tidegate.watermarks WHERE pipeline = %s", [pipeline.name])
