"""The command holds each stage to the pipeline's `timeout`."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from tests.fake_api import numbered, page_of
from tidegate.engine.time_limit import GRACE_SECONDS
from tidegate.quality.gate import Gate
from tidegate.sources.http import landing

STALL_COPIES = """
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(90); RETURN NULL; END';
    CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE name text; BEGIN
        FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
            WHERE object_type = 'table' AND object_identity ~ 'incoming_' LOOP
            EXECUTE 'CREATE TRIGGER stall BEFORE INSERT ON ' || name || ' EXECUTE FUNCTION stall()';
        END LOOP;
    END $$;
    CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION arm()
"""


def limit(project, timeout):
    file = project.root / "pipelines/items.yml"
    file.write_text(f"timeout: {timeout}\n{file.read_text()}")


def audit(project):
    return project.sql("SELECT status, stage, error FROM tidegate.runs")


def test_an_extract_that_overruns_is_stopped_and_its_retry_goes_on_from_there(project, api, monkeypatch):
    monkeypatch.setattr(landing, "PART_BYTES", 1)
    stopped = threading.Event()

    @api.serve
    def answer(call):
        if call.query["page"] == "3":
            stopped.wait(30)
        return page_of(numbered(3), call, 1)

    project.pipeline(source={"pagination": {"type": "page"}})
    limit(project, "2s")
    handler = signal.getsignal(signal.SIGALRM)

    failed = project.run(code=75)
    stopped.set()

    assert failed["error"].startswith("extract was stopped after 0:00:02.")
    assert failed["error_code"] == "timeout"
    assert audit(project) == [("failed", "extract", failed["error"])]
    assert signal.getsignal(signal.SIGALRM) == handler
    assert project.stages("extract", failed["batch"])["extracted"] == 3
    assert api.asked("page") == list("12334")


def test_a_lake_that_never_answers_is_given_up(project):
    project.pipeline()
    limit(project, "1s")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        project.connect_to("lake", project.stores["lake"] | {"extra": {"endpoint_url": url}})

        assert project.stages("validate", "b1", code=75)["error"].startswith("validate was stopped after")


def test_a_gate_that_is_stuck_in_a_pattern_is_stopped(project, api):
    api.serve([{"id": 1, "v": "a" * 60 + "!"}])
    project.pipeline({"v": "text"})
    # A lookahead takes the engine that backtracks.
    check = {"column": "v", "regex": "^(?=a)(a+)+$"}
    project.suite({"type": "expect_column_values_to_match_regex", "kwargs": check})
    project.stages("extract transform", "b1")
    Gate()  # so that the time is not spent on imports
    limit(project, "3s")

    assert project.stages("validate", "b1", code=75)["error"].startswith("validate was stopped after")


def test_a_typing_process_that_is_frozen_is_ended(project, api, monkeypatch):
    monkeypatch.setattr(landing, "PART_BYTES", 1)

    @api.serve
    def answer(call):
        for child in multiprocessing.active_children():
            os.kill(child.pid, signal.SIGSTOP)
        return page_of(numbered(5), call, 1)

    project.pipeline(source={"pagination": {"type": "page"}})
    limit(project, "3s")

    assert project.run(code=75)["error"].startswith("transform was stopped after")
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("kind", "hears_alarm"), [("api", True), ("api", False), ("files", False)])
def test_a_load_that_is_stuck_in_its_copy_still_ends_with_a_summary_and_an_audit_row(
    project, api, kind, hears_alarm
):
    api.serve(numbered(1))
    project.pipeline()
    if kind == "files":
        table = {"name": "shop.items", "columns": {"id": "bigint"}}
        project.write("pipelines/items.yml", {"source": {"type": "files", "pattern": "*"}, "table": table})
        project.s3.client().put_object(Bucket=project.bucket("drop"), Key="a.csv", Body=b"id\n1\n")
    project.stages("extract transform validate", "b1")
    limit(project, "4s")
    project.sql(STALL_COPIES)
    words = ["load", "items", "--batch", "b1", "--json", "--summary-file", "summary"]
    began = time.monotonic()
    # The command inherits the mask, and is then as deaf as inside C code. Only the backstop can end it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [] if hears_alarm else [signal.SIGALRM])
    try:
        done = subprocess.run([sys.executable, "-m", "tidegate.cli", *words], capture_output=True, timeout=60)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        project.sql("DROP EVENT TRIGGER arm")

    summary = json.loads(done.stdout)
    assert (done.returncode, summary["batch"], summary["error_code"]) == (75, "b1", "timeout")
    assert (0 if hears_alarm else GRACE_SECONDS) + 4 <= time.monotonic() - began < 30
    assert json.loads((project.root / "summary").read_text()) == summary
    [(status, stage, error)] = audit(project)
    assert (status, stage, summary["error"].startswith(error)) == ("failed", "load", True)
    project.write("pipelines/items.yml", "timeout: [")
    assert project.stages("load", "b1")["written"] == 1
