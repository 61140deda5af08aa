"""Finds the mistakes in a project that can be known before a deploy.

What spans files is checked on their plain data, so that one mistake in a file hides no other.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegate.config import documents
from tidegate.config.base import Mistake, suggest
from tidegate.config.claims import conflicts, mart_names
from tidegate.config.mart import check_query, read_marts
from tidegate.config.paths import JsonPath
from tidegate.config.pipeline import Pipeline
from tidegate.config.platform import Platform, pool_problem, read_platform
from tidegate.config.project import (
    check_former_name,
    check_name,
    file_names,
    find_file,
    find_use,
    pipeline_names,
    read_definition,
    to_pipeline,
    valid_pipelines,
)
from tidegate.config.shared_sources import Use
from tidegate.config.suite import Expectation, Suite
from tidegate.config.table import Table
from tidegate.config.terraform import declared_connections
from tidegate.errors import BadConfig
from tidegate.sources.protocol import reader_of

if TYPE_CHECKING:
    from tidegate.quality.gate import Gate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _File:
    name: str
    filename: str
    text: bytes
    data: Any
    use: Use | None = None

    def with_shared_keys(self, root: Path) -> "_File":
        use = find_use(root, self.data, self.filename, self.text)
        return replace(self, data=self.data | {"source": use.source()}, use=use) if use else self

    def at(self, *path: str) -> Any:
        return JsonPath(path).pick([self.data])[0]

    def place(self, message: str, *at: str | int) -> str:
        report = self.use.report if self.use else documents.report
        return report([Mistake(message, *at)], self.filename, self.text)


def find_mistakes(root: Path, environment: str | None = None) -> list[str]:
    found: list[str] = []
    if not (names := pipeline_names(root)):
        return ["There is no pipeline in pipelines/. Run tidegate in the project's folder."]
    platform = None
    with _noted(found):
        platform = read_platform(root)
    files = []
    tables: dict[str, str] = {}
    runnable: set[str] = set()
    for name in names:
        file = None
        with _noted(found):
            check_name(name)
            if file := _read(root, "pipelines", name):
                files.append(file := file.with_shared_keys(root))
                tables |= (pipeline := _check_pipeline(file, platform)).tables
                check_former_name(root, pipeline, file.filename, file.text)
                found += [file.place(one, "source") for one in reader_of(pipeline).mistakes(root)]
        with _noted(found):
            if suite := _read(root, "dq", name):
                found += _suite_mistakes(suite, file, runnable)
    found += [conflict.message for conflict in conflicts(root, tables)]
    found += _missing_ca_files(root, files)
    with _noted(found):
        found += _missing_connections(root, files, environment)
    found += mart_mistakes(root)
    found += _unread_files(root, names)
    found += _sample_mistakes(root, names, found)
    return list(dict.fromkeys(found))


def _sample_mistakes(root: Path, names: list[str], known: list[str]) -> list[str]:
    """What would stop a run of the recorded records. A pipeline's own mistakes come first."""
    found = []
    for file in sorted(root.glob("samples/[!.]*.jsonl")):
        name, filename = file.stem, f"samples/{file.name}"
        if name not in names:
            found.append(f"{filename}: there is no such pipeline. Rename the sample, or remove it.")
        elif not any(one.startswith((f"pipelines/{name}.", f"dq/{name}.")) for one in known):
            with _noted(found):
                found += _stops(root, name, filename)
    return found


def _stops(root: Path, name: str, filename: str) -> Iterator[str]:
    from tidegate.engine.preview import preview_sample
    from tidegate.engine.samples import Sample
    from tidegate.load.drift import declared_fields

    sample = Sample.read(root, read_definition(root, name))
    if sample.origin.scope != sample.definition.scope:
        log.warning("%s was recorded from another request than today's. Record it again.", filename)
    for one in preview_sample(sample):
        table = one.pipeline.table
        if untried := sample.untried(table):
            names = ", ".join(map(repr, sorted(untried)))
            log.warning("%s has only stand-ins for %s of %s. Record it again.", filename, names, table.name)
        if one.has_too_many_rejects and untried.isdisjoint(table.key):  # stand-ins are not unique
            share = f"{len(one.rejects):,} of {one.records:,} records"
            yield f"{filename}: {table.name} would reject {share}, such as {one.rejects[0]}."
        for failure in (its for its in one.findings if its.stops):
            if untried.isdisjoint(failure.columns):
                yield f"{filename}: dq/{one.pipeline.name}.yml would stop it: {failure}."
        absent = [field for field in declared_fields(one.pipeline) if field not in one.fields]
        if absent and one.records:
            log.warning("No record in %s has %s, for %s.", filename, ", ".join(map(repr, absent)), table.name)


@contextmanager
def _noted(found: list[str]) -> Iterator[None]:
    try:
        yield
    except BadConfig as error:
        found += str(error).splitlines()


def _read(root: Path, folder: str, name: str) -> _File | None:
    if not (found := find_file(root, folder, name)):
        return None
    filename, text = found
    return _File(name, filename, text, documents.load(text, filename))


def _check_pipeline(file: _File, platform: Platform | None) -> Pipeline:
    pipeline = to_pipeline(file.name, file.data, file.filename, file.text, file.use)
    if platform and (problem := pool_problem(platform, pipeline)):
        raise BadConfig(file.place(problem, "pool_slots"))
    return pipeline


