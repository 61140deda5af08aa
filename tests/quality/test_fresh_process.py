"""A command imports only parts of GX and its libraries. This process has them whole, and would miss a gap."""

import json
import re
import subprocess
import sys

from tidegate.config.suite import VOCABULARY

COLUMNS = {"n": "integer", "t": "text", "at": "timestamptz", "due": "date"}
RECORDS = [
    {"id": 1, "n": 1, "t": "1", "at": "2026-01-01T10:00:00Z", "due": "2026-01-01"},
    {"id": 2, "n": 1, "t": "b", "at": "2026-01-02T10:00:00Z", "due": "2026-01-01"},
    {"id": 3, "n": -7},
]
IN_BOTH = """
    column_distinct_values_to_be_in_set: column: n, value_set: [1]
    column_distinct_values_to_contain_set: column: n, value_set: [2]
    column_distinct_values_to_equal_set: column: n, value_set: [1]
    column_max_to_be_between: column: n, max_value: 0
    column_mean_to_be_between: column: n, min_value: 0
    column_median_to_be_between: column: n, max_value: 0
    column_min_to_be_between: column: n, min_value: 0
    column_most_common_value_to_be_in_set: column: n, value_set: [2]
    column_pair_values_a_to_be_greater_than_b: column_A: n, column_B: id
    column_pair_values_to_be_equal: column_A: n, column_B: id
    column_pair_values_to_be_in_set: column_A: n, column_B: id, value_pairs_set: [[1, 1]]
    column_proportion_of_non_null_values_to_be_between: column: t, min_value: 0.9
    column_proportion_of_unique_values_to_be_between: column: n, min_value: 0.9
    column_quantile_values_to_be_between: column: n, quantile_ranges: {quantiles: [1], value_ranges: [[2, 3]]}
    column_stdev_to_be_between: column: n, max_value: 1
    column_sum_to_be_between: column: n, min_value: 0
    column_to_exist: column: n
    column_unique_value_count_to_be_between: column: n, max_value: 1
    column_value_lengths_to_be_between: column: t, min_value: 2
    column_value_lengths_to_equal: column: t, value: 2
    column_value_z_scores_to_be_less_than: column: n, threshold: 1, double_sided: true
    column_values_to_be_between: column: n, min_value: 0, row_condition: id > 1, condition_parser: pandas
    column_values_to_be_in_set: column: n, value_set: [1], result_format: BOOLEAN_ONLY
    column_values_to_be_null: column: t
    column_values_to_be_unique: column: n
    column_values_to_match_regex: column: t, regex: b
    column_values_to_match_regex_list: column: t, regex_list: [b]
    column_values_to_not_be_in_set: column: n, value_set: [1]
    column_values_to_not_be_null: column: t
    column_values_to_not_match_regex: column: t, regex: b
    column_values_to_not_match_regex_list: column: t, regex_list: [b]
    compound_columns_to_be_unique: column_list: [n, due]
    multicolumn_sum_to_equal: column_list: [n, id], sum_total: 2
    multicolumn_values_to_be_equal: column_list: [n, id]
    select_column_values_to_be_unique_within_record: column_list: [n, id]
    table_column_count_to_be_between: max_value: 1
    table_column_count_to_equal: value: 1
    table_columns_to_match_ordered_list: column_list: [id]
    table_columns_to_match_set: column_set: [id]
    table_row_count_to_be_between: max_value: 1
    table_row_count_to_equal: value: 1
"""
IN_BATCH = """
    column_kl_divergence_to_be_less_than: column: id, threshold: 0.01, partition_object: {bins: [0, 2, 4], weights: [0.9, 0.1]}
    column_type_to_be: column: n, type_: float64
    column_values_to_be_dateutil_parseable: column: t
    column_values_to_be_decreasing: column: id
    column_values_to_be_in_type_list: column: t, type_list: [int]
    column_values_to_be_increasing: column: n
    column_values_to_be_json_parseable: column: t
    column_values_to_be_of_type: column: t, type_: int
    column_values_to_match_json_schema: column: n, json_schema: {type: object}
    column_values_to_match_strftime_format: column: t, strftime_format: '%Y'
    column_values_to_not_be_outliers: column: n, multiplier: 0.1
"""  # noqa: E501
IN_TABLE = """
    column_values_to_match_like_pattern: column: t, like_pattern: b
    column_values_to_match_like_pattern_list: column: t, like_pattern_list: [b]
    column_values_to_not_match_like_pattern: column: t, like_pattern: b
    column_values_to_not_match_like_pattern_list: column: t, like_pattern_list: [b]
    query_results_to_match_comparison: base_query: SELECT 1, comparison_query: SELECT 2
    table_row_count_to_equal_other_table: other_table_name: pg_catalog.pg_class
    unexpected_rows_expectation: unexpected_rows_query: 'SELECT id FROM {batch}'
"""


FUNCTION = """
import pyarrow as pa

def read(context):
    yield pa.table({"id": [1], "seen": pa.array([{"at": 1}], pa.struct({"at": pa.timestamp("ns")}))})
"""


def warnings(lines, scope):
    for line in lines.split("\n"):
        if line:
            name, kwargs = line.strip().split(": ", 1)
            name = name if name.startswith("unexpected") else f"expect_{name}"
            yield f"{{type: {name}, kwargs: {{{kwargs}}}, severity: warning, scope: {scope}}}"


def fresh(stage):
    command = [sys.executable, "-m", "tidegate.cli", stage, "items", "--batch", "b1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_expectation_is_judged_and_reported(project, api):
    asked = [*warnings(IN_BOTH + IN_BATCH, "batch"), *warnings(IN_BOTH + IN_TABLE, "table")]
    project.pipeline(COLUMNS)
    project.write("dq/items.yml", f"expectations: [{', '.join(asked)}]")
    api.serve(RECORDS)
    project.stages("extract transform", "b1")

    fresh("validate")
    fresh("load")

    reports = project.objects("reports")
    findings = json.loads(reports["items/b1/verdict.json"])["findings"]
    assert {one["type"] for one in findings} == set(json.loads(VOCABULARY.read_text()))
    assert {one["type"] for one in findings if one["success"]} == {"expect_column_to_exist"}
    assert [one for one in findings if "could not" in one["detail"]] == []
    marks = re.findall(b'<i class="[^"]*fa-(?:times|check-circle)', reports["items/b1/report.html"])
    assert len(marks) == len(findings) + 1  # and one for the whole


def test_a_transform_does_not_take_a_null_time_for_the_year_1(project, api):
    project.pipeline(COLUMNS, max_rejected=3)
    kwargs = {"column": "n", "min_value": 0, "row_condition": "at.dt.date < due"}
    project.suite({"type": "expect_column_values_to_be_between", "kwargs": kwargs, "on_failure": "reject"})
    api.serve([{"id": 1, "n": -1, "due": "2027-01-01"}, RECORDS[1] | {"n": -1, "due": "2027-01-01"}])
    project.stages("extract", "b1")

    assert fresh("transform")["rejected"] == 1


def test_a_transform_reads_nanoseconds_inside_a_struct(project):
    table = {"name": "shop.items", "key": ["id"], "columns": {"id": "bigint", "seen": "jsonb"}}
    source = {"type": "python", "function": "sources.frames:read"}
    project.write("sources/frames.py", FUNCTION)
    project.write("pipelines/items.yml", {"source": source, "table": table})
    project.stages("extract", "b1")

    fresh("transform")

    project.stages("validate load", "b1")
    assert project.rows("seen") == [{"at": "1970-01-01T00:00:00.000000001"}]
