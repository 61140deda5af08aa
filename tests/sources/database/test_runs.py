import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import pyarrow.parquet as pq
import pytest

from tidegate.ops.sandbox.process import free_port
from tidegate.sources.database import postgres, reading

COLUMNS = {"name": "text", "at": "timestamp"}
BY_TIME = {"incremental": {"column": "at"}}


def fill(database, count=5):
    local = "timestamp" if database.is_postgres else "datetime"
    rows = ", ".join(f"({n}, 'n{n}', '2026-01-0{n} 10:00:00', 'hunter2')" for n in range(1, count + 1))
    database.run(
        f"CREATE TABLE items (id bigint PRIMARY KEY, name text, at {local}, password text)",
        f"INSERT INTO items VALUES {rows}",
    )


def fill_large(database, width=20):
    numbers = "generate_series(1, 40000) AS seq" if database.is_postgres else "seq_1_to_40000"
    database.run(
        f"CREATE TABLE items AS SELECT seq AS id, repeat(md5(concat(seq)), {width}) AS name FROM {numbers}"
    )


@pytest.fixture
def at_first_part(monkeypatch):
    """Takes what is to happen in the midst of the next read."""
    due, write_part, turn = [], reading.write_part, Lock()

    def write(*given):
        with turn:
            while due:
                due.pop()()
        return write_part(*given)

    monkeypatch.setattr(reading, "write_part", write)
    monkeypatch.setattr(reading, "PART_BYTES", 1)
    monkeypatch.setattr(postgres, "PAGES_A_RANGE", 100)
    return due.append


def test_windows_bring_changes_and_rows_with_no_time_and_only_declared_columns_land(database, project):
    fill(database)
    database.pipeline(COLUMNS, BY_TIME)
    assert project.run().counts() == (5, 5, 0, 0)
    assert project.run()["status"] == "empty"
    database.run(
        "UPDATE items SET name = 'new', at = '2026-02-01' WHERE id = 1",
        "INSERT INTO items (id) VALUES (6)",
        "ALTER TABLE items ADD colour text",
    )

    again = project.run()

    assert (again["extracted"], again["written"]) == (3, 2)
    assert "'colour'" in again["warnings"][0]
    assert project.rows("id, name, at") == database.run("SELECT id, name, at FROM items ORDER BY id")
    assert project.run("--since", "2026-01-02T10:00", "--until", "2026-01-04T10:00")["extracted"] == 2
    parts = [content for key, content in project.objects("raw").items() if key.endswith(".parquet")]
    assert {"password" in pq.read_table(io.BytesIO(part)).column_names for part in parts} == {False}


@pytest.mark.parametrize("table", [{"on_missing": "delete"}, {"on_missing": "mark"}, {"mode": "history"}])
def test_keys_alone_find_a_deleted_row_and_no_older_batch_brings_it_back(postgres_source, project, table):
    def live():
        kept = project.sql(
            "SELECT id FROM shop.items AS t WHERE to_jsonb(t) ->> '_deleted_at' IS NULL ORDER BY 1"
        )
        return [one for (one,) in kept]

    fill(postgres_source)
    postgres_source.pipeline(COLUMNS, BY_TIME, **{"on_missing": "mark"} | table)
    first = project.run()["batch"]
    postgres_source.run("DELETE FROM items WHERE id = 2")

    second = project.run()

    assert (second["extracted"], second["missing"], live()) == (1, 1, [1, 3, 4, 5])
    project.replay(second["batch"])
    project.replay(first)
    assert live() == [1, 3, 4, 5]
    postgres_source.run("DROP TABLE items")
    project.tidegate("rebuild", "items")
    assert live() == [1, 3, 4, 5]
    project.tidegate("undo", "items", "--batch", second["batch"])
    assert live() == [1, 2, 3, 4, 5]


