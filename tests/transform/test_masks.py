"""A masked value stands in the raw pages, and nowhere else."""

import hmac
import io
import json

import pyarrow.parquet as pq
import pytest

from tests.fake_api import Reply

KEY = "hunter2"
ADA, BOB, PHONE, BORN = "ada@example.com", "bob@example.com", "+47 555 01 234", "1815-12-10"
HASHED = {"type": "text", "mask": "hash"}
COLUMNS = {
    "email": HASHED,
    "phone": {"type": "text", "from": "contact.phone", "mask": "redact"},
    "city": {"type": "text", "from": "contact.city"},
    "born": {"type": "date", "mask": "redact"},
    "age": "integer",
    "record": {"type": "jsonb", "from": "$"},
}


def hashed(value, key=KEY):
    return hmac.new(key.encode(), value.encode(), "sha256").hexdigest()


@pytest.fixture
def project(project):
    project.connect_to("mask", {"conn_type": "generic", "password": KEY})
    return project


def leaks(project, *outcomes, values=(ADA, BOB, PHONE, BORN)):
    """The places other than the raw pages that have one of the values."""
    places = {f"output {number}": one.stdout + one.log for number, one in enumerate(outcomes)}
    for name, content in (project.objects("staged") | project.objects("reports")).items():
        is_packed = name.endswith(".parquet")
        places[name] = str(pq.read_table(io.BytesIO(content)).to_pylist() if is_packed else content)
    tables = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname IN ('shop', 'tidegate')"
    for (table,) in project.sql(tables):
        places[table] = str(project.sql(f"SELECT t::text FROM {table} AS t"))
    return [(place, value) for place, text in places.items() for value in values if value in text]


def test_masked_values_are_in_no_row_reject_report_summary_log_or_preview(project, api):
    contact = {"phone": PHONE, "city": "Oslo"}
    records = [
        {"id": 1, "email": ADA, "contact": contact, "born": BORN, "age": 36, "notes": {ADA: f"call {PHONE}"}},
        {"id": 2, "email": None},
        {"id": 3, "email": BOB, "contact": contact, "age": "old", "login": BOB},
        {"id": 4, "email": [BOB]},
        {"id": 5, "email": BOB, "contact": PHONE},
        {"id": 6, "email": BOB, "born": f"{BORN}x"},
        {"id": 7, "email": ADA, "age": ADA},
        {"id": 8, "email": ADA},
        {"id": 8, "email": BOB},
        BOB,
    ]
    api.serve(json.dumps(records).encode()[:-1] + b', {"id": 9, "email": "%s", "x": "\xff"}]' % ADA.encode())
    project.pipeline(COLUMNS)
    never = {"type": "expect_column_values_to_be_null", "severity": "warning"}
    project.suite(*(never | {"kwargs": {"column": name}} for name in ("email", "phone", "record")))

    failed = project.run("--summary-file", "summary", code=65)
    assert leaks(project, failed) == []
    loaded = project.replay(failed["batch"], "--accept-rejects", "ada")
    shown = [
        project.tidegate(*command.split(), code=None)
        for command in ("rejects items", "rejects items --json", "preview items --json", "status --json")
    ]

    assert leaks(project, loaded, *shown) == []
    assert ADA not in (project.root / "summary").read_text()
    assert ADA in str(project.objects("raw"))
    assert project.rows("email, phone, city, born") == [(hashed(ADA), "***", "Oslo", None), (None,) * 4]
    assert project.rows("record", "id")[0] == {
        "id": 1,
        "email": hashed(ADA),
        "contact": {"phone": "***", "city": "Oslo"},
        "born": "***",
        "age": 36,
        "notes": {"***": "call ***"},
    }
    rejects = project.sql("SELECT value, record FROM tidegate.rejects ORDER BY position")
    assert (len(rejects), rejects[0][0], json.loads(rejects[0][1])["email"]) == (9, '"old"', hashed(BOB))
    assert rejects[-1][1].startswith("(withheld")


