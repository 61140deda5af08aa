"""Columns that stay in Arrow give what their values give one by one, to the last reject."""

import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.files.reading import read
from tidegate.config.project import Definition
from tidegate.config.window import Window
from tidegate.errors import BadData
from tidegate.sources.files import reader, readings, text
from tidegate.sources.files.contents import read_file
from tidegate.sources.files.sheet import Sheet
from tidegate.transform.arrays import from_texts, one_by_one
from tidegate.transform.fields import FieldCounter
from tidegate.transform.rows import Columns, type_piece

NOW = datetime(2026, 1, 1, tzinfo=UTC)
NUMBERS = [
    "smallint",
    "bigint",
    "numeric",
    "numeric(6,2)",
    "numeric(38,9)",
    "numeric(60,3)",
    "double precision",
]
TIMES = [
    *["date", "timestamp", "timestamptz"],
    *[{"type": kind, "timezone": "Europe/Amsterdam"} for kind in ("date", "timestamp", "timestamptz")],
    {"type": "timestamptz", "format": "epoch_s"},
    {"type": "date", "format": "%d.%m.%Y"},
]
NULLING = [
    {"type": kind, "null_if": ["1", "true", "nan", "1.0"]} for kind in ("text", "bigint", "double precision")
]
COLUMNS = [*NUMBERS, *TIMES, *NULLING, "text", "boolean", "uuid", "time", "bytea", "jsonb", "text[]"]

DIGITS = ["0", "-0", "1", "007", "-32769", "1.0", "1.50", "1.250", "0.125", "1234.567", "1234567890123456000"]
MOMENTS = ["2026-01-31", "2026-02-30", "2026-01-31 10:00:00", "2026-10-25T02:30:00", "2026-03-29 02:30:00"]
MOMENTS += ["2026-01-31T10:00:00Z", "2026-01-31 10:00:00.123456789+01:00", "2090-07-01 00:00:00.5"]
OTHERS = [
    "",
    " 1",
    "NA",
    "1,5",
    "1e3",
    "0x10",
    "1\n2",
    "nan",
    "true",
    "FALSE",
    "y",
    "é",
    "\0",
    "10:00:00",
    "\\x0a",
]
DAY = 86_400 * 10**6
SOURCES = {
    pa.bool_(): [True, False],
    pa.int8(): [0, 1, -128],
    pa.int64(): [1, 10_000, 20_260_131, 2**53 + 1, -(2**63), 2**63 - 1],
    pa.uint64(): [1, 2**64 - 1],
    pa.float32(): [0.1, 1.0, -0.0, 1e30, float("nan")],
    pa.float64(): [0.1, 1.0, -0.0, 1.005, 1e-7, 1e15, 1e22, 5e-324, 2.0**63, float("inf"), float("nan")],
    pa.decimal128(6, 2): [Decimal(0), Decimal(1), Decimal("-9999.99")],
    pa.decimal128(38, 12): [Decimal(0), Decimal("1E-12"), Decimal("1.5"), Decimal(10_000), Decimal("1E25")],
    pa.decimal128(38, 0): [Decimal(7), Decimal("1E29"), Decimal("9" * 38)],
    pa.decimal256(50, 2): [Decimal("1.25"), Decimal("1E45")],
    pa.date32(): [0, -719_162, -719_163, 2_932_896, 2_932_897],
    pa.timestamp("ms"): [0, -1, 1_792_895_400_000, 2**62],
    pa.timestamp("us", "Asia/Kolkata"): [
        1,
        -719_162 * DAY,
        -719_162 * DAY - 1,
        2_932_897 * DAY - 1,
        2_932_897 * DAY,
    ],
    pa.timestamp("us"): [DAY, -719_162 * DAY, 2_932_897 * DAY - 1],
    pa.timestamp("ns", "UTC"): [0, 1_000, 1, -1, -(2**63)],
    pa.time64("us"): [0, 1],
    pa.string(): DIGITS + MOMENTS + OTHERS,
    pa.dictionary(pa.int8(), pa.string()): ["1", "a", ""],
    pa.binary(): [b"1", b"\xff"],
    pa.list_(pa.string()): [[], ["a", None], ["\0"]],
    pa.null(): [None],
}


def pieces(content, columns, name, **source):
    data = {"source": {"pattern": "**", **source}, "table": {"name": "t", "columns": columns}}
    pipeline = Definition("t", data).pipeline()
    return pipeline, read_file(io.BytesIO(content), name, pipeline.source, pipeline.table, NOW, [])


def column_of(declared):
    return pieces(b"", {"v": declared}, "a.csv")[0].table.columns["v"]


def outcome(content, columns, name, **source):
    pipeline, found = pieces(content, columns, name, **source)
    counter = FieldCounter(pipeline.table)
    try:
        typed = [type_piece(pipeline, piece, Window(), counter) for piece in found]
    except BadData as error:
        return str(error)
    rows = [repr(row) for one in typed for row in one.rows.to_pylist()]  # by which NaN equals itself
    return (
        rows,
        [reject for one in typed for reject in one.rejects],
        sum(one.mended for one in typed),
        counter.shares(),
    )


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def same_as_json(content, columns, name="a.parquet", **source):
    found = outcome(content, columns, name, **source)
    with patch.object(reader, "typed_columns", return_value=None):
        assert found == outcome(content, columns, name, **source), columns
    return found


