import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.fake_api import Reply, numbered, page_of
from tidegate.engine import head_start
from tidegate.engine.extract import extract
from tidegate.sources.http import landing
from tidegate.stores.manifests import Raw
from tidegate.transform import typist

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
    assert not multiprocessing.active_children()


def test_partitions_are_typed_in_their_own_order_whichever_ends_first(project, api):
    last_was_read = threading.Event()

    def answer(call):
        shop = call.path.rpartition("/")[2]
        if shop == "a":
            last_was_read.wait(30)
        if shop == "d":
            last_was_read.set()
        records = {"a": [{"id": "x"}, *numbered(4)], "c": [*numbered(3, start=5), {"id": "y"}], "d": []}
        return page_of(records[shop], call, 2) if shop in records else Reply(status=400)

    api.serve(answer)
    source = PAGED | {"path": "/{shop}", "for_each": {"shop": list("abcd")}}
    project.pipeline(source=source, max_rejected=2)
    overlapped = project.run()
    assert overlapped.counts() == (9, 7, 2, 0)
    assert project.rows() == list(range(1, 8))
    assert project.stages("extract transform", "b1")["warnings"] == overlapped["warnings"]


def test_a_second_process_that_lags_does_not_keep_a_parked_run_asking(project, api, monkeypatch):
    refused = []

    def answer(call):
        if (shop := int(call.path.rpartition("/")[2])) < 350:
            return [{"id": shop}]
        refused.append(shop)
        return Reply(status=429, headers={"Retry-After": "1800"})

    monkeypatch.setattr(typist, "type_piece", lambda *_: time.sleep(60))
    api.serve(answer)
    project.pipeline(source={"path": "/{shop}", "for_each": {"shop": list(map(str, range(450)))}})
    assert "rate limit is used up" in project.run(code=75)["error"]
    assert len(refused) < 50


def test_parts_that_another_try_has_replaced_are_not_loaded(project, api, monkeypatch):
    def extract_twice(batch, definition, options, listener):
        extract(batch, definition, options, listener)
        batch.delete(Raw)
        api.serve(lambda call: page_of(numbered(9, start=101), call, 3))
        return extract(batch, definition, options)

    monkeypatch.setattr(head_start, "extract", extract_twice)
    api.serve(lambda call: page_of(numbered(9), call, 3))
    project.pipeline(source=PAGED)
    assert project.run().counts() == (9, 9, 0, 0)
    assert project.rows() == list(range(101, 110))
    assert not multiprocessing.active_children()


def test_an_extract_that_fails_midway_leaves_no_process_waiting_for_parts(project, api):
    api.serve(lambda call: Reply(status=400) if call.query["page"] == "5" else page_of(numbered(30), call, 3))
    project.pipeline(source=PAGED)
    project.run(code=78)
    assert not multiprocessing.active_children()
    assert not project.objects("staged")


def test_a_run_whose_second_process_is_killed_fails_and_its_batch_goes_on_later(project, api):
    def answer(call):
        for child in multiprocessing.active_children() if call.query["page"] == "5" else ():
            os.kill(child.pid, signal.SIGKILL)
        return page_of(numbered(30), call, 3)

    api.serve(answer)
    project.pipeline(source=PAGED)
    failed = project.run(code=75)
    assert failed["error"] == (
        "A process that types the records ended with code -9."
        " It may have run out of memory. If it happens again, give the task more."
    )
    assert not project.has_table()
    assert project.stages("transform validate load", failed["batch"]).counts() == (30, 30, 0, 0)


def test_a_run_that_is_killed_takes_its_second_process_with_it(project, api):
    asked, killed = threading.Event(), threading.Event()
    api.serve(lambda call: asked.set() or (killed.wait(30) and []))
    project.pipeline()
    with subprocess.Popen([sys.executable, "-m", "tidegate.cli", "run", "items"]) as run:
        assert asked.wait(60)
        children = psutil.Process(run.pid).children()
        run.kill()
    killed.set()
    assert children
    deadline = time.monotonic() + 30
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
