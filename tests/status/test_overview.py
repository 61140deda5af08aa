import socket

from tests.status.history import migrate, open_incident, promise, ran, take_down
from tidegate.alerts.freshness import last_successes
from tidegate.status import audit, patience
from tidegate.status.model import Gate
from tidegate.status.overview import read_overview


def overview(project):
    return read_overview(project.root)


def states(project):
    return [(one.name, one.state) for one in overview(project).pipelines]


def test_the_worst_comes_first(project):
    for name in "abcdef":
        promise(project, name, freshness="1h")
    promise(project, "new")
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
        promise(project, name, freshness="1h")
        ran(project, name, 90)
    ran(project, "polled", 5, "empty", "extract")
    ran(project, "backfilled", 5, backfill=True)
    assert states(project) == [("backfilled", "late"), ("polled", "healthy")]


def test_the_last_verdict_is_that_of_the_last_batch_that_reached_the_gate(project):
    promise(project, "items")
    project.suite({"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id"}})
    ran(project, "items", 9, warnings=["Volume: few rows."])
    assert overview(project).pipelines[0].gate == Gate("b9", "warned")
    ran(project, "items", 8, "failed", "validate")
    ran(project, "items", 7, "empty", "extract")
    assert overview(project).pipelines[0].gate == Gate("b8", "stopped")


def test_a_suite_that_breaks_is_seen_at_the_next_read(project):
    promise(project, "items")
    assert states(project) == [("items", "waiting")]
    project.write("dq/items.yml", "expectatons: []")
    assert "dq/items.yml:1" in overview(project).pipelines[0].problem


def test_reading_an_empty_warehouse_leaves_it_empty(project):
    promise(project, "items")
    assert overview(project).notices == []
    assert project.sql("SELECT to_regnamespace('tidegate')") == [(None,)]


def test_no_table_is_called_healthy_while_the_warehouse_is_down(project):
    promise(project, "items", freshness="1h")
    ran(project, "items", 5)
    open_incident(None)
    take_down(project, "warehouse")
    status = overview(project)
    assert [one.pipeline for one in status.incidents] == [None]
    assert [one.state for one in status.pipelines] == ["unknown"]
    assert "The warehouse at 127.0.0.1" in status.notices[0]


def test_a_lake_that_never_answers_is_not_waited_for(project, monkeypatch):
    promise(project, "items")
    open_incident("items")
    monkeypatch.setattr(patience, "LAKE_SECONDS", 0.2)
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
    with audit.reading() as session, session.transaction():
        assert len(audit.latest_runs(session, names, 30)["p7"]) == 30
        assert len(audit.last_gates(session, names)) == len(last_successes(session, names)) == 20
        read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'runs'"
        [(rows,)] = session.execute(read)
    assert 600 <= rows < 1_000
