"""The overview as Prometheus's metrics. What could not be read has no sample, so it never looks healthy."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily

from tidegate.alerts.state import State
from tidegate.status.overview import Overview, PipelineStatus, read_overview

_OF_A_PIPELINE: dict[str, tuple[str, Callable[[PipelineStatus], float | None]]] = {
    "freshness_limit_seconds": ("How old `freshness` lets the table be.", lambda one: one.freshness_seconds),
    "last_success_timestamp_seconds": (
        "When the last successful run began to read.",
        lambda one: one.last_success.timestamp() if one.last_success else None,
    ),
    "late": (
        "1 if the table misses its `freshness` or its `ready_by`.",
        lambda one: one.is_late if one.is_known and not one.problem else None,
    ),
    "last_run_timestamp_seconds": (
        "When the last run began.",
        lambda one: one.runs[0].started_at.timestamp() if one.runs else None,
    ),
    "last_run_duration_seconds": (
        "How long the last run took.",
        lambda one: one.runs[0].seconds if one.runs else None,
    ),
}


def registry_of(root: Path) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(root))
    return registry


@dataclass(frozen=True)
class _Collector:
    root: Path

    def collect(self) -> Iterator[GaugeMetricFamily]:
        overview = read_overview(self.root, runs_shown=1)
        yield from _of_the_platform(overview)
        yield from _of_pipelines(overview.pipelines)


def _of_the_platform(overview: Overview) -> Iterator[GaugeMetricFamily]:
    answered = [(one.is_known,) for one in overview.pipelines[:1]]
    yield _gauge("warehouse_up", "1 if the warehouse answered this scrape.", [], answered)
    yield _gauge(
        "read_errors", "The stores and files that could not be read.", [], [(len(overview.notices),)]
    )
    counts = Counter((one.pipeline or "", one.kind, one.severity) for one in overview.incidents)
    yield _gauge(
        "open_incidents",
        "The open incidents. Those of the platform have no pipeline.",
        ["pipeline", "kind", "severity"],
        ((*labels, count) for labels, count in counts.items()),
    )
    # A DAG with no table, such as housekeeping, is known only by its incidents.
    silences = {one.pipeline: one.silence for one in overview.incidents if one.pipeline}
    silences |= {one.name: one.silence for one in overview.pipelines}
    rows = ((name, silence is not None) for name, silence in silences.items())
    yield _gauge("silenced", "1 while its messages are held back.", ["pipeline"], rows)


def _of_pipelines(pipelines: list[PipelineStatus]) -> Iterator[GaugeMetricFamily]:
    yield _gauge(
        "pipeline_info",
        "Always 1, for each pipeline and mart.",
        ["pipeline", "table", "owner", "type"],
        ((one.name, one.table, one.owner, "mart" if one.is_mart else "pipeline", 1) for one in pipelines),
    )
    yield _gauge(
        "pipeline_state",
        "1 for the state that the Pipelines page shows, and 0 for the others.",
        ["pipeline", "state"],
        ((one.name, state, state == one.state) for one in pipelines for state in get_args(State)),
    )
    for name, (meaning, read) in _OF_A_PIPELINE.items():
        yield _gauge(name, meaning, ["pipeline"], ((one.name, read(one)) for one in pipelines))
    yield _gauge(
        "last_run_rows",
        "The records that the last run extracted, loaded and rejected.",
        ["pipeline", "outcome"],
        (
            (one.name, outcome, getattr(run, outcome))
            for one in pipelines
            for run in one.runs[:1]
            for outcome in ("extracted", "loaded", "rejected")
        ),
    )


def _gauge(name: str, meaning: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> GaugeMetricFamily:
    """Each row has the labels' values and then the sample's, which is None if there is none."""
    gauge = GaugeMetricFamily(f"tidegate_{name}", meaning, labels=labels)
    for *values, sample in rows:
        if sample is not None:
            gauge.add_metric(values, float(sample))
    return gauge
