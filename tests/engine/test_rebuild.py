"""The simulation also holds a rebuild against every mode and order of loads."""

import threading

import pytest

from tests.engine.taking_back import delete_pages, everything, reading_files, rebuild, undo, whole
from tidegate.engine import rebuild as engine
from tidegate.load import first_load
from tidegate.ops.sandbox.postgres import connect
from tidegate.stores.locks import lock


@pytest.mark.parametrize("mode", ["merge", "append", "replace_window"])
def test_a_large_first_batch_is_repeated_as_a_first_load(source, project, monkeypatch, mode):
    source.pipeline(mode)
    first = source.run("1:a@1 2:b@2")["batch"]
    source.run("2:b@2 1:c@3 3:d@4")
    before = whole(project)
    monkeypatch.setattr(first_load, "FROM_ROWS", 1)

    assert rebuild(project)["written"] == 0
    assert whole(project) == before
    undo(project, first)
    assert source.table() == "1:c 2:b 3:d"


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_the_suite_judges_a_large_first_batch_as_later_ones_left_it(source, project, monkeypatch, mode):
    monkeypatch.setattr(first_load, "FROM_ROWS", 1)
    source.pipeline(mode)
    source.run("1:a@1 2:b@2")
    project.suite(
        {"type": "expect_column_values_to_not_be_in_set", "kwargs": {"column": "v", "value_set": ["a"]}}
    )

    assert "1 of 2 rows fail" in rebuild(project, code=65)["error"]
    source.run("1:c@3")
    assert rebuild(project)["written"] == 0


@pytest.mark.parametrize("from_rows", [1, 100], ids=["in its file", "in the table"])
def test_the_suite_judges_far_times_as_the_load_did(postgres_source, project, monkeypatch, from_rows):
    monkeypatch.setattr(first_load, "FROM_ROWS", from_rows)
    kinds = {kind: kind for kind in ("date", "timestamp", "timestamptz")}
    postgres_source.run(
        "CREATE TABLE items (id serial, date date, timestamp timestamp, timestamptz timestamptz)",
        "INSERT INTO items (date, timestamp, timestamptz) SELECT at, at, at FROM unnest('{-infinity,"
        " 0044-03-15 BC, 1969-12-31 23:59:59.999999, NULL, 20000-02-29, infinity}'::timestamp[]) AS at",
    )
    postgres_source.pipeline(kinds)
    bounds = {"min_value": "1969-12-31", "max_value": "1969-12-31T23:59:59.999999"}
    check = {"type": "expect_column_values_to_be_between", "severity": "warning"}
    project.suite(*(check | {"kwargs": bounds | {"column": name}} for name in kinds))

    warnings = project.run()["warnings"]

    assert ["4 of 6 rows fail" in one for one in warnings] == [True] * 3
    assert rebuild(project)["warnings"] == warnings


def test_a_rebuild_fills_a_new_column_and_keeps_dates_and_what_others_added(source, project):
    source.pipeline("history", windowed=False, on_missing="mark")
    for records in ("1:a 2:b", "1:c 2:b", "1:c"):
        source.run(records)
    project.sql(
        "ALTER TABLE shop.items ADD note text; UPDATE shop.items SET note = 'seen ' || v;"
        " CREATE VIEW shop.seen AS SELECT id, note FROM shop.items; GRANT SELECT ON shop.items TO public;"
        " INSERT INTO shop.items (id, v) VALUES (9, 'by hand')"
    )
    kept = "id, v, note, valid_from, valid_to, _deleted_at, _batch, _read_at"
    before = project.rows(kept, "id, valid_from")
    source.pipeline("history", windowed=False, on_missing="mark", columns={"extra": "text"})
    assert rebuild(project)["batches"] == 3
    assert project.rows(kept, "id, valid_from") == before
    assert project.rows("extra", "id, valid_from") == ["xa", "xc", "xb", None]
    assert project.sql("SELECT count(*) FROM shop.seen") == [(4,)]
    assert project.sql("SELECT has_table_privilege('public', 'shop.items', 'SELECT')") == [(True,)]


