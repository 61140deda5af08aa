import json
import re
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.fake_api import numbered
from tidegate.config import documents
from tidegate.config.suite import Expectation
from tidegate.config.table import Table
from tidegate.quality.gate import Gate
from tidegate.quality.values import Rows
from tidegate.stores import secrets
from tidegate.transform.arrays import to_array
from tidegate.transform.json_body import decode

POSITIVE = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}}


@pytest.fixture(scope="module")
def gate():
    return Gate()


def finding_of(gate, kind, values, name, kwargs):
    table = Table.model_validate({"name": "t", "columns": {"v": kind, "w": kind}})
    array, refused = to_array(table.columns["v"], decode(values))
    assert not refused
    columns = {"v": pa.chunked_array([array]), "w": pa.chunked_array([array[::-1]])}
    column = "" if "column" in kwargs or "table" in name else "column: v, "
    expectation = documents.parse(Expectation, f"{{type: expect_{name}, kwargs: {{{column}{kwargs}}}}}", "dq")
    return gate.validate(expectation, Rows(table, len(array), columns.__getitem__))[0]


BETWEEN, IN_SET = "column_values_to_be_between", "column_values_to_be_in_set"
WIDE = "[12345678901234567.89, 12345678901234567.88, null]"
BIG = "[9007199254740993, 9007199254740992, null]"
NOT_IN_SET, COMMONEST = "column_values_to_not_be_in_set", "column_most_common_value_to_be_in_set"
MEDIAN, PAIR, NEITHER = "column_median_to_be_between", "column_A: v, column_B: w", "ignore_row_if: neither"
TOP = "{quantiles: [1], value_ranges: [[0, 9007199254740992]]}"
TIMES = '["2026-01-01T23:59:59.999999Z", null]'


