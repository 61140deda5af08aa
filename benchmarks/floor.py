"""The least that any loader must do: COPY a ready-made binary file, and MERGE it."""

import json
import os
import sys
from pathlib import Path

import psycopg

COLUMNS = {
    "id": "bigint",
    "customer_id": "bigint",
    "status": "text",
    "amount": "numeric(18,2)",
    "currency": "text",
    "channel": "text",
    "city": "text",
    "country": "text",
    "tags": "jsonb",
    "placed_at": "timestamptz",
    "updated_at": "timestamptz",
}


def main(file: str) -> None:
    address = "postgresql://{login}:{password}@{host}:{port}/{schema}".format_map(
        json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"])
    )
    typed = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    names, values = ", ".join(COLUMNS), ", ".join(f"s.{name}" for name in COLUMNS)
    with psycopg.connect(address) as session, Path(file).open("rb") as rows:
        session.execute("CREATE SCHEMA IF NOT EXISTS shop")
        session.execute(f"CREATE TABLE IF NOT EXISTS shop.orders ({typed}, PRIMARY KEY (id))")
        session.execute(f"CREATE TEMPORARY TABLE s ({typed})")
        with session.cursor().copy("COPY s FROM STDIN (FORMAT binary)") as copy:
            while block := rows.read(2**20):
                copy.write(block)
        session.execute(
            f"MERGE INTO shop.orders AS t USING s ON s.id = t.id WHEN MATCHED THEN UPDATE SET ({names}) ="
            f" ({values}) WHEN NOT MATCHED THEN INSERT VALUES ({values})"
        )


if __name__ == "__main__":
    main(sys.argv[1])
