import multiprocessing
import os
import time
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.fake_api import numbered, page_of
from tests.sources.database.test_exactness import POSTGRES, decimals
from tidegate.cli.main import app
from tidegate.config.columns import ColumnType
from tidegate.engine import head_start, stages
from tidegate.load import first_load, incoming, session_copy
from tidegate.sources.http import landing
from tidegate.stores import receipts

PLAIN = "smallint,integer,bigint,double precision,boolean,text,uuid,jsonb,date,timestamp,timestamptz"
TYPES = {kind: POSTGRES[kind] for kind in [*PLAIN.split(","), "text[]"]} | {
    str(ColumnType("numeric", *size)): decimals(*size)
    for size in [(1, 0), (18, 0), (18, 2), (18, 16), (5, 5)]
}


def test_a_large_first_load_is_copied_once_and_exactly(postgres_source, project, monkeypatch):
    monkeypatch.setattr(first_load, "FROM_ROWS", 1)
    monkeypatch.setattr(session_copy, "_ROWS_AT_A_TIME", 7)
    monkeypatch.delattr(incoming, "copy_in_session")
    names = ", ".join(f'"{kind}"' for kind in TYPES)
    typed = ", ".join(f'"{kind}" {kind}' for kind in TYPES)
    postgres_source.run(f"CREATE TABLE items (id serial, {typed})")

    @settings(max_examples=100, phases=[Phase.generate])
    @given(st.tuples(*(st.one_of(one, one, st.none()) for one in TYPES.values())))
    def insert(row):
        cursor.execute(
            f"INSERT INTO items ({names}) VALUES ({', '.join(f'%s::{one}' for one in TYPES)})", row
        )

    with postgres_source.session() as cursor:
        insert()
    postgres_source.pipeline({kind: kind for kind in TYPES})

    loaded = project.run()

    rows = postgres_source.run(f"SELECT ROW({names})::text FROM items ORDER BY id")
    assert project.sql(f"SELECT ROW({names})::text FROM shop.items ORDER BY id") == rows
    assert loaded["written"] == len(rows) == 100
    assert project.sql("SELECT DISTINCT _batch, _read_at < now() FROM shop.items") == [
        (loaded["batch"], True)
    ]


@pytest.fixture
def once_filled(project, api, monkeypatch):
    """Takes what is to happen when the load has gone as far as it may, and the gate has yet to judge."""
    due, validate = [], stages.validate
    waiting = """
        SELECT FROM pg_stat_activity WHERE datname = current_database()
        AND state = 'idle in transaction' AND query ~ 'INTO tidegate.runs|RELEASE'
    """

    def validate_late(batch):
        deadline = time.monotonic() + 60
        while due and not project.sql(waiting):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        while due:
            due.pop()()
        return validate(batch)

    monkeypatch.setattr(stages, "validate", validate_late)
    monkeypatch.setattr(first_load, "FROM_ROWS", 1)
    monkeypatch.setattr(landing, "PART_BYTES", 1)
    api.serve(lambda call: page_of(numbered(9), call, 3))
    project.pipeline(source={"pagination": {"type": "page"}})
    return due.append


def at_most(value, **more):
    return {
        "type": "expect_column_values_to_be_between",
        "kwargs": {"column": "id", "max_value": value},
    } | more


def test_a_table_that_is_filled_beside_the_gate_appears_only_if_that_passes(project, once_filled):
    seen = []
    project.suite(at_most(8))
    once_filled(lambda: seen.append(project.has_table()))

    failed = project.run(code=65)

    assert (failed["stage"], project.has_table()) == ("validate", False)
    assert not multiprocessing.active_children()
    project.suite(at_most(8, severity="warning"))
    once_filled(lambda: seen.append(project.has_table()))

    loaded = project.run()

    assert (seen, loaded["written"], project.rows("count(*)")) == ([False, False], 9, [9])
    assert "1 of 9 rows fail" in loaded["warnings"][0]
    audit = "SELECT status, cardinality(warnings) FROM tidegate.runs ORDER BY started_at"
    assert project.sql(audit) == [("failed", 0), ("loaded", 1)]
    assert project.sql("SELECT batch, is_in_lake FROM tidegate.receipts") == [(loaded["batch"], True)]
    assert project.stages("load", loaded["batch"])["warnings"] == loaded["warnings"]


def test_a_run_loads_in_the_usual_way_if_the_process_that_filled_its_table_is_killed(project, once_filled):
    project.suite(at_most(9))
    once_filled(lambda: multiprocessing.active_children()[0].kill())

    assert project.run()["written"] == 9
    assert project.rows() == list(range(1, 10))


