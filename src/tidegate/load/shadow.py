"""The temporary tables in which a rebuild repeats a pipeline's loads, unseen by any reader."""

from dataclasses import dataclass, field, fields
from pathlib import Path

from psycopg import sql

from tidegate.config.pipeline import Pipeline
from tidegate.config.project import Definition
from tidegate.config.table import Table
from tidegate.load.incoming import analyze
from tidegate.load.session_copy import copy_in_session, held_rows, holder_columns
from tidegate.load.target import each
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

_LIVE = "CREATE VIEW {now} AS SELECT ctid, {columns} FROM {table} WHERE {is_live}"
_NEWEST = """
    CREATE TABLE {now} AS SELECT {columns} FROM {table} WHERE ctid IN (
        SELECT DISTINCT ON ({key}) ctid FROM {table} WHERE {is_live} ORDER BY {key}, {order}, ctid DESC
    ) ORDER BY ctid
"""


class _StandIn(Table):
    """Messages and the `tidegate` schema know it by the published table's name, and SQL by its own."""

    place: tuple[str, str]
    published: str

    @property
    def schema_name(self) -> str:
        return self.place[0]

    @property
    def table_name(self) -> str:
        return self.place[1]

    @property
    def qualified_name(self) -> str:
        return self.published


@dataclass(frozen=True)
class _Redirected(Definition):
    redirected: Pipeline = field(kw_only=True)

    def pipeline(self) -> Pipeline:
        return self.redirected


class Shadow:
    """It ends with the session. `definition` leads the ordinary writes to it."""

    def __init__(self, session: Session, published: Definition, number: int) -> None:
        self.published, self._session = published, session
        pipeline, self._holder = published.pipeline(), sql.Identifier("pg_temp", f"incoming_{number}")
        types = pipeline.table.staged_types
        session.execute(sql.SQL("CREATE TABLE {} ({})").format(self._holder, holder_columns(types)))
        [(schema,)] = session.execute("SELECT pg_my_temp_schema()::regnamespace::text")
        self.table: Table = _StandIn.model_construct(
            pipeline.table.model_fields_set,
            **dict(pipeline.table),
            place=(schema, f"rebuilt_{number}"),
            published=pipeline.table.qualified_name,
        )
        self.definition: Definition = _Redirected(
            **{one.name: getattr(published, one.name) for one in fields(published)},
            redirected=pipeline.model_copy(update={"table": self.table}),
        )
        self.incoming = held_rows(self._holder, types)
        self._written = self._written_when_analyzed = 0
        self.same_rows: Path | None = None
        """A staged file that has just the rows of `current`, and is far quicker to read."""

    def take(self, file: Path) -> sql.Composable:
        """Make a batch's staged rows those of `incoming`, and give that.

        A load's own copy makes a table each time, whose lock this transaction would keep, batch after batch.
        """
        self._session.execute(sql.SQL("TRUNCATE {}").format(self._holder))
        copy_in_session(self._session, self._holder, file, self.table.staged_types)
        analyze(self._session, self._holder, self.table)
        return self.incoming

    def note_written(self, rows: int, filled_from: Path | None) -> None:
        """After each batch. A first load gives its file."""
        self.same_rows = None if self._has_versions else filled_from
        # Autovacuum does not see a temporary table, so it is analyzed each time that it may have doubled.
        self._written += rows
        if self._written > 2 * self._written_when_analyzed:
            self._written_when_analyzed = self._written
            analyze(self._session, identifier(self.table), self.table)

    @property
    def _has_versions(self) -> bool:
        return bool(self.table.key) and self.table.writes.only_adds

    def current(self) -> Table:
        """The rows that hold now, one for each key, for the suite. They can be read by ranges of `ctid`."""
        table, cursor = self.table, self.definition.pipeline().cursor
        now = table.model_copy(update={"place": (table.schema_name, f"{table.table_name}_now")})
        create = sql.SQL(_NEWEST if self._has_versions else _LIVE).format(
            now=identifier(now),
            key=each("{0}", table.key),
            columns=each("{0}", table.columns),
            table=identifier(table),
            is_live=is_live(table),
            order=each("{0} DESC", [*([cursor.name] if cursor else []), "_read_at"]),
        )
        self._session.execute(create)
        return now


def is_live(table: Table) -> sql.Composable:
    if table.writes.has_periods:
        return sql.SQL("valid_to IS NULL")
    return sql.SQL("_deleted_at IS NULL" if table.on_missing == "mark" else "true")
