"""A table that is being written, and the pieces of SQL that the write modes share.

In each statement `t` is the published table and `s` is the batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, LiteralString

from psycopg import sql

from tidegate.spec.pipeline import Pipeline
from tidegate.spec.window import Window
from tidegate.stores.manifests import Staged
from tidegate.stores.runs import Read
from tidegate.stores.warehouse import Session

TRUE, FALSE = sql.SQL("true"), sql.SQL("false")


def each(template: LiteralString, names: Any, separator: LiteralString = ", ") -> sql.Composed:
    """The template once for each column's name, which stands in it as {0}."""
    return sql.SQL(separator).join(sql.SQL(template).format(sql.Identifier(name)) for name in names)


@dataclass(frozen=True)
class Shape:
    """The table as this load found and left it."""

    is_new: bool
    has_marks: bool
    """Whether it has `_deleted_at`."""
    added: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Target:
    session: Session
    pipeline: Pipeline
    batch: str
    staged: Staged
    incoming: sql.Composable
    later: list[Read]
    """The published batches that were read after this one."""
    shape: Shape

    @property
    def file(self) -> str | None:
        """The name of the batch's file. Its rows are then all that the batch's window holds."""
        return self.staged.plan.file.name if self.staged.plan.file else None

    def run(self, statement: LiteralString, **more: sql.Composable) -> int:
        """Execute a statement made of the shared pieces, and give the number of rows that it touched."""
        return self.session.execute(self.compose(statement, **more)).rowcount

    def count(self, rest: LiteralString, **more: sql.Composable) -> int:
        return int(self.session.execute(self.compose("SELECT count(*) " + rest, **more)).fetchall()[0][0])

    def compose(self, template: LiteralString, **more: sql.Composable) -> sql.Composed:
        return sql.SQL(template).format(**(self._pieces | more))

    def cursor(self, row: LiteralString) -> sql.Composable:
        """A row's incremental value. With no such column, all rows have the same."""
        axis = self.pipeline.axis
        return sql.Identifier(row, axis.name) if axis else sql.SQL("0::integer")

    def same_key(self, row: LiteralString = "t") -> sql.Composable:
        return each(row + ".{0} = s.{0}", self.pipeline.table.key, " AND ")

    def differs(self, row: LiteralString = "t") -> sql.Composable:
        columns = self.pipeline.table.columns
        return sql.SQL("({})").format(each(row + ".{0} IS DISTINCT FROM s.{0}", columns, " OR "))

    def within(self, row: LiteralString, window: Window) -> sql.Composable:
        bounds = self.pipeline.axis.bounds(window) if self.pipeline.axis else (None, None)
        tests = [
            sql.SQL(test).format(self.cursor(row), sql.Literal(bound))
            for test, bound in zip(("{} >= {}", "{} < {}"), bounds, strict=True)
            if bound is not None
        ]
        return sql.SQL("({})").format(sql.SQL(" AND ").join([TRUE, *tests]))

    @cached_property
    def _pieces(self) -> dict[str, sql.Composable]:
        table = self.pipeline.table
        removed_since = [read for read in self.later if read.complete and table.on_missing != "keep"]
        stamps = {"_batch": self.batch} | ({"_file": self.file} if self.file else {})
        is_own = sql.SQL("t._file = {}").format(self.file) if self.file else None
        return {
            "table": sql.Identifier(table.schema_name, table.table_name),
            "incoming": self.incoming,
            "batch": sql.Literal(self.batch),
            "started_at": sql.Literal(self.staged.plan.started_at),
            "columns": each("{0}", [*table.columns, "_read_at", *stamps]),
            "values": each("s.{0}", [*table.columns, "_read_at"])
            + sql.Composed([sql.SQL(", {}").format(value) for value in stamps.values()]),
            "stamps": sql.SQL(", ").join(
                sql.SQL("{} = {}").format(sql.Identifier(name), value) for name, value in stamps.items()
            ),
            "is_own": is_own or sql.SQL("t._batch = {}").format(self.batch),
            # A row belongs to the last file that had it, even if that file changed nothing.
            "changes_hands": sql.SQL("t._file IS DISTINCT FROM {}").format(self.file) if is_own else FALSE,
            "assignments": each("{0} = s.{0}", table.columns),
            "key": each("{0}", table.key),
            "same_key": self.same_key(),
            "differs": self.differs(),
            "t_cursor": self.cursor("t"),
            "s_cursor": self.cursor("s"),
            "in_window": is_own or self.within("t", self.staged.plan.window),
            # An unchanged row is not written, so its `_read_at` does not show that a later batch saw it.
            "read_again": self._covered_by(self.later),
            "removed_since": self._covered_by(removed_since),
        }

    def _covered_by(self, reads: list[Read]) -> sql.Composable:
        """Whether one of these reads took in the incoming row's place, after the row was read."""
        latest = {read.window: read.started_at for read in reads}
        tests = [
            sql.SQL("(s._read_at < {} AND {})").format(started_at, self.within("s", window))
            for window, started_at in latest.items()
        ]
        return sql.SQL("coalesce({}, false)").format(sql.SQL(" OR ").join([FALSE, *tests]))
