"""The warehouse: sessions on Postgres, with its errors explained."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from tidegate.config.connections import Connection
from tidegate.errors import BadConfig, BadData, Temporary, TidegateError
from tidegate.stores.migrations import migrate
from tidegate.stores.pooler import check_own_session

Session = psycopg.Connection[tuple[Any, ...]]

_DEFAULTS: dict[str, Any] = {
    "application_name": "tidegate",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
_SETTINGS = {
    "TimeZone": "UTC",
    # Rows and keys are compared as text.
    "DateStyle": "ISO",
    "extra_float_digits": "1",
    # Postgres then notices a client that was killed or cut off, even in mid-statement, and frees its locks.
    "client_connection_check_interval": "2s",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    # A session holds a lock or a snapshot while its stage works elsewhere, for `timeout` at the most.
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}
SET_UP = "SELECT " + ", ".join(f"set_config('{name}', '{value}', false)" for name, value in _SETTINGS.items())

# By SQLSTATE or its class. 25006 is a server that takes no writes, as during a failover.
_OUTAGES = ("08", "53", "57P", "58", "25006")
_RETRYABLE = ("25P", "40", "55006", "55P03", "57", "72", "XX")
_BAD_ROWS = ("21", "22", "23", "27", "44", "54")
# What psycopg itself refuses has no SQLSTATE, and is no outage.
_OWN_REFUSALS: dict[type, str] = {psycopg.DataError: "22000", psycopg.ProgrammingError: "42000"}
# libpq gives no SQLSTATE for a connection that was refused.
_REFUSED = re.compile(
    "authentication failed|no password supplied|does not exist|pg_hba|permission denied|not permitted"
    "|certificate|does not support SSL|invalid .*value"
)


def conninfo_of(connection: Connection) -> str:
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
    return make_conninfo("", **(_DEFAULTS | extras | given))


def is_refusal(message: str) -> bool:
    """Whether a connection failed for its settings, and not for an outage."""
    return bool(_REFUSED.search(message))


def is_temporary(sqlstate: str | None) -> bool:
    return not sqlstate or sqlstate.startswith(_OUTAGES + _RETRYABLE)


class Warehouse:
    def __init__(self, connection: Connection) -> None:
        self._where = f"The warehouse at {connection.host}:{connection.port or 5432}"
        self.conninfo = conninfo_of(connection)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """A session in autocommit, on a `tidegate` schema that is up to date."""
        try:
            with psycopg.connect(self.conninfo, autocommit=True, prepare_threshold=None) as session:
                # Writers wait for a lock and must then see what its last holder committed.
                session.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                session.execute(SET_UP)
                # After the settings, for which some poolers give a client a session of its own.
                check_own_session(session, self.conninfo, self._where)
                migrate(session)
                yield session
        except psycopg.Error as error:
            detail = " ".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
            state = error.sqlstate or _OWN_REFUSALS.get(type(error))
            raise self.explain(state, detail or str(error).partition("\n")[0]) from None

    def explain(self, sqlstate: str | None, message: str) -> TidegateError:
        message, state = " ".join(message.split()).rstrip("."), sqlstate or ""
        if state.startswith("28") or (not state and is_refusal(message)):
            # During a rotation the old password stops working before the next try is given the new one.
            kind = Temporary if "password authentication failed" in message else BadConfig
            refusal = f"{self._where} refused the connection: {message}."
            return kind(f"{refusal} Check the connection 'warehouse'.", "warehouse")
        if not state or state.startswith(_OUTAGES):
            return Temporary(f"{self._where} is unavailable: {message}.", "warehouse")
        if state.startswith(_RETRYABLE):
            return Temporary(f"{self._where} broke off the request: {message}.")
        if state.startswith(_BAD_ROWS):
            return BadData(f"{self._where} refused the rows: {message}.")
        return BadConfig(f"{self._where} refused the request: {message}.")
