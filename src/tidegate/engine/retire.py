"""Removes a pipeline's tables, its rows in the `tidegate` schema, and its batches with their old versions.

Its erasures stay, so that a later pipeline of that name publishes no erased key.
"""

from dataclasses import dataclass
from pathlib import Path

from psycopg import sql
from psycopg.errors import DependentObjectsStillExist

from tidegate.config.claims import mart_names
from tidegate.config.connections import connection_if_set
from tidegate.config.mart import Mart, check_query, read_mart
from tidegate.config.project import check_is_project, check_name, find_file, pipeline_names, read_pipeline
from tidegate.config.table import Table
from tidegate.engine.retention import remover_of
from tidegate.errors import BadConfig
from tidegate.stores import erasures, names, tables
from tidegate.stores.batch import open_batch
from tidegate.stores.lake import BATCH_BUCKETS, Bucket, Lake
from tidegate.stores.locks import LONGEST_WAIT, lock, retry_while_locked
from tidegate.stores.versions import Version, remove, versions_under
from tidegate.stores.warehouse import Session


@dataclass(frozen=True)
class Retired:
    tables: list[str]
    rows: int
    """In the `tidegate` schema."""
    versions: int
    """Of objects in the lake."""


def retire(root: Path, name: str, *, dry_run: bool) -> Retired:
    """The warehouse goes first and as a whole, so a command that was cut short can be run again."""
    check_name(name)
    in_use = _tables_of_others(root, name)
    # Also those that cannot run, as none can whose input has lost its file.
    marts = [read_mart(root, one) for one in mart_names(root)]
    in_use |= {one.table for one in marts}
    batch = open_batch(name, "")
    remover = remover_of(batch.lake, connection_if_set("housekeeping"))
    folders = [name, *names.former_names(batch.lake, name)]
    doomed = {bucket: _versions(remover, bucket, folders) for bucket in BATCH_BUCKETS}
    given_up = [one for one in folders if names.renamed_to(batch.lake, one)]
    with batch.warehouse.session() as session:
        written = [one for one in names.tables_written(session, name) if one not in in_use]
        _check_unread(marts, written)
        dropped = [one for one in written if tables.columns(session, Table.named(one))]
        if name in given_up and (names.has_rows(session, name) or batch.lake.keys("raw", f"{name}/")):
            raise BadConfig(
                f"The batches of {name} are yet to be moved. Run {names.renamed_to(batch.lake, name)}."
            )

        def forget() -> int:
            with session.transaction(force_rollback=dry_run):
                _drop(session, dropped)
                names.forget_tables(session, written)
                return sum(names.forget_pipeline(session, one) for one in folders)

        rows = retry_while_locked(session, f"The retiring of {name}", LONGEST_WAIT, forget)
    done = Retired(dropped, rows, sum(map(len, doomed.values())))
    if not (done.rows or done.versions or given_up):
        raise BadConfig(f"Nothing is stored of a pipeline {name}. Check the name.")
    if not dry_run:
        for bucket, versions in doomed.items():
            remove(remover, bucket, versions)
        for one in given_up:
            names.free(batch.lake, one)
    return done


def _tables_of_others(root: Path, name: str) -> set[str]:
    """A file with a mistake is refused, since it may be the one that has taken over."""
    check_is_project(root)
    if name in mart_names(root) or (find_file(root, "pipelines", name) and read_pipeline(root, name).enabled):
        raise BadConfig(
            f"{name} would run again. Remove its file first, or give a pipeline `enabled: false`."
        )
    others = [read_pipeline(root, one) for one in pipeline_names(root) if one != name]
    if heir := next((one for one in others if one.renamed_from == name), None):
        raise BadConfig(f"{heir.filename} has `renamed_from: {name}`. Run that pipeline, and remove the key.")
    return {table for one in others for table in one.tables.values()}


def _check_unread(marts: list[Mart], written: list[str]) -> None:
    for mart in marts:
        if read := {*mart.inputs, *mart.other_inputs, *check_query(mart)}.intersection(written):
            raise BadConfig(f"{mart.filename} reads {min(read)}. Change or remove that mart first.")


def _versions(lake: Lake, bucket: Bucket, folders: list[str]) -> list[Version]:
    kept = f"{folders[0]}/{erasures.FILENAME}"
    prefixes = (name + end for name in folders for end in "/.")
    return [one for prefix in prefixes for one in versions_under(lake, bucket, prefix) if one.key != kept]


def _drop(session: Session, dropped: list[str]) -> None:
    for name in dropped:
        lock(session, f"table {name}")
    listed = sql.SQL(", ").join(tables.identifier(Table.named(name)) for name in dropped)
    try:
        if dropped:
            session.execute(sql.SQL("DROP TABLE {}").format(listed))
    except DependentObjectsStillExist as error:
        needs = "; ".join((error.diag.message_detail or "").splitlines())
        raise BadConfig(f"Nothing was removed, because {needs}. Drop or change that first.") from None
