"""Which folders of the lake belong to a run that Airflow has not ended, however old their files are."""

from pathlib import Path

import psycopg
from airflow.sdk import Context

from tidegate.config.project import valid_pipelines
from tidegate.engine.retention import InUse
from tidegate.orchestration.compat import OPEN_RUNS
from tidegate.orchestration.deliveries import FIND
from tidegate.orchestration.forms import ON_DEMAND, text_of
from tidegate.orchestration.params import run_digest
from tidegate.orchestration.tasks import require_connection
from tidegate.stores.batch import run_mark, try_of_run
from tidegate.stores.warehouse import Warehouse


def folders_in_use(project: Path, context: Context) -> InUse:
    with psycopg.connect(Warehouse(require_connection("airflow_db")).conninfo) as session:
        runs = session.execute(OPEN_RUNS).fetchall()
    of_files = {one.name for one in valid_pipelines(project) if one.source.batch_per_file}
    logs, whole, marks, batches = set(), set(), set(), set()
    for dag_id, run_id, run_after, conf in runs:
        logs.add((f"dag_id={dag_id}", f"run_id={run_id}"))
        marks.add((dag_id, run_mark(try_of_run("", run_digest(run_id, run_after)))))
        if dag_id in ON_DEMAND:
            whole.add(text_of(conf or {}, "pipeline"))
        # A replay, and a file that was refused before, go on in the batch of an earlier run.
        shares = (dag_id in of_files and context["ti"].xcom_pull(FIND, dag_id=dag_id, run_id=run_id)) or ()
        earlier = [text_of(conf or {}, "replay_batch")]
        earlier += [batch for share in shares for batch in (share["batch"], *share.get("resumes", ()))]
        batches |= {(dag_id, _run_of(batch)) for batch in earlier if batch}

    def is_in_use(folder: str, inner: str) -> bool:
        name, batch = folder.partition(".")[0], _run_of(inner)
        is_own = (name, run_mark(batch)) in marks or (name, batch) in batches
        return is_own or name in whole or (folder, inner) in logs

    return is_in_use


def _run_of(batch: str) -> str:
    """A file's batch is that of its run, with a number."""
    run, _, number = batch.rpartition(".")
    return run if run and number.isdecimal() else batch
