from decimal import Decimal

import pytest

from tests.fake_api import numbered
from tidegate.transform import chunks


def test_a_long_decimal_keeps_its_digits_in_numeric_text_and_jsonb(project, api):
    api.serve('[{"id": 1, "v": 12345678901234567.89}]')
    kinds = {"fixed": "numeric(19,2)", "free": "numeric", "spelled": "text"}
    columns = {name: {"type": kind, "from": "v"} for name, kind in kinds.items()}
    project.pipeline(columns | {"whole": {"type": "jsonb", "from": "$"}})
    project.run()
    digits = "12345678901234567.89"
    assert project.rows("fixed, free, spelled, whole ->> 'v'") == [
        (Decimal(digits), Decimal(digits), digits, digits)
    ]


def test_a_nul_and_a_lone_surrogate_are_mended_and_counted(project, api):
    api.serve(
        r"""[{"id": 1, "t": "a\u0000b", "j": {"k": ["\ud83d"]}},
        {"id": 2, "t": "\ud83d", "j": {"a\u0000b": 1}},
        {"id": 3, "t": "\\u0000 \ud83d\ude00 \ufffd", "j": null, "unused": "\u0000"}]"""
    )
    project.pipeline({"t": "text", "j": "jsonb"})
    outcome = project.run()
    assert project.rows("id, t, j") == [
        (1, "a\ufffdb", {"k": ["\ufffd"]}),
        (2, "\ufffd", {"a\ufffdb": 1}),
        (3, "\\u0000 😀 \ufffd", None),
    ]
    assert outcome["mended"] == 4
    assert "U+FFFD in 4 values" in outcome["warnings"][0]


def test_a_key_is_never_mended_null_or_too_long(project, api):
    api.serve([{"id": "a\0"}, {"id": "a\ufffd"}, {"id": None}, {"id": "x" * 3000}])
    project.pipeline({"id": "text"}, max_rejected=3)
    assert project.run().counts() == (4, 1, 3, 0)
    assert project.sql("SELECT position, key FROM tidegate.rejects ORDER BY 1") == [
        (1, None),
        (3, None),
        (4, None),
    ]


def test_a_bad_value_rejects_its_row_alone_by_column_and_value(project, api):
    api.serve('[{"id": 1, "n": 1}, {"id": 2,  "n": "n/a"}]')
    project.pipeline({"n": "integer"}, max_rejected=1)
    outcome = project.run()
    assert outcome.counts() == (2, 1, 1, 0)
    assert 'record 2 (id=2): n = "n/a" is not a number' in outcome["warnings"][0]
    stored = project.sql("SELECT column_name, value, reason, record FROM tidegate.rejects")
    assert stored == [("n", '"n/a"', "is not a number", '{"id": 2,  "n": "n/a"}')]


@pytest.mark.parametrize(("tolerance", "code"), [(0, 65), (1, 65), (2, 0), ("1%", 65), ("2%", 0)])
def test_more_rejects_than_max_rejected_fail_the_batch(project, api, tolerance, code):
    api.serve([*numbered(98), {"id": 1.5}, {}])
    project.pipeline(max_rejected=tolerance)
    outcome = project.run(code=code)
    assert (outcome["extracted"], outcome["rejected"]) == (100, 2)
    assert project.has_table() == (code == 0)
    assert project.sql("SELECT count(*) FROM tidegate.rejects") == [(2,)]


def test_a_record_that_cannot_be_read_is_rejected_alone(project, api):
    api.serve(b'[{"id": 1}, {"id": 2, "t": "caf\xe9"}, null, 7, {"id": 1' + b"0" * 5000 + b"}]")
    project.pipeline({"t": "text"}, key=[], max_rejected=4)
    assert project.run().counts() == (5, 1, 4, 0)


def test_a_required_column_rejects_a_missing_value(project, api):
    api.serve([{"id": 1, "t": ""}, {"id": 2}])
    project.pipeline({"t": {"type": "text", "required": True}})
    assert "t = null is not allowed in a required column" in project.run(code=65)["error"]


def test_a_column_that_is_always_null_has_its_declared_type(project, api):
    api.serve(numbered(1))
    kinds = ["numeric(18,2)", "uuid", "jsonb", "text[]", "date", "double precision", "boolean", "smallint"]
    project.pipeline({f"c{number}": kind for number, kind in enumerate(kinds)})
    project.run()
    query = (
        "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'shop.items'::regclass"
    )
    assert project.sql(f"{query} AND attname ~ '^c[0-9]' ORDER BY attnum") == [(kind,) for kind in kinds]


def test_a_key_that_comes_twice_gives_one_row_the_newest(project, api, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 2)
    versions = [
        (1, 5, "new"),
        (2, 1, "first"),
        (1, 4, "old"),
        (3, 1, "dated"),
        (2, 1, "last"),
        (3, None, "undated"),
    ]
    api.serve([{"id": key, "n": version, "v": value} for key, version, value in versions])
    project.pipeline({"n": "integer", "v": "text"}, {"incremental": {"column": "n"}})
    assert project.run().counts() == (6, 3, 0, 3)
    assert project.rows("id, v") == [(1, "new"), (2, "last"), (3, "dated")]


def test_keys_that_postgres_holds_equal_are_duplicates(project, api):
    api.serve('[{"id": 1.0}, {"id": 1.00}, {"id": 10}, {"id": 1e1}]')
    project.pipeline({"id": "numeric"})
    assert project.run().counts() == (4, 2, 0, 2)


def test_paths_reach_into_objects_and_lists(project, api):
    api.serve([{"id": 1, "a b": {"c": [1, 2, 3]}, "x.y": 4}, {"id": 2, "a b": None}])
    paths = {"first": "a b.c[0]", "last": "a b.c[-1]", "beyond": "a b.c[3]", "dotted": '["x.y"]'}
    project.pipeline({name: {"type": "integer", "from": path} for name, path in paths.items()})
    project.run()
    assert project.rows("first, last, beyond, dotted") == [(1, 3, None, 4), (None,) * 4]
