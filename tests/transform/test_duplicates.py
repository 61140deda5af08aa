import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fake_api import numbered
from tidegate.config.project import to_pipeline
from tidegate.config.window import Window
from tidegate.stores import staged_rows
from tidegate.stores.pages import Label
from tidegate.stores.staged_rows import writing
from tidegate.transform import buckets, chunks
from tidegate.transform.duplicates import find_duplicates
from tidegate.transform.fields import FieldCounter
from tidegate.transform.origins import Origins
from tidegate.transform.rows import type_piece
from tidegate.transform.shared_keys import SharedKeys

PAGED = {"pagination": {"type": "page", "recheck": False}}
DATED = {"incremental": {"column": "at"}}
FUTURE = "2999-01-01"


def serve_pages(api, *pages):
    api.serve(lambda call: [*pages, *[[]] * 20][int(call.query["page"]) - 1])


def rejected(project):
    return project.sql("SELECT position, key ->> 'id', record FROM tidegate.rejects ORDER BY 1")


def test_rows_of_a_page_that_share_a_key_and_differ_are_rejects_and_their_row_stays(project, api):
    api.serve([{"id": 7, "v": "published"}])
    project.pipeline({"v": "text"}, mode="replace", max_rejected=2)
    project.run()
    api.serve(records := [{"id": "007", "v": "a"}, {"id": 1, "v": "c"}, {"id": "7", "v": "b"}, {"id": "x"}])
    assert "on_duplicate: last" in project.run(code=65)["error"]
    project.sql("DELETE FROM tidegate.rejects")
    records.pop()
    assert project.run().counts() == (3, 1, 2, 0)
    assert project.rows("id, v") == [(1, "c"), (7, "published")]
    assert rejected(project) == [(1, "7", json.dumps(records[0])), (3, "7", json.dumps(records[2]))]


@pytest.mark.parametrize(
    ("kind", "one", "other", "code"),
    [
        ("jsonb", '{"a": 1, "b": 2.0}', '{"b": 2.00, "a": 1}', 0),
        ("jsonb", "[1]", "[true]", 65),
        ("numeric", "1.50", "1.5", 0),
        ("numeric(50,2)", "0", "-0.0", 0),
        ("text[]", '["a", null]', '["a", null]', 0),
        ("text[]", '["a", "b"]', '["b", "a"]', 65),
        ("text", "null", "null", 0),
        ("text", "null", '""', 65),
    ],
)
def test_rows_differ_where_postgres_would_say_so(project, api, kind, one, other, code):
    api.serve(f'[{{"id": 1, "v": {one}, "unread": 1}}, {{"id": 1, "v": {other}, "unread": 2}}]')
    project.pipeline({"v": kind})
    outcome = project.stages("extract transform", "b1", code=code)
    assert (outcome["rejected"], outcome["duplicates"]) == ((2, 0) if code else (0, 1))


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("2026-01-02", "2026-01-01", "first"),
        ("2026-01-01", "2026-01-01", "second"),
        ("2026-01-01", None, "second"),
        (FUTURE, "2026-01-01", "second"),
    ],
)
def test_between_pages_the_later_read_wins_unless_both_cursors_are_sound(project, api, first, second, kept):
    serve_pages(api, [{"id": 1, "at": first, "v": "first"}], [{"id": 1, "at": second, "v": "second"}])
    project.pipeline({"at": "date", "v": "text"}, PAGED | DATED)
    assert project.run().counts() == (2, 1, 0, 1)
    assert project.rows("v") == [kept]


def test_each_page_of_a_child_list_stands_alone(project, api):
    pages = {"1": [{"id": 1, "v": "old"}], "2": [{"id": 1, "v": "new"}, {"id": 2}]}
    api.serve(lambda call: numbered(1) if call.path == "/posts" else pages.get(call.query["page"], []))
    project.pipeline({"v": "text"}, PAGED | {"path": "/posts/{id}", "parent": {"path": "/posts"}})
    assert project.run().counts() == (3, 2, 0, 1)
    assert project.rows("v") == ["new", None]


@pytest.mark.parametrize(
    ("name", "head", "line"), [("a.csv", "id,v\n", "{},{}\n"), ("a.jsonl", "", '{{"id": {}, "v": "{}"}}\n')]
)
def test_a_file_is_one_page_however_many_pieces_it_is_read_in(project, name, head, line):
    count = 45_000
    content = head + "".join(line.format(number % count, f"{number:0100}") for number in range(count + 1))
    project.s3.client().put_object(Bucket=project.bucket("drop"), Key=name, Body=content.encode())
    table = {"name": "shop.items", "key": "id", "max_rejected": 2, "columns": {"id": "bigint", "v": "text"}}
    project.write("pipelines/items.yml", {"source": {"pattern": "a.*"}, "table": table})
    assert project.run().counts() == (count + 1, count - 1, 2, 0)
    assert [one[:2] for one in rejected(project)] == [(1, "0"), (count + 1, "0")]


@pytest.mark.parametrize("mode", ["append", "history"])
def test_each_version_in_a_batch_is_kept_once(project, api, mode):
    versions = [(1, "a"), (2, "b"), (2, "b"), (3, "c"), (4, "d"), (4, "e")]
    api.serve([{"id": 1, "at": f"2026-01-0{day}", "v": value} for day, value in versions])
    project.pipeline({"at": "date", "v": "text"}, DATED, mode=mode, max_rejected=2)
    assert project.run().counts() == (6, 3, 2, 1)
    assert project.rows("v") == ["a", "b", "c"]


