"""Makes a published table equal to its shadow, by writing only the rows that differ.

So views, grants, foreign keys and other people's columns stay. So do the rows that no batch of the pipeline
wrote, unless the shadow has their key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import LiteralString

from psycopg import sql

from tidegate.config.table import Table
from tidegate.errors import BadConfig, BadData
from tidegate.load.fuse import Size, check_rebuilt
from tidegate.load.keyless import changed_defaults, unique_columns
from tidegate.load.renames import rename_columns
from tidegate.load.schema_evolution import (
    COLUMNS,
    alter_table,
    evolve_schema,
    find_table,
    index_table,
    losing_changes,
    wanted_columns,
)
from tidegate.load.shadow import Shadow
from tidegate.load.target import FALSE, TRUE, each
from tidegate.stores.manifests import Plan
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

_IS_PAIRED = "EXISTS (SELECT FROM pg_temp.pairs AS p WHERE p.part = t.tableoid AND p.place = t.ctid)"
_IS_TAKEN = "EXISTS (SELECT FROM pg_temp.pairs AS p WHERE p.partner = s.ctid)"
_UNMARK = "UPDATE {table} AS t SET _deleted_at = NULL WHERE {is_ours} AND _deleted_at IS NOT NULL"
_CASCADES = """
    SELECT conname, conrelid::regclass::text FROM pg_constraint
    WHERE contype = 'f' AND confrelid = %s AND confdeltype NOT IN ('a', 'r')
"""
_EXCLUSIVE = """
    SELECT FROM pg_index WHERE (indisunique OR indisexclusion)
    AND (indrelid = %(oid)s OR indrelid IN (SELECT relid FROM pg_partition_tree(%(oid)s::oid)))
"""
_REMOVE = """
    DELETE FROM {table} AS t WHERE {is_ours} AND NOT EXISTS (SELECT FROM {shadow} AS s WHERE {same})
    AND (SELECT count(*) FROM {table} AS t WHERE {is_ours}) > {changed}
"""
# Equal rows are numbered, so that each has one partner at most.
_PAIR = f"""
    INSERT INTO pg_temp.pairs SELECT part, place, partner FROM (
        SELECT *, row_number() OVER (PARTITION BY digest ORDER BY at) AS copy FROM (
            SELECT tableoid AS part, ctid AS place, _read_at AS at, {{t_digest}} AS digest
            FROM {{table}} AS t WHERE NOT {_IS_PAIRED}
        ) AS t
    ) AS old JOIN (
        SELECT *, row_number() OVER (PARTITION BY digest ORDER BY at) AS copy FROM (
            SELECT ctid AS partner, _read_at AS at, {{s_digest}} AS digest
            FROM {{shadow}} AS s WHERE NOT {_IS_TAKEN}
        ) AS s
    ) AS new USING (digest, copy)
