"""Undo and rebuild beside other runs, other tables, changed files and a kill."""

import signal
import subprocess
import sys
import time

from tests.engine.taking_back import everything, rebuild, undo
from tests.load.source import day
from tests.sources.http.test_partitions import accounts, asked
from tidegate.ops.sandbox.postgres import connect

__all__ = ["accounts"]


def test_a_run_that_began_before_the_undo_and_finds_nothing_leaves_the_window_open(source, project, api):
    source.pipeline("merge")
    source.run("1:a@9")
    bad = source.run("2:wrong@3", "--since", day(2), "--until", day(4))["batch"]
    source.holds("")
    project.stages("extract", "early")
    undo(project, bad)
    assert project.stages("extract", "early")["status"] == "empty"
    source.run("2:b@3")
    assert api.asked("since")[-1] < day(2)


def test_each_partition_reads_a_chosen_window_that_was_undone(project, api, accounts):
    project.run()
    accounts["us"].append({"id": 2, "seq": 100})
    undo(project, project.run("--since", 50, "--until", 200)["batch"])
    project.run()
    assert project.rows("seq") == [10, 100, 500]
    rebuild(project)
    assert asked(project, api)[0] == {"eu": "9", "us": "499"}


def test_rows_that_come_back_must_fit_todays_file(project, api):
    project.pipeline({"name": "text"})
    api.serve([{"id": 1, "name": "a"}])
    project.run()
    project.pipeline({"name": {"type": "text", "from": "title"}})
    api.serve([{"id": 1, "title": "wrong"}])
    bad = project.run()["batch"]
    assert "1 rows with no value in 'name'" in undo(project, bad, code=65)["error"]
    undo(project, bad, "--accept-changes", "ada")
    assert project.rows("name") == [None]
    api.serve([{"id": 2, "title": "b"}])
    undo(project, project.run()["batch"])


def test_an_undo_lifts_its_batchs_marks_though_todays_file_makes_none(source, project):
    source.pipeline("merge", windowed=False, on_missing="mark")
    source.run("1:a 2:b")
    bad = source.run("1:a")["batch"]
    source.pipeline("merge", windowed=False, on_missing="delete")
    undo(project, bad)
    assert project.rows("id, _deleted_at") == [(1, None), (2, None)]


def test_a_new_key_takes_no_rows_from_a_table_that_refers_to_this_one(project, api):
    project.pipeline()
    api.serve([{"id": 1}])
    project.run()
    project.sql("CREATE TABLE notes (id bigint REFERENCES shop.items ON DELETE CASCADE)")
    project.sql("INSERT INTO notes VALUES (1)")
    project.pipeline({"id": "integer"})
    assert "foreign key notes_id_fkey" in rebuild(project, "--accept-changes", "ada", code=78)["error"]
    assert project.sql("TABLE notes") == [(1,)]


def test_a_rebuild_that_is_killed_while_it_writes_changes_nothing(source, project):
    source.pipeline("merge")
    source.run("1:a@1 2:b@2")
    source.run("3:c@3")
    source.pipeline("merge", columns={"v": {"type": "text", "from": "extra"}})
    stored = everything(project)
    waits = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid' AND datname = current_database()"
    with connect(project.stores["warehouse"]) as other, other.transaction():
        other.execute("SELECT FROM shop.items WHERE id = 3 FOR UPDATE")
        with subprocess.Popen([sys.executable, "-m", "tidegate.cli", "rebuild", "items"]) as process:
            while not project.sql(waits):
                assert process.poll() is None
                time.sleep(0.05)
            process.kill()
    assert (process.returncode, everything(project)) == (-signal.SIGKILL, stored)
    rebuild(project)
    assert source.table() == "1:xa 2:xb 3:xc"
