"""What a stage's task tells OpenLineage. Only Airflow's provider calls this, once it has an address.

It holds names, types, counts and outcomes, and never a value of a row: no erasure reaches a receiver.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import attrs
from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset, InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    RunFacet,
    data_quality_assertions_dataset,
    input_statistics_input_dataset,
    output_statistics_output_dataset,
    schema_dataset,
)

from tidegate.config.file_numbers import numbers_in
from tidegate.config.mart import Mart
from tidegate.config.pipeline import Pipeline
from tidegate.engine.deliveries import files_in
from tidegate.orchestration.tasks import require_connection
from tidegate.stores import runs, tables
from tidegate.stores.batch import Batch, open_batch
from tidegate.stores.manifests import Raw, Verdict
from tidegate.stores.summary import COUNTS
from tidegate.stores.warehouse import Session

_PUBLISHED = ("loaded", "undone", "rebuilt", "erased")
_JUDGING = ("validate", "load", "publish")


@attrs.define
class BatchFacet(RunFacet):
    """The batch, as the column `_batch` names it, and the counts of all its tables."""

    batch: str
    counts: dict[str, int]


def lineage_of(subject: Pipeline | Mart, stage: str, summary: Mapping[str, Any]) -> OperatorLineage[Any, Any]:
    """A table is the output of the task that publishes it, and an input of one that only judges it."""
    is_load = summary.get("status") == "loaded" or (stage == "load" and bool(summary.get("passed")))
    is_published = is_load or (summary.get("status") in _PUBLISHED and not summary.get("dry_run"))
    if stage == "sweep" or not summary.get("batch") or not (is_published or stage in _JUDGING):
        return OperatorLineage()
    batch = open_batch(subject.name, summary["batch"], find=require_connection)
    passed = _passed(batch, summary)
    # Of several files, one stands for all: that which failed, if any did.
    shown = batch.sibling(summary.get("notable") or passed[0])
    inputs: list[Dataset] = []
    outputs: list[Dataset] = []
    with batch.warehouse.session() as session:
        named = {subject.name: subject.table} if isinstance(subject, Mart) else subject.tables
        for name, table in named.items():
            facets, own = _schema(session, table), replace(shown, pipeline=name)
            checks = _assertions(own) if stage in _JUDGING else {}
            if not is_published:
                if checks:
                    inputs.append(InputDataset(*_name(session, table), facets=facets, inputFacets=checks))
                continue
            counted: dict[str, Any] = {}
            if is_load and (done := [row for one in passed if (row := runs.recorded(session, name, one))]):
                statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
                counted["outputStatistics"] = statistics(rowCount=sum(one.written for one in done))
            outputs.append(
                OutputDataset(*_name(session, table), facets=facets | checks, outputFacets=counted)
            )
        if is_load:
            inputs += _inputs(session, subject, batch.sibling(passed[0]), summary)
    facet = BatchFacet(batch=batch.id, counts={name: summary[name] for name in COUNTS if name in summary})
    return OperatorLineage(inputs=inputs, outputs=outputs, run_facets={"tidegate_batch": facet})


def _passed(batch: Batch, summary: Mapping[str, Any]) -> Sequence[str]:
    """The batch itself, or those of its files that the task took through."""
    if not summary.get("passed"):
        return [batch.id]
    files = list(files_in(batch))
    return [files[number - 1] for number in sorted(numbers_in(summary["passed"]))]


def _inputs(
    session: Session, subject: Pipeline | Mart, batch: Batch, summary: Mapping[str, Any]
) -> Iterator[Dataset]:
    if isinstance(subject, Mart):
        for table in (*subject.inputs, *subject.other_inputs):
            # Another DAG's Asset need not be a table.
            if schema := _schema(session, table):
                yield InputDataset(*_name(session, table), facets=schema)
    elif (raw := batch.read(Raw)) and raw.dataset:
        read = input_statistics_input_dataset.InputStatisticsInputDatasetFacet(rowCount=summary["extracted"])
        yield InputDataset(raw.dataset.namespace, raw.dataset.name, inputFacets={"inputStatistics": read})


def _name(session: Session, table: str) -> tuple[str, str]:
    return f"postgres://{session.info.host}:{session.info.port}", f"{session.info.dbname}.{table}"


def _schema(session: Session, table: str) -> dict[str, Any]:
    fields = [schema_dataset.SchemaDatasetFacetFields(*one) for one in tables.described(session, table)]
    return {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)} if fields else {}


def _assertions(batch: Batch) -> dict[str, Any]:
    facet, verdict = data_quality_assertions_dataset, batch.read(Verdict)
    assertions = [
        facet.Assertion(
            assertion=one.type,
            success=one.success,
            column=one.columns[0] if len(one.columns) == 1 else None,
            severity="error" if one.severity == "critical" else "warn",
            name=one.name,
        )
        for one in (verdict.findings if verdict else ())
    ]
    found = facet.DataQualityAssertionsDatasetFacet(assertions=assertions)
    return {"dataQualityAssertions": found} if assertions else {}
