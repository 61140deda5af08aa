"""A project folder: its pipelines/ and dq/."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tidegate.config import documents
from tidegate.config.base import Mistake, suggest
from tidegate.config.columns import ColumnType
from tidegate.config.paths import JsonPath
from tidegate.config.pipeline import NAME, Pipeline, PipelineFile
from tidegate.config.shared_sources import FOLDER, Use
from tidegate.config.source import Source, model_of, scope_of
from tidegate.config.suite import Suite
from tidegate.config.table import Table
from tidegate.config.window import cursor_label
from tidegate.errors import BadConfig

_SUFFIXES = (".yml", ".yaml")


@dataclass(frozen=True)
class Definition:
    """What a pipeline's file and suite said. A batch keeps it, so that all its stages obey one version."""

    name: str
    pipeline_data: Any
    suite_data: Any = None

    table: str | None = None
    """For one of the pipeline's `more_tables`: its short name."""
    more_suites: dict[str, Any] = field(default_factory=dict)

    def tables(self) -> list["Definition"]:
        """One for each table that a batch fills, the pipeline's own first."""
        suites = {key: self.more_suites.get(key) for key in self.pipeline().more_tables}
        more = [Definition(f"{self.name}.{key}", self.pipeline_data, one, key) for key, one in suites.items()]
        return [self, *more]

    def pipeline(self) -> Pipeline:
        try:
            own = to_pipeline(self.name, self.pipeline_data, f"The batch's copy of pipelines/{self.name}.yml")
        except BadConfig as error:
            raise BadConfig(
                f"{error} This release refuses it, so replay the batch by today's file."
            ) from None
        return own.for_table(self.table) if self.table else own

    # A replay needs these of the old file, and asks no model, since a stricter one might refuse it.
    @property
    def source_model(self) -> type[Source]:
        return model_of(self.pipeline_data["source"])

    @property
    def scope(self) -> str:
        return scope_of(self.pipeline_data["source"])

    @property
    def cursor_label(self) -> str | None:
        if not (settings := self.pipeline_data["source"].get("incremental")):
            return None
        columns = {str(name): one for name, one in self.pipeline_data["table"]["columns"].items()}
        column = columns[name := str(settings["column"])]
        return cursor_label(name, ColumnType.parse(column["type"] if isinstance(column, dict) else column))

    @property
    def fields(self) -> dict[str, str]:
        """By column of the pipeline's own table, where in a record its value is found."""
        columns = self.pipeline_data["table"]["columns"].items()
        return {
            str(name): str(one.get("from", name) if isinstance(one, dict) else name) for name, one in columns
        }

    def has_cursor_of(self, earlier: "Definition") -> bool:
        """Whether a window by that file is one of this one's incremental column."""
        return earlier.cursor_label in (cursor.labels if (cursor := self.pipeline().cursor) else [None])

    def suite(self) -> Suite:
        return documents.validate(Suite, self.suite_data or {}, f"dq/{self.name}.yml", is_stored=True)


def check_is_project(root: Path) -> None:
    if not (root / "pipelines").is_dir():
        raise BadConfig("There is no pipelines/ here. Run tidegate in the folder that holds it.")


def pipeline_names(root: Path) -> list[str]:
    return file_names(root / "pipelines")


def file_names(folder: Path) -> list[str]:
    """The names of the YAML files in a folder, less hidden ones such as editors leave."""
    return sorted({path.stem for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES})


def files_named(root: Path, folder: str, name: str) -> list[str]:
    """The paths in the project of a folder's YAML files with that name."""
    entries = os.listdir(root / folder) if (root / folder).is_dir() else []  # noqa: PTH208 - it is quicker
    named = [one for one in entries if one.startswith(name) and one[len(name) :].lower() in _SUFFIXES]
    return [f"{folder}/{one}" for one in sorted(named, reverse=True) if (root / folder / one).is_file()]