@pytest.mark.parametrize(
    ("kind", "values", "name", "kwargs", "passes"),
    [
        ("numeric(18,2)", "[0.3, 0.7]", BETWEEN, "min_value: 0.3, max_value: 0.7", True),
        ("numeric(18,2)", "[0.3]", BETWEEN, "min_value: 0.3, strict_min: true", False),
        ("numeric(18,2)", "[19.99, null]", IN_SET, "value_set: [19.99]", True),
        ("numeric(19,2)", WIDE, BETWEEN, "max_value: 12345678901234567.88", False),
        ("numeric(19,2)", WIDE, BETWEEN, "max_value: 12345678901234567.89", True),
        ("numeric", WIDE, "column_values_to_be_unique", "", True),
        ("numeric", WIDE, IN_SET, "value_set: [12345678901234567.88]", False),
        ("numeric", WIDE, "column_max_to_be_between", "max_value: 12345678901234567.88", False),
        ("numeric", WIDE, "column_unique_value_count_to_be_between", "min_value: 2, max_value: 2", True),
        ("numeric", "[0.1, 0.2]", "column_sum_to_be_between", "min_value: 0.3, max_value: 0.3", True),
        ("numeric(9,2)", "[0.1, 0.2]", "column_mean_to_be_between", "max_value: 0.15", True),
        ("numeric(9,2)", "[0.1, 0.2]", "column_sum_to_be_between", "max_value: 0.29", False),
        (
            "numeric(9,2)",
            "[0.1, 0.2]",
            "multicolumn_sum_to_equal",
            "column_list: [v, w], sum_total: 0.3",
            True,
        ),
        ("numeric(9,2)", "[1.1]", "column_values_to_match_regex", r"regex: '^1\.10$'", True),
        ("bigint", BIG, "column_values_to_be_unique", "", True),
        ("bigint", BIG, BETWEEN, "max_value: 9007199254740992", False),
        ("bigint", "[1, null]", "column_values_to_be_of_type", "type_: int64", True),
        ("bigint", "[1, null]", "column_values_to_be_in_type_list", "type_list: [int, int64]", True),
        ("bigint", BIG, "column_proportion_of_non_null_values_to_be_between", "min_value: 0.9", False),
        ("timestamptz", TIMES, "column_proportion_of_unique_values_to_be_between", "min_value: .9", True),
        ("bigint", "[12, null]", "column_value_lengths_to_equal", "value: 2", True),
        ("bigint", "[1, -1, 2, 3]", BETWEEN, "min_value: 0, mostly: 0.75", True),
        ("bigint", "[1, 2]", "column_pair_values_a_to_be_greater_than_b", "column_A: v, column_B: w", False),
        ("bigint", "[1, 5]", BETWEEN, "min_value: 5, row_condition: w < 2, condition_parser: pandas", True),
        ("bigint", "[1, 2, 3]", "table_row_count_to_equal", "value: 3", True),
        ("bigint", "[1]", "table_columns_to_match_ordered_list", "column_list: [v, w]", True),
        ("text", '["", "NA", "null", "NaN"]', "column_values_to_not_be_null", "", True),
        ("text", '["404"]', IN_SET, "value_set: [404]", True),
        ("text", '["ab"]', "column_values_to_match_regex", "regex: 'a(?=b)'", True),
        ("boolean", "[true, null]", IN_SET, "value_set: [true]", True),
        ("date", '["9999-12-31", null]', BETWEEN, "min_value: 2026-01-01", True),
        ("date", '["2026-01-01"]', IN_SET, "value_set: [2026-01-01]", True),
        ("timestamptz", TIMES, BETWEEN, "max_value: 2026-01-02, strict_max: true", True),
        ("timestamptz", TIMES, BETWEEN, "min_value: '2026-01-02T01:00:00+01:00'", False),
        ("timestamp", '["0001-01-01T00:00:00"]', "column_min_to_be_between", "min_value: 2000-01-01", False),
        (
            "jsonb",
            '[{"a": 1}, [1]]',
            "column_values_to_match_json_schema",
            "json_schema: {type: object}",
            False,
        ),
        ("text[]", '[["a"], [], null]', "column_values_to_be_unique", "", True),
        ("text[]", '[["a"], []]', NOT_IN_SET, "value_set: [[]]", False),
        ("jsonb", '[{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]', "column_values_to_be_unique", "", False),
        ("jsonb", '[{"a": 1}]', NOT_IN_SET, """value_set: ['{"a": 1}']""", False),
        ("date", '["2026-01-02"]', BETWEEN, "min_value: 2026-01-02T12:00:00", False),
        ("date", '["2026-01-02", "2026-01-04"]', MEDIAN, "max_value: 2026-01-03", True),
        ("timestamptz", TIMES, COMMONEST, "value_set: ['2026-01-01T23:59:59.999999Z']", True),
        ("numeric", WIDE, MEDIAN, "max_value: 12345678901234567.88", False),
        ("bigint", BIG, "column_stdev_to_be_between", "max_value: 0.5", False),
        ("bigint", BIG, "column_quantile_values_to_be_between", f"quantile_ranges: {TOP}", False),
        ("bigint", "[1, 2, 3]", "column_values_to_not_be_outliers", "", True),
        ("bigint", "[null]", "column_pair_values_a_to_be_greater_than_b", f"{PAIR}, {NEITHER}", False),
        ("date", '["2026-01-02", null]', "column_values_to_be_of_type", "type_: object", True),
        ("timestamptz", TIMES, "column_values_to_be_of_type", "type_: Timestamp", True),
        ("numeric(18,8)", "[0]", "column_values_to_not_match_regex", r"regex: '^0\.0+$'", False),
    ],
)
def test_the_verdict_is_that_on_the_exact_values(gate, kind, values, name, kwargs, passes):
    finding = finding_of(gate, kind, values, name, kwargs)
    assert finding.success == passes, finding.detail
    assert "could not validate" not in finding.detail