@pytest.mark.parametrize(
    "answer",
    [f'[{{"email": "{ADA}"', f'[{{"a": NaN, "email": "{ADA}"}}]', {"one": ADA}, Reply({"no": ADA}, 400)],
    ids=str,
)
def test_an_answer_that_cannot_be_read_is_not_quoted(project, api, answer):
    api.serve(answer)
    project.pipeline({"email": HASHED})

    failed = project.run(code=None)

    assert "withheld" in failed["error"]
    assert leaks(project, failed) == []


def test_no_file_shows_a_masked_value_and_its_hashes_join_with_those_of_an_api(project, api):
    files = {
        "good.csv": f"Email,age\n{ADA},36\n{BOB},old\n{BOB},1,2\n",
        "headless.csv": f"{BOB},36\n{ADA},37\n",
        "sections.csv": f"email,age\n{ADA},1\nemail,age,{BOB}\n",
        "cut.jsonl": f'{{"email": "{BOB}"}}\n{{"email": "{ADA}" 1}}\n',
        "encoding.csv": f"email,age\né,1\n{ADA}\udcff,1\n",
    }
    for name, text in files.items():
        content = text.encode(errors="surrogateescape")
        project.s3.client().put_object(Bucket=project.bucket("drop"), Key=name, Body=content)
    columns = {"email": HASHED, "age": "integer"}
    table = {"name": "shop.people", "key": "email", "max_rejected": 2, "columns": columns}
    source = {"type": "files", "pattern": "*", "encoding": "utf-8"}
    project.write("pipelines/people.yml", {"source": source, "table": table})
    api.serve([{"id": 1, "payer": ADA}])
    project.pipeline({"payer": HASHED})

    assert leaks(project, project.run(name="people", code=65), project.run()) == []
    assert project.sql("SELECT id, age FROM shop.items JOIN shop.people ON payer = email") == [(1, 36)]
    assert project.sql("SELECT key FROM tidegate.rejects WHERE key IS NOT NULL") == [
        ({"email": hashed(BOB)},)
    ]


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ({"email": HASHED}, {"email": HASHED}, "another key"),
        ({"email": "text"}, {"email": HASHED}, KEY),
        ({"email": HASHED}, {"email": "text"}, KEY),
        ({"record": COLUMNS["record"]}, {"record": COLUMNS["record"], "email": HASHED}, KEY),
    ],
    ids=["key", "added", "removed", "inside"],
)
def test_a_change_of_mask_or_key_is_refused_while_the_table_holds_the_old_values(
    project, api, before, after, key
):
    api.serve([{"id": 1, "email": ADA}])
    project.pipeline(before)
    project.run()
    rows = project.rows("*")
    project.pipeline(after)
    project.connect_to("mask", {"password": key})

    refused = project.run(code=78)

    assert (refused["error_code"], project.rows("*")) == ("mask", rows)
    assert "tidegate rebuild items" in refused["error"]
    assert key not in refused["error"]
    project.sql("TRUNCATE shop.items")
    project.run()
    assert project.run()["written"] == 0


def test_only_the_transform_of_a_hash_needs_the_key(project, api):
    api.serve([{"id": 1, "email": ADA}])
    project.monkeypatch.delenv("AIRFLOW_CONN_MASK")
    project.pipeline({"email": {"type": "text", "mask": "redact"}}, name="redacted")
    project.run(name="redacted")
    project.pipeline({"email": HASHED})
    assert "random key" in project.tidegate("preview", "items").log

    assert "AIRFLOW_CONN_MASK" in project.stages("extract transform", "b1", code=78)["error"]
    project.connect_to("mask", {"password": KEY})
    project.stages("transform", "b1")
    project.monkeypatch.delenv("AIRFLOW_CONN_MASK")
    project.stages("validate load", "b1")
    assert project.rows("email") == [hashed(ADA)]


