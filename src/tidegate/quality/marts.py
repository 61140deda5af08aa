"""Validates the staging table of a mart by its suite, before it is published."""

import re
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
from psycopg import sql

from tidegate.config import documents
from tidegate.config.base import Mistake
from tidegate.config.columns import TIMES, Column, ColumnType
from tidegate.config.mart import Mart, read_mart_suite
from tidegate.config.project import find_file
from tidegate.config.suite import Expectation, Suite
from tidegate.config.table import Table
from tidegate.quality.condition_syntax import condition_of
from tidegate.quality.gate import Gate
from tidegate.quality.stage import run_checks
from tidegate.quality.table_gate import Add, TableGate
from tidegate.quality.values import Rows
from tidegate.stores.batch import Batch
from tidegate.stores.far_times import count_of, in_a_day
from tidegate.stores.manifests import Finding, Verdict
from tidegate.stores.staged_rows import arrow_type
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session

_COLUMNS = """
    SELECT attname, CASE typtype
        WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod)
    END
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_LAST_PAGE = "SELECT coalesce((max(ctid)::text::point)[0]::bigint, -1) FROM {}"
_IN_PAGES = "SELECT array(SELECT {} FROM {} WHERE ctid >= {} AND ctid < {} ORDER BY ctid LIMIT {})"
_PAGES_AT_A_TIME = 256
_AS_COUNT = """
    CASE WHEN {0} IS NOT NULL
    THEN least(greatest(extract(epoch FROM {0}) * {1} / 86400, {2}), {3})::bigint END
"""


def validate_mart(session: Session, root: Path, mart: Mart, batch: Batch, digest: str) -> tuple[Verdict, int]:
    suite, expectations, rows = _prepare(session, root, mart, mart.staging_table)
    report = run_checks(batch, suite, [("Expectation", one) for one in expectations], rows)
    _in_sql(session, mart, suite, rows, report.add)
    return report.store(digest), rows.count


def _in_sql(session: Session, mart: Mart, suite: Suite, rows: Rows, add: Add | None = None) -> list[Finding]:
    """A mart is built whole, so `scope: table` changes only the engine."""
    return (
        TableGate(Gate(), rows.table, mart.name).judge(session, suite.of_table, add) if suite.of_table else []
    )


def try_suite(
    session: Session, root: Path, mart: Mart, name: str, limit: int
) -> tuple[Table, pa.Table, list[Finding]]:
    """The first rows of the table `name`, and what the suite finds in all of them. No report is stored."""
    suite, expectations, rows = _prepare(session, root, mart, name)
    first = pa.table(
        {column: read_values(session, rows.table, column, limit) for column in rows.table.columns}
    )
    gate = Gate() if expectations else None
    findings = [gate.validate(one, rows)[0] for one in expectations if gate]
    return rows.table, first, findings + _in_sql(session, mart, suite, rows)


def _prepare(session: Session, root: Path, mart: Mart, name: str) -> tuple[Suite, list[Expectation], Rows]:
    types = {column: _type(kind) for column, kind in session.execute(_COLUMNS, [name])}
    suite, table = read_mart_suite(root, mart.name, types) or Suite(), _table(name, types)
    [(count,)] = session.execute(sql.SQL("SELECT count(*) FROM {}").format(identifier(table)))
    expectations = [one for one in suite.of_batch if count or one.applies_to_no_rows]
    return suite, expectations, Rows(table, count, cache(partial(read_values, session, table)))


def suite_mistakes(root: Path, mart: Mart, gate: Gate) -> list[str]:
    """The expectations that GX cannot run, whichever type the query gives their columns."""
    suite, found = read_mart_suite(root, mart.name) or Suite(), []
    for index, expectation in enumerate(suite.expectations):
        try:
            condition_of(expectation)
        except ValueError as error:
            found.append(Mistake(f"{expectation.type}: row_condition: {error}.", "expectations", index))
        # The types of the columns that a condition names are not known without the query.
        kwargs = {key: None if key == "row_condition" else one for key, one in expectation.kwargs.items()}
        alone = Suite.model_construct(expectations=(expectation.model_copy(update={"kwargs": kwargs}),))
        tables = [
            _table(mart.staging_table, dict.fromkeys(expectation.columns, ColumnType(kind)))
            for kind in ("numeric", "text", "timestamptz")
        ]
        if all(gate.mistakes(alone, table) for table in tables):
            found.append(Mistake(str(gate.mistakes(alone, tables[0])[0]), "expectations", index))
    file = find_file(root, "dq", mart.name)
    return documents.report(found, *file).splitlines() if file else []


def _type(postgres_type: str) -> ColumnType:
    """A type that no pipeline could have is validated as text. It keeps its name if it sorts otherwise."""
    if re.match(r"character|name$|time(\(\d\))? without", postgres_type) and "[" not in postgres_type:
        return ColumnType("text")
    try:
        return ColumnType.parse(
            re.sub(r"^real$", "float", re.sub(r"(?<=timestamp)\(\d\)", "", postgres_type))
        )
    except ValueError:
        return ColumnType(postgres_type)


def _table(name: str, types: dict[str, ColumnType]) -> Table:
    columns = {column: Column.model_construct(type=kind) for column, kind in types.items()}  # type: ignore[call-arg]
    return Table.model_construct(name=name, mode="replace", columns=columns)


def read_values(session: Session, table: Table, column: str, limit: int | None = None) -> pa.ChunkedArray:
    """Each column comes in the same order. Arrays of values cost half of what rows would."""
    declared = table.columns[column].type
    kind, (cast, sent) = arrow_type(declared), _as_sent(sql.Identifier(column), declared)
    name, chunks = identifier(table), list[pa.Array]()
    [(last,)] = session.execute(sql.SQL(_LAST_PAGE).format(name))
    for page in range(0, last + 1, _PAGES_AT_A_TIME):
        query = sql.SQL(_IN_PAGES).format(cast, name, f"({page},0)", f"({page + _PAGES_AT_A_TIME},0)", limit)
        [(values,)] = session.execute(query, binary=True)
        chunks.append(pa.array(values, sent).cast(kind))
        if limit is not None and (limit := limit - len(values)) == 0:
            break
    return pa.chunked_array(chunks, kind)


def _as_sent(column: sql.Identifier, declared: ColumnType) -> tuple[sql.Composable, pa.DataType]:
    """What to ask Postgres for, and its type in Arrow."""
    kind = arrow_type(declared)
    if declared.base in TIMES:
        # As Arrow counts it, since Python has no infinity and no year before 1 or after 9999.
        ends = (count_of(word, kind) for word in ("-infinity", "infinity"))
        count = sql.SQL(_AS_COUNT).format(column, in_a_day(kind), *ends)
        return count, pa.int32() if declared.base == "date" else pa.int64()
    if declared.base == "text[]":
        return sql.SQL("to_jsonb({})").format(column), kind
    # Arrow reads a decimal from its text sooner than Python does, and a `real` keeps its digits so.
    if kind == pa.string() or pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return sql.SQL("{}::text").format(column), pa.string()
    return sql.SQL("{}::{}").format(column, sql.SQL(str(declared))), kind
