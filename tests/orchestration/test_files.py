"""Real Airflow runs the DAG of dropped files."""

import json
from math import inf
from threading import Timer

import pytest

from tests.orchestration.kubernetes_api import arguments, exited, status
from tests.orchestration.runs import airflow, all_runs, asset_events, parse, summary
from tests.sources.files.servers import running_sftp
from tidegate.config.project import read_pipeline
from tidegate.errors import Temporary
from tidegate.ops.sandbox.postgres import connect
from tidegate.orchestration import waiting
from tidegate.orchestration.lineage import lineage_of
from tidegate.orchestration.waiting import NewFileTrigger, PauseTrigger
from tidegate.sources.files.places.bucket import Bucket
from tidegate.stores.summary import STAGES


@pytest.fixture
def dag(airflow_project, stores, monkeypatch):
    for name, connection in stores.items():
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(connection))
    monkeypatch.setattr(waiting, "POKE_SECONDS", 0.2)
    source = {"pattern": "in/*.csv", "expect": {"names": ["ulm", "oslo"], "by": "@daily"}}
    pipeline = {"retries": 0, "source": source, "table": {"name": "shop.sales", "columns": {"n": "integer"}}}
    (airflow_project / "pipelines/sales.yml").write_text(json.dumps(pipeline))
    return parse(airflow_project).dags["sales"]


@pytest.fixture
def drop(s3, stores):
    bucket = f"{stores['lake']['extra']['bucket_prefix']}-drop"
    return lambda name, content: s3.client().put_object(Bucket=bucket, Key=f"in/{name}", Body=content)


def states(run):
    return {(one.task_id, one.rendered_map_index): one.state for one in run.get_task_instances()}


def test_with_no_file_the_run_takes_the_other_branch_and_names_who_is_missing(dag):
    run = dag.test(run_conf={"wait_minutes": 0.01})

    done = {task for (task, _), state in states(run).items() if state == "success"}
    assert (run.state, done) == ("success", {"wait", "find", "anything_new", "nothing_new", "report"})
    assert summary(run, "report")["status"] == "empty"
    assert summary(run, "report")["warnings"][0].startswith("Missing: no file has come from ulm, oslo.")
    assert asset_events() == []


def test_one_bad_file_fails_the_run_by_name_and_the_other_is_loaded(airflow_project, dag, drop, stores):
    bad = "a {{ 1 }} $(HOME).csv"
    drop(bad, b"n\nten\n")
    drop("ulm.csv", b"n\n1\n2\n")

    run = dag.test()

    found, report = states(run), summary(run, "report")
    assert (run.state, found["nothing_new", None]) == ("failed", "skipped")
    assert found["file.load", f"in/{bad} and 1 more"] == "success"
    assert report["error"].startswith(f"The file 'in/{bad}' was not loaded.")
    assert "no file has come from oslo" in report["error"]
    assert (report["loaded"], report["batch"][-2:]) == (2, ".1")
    assert [(name, extra["loaded"]) for name, extra in asset_events()] == [("shop.sales", 2)]
    with connect(stores["warehouse"]) as session:
        assert session.execute("SELECT sum(n) FROM shop.sales").fetchall() == [(3,)]

    assert NewFileTrigger(str(airflow_project), "sales", inf, 1).look() is None, "it waits for others"
    assert summary(dag.test(), "report")["batch"] == report["batch"], "the bad file keeps its batch"

    replay = dag.test(run_conf={"replay_batch": report["batch"], "accept_rejects": True})

    assert (replay.state, summary(replay, "report")["rejected"]) == ("success", 1)


