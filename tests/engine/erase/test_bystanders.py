"""An erasure leaves other people's rows, and the runs around it, as they would have been."""

from tests.engine.erase.people import ADA, BOB, COLUMNS, CY, ada, batches
from tests.engine.erase.test_sources import declare, drop
from tests.fake_api import Reply
from tidegate.engine import stages
from tidegate.engine.erase.sweeping import Sweep

REDACTED = {"type": "text", "mask": "redact"}


def test_a_mistyped_key_is_told_of_and_keeps_nobody_out(project, api, erase):
    project.pipeline(COLUMNS)
    api.serve([ada(), BOB, CY, CY | {"id": 10, "email": " Cy@Shop.test"}])
    project.run()

    assert "1 of the 2 keys (in the order given: 2)" in erase("id=7", "id=77", code=65)["error"]
    api.serve([BOB | {"id": 77}])
    project.run()
    assert project.rows() == [7, 8, 9, 10, 77]

    receipt = erase("email=ada@nwe.test", "email=cy@shop.test")
    assert (receipt["keys"], receipt["not_found"], receipt["rows"]) == (2, 1, 1)
    assert "(in the order given: 1)" in receipt["warnings"][0]
    assert "1 rows stay whose 'email' differs only in its case or in spaces" in receipt["warnings"][1]
    assert "erased 0 of 1 key" in project.tidegate("erase", "items", "--key=id=3").stdout


def test_a_mask_is_no_value_and_a_redacted_one_that_has_passed_on_takes_no_row(project, api, stored, erase):
    project.connect_to("mask", {"password": "a key for this test alone"})
    project.pipeline({"email": REDACTED, "name": {"type": "text", "mask": "hash"}})
    for records in ([ada("ada@old.test")], [ada(), ada() | {"id": 8}], [BOB]):
        api.serve(records)
        project.run()

    for key in ("email=***", f"name={project.rows('name')[0]}"):
        assert "Give the plain value" in erase(key, code=78)["error"]
    erase("email=ada@new.test")

    assert (stored(*ADA), project.rows()) == (set(), [8])
    project.tidegate("rebuild", "items")
    assert project.rows() == [8]


def test_a_redacted_column_that_no_key_tells_apart_is_a_mistaken_request(project, erase):
    declare(project, {"type": "files", "pattern": "in/*"}, {"id": "bigint", "email": REDACTED}, mode="append")
    drop(project, "1.csv", b"id,email\n1,ada@new.test")
    project.run()

    refusal = erase("email=ada@new.test", code=78)
    assert (refusal["error_code"], "Erase by another column" in refusal["error"]) == ("request", True)


def test_appended_files_keep_the_rows_that_only_share_a_key(project, stored, erase):
    declare(project, {"type": "files", "pattern": "in/*"}, {"id": "bigint", "email": "text"}, mode="append")
    drop(project, "1.csv", b"id,email\n1,bob@shop.test\n2,cy@shop.test")
    project.run()
    drop(project, "2.csv", b"id,email\n1,ada@new.test\n2,di@shop.test")
    project.run()

    assert "1 keys of the erased rows stay in other files" in erase("email=ada@new.test")["warnings"][0]

    drop(project, "3.csv", b"id,email\n1,eve@shop.test")
    project.run()
    assert (stored(*ADA), project.rows("left(email, 2)")) == (set(), ["bo", "cy", "di", "ev"])


def test_an_unreadable_record_that_spells_the_key_still_keeps_its_own_row(project, stored, erase):
    columns = {"id": "bigint", "amount": "numeric"}
    declare(project, {"type": "files", "pattern": "in/*"}, columns, mode="replace", max_rejected=1)
    drop(project, "1.csv", b"id,amount\n12345,1\n8,2\n9,3")
    project.run()
    erase("id=12345")

    drop(project, "1.csv", b"id,amount\n8x,12345\n9,4")
    assert project.run()["rejected"] == 1
    project.tidegate("sweep", "items")

    assert (stored(",12345", '"12345'), project.rows()) == (set(), [8, 9])
    assert project.sql("SELECT position, record FROM tidegate.rejects") == [(1, "{}")]