def test_a_commit_beside_the_gate_whose_answer_is_lost_counts_once(project, once_filled, monkeypatch):
    def copy_to_lake(*given, parent=os.getpid(), real=receipts.copy_to_lake):  # noqa: B008
        return real(*given) if os.getpid() == parent else os._exit(1)

    monkeypatch.setattr(receipts, "copy_to_lake", copy_to_lake)
    project.pipeline(source={"pagination": {"type": "page"}}, key=[], mode="append")
    project.suite(at_most(8, severity="warning"))
    once_filled(lambda: None)

    loaded = project.run()

    assert (loaded["loaded"], len(loaded["warnings"]), project.rows()) == (9, 1, list(range(1, 10)))
    assert project.sql("SELECT status, written FROM tidegate.runs") == [("loaded", 9)]
    assert project.sql("SELECT batch, is_in_lake FROM tidegate.receipts") == [(loaded["batch"], True)]


@pytest.mark.parametrize("columns", [{}, {"new": "text"}], ids=str)
def test_a_reload_beside_the_gate_shows_nothing_and_holds_up_no_reader(
    project, api, once_filled, monkeypatch, columns
):
    def look():
        project.sql("BEGIN; LOCK shop.items IN ACCESS SHARE MODE NOWAIT; COMMIT")
        seen.append((len(project.rows()), project.sql("SELECT FROM pg_tables WHERE tablename ~ '^incoming'")))

    seen = []
    project.run()
    api.serve(lambda call: page_of(numbered(12), call, 3))
    project.pipeline(columns, source={"pagination": {"type": "page"}})
    project.suite(at_most(11))
    once_filled(look)

    assert project.run(code=65)["stage"] == "validate"
    look()
    project.suite(at_most(12))
    once_filled(look)
    once_filled(lambda: monkeypatch.delattr(stages, "load"))

    assert project.run()["written"] == 3
    look()
    assert seen == [(9, []), (9, []), (9, []), (12, [])]


def test_a_load_gives_up_its_locks_if_the_verdict_is_long_in_coming(project, once_filled, monkeypatch):
    monkeypatch.setattr(head_start, "LONGEST_WAIT", timedelta(0))
    validate = stages.validate

    def validate_later(batch):
        for child in multiprocessing.active_children():
            child.join(60)
        assert not multiprocessing.active_children()
        assert not project.has_table()
        return validate(batch)

    monkeypatch.setattr(stages, "validate", validate_later)
    project.suite(at_most(9))

    assert project.run()["written"] == 9


def test_a_large_file_is_loaded_beside_the_gate_and_can_be_corrected(project, once_filled, monkeypatch):
    def drop(name, *rows, code=0):
        body = "\n".join(["id,n", *rows]).encode()
        project.s3.client().put_object(Bucket=project.bucket("drop"), Key=name, Body=body)
        return project.run(code=code)

    monkeypatch.setattr(head_start, "FROM_FILE_BYTES", 1)
    monkeypatch.setattr(stages, "load", lambda *_, **__: pytest.fail("It was not loaded ahead."))
    table = {"name": "shop.items", "key": "id", "on_missing": "delete", "columns": {"id": "int", "n": "int"}}
    project.write("pipelines/items.yml", {"source": {"type": "files", "pattern": "*"}, "table": table})
    project.suite(at_most(3))
    once_filled(lambda: None)

    assert "a.csv" in drop("a.csv", "1,10", "4,40", code=65)["error"]
    assert not project.has_table()
    assert drop("a.csv", "1,10", "2,20")["written"] == 2
    drop("b.csv", "2,21", "3,30")
    drop("b.csv", "3,31")

    assert project.rows("id, n, _file") == [(1, 10, "a.csv"), (2, 20, "a.csv"), (3, 31, "b.csv")]
    assert project.run()["status"] == "empty"


def test_a_large_file_that_cannot_be_typed_says_why_and_keeps_no_other_out(project, monkeypatch):
    def transform_parts(batch, plan, *more, real=stages.transform_parts):
        if plan.file.name == "b.csv":
            raise ValueError("no reader foresaw this")
        return real(batch, plan, *more)

    monkeypatch.setattr(head_start, "FROM_FILE_BYTES", 1)
    monkeypatch.setattr(stages, "transform_parts", transform_parts)
    table = {"name": "shop.items", "columns": {"id": "int", "n": "int"}}
    project.write("pipelines/items.yml", {"source": {"type": "files", "pattern": "*"}, "table": table})
    project.suite(at_most(3))
    for name, body in {"a.csv": b"id,m\n1,1\n", "b.csv": b"id,n\n2,2\n", "c.csv": b"id,n\n3,3\n"}.items():
        project.s3.client().put_object(Bucket=project.bucket("drop"), Key=name, Body=body)

    assert CliRunner().invoke(app, ["run", "items"]).exit_code == 70

    a, b, c = project.sql(
        "SELECT error_code, error FROM tidegate.runs WHERE batch ~ '[.]' ORDER BY started_at"
    )
    assert (a[0], "'n'" in a[1]) == ("data", True)
    assert (b[0], "no reader foresaw this" in b[1]) == ("failed", True)
    assert (c, project.rows()) == ((None, None), [3])
    assert not multiprocessing.active_children()
