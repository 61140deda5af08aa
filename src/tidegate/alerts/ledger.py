"""All that alerting remembers: one small document, kept in both stores so that either can be down."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

import msgspec
import psycopg
from msgspec import Struct, field
from msgspec.structs import replace

from tidegate.alerts.channels import Delivery, Notification
from tidegate.config.connections import Connection, connection_if_set
from tidegate.errors import Details, TidegateError
from tidegate.stores import ledger as stored
from tidegate.stores.lake import Lake
from tidegate.stores.locks import lock
from tidegate.stores.warehouse import Session, Warehouse

Route = dict[str, list[str]]
"""Each channel's recipients, by the channel's key under `alerts`."""
Verb = Literal["acknowledge", "close", "silence", "unsilence"]
T = TypeVar("T")
FindConnection = Callable[[str], Connection | None]

STORES = ("warehouse", "lake")
_OLDER_KINDS = dict.fromkeys(
    ["fuse", "incomplete", "blocked", "mask", "backup", "restore", "housekeeping"], "failed"
) | dict.fromkeys(["channel", "undo", "erase"], "backfill")

log = logging.getLogger(__name__)


class Subject(Struct, frozen=True, kw_only=True):
    """What an alert is about: a pipeline, a mart, a hand-written DAG or, with no name, the platform."""

    name: str | None = None
    owner: str | None = None
    table: str | None = None
    """Only a pipeline or a mart has one."""
    is_mart: bool = False
    route: Route = {}
    """A channel that it leaves out takes the platform's recipients."""


PLATFORM = Subject()
"""Its incidents are outages, each of which stands for all the pipelines that it holds up."""


def key(subject: Subject, topic: str = "") -> str:
    """A pipeline's failure, overrun and staleness share the key with no topic, and so are one incident."""
    return f"{subject.name or ''}/{topic}"


class Action(Struct, frozen=True, kw_only=True):
    """What a person did about an incident or a pipeline's messages."""

    verb: Verb
    name: str | None
    by: str
    at: datetime
    title: str = ""
    """That of the incident."""
    reason: str = ""
    until: datetime | None = None


class Incident(Struct, kw_only=True):
    subject: Subject
    kind: str = field(name="section", default="")
    """Its section in the runbook."""
    older_kind: str = field(name="kind", default="")
    """The nearest that 0.1.0 knows, which fails on any other after a rollback."""
    title: str
    cause: str
    code: str | None = None
    """That of the failure or the warning. 0.1.0 stored none."""
    details: Details = {}
    severity: Literal["failure", "warning"] = "failure"
    opened_at: datetime
    seen_at: datetime
    told_at: datetime
    stage: str | None = None
    batch: str | None = None
    run_id: str | None = None
    dag_id: str | None = None
    """Of that run, if it is not the subject's own DAG."""
    count: int = 0
    """The runs that failed."""
    told: list[str] = []
    """The different failures that were announced."""
    pending: list[str] = []
    """What awaits a rerun: the pipelines that an outage stopped, or the failed runs of a backfill."""
    is_heard: bool = True
    """False while a silence has held back every message about it."""
    is_one_of_many: bool = False
    """It was announced in one message with other tables."""
    acknowledged: Action | None = None

    def __post_init__(self) -> None:
        self.kind = self.kind or self.older_kind
        self.older_kind = _OLDER_KINDS.get(self.kind, self.kind)

    @property
    def pipeline(self) -> str | None:
        return self.subject.name


class Ledger(Struct, kw_only=True):
    changed_at: datetime = datetime.min.replace(tzinfo=UTC)
    incidents: dict[str, Incident] = {}
    outbox: list[Notification] = []
    deliveries: dict[str, Delivery] = {}
    """How sending has lately gone, by the recipient's label."""
    paged: dict[str, list[tuple[str, str, str]]] = {}
    """By an incident's key: each channel, recipient and dedup key under which it is open on a pager."""
    warned: dict[str, datetime] = {}
    """When each warning was last sent. It outlasts the incident, since warnings come and go."""
    first_seen: dict[str, datetime] = {}
    """When the watchdog first met each pipeline that has never succeeded."""
    hours_without_housekeeping: int = 0
    hour_counted_at: datetime = datetime.min.replace(tzinfo=UTC)
    last_outage: tuple[datetime, datetime] | None = None
    silences: dict[str, Action] = {}
    actions: list[Action] = []
    """The latest, oldest first."""
    closed: list[tuple[Incident, Action]] = []
    """Yet to be announced, since the page and a terminal cannot reach the channels."""
    alone_since: datetime | None = None
    """The last change that both stores took, while only one of them takes any."""

    def silence_of(self, name: str | None, now: datetime) -> Action | None:
        found = self.silences.get(name or "")
        return found if found and found.until and now < found.until else None

    def rename(self, old: str, new: str) -> None:
        """Give a pipeline what was kept under its former name, unless it has the like of its own."""
        if silence := self.silences.pop(old, None):
            self.silences.setdefault(new, replace(silence, name=new))
        for key in [key for key in (*self.incidents, *self.warned) if key.startswith(f"{old}/")]:
            moved = new + key.removeprefix(old)
            if key in self.warned:
                self.warned.setdefault(moved, self.warned.pop(key))
            if incident := self.incidents.pop(key, None):
                # Its run is still one of the former DAG.
                subject, dag_id = replace(incident.subject, name=new), incident.dag_id or old
                self.incidents.setdefault(moved, replace(incident, subject=subject, dag_id=dag_id))
            if key in self.paged:
                self.paged.setdefault(moved, []).extend(self.paged.pop(key))

    def take_from(self, older: "Ledger") -> None:
        """Add what the other copy learnt, if each was changed while the other's store was down."""
        parted = self.alone_since
        if not (parted and parted < older.changed_at < self.changed_at):
            return
        # An incident that only one copy has is new since they parted, or else the other copy ended it.
        self.incidents = {
            key: one
            for key, one in (older.incidents | self.incidents).items()
            if (key in older.incidents and key in self.incidents) or max(one.opened_at, one.seen_at) > parted
        }
        self.outbox = [*(one for one in older.outbox if one.written_at > parted), *self.outbox]
        silences = [*(one for one in older.silences.values() if one.at > parted), *self.silences.values()]
        self.silences = {str(one.name): one for one in sorted(silences, key=lambda one: one.at)}
        self.actions = sorted({*older.actions, *self.actions}, key=lambda one: one.at)
        self.closed += [one for one in older.closed if one[1].at > parted]
        self.warned, self.paged = older.warned | self.warned, older.paged | self.paged


