"""A batch that is judged in parts gets the verdict, the counts and the rows that it gets whole."""

import errno
import gc
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tidegate.config import documents
from tidegate.config.suite import Expectation
from tidegate.config.table import Table
from tidegate.quality import parts
from tidegate.quality.gate import Gate
from tidegate.quality.values import Values
from tidegate.transform.arrays import to_array
from tidegate.transform.json_body import decode

VALUES = {
    "bigint": ["1", "2", "3", "9007199254740993", "9007199254740992"],
    "numeric": ["1", "1.00", "2", "1e400", "12345678901234567.89", "12345678901234567.88"],
    "numeric(9,2)": ["1", "0.1", "0.2", "-7.25"],
    "double precision": ["1", "0.1", "0.0", "-0.0", "1e17", "0.7"],
    "text": ['"1"', '"a"', '"é"', '""', '"None"'],
    "boolean": ["true", "false"],
    "timestamptz": ['"2026-01-01T00:00:00Z"', '"2026-01-01T00:00:00.000001Z"', '"1999-05-05T10:00:00Z"'],
    "jsonb": ['{"a": 1, "b": 2}', '{"b": 2.0, "a": 1}', "[1]"],
    "text[]": ['["a"]', "[]", '["a", "b"]'],
}
ASKED = [
    "column_values_to_not_be_null: column: v, mostly: MOSTLY",
    "column_values_to_be_between: column: v, max_value: VALUE, mostly: MOSTLY",
    "column_values_to_be_in_set: column: v, value_set: [VALUE], mostly: MOSTLY",
    "column_values_to_match_regex: column: v, regex: '1'",
    "column_values_to_be_of_type: column: v, type_: str",
    "column_values_to_be_unique: column: v, mostly: MOSTLY",
    "column_type_to_be: column: v, type_: int64",
    "compound_columns_to_be_unique: column_list: [v, w.n]",
    "column_values_to_be_increasing: column: v, mostly: MOSTLY",
    "column_values_to_be_decreasing: column: v, strictly: true",
    "column_pair_values_to_be_equal: column_A: v, column_B: u, mostly: MOSTLY",
    "column_value_z_scores_to_be_less_than: column: w.n, threshold: 1, double_sided: true",
    "column_min_to_be_between: column: v, min_value: VALUE",
    "column_max_to_be_between: column: v, max_value: VALUE",
    "column_sum_to_be_between: column: v, max_value: VALUE",
    "column_mean_to_be_between: column: v, max_value: VALUE",
    "column_median_to_be_between: column: v, max_value: VALUE",
    "column_distinct_values_to_equal_set: column: v, value_set: [VALUE]",
    "column_unique_value_count_to_be_between: column: v, max_value: 2",
    "column_proportion_of_unique_values_to_be_between: column: w.n, min_value: MOSTLY",
    "column_proportion_of_non_null_values_to_be_between: column: v, min_value: MOSTLY",
    "table_row_count_to_be_between: max_value: 30",
]
CONDITIONS = ["", "", "`w.n` > 12", "`w.n` > `w.n`.mean()", "`w.n`.diff() > 0", "id > 40", "id < 0"]
ROWS = 48


def written(file, kind, chance):
    types = {"id": "bigint", "v": kind, "u": kind, "w.n": "integer"}
    table = Table.model_validate({"name": "t", "key": ["id"], "columns": {"id": "bigint"}})
    columns = Table.model_validate({"name": "t", "columns": {k[0]: one for k, one in types.items()}}).columns
    table = table.model_copy(update={"columns": dict(zip(types, columns.values(), strict=True))})

    def column(name, choices):
        values = [chance.choice([*choices, "null"]) for _ in range(ROWS)]
        values[8:16] = ["null"] * 8
        return to_array(table.columns[name], decode(f"[{','.join(values)}]"))[0]

    arrays = {name: column(name, VALUES[kind]) for name in "vu"}
    arrays |= {"id": pa.array(range(ROWS)), "w.n": column("w.n", list(map(str, range(40))))}
    pq.write_table(pa.table(arrays), file, row_group_size=4)
    return table


@pytest.mark.parametrize("kind", VALUES)
def test_parts_add_up_to_the_whole(kind, tmp_path, monkeypatch):
    chance, gate, file, judged = random.Random(kind), Gate(), tmp_path / "rows.parquet", 0
    monkeypatch.setattr(parts, "PART_ROWS", 8)
    with parts.rows_in(file, written(file, kind, chance)) as rows:
        assert len(rows.parts) == 6
        for asked in ASKED:
            name, kwargs = asked.split(": ", 1)
            kwargs = kwargs.replace("VALUE", chance.choice(VALUES[kind]))
            kwargs = kwargs.replace("MOSTLY", chance.choice(["1", "0.6", "0.3"]))
            if (condition := chance.choice(CONDITIONS)) and name != "column_type_to_be":
                kwargs += f", row_condition: '{condition}', condition_parser: pandas"
            expectation = documents.parse(Expectation, f"{{type: expect_{name}, kwargs: {{{kwargs}}}}}", "dq")

            def outcome(rows, expectation=expectation):
                finding, result, failing = gate.validate(expectation, rows)
                return finding, result and result.result, list(rows.texts(finding.columns, failing))

            found = outcome(rows)
            assert found == outcome(replace(rows, split=())), expectation
            judged += found[1] is not None
    assert judged > len(ASKED) / 2


def test_a_full_disk_is_no_finding(tmp_path, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    file = tmp_path / "rows.parquet"
    monkeypatch.setattr(parts, "PART_ROWS", 8)
    monkeypatch.setattr(parts.tempfile, "TemporaryFile", full)
    unique = Expectation(type="expect_column_values_to_be_unique", kwargs={"column": "v"}, severity="warning")
    with (
        parts.rows_in(file, written(file, "bigint", random.Random(1))) as rows,
        pytest.raises(OSError, match="No space"),
    ):
        Gate().validate(unique, rows)


@pytest.fixture
def cycles():
    """Gives what only Python's collector could free, which a command seldom runs."""

    def collect():
        gc.collect()
        return gc.garbage

    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield collect
    gc.set_debug(0)
    gc.garbage.clear()


def test_only_a_statistic_of_order_or_spread_reads_a_whole_column_and_no_part_is_kept(
    tmp_path, monkeypatch, cycles
):
    gate, file, whole = Gate(), tmp_path / "rows.parquet", []
    monkeypatch.setattr(parts, "PART_ROWS", 8)
    with parts.rows_in(file, written(file, "bigint", random.Random(1))) as rows:
        for asked in ASKED:
            name, kwargs = asked.replace("VALUE", "1").replace("MOSTLY", "1").split(": ", 1)
            expectation = documents.parse(Expectation, f"{{type: expect_{name}, kwargs: {{{kwargs}}}}}", "dq")
            watched = replace(rows, read=lambda column, name=name: whole.append(name) or rows.read(column))
            assert gate.validate(expectation, watched)[1] is not None
    assert set(whole) == {"column_value_z_scores_to_be_less_than"}
    assert not [
        one for one in cycles() if isinstance(one, Values | pd.Series | pd.DataFrame) and np.size(one)
    ]