@pytest.mark.parametrize(
    ("columns", "source", "mistake"),
    [
        ({"n": {"type": "bigint", "mask": "hash"}}, {}, "Write `type: text`"),
        ({"id": {"type": "text", "mask": "redact"}}, {}, "all keys the same"),
        ({"email": HASHED, "copy": {"type": "text", "from": "email"}}, {}, "would show what 'email' masks"),
        (
            {"at": {"type": "date", "mask": "redact"}},
            {"incremental": {"column": "at", "since_param": "since"}},
            "a watermark would show it",
        ),
        ({}, {"connection": "mask"}, "Give the source another"),
    ],
)
def test_a_mask_that_cannot_hold_is_a_mistake_in_the_file(project, columns, source, mistake):
    project.pipeline(columns, source)

    assert mistake in project.tidegate("check", code=78).log


def test_a_draft_suggests_a_mask_for_email_addresses_and_phone_numbers(project, api):
    api.serve([{"id": 1, "login": ADA, "line": PHONE, "mobile": "555-0100 x12", "sku": "555-0100"}])

    project.tidegate("new", "people", "--url", f"{api.url}/people", "--one-page")

    columns = (project.root / "pipelines/people.yml").read_text().partition("columns:")[2]
    hinted = [entry.split()[0] for entry in columns.splitlines() if "mask: hash" in entry]
    assert hinted == ["login:", "line:", "mobile:"]


def test_a_rebuild_takes_a_newly_masked_value_out_of_all_that_was_stored_before(project, api):
    project.pipeline({"email": "text", "age": "integer", "record": COLUMNS["record"]}, max_rejected=1)
    project.suite(
        {"type": "expect_column_values_to_be_null", "kwargs": {"column": "email"}, "severity": "warning"}
    )
    api.serve([{"id": 1, "email": ADA}, {"id": 2, "email": BOB, "age": "old"}])
    project.run()
    api.serve([{"id": n, "email": BOB, "age": BOB} for n in (3, 4)])
    project.run(code=65)
    project.tidegate("rebuild", "items")
    project.pipeline({"email": HASHED, "age": "integer", "record": COLUMNS["record"]}, max_rejected=1)
    api.serve([{"id": 5, "email": ADA}])
    stopped = project.run(code=78)["batch"]

    for key in (KEY, "another key"):
        project.connect_to("mask", {"password": key})
        project.run(code=78)
        assert leaks(project, project.tidegate("rebuild", "items"), project.replay(stopped)) == []
        assert project.rows("email") == [hashed(ADA, key)] * 2

    assert project.sql("SELECT value FROM tidegate.rejects WHERE key ->> 'id' = '2'") == [('"old"',)]


def test_a_parents_masked_field_is_in_no_message_about_its_childrens_request(project, api):
    api.serve(lambda call: [{"email": ADA}] if call.path == "/people" else Reply(status=500))
    source = {"path": "/people/{email}/items", "parent": {"path": "/people"}}
    project.pipeline({"email": HASHED | {"parent": True}}, source)

    failed = project.run(code=75)

    assert "answered 500" in failed["error"]
    assert leaks(project, failed, values=["ada@", "ada%40"]) == []


def contacts(name="shop.contacts", **columns):
    return {"name": name, "from": "contacts", "columns": columns}


FIRST = {"type": "text", "from": "contacts[0].email"}


@pytest.mark.parametrize(
    ("columns", "children"),
    [
        ({"first": FIRST}, [contacts(email=HASHED)]),
        ({"first": FIRST | HASHED}, [contacts(email="text")]),
        ({"first": FIRST | HASHED}, [contacts(item=COLUMNS["record"])]),
        ({}, [contacts(email=HASHED), contacts("shop.others", email="text")]),
        ({"emails": {"type": "text[]", "mask": "redact"}, "one": {"type": "text", "from": "emails[0]"}}, []),
    ],
)
def test_an_item_of_a_list_is_masked_by_whichever_way_it_is_read(project, columns, children):
    project.pipeline(columns, children=children)

    assert "would show what" in project.tidegate("check", code=78).log