def test_small_files_share_their_commands_and_each_stops_at_its_own_stage(
    airflow_project, dag, drop, project, commands_in_process, monkeypatch
):
    monkeypatch.setattr("tidegate.engine.deliveries.SMALL_BYTES", 20)
    positive = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "n", "min_value": 0}}
    project.write(airflow_project / "dq/sales.yml", {"expectations": [positive]})
    cells = {"a": "1", "b": "ten", "c": "-1", "d": "2", "e": "3", "f": "4\n" * 10}
    for name, cell in cells.items():
        drop(f"{name}.csv", f"n\n{cell}\n".encode())
    fetch, asked = Bucket.fetch, []

    def never_d(self, file, write):
        asked.append(file.name)
        if file.name == "in/d.csv":
            raise Temporary("It is being written.", "source")
        return fetch(self, file, write)

    monkeypatch.setattr(Bucket, "fetch", never_d)
    dag.get_task("file.extract").retries = 1

    run = dag.test()

    report, batch = summary(run, "report"), summary(run, "find")["batch"]
    loads = {name: state for (task, name), state in states(run).items() if task == "file.load"}
    assert (run.state, loads) == ("failed", {"in/a.csv and 4 more": "success", "in/f.csv": "success"})
    assert sorted(asked) == [f"in/{name}.csv" for name in "abcddef"], "a retry reads only what is left"
    assert [name for name in cells if f"'in/{name}.csv'" in report["error"]] == ["b", "c", "d"]
    assert "3 of 6 files failed." in report["error"]
    assert (report["loaded"], report["batch"]) == (12, f"{batch}.4")
    assert sorted(extra["loaded"] for _, extra in asset_events()) == [2, 10]
    audit = "SELECT right(batch, 1), status, stage FROM tidegate.runs ORDER BY 1"
    stopped = {"2": "transform", "3": "validate", "4": "extract"}
    expected = [(one, "failed" if one in stopped else "loaded", stopped.get(one, "load")) for one in "123456"]
    assert project.sql(audit) == expected

    again = project.tidegate("load", "sales", "--batch", batch, "--files=1,5", "--json")
    assert (again["passed"], again["written"]) == ("1,5", 0)
    lineage = lineage_of(read_pipeline(airflow_project, "sales"), "load", json.loads(again.stdout))
    assert (len(lineage.inputs), lineage.outputs[0].outputFacets["outputStatistics"].rowCount) == (1, 2)
    for mistake in ("7", "3-1", "", "1-9999999999"):
        assert (
            "--files"
            in project.tidegate("load", "sales", "--batch", batch, f"--files={mistake}", code=78).log
        )
    assert (project.sql(audit), project.sql("SELECT sum(n) FROM shop.sales")) == (expected, [(44,)])

    replay = summary(dag.test(run_conf={"replay_batch": batch}), "report")
    assert (replay["loaded"], replay["batch"], "3 of 6 files failed." in replay["error"]) == (12, batch, True)
    assert project.sql("SELECT sum(n) FROM shop.sales") == [(44,)]


