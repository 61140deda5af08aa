"""Gives a table the columns and indexes that its pipeline describes, as far as that loses nothing."""

from psycopg import errors, sql

from tidegate.config.columns import INTEGER_BITS, ColumnType
from tidegate.config.pipeline import Pipeline
from tidegate.config.table import Table
from tidegate.errors import BadConfig, Notice
from tidegate.load.catalog import update_catalog
from tidegate.load.renames import rename_columns
from tidegate.load.target import TableState, each, each_typed
from tidegate.stores.manifests import Plan
from tidegate.stores.migrations import create_schema
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

_TIME = ColumnType("timestamptz")
_INTEGER_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '' FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_INDEXES = """
    SELECT indexrelid::regclass::text, conname, indisunique, array(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey)
    ) FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid AND contype = 'p' WHERE indrelid = %s
"""
_WITHOUT_IDENTITY = """
    WITH family AS (SELECT %(oid)s::oid AS oid UNION SELECT relid FROM pg_partition_tree(%(oid)s::oid))
    SELECT nspname, relname FROM family JOIN pg_class USING (oid)
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind = 'r' AND relreplident = 'd'
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
    AND EXISTS (
        SELECT FROM pg_publication, pg_get_publication_tables(pubname::text) AS published
        WHERE (pubupdate OR pubdelete) AND published.relid IN (SELECT oid FROM family)
    )
"""
_NUMBER = r"^\s*[+-]?(\d{1,255}\.?\d*|\.\d+)(e[+-]?\d{1,3})?\s*$"


def evolve_schema(session: Session, plan: Plan, incoming: sql.Composable) -> TableState:
    pipeline = plan.definition.pipeline()
    table, wanted = pipeline.table, wanted_columns(plan)
    has_primary_key = _wanted_index(plan)[1]
    if (oid := find_table(session, table)) is None:
        create_schema(session, table.schema_name)
        columns = each_typed("{0} {1}", wanted)
        session.execute(sql.SQL("CREATE TABLE {} ({})").format(identifier(table), columns))
        if not has_primary_key:
            give_identity(session, table)
        return TableState(is_new=True, is_empty=True, has_marks="_deleted_at" in wanted)

    rename_columns(session, pipeline)
    existing = {column: (kind, is_filled) for column, kind, is_filled in session.execute(COLUMNS, [oid])}
    changes, refusals = _changes(session, plan, incoming, {name: one[0] for name, one in existing.items()})
    extra = [column for column, (_, is_filled) in existing.items() if column not in wanted and not is_filled]
    extra = [column for column in extra if column != "_deleted_at"]
    if table.writes.replaces and not table.key:
        for column in extra:
            why = f"'{column}' is not in the file, and {table.mode} would empty it"
            refusals.append((why, each("DROP COLUMN {0}", [column])))
    if refusals := refusals + _stale_keys(session, plan, oid):
        raise _refusal(session, pipeline, refusals)
    if changes:
        alter_table(session, table, changes)
    is_rekeyed = index_table(session, plan)
    if is_rekeyed and table.key and table.writes.keeps_versions:
        _refuse_null_keys(session, table)
    if not has_primary_key:
        give_identity(session, table)
    warnings = []
    for column in extra:
        warning = f"Columns: {table.name} has a column '{column}' that the file lacks. It is kept as it is."
        warnings.append(Notice("columns", warning, {"columns": [column]}))
    added = [column for column in wanted if column not in existing]
    return TableState(
        is_new=False,
        is_empty=not _has_rows(session, table),
        has_marks="_deleted_at" in wanted | existing,
        added=added,
        is_rekeyed=is_rekeyed or "valid_from" in added,
        warnings=warnings,
    )


def would_alter(session: Session, plan: Plan, incoming: sql.Composable) -> bool:
    """Whether `evolve_schema` has anything to do. Postgres refuses a change before it takes its locks."""
    try:
        with session.transaction(force_rollback=True):
            session.execute("SET LOCAL transaction_read_only = on")
            evolve_schema(session, plan, incoming)
    except errors.ReadOnlySqlTransaction:
        return True
    return False


def _changes(
    session: Session, plan: Plan, incoming: sql.Composable, existing: dict[str, str]
) -> tuple[list[sql.Composed], list[tuple[str, sql.Composed]]]:
    """The changes to columns that lose nothing, and the others, each with why."""
    key = plan.definition.pipeline().table.key
    changes, refusals = [], []
    for column, kind in wanted_columns(plan).items():
        if column not in existing:
            changes.append(each_typed("ADD COLUMN {0} {1}", {column: kind}))
        elif (present := _parse(existing[column])) != kind:
            change = each_typed("ALTER COLUMN {0} TYPE {1} USING {0}::{1}", {column: kind})
            why = f"'{column}' would go from {existing[column]} to {kind}"
            if not present or not _widens(present, kind):
                refusals.append((why, change))
            elif column in key and not _keeps_spelling(session, plan, incoming, column, present):
                why += ", and keys that the source spells otherwise than Postgres would be doubled"
                refusals.append((f"{why} (give USING the source's spelling)", change))
            else:
                changes.append(change)
    return changes, refusals


