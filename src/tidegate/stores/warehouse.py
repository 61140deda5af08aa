"""The warehouse: sessions on Postgres, with its errors explained."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from tidegate.errors import BadConfig, BadData, Temporary, TidegateError
from tidegate.stores.connections import Connection
from tidegate.stores.migrations import migrate

Session = psycopg.Connection[tuple[Any, ...]]

_DEFAULTS: dict[str, Any] = {
    "application_name": "tidegate",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
# With these Postgres notices a client that was killed or cut off, even in mid-statement, and frees its locks.
_SETTINGS = (
    "SET TIME ZONE 'UTC'; SET client_connection_check_interval = '2s';"
    " SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10"
)
# libpq gives no SQLSTATE for a connection that was refused.
_REFUSED = re.compile(
    "authentication failed|no password supplied|does not exist|pg_hba|permission denied|not permitted"
    "|certificate|does not support SSL|invalid .*value"
)


class Warehouse:
    def __init__(self, connection: Connection) -> None:
        self._where = f"The warehouse at {connection.host}:{connection.port or 5432}"
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        given: dict[str, Any] = {
            "host": connection.host,
            "port": connection.port,
            "user": connection.login,
            "password": connection.password,
            "dbname": connection.schema,
            "client_encoding": "UTF8",
        }
        extras = {name: value for name, value in connection.extras.items() if name in known}
        self.conninfo = make_conninfo("", **(_DEFAULTS | extras | given))

    @contextmanager
    def session(self) -> Iterator[Session]:
        """A session in autocommit, on a `tidegate` schema that is up to date."""
        try:
            with psycopg.connect(self.conninfo, autocommit=True, prepare_threshold=None) as session:
                # Writers wait for a lock and must then see what its last holder committed.
                session.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                session.execute(_SETTINGS)
                migrate(session)
                yield session
        except psycopg.Error as error:
            detail = " ".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
            raise self.explain(error.sqlstate, detail or str(error).partition("\n")[0]) from None

    def explain(self, sqlstate: str | None, message: str) -> TidegateError:
        message, kind = " ".join(message.split()).rstrip("."), (sqlstate or "")[:2]
        if kind in ("22", "23", "54"):
            return BadData(f"{self._where} refused the rows: {message}.")
        if kind == "28" or (not kind and _REFUSED.search(message)):
            return BadConfig(
                f"{self._where} refused the connection: {message}. Check the connection 'warehouse'."
            )
        if kind in ("0A", "2B", "3D", "3F", "42", "P0"):
            return BadConfig(f"{self._where} refused the request: {message}.")
        return Temporary(f"{self._where} is unavailable: {message}.")
