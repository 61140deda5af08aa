"""Puts the files, the audit tables and the incidents together. What cannot be read becomes a notice."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from functools import partial
from pathlib import Path
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from tidegate.alerts.ledger import Action, Incident, Ledger, open_ledger
from tidegate.alerts.state import MISSED, Facts, State, read_facts, read_runs, state_of
from tidegate.config.connections import read_connection
from tidegate.config.mart import marts_downstream
from tidegate.config.parsed import Parsed, parse_project, table_names
from tidegate.config.platform import read_platform
from tidegate.errors import BadConfig, Details, Temporary, TidegateError
from tidegate.status.reports import read_verdict, with_timeout
from tidegate.stores import history
from tidegate.stores.history import Gate, RejectedRecord, Run
from tidegate.stores.manifests import Verdict

Readable = Callable[[list[str]], set[str]]
"""Of these DAGs, those that the caller may read."""

RUNS_SHOWN = 60
REJECTS_SHOWN = 25
WITHHELD = "Its cause is shown to those who may read every pipeline."


class OpenIncident(Struct, frozen=True):
    pipeline: str | None
    kind: str
    severity: str
    title: str
    cause: str
    code: str | None
    details: Details
    opened_at: datetime
    key: str
    """Names it to the actions."""
    batch: str | None
    run_id: str | None
    acknowledged: Action | None
    silence: Action | None


class PipelineStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: State = "unknown"
    problem: str | None = None
    """What is wrong with its file or its suite."""
    table: str = ""
    more_tables: dict[str, str] = {}
    """Its child tables, by the names under which their runs and reports are kept."""
    is_mart: bool = False
    inputs: list[str] = []
    """The tables that a mart is built from."""
    downstream: list[str] = []
    """The tables of the marts that are built from its own."""
    silence: Action | None = None
    description: str = ""
    owner: str = ""
    enabled: bool = True
    schedule: str | None = None
    timezone: str = "UTC"
    has_suite: bool = False
    freshness_seconds: float | None = None
    ready_by: time | None = None
    is_known: bool = False
    """The warehouse answered. If not, the fields below say nothing."""
    last_success: datetime | None = None
    is_late: bool = False
    gate: Gate | None = None
    rejected: int = 0
    """In `runs`."""
    runs: list[Run] = []
    """The latest, newest first."""


class Overview(Struct, frozen=True, kw_only=True):
    at: datetime
    notices: list[str]
    """What could not be read, and why."""
    incidents: list[OpenIncident]
    pipelines: list[PipelineStatus]
    runs_shown: int
    actions: list[Action] = []
    """What people did, newest first."""


class FurtherTable(Struct, frozen=True):
    name: str
    table: str
    last_load: Run | None
    verdict: Verdict | None
    """On the last batch that reached the gate."""
    verdict_batch: str | None


class Detail(Struct, frozen=True, kw_only=True):
    at: datetime
    notices: list[str]
    incidents: list[OpenIncident]
    pipeline: PipelineStatus
    verdict: Verdict | None
    rejects: list[RejectedRecord]
    more_tables: list[FurtherTable]
    actions: list[Action]


@dataclass(frozen=True)
class _Past:
    facts: dict[str, Facts]
    has_tables: bool = False
    runs: dict[str, list[Run]] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)


def read_overview(
    root: Path, readable: Readable = set, runs_shown: int = 30, *, only: str | None = None
) -> Overview:
    every, notices = table_names(root), []
    allowed = readable(every)
    names = [only] if only else sorted(allowed)
    if not names:
        return Overview(at=datetime.now(UTC), notices=[], incidents=[], pipelines=[], runs_shown=runs_shown)
    try:
        platform = read_platform(root)
    except BadConfig as error:
        platform = None
        notices.append(str(error))
    parsed = parse_project(root, platform)
    files = {name: parsed[name] for name in names if name in parsed}
    try:
        past = _read_past(files, runs_shown)
    except TidegateError as error:
        past = _Past(read_facts(None, files))
        notices.append(f"Freshness and runs cannot be shown. {error}")
    ledger, troubles = _read_ledger(with_warehouse=past.has_tables)
    named = [*(one.pipeline for one in ledger.incidents.values()), *(one.name for one in ledger.actions)]
    others = [] if only else sorted({name for name in named if name and name not in files})
    visible = {None, *files, *readable(others)}
    by_pipeline = defaultdict(list)
    for incident in ledger.incidents.values():
        by_pipeline[incident.pipeline].append(incident)

    now, readers = datetime.now(UTC), marts_downstream(root)
    pipelines = [
        replace(
            _status(name, past, by_pipeline[name], now),
            silence=ledger.silence_of(name, now),
            downstream=[mart.table for mart in one.downstream(readers) if mart.name in allowed],
        )
        for name, one in files.items()
    ]
    pipelines.sort(key=lambda one: get_args(State).index(one.state))
    incidents = [_shown(key, ledger, now) for key, one in ledger.incidents.items() if one.pipeline in visible]
    if not allowed.issuperset(every):
        # That of the platform may name any pipeline's recipients.
        incidents = [one if one.pipeline else replace(one, cause=WITHHELD, details={}) for one in incidents]
    incidents.sort(key=lambda one: (one.severity, one.pipeline is not None, one.opened_at))
    return Overview(
        at=now,
        notices=notices + troubles,
        incidents=incidents,
        pipelines=pipelines,
        runs_shown=runs_shown,
        actions=[one for one in reversed(ledger.actions) if one.name in visible],
    )


def _read_past(files: dict[str, Parsed], runs_shown: int) -> _Past:
    with history.reading() as session:
        facts = read_facts(session, files)
        gates = history.last_gates(session, {name: one.last_success for name, one in facts.items()})
        # Of a run's files, the last to reach the gate need not be the one that it stopped.
        for name, one in facts.items():
            if (last := one.last_run) and last.has_failed and last.was_validated:
                gates[name] = Gate(last.batch, "stopped")
        return _Past(facts, True, read_runs(session, files, runs_shown), gates)
    return _Past({name: Facts(one) for name, one in files.items()})  # nothing has run, so there are no tables


def _status(name: str, past: _Past, incidents: list[Incident], now: datetime) -> PipelineStatus:
    facts, runs = past.facts[name], past.runs.get(name, [])
    files = facts.files
    status = PipelineStatus(
        name=name,
        state=state_of(facts, incidents, now),
        problem=files.problem,
        has_suite=files.has_suite,
        is_known=facts.is_known,
        last_success=facts.last_success,
        is_late=facts.breach(now) is not None or any(one.kind in MISSED for one in incidents),
        gate=past.gates.get(name) if files.has_suite else None,
        rejected=sum(run.rejected for run in runs),
        runs=runs,
    )
    if declared := files.declared:
        status = replace(
            status,
            table=files.tables[0],
            description=declared.description,
            owner=declared.owner,
            freshness_seconds=declared.freshness.total_seconds() if declared.freshness else None,
        )
    if mart := files.mart:
        return replace(status, is_mart=True, inputs=[*mart.inputs, *mart.other_inputs])
    if pipeline := files.pipeline:
        return replace(
            status,
            more_tables={name: table for name, table in pipeline.tables.items() if name != pipeline.name},
            enabled=pipeline.enabled,
            schedule=pipeline.schedule,
            timezone=pipeline.timezone,
            ready_by=pipeline.ready_by,
        )
    return status


def _shown(key: str, ledger: Ledger, now: datetime) -> OpenIncident:
    incident, names = ledger.incidents[key], set(OpenIncident.__struct_fields__) - {"key", "silence"}
    facts = {name: getattr(incident, name) for name in names}
    return OpenIncident(**facts, key=key, silence=ledger.silence_of(incident.pipeline, now))


def _read_ledger(*, with_warehouse: bool) -> tuple[Ledger, list[str]]:
    """With what is wrong with the stores that keep it."""
    warehouse = ["warehouse"] if with_warehouse else []
    try:
        return with_timeout(partial(_ledger_in, [*warehouse, "lake"]))
    except Temporary as error:
        ledger, troubles = _ledger_in(warehouse)
        return ledger, [*troubles, str(error)]


def _ledger_in(stores: list[str]) -> tuple[Ledger, list[str]]:
    with open_ledger(lambda name: read_connection(name) if name in stores else None) as store:
        return store.read(), list(store.down.values())


def read_detail(root: Path, name: str, readable: Readable = set) -> Detail:
    """One pipeline or mart in full: more runs, its last verdict and its rejects."""
    overview = read_overview(root, readable, RUNS_SHOWN, only=name)
    (pipeline,) = overview.pipelines
    notices, verdict, rejects = list(overview.notices), None, []
    if pipeline.gate:
        try:
            verdict = read_verdict(name, pipeline.gate.batch)
        except TidegateError as error:
            notices.append(f"The last verdict cannot be shown. {error}")
    if batches := [batch for run in pipeline.runs if run.rejected for batch in run.batches]:
        try:
            with history.reading() as session:
                rejects = history.newest_rejects(
                    session, [name, *pipeline.more_tables], batches, REJECTS_SHOWN
                )
        except TidegateError as error:
            notices.append(f"The rejects cannot be shown. {error}")
    try:
        more_tables = _further_tables(pipeline)
    except TidegateError as error:
        more_tables = []
        notices.append(f"The child tables cannot be shown. {error}")
    return Detail(
        at=overview.at,
        notices=notices,
        incidents=overview.incidents,
        pipeline=pipeline,
        verdict=verdict,
        rejects=rejects,
        more_tables=more_tables,
        actions=overview.actions,
    )


def _further_tables(pipeline: PipelineStatus) -> list[FurtherTable]:
    loads: dict[str, list[Run]] = {}
    if pipeline.more_tables and pipeline.runs:
        with history.reading() as session:
            loads = history.latest_runs(session, list(pipeline.more_tables), 1)
    batch = next((run.batch for run in pipeline.runs if run.was_validated), None)
    return [
        FurtherTable(
            name,
            table,
            next(iter(loads.get(name, [])), None),
            read_verdict(name, batch) if batch else None,
            batch,
        )
        for name, table in pipeline.more_tables.items()
    ]
