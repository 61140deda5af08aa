import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fake_api import SECRET, Reply, numbered, page_of
from tidegate.sources.http import landing
from tidegate.stores import pages
from tidegate.transform import typist, workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forks")

PAGED = {"pagination": {"type": "page", "recheck": False}}
cores = workers.cores


@pytest.fixture(autouse=True)
def a_part_for_each_page_and_three_workers(monkeypatch):
    monkeypatch.setattr(landing, "PART_BYTES", 1)
    monkeypatch.setattr(typist, "MANY_VALUES", 0)
    monkeypatch.setattr(typist, "LOT_BYTES", 1)
    monkeypatch.setattr(workers, "cores", lambda: 3)


def staged_by_one_process(project, monkeypatch, batch):
    for key in project.objects("staged"):
        project.s3.client().delete_object(Bucket=project.bucket("staged"), Key=key)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "cores", lambda: 1)
        project.stages("transform", batch)
    return staged(project)


def staged(project):
    objects, found = project.objects("staged"), {}
    for key in (key for key in objects if key.endswith("manifest.json")):
        manifest, folder = json.loads(objects[key]), key.removesuffix("manifest.json")
        rows = pq.read_table(pa.BufferReader(objects[folder + manifest.pop("rows_file")]))
        found[key] = manifest, rows.to_pylist()  # which names the rejects by their digest
    return found


def note_who_types(monkeypatch, folder):
    lots = typist.Typist._lots
    monkeypatch.setattr(
        typist.Typist, "_lots", lambda *job: (folder / f"{os.getpid()}.pid").touch() or lots(*job)
    )


def test_workers_stage_what_one_process_does(project, api, monkeypatch, tmp_path):
    records = [
        {"id": n % 17 if n % 7 else "x", "at": n, "lines": {"data": [{"n": n}] * (n % 3)}}
        | ({"rare": 1} if n % 9 == 0 else {"lines": None} if n % 10 == 0 else {})
        for n in range(1, 24)
    ]
    api.serve(lambda call: page_of(records, call, 3))
    children = [{"name": "shop.lines", "from": "lines.data", "columns": {"n": "bigint"}}]
    source = PAGED | {"incremental": {"column": "at"}}
    project.pipeline({"at": "bigint"}, source, max_rejected=3, children=children)
    note_who_types(monkeypatch, tmp_path)
    outcome = project.stages("extract transform", "b1")
    assert (outcome["rejected"], outcome["duplicates"]) == (3, 5)
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert not multiprocessing.active_children()
    assert staged(project) == staged_by_one_process(project, monkeypatch, "b1")

    project.stages("validate load", "b1")
    rows = project.rows("id, at")
    project.tidegate("rebuild", "items")
    assert len(list(tmp_path.glob("*.pid"))) == 6
    assert project.rows("id, at") == rows


def test_workers_keep_to_partitions_masks_secrets_and_erased_keys(project, api, monkeypatch):
    def answer(call):
        if call.path.endswith("/shops"):
            return [{"id": 1, "rate": 1.5}, {"id": 2, "rate": 2.5}]
        first = 100 * int(call.path[-1]) + 1000 * call.path.startswith("/us")
        records = [{"id": first + n, "at": first + n, "mail": f"{first + n}@a.test"} for n in range(5)]
        return page_of([*records, {"id": SECRET, SECRET: 1}], call, 2)

    api.serve(answer)
    project.connect_to("mask", {"conn_type": "generic", "password": "a long key for the hashes"})
    source = {
        "path": "/{region}/shops/{id}",
        "parent": {"path": "/{region}/shops"},
        "for_each": {"region": ["eu", "us"]},
        "incremental": {"column": "at"},
        "auth": {"type": "bearer"},
    }
    columns = {
        "at": "bigint",
        "mail": {"type": "text", "mask": "hash"},
        "rate": {"type": "numeric", "parent": True},
    }
    project.pipeline(columns, PAGED | source, max_rejected=4)
    project.stages("extract transform validate load", "b1")
    project.tidegate("erase", "items", "--key=id=102")
    for key in project.objects("staged"):
        project.s3.client().delete_object(Bucket=project.bucket("staged"), Key=key)
    assert project.stages("extract transform", "b2").counts()[::2] == (23, 4)
    assert not re.search(rb"s3cr3t|@a\.test", b"".join(project.objects("staged").values()))
    assert staged(project) == staged_by_one_process(project, monkeypatch, "b2")