def test_a_childs_mask_reaches_into_an_item_that_its_parent_keeps(project, api):
    api.serve([{"id": 1, "contacts": [{"email": ADA, "n": 1}, {"email": BOB}]}])
    children = [contacts(email=HASHED, item=COLUMNS["record"])]
    project.pipeline({"first": {"type": "jsonb", "from": "contacts[0]"}}, children=children)

    assert leaks(project, project.run()) == []
    assert project.rows("first") == [{"email": hashed(ADA), "n": 1}]


def test_a_databases_error_quotes_no_value_and_its_hashes_join_across_types(postgres_source, project, api):
    postgres_source.run(f"CREATE TABLE items AS SELECT 7 AS id, '{ADA}' AS email, 12345::numeric AS n")
    columns = {"email": HASHED, "n": HASHED}
    postgres_source.pipeline(columns, {"query": "SELECT email::int AS id, email, n FROM app.items"})
    failed = project.run(code=65)
    postgres_source.pipeline(columns)
    api.serve([{"id": 1, "n": 12345}, {"id": 2, "n": "12345"}])
    project.pipeline({"n": HASHED}, name="others")

    assert leaks(project, failed, project.run(), project.run(name="others")) == []
    assert project.sql("SELECT count(*) FROM shop.items JOIN shop.others USING (n)") == [(2,)]


def test_a_cell_is_masked_by_whichever_way_it_is_read(project):
    project.s3.client().put_object(Bucket=project.bucket("drop"), Key="a.csv", Body=f"id,email\n1,{ADA}\n")
    project.pipeline({"email": HASHED, "second": {"type": "text", "from": "[1]"}})
    table = (project.root / "pipelines/items.yml").read_text().partition("table:")
    project.write("pipelines/items.yml", "source: {pattern: '*'}\n" + "".join(table[1:]))

    failed = project.run(code=65)

    assert "'second' would show what 'email' masks" in failed["error"]
    assert leaks(project, failed) == []


def test_the_reject_of_a_child_with_no_mask_does_not_show_its_parents(project, api):
    api.serve([{"id": 1, "contacts": [{"email": ADA, "n": "x"}, {"n": 2}]}])
    project.pipeline({"first": FIRST | HASHED}, children=[contacts(n="integer")], max_rejected=1)

    assert leaks(project, project.run()) == []
    assert project.sql("SELECT record FROM tidegate.rejects") == [('{"id":1,"n":"x"}',)]


def test_a_longer_word_is_no_copy_of_a_masked_one(project, api):
    api.serve([{"id": 1, "sex": "male", "note": "male, with a female partner"}])
    project.pipeline({"sex": {"type": "text", "mask": "redact"}, "record": COLUMNS["record"]})
    project.run()
    assert project.rows("record->>'note'") == ["***, with a female partner"]


@pytest.mark.parametrize("secret", ['Ada "the" Countess', "a\\b\tc\n", "Zoë 玄関", 1815, 18.15])
def test_a_copy_is_found_however_json_spells_it(project, api, secret):
    api.serve(
        [{"id": 1, "name": secret, "notes": [{"also": secret}]}, {"id": 2, "name": secret, "notes": []}]
    )
    project.pipeline({"name": {"type": "text", "mask": "redact"}, "record": COLUMNS["record"]})
    project.run()
    assert project.rows("record") == [
        {"id": 1, "name": "***", "notes": [{"also": "***"}]},
        {"id": 2, "name": "***", "notes": []},
    ]


def test_a_load_of_a_masked_column_relies_on_the_safeguard_that_a_deploy_released(project, api):
    project.pipeline({"email": {"type": "text", "mask": "redact"}})
    for number in (1, 2):
        api.serve([{"id": number, "email": "ada@example.com"}])
        project.run()
        assert project.sql("DELETE FROM tidegate.safeguards RETURNING name") == [("masks",)]