def test_the_fuse_stops_keys_that_would_remove_most_rows(database, project):
    fill_large(database)
    database.pipeline({}, {"incremental": {"column": "id"}}, on_missing="delete")
    project.run()
    database.run("DELETE FROM items WHERE id > 39990")
    assert project.run()["missing"] == 10
    database.run("DELETE FROM items WHERE id > 100")

    stopped = project.run(code=65)

    assert "remove 39,890 of the 39,990 rows" in stopped["error"]
    project.replay(stopped["batch"], "--accept-changes", "ada")
    assert len(project.rows()) == 100


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "bigint"])
def test_a_row_that_commits_long_after_its_stamp_is_not_missed(postgres_source, project, kind):
    # The server's own zone lies west of UTC.
    stamp = {
        "timestamptz": "now()",
        "timestamp": "now() AT TIME ZONE 'America/St_Johns'",
        "bigint": "nextval('n')",
    }
    add = f"INSERT INTO items VALUES ({{}}, {stamp[kind]})".format
    postgres_source.run("CREATE SEQUENCE n", f"CREATE TABLE items (id bigint, at {kind})", add(1))
    postgres_source.pipeline(
        {"at": kind}, {"incremental": {"column": "at", "lookback": 0 if kind == "bigint" else "0s"}}
    )
    project.run()
    with postgres_source.session() as slow:
        slow.execute(f"BEGIN; {add(2)}")
        postgres_source.run(add(3))
        assert [project.run()["status"] for _ in range(3)][-1] == "empty"
        assert project.rows() == [1, 3]
        slow.execute("COMMIT")

    project.run()

    assert project.rows() == [1, 2, 3]
    assert project.run()["extracted"] == 1


def test_all_ranges_and_parts_come_from_one_snapshot(database, project, at_first_part):
    fill_large(database)
    database.pipeline({"name": "text"}, {"parallel": 3})
    at_first_part(lambda: database.run("UPDATE items SET id = -id WHERE id % 10 = 0"))

    assert project.run().counts() == (40_000, 40_000, 0, 0)
    assert project.rows("min(id), max(id)") == [(1, 40_000)]
    assert sum(key.endswith(".parquet") for key in project.objects("raw")) > 3


def test_a_table_that_is_truncated_and_filled_meanwhile_is_not_read_as_empty(postgres_source, project):
    fill(postgres_source)
    postgres_source.pipeline()
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"

    def commit_once_waited_for():
        postgres_source.run(
            f"DO 'BEGIN WHILE NOT EXISTS ({waiting}) LOOP PERFORM pg_sleep(0.05); END LOOP; END'"
        )
        slow.execute("COMMIT")

    with postgres_source.session() as slow, ThreadPoolExecutor() as pool:
        slow.execute("BEGIN; TRUNCATE items; INSERT INTO items (id) VALUES (9)")
        pool.submit(commit_once_waited_for)
        project.stages("extract transform validate load", "b1")

    assert project.rows() == [9]


def test_a_source_that_goes_away_in_mid_read_is_tried_again_and_removes_no_row(
    database, project, at_first_part
):
    def end_sessions():
        if database.is_postgres:
            database.run(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'app_reader'"
            )
        else:
            database.run("KILL USER app_reader")

    # What follows the first part must not fit in the sockets' buffers, or the read would still be whole.
    fill_large(database, width=60)
    database.pipeline({"name": "text"}, on_missing="delete", max_removed="100%")
    project.run()
    at_first_part(end_sessions)

    failed = project.run(code=75)

    assert "broke off the read of app.items" in failed["error"]
    assert project.rows("count(*)") == [40_000]
    assert not [key for key in project.objects("raw") if failed["batch"] in key]


def test_a_query_is_read_as_it_is_written_and_cannot_write(database, project):
    fill(database)
    query = """SELECT id, at, concat('{"a": {"b": ', id, '}}') AS doc
        FROM app.items WHERE name LIKE 'n%' -- all\n;"""
    columns = {
        "at": "timestamp",
        "b": {"type": "integer", "from": "doc.a.b"},
        "shop": {"type": "text", "value": "x"},
    }
    database.pipeline(columns, BY_TIME | {"query": query})
    assert project.run()["warnings"] == []
    assert project.rows("id, b, shop")[-1] == (5, 5, "x")

    database.run("CREATE SEQUENCE n")
    database.pipeline(
        {}, {"query": "SELECT nextval('app.n') AS id" if database.is_postgres else "SELECT nextval(n) AS id"}
    )
    project.connect_to("app", database.owner)
    assert "read only" in project.run(code=78)["error"].lower().replace("-", " ")