def find_file(root: Path, folder: str, name: str) -> tuple[str, bytes] | None:
    """The path in the project, and the content, of a pipeline's file in one folder."""
    found = files_named(root, folder, name)
    if len(found) > 1:
        raise BadConfig(f"{found[0]} and {found[1]} have one name. Remove one.")
    try:
        return (found[0], (root / found[0]).read_bytes()) if found else None
    except OSError as error:
        raise BadConfig(f"{found[0]}: cannot be read: {error.strerror}.") from None


def read_pipeline(root: Path, name: str) -> Pipeline:
    return _read_pipeline(root, name)[0]


def valid_pipelines(root: Path) -> list[Pipeline]:
    """A file with a mistake is left out, since it must not hold up the others."""
    found = []
    for name in pipeline_names(root):
        with suppress(BadConfig):
            found.append(read_pipeline(root, name))
    return found


def read_suite(root: Path, pipeline: Pipeline) -> Suite | None:
    return _read_suite(root, pipeline.name, pipeline.table)[0]


def read_definition(root: Path, name: str) -> Definition:
    pipeline, data = _read_pipeline(root, name)
    tables = pipeline.more_tables
    more = {key: _read_suite(root, f"{name}.{key}", one)[1] for key, one in tables.items()}
    return Definition(name, data, _read_suite(root, name, pipeline.table)[1], more_suites=more)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise BadConfig(f"pipelines/{name}.yml: a pipeline's name takes up to 100 letters, digits, _ and -.")


def _read_pipeline(root: Path, name: str) -> tuple[Pipeline, Any]:
    check_name(name)
    if not (found := find_file(root, "pipelines", name)):
        names = pipeline_names(root)
        hint = suggest(name, names) if names else "Run tidegate in the folder that holds pipelines/."
        raise BadConfig(f"There is no pipelines/{name}.yml. {hint}")
    filename, text = found
    data = documents.load(text, filename)
    if use := find_use(root, data, filename, text):
        data = data | {"source": use.source()}
    check_former_name(root, pipeline := to_pipeline(name, data, filename, text, use), filename, text)
    return pipeline, data


def find_use(root: Path, data: Any, filename: str, text: bytes) -> Use | None:
    if (name := JsonPath(["source", "use"]).pick([data])[0]) is None:
        return None
    if not (found := find_file(root, FOLDER, str(name))):
        hint = suggest(name, names) if (names := file_names(root / FOLDER)) else "Write that file."
        message = f"there is no {FOLDER}/{name}.yml. {hint}"
        raise BadConfig(documents.placed(filename, text, message, "source", "use"))
    return Use(*found, data["source"])


def check_former_name(root: Path, pipeline: Pipeline, filename: str, text: bytes) -> None:
    """Else it would take the batches of a pipeline that still runs."""
    if (old := pipeline.renamed_from) and (
        find_file(root, "pipelines", old) or (root / f"dags/{old}.sql").exists()
    ):
        message = f"the project still has a file for {old}. Remove that, or this key."
        raise BadConfig(documents.placed(filename, text, message, "renamed_from"))


def to_pipeline(name: str, data: Any, filename: str, text: bytes = b"", use: Use | None = None) -> Pipeline:
    """Only a file of the project has `text`. A manifest's copy is spared the checks that came after it."""
    source = data.get("source") if text and isinstance(data, dict) else None
    report = use.report if use else documents.report
    with suppress(Mistake):  # an unknown type, which is reported with the rest
        if isinstance(source, dict) and (mistakes := list(model_of(source).lint(source))):
            raise BadConfig(report(mistakes, filename, text))
    try:
        given = PipelineFile.model_validate(data, context={})
    except ValidationError:
        raise BadConfig(report(documents.all_mistakes(PipelineFile, data, {}), filename, text)) from None
    if not given.enabled:
        given = given.model_copy(update=dict.fromkeys(("schedule", "sla", "freshness", "ready_by")))
    return Pipeline.model_construct(name=name, **dict(given))


def _read_suite(root: Path, name: str, table: Table) -> tuple[Suite | None, Any]:
    if not (found := find_file(root, "dq", name)):
        return None, None
    filename, text = found
    data = documents.load(text, filename)
    context = {"columns": table.columns, "is_own_with_key": bool(table.key) and "." not in name}
    return documents.validate(Suite, data, filename, text, **context), data