def losing_changes(session: Session, plan: Plan, oid: int) -> tuple[list[str], list[sql.Composed]]:
    """What a load would refuse: the file's columns that cannot be widened, and the dropping of an old key."""
    table = plan.definition.pipeline().table
    held = {name: _parse(kind) for name, kind, _ in session.execute(COLUMNS, [oid]) if name in table.columns}
    retyped = [
        name
        for name, old in held.items()
        if old != (new := table.types[name])
        # A key that becomes text may be spelled otherwise by the source.
        and (not old or not _widens(old, new) or (name in table.key and new.base == "text"))
    ]
    return retyped, [change for _, change in _stale_keys(session, plan, oid)]


def index_table(session: Session, plan: Plan) -> bool:
    """Add the indexes that the mode relies on and that the file lists. Say whether the key's was lacking.

    For a new table that is quickest once the rows are in.
    """
    pipeline = plan.definition.pipeline()
    was_lacking = _index(session, pipeline, *_wanted_index(plan))
    if plan.file and not pipeline.table.parent_key:
        _index(session, pipeline, ["_file"], is_primary=False)
    if pipeline.cursor and pipeline.table.writes.by_window:
        _index(session, pipeline, [pipeline.cursor.name], is_primary=False)
    update_catalog(session, pipeline)
    return was_lacking


def give_identity(session: Session, table: Table) -> None:
    """In a publication, a table with no primary key refuses UPDATE and DELETE until it has one."""
    for name in session.execute(_WITHOUT_IDENTITY, {"oid": find_table(session, table)}).fetchall():
        session.execute(sql.SQL("ALTER TABLE {} REPLICA IDENTITY FULL").format(sql.Identifier(*name)))


def _index(session: Session, pipeline: Pipeline, columns: list[str], is_primary: bool) -> bool:
    table, name = pipeline.table, identifier(pipeline.table)
    indexes = session.execute(_INDEXES, [find_table(session, table)]).fetchall()
    indexed = [set(on) for *_, is_unique, on in indexes if is_unique or not is_primary]
    if not columns or set(columns) in indexed:
        return False
    statement = "ALTER TABLE {} ADD PRIMARY KEY ({})" if is_primary else "CREATE INDEX ON {} ({})"
    try:
        session.execute(sql.SQL(statement).format(name, each("{0}", columns)))
    except (errors.UniqueViolation, errors.NotNullViolation) as error:
        raise BadConfig(
            f"{table.name} holds rows that do not fit the key ({', '.join(columns)}):"
            f" {error.diag.message_detail or error.diag.message_primary} Remove them, or choose another key."
        ) from None
    return True


def _has_rows(session: Session, table: Table) -> bool:
    return bool(session.execute(sql.SQL("SELECT FROM {} LIMIT 1").format(identifier(table))).rowcount)


def find_table(session: Session, table: Table) -> int | None:
    row = session.execute(
        "SELECT pg_class.oid, relkind FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE nspname = %s AND relname = %s",
        [table.schema_name, table.table_name],
    ).fetchone()
    if row and row[1] not in "rp":
        raise BadConfig(f"{table.name} exists and is not a table. Drop it, or choose another name.")
    return row[0] if row else None


def wanted_columns(plan: Plan) -> dict[str, ColumnType]:
    table = plan.definition.pipeline().table
    wanted = table.types
    if table.writes.has_periods:
        wanted |= {"valid_from": _TIME, "valid_to": _TIME}
    wanted |= {"_batch": ColumnType("text"), "_read_at": _TIME}
    if plan.file and not table.parent_key:
        wanted["_file"] = ColumnType("text")
    if table.writes.has_periods or table.on_missing == "mark":
        wanted["_deleted_at"] = _TIME
    return wanted


def _wanted_index(plan: Plan) -> tuple[list[str], bool]:
    """Its columns, and whether it is the primary key."""
    pipeline = plan.definition.pipeline()
    table, cursor = pipeline.table, [pipeline.cursor.name] if pipeline.cursor else []
    if table.parent_key and not table.key:
        return list(table.parent_key), False
    if not table.key:
        return (["_batch"] if table.writes.only_adds and not plan.file else cursor), False
    if table.writes.keeps_versions:
        return list(dict.fromkeys([*table.key, *cursor, "_read_at"])), False
    return list(table.key), True


def _parse(postgres_type: str) -> ColumnType | None:
    try:
        return ColumnType.parse(postgres_type)
    except ValueError:
        return ColumnType("varchar") if postgres_type.startswith("character varying") else None


