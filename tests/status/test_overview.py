import socket

from tests.status.history import declare, migrate, open_incident, ran, take_down
from tidegate.status.overview import read_detail, read_overview
from tidegate.stores import history
from tidegate.stores.history import Gate


def overview(project):
    return read_overview(project.root)


def states(project):
    return [(one.name, one.state) for one in overview(project).pipelines]


def test_the_worst_comes_first(project):
    for name in "abcdef":
        declare(project, name, freshness="1h")
    declare(project, "new")
    project.write("pipelines/g.yml", "source: [")
    for name in "abcde":
        ran(project, name, 30)
    ran(project, "b", 20, warnings=["Rejects: 1 record."])
    ran(project, "c", 20, "failed", "extract")
    open_incident("d")
    ran(project, "e", 40, "failed", "extract")
    ran(project, "f", 61)
    assert states(project) == [
        ("g", "broken"),
        ("c", "failing"),
        ("d", "failing"),
        ("f", "late"),
        ("b", "warning"),
        ("new", "waiting"),
        ("a", "healthy"),
        ("e", "healthy"),
    ]


def test_an_empty_run_keeps_a_table_fresh_and_a_backfill_does_not(project):
    for name in ("polled", "backfilled"):
        declare(project, name, freshness="1h")
        ran(project, name, 90)
    ran(project, "polled", 5, "empty", "extract")
    ran(project, "backfilled", 5, backfill=True)
    assert states(project) == [("backfilled", "late"), ("polled", "healthy")]


def test_the_last_verdict_is_that_of_the_last_batch_that_reached_the_gate(project):
    declare(project, "items")
    project.suite({"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id"}})
    ran(project, "items", 9, warnings=["Volume: few rows."])
    assert overview(project).pipelines[0].gate == Gate("b9", "warned")
    ran(project, "items", 8, "failed", "validate")
    ran(project, "items", 7, "failed", "extract")
    assert overview(project).pipelines[0].gate == Gate("b8", "stopped")

    ran(project, "items", 6, "empty", "extract")
    (recovered,) = overview(project).pipelines
    assert (recovered.state, recovered.gate) == ("healthy", Gate("b9", "warned"))


def test_a_suite_that_breaks_is_seen_at_the_next_read(project):
    declare(project, "items")
    assert states(project) == [("items", "waiting")]
    project.write("dq/items.yml", "expectatons: []")
    assert "dq/items.yml:1" in overview(project).pipelines[0].problem


def test_a_pipeline_that_another_files_claim_holds_off_is_broken(project):
    for name in ("items", "housekeeping", "other"):
        declare(project, name)
    project.write("pipelines/twin.yml", (project.root / "pipelines/items.yml").read_text())

    assert [name for name, state in states(project) if state == "broken"] == ["housekeeping", "items", "twin"]
    assert "Neither runs" in read_detail(project.root, "items").pipeline.problem


def test_the_code_and_details_of_a_failure_and_a_warning_are_shown(project, api):
    project.pipeline({"v": "text"})
    api.serve([{"id": 1}])
    name = "expect_column_values_to_not_be_null"
    project.suite({"type": name, "kwargs": {"column": "v"}, "severity": "warning"})
    project.run()
    assert overview(project).pipelines[0].gate.outcome == "warned"
    project.suite({"type": name, "kwargs": {"column": "v"}})
    project.run(code=65)

    failed, warned = project.tidegate("status", "--json")["pipelines"][0]["runs"]
    assert (failed["error_code"], failed["error_details"]["expectations"]) == ("gate", [f"{name} on v"])
    assert {"code": "expectation", "details": {"expectations": [f"{name} on v"]}} in warned["warning_codes"]


def test_a_warehouse_that_spells_dates_in_its_own_way_is_read(project):
    declare(project, "items", freshness="1h")
    ran(project, "items", 90)
    project.connect_to(
        "warehouse", project.stores["warehouse"] | {"extra": {"options": "-cDateStyle=German"}}
    )
    assert states(project) == [("items", "late")]


def test_a_run_of_files_keeps_the_warnings_that_were_stored_with_no_codes(project):
    ran(project, "reports", 9, batch="run.1", warnings=["Volume: few rows."])
    ran(project, "reports", 8, batch="run.2")
    with history.reading() as session:
        [run] = history.latest_runs(session, ["reports"], 1, by_file={"reports"})["reports"]
    assert (run.warnings, [one.code for one in run.warning_codes]) == (["Volume: few rows."], ["volume"])


def test_reading_an_empty_warehouse_leaves_it_empty(project):
    declare(project, "items")
    assert overview(project).notices == []
    assert project.sql("SELECT to_regnamespace('tidegate')") == [(None,)]


def test_no_table_is_called_healthy_while_the_warehouse_is_down(project):
    declare(project, "items", freshness="1h")
    ran(project, "items", 5)
    open_incident(None)
    take_down(project, "warehouse")
    status = overview(project)
    assert [one.pipeline for one in status.incidents] == [None]
    assert [one.state for one in status.pipelines] == ["unknown"]
    assert "The warehouse at 127.0.0.1" in status.notices[0]


def test_a_lake_that_never_answers_is_not_waited_for(project, monkeypatch):
    declare(project, "items")
    open_incident("items")
    monkeypatch.setattr("tidegate.status.reports.LAKE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        take_down(project, "lake", silent.getsockname()[1])
        status = overview(project)
    assert status.notices == ["The lake did not answer within 0.2 s."]
    assert [one.pipeline for one in status.incidents] == ["items"]


def test_a_long_history_is_read_by_its_index(project):
    migrate()
    project.sql(
        "INSERT INTO tidegate.runs (pipeline, table_name, batch, status, stage, started_at)"
        " SELECT 'p' || mod(n, 20), 'shop.p' || mod(n, 20), n, 'loaded', 'load', now() - n * interval '1 s'"
        " FROM generate_series(1, 100000) n; ANALYZE tidegate.runs"
    )
    names = [f"p{number}" for number in range(20)]
    with history.reading() as session, session.transaction():
        assert len(history.latest_runs(session, names, 30)["p7"]) == 30
        assert len(history.last_gates(session, history.last_successes(session, names))) == 20
        read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'runs'"
        [(rows,)] = session.execute(read)
    assert 600 <= rows < 1_000