def test_a_run_gives_parts_to_workers_while_it_reads(project, api, monkeypatch, tmp_path):
    records = [{"id": n % 17 if n % 7 else "x"} | ({"rare": 1} if n % 9 == 0 else {}) for n in range(1, 24)]

    def answer(call):
        deadline = time.monotonic() + 30
        while call.query["page"] == "8" and len(list(tmp_path.glob("*.pid"))) < 3:
            if time.monotonic() > deadline:
                return Reply(status=400)
            time.sleep(0.01)
        return page_of(records, call, 3)

    api.serve(answer)
    project.pipeline(source=PAGED, max_rejected=3)
    note_who_types(monkeypatch, tmp_path)
    outcome = project.run()
    assert outcome.counts() == (23, 15, 3, 5)
    assert staged(project) == staged_by_one_process(project, monkeypatch, outcome["batch"])


@pytest.mark.parametrize("as_pods", [False, True], ids=["run", "pods"])
def test_workers_keep_the_latest_of_a_row_in_several_slices(project, api, monkeypatch, tmp_path, as_pods):
    ids = [1, 2, "x", 3, 1, 4, 2]  # a day each, so that 1 and 2 change in later slices
    held = [{"id": id_, "at": f"2026-01-0{n}T12:00:00+00:00", "n": n} for n, id_ in enumerate(ids, 1)]

    def answer(call):
        asked = [one for one in held if call.query["since"] <= one["at"] < call.query["until"]]
        return page_of(asked, call, 1)

    api.serve(answer)
    bounds = {"column": "at", "since_param": "since", "until_param": "until", "start": "2026-01-01"}
    source = PAGED | {"incremental": bounds | {"slices": {"width": "2d"}}}
    project.pipeline({"at": "timestamptz", "n": "bigint"}, source, max_rejected=1)
    window = ("--since", "2026-01-01", "--until", "2026-01-09")
    note_who_types(monkeypatch, tmp_path)
    if as_pods:
        for number in (2, 0):
            project.stages("extract", "b1", *window, "--slice", number)
    outcome = project.stages("extract transform validate load", "b1") if as_pods else project.run(*window)
    assert outcome.counts() == (7, 4, 1, 2)
    assert project.rows("id, n") == [(1, 5), (2, 7), (3, 4), (4, 6)]
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert staged(project) == staged_by_one_process(project, monkeypatch, outcome["batch"])


@pytest.mark.parametrize(
    ("shop", "item"),
    [({}, {SECRET: 1}), ({}, {"lines": [{"n": SECRET}]}), ({"rate": SECRET}, {})],
    ids=["name of a field", "child", "parent"],
)
def test_a_run_masks_a_secret_that_only_one_worker_has_met(project, api, monkeypatch, shop, item):
    def answer(call):
        if call.path == "/shops":
            return [{"id": n} | shop for n in range(4)]
        return [{"id": int(call.path[-1])} | item]

    api.serve(answer)
    source = {"path": "/shops/{id}", "parent": {"path": "/shops"}, "auth": {"type": "bearer"}}
    children = [{"name": "shop.lines", "from": "lines", "columns": {"n": "bigint"}, "max_rejected": 4}]
    project.pipeline({"rate": {"type": "numeric", "parent": True}}, source, max_rejected=4, children=children)
    outcome = project.run()
    stored = [one for key, one in project.objects("staged").items() if not key.endswith(".parquet")]
    told = repr([outcome, stored, project.sql("SELECT * FROM tidegate.fields")])
    assert ("***" in told, "s3cr3t" in told) == (True, False)
    assert staged(project) == staged_by_one_process(project, monkeypatch, outcome["batch"])