def test_what_is_missing_or_forbidden_is_named(database, project):
    def refusal(columns=None, source=None, code=78):
        database.pipeline(columns, source)
        return project.run(code=code)["error"]

    fill(database)
    assert "app.Items" in refusal(source={"table": "app.Items"})
    assert "nmae" in refusal({"nmae": "text"})
    assert "'name' of app.items is no date" in refusal({"name": "date"}, {"incremental": {"column": "name"}})
    assert "needs either `table` or `query`" in refusal(source={"table": "a", "query": "b"})
    database.run(f"REVOKE SELECT ON {'items' if database.is_postgres else 'app.*'} FROM app_reader")
    database.run("GRANT SELECT (id, name) ON items TO app_reader")
    assert "items" in refusal({"password": "text"})
    database.pipeline({"name": "text"})
    assert project.run()["loaded"] == 5
    for wrong, code, said in [
        ({"password": "not this one"}, 78, "refused the connection"),
        ({"schema": "elsewhere"}, 78, "elsewhere"),
        ({"conn_type": "http"}, 78, "conn_type 'http'"),
        ({"extra": {"sslmode": "require", "ssl_mode": "REQUIRED"}}, 78, "SSL"),
        ({"port": free_port()}, 75, "is unavailable"),
    ]:
        project.connect_to("app", database.reader | wrong)
        assert said in refusal(code=code)


def test_a_view_is_read_whole_and_a_value_that_its_query_fails_on_is_bad_data(postgres_source, project):
    fill(postgres_source)
    postgres_source.run("CREATE VIEW shares AS SELECT id, 60 / id AS share FROM items")
    postgres_source.pipeline({"share": "integer"}, {"table": "app.shares"})
    assert project.run()["loaded"] == 5
    postgres_source.run("INSERT INTO items (id) VALUES (0)")

    assert "of app.shares: division by zero. Mend" in project.run(code=65)["error"]


