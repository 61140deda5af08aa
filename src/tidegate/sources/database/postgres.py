"""Reads Postgres. One session holds the locks and the snapshot, and others stream rows from it as Arrow."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import adbc_driver_manager
import psycopg
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader
from adbc_driver_postgresql import StatementOptions, connect
from psycopg.conninfo import make_conninfo

from tidegate.config.columns import TIMES
from tidegate.errors import BadConfig, BadData, Temporary, TidegateError
from tidegate.sources.database.binary_times import from_binary
from tidegate.sources.database.model import DatabaseSource
from tidegate.sources.database.parts import as_text
from tidegate.sources.database.server import (
    LOCK_SECONDS,
    CatalogColumn,
    CatalogTable,
    OpenWork,
    Selected,
    Server,
    Snapshot,
    Wanted,
)
from tidegate.stores.warehouse import Session, conninfo_of, is_refusal, is_temporary

PAGES_A_RANGE = 2_048
"""The least, which is 16 MiB."""

_BATCH_BYTES = 4 * 2**20
_APPLICATION = "tidegate source"
_KINDS = {
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "oid": "bigint",
    "bool": "boolean",
    **dict.fromkeys(["float4", "float8"], "double precision"),
    **dict.fromkeys(["text", "varchar", "bpchar"], "text"),
    "money": "numeric",
    "json": "jsonb",
    **{name: name for name in (*TIMES, "numeric", "uuid", "time", "jsonb", "bytea")},
}
_NATIVE = ("int2", "int4", "int8", "bool", "float4", "float8", "text", "varchar", "bpchar", "bytea")
_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
}
# A prepared transaction has no session, and does not say when it began.
# One that has written nothing counts too, since it may have drawn an id from a sequence.
_OPEN = f"""
    SELECT xact_start AS began FROM pg_stat_activity
    WHERE datname = current_database() AND application_name <> '{_APPLICATION}' AND xact_start IS NOT NULL
    AND backend_type NOT IN ('autovacuum worker', 'walsender')
    UNION ALL SELECT prepared FROM pg_prepared_xacts WHERE database = current_database()
"""
_OPEN_WORK = f"""
    SELECT least(now(), min(began)) AT TIME ZONE 'UTC', least(now(), min(began))::timestamp,
        now() - min(began)
    FROM ({_OPEN}) AS open
"""
# The snapshot's own list has the writers that end before they can be looked up.
_EXPORT = f"""
    SELECT pg_export_snapshot(), clock_timestamp() - now(), EXISTS ({_OPEN}) OR EXISTS (
        SELECT (id % 4294967296)::text FROM txid_snapshot_xip(txid_current_snapshot()) AS id
        EXCEPT SELECT backend_xid::text FROM pg_stat_activity
        WHERE datname <> current_database() OR backend_type = 'autovacuum worker'
    )
"""
_TYPES = """
    SELECT oid, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END, typcategory
    FROM pg_type WHERE oid = ANY (%s)
"""
_PAGES = """
    SELECT max(pg_relation_size(oid)) / current_setting('block_size')::integer FROM pg_class
    WHERE (oid = %(name)s::regclass OR oid IN (SELECT relid FROM pg_partition_tree(%(name)s)))
    HAVING bool_and(relkind IN ('r', 'm', 'p')) AND has_table_privilege(%(name)s::regclass, 'SELECT')
    AND current_setting('server_version_num')::integer >= 140000
"""
# A unique index will do for a key, if it covers all rows and its columns are never null.
_TABLES = """
    SELECT c.oid, nspname, relname, coalesce(obj_description(c.oid, 'pg_class'), ''), coalesce((
        SELECT names FROM pg_index, LATERAL (
            SELECT array_agg(attname::text ORDER BY place) AS names, bool_and(attnotnull IS TRUE) AS is_filled
            FROM unnest(indkey) WITH ORDINALITY AS key (number, place)
            LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE place <= indnkeyatts
        ) AS key WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND is_filled
        ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1
    ), '{}'), relkind IN ('v', 'm', 'f')
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    AND coalesce(nspname = %(schema)s::text, pg_table_is_visible(c.oid))
    AND coalesce(relname = %(table)s::text, NOT relispartition) ORDER BY relname
"""
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute WHERE attrelid = %(oid)s
        UNION ALL
        SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type AND typtype = 'd'
    )
    SELECT attname, CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname END,
        t.typcategory, format_type(type, modifier),
        coalesce(col_description(attrelid, attnum), ''), attnotnull
    FROM pg_attribute JOIN typed USING (attnum) JOIN pg_type AS t ON t.oid = type AND t.typtype <> 'd'
    WHERE attrelid = %(oid)s AND attnum > 0 AND has_column_privilege(attrelid, attnum, 'SELECT')
    ORDER BY attnum
"""