@pytest.mark.parametrize("files", ["a", "b", "d", "ce"])
def test_answers_that_are_files_keep_their_place_among_pages(project, api, monkeypatch, files):
    def answer(call):
        first = 10 * "abcde".index(shop := call.path[-1])
        if shop in files:
            return Reply(f"id\n{first}\nx\n", headers={"Content-Type": "text/csv"})
        return [{"id": first}, {"id": "x"}]

    api.serve(answer)
    project.pipeline(source={"path": "/{shop}", "for_each": {"shop": list("abcde")}}, max_rejected=5)
    outcome = project.run()
    assert project.rows() == [0, 10, 20, 30, 40]
    assert project.sql("SELECT position FROM tidegate.rejects ORDER BY 1") == [(2,), (4,), (6,), (8,), (10,)]
    assert staged(project) == staged_by_one_process(project, monkeypatch, outcome["batch"])


def test_a_fault_in_a_worker_is_told_in_a_line_and_keeps_its_traceback_for_the_log():
    with pytest.raises(RuntimeError) as raised, workers.in_turn(lambda job: [1 / job], [0], 1) as results:
        next(results)
    assert str(raised.value) == "ZeroDivisionError: division by zero"
    assert "1 / job" in raised.value.__notes__[0]


def test_what_ends_a_worker_fails_the_stage_and_stages_nothing(project, api, monkeypatch):
    api.serve(lambda call: page_of(numbered(15), call, 3))
    project.pipeline(source=PAGED)
    project.stages("extract", "b1")
    with monkeypatch.context() as patch:
        patch.setattr(typist.Typist, "_lots", lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
        assert "ended with code -9" in project.stages("transform", "b1", code=75)["error"]
    [part] = [key for key in project.objects("raw") if "pages-00003" in key]
    project.s3.client().delete_object(Bucket=project.bucket("raw"), Key=part)
    assert f"{part} is gone" in project.stages("transform", "b1", code=65)["error"]
    assert not project.objects("staged")
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(number):
    program = """
import itertools, signal, time
from tidegate.transform.workers import in_turn
signal.signal(signal.SIGINT, signal.default_int_handler)
with in_turn(itertools.count, [0, 0], 2) as results:
    print(next(results), flush=True)
    time.sleep(300)
"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"0\n"
        children = psutil.Process(parent.pid).children()
        parent.send_signal(number)
        assert len(children) == 2
        assert parent.communicate(timeout=60)[0] == b""  # the workers hold this pipe too


def test_a_run_that_fails_leaves_no_worker_waiting_for_the_lake(project, api, monkeypatch, tmp_path):
    def answer(call):
        if int(call.query["page"]) > 3 and any(tmp_path.glob("*.pid")):
            return Reply(status=400)
        return numbered(1, int(call.query["page"]))

    api.serve(answer)
    project.pipeline(source=PAGED)
    monkeypatch.setattr(pages, "_fetch", lambda *_: time.sleep(30))
    note_who_types(monkeypatch, tmp_path)
    held, holding = multiprocessing.Pipe()  # as every process of a run holds its output
    with held:
        with holding:
            project.run(code=78)
        assert held.poll(10)


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({}, 4),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 4),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "250000 100000", "memory.max": 2**31}, 3),
        ({"cpu.max": "max 100000", "memory.max": 2**30}, 2),
        ({"memory.max": 2**28}, 1),
        ({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 4),
        ({"memory/memory.limit_in_bytes": 2**29}, 1),
    ],
)
def test_a_pods_limits_count_on_a_node_with_many_cores(monkeypatch, tmp_path, limits, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(workers, "CGROUP", tmp_path)
    for name, limit in limits.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert cores() == count
