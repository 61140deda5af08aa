"""The databases and tables that all tools share. dlt's environment lacks Tidegate, so none is imported."""

import json
import os

ORDERS = {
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
"""Of the API."""
STORED_ORDERS = {
    "id": "bigint",
    "customer_id": "bigint",
    "status": "text",
    "amount": "numeric(18,2)",
    "currency": "text",
    "is_gift": "boolean",
    "items": "integer",
    "note": "text",
    "placed_at": "timestamptz",
    "updated_at": "timestamptz",
}
"""Of the database that is read."""
SALES = {
    "id": "bigint",
    "shop": "text",
    "day": "date",
    "product": "text",
    "units": "integer",
    "revenue": "numeric(12,2)",
    "is_online": "boolean",
    "sold_at": "timestamptz",
    "weight": "double precision",
    "note": "text",
}
"""Of the files."""


def declared(columns: dict[str, str]) -> str:
    return ", ".join(map(" ".join, columns.items()))


def address(connection: str = "WAREHOUSE") -> str:
    parts = json.loads(os.environ[f"AIRFLOW_CONN_{connection}"])
    return "postgresql://{login}:{password}@{host}:{port}/{schema}".format_map(parts)
