"""What an erasure leaves gives the values that the source's own parts would, however its columns change."""

from tests.engine.erase.test_sources import declare, drop, python_pipeline


def retyped(kind):
    return {"type": kind, "null_if": ["none"]}


def rebuilt_before_and_after_an_erasure(project, erase, source, first, later):
    declare(project, source, {"id": "bigint"} | first)
    project.run()
    rows = []
    for is_erased in (False, True):
        if is_erased:
            erase("id=7")
        declare(project, source, {"id": "bigint"} | later)
        warnings = project.tidegate("rebuild", "items", "--json", "--accept-changes=ada")["warning_codes"]
        rows.append((project.rows(", ".join(["id", *(f"{name}::text" for name in later)]))[0], warnings))
    assert rows[0] == rows[1]
    assert project.rows() == [1]
    return rows[0]


def test_a_databases_values(project, erase, postgres_source):
    query = """
        SELECT id, '' AS empty, 0.1::real AS ratio, 1.250 AS price, 'NaN'::numeric AS odd, 'null' AS nothing,
            'infinity'::date AS never, 'é'::bytea AS bytes, '{"n": "12", "s": " x "}'::jsonb AS document
        FROM unnest(ARRAY[1, 7]) AS id
    """
    first = {"empty": "text", "ratio": "double precision", "price": "numeric", "odd": "numeric"}
    first |= {"nothing": "text", "never": "date", "bytes": "bytea", "document": "jsonb"}
    later = {name: retyped(first[name]) for name in ("empty", "ratio", "price", "odd", "never")}
    later |= {"nothing": "jsonb", "bytes": "text"}
    later |= {name: {"type": "jsonb", "from": f"document.{name}"} for name in "ns"}
    source = {"type": "database", "connection": "app", "query": query}

    row, _ = rebuilt_before_and_after_an_erasure(project, erase, source, first, later)

    assert row == (1, "", "0.1", "1.250", "NaN", "infinity", "null", "é", '"12"', '" x "')


def test_an_arrow_batchs_values(project, erase):
    body = """
        import pyarrow as pa
        texts = {"empty": ["", "x"], "n": ["12", "x"], "s": [" x ", "x"], "price": ["1.250", "1"]}
        yield pa.table({"id": [1, 7], "ratio": pa.array([0.1, 1], pa.float32()), **texts})
    """
    python_pipeline(project, body)
    later = {"empty": "text", "n": "jsonb", "s": "jsonb", "price": "numeric", "ratio": "double precision"}
    source = {"type": "python", "function": "sources.crm:items"}

    row, _ = rebuilt_before_and_after_an_erasure(project, erase, source, {}, later)

    assert row == (1, "", '"12"', '" x "', "1.250", "0.1")


def test_a_sheets_empty_cell(project, erase):
    drop(project, "people.csv", b"id,note\n1,\n7,x\n")
    source = {"type": "files", "pattern": "in/*"}

    row, _ = rebuilt_before_and_after_an_erasure(project, erase, source, {}, {"note": "text"})

    assert row == (1, None)