"""


@dataclass(frozen=True)
class Changes:
    added: int
    changed: int
    removed: int


@dataclass(frozen=True)
class Fuse:
    undone: list[str]
    """The batches whose rows are meant to go, and so are not counted."""
    is_strict: bool


def reconcile(session: Session, shadow: Shadow, plan: Plan, batches: list[str], fuse: Fuse | None) -> Changes:
    """`plan` is for the published table, and `batches` are all that were ever loaded into it."""
    table, names = plan.definition.pipeline().table, list(wanted_columns(plan))
    tables = _Tables(session, table, shadow.table, names, batches)
    rows = tables.compose("(TABLE {shadow})")
    if (oid := find_table(session, table)) is None:
        evolve_schema(session, plan, rows)
        added = tables.run("INSERT INTO {table} ({columns}) SELECT {columns} FROM {shadow}")
        index_table(session, plan)
        return Changes(added, 0, 0)

    rename_columns(session, plan.definition.pipeline())
    present = {name: is_filled for name, _, is_filled in session.execute(COLUMNS, [oid])}
    staying = sql.SQL("coalesce(_batch <> ALL ({}::text[]), true)").format(fuse.undone if fuse else [])
    before = tables.size(list(present), staying) if fuse else None
    annotated = tables.annotated(present, staying)
    # What a load refuses, since it would lose values, is no loss where all values are written anew.
    retyped, stale_keys = losing_changes(session, plan, oid)
    is_rekeyed = bool(stale_keys) or any(name in retyped or name not in present for name in table.key)
    is_rekeyed = is_rekeyed or tables.doubles_a_key()
    if is_rekeyed and (found := session.execute(_CASCADES, [oid]).fetchone()):
        raise BadConfig(
            f"With another key, each row of {table.name} is written anew, so the foreign key {found[0]}"
            f" would delete or change rows of {found[1]}. Nothing was changed. Drop the foreign key, run the"
            " rebuild, and add it again."
        )
    cleared = tables.run("DELETE FROM {table} AS t WHERE {is_ours}") if is_rekeyed else 0
    if changes := [*stale_keys, *(tables.retype(name, present) for name in retyped)]:
        alter_table(session, table, changes, "run the rebuild")
    evolve_schema(session, plan, rows)
    if unique := unique_columns(session, table):
        done = tables.write_by(unique)
    else:
        cursor = plan.definition.pipeline().cursor
        kept = [name for name in table.columns if name in present and name not in retyped]
        version = [*table.key, *([cursor.name] if cursor else [])] if table.key else kept
        done = tables.write_by_pairs([*version, "_batch", "_read_at"], kept)
    # Today's file marks no row, so each that is left is live.
    unmarked = tables.run(_UNMARK) if "_deleted_at" in present and "_deleted_at" not in names else 0
    done = Changes(done.added, done.changed + unmarked, done.removed + cleared)
    if fuse and before and (done.changed or done.removed):
        check_rebuilt(table, before, tables.size(names, TRUE), is_strict=fuse.is_strict)
        if annotated and done.added and (lost := annotated - tables.annotated(present, TRUE)) > 0:
            raise BadData(
                f"The rebuild would put other rows in the place of {lost:,} in which somebody has set a"
                f" column of their own in {table.name}. Nothing was changed. To let those values go, add"
                " --accept-changes WHO.",
                "fuse",
            )
    return done


def check_returning(session: Session, shadow: Shadow, moved: Mapping[str, list[str]]) -> None:
    """For an undo, before it writes. The fuse cannot see what the rows lose that the batch had overwritten.

    `moved` has by column the batches that took it from another field than today's file does.
    """
    table = shadow.published.pipeline().table
    for name, batches in moved.items() if find_table(session, table) else ():
        query = _Tables(session, table, shadow.table, [], batches).compose(
            "SELECT count({name}), count(*) - (SELECT count(*) FROM {table} AS t WHERE {is_ours})"
            " FROM {shadow} AS t WHERE {is_ours}",
            name=sql.Identifier(name),
        )
        [(values, returning)] = session.execute(query)
        if returning > 0 and not values:
            raise BadData(
                f"The undo would bring back {returning:,} rows with no value in '{name}', whose `from` was"
                " another when they were read. Nothing was changed. If the next run will read them again, add"
                " --accept-changes WHO.",
                "fuse",
            )


@dataclass(frozen=True)
class _Tables:
    """In each statement `t` is the published table and `s` its shadow."""

    session: Session
    table: Table
    shadow: Table
    names: list[str]
    batches: list[str]

    def compose(self, template: LiteralString, **more: sql.Composable) -> sql.Composed:
        return sql.SQL(template).format(
            table=identifier(self.table),
            shadow=identifier(self.shadow),
            columns=each("{0}", self.names),
            assignments=each("{0} = s.{0}", self.names),
            differs=each("t.{0} IS DISTINCT FROM s.{0}", self.names, " OR "),
            is_ours=sql.SQL("t._batch = ANY ({}::text[])").format(self.batches),
            **more,
        )

    def run(self, template: LiteralString, **more: sql.Composable) -> int:
        return self.session.execute(self.compose(template, **more)).rowcount

    def write_by(self, unique: list[str]) -> Changes:
        same = each("t.{0} = s.{0}", unique, " AND ")
        # Statistics may be those of a table that was far smaller.
        self.run("SET LOCAL enable_nestloop = off")
        # A row that is to go may have a value that another is to get.
        oid = find_table(self.session, self.table)
        may_clash = self.session.execute(_EXCLUSIVE, {"oid": oid}).rowcount > 1
        removed = self.run(_REMOVE, same=same, changed=sql.Literal(0)) if may_clash else 0
        changed = self.run(
            "UPDATE {table} AS t SET {assignments} FROM {shadow} AS s WHERE {same} AND ({differs})", same=same
        )
        # Where all rows have changed, as with a new column, a count spares each of these joins.
        removed += 0 if may_clash else self.run(_REMOVE, same=same, changed=sql.Literal(changed))
        added = self.run(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {shadow} AS s"
            " WHERE NOT EXISTS (SELECT FROM {table} AS t WHERE {same})"
            " AND (SELECT count(*) FROM {shadow}) > {changed}",
            same=same,
            changed=sql.Literal(changed),
        )
        return Changes(added, changed, removed)

    def write_by_pairs(self, *likenesses: Sequence[str]) -> Changes:
        """Each list of columns pairs the rows that those before it left over."""
        self.run(
            "SET LOCAL enable_nestloop = off; CREATE TABLE pg_temp.pairs (part oid, place tid, partner tid)"
        )
        digest = sql.SQL("sha256(textsend(ROW({})::text))")
        for names in likenesses:
            t_digest, s_digest = digest.format(each("t.{0}", names)), digest.format(each("s.{0}", names))
            self.run(_PAIR + "; ANALYZE pg_temp.pairs", t_digest=t_digest, s_digest=s_digest)
        removed = self.run("DELETE FROM {table} AS t WHERE {is_ours} AND NOT " + _IS_PAIRED)
        changed = self.run(
            "UPDATE {table} AS t SET {assignments} FROM pg_temp.pairs AS p JOIN {shadow} AS s"
            " ON s.ctid = p.partner WHERE p.part = t.tableoid AND p.place = t.ctid AND ({differs})"
        )
        added = self.run(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {shadow} AS s WHERE NOT " + _IS_TAKEN
        )
        self.run("DROP TABLE pg_temp.pairs")
        return Changes(added, changed, removed)

    def doubles_a_key(self) -> bool:
        """As a table that kept versions until now does."""
        if not self.table.key or self.table.writes.keeps_versions or unique_columns(self.session, self.table):
            return False
        key = each("{0}", self.table.key)
        return bool(self.run("SELECT FROM {table} GROUP BY {key} HAVING count(*) > 1 LIMIT 1", key=key))

    def retype(self, name: str, present: dict[str, bool]) -> sql.Composed:
        """A value in a row that is not ours could not be written again, so it is cast."""
        is_ours = sql.SQL("_batch = ANY ({}::text[])").format(self.batches) if "_batch" in present else FALSE
        return sql.SQL(
            "ALTER COLUMN {0} TYPE {1} USING (CASE WHEN {2} THEN NULL ELSE {0} END)::text::{1}"
        ).format(sql.Identifier(name), sql.SQL(str(self.table.types[name])), is_ours)

    def size(self, present: list[str], among: sql.Composable) -> Size:
        names = [name for name in self.table.columns if name in present]
        ends = [name for name in ("valid_to", "_deleted_at") if name in present and name not in names]
        query = self.compose(
            "SELECT ARRAY[{counts}] FROM {table} WHERE {is_live} AND {among}",
            among=among,
            counts=sql.SQL(", ").join([sql.SQL("count(*)"), *(each("count({0})", [one]) for one in names)]),
            is_live=each("{0} IS NULL", ends, " AND ") if ends else TRUE,
        )
        rows, *values = self.session.execute(query).fetchall()[0][0]
        return Size(rows, dict(zip(names, values, strict=True)))

    def annotated(self, present: dict[str, bool], among: sql.Composable) -> int:
        """The rows in which somebody has set a column of their own."""
        ours = {*self.names, "valid_from", "valid_to", "_deleted_at", "_file"}
        plain = [name for name, is_filled in present.items() if name not in ours and not is_filled]
        tests = [
            *(each("t.{0} IS NOT NULL", [one]) for one in plain),
            *changed_defaults(self.session, self.table),
        ]
        if not tests:
            return 0
        query = self.compose(
            "SELECT count(*) FROM {table} AS t WHERE ({set}) AND {among}",
            among=among,
            set=sql.SQL(" OR ").join(tests),
        )
        return int(self.session.execute(query).fetchall()[0][0])
