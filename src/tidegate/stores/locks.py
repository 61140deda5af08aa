"""Locks in the warehouse, and waits for them that end."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Self, TypeVar

import psycopg
from psycopg.errors import DeadlockDetected, LockNotAvailable

from tidegate.config.units import spell
from tidegate.errors import Temporary

T = TypeVar("T")

LONGEST_WAIT = timedelta(minutes=1)
_WAIT_SECONDS = 2  # longer than `deadlock_timeout`, after which an autovacuum gives way
_PAUSE_SECONDS = 1
_FIRST_LOOK_SECONDS = 1
_LOOK_EVERY_SECONDS = 0.5
_LOG_EVERY_SECONDS = 30
# Not their queries, which may hold anybody's values.
_BLOCKERS = """
    SELECT blocker, usename, application_name, state, now() - xact_start, now() - backend_start
    FROM (
        SELECT DISTINCT unnest(pg_blocking_pids(pid)) AS blocker FROM pg_stat_activity
        WHERE pid = %s AND wait_event_type = 'Lock'
    ) AS found LEFT JOIN pg_stat_activity ON pid = blocker
    ORDER BY xact_start, blocker LIMIT 3
"""

log = logging.getLogger(__name__)


def lock(session: psycopg.Connection[Any], name: str, *, for_session: bool = False) -> None:
    """Wait for a named lock. It ends with the transaction or the session, so a killed process leaves none."""
    take = "pg_advisory_lock" if for_session else "pg_advisory_xact_lock"
    session.execute(f"SELECT {take}(hashtextextended(%s, 0))", [f"tidegate {name}"])


def try_lock(session: psycopg.Connection[Any], name: str) -> bool:
    """Take a named lock for the session, unless another has it."""
    query = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"
    return bool(session.execute(query, [f"tidegate {name}"]).fetchall()[0][0])


def lock_batches(session: psycopg.Connection[Any], pipeline: str) -> None:
    """An undo and a rebuild read the raw pages that an erasure replaces, so only one may be at work."""
    try:
        # The last one's lock outlasts its command, until Postgres has dropped its temporary tables.
        with _brief_waits(session):
            lock(session, f"rebuild {pipeline}", for_session=True)
    except LockNotAvailable:
        raise Temporary(
            "Another erasure, undo or rebuild of this pipeline is at work. Nothing was changed. Try again"
            " once that has ended.",
            "blocked",
        ) from None


@contextmanager
def _brief_waits(session: psycopg.Connection[Any]) -> Iterator[None]:
    with session.transaction():
        session.execute(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")
        yield


def retry_while_locked(
    session: psycopg.Connection[Any], work: str, longest: timedelta, attempt: Callable[[], T]
) -> T:
    """Run `attempt` in a transaction, which is rolled back and begun again whenever a lock keeps it waiting.

    Whoever comes after a session that waits for a lock must queue behind it, so each wait is short.
    """
    blocked_since = None
    with _Blockers(session, work) as blockers:
        try:
            while True:
                try:
                    with _brief_waits(session):
                        return attempt()
                except (LockNotAvailable, DeadlockDetected):
                    blocked_since = blocked_since or time.monotonic() - _WAIT_SECONDS
                waited = timedelta(seconds=time.monotonic() - blocked_since)
                if waited + timedelta(seconds=_PAUSE_SECONDS + _WAIT_SECONDS) > longest:
                    raise Temporary(
                        f"{work} is blocked by {blockers.seen or 'another session'}, and gave up after"
                        f" {spell(waited)}. Nothing was changed. Let that session finish, or end it with"
                        " pg_terminate_backend, and try again.",
                        "blocked",
                    )
                time.sleep(_PAUSE_SECONDS)
        except KeyboardInterrupt as stop:
            if blockers.seen:
                stop.add_note(f"{work} had to wait for {blockers.seen}.")
            raise


class _Blockers:
    """Logs, from a second connection, the sessions that keep ours waiting. `seen` names the last of them."""

    def __init__(self, session: psycopg.Connection[Any], work: str) -> None:
        self._work, self._ended, self.seen = work, threading.Event(), ""
        # Behind a pool, the id that the client was told is not the backend's.
        self._pid = session.execute("SELECT pg_backend_pid()").fetchall()[0][0]
        self._dsn, self._password = session.info.dsn, session.info.password

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        if self._ended.wait(_FIRST_LOOK_SECONDS):
            return
        logged: list[int] = []
        logged_at = 0.0
        with (
            suppress(psycopg.Error),  # the wait is bounded all the same
            psycopg.connect(self._dsn, password=self._password, autocommit=True) as session,
        ):
            session.execute("SET idle_session_timeout = 0")
            while not self._ended.is_set():
                if rows := session.execute(_BLOCKERS, [self._pid], prepare=False).fetchall():
                    self.seen, pids = " and ".join(_describe(*row) for row in rows), [row[0] for row in rows]
                    if pids != logged or time.monotonic() - logged_at > _LOG_EVERY_SECONDS:
                        log.info("%s waits for %s.", self._work, self.seen)
                        logged, logged_at = pids, time.monotonic()
                self._ended.wait(_LOOK_EVERY_SECONDS)


def _describe(
    pid: int,
    user: str | None,
    application: str | None,
    state: str | None,
    in_transaction: timedelta | None,
    connected: timedelta | None,
) -> str:
    """Postgres shows the state and the times of another role's session only to `pg_read_all_stats`."""
    if not pid:
        return "a prepared transaction (see pg_prepared_xacts)"
    facts = [user and f"user {user!r}", application and f"application {application!r}", state]
    if in_transaction is not None:
        facts.append(f"its transaction began {spell(in_transaction)} ago")
    elif connected is not None:
        facts.append(f"connected {spell(connected)} ago")
    return f"the session with pid {pid} ({', '.join(filter(None, facts))})"