def test_a_rebuild_gives_every_type_the_value_that_the_load_gave(project, api):
    values = {
        "text": ['a "b",\r\n\\.\n\\N é', "", None],
        "text[]": [['a"', "", "NULL", None, "\\,{}"], [], None],
        "jsonb": [{"a": [1, "\n"]}, "", None],
        "double precision": [0.1, 5e-324, 1.7976931348623157e308],
        "numeric(38,30)": ["1e-30", "0", "-99999999.5"],
        "numeric": ["1.50", "1e40", None],
        "timestamptz": ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z", None],
        "timestamp": ["2026-01-01T00:00:00.000001", None, None],
        "date": ["0001-01-01", None, None],
        "time": ["23:59:59.5", None, None],
        "bytea": ["AP8=", "", None],
        "boolean": [True, False, None],
    }
    project.pipeline({f"c{number}": kind for number, kind in enumerate(values)})
    rows = zip(*values.values(), strict=True)
    api.serve([{"id": key} | {f"c{n}": one for n, one in enumerate(row)} for key, row in enumerate(rows)])
    project.run()
    before = whole(project)
    project.sql("DROP TABLE shop.items")
    assert (rebuild(project)["added"], whole(project)) == (3, before)


def test_a_rebuild_takes_a_type_a_key_and_a_mode_that_a_load_would_refuse(project, api):
    project.pipeline({"n": "text", "shop": "text"})
    for shop in ("x", "y"):
        api.serve([{"id": 1, "n": "07", "shop": shop}])
        project.run()
    project.pipeline({"n": "integer", "shop": "text"}, key=["id", "shop"])
    project.run(code=78)
    rebuild(project)
    assert project.rows("id, n, shop", "3") == [(1, 7, "x"), (1, 7, "y")]
    project.pipeline({"n": "integer", "shop": "text"}, mode="history")
    rebuild(project)
    assert project.rows("shop, valid_to IS NULL") == [("x", False), ("y", True)]
    assert project.run()["written"] == 0
    project.pipeline({"n": "integer", "shop": "text"})
    rebuild(project)
    assert project.rows("shop") == ["y"]


