"""Loads the orders with dlt's `rest_api`, at the fastest settings that were found for it."""

import json
import os
import sys

SETTINGS = {
    "DATA_WRITER__BUFFER_MAX_ITEMS": "50000",
    "DATA_WRITER__FILE_MAX_ITEMS": "100000",  # each normalize worker takes whole files
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
}


def main(records: str) -> None:
    # A second worker pays for its start only on a large load.
    os.environ.update(SETTINGS, NORMALIZE__WORKERS="2" if int(records) > 100_000 else "1")
    import dlt
    from dlt.sources.rest_api import rest_api_source

    api = json.loads(os.environ["AIRFLOW_CONN_SHOP_API"])
    address = "postgresql://{login}:{password}@{host}:{port}/{schema}".format_map(
        json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"])
    )
    orders = {
        "name": "orders",
        "primary_key": "id",
        "write_disposition": {"disposition": "merge", "strategy": "upsert"},
        "columns": {
            "amount": {"data_type": "decimal", "precision": 18, "scale": 2},
            "tags": {"data_type": "json"},
            "placed_at": {"data_type": "timestamp"},
            "updated_at": {"data_type": "timestamp"},
        },
        "endpoint": {
            "path": "/v1/orders",
            "params": {"per_page": 1000},
            "data_selector": "data.items",
            "paginator": {"type": "page_number", "base_page": 1, "total_path": None},
        },
    }
    client = {"base_url": api["host"], "auth": {"type": "bearer", "token": api["password"]}}
    pipeline = dlt.pipeline("shop", destination=dlt.destinations.postgres(address), dataset_name="shop")
    pipeline.run(rest_api_source({"client": client, "resources": [orders]}), loader_file_format="csv")


if __name__ == "__main__":
    main(sys.argv[1])
