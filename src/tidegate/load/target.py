"""A table that is being written, and the pieces of SQL that the write modes share.

In each statement `t` is the published table and `s` is the batch. `p` and `o` are other published rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, LiteralString

from psycopg import sql

from tidegate.config.pipeline import Pipeline
from tidegate.config.window import OUTLIER_FACTOR, Window
from tidegate.errors import BadData, Notice
from tidegate.stores import sightings
from tidegate.stores.batch import command_for
from tidegate.stores.manifests import Staged
from tidegate.stores.runs import Read
from tidegate.stores.warehouse import Session

TRUE, FALSE, EMPTY = sql.SQL("true"), sql.SQL("false"), sql.SQL("")

_OUTLIER = OUTLIER_FACTOR // 2  # the other values have grown by the time that an outlier is corrected
_CANONICAL: dict[str, LiteralString] = {"numeric": "trim_scale({0})", "date": "{0}::timestamp"}
_IS_NEWER = """CASE
    WHEN {s_cursor} = {t_cursor} OR {s_is_odd} OR {t_is_odd}
    THEN {is_own} OR (s._read_at > coalesce(t._read_at, '-infinity') AND NOT {read_again})
    ELSE {s_cursor} > {t_cursor}
END"""


class Superseded(BadData):
    """A later batch has published all that this one covers. It is raised before any row is written."""


def filtering(test: sql.Composable) -> sql.Composable:
    """A test that the planner cannot estimate, so that it joins by the key. See `Target.hash_joins`."""
    return sql.SQL("coalesce({}, false)").format(test)


def each(template: LiteralString, names: Any, separator: LiteralString = ", ") -> sql.Composed:
    """The template once for each column's name, which stands in it as {0}."""
    return sql.SQL(separator).join(sql.SQL(template).format(sql.Identifier(name)) for name in names)


def each_typed(template: LiteralString, types: Mapping[str, object]) -> sql.Composed:
    """Likewise, with the column's type as {1}."""
    pairs = [(sql.Identifier(name), sql.SQL(str(kind))) for name, kind in types.items()]
    return sql.SQL(", ").join(sql.SQL(template).format(*pair) for pair in pairs)


@dataclass(frozen=True)
class TableState:
    """The table as this load found and left it."""

    is_new: bool
    is_empty: bool
    has_marks: bool
    """Whether it has `_deleted_at`."""
    added: Sequence[str] = ()
    is_rekeyed: bool = False
    """Whether its rows were written under another key or mode."""
    warnings: Sequence[Notice] = ()


