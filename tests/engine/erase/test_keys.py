"""Which rows a key names, and the keys that are refused."""

import pytest

from tests.engine.erase.people import ADA, ADDRESSES, BOB, COLUMNS, ada
from tidegate.ops.sandbox.postgres import connect
from tidegate.stores.locks import try_lock


def test_several_keys_of_several_columns_go_and_their_neighbours_stay(project, api, erase):
    project.pipeline({"account": "text", "n": "numeric"}, key=["account", "id"])
    api.serve(
        [{"account": account, "id": number, "n": "1.50"} for account in ("eu", "u=s") for number in (1, 2, 3)]
    )
    project.run()

    assert erase("account=eu", "id=1", "id=02")["keys"] == 2
    assert erase("id=3", "account=u=s")["rows"] == 1
    project.run()
    assert project.rows("account, id", "1, 2") == [("eu", 3), ("u=s", 1), ("u=s", 2)]
    again = erase("id=3", "account=us")
    assert [one["code"] for one in again["warning_codes"]] == ["no_such_key"]
    assert erase("n=1.5")["rows"] == 3


def test_a_row_that_has_passed_to_somebody_else_stays_and_a_new_one_of_the_person_is_kept_out(
    project, api, stored, erase
):
    project.pipeline({"email": "text"})
    for records in ({1: "ada@new.test", 2: "ada@new.test"}, {2: "bob@shop.test"}):
        api.serve([{"id": number, "email": email} for number, email in records.items()])
        project.run()

    erase("email=ada@new.test")
    assert stored(*ADA) == set()
    project.pipeline({"mail": {"type": "text", "from": "email"}}, name="items")
    api.serve([{"id": 1, "email": "ada@old.test"}, {"id": 3, "email": "ada@new.test"}])
    project.run()
    assert project.rows() == [2]


@pytest.mark.parametrize(
    ("mask", "key"), [("hash", ["email"]), ("hash", ["id"]), ("redact", ["id"])], ids=str
)
def test_a_masked_column_is_erased_by_its_plain_value(project, api, stored, erase, mask, key):
    project.connect_to("mask", {"password": "a key for this test alone"})
    project.pipeline(COLUMNS | {"email": {"type": "text", "mask": mask}}, key=key, children=ADDRESSES)
    api.serve([ada(), BOB])
    project.run()

    erase("email=ada@new.test")

    assert stored(*ADA) == set()
    project.run()
    assert project.rows() == [8]
    if key == ["email"]:
        project.connect_to("mask", {"password": "another"})
        assert "another mask or key" in erase("email=bob@shop.test", code=78)["error"]
    else:
        project.monkeypatch.delenv("AIRFLOW_CONN_MASK")
        assert erase("id=8")["rows"] == 2


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        (["emial=ada@new.test"], "no column 'emial'. Did you mean 'email'?"),
        (["ada@new.test"], "as in id=7"),
        (["id=ada@new.test"], "A value for 'id', which is bigint, is not a number."),
        (["email="], "no value for 'email'"),
        (["id=7", "email=ada@new.test"], "Erase by one column at a time."),
        ([], "each as COLUMN=VALUE"),
        (["id=7"], "Another erasure, undo or rebuild of this pipeline is at work."),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(project, api, erase, keys, advice):
    project.pipeline(COLUMNS)
    api.serve([ada()])
    project.run()
    before = project.objects("raw"), project.sql("TABLE tidegate.runs"), project.rows()

    with connect(project.stores["warehouse"]) as other:
        if is_second := "Another" in advice:
            assert try_lock(other, "rebuild items")
        refusal = erase(*keys, code=75 if is_second else 78)

    assert advice in refusal["error"]
    assert "ada@" not in refusal.stdout + refusal.log
    assert (project.objects("raw"), project.sql("TABLE tidegate.runs"), project.rows()) == before
