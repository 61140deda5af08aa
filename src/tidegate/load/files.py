"""Writes one dropped file. The mode applies to the file's own rows, and a new version replaces them."""

from tidegate.errors import BadData
from tidegate.load.merge import insert
from tidegate.load.missing import remove
from tidegate.load.writer import TableWriter
from tidegate.stores import files
from tidegate.stores.manifests import Drop


def write_file(target: TableWriter, drop: Drop) -> tuple[int, int, list[str]]:
    """The rows written, those that the file no longer has, and warnings."""
    session, name, table = target.session, target.pipeline.name, target.pipeline.table
    if target.shape.is_new:
        files.forget(session, name)
    if newer := files.newer_batch(session, name, drop):
        raise BadData(f"Batch {newer} has published a later version of it. Replay that one.")
    sharers = _sharers(target)
    written, missing = (_append if table.writes.only_adds else table.writes.write)(target)
    files.publish(session, name, table.qualified_name, target.batch, drop, sharers)
    # The table holds one row for a key, so a row that went may have hidden another file's.
    has_removed = missing and (table.writes.replaces or table.on_missing == "delete")
    reopened = files.reopen_sharers(session, name, drop.name) if has_removed else []
    warning = (
        f"Keys: {missing:,} rows went that other files may have too, so the next run loads these again"
        f" if they are still in the bucket: {', '.join(map(repr, reopened[:10]))}."
    )
    return written, missing, [warning] if reopened else []


def _sharers(target: TableWriter) -> list[str]:
    table = target.pipeline.table
    if target.shape.is_new or not table.key or table.writes.keeps_versions:
        return []
    query = (
        "SELECT DISTINCT t._file FROM {table} AS t JOIN {incoming} AS s ON {same_key} WHERE NOT {in_window}"
    )
    return [name for (name,) in target.session.execute(target.compose(query))]


def _append(target: TableWriter) -> tuple[int, int]:
    """Files that have the same key stand side by side."""
    if not target.pipeline.table.key:
        return target.replace()
    missing = remove(target)
    target.run("DELETE FROM {table} AS t USING {incoming} AS s WHERE {in_window} AND {same_key}")
    return insert(target), missing