def test_runs_go_on_whose_parts_or_verdict_an_erasure_takes_meanwhile(project, api, erase, monkeypatch):
    project.pipeline(COLUMNS)
    api.serve([BOB])
    project.stages("extract transform validate", "b1")
    api.serve([ada(), CY])
    project.stages("extract", "b2")
    transform_parts = stages.transform_parts

    def overtaken(*arguments):
        monkeypatch.setattr(stages, "transform_parts", transform_parts)
        erase("id=7")
        return transform_parts(*arguments)

    monkeypatch.setattr(stages, "transform_parts", overtaken)
    project.stages("transform validate load", "b2")
    project.s3.client().delete_object(Bucket=project.bucket("reports"), Key="items/b1/verdict.json")
    project.stages("load", "b1")

    assert project.rows() == [8, 9]


def test_a_key_stays_out_when_its_column_gets_another_type(project, api, erase):
    table = {"name": "shop.items", "key": ["id"], "columns": {"id": "text"}}
    project.write("pipelines/items.yml", {"source": {"connection": "api", "path": "/items"}, "table": table})
    api.serve([{"id": "007"}, {"id": "008"}])
    project.run()
    erase("id=007")
    project.run()

    project.pipeline()
    project.tidegate("rebuild", "items")

    assert project.rows() == [8]


def test_a_parent_goes_that_only_its_childrens_own_field_names(project, api, stored, erase):
    project.pipeline({"user_id": "bigint"}, {"path": "/users/{id}/posts", "parent": {"path": "/users"}})
    for posts in ([{"id": 1, "user_id": 7}], []):
        answers = {
            "/users": [ada(), BOB],
            "/users/7/posts": posts,
            "/users/8/posts": [{"id": 2, "user_id": 8}],
        }
        api.serve(lambda call, answers=answers: answers[call.path])
        project.run()

    erase("user_id=7")

    project.tidegate("rebuild", "items")
    assert (stored(*ADA), project.rows()) == (set(), [2])


def test_an_extract_that_ends_during_an_erasure_keeps_its_pages(project, api, stored, erase, monkeypatch):
    project.pipeline(COLUMNS)
    api.serve([ada(), BOB])
    project.stages("extract", "b1")
    client, where = project.s3.client(), {"Bucket": project.bucket("raw"), "Key": "items/b1/manifest.json"}
    manifest, clean_raw = client.get_object(**where)["Body"].read(), Sweep.clean_raw
    client.delete_object(**where)
    with monkeypatch.context() as patch:
        patch.setattr(
            Sweep, "clean_raw", lambda work: (client.put_object(**where, Body=manifest), clean_raw(work))
        )
        assert "batch b1 is still being read" in erase("id=7")["warnings"][0]

    project.stages("transform validate load", "b1")
    project.tidegate("sweep", "items")
    project.tidegate("rebuild", "items")
    assert (stored(*ADA), project.rows()) == (set(), [8])


def test_a_failed_extract_loses_its_pages_at_once(project, api, stored, erase):
    project.pipeline(COLUMNS, {"pagination": {"type": "page"}})
    api.serve(lambda call: [ada(), BOB] if call.query.get("page", "1") == "1" else Reply(status=503))
    project.stages("extract", "b1", code=75)
    assert stored(*ADA)

    erase("email=ada@new.test")

    assert stored(*ADA) == set()


def test_undo_and_rebuild_keep_the_key_out_and_the_watermark_where_it_was(project, api, stored, erase):
    source = {"incremental": {"column": "seq", "since_param": "since"}}
    project.pipeline(COLUMNS | {"seq": "bigint"}, source, mode="append")
    for records in (
        [BOB | {"seq": 1}, ada() | {"seq": 2}],
        [CY | {"seq": 3}],
        [CY | {"seq": 4}, ada() | {"seq": 5}],
    ):
        api.serve(records)
        project.run()
    erase("id=7")

    project.tidegate("rebuild", "items")
    assert (project.rows("seq"), project.watermark()) == ([1, 3, 4], "5")
    project.tidegate("undo", "items", "--batch", last := batches(project)[2])
    assert (project.rows("seq"), project.watermark()) == ([1, 3], "3")
    project.replay(last)
    assert (project.rows("seq"), stored(*ADA)) == ([1, 3, 4], set())
