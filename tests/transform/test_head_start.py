import threading

import pytest

from tests.fake_api import Reply, numbered, page_of
from tidegate.extract import landing

PAGED = {"pagination": {"type": "page"}}


@pytest.fixture(autouse=True)
def a_part_for_each_page(monkeypatch):
    monkeypatch.setattr(landing, "PART_BYTES", 1)


def test_a_run_of_many_parts_gives_what_the_stages_give_one_by_one(project, api):
    records = [*numbered(20), {"id": "x"}, *numbered(9, start=18)]
    api.serve(lambda call: page_of(records, call, 3))
    project.pipeline(source=PAGED, max_rejected=1)
    overlapped = project.run()
    assert overlapped.counts() == (30, 26, 1, 3)
    assert project.rows() == list(range(1, 27))
    assert project.stages("extract transform", "b1")["warnings"] == overlapped["warnings"]


def test_an_extract_that_fails_midway_leaves_no_thread_waiting_for_parts(project, api):
    api.serve(lambda call: Reply(status=400) if call.query["page"] == "5" else page_of(numbered(30), call, 3))
    project.pipeline(source=PAGED)
    before = set(threading.enumerate())
    project.run(code=78)
    for thread in set(threading.enumerate()) - before:
        thread.join(0 if thread.daemon else 10)
        assert thread.daemon or not thread.is_alive()
    assert not project.objects("staged")
