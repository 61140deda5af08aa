"""What an erasure leaves of each kind of source must give the same rows, and later columns too."""

import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fake_api import Reply
from tests.sources.python.functions import pipeline as python_pipeline

ADA = ("ada@shop.test", "Lovelace")
HEADER = ["ID", "Email", "Amount", "Town", "Tags"]
ROWS = [
    [1, "bob@shop.test", 1.5, "Oslo", '[{"tag": "b"}]'],
    [7, "ada@shop.test", 2.25, "Lovelace", '[{"tag": "Lovelace"}]'],
    [9, "cy@shop.test", 1250.5, "Zürich", '[{"tag": "c"}, {"tag": "d"}]'],
]
RECORDS = [
    dict(zip(map(str.lower, HEADER), row, strict=True)) | {"tags": json.loads(row[-1])} for row in ROWS
]
COLUMNS = {"id": "bigint", "email": "text", "amount": "numeric"}
TAGS = [{"name": "shop.tags", "from": "tags", "columns": {"tag": "text"}}]


def as_csv():
    """Only its source knows that these are decimal commas."""
    amounts = ["1,5", "2,25", "1.250,5"]
    rows = [
        [*row[:2], amount, row[3], json.dumps(row[4]).replace('\\"', '""')]
        for row, amount in zip(ROWS, amounts, strict=True)
    ]
    return "\r\n".join(";".join(map(str, row)) for row in [HEADER, *rows]).encode()


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def as_workbook(file):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.save(file)


def as_archive(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first.json", json.dumps(RECORDS[:2]))
        archive.writestr("second.json", json.dumps(RECORDS[2:]))


FILES = {
    "csv.gz": lambda: gzip.compress(as_csv()),
    "xlsx": lambda: saved(as_workbook),
    "zip": lambda: saved(as_archive),
    "parquet": lambda: saved(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file)),
}


def drop(project, name, content):
    project.s3.client().put_object(Bucket=project.bucket("drop"), Key=f"in/{name}", Body=content)


def declare(project, source, columns=COLUMNS, **table):
    table = {"name": "shop.items", "key": ["id"], "columns": columns} | table
    project.write("pipelines/items.yml", {"source": source, "table": table})


@pytest.fixture(params=[*FILES, "csv answer", "arrow", "database"])
def source(request, project, api):
    if request.param in FILES:
        drop(project, f"people.{request.param}", FILES[request.param]())
        return {"type": "files", "pattern": "in/*"}
    if request.param == "csv answer":
        api.serve(Reply(as_csv(), headers={"Content-Type": "text/csv"}))
        return {"connection": "api", "path": "/items", "format": "csv"}
    if request.param == "arrow":
        python_pipeline(project, f"import pyarrow\nyield pyarrow.Table.from_pylist({RECORDS!r})")
        return {"type": "python", "function": "sources.crm:items"}
    database = request.getfixturevalue("postgres_source")
    values = ", ".join(map(str, map(tuple, ROWS)))
    database.run("CREATE TABLE items (id bigint, email text, amount numeric, town text, tags jsonb)")
    database.run(f"INSERT INTO items VALUES {values}")
    return {"type": "database", "connection": "app", "table": "app.items"}


@pytest.mark.parametrize("children", [[], TAGS], ids=["alone", "with children"])
def test_the_other_records_give_the_same_rows_and_a_new_column(project, stored, erase, source, children):
    declare(project, source, children=children)
    project.run()
    others = project.sql("SELECT * FROM shop.items WHERE id <> 7 ORDER BY id")
    assert [str(amount) for amount in project.rows("amount", "id")] == ["1.5", "2.25", "1250.5"]

    assert erase("email=ada@shop.test")["records"] == 1

    assert stored(*ADA) == set()
    project.sql("DROP TABLE shop.items")
    project.tidegate("rebuild", "items")
    assert project.sql("SELECT * FROM shop.items ORDER BY id") == others
    if children:
        assert project.sql("SELECT id, tag FROM shop.tags ORDER BY 2") == [(1, "b"), (9, "c"), (9, "d")]
    if source.get("type") != "database":  # which reads only the declared columns
        declare(project, source, COLUMNS | {"town": "text"}, children=TAGS)
        erase("id=1")
        project.tidegate("rebuild", "items")
        assert project.rows("id, amount::text, town") == [(9, "1250.5", "Zürich")]
        assert project.sql("SELECT tag FROM shop.tags ORDER BY 1") == [("c",), ("d",)]
    project.run("--full-refresh")
    assert 7 not in project.rows()


