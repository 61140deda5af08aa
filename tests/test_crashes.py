"""Whatever strikes a batch, after a retry the warehouse holds what an undisturbed run leaves."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.crashing import running_forker
from tests.fake_api import page_of
from tests.load.source import day

STAGES = ("extract", "transform", "validate", "load")
MODES = {
    "merge": {"source": {"incremental": {"column": "at", "since_param": "since"}}},
    "history": {"source": {"incremental": {"column": "at", "since_param": "since"}}},
    "append": {"key": []},
    "replace": {"key": []},
}
BEFORE = [{"id": key, "v": "old", "at": day(1)} for key in range(20)]
AFTER = [{"id": key, "v": f"new {key}", "at": day(2 + key % 5)} for key in range(10, 70)]
AFTER += [{"id": 10, "v": "twice", "at": day(9)}]
REJECTED = [{"id": "not a number", "at": day(1)}]


@pytest.fixture(scope="module")
def forker():
    with running_forker() as running:
        yield running


class Scene:
    """A table with one batch in it, and a source that has changed since."""

    def __init__(self, project, api, mode):
        self.project, self.api = project, api
        table = dict(MODES[mode])
        source = {"pagination": {"type": "page"}} | table.pop("source", {})
        project.pipeline({"v": "text", "at": "timestamptz"}, source, mode=mode, max_rejected=1, **table)
        project.suite({"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "v"}})
        self.serve(BEFORE)
        project.run()
        self.serve(AFTER)
        self._tables = ["shop.items", "tidegate.runs", "tidegate.watermarks", "tidegate.rejects"]
        project.sql(";".join(f"CREATE TABLE {name}_saved AS TABLE {name}" for name in self._tables))

    def serve(self, records):
        self.api.serve(lambda call: page_of(records + REJECTED, call, 20))

    def reset(self):
        self.project.sql(
            ";".join(f"DELETE FROM {name}; INSERT INTO {name} TABLE {name}_saved" for name in self._tables)
        )

    def state(self):
        sql = self.project.sql
        return {
            "rows": sql("SELECT (to_jsonb(t) - '_batch' - '_read_at')::text FROM shop.items AS t ORDER BY 1"),
            "watermark": self.project.watermark(),
            "runs": sql(
                "SELECT status, extracted, loaded, rejected, duplicates FROM tidegate.runs ORDER BY 2"
            ),
            "rejects": sql("SELECT count(*) FROM tidegate.rejects"),
        }


def words(stage, batch):
    return [stage, "items", "--batch", batch]


def undisturbed(scene, forker):
    """The state that a batch leaves, and the lines that each of its stages runs."""
    ends = {stage: forker.start(words(stage, "calm")) for stage in STAGES}
    assert [end["code"] for end in ends.values()] == [0] * 4
    return scene.state(), {stage: end["lines"] for stage, end in ends.items()}


@pytest.mark.parametrize("mode", MODES)
def test_a_stage_that_is_killed_anywhere_is_made_good_by_a_retry(project, api, forker, mode):
    scene, chance = Scene(project, api, mode), random.Random(mode)
    before = scene.state()
    expected, lines = undisturbed(scene, forker)
    assert expected["rows"] != before["rows"]
    kills = 0
    for number in range(4):
        scene.reset()
        for stage in STAGES:
            # One point in each quarter of the stage, so that its last steps are always among them.
            line = chance.randint(lines[stage] * number // 4 + 1, lines[stage] * (number + 1) // 4)
            if "frozen" in (struck := forker.start(words(stage, f"b{number}"), line)):
                forker.kill(struck)
                kills += 1
            assert scene.state() in (before, expected)
            project.stages(stage, f"b{number}")
        assert scene.state() == expected
    assert kills >= 14
    assert not project.sql("SELECT FROM pg_locks WHERE locktype = 'advisory'")


@pytest.mark.parametrize(
    ("store", "stages"), [("postgres", ["extract", "load", "load"]), ("s3", ["extract", "transform"])]
)
def test_a_store_that_restarts_in_mid_batch_is_made_good_by_a_retry(
    project, api, forker, request, store, stages
):
    scene, chance, server = Scene(project, api, "merge"), random.Random(store), request.getfixturevalue(store)
    expected, lines = undisturbed(scene, forker)
    codes = []
    for number, struck in enumerate(stages):
        scene.reset()
        for stage in STAGES:
            if stage == struck:
                frozen = forker.start(
                    words(stage, f"b{number}"), chance.randint(lines[stage] // 3, lines[stage] * 2 // 3)
                )
                server.stop()
                try:
                    codes.append(forker.resume(frozen)["code"])
                finally:
                    server.start()
            project.stages(stage, f"b{number}")
        assert scene.state() == expected
    assert 75 in codes
    assert set(codes) <= {0, 75}


@pytest.mark.parametrize("mode", MODES)
def test_one_pipeline_run_twice_at_once_leaves_what_one_run_does(project, api, forker, mode):
    scene = Scene(project, api, mode)
    expected, lines = undisturbed(scene, forker)
    scene.reset()
    # Two tries of one batch: the first stands still in each stage while the second passes it, or waits.
    for stage in STAGES:
        first = forker.start(words(stage, "b1"), lines[stage] * 2 // 3)
        with ThreadPoolExecutor(1) as pool:
            second = pool.submit(project.stages, stage, "b1")
            while not second.done() and not project.sql("SELECT FROM pg_locks WHERE NOT granted"):
                time.sleep(0.02)
            assert forker.resume(first)["code"] == 0
            second.result()
    assert scene.state() == expected

    # Two batches: the one that was read first is published last.
    scene.reset()
    first = forker.start(["run", "items"], lines["extract"] + lines["transform"] // 2)
    project.run()
    assert forker.resume(first)["code"] == (65 if mode == "replace" else 0)
    rows = scene.state()["rows"]
    assert rows == expected["rows"] if mode != "append" else len(rows) == len(BEFORE) + 2 * len(AFTER)
