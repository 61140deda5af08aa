"""Writes a drafted pipeline, or some from the catalog, into a project, and overwrites nothing."""

from dataclasses import dataclass
from pathlib import Path

from tidegate.config import documents
from tidegate.config.claims import mart_names
from tidegate.config.paths import JsonPath
from tidegate.config.pipeline import Pipeline, PipelineFile
from tidegate.config.project import check_name, find_file, to_pipeline, valid_pipelines
from tidegate.config.schemas import PIPELINE, schemas
from tidegate.config.shared_sources import FOLDER, Use
from tidegate.config.table import Table
from tidegate.errors import BadConfig
from tidegate.sources.draft.columns import column_names
from tidegate.sources.draft.guess import settled
from tidegate.sources.draft.sample import Sample, pipeline_text, suite_text
from tidegate.sources.http.catalog import UNTRIED, Entry, Stream


@dataclass(frozen=True)
class Copied:
    pipelines: list[Pipeline]
    written: list[str]
    left_out: dict[str, str]
    """Streams, each with the reason."""


def free_table(root: Path, name: str, table: str | None) -> str:
    """The table for a new pipeline. Raises if either name is taken, before the source is asked anything."""
    check_name(name)
    if reason := _name_taken(root, name):
        raise BadConfig(f"{reason} Choose another name, or remove it.")
    [usual] = column_names([JsonPath([name])]).values()
    given = {"name": table or usual, "columns": {"id": "text"}}
    table = documents.validate(Table, given, "--table").qualified_name
    if reason := _tables_taken(root).get(table):
        raise BadConfig(f"{reason} Name another table with --table.")
    return table


def _name_taken(root: Path, name: str) -> str | None:
    for folder in ("pipelines", "dq"):
        if found := find_file(root, folder, name):
            return f"{found[0]} exists, and is not overwritten."
    return f"A mart is named {name}." if name in mart_names(root) else None


def _tables_taken(root: Path) -> dict[str, str]:
    return {
        table: f"The pipeline {other.name} writes {table}."
        for other in valid_pipelines(root)
        for table in other.tables.values()
    }


def write_draft(root: Path, name: str, sample: Sample, table: str) -> list[str]:
    """The paths of the files that were written."""
    data = sample.pipeline(table)
    plain, filename = settled(data), f"pipelines/{name}.yml"
    text = pipeline_text(data, f"Drafted from {sample}. Every key is explained in Tidegate's reference.")
    pipeline = documents.parse(PipelineFile, text, filename)
    checked = [one for one in sample.fields if one.name not in plain["table"].get("key", ())]
    files = {
        filename: text,
        f"dq/{name}.yml": suite_text(
            checked, has_even_batches=not (pipeline.cursor or pipeline.source.batch_per_file)
        ),
    }
    return _write(root, files)


def copy_streams(root: Path, entry: Entry, streams: list[Stream]) -> Copied:
    """What the project has already is left alone, so a second call adds streams to its shared source."""
    files, pipelines, left_out, taken = {}, [], {}, _tables_taken(root)
    if not (shared := find_file(root, FOLDER, entry.name)):
        files[path := f"{FOLDER}/{entry.name}.yml"] = f"# {UNTRIED}\n#\n{entry.source_text}"
        shared = path, files[path].encode()
    for stream in streams:
        name, path = stream.pipeline_name, f"pipelines/{stream.pipeline_name}.yml"
        text = f"# yaml-language-server: $schema=../{PIPELINE}\n{stream.text}"
        data = documents.load(text, path)
        use = Use(*shared, data["source"])
        pipeline = to_pipeline(name, data | {"source": use.source()}, path, text.encode(), use)
        if reasons := [*filter(None, [_name_taken(root, name), *map(taken.get, pipeline.tables.values())])]:
            left_out[stream.name] = reasons[0]
        else:
            files[path] = text
            pipelines.append(pipeline)
    if not pipelines:
        raise BadConfig(f"No stream of {entry.name} is left to write. {' '.join(left_out.values())}")
    return Copied(pipelines, _write(root, files), left_out)


def _write(root: Path, files: dict[str, str]) -> list[str]:
    """All of them or none, with the schemas that they name."""
    files = files | {path: schema for path, schema in schemas().items() if not (root / path).exists()}
    written: list[str] = []
    try:
        for path, content in files.items():
            (root / path).parent.mkdir(exist_ok=True)
            with (root / path).open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for one in written:
            (root / one).unlink()
        raise BadConfig(f"{path} cannot be written: {error.strerror}. Nothing was.") from None
    return written