@pytest.mark.parametrize(
    ("kind", "values", "condition", "count"),
    [
        ("integer", "[1, 2, 3, null]", "1 < v <= 3 & v != w", 2),
        ("integer", "[-3, 2, 3, null]", "v % 2 == 1", 2),
        ("integer", "[-3, 2, 3, null]", "abs(v) > 2 and -v // 2 == -2", 1),
        ("integer", "[1, 2, 9, null]", "v > v.mean() or v.fillna(0) == 0", 2),
        ("integer", "[1, 4, 9]", "sqrt(v).between(1, 3, inclusive='neither') | (v == v.max())", 2),
        ("integer", "[1, 2, null]", "v == None or v.isin([2])", 2),
        ("integer", "[1, 1, 1, 9]", "v > v.mean() + 1.1 * v.std()", 1),
        ("integer", "[1]", "v > v.mean() + 1.1 * v.std()", 0),
        ("integer", "[1, 1, 2]", "v.duplicated()", 1),
        ("numeric(9,2)", "[0.1, 0.2]", "v + w == 0.3 and v / 3 < 1 / 20", 1),
        ("numeric", "[0.1, 0.26, null]", "v.round(1) == 0.3 or v.fillna(5) * 3 == 0.3", 2),
        ("double precision", "[0.1, 0.5, null]", "v * 2 == 0.2 or v.fillna(0.7) > 0.6", 2),
        ("bigint", BIG, "v - 1 == 9007199254740992", 1),
        ("text", '["ab", "b", null]', "v.str.startswith('a') or v.str.len() == 1", 2),
        ("text", '["Ab", "b", null]', "~v.str.lower().str.contains('^a') and v.str[:1] == 'b'", 1),
        ("text", '["007", "7", null]', "v == 007 or v + 'x' == ['7x']", 2),
        ("text", '["a@x.org", "b", null]', "v.str.split('@').str[1] == 'x.org'", 1),
        ("text", '["a@x.org", "b", null]', "v.str.split('@').str.len() == 1", 1),
        ("text", '["b"]', "v.str.split('@').str[1] != 'x.org'", 1),
        ("text", "[null]", "v.str.split('@').str[1] == 'x.org'", 0),
        ("text", '["2026-10-11"]', "v == 2026-10-11", 1),
        ("date", '["2026-01-02", "2025-01-02"]', "v > 2026-01-01", 1),
        ("boolean", "[true, false, null]", "not v", 2),
        ("date", '["2026-01-02", "2025-01-02", null]', "v.dt.year == 2026", 1),
        ("date", '["2026-01-05", "2026-01-02"]', "(v - w).dt.days == 3 and v - w > '2 days'", 1),
        ("timestamptz", TIMES, "v.dt.date == '2026-01-01' and v == v.max()", 1),
        ("uuid", '["3f2504e0-4f89-11d3-9a0c-0305e82c3301"]', "v == '3F2504E04F8911D39A0C0305E82C3301'", 1),
    ],
)
def test_a_condition_may_calculate_and_call_the_methods_of_pandas(gate, kind, values, condition, count):
    kwargs = f"value: {count}, row_condition: {json.dumps(condition)}"
    finding = finding_of(gate, kind, values, "table_row_count_to_equal", kwargs)
    assert finding.success, finding.detail


@pytest.mark.parametrize(
    ("kind", "values", "condition", "cause"),
    [
        ("text", '["10"]', "v > 9", "10 is less than 9"),
        ("text", '["a vip"]', "'vip' in v", ".str.contains"),
        ("text[]", '[["vip"]]', "v == 'vip'", "is not a list"),
    ],
)
def test_a_condition_that_would_miss_the_rows_that_it_means_is_refused(gate, kind, values, condition, cause):
    kwargs = f"value: 0, row_condition: {json.dumps(condition)}"
    finding = finding_of(gate, kind, values, "table_row_count_to_equal", kwargs)
    assert (finding.success, cause in finding.detail) == (False, True)


def test_a_batch_that_holds_a_secret_still_shows_its_count_and_no_value(gate, monkeypatch):
    monkeypatch.setattr(secrets, "_patterns", {})
    monkeypatch.setattr(secrets, "_telltales", set())
    secrets.protect("hunter22")
    table = Table.model_validate({"name": "t", "columns": {"v": "text"}})
    rows = Rows(table, 1, lambda _: pa.chunked_array([["hunter22"]]), may_quote=False)
    count = Expectation(type="expect_table_row_count_to_equal", kwargs={"value": 2})
    mean = Expectation(type="expect_column_mean_to_be_between", kwargs={"column": "v", "min_value": 1})

    assert gate.validate(count, rows)[0].detail.startswith("observed 1;")
    assert "Could not convert '***'" in gate.validate(mean, rows)[0].detail


