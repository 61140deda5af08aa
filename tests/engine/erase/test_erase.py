"""The places that an erasure cleans, for an API. test_sources.py has the other kinds of source."""

import json
from datetime import UTC, datetime

import pytest

from tests.engine.erase.people import ADA, ADDRESSES, BOB, COLUMNS, CY, ada, batches, person
from tests.fake_api import Reply
from tidegate.alerts import runs
from tidegate.alerts.ledger import Subject, open_ledger
from tidegate.alerts.routing import Routing
from tidegate.alerts.tracker import track


def tell_of(project, api, failure):
    """As Airflow's callback does. The channel is down, so the notification waits."""
    project.write("tidegate.yml", {"alerts": {"slack": "slack"}})
    project.connect_to("slack", {"conn_type": "slackwebhook", "password": f"{api.url}/hook"})
    api.serve(Reply(status=503))
    now, subject = datetime.now(UTC), Subject(name="items", table="shop.items")
    run = runs.Run(
        subject=subject, id="run", started_at=now, ended_at=now, summary=json.loads(failure.stdout)
    )
    with open_ledger() as store:
        track(Routing(project.root), store, lambda tracker: runs.failed(run, tracker))


@pytest.mark.parametrize("key", ["id=7", "email=ada@new.test"])
def test_a_person_leaves_every_table_and_every_version_of_every_object(project, api, stored, erase, key):
    project.pipeline(COLUMNS, mode="history", max_rejected=1, children=ADDRESSES)
    project.write("dags/names.sql", "/* inputs: shop.items */ SELECT name FROM shop.items")
    project.write("dags/shouts.sql", "/* inputs: marts.names */ SELECT name || '!' AS shout FROM marts.names")
    project.suite(
        {
            "type": "expect_column_values_to_not_match_regex",
            "kwargs": {"column": "email", "regex": "old"},
            "severity": "warning",
        }
    )
    for records in (
        [ada("ada@old.test"), BOB],
        [ada(age="Lovelace"), person(9, "Cy", "cy@shop.test"), BOB],
        [BOB, ada(), CY],
    ):
        api.serve(records)
        project.run()
    project.replay(batches(project)[0])
    for mart in ("names", "shouts"):
        project.run(name=mart)
    api.serve([ada(age="Lovelace"), person(10, "Di", "di@shop.test", age="old")])
    tell_of(project, api, project.run(code=65))
    before = stored(*ADA)
    tables = {
        "shop.items",
        "shop.addresses",
        "marts.shouts",
        "tidegate.rejects",
        "tidegate.runs",
        "tidegate.alerts",
    }
    assert tables | {"reports/_alerts/ledger.json"} <= before
    assert {place.partition("/")[0] for place in before if "/items/" in place} == {"raw", "staged", "reports"}
    others = project.sql("SELECT * FROM shop.items WHERE id <> 7 ORDER BY id, valid_from")

    planned = erase(key, options=["--dry-run"])
    assert stored(*ADA) == before
    receipt = erase(key, options=["--by=dpo"])

    assert stored(*ADA) == set()
    counts = [[one[what] for what in ("rows", "rejects", "records", "batches")] for one in (planned, receipt)]
    assert counts == [[3, 2, 4, 4]] * 2
    assert (receipt["by"], receipt["marts"], receipt["warnings"]) == (
        "dpo",
        ["marts.names", "marts.shouts"],
        [],
    )
    assert any("backups" in place for place in receipt["unreached"])
    assert not any(value in receipt.stdout + receipt.log for value in ADA)
    assert project.sql("SELECT key, position FROM tidegate.rejects") == [({"id": "10"}, 2)]
    assert project.sql("SELECT shout FROM marts.shouts ORDER BY 1") == [("Bob!",), ("Cy!",)]
    assert json.loads(project.objects("raw")[f"items/{batches(project)[0]}/manifest.json"])["erased"] == 1

    project.replay(batches(project)[2])
    project.tidegate("rebuild", "items")
    assert project.sql("SELECT * FROM shop.items ORDER BY id, valid_from") == others
    assert project.sql("SELECT id FROM shop.addresses ORDER BY 1") == [(8,), (9,)]
    assert stored(*ADA) == set()


def test_a_parents_record_goes_also_where_it_has_no_children(project, api, stored, erase):
    source = {"path": "/users/{id}/posts", "parent": {"path": "/users"}}
    project.pipeline({"user": {"type": "bigint", "from": "id", "parent": True}}, source)
    for posts in ({7: [1], 8: [2]}, {7: [], 8: [3]}):
        api.serve(
            lambda call, posts=posts: (
                [ada(), BOB]
                if call.path == "/users"
                else [{"id": one} for one in posts[int(call.path.split("/")[2])]]
            )
        )
        project.run()

    erase("user=7")

    assert stored(*ADA) == set()
    project.tidegate("rebuild", "items")
    assert project.rows('id, "user"') == [(2, 8), (3, 8)]


def test_rows_that_the_gate_set_aside_or_found_in_the_table_leave_the_reports_of_other_batches(
    project, api, stored, erase
):
    project.pipeline(COLUMNS, max_rejected=1)
    young = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "age", "max_value": 99}}
    old = young | {"kwargs": {"column": "age", "max_value": 80}, "scope": "table", "severity": "warning"}
    project.suite(young | {"on_failure": "reject"}, old)
    for records in ([ada(age=90), BOB], [ada(age=136), BOB], [CY]):
        api.serve(records)
        project.run()
    assert f"reports/items/{batches(project)[2]}/failing-rows.jsonl" in stored('"id":"7"')

    receipt = project.tidegate("erase", "items", "--key", "id=7").stdout

    assert stored('"id":"7"', "id=7", *ADA) == set()
    assert receipt.splitlines()[1:4] == [
        "  rows in its tables: 1",
        "  rejects: 1",
        "  records in raw pages: 2",
    ]
    assert "It cannot reach:\n  backups" in receipt


def test_the_windows_of_many_parents_go_on_after_one_is_erased(project, api, stored, erase):
    def answer(call):
        if call.path == "/users":
            return [ada(), BOB]
        return [
            {"id": int(call.path.split("/")[2]) * 100 + len(batches(project)), "at": "2026-01-05T00:00:00Z"}
        ]

    incremental = {"column": "at", "since_param": "since"}
    source = {"path": "/users/{id}/posts", "parent": {"path": "/users"}, "incremental": incremental}
    project.pipeline({"email": {"type": "text", "parent": True}, "at": "timestamptz"}, source)
    project.tidegate("status")
    api.serve(answer)
    project.run()

    erase("email=ada@new.test")
    assert stored(*ADA) == set()
    project.run()
    project.tidegate("sweep", "items")
    project.run()
    assert project.rows() == [800, 801, 802]


def test_a_mart_that_cannot_be_built_fails_the_erasure_once_all_else_is_done(project, api, stored, erase):
    project.pipeline(COLUMNS)
    api.serve([ada(), BOB])
    project.run()
    project.write(
        "dags/names.sql",
        "/* inputs: shop.items */ SELECT name, 1 / (count(*) OVER () - 1) AS n FROM shop.items",
    )
    project.run(name="names")

    assert "marts.names: dags/names.sql: division by zero" in erase("id=7", code=65)["error"]
    assert stored(*ADA) == {"marts.names"}
    project.write("dags/names.sql", "/* inputs: shop.items */ SELECT name FROM shop.items")
    erase("id=7")
    assert stored(*ADA) == set()
