"""An erasure beside work that goes on: new pages, batches between their stages, and kills."""

import multiprocessing
import subprocess
import sys

import pytest

from tests.crashing import running_forker
from tests.engine.erase.people import ADA, ADDRESSES, BOB, COLUMNS, CY, ada, person
from tests.fake_api import page_of
from tidegate.sources.http import landing
from tidegate.transform import chunks, typist


def test_a_key_that_the_source_goes_on_sending_is_only_in_new_raw_pages_until_the_sweep(
    project, api, stored, erase
):
    project.pipeline(COLUMNS, children=ADDRESSES)
    api.serve([ada(), BOB])
    project.run()
    erase("id=7")

    api.serve([BOB, ada(age="Lovelace"), CY])
    assert project.run().counts() == (4, 4, 0, 0)
    project.stages("extract", "waiting")
    assert {place.split("/")[0] for place in stored(*ADA)} == {"raw"}

    assert project.tidegate("sweep", "items", "--json")["records"] == 1
    assert {place.split("/")[2] for place in stored(*ADA)} == {"waiting"}
    project.stages("transform validate load", "waiting")
    assert project.tidegate("sweep", "items", "--json")["records"] == 1
    assert (stored(*ADA), project.rows()) == (set(), [8, 9])


@pytest.mark.parametrize("done", ["extract", "extract transform", "extract transform validate"])
def test_a_batch_that_was_under_way_goes_on_without_the_key(project, api, stored, erase, done):
    project.pipeline(COLUMNS)
    api.serve([ada(), BOB])
    project.stages(done, "b1")

    erase("id=7")

    for stage in ("transform", "validate", "load")[done.count(" ") :]:
        project.stages(stage, "b1")
    assert (stored(*ADA), project.rows()) == (set(), [8])


@pytest.mark.parametrize("max_rejected", [0, 1])
def test_a_run_that_has_typed_a_key_while_it_reads_on_stores_nothing_of_it_after_its_erasure(
    project, api, stored, monkeypatch, max_rejected
):
    has_typed, type_piece, erasures = multiprocessing.Event(), typist.type_piece, []
    monkeypatch.setattr(landing, "PART_BYTES", 1)
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 1)
    monkeypatch.setattr(typist, "type_piece", lambda *given: has_typed.set() or type_piece(*given))
    records = [ada(age="Lovelace"), *(person(number, "Di", "di@shop.test") for number in range(10, 16))]

    def answer(call):
        if call.query["page"] == "7" and not erasures and has_typed.wait(30):
            command = [sys.executable, "-m", "tidegate.cli", "erase", "items", "--key", "id=7"]
            erasures.append(subprocess.run(command, capture_output=True, check=False).returncode)
        return page_of(records, call, 1)

    project.pipeline(COLUMNS, {"pagination": {"type": "page"}}, max_rejected=max_rejected)
    api.serve(lambda call: page_of([ada()], call, 1))
    project.run()
    has_typed.clear()
    api.serve(answer)
    project.run()

    assert (erasures, project.rows()) == ([0], list(range(10, 16)))
    assert {place.split("/")[0] for place in stored(*ADA)} == {"raw"}


def test_a_transform_that_began_before_an_erasure_and_ended_after_it_publishes_nothing_of_the_key(
    project, api, stored, erase
):
    project.pipeline(COLUMNS)
    api.serve([ada(), BOB])
    project.stages("extract transform validate", "b1")
    client = project.s3.client()
    late = {bucket: project.objects(bucket) for bucket in ("staged", "reports")}
    erase("id=7")
    for bucket, objects in late.items():
        for key, content in objects.items():
            client.put_object(Bucket=project.bucket(bucket), Key=key, Body=content)

    project.stages("load", "b1")
    project.tidegate("sweep", "items")

    assert (stored(*ADA), project.rows()) == (set(), [8])


def test_it_can_be_run_again_after_a_kill_at_any_point(project, api, stored, erase):
    project.pipeline(COLUMNS, max_rejected=1)
    with running_forker() as forker:
        lines = 0
        for part in range(5):
            email = f"ada{part}@shop.test"
            for age in (30, email):
                api.serve([person(100 + part, "Ada", email, age), BOB])
                project.run()
            words = ["erase", "items", f"--key=id={100 + part}"]
            if not part:
                lines = forker.start(words)["lines"]
            elif "frozen" in (frozen := forker.start(words, lines * (part + 1) // 6)):
                forker.kill(frozen)
            while (outcome := erase(f"id={100 + part}", code=None)).code:
                assert outcome["error_code"] == "blocked"  # until Postgres has noticed the kill
            assert stored(email) == set()
    project.tidegate("rebuild", "items")
    assert project.rows() == [8]