def test_rejects_keep_their_positions_and_a_row_that_cannot_be_read_is_found_by_its_cells(
    project, stored, erase
):
    declare(project, {"type": "files", "pattern": "in/*"}, max_rejected=5)
    lines = [
        "id,email,amount",
        "7,ada@shop.test,1",
        "2,a@b.test,1",
        "x,Lovelace,ada@shop.test,1",
        "2,c@d.test,1",
        "3,e@f.test,1",
    ]
    drop(project, "people.csv", "\n".join(lines).encode())
    drop(project, "other.csv", b"mail,sum\nada@shop.test,1")
    drop(project, "harmless.csv", b"mail,sum\nbob@shop.test,1")
    project.run(code=65)

    receipt = erase("email=ada@shop.test")

    assert stored(*ADA) == set()
    assert [one["code"] for one in receipt["warning_codes"]] == ["unreadable"] * 2
    assert len(stored("bob@shop.test")) == 1
    project.tidegate("rebuild", "items")
    assert (project.sql("SELECT position FROM tidegate.rejects ORDER BY 1"), project.rows()) == (
        [(2,), (3,), (4,)],
        [3],
    )


def test_a_key_leaves_the_lists_by_which_a_database_shows_its_deleted_rows(
    project, postgres_source, stored, erase
):
    postgres_source.run("CREATE TABLE items (id bigint, email text)")
    postgres_source.run(
        "INSERT INTO items VALUES (1, 'ada@shop.test'), (5, 'bob@shop.test'), (9, 'cy@shop.test')"
    )
    postgres_source.pipeline(
        {"email": "text"}, {"incremental": {"column": "id"}}, key=["email"], on_missing="delete"
    )
    project.run()
    postgres_source.run("DELETE FROM items WHERE id = 5")
    assert project.run()["missing"] == 1

    assert erase("email=ada@shop.test")["batches"] == 2

    assert stored(*ADA) == set()
    postgres_source.run("INSERT INTO items VALUES (12, 'di@shop.test')")
    project.run()
    assert {place.partition("/")[0] for place in stored(*ADA)} == {"raw"}
    project.tidegate("sweep", "items")
    project.tidegate("rebuild", "items")
    assert (stored(*ADA), project.rows()) == (set(), [9, 12])


def test_it_reaches_what_lies_under_the_former_names_of_the_pipeline_and_its_key(project, api, stored, erase):
    api.serve(RECORDS)
    source = {"connection": "api", "path": "/items"}
    project.write(
        "pipelines/people.yml",
        {"source": source, "table": {"name": "shop.items", "key": ["id"], "columns": COLUMNS}},
    )
    project.run(name="people")
    project.tidegate("erase", "people", "--key=id=1")
    (project.root / "pipelines/people.yml").unlink()
    table = {
        "name": "shop.items",
        "key": ["number"],
        "columns": {"number": {"type": "bigint", "renamed_from": "id"}, "email": "text"},
    }
    project.write("pipelines/items.yml", {"renamed_from": "people", "source": source, "table": table})

    erase("number=7")

    assert stored(*ADA) == set()
    project.run()
    assert project.rows("number") == [9]


def test_what_is_left_of_a_parquet_file_gives_the_values_that_the_file_would(project, erase):
    fields = {
        "id": [1, 7],
        "score": [float("nan"), 1.0],
        "note": ["", "x"],
        "memo": ["a\0", "x"],
        "code": ["12", "x"],
    }
    drop(project, "people.parquet", saved(lambda file: pq.write_table(pa.table(fields), file)))
    source, columns = {"type": "files", "pattern": "in/*"}, {"id": "bigint", "score": "double precision"}
    declare(project, source, columns)
    project.run()
    erase("id=7")

    declare(project, source, columns | {"note": "text", "memo": "text", "code": "jsonb"})
    shown, expected = "id, score::text, note, memo, code", [(1, "NaN", "", "a\ufffd", "12")]
    project.tidegate("rebuild", "items")
    assert project.rows(shown) == expected
    project.run("--full-refresh")
    assert project.rows(shown) == expected