def _widens(old: ColumnType, new: ColumnType) -> bool:
    """Whether each value of the old type has an equal one in the new."""
    if new.base == "text":
        return old.base in (*INTEGER_BITS, "numeric", "uuid", "boolean", "varchar")
    if new.base == "numeric" and old.base in (*INTEGER_BITS, "numeric"):
        whole = _INTEGER_DIGITS.get(old.base) or (old.precision and old.precision - old.scale)
        return new.precision is None or (
            whole is not None and whole <= new.precision - new.scale and old.scale <= new.scale
        )
    if old.base in INTEGER_BITS:
        return INTEGER_BITS[old.base] < (INTEGER_BITS | {"double precision": 53}).get(new.base, 0)
    return (old.base, new.base) == ("date", "timestamp")


def _stale_keys(session: Session, plan: Plan, oid: int) -> list[tuple[str, sql.Composed]]:
    columns, is_primary = _wanted_index(plan)
    why = "its primary key ({}) does not fit the file's key and mode"
    return [
        (why.format(", ".join(on)), each("DROP CONSTRAINT {0}", [primary]))
        for _, primary, _, on in session.execute(_INDEXES, [oid])
        if primary and not (is_primary and set(on) == set(columns))
    ]


def _alter_statement(table: Table, changes: list[sql.Composed]) -> sql.Composed:
    return sql.SQL("ALTER TABLE {} {}").format(identifier(table), sql.SQL(", ").join(changes))


def _refusal(session: Session, pipeline: Pipeline, refusals: list[tuple[str, sql.Composed]]) -> BadConfig:
    statement = _alter_statement(pipeline.table, [change for _, change in refusals]).as_string(session)
    return BadConfig(
        f"Changing {pipeline.table.name} could lose data: {'; '.join(why for why, _ in refusals)}."
        f" Fix {pipeline.filename} or, if you mean it, run: {statement};"
    )


def alter_table(session: Session, table: Table, changes: list[sql.Composed], instead: str = "") -> None:
    """`instead` is how the user makes the change while a view is gone, if not by the statement."""
    statement = _alter_statement(table, changes)
    try:
        session.execute(statement)
    except (errors.FeatureNotSupported, errors.DependentObjectsStillExist) as error:
        cause = error.diag.message_detail or error.diag.message_primary
        advice = f"run this, and create the view again: {statement.as_string(session)};"
        raise BadConfig(
            f"{table.name} cannot be changed: {cause}."
            f" Drop the view, {f'{instead}, and create the view again.' if instead else advice}"
        ) from None


def _keeps_spelling(
    session: Session, plan: Plan, incoming: sql.Composable, name: str, old: ColumnType
) -> bool:
    """Whether a key that is widened to text will read as the source spells it: 007 was published as 7."""
    table = plan.definition.pipeline().table
    if table.columns[name].type.base != "text" or old.base == "varchar" or not _has_rows(session, table):
        return True
    if old.base == "boolean":
        spelled = "CASE WHEN lower({0}) IN ('1', '0', 't', 'f', 'y', 'n', 'yes', 'no', 'true', 'false')"
        spelled += " THEN {0}::boolean::text END"
    elif old.base == "uuid":
        spelled = "CASE WHEN replace({0}, '-', '') ~* '^[0-9a-f]{{32}}$'"
        spelled += " THEN replace({0}, '-', '')::uuid::text END"
    elif old.base in INTEGER_BITS or old.precision:
        spelled = "CASE WHEN {0} !~* {1} THEN NULL WHEN round({0}::numeric, {2}) = {0}::numeric"
        spelled += " THEN round({0}::numeric, {2})::text END"
    else:
        spelled = "CASE WHEN {0} ~* {1} THEN {0}::numeric::text END"
    as_before = sql.SQL(spelled).format(sql.Identifier(name), _NUMBER, old.scale)
    query = sql.SQL("SELECT bool_and({} = {}) FROM {} AS s").format(sql.Identifier(name), as_before, incoming)
    is_same = session.execute(query).fetchall()[0][0]
    # With no key of the old kind to go by, only an integer has one usual spelling.
    return plan.complete or old.base in INTEGER_BITS if is_same is None else bool(is_same)


def _refuse_null_keys(session: Session, table: Table) -> None:
    """For the modes in which no primary key does so."""
    has_null = each("{0} IS NULL", table.key, " OR ")
    query = sql.SQL("SELECT count(*) FROM {} WHERE {}").format(identifier(table), has_null)
    if count := session.execute(query).fetchall()[0][0]:
        raise BadConfig(
            f"{table.name} holds {count:,} rows with a null in the key ({', '.join(table.key)}), which would"
            " be doubled. Add the column under the old key first, fill it with a full refresh or an UPDATE,"
            " and then put it in the key."
        )