def test_a_policy_that_would_hide_rows_stops_the_read(postgres_source, project):
    fill(postgres_source)
    postgres_source.run("ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    postgres_source.pipeline()

    assert "row-level security" in project.run(code=78)["error"]


def test_slices_local_times_and_a_replay_by_a_changed_file(database, project):
    fill(database)
    at = {"type": "timestamptz", "timezone": "Asia/Tokyo"}
    source = {"incremental": {"column": "at", "start": "2026-01-02T10:00", "slices": {"width": "200d"}}}
    database.pipeline({"at": at}, source)
    batch = project.run()["batch"]
    assert project.rows("id, at::text")[0] == (2, "2026-01-02 01:00:00+00")
    database.pipeline({"id": "text", "at": at, "name": "text"}, source)

    replayed = project.replay(batch)

    assert project.rows("id, name") == [(str(n), None) for n in range(2, 6)]
    assert "was read without 'name'" in replayed["warnings"][0]


def test_masked_keys_and_child_tables_follow_the_deleted_rows(postgres_source, project):
    postgres_source.run(
        "CREATE TABLE items (id text, at timestamp, lines jsonb)",
        """INSERT INTO items SELECT 'user' || n, date '2026-01-01' + n, '[{"n": 1}, {"n": 2}]'"""
        " FROM generate_series(1, 4) AS n",
    )
    project.connect_to("mask", {"conn_type": "generic", "password": "a long and random key"})
    children = [{"name": "shop.lines", "from": "lines", "columns": {"n": "integer"}}]
    columns = {"id": {"type": "text", "mask": "hash"}, "at": "timestamp"}
    postgres_source.pipeline(columns, BY_TIME, on_missing="delete", children=children)
    project.run()
    postgres_source.run("DELETE FROM items WHERE id = 'user1'")

    assert project.run()["warnings"] == []

    assert project.rows("count(*), min(length(id))") == [(3, 64)]
    assert project.sql("SELECT count(*), count(DISTINCT id) FROM shop.lines") == [(6, 3)]


def test_after_an_erasure_the_other_rows_are_rebuilt_as_they_were(postgres_source, project):
    postgres_source.run(
        "CREATE TABLE items (id text, at timestamp, until date, ratio float8, doc jsonb, bytes bytea)",
        "INSERT INTO items SELECT 'person' || n, date '2026-01-01' + n, 'infinity', 'NaN', 'null', ''"
        " FROM generate_series(1, 4) AS n",
    )
    project.connect_to("mask", {"conn_type": "generic", "password": "a long and random key"})
    odd = {"until": "date", "ratio": "double precision", "doc": "jsonb", "bytes": "bytea"}
    postgres_source.pipeline({"id": "text", "at": "timestamp"} | odd, BY_TIME, on_missing="delete")
    project.run()
    postgres_source.run("DELETE FROM items WHERE id = 'person1'")
    project.run()

    project.tidegate("erase", "items", "--key", "id=person2")
    project.tidegate("rebuild", "items")
    project.run()

    kept = project.rows("concat_ws(' ', id, until, ratio, doc, bytes)")
    assert kept == [rf"person{n} infinity NaN null \x" for n in (3, 4)]


@pytest.mark.parametrize("source", [{"table": "app.items"}, {"query": "TABLE app.items"}])
def test_a_missing_column_that_is_named_as_its_table_is_not_read_as_the_whole_row(
    postgres_source, project, source
):
    fill(postgres_source)
    postgres_source.pipeline({"items" if "table" in source else "query": "text"}, source)

    assert "does not exist" in project.run(code=78)["error"]


def test_a_read_whose_snapshot_is_ended_before_its_keys_is_tried_again(
    postgres_source, project, at_first_part
):
    fill(postgres_source)
    postgres_source.pipeline(COLUMNS, BY_TIME, on_missing="delete")
    project.run()
    idle = "FROM pg_stat_activity WHERE usename = 'app_reader' AND state = 'idle in transaction'"
    at_first_part(lambda: postgres_source.run(f"SELECT pg_terminate_backend(pid, 30000) {idle}"))

    assert "broke off the read" in project.run(code=75)["error"]


def test_a_new_row_whose_cursor_stands_for_no_time_is_read(database, project):
    never = "-infinity" if database.is_postgres else "0000-00-00 00:00:00"
    fill(database)
    database.pipeline({"at": {"type": "timestamp", "null_if": [never, "1970-01-01 00:00:00"]}}, BY_TIME)
    project.run()
    database.run(f"INSERT INTO items (id, at) VALUES (6, '{never}'), (7, '1970-01-01')")

    project.run()

    assert project.rows("id, at")[5:] == [(6, None), (7, None)]


@pytest.mark.parametrize("is_drawn_meanwhile", [False, True])
def test_an_id_that_was_drawn_long_before_its_commit_is_not_missed(
    postgres_source, project, monkeypatch, is_drawn_meanwhile
):
    """An ORM draws it before it writes. Or the transaction begins just before the snapshot is taken."""
    add, select = "INSERT INTO items DEFAULT VALUES", postgres._select

    def draw():
        slow.execute("BEGIN; SELECT nextval('items_id_seq')")
        postgres_source.run(add, add, add)

    postgres_source.run("CREATE TABLE items (id bigserial)", add)
    postgres_source.pipeline({}, {"incremental": {"column": "id"}})
    project.run()
    with postgres_source.session() as slow:
        with monkeypatch.context() as patch:
            if is_drawn_meanwhile:
                patch.setattr(postgres, "_select", lambda *given: draw() or select(*given))
            else:
                draw()
            project.run()
        slow.execute("INSERT INTO items VALUES (2); COMMIT")

    project.run()

    assert project.rows() == [1, 2, 3, 4, 5]


def test_a_run_loads_in_a_process_that_has_imported_nothing_yet(project, postgres_source):
    fill(postgres_source)
    postgres_source.pipeline(COLUMNS)

    done = subprocess.run(
        [sys.executable, "-m", "tidegate.cli", "run", "items"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert len(project.rows()) == 5
