"""Validates a rebuilt table by its pipeline's suite, once, before it is published."""

from functools import cache, partial
from pathlib import Path

from psycopg import sql

from tidegate.config.suite import Suite
from tidegate.config.table import Table
from tidegate.quality.gate import Gate
from tidegate.quality.marts import read_values
from tidegate.quality.parts import rows_in
from tidegate.quality.table_gate import TableGate
from tidegate.quality.values import Rows
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Verdict
from tidegate.stores.tables import identifier
from tidegate.stores.warehouse import Session


def validate_rebuilt(
    session: Session, batch: Batch, suite: Suite, current: Table, file: Path | None, *, may_quote: bool
) -> Verdict:
    """The rows that hold now, in `current`, stand for a batch. A staged `file` has the same."""
    if file:
        with rows_in(file, current, may_quote=may_quote) as rows:
            return _verdict_on(batch, suite, rows)
    [(count,)] = session.execute(sql.SQL("SELECT count(*) FROM {}").format(identifier(current)))
    read = cache(partial(read_values, session, current))
    return _verdict_on(batch, suite, Rows(current, count, read, may_quote=may_quote))


def _verdict_on(batch: Batch, suite: Suite, rows: Rows) -> Verdict:
    gate, due = Gate(), [one for one in suite.of_batch if rows.count or one.applies_to_no_rows]
    return Verdict.of(batch.id, [gate.validate(one, rows)[0] for one in due])


def judge_rebuilt(session: Session, batch: Batch, suite: Suite, table: Table, *, may_quote: bool) -> Verdict:
    """Those with `scope: table` see the published table, since their queries may name it and its children."""
    gate = TableGate(Gate(), table, batch.pipeline, may_quote).discreet(session, suite.of_table)
    return Verdict.of(batch.id, gate.judge(session, suite.of_table))