def _suite_mistakes(suite: _File, pipeline: _File | None, runnable: set[str]) -> list[str]:
    """`runnable` collects the trials that GX passed, since it is slow and suites repeat one another."""
    columns = pipeline and pipeline.at("table", "columns")
    context: dict[str, Any] = {"columns": list(map(str, columns))} if isinstance(columns, dict) else {}
    if pipeline:
        context["is_own_with_key"] = bool(pipeline.at("table", "key")) and "." not in suite.name
    found: list[str] = []
    with _noted(found):
        documents.validate(Suite, suite.data, suite.filename, suite.text, **context)
    listed = suite.at("expectations")
    for index, data in enumerate(listed if isinstance(listed, list) else []):
        with suppress(ValueError):  # what the models refuse was reported with its file
            expectation = Expectation.model_validate(data, context=context)
            table = _table(expectation, columns)
            if expectation.on_failure == "reject" and pipeline and not pipeline.at("table", "max_rejected"):
                log.warning(
                    "%s allows no rejects, so no row can be set aside. Set `table.max_rejected`.",
                    pipeline.filename,
                )
            if (trial := _trial(expectation, table)) in runnable:
                continue
            if mistakes := _gate().mistakes(Suite(expectations=(expectation,)), table):
                found += [suite.place(str(mistake), "expectations", index) for mistake in mistakes]
            else:
                runnable.add(trial)
    return found


def _trial(expectation: Expectation, table: Table) -> str:
    """All that decides whether GX can run it. Of a single column, that is not the name."""
    kwargs = expectation.kwargs
    if len(expectation.columns) != 1 or "column" not in kwargs or "row_condition" in kwargs:
        return repr((expectation.type, expectation.scope, kwargs, table.columns))
    column = table.columns[expectation.columns[0]]
    return repr(
        (expectation.type, expectation.scope, kwargs | {"column": None}, column.type, column.timezone)
    )


def _table(expectation: Expectation, columns: Any) -> Table:
    """The table to try an expectation on: with all columns or, if one of them is wrong, with its own."""
    with suppress(ValueError):
        return Table.model_validate({"name": "trial", "columns": columns})
    own = (
        {name: columns[name] for name in expectation.columns if name in columns}
        if isinstance(columns, dict)
        else {}
    )
    return Table.model_validate({"name": "trial", "columns": own})


@cache
def _gate() -> "Gate":
    from tidegate.quality.gate import Gate

    return Gate()


def mart_mistakes(root: Path) -> list[str]:
    """All that can be known with no warehouse: not whether the query runs, nor which columns it gives."""
    marts, problems = read_marts(root)
    written = {mart.table for mart in marts}
    for pipeline in valid_pipelines(root) if marts else ():
        written.update(pipeline.tables.values())
    for mart in marts:
        try:
            unlisted = (check_query(mart) & written) - {*mart.inputs, *mart.other_inputs, mart.table}
        except BadConfig as error:
            problems.append(str(error))
            continue
        # That may be meant. An input that the query does not name may be read through a view.
        for table in sorted(unlisted):
            log.warning(
                "%s reads %s, which is not in `inputs`, so a load of it starts no run.", mart.filename, table
            )
    found = [line for problem in problems for line in problem.splitlines()]
    for mart in marts:
        if mart.has_suite:
            from tidegate.quality.marts import suite_mistakes

            found += suite_mistakes(root, mart, _gate())
    return found


def _missing_ca_files(root: Path, files: list[_File]) -> Iterator[str]:
    for file in files:
        if isinstance(path := file.at("source", "ca_file"), str) and not (root / path).is_file():
            yield file.place(f"there is no file {path} in the project.", "source", "ca_file")


def _missing_connections(root: Path, files: list[_File], environment: str | None) -> Iterator[str]:
    """With no environment named, one is enough: a project need not use all that it has folders for."""
    declared = declared_connections(root)
    if environment and environment not in declared:
        raise BadConfig(f"There is no terraform/{environment}/. {suggest(environment, declared)}")
    asked = {environment: declared[environment]} if environment else declared
    known = set().union(*asked.values())
    partly = set()
    for file in files if asked else ():
        if not isinstance(name := file.at("source", "connection"), str):
            continue
        if name not in known:
            folders = ", ".join(f"terraform/{one}/" for one in asked)
            fix = suggest(name, known, f"Add it to `connections` in {folders}.")
            yield file.place(f"Terraform does not provide '{name}'. {fix}", "source", "connection")
        else:
            partly |= {(one, name) for one, ids in asked.items() if name not in ids}
    for one, name in sorted(partly):
        log.warning("terraform/%s/ does not provide '%s', so `check --env %s` fails.", one, name, one)


def _unread_files(root: Path, names: list[str]) -> Iterator[str]:
    unread = set(file_names(root / "dq")) - {*names, *mart_names(root)}
    for owner in {name.partition(".")[0] for name in unread}.intersection(names):
        try:
            _, *further = read_definition(root, owner).tables()
            unread -= {table.name for table in further}
            for table in further:
                if file := find_file(root, "dq", table.name):
                    mistakes = _gate().mistakes(table.suite(), table.pipeline().table)
                    yield from documents.report(mistakes, *file).splitlines()
        except BadConfig as error:  # the suites of further tables are read only here
            yield from str(error).splitlines()
            unread = {name for name in unread if name.partition(".")[0] != owner}
    for name in sorted(unread):
        yield f"dq/{name}.yml: no pipeline has this name, so it guards nothing. {suggest(name, names)}"
    for folder in ("pipelines", "dq"):
        for path in sorted((root / folder).glob("[!.]*/**/[!.]*.[yY]*[mM][lL]")):
            yield f"{path.relative_to(root)}: a file in a subfolder is never read. Move it to {folder}/."