def test_nan_in_a_mart_is_no_null_and_sorts_last_as_in_postgres(gate):
    table = Table.model_validate({"name": "t", "columns": {"v": "double precision"}})
    rows = Rows(table, 2, lambda _: pa.chunked_array([[1, float("nan")]]))
    for name in (BETWEEN, "column_max_to_be_between", "column_mean_to_be_between"):
        expectation = Expectation(type=f"expect_{name}", kwargs={"column": "v", "max_value": 5})
        assert not gate.validate(expectation, rows)[0].success


@pytest.mark.parametrize(
    "condition",
    [
        {
            "row_condition": 'col("id") == 9 or col("day") == "2026-01-02"',
            "condition_parser": "great_expectations",
        },
        {"row_condition": {"type": "comparison", "column": {"name": "id"}, "operator": ">", "parameter": 1}},
    ],
)
def test_a_failure_under_a_condition_quotes_the_row_that_met_it(project, api, condition):
    api.serve([{"id": 1, "amount": -1, "day": "2026-01-01"}, {"id": 2, "amount": -2, "day": "2026-01-02"}])
    project.pipeline({"amount": "integer", "day": "date"})
    project.suite(POSITIVE | {"kwargs": POSITIVE["kwargs"] | condition})
    assert "1 of 1 rows fail, such as (id=2, amount=-2)" in project.run(code=65)["error"]


def test_an_observed_value_is_reported_as_it_is_in_the_column(gate):
    assert (
        "observed 12345678901234567.89"
        in finding_of(gate, "numeric", WIDE, "column_max_to_be_between", "max_value: 1").detail
    )
    assert (
        "observed 0.3;"
        in finding_of(gate, "numeric", "[0.1, 0.2]", "column_sum_to_be_between", "min_value: 1").detail
    )


def test_a_failed_gate_names_each_expectation_and_changes_nothing(project, api):
    api.serve([{"id": 1, "amount": 5}, {"id": 2, "amount": -1.5}, {"id": 3}])
    project.pipeline({"amount": "numeric(9,2)"})
    project.suite(POSITIVE, {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "amount"}})
    error = project.run(code=65)["error"]
    assert "to_be_between on amount: 1 of 3 rows fail, such as (id=2, amount=-1.50)" in error
    assert "to_not_be_null on amount: 1 of 3 rows fail, such as (id=3, amount=null)" in error
    assert not project.has_table()
    assert project.sql("SELECT status, stage, error FROM tidegate.runs") == [("failed", "validate", error)]
    [verdict] = [
        json.loads(content) for key, content in project.objects("reports").items() if "verdict" in key
    ]
    assert verdict["passed"] is False


def test_a_warning_loads_and_is_reported(project, api):
    api.serve([{"id": 1, "amount": -1}])
    project.pipeline({"amount": "numeric"})
    project.suite(POSITIVE | {"severity": "warning"})
    assert "to_be_between" in project.run()["warnings"][0]
    assert project.rows("amount") == [Decimal(-1)]