@pytest.mark.parametrize("kind", SOURCES, ids=str)
@settings(max_examples=25)
@given(data=st.data())
def test_a_typed_parquet_column_gives_what_its_text_gives(kind, data):
    values = data.draw(st.lists(st.sampled_from([*SOURCES[kind], None]), min_size=1, max_size=3))
    content = parquet(v=pa.array(values, kind))

    same_as_json(content, {"v": data.draw(st.sampled_from(COLUMNS))})


def test_a_flat_parquet_file_stays_in_arrow_and_each_reject_shows_its_own_record():
    content = parquet(
        Id=range(9_000), units=[70_000 if n % 101 == 0 else n for n in range(9_000)], more=[1] * 9_000
    )
    columns = {
        "id": "bigint",
        "units": "smallint",
        "day": "date",
        "note": "text",
        "by": {"type": "text", "value": "x"},
    }
    arguments = (content, columns, "day=2026-01-31/a.parquet")

    rows, rejects, _, shares = same_as_json(*arguments, optional=["note"])

    assert (len(rows), len(rejects), set(shares)) == (8_910, 90, {"id", "units", "more", "day"})
    assert {type(piece) for piece in pieces(*arguments, optional=["note"])[1]} == {Columns}


@settings(max_examples=250)
@given(
    st.sampled_from([(DIGITS, NUMBERS + NULLING), (MOMENTS, TIMES), (DIGITS + OTHERS, COLUMNS)]),
    st.sampled_from([{}, {"decimal": "comma"}, {"decimal": "point"}]),
    st.sampled_from(",;"),
    st.data(),
)
def test_plain_cells_give_what_they_give_once_tidied(choices, source, delimiter, data):
    cells = data.draw(st.lists(st.sampled_from([*choices[0], ""]), min_size=1, max_size=3))
    content = "".join(f'{at}{delimiter}"{cell}"\n' for at, cell in [("n", "v"), *enumerate(cells)]).encode()
    arguments = (content, {"v": data.draw(st.sampled_from(choices[1]))}, "a.csv")

    found = outcome(*arguments, **source)

    with patch.object(Sheet, "typed", return_value=None):
        assert found == outcome(*arguments, **source)


@pytest.mark.parametrize("declared", [one for one in COLUMNS if one not in ("jsonb", "text[]")], ids=str)
def test_odd_texts_change_nothing_for_the_plain_ones_beside_them(declared):
    column = column_of(declared)
    for texts in (DIGITS + OTHERS, MOMENTS, MOMENTS[2:], [None, "1\n2"], [None], []):
        assert from_texts(column, pa.array(texts, pa.string())) == one_by_one(column, texts)


@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/Amsterdam", "America/Sao_Paulo", "Pacific/Apia", "Australia/Lord_Howe"]
)
def test_local_times_in_a_column_are_placed_as_each_is_alone(zone):
    column = column_of({"type": "timestamptz", "timezone": zone})
    days = ["1900-01-01", "2011-02-18", "2011-03-25", "2011-10-01", "2011-10-14", "2011-12-28", "2090-10-27"]
    texts = [str(datetime.fromisoformat(day) + timedelta(minutes=30 * n)) for day in days for n in range(200)]

    assert from_texts(column, pa.array(texts)) == one_by_one(column, texts)


@pytest.mark.parametrize("room", [readings.MOST_KEPT, 1_000, 0])
def test_a_reading_goes_on_where_a_look_at_the_whole_file_interrupted_it(monkeypatch, room):
    monkeypatch.setattr(text, "BLOCK", 30)
    monkeypatch.setattr(readings, "MOST_KEPT", room)
    amounts, days = ["1"] * 5 + ["1.250"] * 5 + ["2,5"], ["13/01/2026"] * 8 + ["02/01/2026"] * 3
    content = "".join(f"{n};{amounts[n]};{days[n]}\n" for n in range(11))

    found = read(f"n;v;day\n{content}", {"n": "integer", "v": "numeric(6,1)", "day": "date"})

    assert found.rows == [
        (n, 1 if n < 5 else 1250 if n < 10 else 2.5, date(2026, 1, 13 if n < 8 else 2)) for n in range(11)
    ]


def test_a_file_can_be_read_again_after_a_look_at_the_whole_of_it():
    pipeline, _ = pieces(b"", {"name": "text", "v": "integer"}, "a.csv")
    content = io.BytesIO(b"name,v\na,101\nb,202\nTotal,303\n\nThis report was made for you: enjoy it\n")
    sheet = reader.DroppedFile(content, "a.csv", pipeline.source, pipeline.table).sheet

    assert list(sheet.blocks()) == list(sheet.blocks())


@pytest.mark.parametrize(("value", "declared"), [("35E19", "numeric(38,18)"), ("-4E29", "numeric(38,9)")])
def test_a_decimal_that_more_places_would_wrap_around_is_rejected(value, declared):
    content = parquet(v=pa.array([Decimal(value), Decimal(1)], pa.decimal128(38, 0)))

    rows, [reject], *_ = same_as_json(content, {"v": declared})

    assert (len(rows), reject.reason) == (1, f"is too large for {declared}")


@pytest.mark.parametrize("other", ["1", " 1"])
def test_a_null_that_is_spelled_with_spaces_does_not_depend_on_the_cells_beside_it(other):
    found = read(f"n,v\n1, - \n2,{other}\n", {"n": "integer", "v": {"type": "bigint", "null_if": " - "}})

    assert found.rows == [(1, None), (2, 1)]