class LedgerStore:
    """Writers take turns by a lock in the warehouse or, with that down, by conditional writes to the lake."""

    def __init__(self, find: FindConnection, stack: ExitStack) -> None:
        self.down: dict[str, str] = {}
        """Why each store that is down cannot be used."""
        self.session: Session | None = None
        """Read the runs inside `change`, or one may succeed between the read and what is made of it."""
        self._lake: Lake | None = None
        # With neither store, what one process notices is still sent.
        self._known = Ledger()
        try:
            if connection := find("warehouse"):
                quick = replace(connection, extra={"connect_timeout": 5} | connection.extras)
                self._warehouse = Warehouse(quick)
                self.session = stack.enter_context(self._warehouse.session())
        except TidegateError as error:
            self.down["warehouse"] = str(error)
        try:
            if connection := find("lake"):
                self._lake = Lake(connection, is_urgent=True)
                # Before any lock is held, since finding that the lake is down takes a while.
                stored.read_object(self._lake)
        except TidegateError as error:
            self._lose(error)

    @property
    def up(self) -> list[str]:
        return [name for name, store in zip(STORES, (self.session, self._lake), strict=True) if store]

    def read(self) -> Ledger:
        while True:
            try:
                return self._read()[0]
            except (psycopg.Error, TidegateError) as error:
                self._lose(error)

    def change(self, edit: Callable[[Ledger], T]) -> T:
        """Edit the newest ledger and store it. `edit` may be called again, so it must send nothing."""
        while True:
            try:
                with self.session.transaction() if self.session else nullcontext():
                    return self._change(edit)
            except stored.Overtaken:
                continue
            except (psycopg.Error, TidegateError) as error:
                if isinstance(error, TidegateError) and error.code != "lake":
                    raise  # the edit's own
                self._lose(error)

    def _change(self, edit: Callable[[Ledger], T]) -> T:
        if self.session:
            self.session.execute("SET LOCAL statement_timeout = '30s'")
            lock(self.session, "alerts")
        ledger, copies, etag = self._read()
        result = edit(ledger)
        if any(copy != ledger for copy in copies):
            ledger.alone_since = (
                None if self.session and self._lake else ledger.alone_since or ledger.changed_at
            )
            ledger.changed_at = max(datetime.now(UTC), ledger.changed_at + timedelta(microseconds=1))
            content = msgspec.json.encode(ledger)
            # The warehouse goes first, because its write can still be rolled back.
            if self.session:
                stored.write_row(self.session, content)
            if self._lake:
                stored.write_object(self._lake, content, etag)
        self._known = ledger
        return result

    def _read(self) -> tuple[Ledger, list[Ledger], str | None]:
        contents: list[bytes | str] = [stored.read_row(self.session)] if self.session else []
        etag = None
        if self._lake:
            content, etag = stored.read_object(self._lake)
            contents.append(content)
        copies = [_decode(content) for content in contents]
        newest = max([*copies, self._known], key=lambda copy: copy.changed_at)
        ledger = _decode(msgspec.json.encode(newest))
        if len(copies) > 1:
            ledger.take_from(min(copies, key=lambda copy: copy.changed_at))
        return ledger, copies, etag

    def _lose(self, error: psycopg.Error | TidegateError) -> None:
        if isinstance(error, psycopg.Error):
            explained = self._warehouse.explain(error.sqlstate, str(error).partition("\n")[0])
            self.session, self.down["warehouse"] = None, str(explained)
        elif "lake" in self.down:
            raise error
        else:
            self._lake, self.down["lake"] = None, str(error)


@contextmanager
def open_ledger(find: FindConnection = connection_if_set) -> Iterator[LedgerStore]:
    with ExitStack() as stack:
        yield LedgerStore(find, stack)


def _decode(content: bytes | str) -> Ledger:
    try:
        return msgspec.json.decode(content, type=Ledger)
    except msgspec.DecodeError as error:
        log.warning("A copy of the alerts' ledger is damaged, and will be replaced: %s", error)
        return Ledger()