def test_the_suite_and_the_fuse_judge_the_result_and_what_was_accepted_stays_so(project, api):
    project.pipeline({"n": "integer"}, on_missing="delete")
    api.serve([{"id": key, "n": 1} for key in range(200)])
    project.run()
    api.serve([{"id": key, "n": 2 if key else "many"} for key in range(60)])
    batch = project.run(code=65)["batch"]
    project.replay(batch, "--accept-rejects", "ada", "--accept-changes", "ada")
    count = {"type": "expect_table_row_count_to_be_between", "kwargs": {"max_value": 60}}
    project.write("dq/items.yml", {"expectations": [count], "volume": {"min_ratio": 1}})
    audit = project.sql("SELECT * FROM tidegate.runs ORDER BY started_at")
    assert rebuild(project)["written"] == 0
    assert project.sql("SELECT * FROM tidegate.runs ORDER BY started_at") == audit

    stored = everything(project)
    project.suite({"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "n", "value_set": [2]}})
    assert "1 of 60 rows fail" in rebuild(project, code=65)["error"]
    project.suite()
    project.pipeline({"n": "date"}, on_missing="delete")
    assert "--accept-rejects" in rebuild(project, code=65)["error"]
    project.pipeline({"n": {"type": "integer", "from": "typo"}}, on_missing="delete")
    assert "turn 60 values of 'n'" in rebuild(project, code=65)["error"]
    assert everything(project) == stored
    assert rebuild(project, "--accept-changes", "ada")["written"] == 60


def test_masks_children_and_rows_set_aside_hold_in_an_undo_and_a_rebuild(project, api):
    def declare(email):
        lines = {"name": "shop.lines", "from": "lines", "columns": {"sku": "text"}}
        project.pipeline({"email": email, "n": "integer"}, children=[lines], max_rejected=1)

    def send(*skus):
        good = {"id": 1, "email": "ada@example.com", "n": 1, "lines": [{"sku": sku} for sku in skus]}
        api.serve([good, {"id": 2, "email": "bo@example.com", "n": -1, "lines": []}])
        return project.run()["batch"]

    project.connect_to("mask", {"password": "a key"})
    kwargs = {"column": "n", "min_value": 0}
    project.suite({"type": "expect_column_values_to_be_between", "kwargs": kwargs, "on_failure": "reject"})
    declare("text")
    send("a", "b")
    undo(project, send("c"))
    declare({"type": "text", "mask": "hash"})
    project.run(code=78)
    rebuild(project)
    assert project.rows() == [1]
    assert project.sql("SELECT id, sku FROM shop.lines ORDER BY sku") == [(1, "a"), (1, "b")]
    loaded = "tidegate.rejects JOIN tidegate.runs USING (pipeline, batch) WHERE status = 'loaded'"
    assert len(rejects := project.sql(f"SELECT record FROM {loaded}")) == 1
    assert "@example.com" not in str([whole(project), rejects])
    before = whole(project)
    send("a", "b")
    assert whole(project) == before

    query = {"unexpected_rows_query": "SELECT * FROM {batch} WHERE id IN (SELECT id FROM shop.lines)"}
    project.suite({"type": "unexpected_rows_expectation", "kwargs": query, "scope": "table"})
    assert (rebuild(project, code=65)["error_code"], whole(project)) == ("gate", before)


@pytest.mark.parametrize(
    "table",
    [{}, {"key": "id", "mode": "append"}, {"key": "id", "mode": "history", "on_missing": "mark"}],
    ids=str,
)
def test_corrected_files_that_share_keys_are_rebuilt_as_they_were_and_can_be_undone(project, table):
    drop = reading_files(project, **table)
    drop("a.csv", "1,10\n2,20")
    second = drop("b.csv", "2,21\n3,30")
    before = whole(project)
    correction = drop("b.csv", "3,31")
    after = whole(project)
    assert (rebuild(project)["written"], whole(project)) == (0, after)
    undo(project, second)
    project.replay(second)
    assert whole(project) == after
    undo(project, correction)
    assert whole(project) == before


def test_pages_that_are_gone_stop_it_only_if_they_are_needed(source, project):
    source.pipeline("replace", windowed=False)
    first, second, third = (source.run(records)["batch"] for records in ("1:a", "1:b", "1:c"))
    delete_pages(project, first)
    undo(project, third)
    assert source.table() == "1:b"
    stored = everything(project)
    assert f"raw pages of batch {first} are gone" in undo(project, second, code=65)["error"]
    source.pipeline("merge", windowed=False)
    assert rebuild(project, code=65)["error_details"] == {"batches": [first]}
    assert everything(project) == stored


def test_a_session_that_is_still_ending_is_not_taken_for_another_rebuild(source, project):
    source.pipeline("merge")
    source.run("1:a@1")
    last = connect(project.stores["warehouse"])
    lock(last, "rebuild items", for_session=True)
    threading.Timer(1, last.close).start()

    assert rebuild(project)["written"] == 0


def test_bad_input_and_a_kill_change_nothing(source, project, monkeypatch):
    source.pipeline("merge")
    assert "No batch was ever loaded" in rebuild(project, code=65)["error"]
    batch = source.run("1:a@1")["batch"]
    source.read("2:b@2", "unloaded")
    stored = everything(project)
    assert "There is no such batch" in undo(project, "typo", code=65)["error"]
    assert "was never loaded" in undo(project, "unloaded", code=65)["error"]
    assert "--by needs the name" in undo(project, batch, "--by", " ", code=78)["error"]
    with connect(project.stores["warehouse"]) as other:
        lock(other, "rebuild items", for_session=True)
        assert "Another erasure, undo or rebuild" in undo(project, batch, code=75)["error"]

    def killed(*given, reconcile=engine.reconcile, **named):
        reconcile(*given, **named)
        raise KeyboardInterrupt("SIGTERM")

    monkeypatch.setattr(engine, "reconcile", killed)
    undo(project, batch, code=75)
    assert everything(project) == stored
