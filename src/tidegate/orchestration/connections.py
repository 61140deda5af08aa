"""Airflow's connections, wherever it keeps them, in the form that the stores take."""

import msgspec
from airflow import sdk
from airflow.sdk.exceptions import AirflowNotFoundException

from tidegate.errors import BadConfig
from tidegate.stores.connections import Connection, variable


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
