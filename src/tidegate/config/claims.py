"""Each table has one writer, and each DAG id one DAG.

The files cannot tell which of two claims came first, so both are held off, except that a table stays its
pipeline's against a mart. Claims are read from plain data, so that a file with a mistake keeps its own.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tidegate.config import documents
from tidegate.config.project import find_file, pipeline_names
from tidegate.errors import BadConfig

MART_SCHEMA = "marts"


@dataclass(frozen=True)
class Conflict:
    message: str
    pipelines: tuple[str, ...] = ()
    marts: tuple[str, ...] = ()
    """These two name what must not run until it is settled."""


def mart_names(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / "dags").glob("[!.]*.sql"))


def mart_tables(name: str) -> tuple[str, str]:
    """Its table, and its staging table. No mart's name starts with an underscore."""
    return f"{MART_SCHEMA}.{name}", f"{MART_SCHEMA}._draft_{name}"


def conflicts(root: Path, tables: Mapping[str, str]) -> list[Conflict]:
    """`tables` has those of the pipelines that the caller has read, which are not parsed again."""
    pipelines, marts = pipeline_names(root), mart_names(root)
    return [*_shared_tables(root, pipelines, marts, tables), *_shared_ids(root, pipelines, marts)]


def _shared_tables(
    root: Path, pipelines: list[str], marts: list[str], known: Mapping[str, str]
) -> Iterator[Conflict]:
    writers: dict[str, str] = {}
    claims = [(name.partition(".")[0], table) for name, table in known.items()]
    claims += [
        (name, table) for name in pipelines if name not in known for table in _tables_in_file(root, name)
    ]
    for name, table in sorted(claims):
        if (first := writers.setdefault(table, name)) != name:
            message = f"{first} writes {table} too. Neither runs until each has a table of its own."
            yield Conflict(_placed(root, name, message, "table", "name"), pipelines=(first, name))
    for name in marts:
        for table in filter(writers.__contains__, mart_tables(name)):
            message = f"the pipeline {writers[table]} writes {table}, whose rows this mart would replace."
            yield Conflict(f"dags/{name}.sql: {message} Rename the mart.", marts=(name,))


def _tables_in_file(root: Path, name: str) -> set[str]:
    found = None
    try:
        found = find_file(root, "pipelines", name)
        data = found and documents.load(found[1], found[0])
    except BadConfig:
        # Its YAML is broken, so no mart may take a table that its text names.
        return set(re.findall(rf"\b{MART_SCHEMA}\.\w+", found[1].decode(errors="replace") if found else ""))
    match data:
        case {"table": {"name": str(table)}}:
            return {table if "." in table else f"public.{table}"}
    return set()


def _shared_ids(root: Path, pipelines: list[str], marts: list[str]) -> Iterator[Conflict]:
    """Airflow's ids are case-sensitive. Of two DAGs with one id it runs whichever it parsed last."""
    others = {"housekeeping": "dags/housekeeping.py"} | dict(_written_by_hand(root))
    for name in filter(others.__contains__, pipelines):
        message = f"{others[name]} is the DAG of this name. Rename the pipeline."
        yield Conflict(_placed(root, name, message), pipelines=(name,))
    for name in marts:
        if name in pipelines:
            message = f"pipelines/{name}.yml is the DAG of this name. Neither runs until one is renamed."
            yield Conflict(f"dags/{name}.sql: {message}", pipelines=(name,), marts=(name,))
        elif name in others:
            message = f"{others[name]} is the DAG of this name. Rename the mart."
            yield Conflict(f"dags/{name}.sql: {message}", marts=(name,))


def _placed(root: Path, name: str, message: str, *at: str) -> str:
    with suppress(BadConfig):
        if found := find_file(root, "pipelines", name):
            return documents.placed(*found, message, *at)
    return f"pipelines/{name}.yml: {message}"


def _written_by_hand(root: Path) -> Iterator[tuple[str, str]]:
    """The ids that Python files in dags/ spell out, each with its place. No file is run."""
    for path in sorted((root / "dags").rglob("[!.]*.py")):
        with suppress(OSError, SyntaxError, ValueError):  # Airflow reports these
            for line, dag_id in _dag_ids(ast.parse(path.read_bytes())):
                yield dag_id, f"{path.relative_to(root)}:{line}"


def _bindings(module: ast.Module) -> tuple[dict[str, str], dict[str, str]]:
    """The names that stand for a text, and those under which `DAG` and `dag` were imported."""
    constants: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for node in ast.walk(module):
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text))) | ast.AnnAssign(
                ast.Name(name), _, ast.Constant(str(text))
            ):
                constants[name] = text
            case ast.alias("DAG" | "dag" as name, str(alias)):
                aliases[alias] = name
    return constants, aliases


def _dag_ids(module: ast.Module) -> Iterator[tuple[int, str]]:
    constants, aliases = _bindings(module)

    def called(node: ast.expr) -> str:
        name = ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]
        return aliases.get(name, name)

    def id_in(node: ast.expr, default: str | None = None) -> str | None:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        match [*call.args[:1], *(one.value for one in call.keywords if one.arg == "dag_id")]:
            case [ast.Constant(str(text))]:
                return text
            case [ast.Name(name)]:
                return constants.get(name)
            case []:
                return default
        return None

    for node in ast.walk(module):
        if isinstance(node, ast.Call) and called(node) == "DAG" and (found := id_in(node)):
            yield node.lineno, found
        elif isinstance(node, ast.FunctionDef):
            marks = (mark for mark in node.decorator_list if called(mark) == "dag")
            yield from ((mark.lineno, found) for mark in marks if (found := id_in(mark, node.name)))
