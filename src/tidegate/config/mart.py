"""A mart: a SQL file in dags/, whose opening comment says which tables it is built from."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from pydantic import Field

from tidegate.config import documents
from tidegate.config.alerts import Alerts
from tidegate.config.base import Model, suggest
from tidegate.config.claims import conflicts, mart_names, mart_tables
from tidegate.config.project import find_file, pipeline_names, valid_pipelines
from tidegate.config.suite import Suite
from tidegate.config.units import Duration, Names
from tidegate.errors import BadConfig

_HEADER = re.compile(r"\s*/\*+(.*?)\*+/", re.DOTALL)


class MartHeader(Model):
    inputs: Names = ()
    """The tables of pipelines and other marts, as `schema.table`. An update of any of them rebuilds it."""
    other_inputs: Names = ()
    """Likewise, Assets that a DAG of your own updates. Their names cannot be checked."""
    description: str = ""
    """What the table holds."""
    owner: str = "data-platform"
    """Who answers for it."""
    sla: Duration | None = None
    """A run must end within this."""
    freshness: Duration | None = None
    """The table is stale after this long with no build, and no run of an input that found nothing new."""
    timeout: Duration = timedelta(hours=1)
    """The longest that one try of a task may take."""
    retries: int = Field(3, ge=0, le=20)
    """How often Airflow tries a task again after a temporary failure."""
    alerts: Alerts = Alerts()
    """Where its alerts go."""


class Mart(MartHeader):
    name: str
    query: str
    """The file with its header blanked, so that each line keeps its number."""
    has_suite: bool

    @property
    def filename(self) -> str:
        return f"dags/{self.name}.sql"

    @property
    def table(self) -> str:
        return mart_tables(self.name)[0]

    @property
    def staging_table(self) -> str:
        """Where new rows wait to be published."""
        return mart_tables(self.name)[1]


def header_of(text: str) -> str:
    """As YAML. Blanks in place of the comment's start keep each key on its line and in its column."""
    found = _HEADER.match(text)
    return re.sub(".", " ", text[: found.start(1)]) + found[1] if found else ""