def test_in_a_cluster_small_files_take_four_pods_and_one_that_is_killed_names_its_file(
    airflow_project, project, cluster, dag, drop, monkeypatch, tmp_path
):
    for name in "abc":
        drop(f"{name}.csv", b"n\n1\n")
    monkeypatch.chdir(airflow_project)
    fetch, kept, last_word = Bucket.fetch, tmp_path / "summary.json", []

    def as_if_killed_at_c(self, file, write):
        last_word.append(kept.read_text())
        return fetch(self, file, write)

    def fate(pod):
        if arguments(pod)[0] != "extract":
            return exited(pod, passed="1-2")
        if not last_word:
            project.tidegate(*arguments(pod)[:5], "--summary-file", kept)
        killed = {"exitCode": 137, "reason": "OOMKilled", "message": last_word[2]}
        return status("Failed", {"terminated": killed})

    monkeypatch.setattr(Bucket, "fetch", as_if_killed_at_c)
    cluster.fate = fate

    report = summary(dag.test(), "report")

    assert [arguments(pod)[4] for pod in cluster.created] == ["--files=1-3", *["--files=1-2"] * 3]
    assert [pod["spec"]["activeDeadlineSeconds"] // 3600 for pod in cluster.created] == [3, 2, 2, 2]
    assert (report["error_code"], report["batch"][-2:]) == ("memory", ".3")
    assert "It was at the file 'in/c.csv'. 1 of 3 files failed." in report["error"]


def test_a_run_whose_load_lacked_a_file_fails_and_the_next_takes_the_first_leftovers_apart(
    cluster, dag, drop
):
    for name in "abcde":
        drop(f"{name}.csv", b"n\n1\n")
    # What the tasks have left once the extract was cleared alone, and then read the file that it had not.
    cluster.fate = lambda pod: exited(pod, passed="1-5" if arguments(pod)[0] == "extract" else "1-4")

    run = dag.test()

    error = summary(run, "report")["error"]
    assert (run.state, "did not go through" in error, "1 of 5 files failed." in error) == (
        "failed",
        True,
        True,
    )

    cluster.fate = lambda pod: exited(pod, 65, error="It is bad.")
    shares = dag.test().get_task_instance("find").xcom_pull(task_ids="find")

    assert [one["name"] for one in shares] == ["in/a.csv", "in/b.csv", "in/c.csv", "in/d.csv and 1 more"]


def test_in_a_cluster_no_name_reaches_a_pod_and_a_killed_one_is_told_with_its_file(cluster, dag, drop):
    drop("$(AIRFLOW_CONN_LAKE).csv", b"n\n1\n")
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
    cluster.fate = lambda pod: status("Failed", killed) if arguments(pod)[0] == "load" else exited(pod)

    run = dag.test()

    report = summary(run, "report")
    assert [arguments(pod)[:4] for pod in cluster.created] == [
        [stage, "sales", "--batch", report["batch"]] for stage in STAGES
    ]
    assert "$(" not in json.dumps(cluster.created)
    assert report["error_code"] == "memory"
    assert "File: 'in/$(AIRFLOW_CONN_LAKE).csv'." in report["error"]


def test_the_sensor_defers_until_a_file_comes(dag, drop, monkeypatch):
    serialize = NewFileTrigger.serialize

    def drop_once_deferred(trigger):
        Timer(1, drop, ["ulm.csv", b"n\n1\n"]).start()
        return serialize(trigger)

    monkeypatch.setattr(NewFileTrigger, "serialize", drop_once_deferred)

    run = dag.test(run_conf={"wait_minutes": 5})

    assert (run.state, summary(run, "report")["loaded"]) == ("success", 1)


@pytest.fixture
def partner(airflow_project, project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(waiting, "LOOK_SECONDS", 0.1)
    source = {"connection": "partner", "pattern": "*.csv", "settle": "0.001s"}
    pipeline = {"retries": 0, "source": source, "table": {"name": "shop.sales", "columns": {"n": "integer"}}}
    (airflow_project / "pipelines/sales.yml").write_text(json.dumps(pipeline))
    with running_sftp(tmp_path_factory.mktemp("served")) as served:
        project.connect_to("partner", served.connection)
        yield served


def test_a_run_defers_between_its_looks_at_a_server_and_tells_why_one_failed(
    airflow_project, project, partner, commands_in_process, monkeypatch
):
    dag, serialize = parse(airflow_project).dags["sales"], PauseTrigger.serialize
    assert summary(dag.test(run_conf={"wait_minutes": 0.01}), "report")["status"] == "empty"

    def put_once_deferred(trigger):
        partner.put("ulm.csv", "n\n1\n")
        return serialize(trigger)

    monkeypatch.setattr(PauseTrigger, "serialize", put_once_deferred)
    run = dag.test(run_conf={"wait_minutes": 1})
    assert (run.state, summary(run, "report")["loaded"]) == ("success", 1)

    project.connect_to("partner", partner.connection | {"password": "wrong"})
    refused = dag.test()
    assert (refused.state, summary(refused, "report")["error_code"]) == ("failed", "credentials")
    assert dag.test(run_conf={"replay_batch": summary(run, "report")["batch"]}).state == "success"


@pytest.mark.parametrize(("place", "trigger"), [("dag", NewFileTrigger), ("partner", PauseTrigger)])
def test_a_run_that_waits_for_files_gives_way_to_one_that_is_triggered(
    airflow_project, commands_in_process, request, monkeypatch, place, trigger
):
    request.getfixturevalue(place)
    for name, seconds in {"POKE_SECONDS": 600, "LOOK_SECONDS": 600, "QUEUE_SECONDS": 0.1}.items():
        monkeypatch.setattr(waiting, name, seconds)
    run_trigger = trigger.run

    def trigger_once_deferred(self):
        airflow("dags", "trigger", "sales")
        return run_trigger(self)

    monkeypatch.setattr(trigger, "run", trigger_once_deferred)
    run = parse(airflow_project).dags["sales"].test(run_conf={"wait_minutes": 20})

    assert summary(run, "report")["status"] == "empty"
    assert [one.state for one in all_runs()] == ["success", "queued"]


def test_in_a_cluster_only_the_pods_that_look_and_extract_hold_a_servers_secret_and_reach_it(
    airflow_project, project, partner, cluster, monkeypatch
):
    partner.put("ulm.csv", "n\n1\n")
    monkeypatch.chdir(airflow_project)
    monkeypatch.delenv("AIRFLOW_CONN_PARTNER")
    looks = []

    def fate(pod):
        if arguments(pod)[0] != "look":
            return exited(pod)
        if not looks:
            with monkeypatch.context() as in_the_pod:
                in_the_pod.setenv("AIRFLOW_CONN_PARTNER", json.dumps(partner.connection))
                looks.append(project.tidegate(*arguments(pod)[:4]))
        return exited(pod, status="empty" if len(cluster.created) == 1 else "found")

    cluster.fate = fate
    assert parse(airflow_project).dags["sales"].test(run_conf={"wait_minutes": 1}).state == "success"

    holders = [arguments(pod)[0] for pod in cluster.created if "conn-partner" in json.dumps(pod)]
    let_out = [
        arguments(pod)[0] for pod in cluster.created if "tidegate/reaches" in pod["metadata"]["labels"]
    ]
    assert (len(cluster.created), holders, let_out) == (6, ["look", "look", "extract"], holders)