class Postgres(Server):
    usual_port = 5432
    quote = '"'

    @property
    def conninfo(self) -> str:
        return make_conninfo(conninfo_of(self.connection), application_name=_APPLICATION)

    @contextmanager
    def snapshot(self, source: DatabaseSource, wanted: Wanted) -> Iterator[Snapshot]:
        with self._session(source.subject) as session:
            try:
                yield _Snapshot(self, session, source, wanted)
            except adbc_driver_manager.Error as error:
                message = re.sub(r"^.*?(ERROR|FATAL):|\. SQLSTATE: .*", "", str(error).partition("\n")[0])
                raise self._explained(error.sqlstate, message, source.subject) from None

    def catalog(self, schema: str | None, table: str | None) -> list[CatalogTable]:
        with self._session("its catalog") as session:
            found = session.execute(_TABLES, {"schema": schema, "table": table}).fetchall()
            return [
                CatalogTable(within, name, comment, _columns(session, oid), key, is_view)
                for oid, within, name, comment, key, is_view in found
            ]

    def why_blind(self) -> str | None:
        with self._session("its catalog") as session:
            [(is_standby, may_see)] = session.execute(
                "SELECT pg_is_in_recovery(), pg_has_role('pg_read_all_stats', 'USAGE')"
            )
        if is_standby:
            return "A standby does not show the open transactions of its primary"
        return None if may_see else "The role lacks pg_read_all_stats, so it cannot see open transactions"

    @contextmanager
    def _session(self, subject: str) -> Iterator[Session]:
        try:
            session = psycopg.connect(self.conninfo, prepare_threshold=None)
        except psycopg.Error as error:
            message = str(error).partition("\n")[0]
            is_wrong = isinstance(error, psycopg.ProgrammingError) or is_refusal(message)
            raise self.failure(BadConfig if is_wrong else Temporary, message) from None
        with closing(session):
            try:
                session.isolation_level, session.read_only = psycopg.IsolationLevel.READ_COMMITTED, True
                yield session
            except psycopg.Error as error:
                said = filter(None, [error.diag.message_primary or str(error), error.diag.message_hint])
                raise self._explained(error.sqlstate, ". ".join(said), subject) from None

    def _explained(self, state: str | None, message: str, subject: str) -> TidegateError:
        # The session is read-only by our own wish, so a write in it is the query's mistake.
        if state != "25006" and is_temporary(state):
            return self.failure(Temporary, message, subject)
        return self.failure(BadData if (state or "").startswith("22") else BadConfig, message, subject)