def by_the_rules(pages):
    """The positions of the rejects, and of the rows that are kept."""
    clashes, newest, position = set(), {}, 0
    for page in pages:
        rows = list(enumerate(page, position + 1))
        position += len(page)
        for key in {row["id"] for row in page}:
            own = [(at, row) for at, row in rows if row["id"] == key]
            has_null = any(row["at"] is None for _, row in own)
            for at, row in own:
                if any(other != row and (has_null or other["at"] == row["at"]) for _, other in own):
                    clashes.add(at)
            at, row = max(own, key=lambda pair: (pair[1]["at"] or "", pair[0]))
            before = newest.get(key, (0, None))[1]
            if {before, row["at"]} & {None, FUTURE} or row["at"] >= before:
                newest[key] = (at, row["at"])
    return clashes, {at for at, _ in newest.values()} - clashes


cursors = st.sampled_from([None, "2026-01-01", "2026-01-02", "2026-01-03", FUTURE])
rows = st.fixed_dictionaries({"id": st.integers(1, 3), "at": cursors, "v": st.booleans()})


@settings(max_examples=200)
@given(st.lists(st.lists(rows, max_size=5), max_size=5), st.sampled_from([60, 2**20]))
def test_any_pages_are_settled_as_the_rules_say_one_row_at_a_time(tmp_path_factory, pages, memory):
    table = {"name": "t", "key": "id", "columns": {"id": "bigint", "at": "date", "v": "boolean"}}
    pipeline = to_pipeline("t", {"source": {"url": "http://127.0.0.1"} | DATED, "table": table}, "t.yml")
    bodies = [json.dumps(page).encode() for page in pages]
    raw = [(Label(datetime.now(UTC), len(body)), body) for body in bodies]
    file, origins = tmp_path_factory.getbasetemp() / "settled.parquet", Origins()
    with writing(file, pipeline.table) as write, pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_RECORDS", 3)
        patch.setattr(staged_rows, "_GROUP_BYTES", memory)
        for chunk in chunks.chunks(raw, pipeline.source.layout):
            typed = type_piece(pipeline, chunk, Window(), FieldCounter(pipeline.table))
            origins.add(typed)
            write(typed.rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buckets, "HELD_BYTES", memory)
        patch.setattr(buckets, "_BUCKETS", 2)
        found = find_duplicates(pipeline, file, origins)
    left = [at for at in range(1, sum(map(len, pages)) + 1) if at not in found.clashes]
    gone = {at for at, is_superseded in zip(left, found.superseded, strict=False) if is_superseded}
    assert (set(found.clashes), set(left) - gone) == by_the_rules(pages)


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("numeric", ["1.50", "2", "1.5"]),
        ("numeric(9,2)", ["1.50", "2", "1.5"]),
        ("numeric(50,2)", ["0", "2", "-0.0"]),
        ("double precision", ["0.0", "2", "-0.0"]),
        ("date", ["1960-01-01", "2026-01-01", "1960-01-01"]),
        ("boolean", ["true", "false", "true"]),
        ("text", ["a", "A", "a"]),
    ],
)
@pytest.mark.parametrize("all_hashes_are_alike", [False, True])
def test_keys_that_wait_in_a_file_are_compared_by_value(
    tmp_path, monkeypatch, kind, spellings, all_hashes_are_alike
):
    table = {
        "name": "t",
        "key": ["a.b", "n"],
        "columns": {"a.b": {"type": kind, "from": "k"}, "n": "integer"},
    }
    pipeline = to_pipeline("t", {"source": {"url": "http://127.0.0.1"}, "table": table}, "t.yml")
    body = json.dumps([{"k": one, "n": n} for one in spellings for n in (-1, 2, None)]).encode()
    [chunk] = chunks.chunks([(Label(datetime.now(UTC), len(body)), body)], pipeline.source.layout)
    typed, origins = type_piece(pipeline, chunk, Window(), FieldCounter(pipeline.table)), Origins()
    origins.add(typed)
    monkeypatch.setattr(staged_rows, "_GROUP_BYTES", 1)
    monkeypatch.setattr(buckets, "HELD_BYTES", 1)
    with writing(file := tmp_path / "rows.parquet", pipeline.table) as write:
        write(typed.rows[:3])
        write(typed.rows[3:])
    if all_hashes_are_alike:
        monkeypatch.setattr(SharedKeys, "_hashes", lambda _, rows: np.zeros(len(rows), np.uint64))
    assert find_duplicates(pipeline, file, origins).superseded.tolist() == [True] * 2 + [False] * 4
    assert origins.positions(range(6)).tolist() == [1, 2, 4, 5, 7, 8]
    assert origins.rows([0, 3, 4, 8, 9, 10]).tolist() == [2, 5]


def test_nan_is_one_key_as_it_is_to_postgres(project):
    rows, file = {"id": [np.nan, 1.5, -np.nan], "v": ["a", "b", "a"]}, pa.BufferOutputStream()
    pq.write_table(pa.table(rows), file)
    body = file.getvalue().to_pybytes()
    project.s3.client().put_object(Bucket=project.bucket("drop"), Key="a.parquet", Body=body)
    table = {"name": "shop.items", "key": "id", "columns": {"id": "double precision", "v": "text"}}
    project.write("pipelines/items.yml", {"source": {"pattern": "a.*"}, "table": table})
    assert project.run().counts() == (3, 2, 0, 1)
    assert project.rows("id::text, v") == [("1.5", "b"), ("NaN", "a")]
