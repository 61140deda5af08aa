"""Connections, in Airflow's JSON form, from AIRFLOW_CONN_<ID>."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import msgspec

from tidegate.errors import BadConfig

DEV_CONNECTIONS = Path(".tidegate/dev/connections.json")

log = logging.getLogger(__name__)


class Connection(msgspec.Struct, frozen=True):
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    login: str | None = None
    password: str | None = None
    schema: str | None = None
    extra: dict[str, Any] | str | None = None

    @property
    def extras(self) -> dict[str, Any]:
        """Airflow writes `extra` as an object, or as JSON inside a string."""
        if isinstance(self.extra, str):
            return msgspec.json.decode(self.extra or "{}", type=dict[str, Any])
        return self.extra or {}

    def __repr__(self) -> str:
        return f"Connection({self.conn_type})"


def variable(connection_id: str) -> str:
    return f"AIRFLOW_CONN_{connection_id.upper()}"


def is_set(connection_id: str) -> bool:
    return bool(os.environ.get(variable(connection_id)))


def read_connection(connection_id: str) -> Connection:
    name = variable(connection_id)
    if not is_set(connection_id):
        raise BadConfig(f"The connection '{connection_id}' is not set. Put its JSON in {name}.")
    try:
        connection = msgspec.json.decode(os.environ[name], type=Connection, strict=False)
        return msgspec.structs.replace(connection, extra=connection.extras)
    except msgspec.DecodeError as error:
        example = '{"conn_type": "http", "host": "https://...", "password": "..."}'
        raise BadConfig(f"{name} is not a connection in JSON ({error}). Write it like {example}.") from None


def connection_if_set(connection_id: str) -> Connection | None:
    return read_connection(connection_id) if is_set(connection_id) else None


def use_dev_stack_if_unset() -> None:
    if is_set("lake") or is_set("warehouse"):
        return
    if not DEV_CONNECTIONS.is_file():
        raise BadConfig(
            f"There is no lake and no warehouse. Start `make dev`, or set {variable('lake')} and"
            f" {variable('warehouse')}."
        )
    log.info("Using the local stack of `make dev`.")
    for name, connection in json.loads(DEV_CONNECTIONS.read_bytes()).items():
        if not is_set(name):
            os.environ[variable(name)] = json.dumps(connection)


def store_connection(connection_id: str) -> Connection:
    """That of the lake or the warehouse, for a command."""
    use_dev_stack_if_unset()
    return read_connection(connection_id)
