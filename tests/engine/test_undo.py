"""The simulation also holds an undo against every mode and order of loads."""

import pytest

from tests.engine.taking_back import OUR_TABLES, everything, reading_files, rebuild, undo, whole
from tests.load.source import day
from tidegate.engine import rebuild as engine


@pytest.mark.parametrize("unique", ["", "UNIQUE"])
def test_an_undo_gives_a_row_back_the_value_that_a_row_which_goes_had_taken(source, project, unique):
    source.pipeline("merge")
    source.run("1:a@1")
    bad = source.run("1:b@2 2:a@3")["batch"]
    project.sql(f"CREATE {unique} INDEX ON shop.items (v)")

    undo(project, bad)

    assert source.table() == "1:a"


@pytest.mark.parametrize("mode", ["merge", "append", "history", "replace_window"])
def test_an_undo_keeps_later_batches_and_has_the_window_read_again(source, project, api, mode):
    source.pipeline(mode)
    source.run("1:a@1 2:b@2")
    bad = source.run("2:b@2 1:wrong@3 3:c@4")["batch"]
    window = api.asked("since")[-1]
    source.run("4:d@5")
    before, stored = whole(project), everything(project)

    said = project.tidegate("undo", "items", "--batch", bad, "--dry-run").stdout
    assert "would be undone" in said
    assert everything(project) == stored
    api.calls.clear()
    assert undo(project, bad, "--by", "ada")["status"] == "undone"
    assert not api.calls
    assert source.table() == "1:a 2:b 4:d"
    assert project.sql("SELECT batch, undone_by FROM tidegate.runs WHERE status = 'undone'") == [(bad, "ada")]

    stored = everything(project)
    assert "already undone, by ada" in undo(project, bad, code=65)["error"]
    assert "was undone" in project.stages("load", bad, code=65)["error"]
    assert everything(project) == stored
    assert project.replay(bad)["status"] == "loaded"
    assert (whole(project), project.watermark()) == (before, day(5))

    undo(project, bad)
    source.run("2:b@2 1:right@3 3:c@4 4:d@5")
    assert api.asked("since")[-1] == window
    assert "1:right 2:b 3:c 4:d" in source.table()
    after = whole(project)
    assert (rebuild(project)["written"], whole(project), project.watermark()) == (0, after, day(5))


def test_the_next_run_reads_a_chosen_window_or_a_full_refresh_that_was_undone(source, project, api):
    source.pipeline("merge")
    source.run("1:a@9")
    undo(project, source.run("2:b@3", "--since", day(2), "--until", day(4))["batch"])
    source.run("1:a@9 2:b@3")
    assert api.asked("since")[-1] < day(2)
    undo(project, source.run("1:x@9 2:b@3", "--full-refresh")["batch"])
    source.run("1:a@9 2:b@3")
    assert "since" not in api.calls[-1].query


def test_an_undo_stops_if_todays_file_would_take_from_the_batches_that_stay(project, api):
    project.pipeline({"name": "text"})
    api.serve([{"id": 1, "name": "a"}])
    project.run()
    project.pipeline({"name": {"type": "text", "from": "title"}})
    api.serve([{"id": key, "title": "b"} for key in range(2, 100)])
    bad = project.run()["batch"]
    assert "turn 1 values of 'name'" in undo(project, bad, code=65)["error"]
    assert undo(project, bad, "--accept-changes", "ada")["missing"] == 98


def test_the_marts_follow_and_one_that_fails_is_a_warning(source, project):
    source.pipeline("merge")
    source.run("1:a@1")
    bad = source.run("2:b@2")["batch"]
    queries = {
        "total": "/* inputs: [shop.items] */ SELECT count(*) AS n FROM shop.items",
        "doubled": "/* inputs: [marts.total] */ SELECT 2 * n AS n FROM marts.total",
        "divided": "/* inputs: [marts.total] */ SELECT 1 / (n - 1) AS n FROM marts.total",
    }
    for name, query in queries.items():
        project.write(f"dags/{name}.sql", query)
        project.run(name=name)
    assert undo(project, bad)["warning_codes"] == [{"code": "marts", "details": {"marts": ["divided"]}}]
    assert project.sql("SELECT n FROM marts.doubled") == [(2,)]


def test_an_undo_puts_back_the_state_of_a_source(project):
    project.write(
        "sources/counter.py",
        "def numbers(context):\n"
        "    context.state['last'] = context.state.get('last', 0) + 1\n"
        "    yield {'id': context.state['last']}\n",
    )
    project.write(
        "pipelines/items.yml",
        {
            "source": {"type": "python", "function": "sources.counter:numbers"},
            "table": {"name": "shop.items", "key": ["id"], "columns": {"id": "bigint"}},
        },
    )
    _, second, _ = (project.run()["batch"] for _ in range(3))
    undo(project, second)
    assert project.rows() == [1, 3]
    project.run()
    assert project.rows() == [1, 2, 3]


def test_an_undone_file_stays_out_until_it_changes(project):
    drop = reading_files(project, key=["id"])
    first = drop("a.csv", "1,10\n2,20")
    undo(project, first)
    assert (project.rows(), project.run()["status"]) == ([], "empty")
    project.replay(first)
    drop("b.csv", "2,21\n3,30")
    drop("b.csv", "3,30")
    undo(project, f"{drop('a.csv', '1,666')}.1")
    assert project.rows("id, n") == [(1, 10), (2, 20), (3, 30)]
    assert project.run()["status"] == "empty"
    rebuild(project)
    assert project.run("--full-refresh")["extracted"] == 1
    drop("a.csv", "1,11")
    assert project.rows("id, n") == [(1, 11), (3, 30)]


def test_after_a_restore_the_undos_and_the_batches_since_come_back(source, project):
    def copy(statement):
        for name in (*(f"tidegate.{one}" for one in OUR_TABLES), "shop.items"):
            project.sql(statement.format(name, f"public.{name.partition('.')[2]}"))

    source.pipeline("merge")
    source.run("1:a@1")
    bad = source.run("1:wrong@2")["batch"]
    copy("CREATE TABLE {1} AS TABLE {0}")
    assert engine.apply_undos("items") is None
    undo(project, bad)
    source.run("2:b@3")
    before = whole(project)
    for again in (lambda: engine.apply_undos("items"), lambda: rebuild(project)):
        copy("TRUNCATE {0}; INSERT INTO {0} TABLE {1}")
        assert source.table() == "1:wrong"
        again()
        assert (whole(project), project.watermark()) == (before, day(3))
    assert engine.apply_undos("items") is None
