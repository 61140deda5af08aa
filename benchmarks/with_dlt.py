"""dlt at the fastest settings found for each kind of source: `python -m benchmarks.with_dlt KIND`."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.stores import address

_SETTINGS = {
    "DATA_WRITER__BUFFER_MAX_ITEMS": "50000",
    "DATA_WRITER__FILE_MAX_ITEMS": "100000",  # each worker takes whole files
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
}


def api(records: str) -> None:
    """`rest_api`, loaded as CSV."""
    # A second worker pays for its start only on a large load.
    os.environ.update(_SETTINGS, NORMALIZE__WORKERS="2" if int(records) > 100_000 else "1")
    from dlt.sources.rest_api import rest_api_source

    shop = json.loads(os.environ["AIRFLOW_CONN_SHOP_API"])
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
    client = {"base_url": shop["host"], "auth": {"type": "bearer", "token": shop["password"]}}
    _load(rest_api_source({"client": client, "resources": [orders]}), "csv")


def database() -> None:
    """`sql_table`, read by ConnectorX and loaded as Parquet by ADBC."""
    from dlt.sources.sql_database import sql_table

    source = address("SOURCE")
    by_sqlalchemy = source.replace("postgresql:", "postgresql+psycopg2:")
    _load(
        sql_table(by_sqlalchemy, "orders", backend="connectorx", backend_kwargs={"conn": source}), "parquet"
    )


def files(file: str) -> None:
    """`filesystem` on a local folder, read by Arrow and loaded as Parquet by ADBC, in several parts."""
    os.environ.update(_SETTINGS, DATA_WRITER__FILE_MAX_ITEMS="500000")
    import dlt
    import pyarrow as pa
    import pyarrow.csv
    from dlt.sources.filesystem import filesystem, read_parquet

    def read_csv(items: Any) -> Iterator[pa.RecordBatch]:
        types = {"revenue": pa.decimal128(12, 2), "sold_at": pa.timestamp("us", "UTC")}
        for item in items:
            with item.open() as content:
                yield from pyarrow.csv.open_csv(
                    content,
                    pyarrow.csv.ReadOptions(block_size=2**23),
                    convert_options=pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True),
                )

    path = Path(file)
    read = dlt.transformer(read_csv) if path.suffix == ".csv" else read_parquet(100_000, use_pyarrow=True)
    _load((filesystem(str(path.parent), file_glob=path.name) | read).with_name("sales"), "parquet")


def _load(source: Any, file_format: Any) -> None:
    import dlt

    pipeline = dlt.pipeline("shop", destination=dlt.destinations.postgres(address()), dataset_name="shop")
    pipeline.run(source, loader_file_format=file_format)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
