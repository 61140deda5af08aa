"""Airflow's connections, wherever it keeps them, in the form that the stores take."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from airflow import sdk
from airflow.sdk.exceptions import AirflowNotFoundException

from tidegate.errors import BadConfig
from tidegate.stores.connections import Connection, variable

if TYPE_CHECKING:
    from tidegate.stores.batch import Batch


def find_connection(connection_id: str) -> Connection | None:
    try:
        found = sdk.Connection.get(connection_id)
    except AirflowNotFoundException:
        return None
    return msgspec.json.decode(found.as_json(), type=Connection, strict=False)


def require_connection(connection_id: str) -> Connection:
    if (connection := find_connection(connection_id)) is None:
        name = variable(connection_id)
        raise BadConfig(f"The connection '{connection_id}' is not set. Put its JSON in {name}.")
    return connection


def open_batch(pipeline: str, batch_id: str) -> "Batch":
    """For a task that runs inside Airflow, and touches only the batch's manifests."""
    from tidegate.stores.batch import Batch
    from tidegate.stores.lake import Lake
    from tidegate.stores.warehouse import Warehouse

    lake, warehouse = Lake(require_connection("lake")), Warehouse(require_connection("warehouse"))
    return Batch(pipeline, batch_id, lake, warehouse, scratch=Path())