@dataclass(frozen=True)
class Target:
    session: Session
    pipeline: Pipeline
    batch: str
    staged: Staged
    incoming: sql.Composable
    later: list[Read]
    """The published batches that were read after this one."""
    state: TableState
    file: str | None
    """The name of the batch's file. Its rows are then all that the batch's window holds."""
    loaded_at: datetime | None = None
    """In a rebuild: when the load was made that this one repeats."""

    @property
    def is_accepted(self) -> bool:
        """Whether a person, or the load that it repeats, has let it pass what would stop a change."""
        return bool(self.staged.changes_accepted_by or self.loaded_at)

    @property
    def removes(self) -> bool:
        """Whether a whole read would delete or mark the published rows that it lacks."""
        table = self.pipeline.table
        is_replacing = table.writes.replaces or bool(self.file and table.writes.only_adds)
        return not self.state.is_empty and (is_replacing or (self.staged.knows_all_keys and table.removes))

    @property
    def window(self) -> Window:
        """In which the batch knows what is gone."""
        return Window() if self.staged.listed_keys else self.staged.plan.window

    @property
    def corrects_file(self) -> bool:
        return bool(self.file and self.count("FROM {table} AS t WHERE {in_window}"))

    @property
    def stamps(self) -> dict[str, str]:
        """The columns that say where a row came from."""
        return {"_batch": self.batch} | ({"_file": self.file} if self.file else {})

    @property
    def accept_command(self) -> str:
        return f"{command_for('replay', self.pipeline.name, self.batch)} --accept-changes WHO"

    def run(self, statement: LiteralString, **more: sql.Composable) -> int:
        """Execute a statement made of the shared pieces, and give the number of rows that it touched."""
        return self.session.execute(self.compose(statement, **more)).rowcount

    def insert(self) -> int:
        return self.run("INSERT INTO {table} ({columns}) SELECT {values} FROM {incoming} AS s")

    def count(self, rest: LiteralString, **more: sql.Composable) -> int:
        return int(self.session.execute(self.compose("SELECT count(*) " + rest, **more)).fetchall()[0][0])

    @contextmanager
    def hash_joins(self) -> Iterator[None]:
        """For statements on all rows of a window or a file.

        The planner takes a file that its statistics lack for one row, and would scan the batch for each.
        """
        [(before,)] = self.session.execute("SHOW enable_nestloop")
        self.session.execute("SET LOCAL enable_nestloop = off")
        yield
        self.session.execute("SELECT set_config('enable_nestloop', %s, true)", [before])

    def count_values(self, rows: LiteralString, names: list[str], **more: sql.Composable) -> dict[str, int]:
        """For each column, how many of the rows `t` are not null in it."""
        counts = each("count(t.{0})", names)
        query = self.compose("SELECT ARRAY[{counts}] FROM " + rows, counts=counts, **more)
        return dict(zip(names, self.session.execute(query).fetchall()[0][0], strict=True))

    def compose(self, template: LiteralString, **more: sql.Composable) -> sql.Composed:
        return sql.SQL(template).format(**(self._pieces | more))

    def cursor_of(self, row: LiteralString) -> sql.Composable:
        """A row's incremental value. With no such column, all rows have the same."""
        cursor = self.pipeline.cursor
        return sql.Identifier(row, cursor.name) if cursor else sql.SQL("0::integer")

    def moment(self, row: LiteralString) -> sql.Composable:
        """A row's incremental date or time, as a timestamptz."""
        cursor = self.pipeline.cursor
        assert cursor
        if cursor.column.type.base == "timestamptz":
            return self.cursor_of(row)
        return sql.SQL("({}::timestamp AT TIME ZONE {})").format(self.cursor_of(row), cursor.zone.key)

    def is_odd(self, row: LiteralString) -> sql.Composable:
        """Whether a row's incremental value is null or in the future, and so cannot order its versions."""
        if not (cursor := self.pipeline.cursor):
            return FALSE
        is_ahead: sql.Composable = FALSE
        if not cursor.is_integer:
            # `_read_at` is when the request left, by another clock than the source's.
            is_ahead = self.moment(row) + sql.SQL(" > " + row + "._read_at + interval '1 minute'")
        elif not (plan := self.staged.plan).explicit:
            earlier = plan.watermark.value if plan.watermark else plan.window.since
            known = (self.staged.greatest, None if plan.complete else earlier)
            if reached := [int(one) for one in known if one]:
                is_ahead = sql.SQL("{} > {}").format(self.cursor_of(row), _OUTLIER * max(1, *reached))
        return sql.SQL("({} IS NULL OR ({}) IS TRUE)").format(self.cursor_of(row), is_ahead)

    def digest(self, row: LiteralString) -> sql.Composable:
        """Of a row's key, as text that stays the same when a column is widened."""
        table = self.pipeline.table
        forms = {name: sql.SQL(_CANONICAL.get(table.columns[name].type.base, "{0}")) for name in table.key}
        key = sql.SQL(", ").join(form.format(sql.Identifier(row, name)) for name, form in forms.items())
        return sql.SQL("hashtextextended(ROW({})::text, 0)").format(key)

    def is_sighted(self, row: LiteralString, batches: list[str]) -> sql.Composable:
        return sql.SQL("{} IN ({})").format(self.digest(row), sightings.of(self.pipeline, batches))

    def found_by(self, row: LiteralString, reads: list[Read]) -> sql.Composable:
        """Whether one of these reads had the row's key. One whose keys are unknown had all in its window."""
        sighted = [read.batch for read in reads if read.is_sighted]
        covered = self.covered_by(row, [read for read in reads if not read.is_sighted])
        return sql.SQL("({} OR {})").format(covered, self.is_sighted(row, sighted) if sighted else FALSE)

    def covered_by(self, row: LiteralString, reads: list[Read]) -> sql.Composable:
        windows = dict.fromkeys(read.window for read in reads)
        tests = [FALSE, *(self.within(row, window) for window in windows)]
        return filtering(sql.SQL(" OR ").join(tests))

    def removed_by(self, row: LiteralString, reads: list[Read]) -> sql.Composable:
        """For a row that is not live: whether one of these reads, which remove rows, found it gone."""
        if not (listing := [read.batch for read in reads if read.lists_keys]):
            return self.covered_by(row, reads)
        removed = sightings.removed(self.pipeline, listing)
        return sql.SQL("({} OR {} IN ({}))").format(self.covered_by(row, reads), self.digest(row), removed)

    def same_key(self, row: LiteralString = "t", other: LiteralString = "s") -> sql.Composable:
        return each(row + ".{0} = " + other + ".{0}", self.pipeline.table.key, " AND ")

    def differs(self, row: LiteralString = "t") -> sql.Composable:
        columns = self.pipeline.table.columns
        return sql.SQL("({})").format(each(row + ".{0} IS DISTINCT FROM s.{0}", columns, " OR "))

    def within(self, row: LiteralString, window: Window) -> sql.Composable:
        bounds = self.pipeline.cursor.bounds(window) if self.pipeline.cursor else (None, None)
        tests = [
            sql.SQL(test).format(self.cursor_of(row), sql.Literal(bound))
            for test, bound in zip(("{} >= {}", "{} < {}"), bounds, strict=True)
            if bound is not None
        ]
        return sql.SQL("({})").format(sql.SQL(" AND ").join([TRUE, *tests]))

    @cached_property
    def _pieces(self) -> dict[str, sql.Composable]:
        table = self.pipeline.table
        whole = [read for read in self.later if not read.incomplete]
        removing = [
            read for read in whole if table.writes.replaces or (read.knows_all_keys and table.removes)
        ]
        stamps = self.stamps
        is_own = sql.SQL("t._file = {}").format(self.file) if self.file else None
        is_live: LiteralString = "t._deleted_at IS NULL" if self.state.has_marks else "true"
        pieces: dict[str, sql.Composable] = {
            "pipeline": sql.Literal(self.pipeline.name),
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
            **{f"{row}_cursor": self.cursor_of(row) for row in ("t", "s", "p", "o")},
            "in_window": is_own or self.within("t", self.window),
            "is_live": sql.SQL("t.valid_to IS NULL" if table.writes.has_periods else is_live),
            "s_is_odd": self.is_odd("s"),
            "t_is_odd": self.is_odd("t"),
            "read_again": self._since_row_was_read(self.later, self.found_by),
            "removed_since": self._since_row_was_read(removing, self.removed_by),
        }
        return pieces | {"is_newer": sql.SQL(_IS_NEWER).format(**pieces)}

    def _since_row_was_read(
        self, reads: list[Read], test: Callable[[LiteralString, list[Read]], sql.Composable]
    ) -> sql.Composable:
        """Whether the test holds for those of the reads that began after the incoming row was read."""
        if not reads:
            return FALSE
        query = sql.SQL("SELECT max(_read_at) FROM {} AS s").format(self.incoming)
        ended_at = self.session.execute(query).fetchall()[0][0] or self.staged.plan.started_at
        test_of_one = sql.SQL("(s._read_at < {} AND {})")
        during = [read for read in reads if read.started_at <= ended_at]
        tests = [test_of_one.format(read.started_at, test("s", [read])) for read in during]
        after = test("s", [read for read in reads if read.started_at > ended_at])
        return sql.SQL("({})").format(sql.SQL(" OR ").join([after, *tests]))
