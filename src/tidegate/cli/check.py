"""Finds the mistakes in a project that can be known before a deploy."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tidegate.cli.marts import mart_mistakes
from tidegate.errors import BadConfig
from tidegate.spec import documents
from tidegate.spec.base import Mistake, suggest
from tidegate.spec.mart import mart_names
from tidegate.spec.pipeline import Pipeline
from tidegate.spec.platform import check_pool_slots, read_platform
from tidegate.spec.project import file_names, find_file, pipeline_names, read_pipeline, read_suite

if TYPE_CHECKING:
    from tidegate.quality.gate import Gate


def find_mistakes(root: Path) -> list[str]:
    found: list[str] = []
    if not (names := pipeline_names(root)):
        return ["There is no pipeline in pipelines/. Run tidegate in the project's folder."]
    pipelines = []
    for name in names:
        with _noted(found):
            pipelines.append(pipeline := read_pipeline(root, name))
            _check_suite(root, pipeline)
    for pipeline in pipelines:
        with _noted(found):
            check_pool_slots(read_platform(root), pipeline)
    found += _shared_tables(root, pipelines)
    found += mart_mistakes(root)
    orphans = sorted(set(file_names(root / "dq")) - {*names, *mart_names(root)})
    found += [
        f"dq/{name}.yml: no pipeline has this name, so it guards nothing. {suggest(name, names)}"
        for name in orphans
    ]
    return list(dict.fromkeys(found))


@contextmanager
def _noted(found: list[str]) -> Iterator[None]:
    try:
        yield
    except BadConfig as error:
        found += str(error).splitlines()


@cache
def _gate() -> "Gate":
    from tidegate.quality.gate import Gate

    return Gate()


def _check_suite(root: Path, pipeline: Pipeline) -> None:
    if (suite := read_suite(root, pipeline)) and (mistakes := _gate().mistakes(suite, pipeline.table)):
        raise BadConfig(_report(root, "dq", pipeline, mistakes))


def _shared_tables(root: Path, pipelines: list[Pipeline]) -> Iterator[str]:
    by_table = defaultdict(list)
    for pipeline in pipelines:
        by_table[pipeline.table.qualified_name].append(pipeline)
    for table, (first, *others) in by_table.items():
        mistake = Mistake(
            f"{first.name} writes {table} too. Give each pipeline a table of its own.", "table", "name"
        )
        yield from (_report(root, "pipelines", other, [mistake]) for other in others)


def _report(root: Path, folder: str, pipeline: Pipeline, mistakes: list[Mistake]) -> str:
    return documents.report(mistakes, *(find_file(root, folder, pipeline.name) or (pipeline.name, b"")))
