import json
import multiprocessing
import os
import signal
import subprocess
import sys

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fake_api import numbered, page_of
from tidegate.sources.http import landing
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


def staged(project):
    objects, found = project.objects("staged"), {}
    for key in (key for key in objects if key.endswith("manifest.json")):
        manifest, folder = json.loads(objects[key]), key.removesuffix("manifest.json")
        rows = pq.read_table(pa.BufferReader(objects[folder + manifest.pop("rows_file")]))
        found[key] = manifest, rows.to_pylist()  # which names the rejects by their digest
    return found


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
    lots = typist.Typist._lots
    monkeypatch.setattr(
        typist.Typist,
        "_lots",
        lambda *task, **how: (tmp_path / f"{os.getpid()}.pid").touch() or lots(*task, **how),
    )
    outcome = project.stages("extract transform", "b1")
    assert (outcome["rejected"], outcome["duplicates"]) == (3, 5)
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert not multiprocessing.active_children()
    shared = staged(project)
    for key in shared:
        project.s3.client().delete_object(Bucket=project.bucket("staged"), Key=key)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "cores", lambda: 1)
        project.stages("transform", "b1")
    assert staged(project) == shared

    project.stages("validate load", "b1")
    rows = project.rows("id, at")
    project.tidegate("rebuild", "items")
    assert len(list(tmp_path.glob("*.pid"))) == 6
    assert project.rows("id, at") == rows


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
with in_turn([itertools.count] * 2, 2) as results:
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


@pytest.mark.parametrize(("limit", "count"), [("50000 100000", 1), ("250000 100000", 3), ("max 100000", 4)])
def test_a_pods_cpu_limit_counts(monkeypatch, tmp_path, limit, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(workers, "CPU_LIMIT", tmp_path / "cpu.max")
    assert cores() == 4
    workers.CPU_LIMIT.write_text(f"{limit}\n")
    assert cores() == count