def test_the_gate_validates_the_rows_that_are_left_without_duplicates(project, api):
    api.serve([{"id": 1, "amount": -1}, {"id": 1, "amount": 1}])
    project.pipeline({"amount": "numeric"}, on_duplicate="last")
    project.suite(POSITIVE, {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id"}})
    assert project.run().counts() == (2, 1, 0, 1)


@pytest.mark.parametrize(
    ("expectation", "cause"),
    [
        (
            POSITIVE | {"type": "expect_column_values_to_be_betwen"},
            "Did you mean 'expect_column_values_to_be_between'",
        ),
        (POSITIVE | {"kwargs": {"column": "amount", "min_valu": 0}}, "Did you mean 'min_value'"),
        (POSITIVE | {"kwargs": {"column": "amont", "min_value": 0}}, "Did you mean 'amount'"),
        (POSITIVE | {"kwargs": {"column": "amount", "min_value": "low"}}, "'low' is not a number"),
        (POSITIVE | {"kwargs": {"column": "amount"}}, "cannot both be None"),
        *(
            (POSITIVE | {"kwargs": POSITIVE["kwargs"] | {"row_condition": condition}}, cause)
            for condition, cause in {
                "amont > 1": "Did you mean 'amount'",
                "id == 'one'": "'one' is not a number",
                "id == 1 xor id == 2": "cannot be read",
                "id.astype('str') == '1'": "cannot be evaluated exactly",
            }.items()
        ),
        (
            {"type": f"expect_{NOT_IN_SET}", "kwargs": {"column": "id", "value_set": [None]}},
            "passes over nulls",
        ),
        (
            {"type": "expect_column_values_to_match_regex", "kwargs": {"column": "id", "regex": "("}},
            "missing )",
        ),
    ],
)
def test_a_mistake_in_a_suite_is_a_configuration_error(project, api, expectation, cause):
    api.serve(numbered(1))
    project.pipeline({"amount": "numeric"})
    project.suite(expectation | {"severity": "warning"})
    for message in (project.run(code=78)["error"], project.tidegate("check", code=78).log):
        assert re.match(r"dq/items.yml:\d+: ", message)
        assert cause in message


def test_each_batch_gets_data_docs_in_which_the_sources_text_stays_text(project, api):
    api.serve([{"id": 1, "v": "<script>alert(1)</script> $x", "n": 12345678901234567891}])
    project.pipeline({"v": "text", "n": "numeric"})
    project.suite(
        {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "v", "value_set": ["a"]}},
        {
            "type": "expect_column_most_common_value_to_be_in_set",
            "kwargs": {"column": "v", "value_set": ["a"]},
        },
        {"type": "expect_column_max_to_be_between", "kwargs": {"column": "n", "max_value": 77}},
    )
    batch = project.run(code=65)["batch"]
    page = project.objects("reports")[f"items/{batch}/report.html"].decode()
    assert page.count("&lt;script&gt;alert(1)") == 3
    assert [text for text in ("12345678901234567891", "77", f"batch {batch}") if text not in page] == []
    assert [text for text in ("<script", "http://", "https://") if text in page] == []


def test_wide_integers_stay_distinct_beside_a_text_column(project, api):
    api.serve([{"id": 2**62 + number, "v": "a"} for number in range(3)])
    project.pipeline({"v": "text"})
    project.suite({"type": "expect_compound_columns_to_be_unique", "kwargs": {"column_list": ["id", "v"]}})
    assert project.run()["loaded"] == 3


def test_a_transform_leaves_out_sqlalchemy_and_still_evaluates_a_condition(project, api):
    def imports_of(*words):
        command = [sys.executable, "-X", "importtime", "-m", "tidegate.cli", *words]
        ended = subprocess.run(command, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr[-1000:]
        return ended.stderr

    api.serve([{"id": 1, "amount": 1}, {"id": 2, "amount": -1}, {"id": 3, "amount": None}])
    project.pipeline({"amount": "integer"}, max_rejected=1)
    project.stages("extract transform", "b1")
    kwargs = POSITIVE["kwargs"] | {
        "row_condition": "amount.fillna(0).abs() > 0",
        "condition_parser": "pandas",
    }
    project.suite(POSITIVE | {"kwargs": kwargs, "on_failure": "reject"})
    assert " sqlalchemy.util.preloaded" not in imports_of("transform", "items", "--batch", "b1", "--again")
    project.stages("validate load", "b1")
    assert project.rows() == [1, 3]


def test_an_expectation_that_needs_scipy_and_a_chart_runs_in_a_new_process(project, api):
    project.pipeline({"kind": "text"})
    partition = {"values": ["a", "b"], "weights": [0.5, 0.5]}
    kwargs = {"column": "kind", "partition_object": partition, "threshold": 0.1}
    project.suite({"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": kwargs})
    api.serve([{"id": number, "kind": "a"} for number in range(10)])
    ended = subprocess.run(
        [sys.executable, "-m", "tidegate.cli", "run", "items"], capture_output=True, text=True
    )
    assert (ended.returncode, "observed 0.693" in ended.stderr) == (65, True), ended.stderr
