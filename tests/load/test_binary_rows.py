from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from tidegate.config.columns import ColumnType
from tidegate.load.binary_rows import HEADER, TRAILER, binary_rows, has_form
from tidegate.ops.sandbox.postgres import connect
from tidegate.stores.staged_rows import arrow_type

SAMPLES = {
    "smallint": [-32768, 7],
    "double precision": [float("-inf"), 5e-324],
    "boolean": [True, False],
    "date": [date(1, 1, 1), date(1999, 12, 31)],
    "timestamptz": [datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC), datetime(2000, 1, 1, tzinfo=UTC)],
    "numeric(18,3)": [Decimal("-999999999999999.999"), Decimal("0.001")],
    "numeric(19,17)": [Decimal("-1e-17"), Decimal(0)],
    "numeric": ["NaN", "1.50"],
    "text": ["", "é"],
    "uuid": [str(UUID(int=0)), str(UUID(int=2**128 - 1))],
    "jsonb": ['{"é": [1.50]}', "null"],
    "text[]": [[], [None, "", "é"]],
    "bytea": ["\\x", "\\x00ff"],
}


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_any_slice_of_a_column_arrives_as_it_is_whatever_the_servers_encoding(stores, encoding):
    name = f"{stores['warehouse']['schema']}_{encoding.lower()}"
    with connect(stores["warehouse"]) as session:
        session.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
    with connect(stores["warehouse"] | {"schema": name}) as session:
        session.execute("SET client_encoding = UTF8")
        for spelled, (first, second) in SAMPLES.items():
            kind, values = ColumnType.parse(spelled), [first, None, None, second, first]
            rows = pa.record_batch([pa.array(values, arrow_type(kind))], ["v"])
            spans = [slice(start, stop) for start in range(5) for stop in range(start + 1, 6)]
            session.execute(f"CREATE TABLE sent (n serial, v {kind if has_form(kind) else 'text'})")
            session.execute(f"CREATE TABLE meant (n serial, v {kind})")
            with session.cursor().copy("COPY sent (v) FROM STDIN (FORMAT binary)") as copy:
                copy.write(b"".join([HEADER, *(binary_rows(rows[one], [kind]) for one in spans), TRAILER]))
            with session.cursor().copy("COPY meant (v) FROM STDIN") as copy:
                for value in (value for one in spans for value in values[one]):
                    copy.write_row([value])

            sent, meant = (
                session.execute(f"SELECT v::{kind}::text FROM {table} ORDER BY n").fetchall()
                for table in ("sent", "meant")
            )
            assert (kind, sent) == (kind, meant)
            session.execute("DROP TABLE sent, meant")