class _Snapshot(Snapshot):
    def __init__(self, server: Postgres, session: Session, source: DatabaseSource, wanted: Wanted) -> None:
        self._server, self._session, self._source = server, session, source
        self._relation = server.relation(source)
        # Before the snapshot, so that none commits unseen between the two, and in the server's own zone.
        [(since, local, age)] = session.execute(_OPEN_WORK)
        # A policy would hide rows in silence. With this, Postgres refuses instead.
        settings = (
            _SETTINGS
            | {"lock_timeout": f"{LOCK_SECONDS}s"}
            | ({"row_security": "off"} if source.table else {})
        )
        self._set_up = "SELECT " + ", ".join(f"set_config('{k}', '{v}', true)" for k, v in settings.items())
        session.execute(self._set_up)
        # This takes the locks first. To an older snapshot, a table that was truncated and filled is empty.
        described = self._describe(", ".join(map(server.name, wanted)))
        found = session.execute(_TYPES, [[one.type_code for one in described]])
        types = {oid: (known, category) for oid, known, category in found}
        self.selected = [
            _select(name, server.name(name), *types[one.type_code], wanted[name])
            for name, one in zip(wanted, described, strict=True)
        ]
        self.names = list(wanted)
        with suppress(psycopg.errors.InsufficientPrivilege), session.transaction():
            self.names = [one.name for one in self._describe("*")]
        self.taken_at = datetime.now(UTC)
        session.execute("SELECT pg_stat_clear_snapshot()")
        [(self._id, waited, has_open)] = session.execute(_EXPORT)
        # One that the first look did not show has begun since.
        age = waited + age if age is not None else waited if has_open else None
        self.open_work = OpenWork(since.replace(tzinfo=UTC), local, age)

    def ranges(self, most: int) -> list[str]:
        """By the rows' places on disk, which need no key and are even however the keys are spread."""
        table = self._source.table
        found = table and self._session.execute(_PAGES, {"name": self._server.table_name(table)}).fetchone()
        pages = found[0] if found else 0
        count = max(1, min(most, pages // PAGES_A_RANGE))
        edges = [None, *(f"'({pages * number // count},0)'" for number in range(1, count)), None]
        return [
            " AND ".join(filter(None, [start and f"ctid >= {start}", end and f"ctid < {end}"])) or "true"
            for start, end in pairwise(edges)
        ]

    def rows(self, columns: list[Selected], rest: str) -> Iterator[pa.Table]:
        expressions = [one for column in columns for one in (column.expression, column.as_text) if one]
        named = ", ".join(f"{expression} AS c{number}" for number, expression in enumerate(expressions))
        # The DB-API would import pandas, for which the read would wait.
        with (
            connect(self._server.conninfo) as database,
            adbc_driver_manager.AdbcConnection(database) as connection,
            adbc_driver_manager.AdbcStatement(connection) as reader,
        ):
            begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            try:
                for statement in (begin, f"SET TRANSACTION SNAPSHOT '{self._id}'", self._set_up):
                    reader.set_sql_query(statement)
                    reader.execute_update()
            except adbc_driver_manager.Error:
                gone = "its snapshot is gone, as when an idle session is ended or another server answers"
                raise self._server.failure(Temporary, gone, self._source.subject) from None
            reader.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: _BATCH_BYTES})
            reader.set_sql_query(f"SELECT {named} FROM {self._relation} {rest}")
            stream, _ = reader.execute_query()
            # The public reader drops the SQLSTATE of an error in mid-stream.
            batches = AdbcRecordBatchReader._import_from_c(stream.address)
            with closing(batches):
                for rows in batches:
                    yield pa.Table.from_pydict(dict(_named(columns, iter(rows.columns))))

    def _describe(self, columns: str) -> list[psycopg.Column]:
        # Asked for a binary answer, Postgres takes one statement only.
        query = f"SELECT {columns} FROM {self._relation} LIMIT 0".encode()
        return self._session.execute(query, binary=True).description or []


def _named(columns: list[Selected], arrays: Iterator[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    for one in columns:
        values, texts = next(arrays), next(arrays) if one.as_text else None
        if one.kind in TIMES and values.type == pa.binary():
            values, texts = from_binary(one.kind, values)
        yield one.name, values
        if texts is not None:
            yield as_text(one.name), texts


def _select(name: str, column: str, known: str | None, category: str, wanted: frozenset[str]) -> Selected:
    """`known` is the name of a built-in type. ADBC alters or refuses some values of all but the plainest."""
    kind = _KINDS.get(known or "", "other")
    if known in _NATIVE and (wanted != {"text"} or kind in ("text", "bytea")):
        return Selected(name, kind, column, is_checked=True)
    if kind in TIMES and wanted != {"text"}:
        return Selected(name, kind, f"pg_catalog.{kind}_send({column})", is_checked=True)
    if category == "A" and wanted == {"text[]"}:
        is_list = f"coalesce(array_ndims({column}) = 1 AND array_lower({column}, 1) = 1, true)"
        other = f"CASE WHEN NOT {is_list} THEN {column}::text END"
        return Selected(name, "text[]", f"CASE WHEN {is_list} THEN {column}::text[] END", True, other)
    if kind == "other" and wanted != {"text"} and (category in ("A", "C") or wanted == {"jsonb"}):
        return Selected(name, "jsonb", f"to_jsonb({column})::text", is_checked=True)
    if kind == "other":
        # As the type prints itself, which a cast does not always do. A row of nulls is not null.
        return Selected(name, "text", f"CASE WHEN num_nulls({column}) = 0 THEN concat({column}) END", True)
    return Selected(name, kind, f"{column}{'::numeric' * (known == 'money')}::text", known != "json")


def _columns(session: Session, oid: int) -> list[CatalogColumn]:
    return [
        CatalogColumn(name, _warehouse_type(known, category, spelled), spelled, comment, is_required)
        for name, known, category, spelled, comment, is_required in session.execute(_COLUMNS, {"oid": oid})
    ]


def _warehouse_type(known: Any, category: str, spelled: str) -> str:
    if known in ("_text", "_varchar"):
        return "text[]"
    if known == "numeric":
        return spelled
    return _KINDS.get(known, "jsonb" if category in ("A", "C") else "text")