def read_mart(root: Path, name: str) -> Mart:
    filename = f"dags/{name}.sql"
    if not re.fullmatch("[a-z][a-z0-9_]{0,49}", name):
        raise BadConfig(f"{filename}: a mart's name is its table's. Use up to 50 of a-z, 0-9 and _.")
    try:
        text = (root / filename).read_text("utf-8-sig")
    except UnicodeError:
        raise BadConfig(f"{filename}: not readable as text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadConfig(f"{filename}: cannot be read: {error.strerror}.") from None
    if not (found := _HEADER.match(text)):
        raise BadConfig(
            f"{filename}:1: a mart starts with a comment like /* inputs: [shop.orders] */."
            " SQL that is not a mart belongs in a folder, such as dags/templates/."
        )
    header = documents.parse(MartHeader, header_of(text), filename)
    if not header.inputs and not header.other_inputs:
        raise BadConfig(f"{filename}:1: inputs: is required. List the tables that the query reads.")
    query = "\n" * found[0].count("\n") + text[found.end() :]
    if not query.strip():
        raise BadConfig(f"{filename}: there is no query after the header. Add one SELECT.")
    has_suite = read_mart_suite(root, name) is not None
    return Mart.model_construct(name=name, query=query, has_suite=has_suite, **dict(header))


class Query(Protocol):
    @property
    def filename(self) -> str: ...

    @property
    def query(self) -> str: ...


def check_query(mart: Query) -> set[str]:
    """Refuse all but one query that only reads, and give the tables that it names with their schema."""
    # Postgres's own grammar, which parsing a DAG need not load.
    import postgast
    from google.protobuf.message import DecodeError
    from postgast.pg_query_pb2 import DeleteStmt, InsertStmt, IntoClause, MergeStmt, RangeVar, UpdateStmt

    def mistake(before: str, message: str) -> BadConfig:
        line = before.count("\n") + 1
        return BadConfig(f"{mart.filename}:{line}: {message}")

    def up_to(byte: int) -> str:
        return mart.query.encode()[:byte].decode()

    if "\0" in mart.query:  # the parser and libpq would both end the query there
        raise mistake(mart.query.partition("\0")[0], "it has a NUL character. Remove it.")
    try:
        statements = postgast.parse(mart.query).stmts
    except postgast.PgQueryError as error:
        raise mistake(mart.query[: error.cursorpos].rstrip(), f"{error.message}.") from None
    except DecodeError:  # it is valid SQL, but nested too deeply for protobuf
        return set()
    if not statements:
        raise BadConfig(f"{mart.filename}: there is no query after the header. Add one SELECT.")
    start = up_to(statements[:2][-1].stmt_location)
    if len(statements) > 1:
        raise mistake(start, "it has more than one statement. Write one SELECT.")
    nodes = [node for _, node in postgast.walk(statements[0])]
    writes = (InsertStmt, UpdateStmt, DeleteStmt, MergeStmt, IntoClause)
    if not statements[0].stmt.HasField("select_stmt") or any(isinstance(one, writes) for one in nodes):
        raise mistake(start, "this is not a query that only reads. Write one SELECT, with no INTO.")
    return {
        f"{one.schemaname}.{one.relname}" for one in nodes if isinstance(one, RangeVar) and one.schemaname
    }


def read_mart_suite(root: Path, name: str, columns: Collection[str] | None = None) -> Suite | None:
    """A mart's columns are known only once its query has run."""
    if not (found := find_file(root, "dq", name)):
        return None
    filename, text = found
    context = {} if columns is None else {"columns": columns}
    suite = documents.validate(Suite, documents.load(text, filename), filename, text, **context)
    if suite.volume:
        message = "is for pipelines. Use expect_table_row_count_to_be_between."
        raise BadConfig(documents.placed(filename, text, message, "volume"))
    if rejecting := suite.rejecting + suite.rejecting_in_load:
        at = ("expectations", suite.expectations.index(rejecting[0]), "on_failure")
        message = "is for pipelines, since a mart has no rejects. Filter the rows in its query."
        raise BadConfig(documents.placed(filename, text, message, *at))
    return suite


def read_marts(root: Path) -> tuple[list[Mart], list[str]]:
    """The marts that can run, and what is wrong with the others."""
    if not mart_names(root):
        return [], []
    tables = {name: table for one in valid_pipelines(root) for name, table in one.tables.items()}
    sound, problems = sort_marts(root, tables)
    return sound, list(problems.values())


def sort_marts(root: Path, tables: Mapping[str, str]) -> tuple[list[Mart], dict[str, str]]:
    """Likewise, by name, for a caller that has the `tables` of the valid pipelines."""
    names, marts = mart_names(root), {}
    problems = {name: one.message for one in conflicts(root, tables) for name in one.marts}
    for name in [name for name in names if name not in problems]:
        try:
            mart = read_mart(root, name)
            marts[mart.table] = mart
        except BadConfig as error:
            problems[name] = str(error)
    # While a pipeline's file is broken its table is unknown, and the marts that read it are not at fault.
    known = {table for mart in marts.values() for table in mart.inputs}
    if tables.keys() >= set(pipeline_names(root)):
        known = {*tables.values(), *(mart_tables(name)[0] for name in names)}
    sound = []
    for mart in marts.values():
        if unknown := [table for table in mart.inputs if table not in known]:
            problems[mart.name] = (
                f"{mart.filename}: inputs: no pipeline or mart writes '{unknown[0]}'."
                f" {suggest(unknown[0], known)} If a DAG of your own does, list it under other_inputs."
            )
        elif mart.table in _upstream(mart, marts):
            problems[mart.name] = (
                f"{mart.filename}: inputs: they lead back to {mart.table}, which would be rebuilt for ever."
            )
        else:
            sound.append(mart)
    return sound, problems


def marts_downstream(root: Path) -> dict[str, list[Mart]]:
    """By table, the marts that read it, or read one that does."""
    marts = {}
    for name in mart_names(root):
        with suppress(BadConfig):
            marts[mart_tables(name)[0]] = read_mart(root, name)
    found = defaultdict(list)
    for mart in marts.values():
        for table in _upstream(mart, marts):
            found[table].append(mart)
    return dict(found)


def _upstream(mart: Mart, marts: dict[str, Mart]) -> set[str]:
    found: set[str] = set()
    waiting = [mart]
    while waiting:
        one = waiting.pop()
        new = {*one.inputs, *one.other_inputs} - found
        found |= new
        waiting += [marts[table] for table in new & marts.keys()]
    return found
