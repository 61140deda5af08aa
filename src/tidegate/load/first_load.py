"""Fills a new table straight from the staged file. With nothing to compare, one copy of the rows will do."""

from psycopg import sql

from tidegate.errors import Temporary
from tidegate.load.binary_rows import has_form
from tidegate.load.corrections import note_file
from tidegate.load.schema_evolution import find_table
from tidegate.load.session_copy import copy_in_session
from tidegate.load.target import Target, each
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Staged
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

FROM_ROWS = 50_000
"""Fewer are not worth another way."""


def is_large(staged: Staged) -> bool:
    return staged.rows >= FROM_ROWS


def is_first_load(session: Session, staged: Staged) -> bool:
    """The caller holds the table's lock."""
    table = staged.plan.definition.pipeline().table
    is_plain = not (table.children or table.parent_key or table.writes.has_periods)
    is_worthwhile = is_large(staged) and all(map(has_form, table.types.values()))
    return is_plain and is_worthwhile and find_table(session, table) is None


def own_rows(staged: Staged) -> sql.Composable:
    """Stands for the batch, whose rows are the table's once it is filled."""
    return sql.SQL("(TABLE {})").format(identifier(staged.plan.definition.pipeline().table))


def fill(target: Target, batch: Batch) -> int:
    if not target.state.is_new:
        raise Temporary(
            f"Somebody created {target.pipeline.table.name} during the load. Try again.", "blocked"
        )
    if drop := target.staged.plan.file:
        note_file(target, drop)
    file, table = batch.staged_file(target.staged.rows_file), target.pipeline.table
    if table.key and not table.writes.keeps_versions:  # the primary key would else scan the rows for nulls
        target.run("ALTER TABLE {table} {changes}", changes=each("ALTER {0} SET NOT NULL", table.key))
    return copy_in_session(target.session, identifier(table), file, table.types, target.stamps)
