"""Real batches in versioned buckets. A limit in the future stands in for waiting until they are old."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.engine.test_renames import rename
from tidegate.config.connections import read_connection
from tidegate.engine.retention import Chores, superseded
from tidegate.errors import BadConfig
from tidegate.stores.lake import Lake
from tidegate.stores.versions import Version
from tidegate.stores.warehouse import Warehouse

EARLIER, LATER = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 1))


@pytest.fixture
def chores(project):
    lake = Lake(read_connection("lake"))
    for name in ("raw", "staged", "reports", "logs"):
        lake.client.put_bucket_versioning(
            Bucket=lake.name(name), VersioningConfiguration={"Status": "Enabled"}
        )
    return Chores(project.root, Warehouse(read_connection("warehouse")), lake, lake)


def stored(chores, bucket):
    """The key of every version and marker."""
    listed = chores.lake.client.list_object_versions(Bucket=chores.lake.name(bucket))
    return sorted(one["Key"] for kind in ("Versions", "DeleteMarkers") for one in listed.get(kind, []))


def batches(chores, bucket):
    return {key.split("/")[1] for key in stored(chores, bucket) if key.startswith("items/")}


def load(project, api, batch, records, code=0):
    api.serve(records)
    project.stages("extract transform" if code else "extract transform validate load", batch, code=code)


def test_an_old_batch_loses_its_results_however_it_ended_and_can_make_them_again(chores, project, api):
    project.pipeline({"n": "numeric"}, mode="append")
    load(project, api, "loaded", [{"id": 1, "n": 0.1}])
    api.serve([{"id": 2}])
    project.stages("extract transform validate", "waiting")
    project.suite({"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "n"}})
    api.serve([{"id": 3}])
    project.stages("extract transform validate", "failed", code=65)
    (project.root / "dq/items.yml").unlink()
    others = ["_alerts/ledger.json", "items/exports/a.csv"]
    for key in [*others, "sales/b1/report.html"]:
        chores.lake.put("reports", key, b"{}")
    project.write("dags/sales.sql", "/* inputs: shop.items */ SELECT 1")

    assert chores.staged(EARLIER) == chores.reports(EARLIER) == {"versions": 0, "bytes": 0}
    assert batches(chores, "staged") == {"loaded", "waiting", "failed"}
    assert chores.staged(LATER)["bytes"] > 0
    chores.reports(LATER)

    assert (stored(chores, "staged"), stored(chores, "reports")) == ([], others)
    assert "tidegate transform items --batch waiting" in project.stages("load", "waiting", code=65)["error"]
    project.stages("transform validate load", "waiting")
    for batch in ("loaded", "failed"):
        project.replay(batch)
    assert project.rows() == [1, 2, 3]


def test_raw_pages_go_only_where_a_pipeline_says_so_and_nothing_needs_them(chores, project, api):
    project.pipeline({"n": "integer"}, max_rejected=1)
    load(project, api, "plain", [{"id": 1}])
    load(project, api, "with-a-reject", [{"id": 1}, {"id": 2, "n": "n/a"}])
    load(project, api, "failed", [{"id": 3, "n": "x"}, {"id": 4, "n": "x"}], code=65)
    project.stages("extract", "unfinished")
    load(project, api, "replaying", [{"id": 6, "m": 1}])
    load(project, api, "last", [{"id": 5}])
    project.pipeline({"n": "integer", "m": "integer"}, max_rejected=1)
    project.stages("transform", "replaying", "--again")
    file = project.root / "pipelines/items.yml"
    text = file.read_text()

    for setting in ("", "keep_raw: 1d"):
        file.write_text(f"{text}\n{setting}")
        assert chores.raw()["versions"] == 0
    file.write_text(f"{text}\nkeep_raw: 0.001s")
    chores.raw()

    assert batches(chores, "raw") == {
        "_receipts",
        "with-a-reject",
        "failed",
        "unfinished",
        "replaying",
        "last",
    }


def test_a_reject_goes_only_once_its_key_was_published_from_a_later_read(chores, project, api):
    project.pipeline({"n": "integer"}, max_rejected=9)
    load(project, api, "a", [{"id": 1, "n": 1}])
    load(project, api, "b", [{"id": id_, "n": "n/a"} for id_ in (1, 2, 3, None)])
    load(project, api, "c", [{"id": 2, "n": 2}])

    assert chores.rejects(EARLIER) == {"rows": 0}
    assert chores.rejects(LATER) == {"rows": 1}
    assert project.sql("SELECT key ->> 'id' FROM tidegate.rejects ORDER BY 1") == [("1",), ("3",), (None,)]


@pytest.mark.parametrize(("mode", "left"), [("replace", ["b"]), ("append", ["a", "b"])])
def test_with_no_key_a_reject_goes_only_once_the_table_was_replaced(chores, project, api, mode, left):
    project.pipeline(key=[], mode=mode, max_rejected=9)
    for batch in "ab":
        load(project, api, batch, [{"id": 1}, {"id": "x"}])

    chores.rejects(LATER)

    assert project.sql("SELECT array_agg(batch ORDER BY batch) FROM tidegate.rejects") == [(left,)]


def test_a_read_that_may_be_incomplete_makes_no_reject_good(chores, project, api):
    project.pipeline({"n": "integer"}, mode="replace", max_rejected=9)
    load(project, api, "a", [{"id": 1}, {"id": 2, "n": "x"}])
    load(project, api, "b", [{"id": 1}])
    project.sql("UPDATE tidegate.runs SET lacks_records = true WHERE batch = 'b'")
    assert chores.rejects(LATER) == {"rows": 0}


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_files_reject_goes_once_that_file_was_corrected(chores, project, key):
    table = {"name": "shop.items", "mode": "append", "key": key, "max_rejected": 9}
    table["columns"] = {"id": "bigint", "n": "integer"}
    project.write("pipelines/items.yml", {"source": {"pattern": "*.csv"}, "table": table})
    for name, row in [("a", "1,x"), ("b", "2,y"), ("a", "1,1"), ("c", "2,2")]:
        chores.lake.put("drop", f"{name}.csv", f"id,n\n9,9\n{row}\n".encode())
        project.run()

    assert chores.rejects(LATER) == {"rows": 1}
    assert project.sql("SELECT value FROM tidegate.rejects") == [('"y"',)]
    chores.staged(LATER)
    assert stored(chores, "staged") == []


def test_old_versions_go_but_no_current_object_and_no_copy_of_a_raw_page(chores):
    for content in (b"1", b"2", b"3"):
        chores.lake.put("reports", "_alerts/ledger.json", content)
    for key in ("items/a/checkpoint.json", "items/a/pages-00000-ab.zst"):
        chores.lake.put("raw", key, b"x")
        chores.lake.delete("raw", key)

    assert chores.old_versions(EARLIER)["versions"] == 0
    assert chores.old_versions(LATER) == {"versions": 4, "bytes": 3}
    assert chores.lake.get("reports", "_alerts/ledger.json") == b"3"
    assert stored(chores, "raw") == ["items/a/pages-00000-ab.zst"] * 2


def test_the_copies_that_a_rename_left_behind_go(project, api, chores):
    api.serve([{"id": 1}])
    project.pipeline()
    project.run()
    rename(project, "items", "goods")
    project.run(name="goods")

    chores.old_versions(LATER)

    assert {key.partition("/")[0] for key in stored(chores, "raw")} == {"goods", "_renamed"}
    assert project.tidegate("rebuild", "goods", "--json")["batches"] == 2


def test_a_version_is_old_from_when_it_was_replaced_not_from_when_it_was_written():
    first = Version("k", "1", EARLIER - timedelta(days=400), 1, is_latest=False, is_marker=False)
    second = Version("k", "2", LATER, 1, is_latest=True, is_marker=False)

    assert list(superseded([[first, second]], EARLIER)) == []


def test_logs_go_with_all_their_versions_across_pages_of_the_listing(chores):
    for number in range(7):
        chores.lake.put("logs", f"dag_id=a/{number // 3}.log", b"x")
    chores.lake.client.meta.events.register(
        "provide-client-params.s3.ListObjectVersions", lambda params, **_: params.update(MaxKeys=2)
    )

    assert chores.task_logs(EARLIER)["versions"] == 0
    assert chores.task_logs(LATER) == {"versions": 7, "bytes": 7}
    assert stored(chores, "logs") == []


def test_a_database_with_no_recent_backup_is_reported_unless_the_platform_is_new(chores):
    lake, yesterday = chores.lake, datetime.now(UTC) - timedelta(days=1)
    lake.client.create_bucket(Bucket=lake.name("backups"))
    chores.check_backed_up(yesterday)
    with chores.warehouse.session() as session:
        session.execute("UPDATE tidegate.migrations SET applied_at = '2025-01-01'")
    lake.put("backups", "20250102T000000Z/airflow.dump", b"dump")

    with pytest.raises(BadConfig, match="no backup of warehouse since"):
        chores.check_backed_up(yesterday)
    lake.put("backups", "20250102T000000Z/warehouse.dump", b"dump")
    chores.check_backed_up(yesterday)
    with pytest.raises(BadConfig, match="no backup of airflow or warehouse since"):
        chores.check_backed_up(LATER)


def test_each_databases_newest_backup_stays_however_old(chores):
    assert chores.backups(LATER)["versions"] == 0, "there is no bucket yet"
    lake = chores.lake
    lake.client.create_bucket(Bucket=lake.name("backups"))
    kept = ["20250102T000000Z/warehouse.dump", "20250103T000000Z/airflow.dump", "notes.txt"]
    for key in ["20250101T000000Z/warehouse.dump", "20250102T000000Z/airflow.dump", *kept]:
        lake.put("backups", key, b"dump")
    lake.put("backups", empty := "20250103T000000Z/warehouse.dump", b"")

    assert chores.backups(datetime(2025, 1, 1, 12, tzinfo=UTC))["versions"] == 1
    chores.backups(LATER)

    assert stored(chores, "backups") == sorted([*kept, empty])


def test_a_checksum_goes_with_its_dump_and_does_not_pass_for_one(chores):
    chores.lake.client.create_bucket(Bucket=chores.lake.name("backups"))
    keys = [f"2025010{day}T000000Z/warehouse.dump{end}" for day in "12" for end in ("", ".sha256")]
    for key in [*keys, of_a_killed_dump := "20250103T000000Z/warehouse.dump.sha256"]:
        chores.lake.put("backups", key, b"x")

    chores.backups(LATER)

    assert stored(chores, "backups") == [*keys[2:], of_a_killed_dump]


def test_the_last_restore_check_is_kept_and_reported_if_it_failed_or_is_overdue(chores):
    chores.lake.client.create_bucket(Bucket=chores.lake.name("backups"))
    chores.check_restored(LATER)
    for name in ("20250101T000000Z.due", "20250102T000000Z.failed", "20250103T000000Z.passed"):
        chores.lake.put("backups", f"checks/{name}", b"x")
        chores.backups(LATER)

        assert stored(chores, "backups") == [f"checks/{name}"]
        if name.endswith("failed"):
            with pytest.raises(BadConfig, match="could not be restored"):
                chores.check_restored(EARLIER)
        else:
            chores.check_restored(EARLIER)
            with pytest.raises(BadConfig, match="No backup has been restored as a check since"):
                chores.check_restored(LATER)
