"""One pipeline in full: more runs, its last verdict, its rejects and its reports."""

from pathlib import Path

import msgspec

from tidegate.errors import BadConfig, BadData, TidegateError
from tidegate.status import audit
from tidegate.status.model import Detail
from tidegate.status.overview import read_overview
from tidegate.status.patience import from_lake
from tidegate.stores.batch import check_batch_id
from tidegate.stores.connections import read_connection
from tidegate.stores.lake import Lake
from tidegate.stores.manifests import REPORT, Verdict

RUNS_SHOWN = 60
REJECTS_SHOWN = 25


def read_detail(root: Path, name: str) -> Detail:
    overview = read_overview(root, {name}.intersection, RUNS_SHOWN)
    (pipeline,) = overview.pipelines
    notices, verdict, rejects = list(overview.notices), None, []
    if pipeline.gate:
        try:
            verdict = _read_verdict(name, pipeline.gate.batch)
        except TidegateError as error:
            notices.append(f"The last verdict cannot be shown. {error}")
    if batches := [run.batch for run in pipeline.runs if run.rejected]:
        try:
            with audit.reading() as session:
                rejects = audit.newest_rejects(session, name, batches, REJECTS_SHOWN)
        except TidegateError as error:
            notices.append(f"The rejects cannot be shown. {error}")
    return Detail(
        at=overview.at,
        notices=notices,
        incidents=overview.incidents,
        pipeline=pipeline,
        verdict=verdict,
        rejects=rejects,
    )


def read_report(name: str, batch: str) -> bytes | None:
    try:
        check_batch_id(batch)
    except BadConfig:
        return None
    return _from_reports(f"{name}/{batch}/{REPORT}")


def _read_verdict(name: str, batch: str) -> Verdict | None:
    content = _from_reports(key := f"{name}/{batch}/{Verdict.filename}")
    try:
        return msgspec.json.decode(content, type=Verdict) if content else None
    except msgspec.DecodeError as error:
        raise BadData(f"{key} is damaged ({error}).") from None


def _from_reports(key: str) -> bytes | None:
    return from_lake(lambda: Lake(read_connection("lake"), is_urgent=True).get("reports", key))
