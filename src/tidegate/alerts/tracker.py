"""The incident tracker: it opens, repeats and closes incidents, and queues the notifications of each step."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from tidegate.alerts import messages, outbox, pagers
from tidegate.alerts.channels import Message
from tidegate.alerts.kinds import KINDS
from tidegate.alerts.ledger import PLATFORM, Incident, Ledger, LedgerStore, Subject, key
from tidegate.alerts.routing import Routing
from tidegate.alerts.state import MISSED, UNWELL, Facts, State, read_facts, state_of
from tidegate.config.mart import Mart, marts_downstream
from tidegate.config.parsed import Parsed, parse_one
from tidegate.config.units import spell, spell_moment, spell_names

Health = dict[str, str | None]
"""Why each part is down, or None if it is up. A part whose state is unknown is left out."""

HALTING = ("warehouse", "lake", "scheduler", "airflow")
MANY = 3
"""From so many late tables on, a recipient gets one message for them all."""


@dataclass(frozen=True)
class IncidentTracker:
    routing: Routing
    store: LedgerStore
    ledger: Ledger
    now: datetime
    _facts: dict[str, Facts] = field(default_factory=dict)
    _late: list[tuple[str, Incident, Message]] = field(default_factory=list)
    """Each with its label. They are posted at the end, when it is known how many there are."""

    def open(self, subject: Subject, topic: str, kind: str, cause: str, **facts: Any) -> Incident:
        """It takes the place of the subject's incident with this topic, and carries on from that."""
        facts = dict.fromkeys(("opened_at", "seen_at", "told_at"), self.now) | facts
        new = Incident(
            subject=subject, kind=kind, title=KINDS[kind].title, cause=cause, is_heard=False, **facts
        )
        if known := self.ledger.incidents.get(key(subject, topic)):
            new.opened_at, new.told_at, new.is_heard = known.opened_at, known.told_at, known.is_heard
            new.count, new.told, new.pending = known.count + new.count, known.told, known.pending
        self.ledger.incidents[key(subject, topic)] = new
        return new

    def learn(self, files: Mapping[str, Parsed]) -> None:
        """Read the facts of many at once."""
        self._facts.update(read_facts(self.store.session, files))

    def facts(self, name: str) -> Facts:
        if name not in self._facts:
            self.learn({name: parse_one(self.routing.project, name)})
        return self._facts[name]

    def follow_rename(self, name: str | None) -> None:
        if name and (pipeline := self.facts(name).files.pipeline) and pipeline.renamed_from:
            self.ledger.rename(pipeline.renamed_from, name)

    def state(self, name: str) -> State:
        incidents = (one for one in self.ledger.incidents.values() if one.pipeline == name)
        return state_of(self.facts(name), incidents, self.now)

    def about(self, subject: Subject) -> dict[str, str]:
        """What a message says of the subject's table."""
        if not (subject.name and subject.table):
            return {}
        facts = self.facts(subject.name)
        if last := facts.last_success:
            age = f"{spell(self.now - last)} (read at {spell_moment(last)})"
        else:
            age = "never loaded" if facts.is_known else "unknown, with no warehouse to ask"
        downstream = [mart.table for mart in facts.files.downstream(self._readers)]
        return {"Table's age": age, "Downstream": spell_names(downstream)}

    @cached_property
    def _readers(self) -> dict[str, list[Mart]]:
        return marts_downstream(self.routing.project)

    def is_silenced(self, subject: Subject) -> bool:
        return self.ledger.silence_of(subject.name, self.now) is not None

    def announce(self, *incidents: Incident, label: str | None = None) -> None:
        subject = incidents[0].subject
        if self.is_silenced(subject):
            return
        label = label if incidents[0].is_heard else None
        for incident in incidents:
            incident.told_at, incident.is_heard = self.now, True
        message = messages.alarm(self.routing, list(incidents), self.about(subject), label)
        self._tell(label or "LATE", message, list(incidents))

    def remind(self, incident: Incident) -> None:
        if not incident.acknowledged and self.now - incident.told_at >= self.routing.settings.remind_every:
            self.announce(incident, label="REMINDER")

    def close(self, *keys: str, how: str = "") -> None:
        """Whoever heard of them hears of their end, also during a silence."""
        incidents = [one for one in map(self.ledger.incidents.pop, keys) if one.is_heard]
        if not incidents:
            return
        subject = incidents[0].subject
        state = self.state(subject.name) if subject.name else "healthy"
        message = messages.recovery(self.routing, incidents, self.about(subject), self.now, how)
        if state in UNWELL:
            self.post(subject, messages.update(message, subject, state), *incidents)
        else:
            self._tell("RECOVERED", message, incidents)

    def post(self, subject: Subject, message: Message, *about: Incident) -> None:
        outbox.post(self.routing, self.ledger, subject, message, about)

    def _tell(self, label: str, message: Message, incidents: list[Incident]) -> None:
        if len(incidents) == 1 and incidents[0].kind in MISSED:
            self._late.append((label, incidents[0], message))
        else:
            self.post(incidents[0].subject, message, *incidents)

    def post_late_tables(self) -> None:
        groups = defaultdict(list)
        for label, incident, message in self._late:
            for recipient in self.routing.recipients(incident.subject):
                groups[label, recipient].append((incident, message))
        for (label, recipient), told in groups.items():
            if len(told) < MANY:
                for incident, message in told:
                    outbox.post(self.routing, self.ledger, incident.subject, message, [incident], [recipient])
                continue
            incidents = [incident for incident, _ in told]
            for incident in incidents:
                incident.is_one_of_many = True
            message = messages.late_tables(self.routing, incidents, label)
            outbox.post(self.routing, self.ledger, PLATFORM, message, incidents, [recipient])

    def review_platform(self, health: Mapping[str, str | None], seen_at: datetime) -> None:
        """Send one message for the parts that went down, and one for those that came back."""
        incidents, opened, closed = self.ledger.incidents, [], []
        for part, cause in health.items():
            incident = incidents.get(name := key(PLATFORM, part))
            if cause and not incident:
                opened.append(self.open(PLATFORM, part, part, cause))
            # A part that was up before another process saw it down is not back.
            elif incident and not cause and seen_at > incident.opened_at:
                closed.append(name)
        if opened:
            self.announce(*opened)
        if halts := [incidents[name].opened_at for name in closed if incidents[name].kind in HALTING]:
            self.ledger.last_outage = (min(halts), self.now)
        if closed:
            self.close(*closed)

    def end_of_outage(self, start: datetime, end: datetime) -> datetime | None:
        """When an outage that touched this time ended: now, if it goes on."""
        ongoing = [self.ledger.incidents.get(key(PLATFORM, part)) for part in HALTING]
        spans = [*((one.opened_at, self.now) for one in ongoing if one), self.ledger.last_outage]
        return max((span[1] for span in spans if span and span[0] <= end and start <= span[1]), default=None)


def track(routing: Routing, store: LedgerStore, decide: Callable[[IncidentTracker], None]) -> None:
    """Decide and record in one step, so that of two who notice a thing at once only one tells of it."""

    def edit(ledger: Ledger) -> None:
        tracker = IncidentTracker(routing, store, ledger, datetime.now(UTC))
        # First, since what is decided may open one of them again.
        for incident, action in ledger.closed:
            if incident.is_heard:
                tracker.post(incident.subject, messages.closed(routing, incident, action), incident)
        ledger.closed = []
        pagers.resolve_ended(ledger)
        decide(tracker)
        tracker.post_late_tables()

    store.change(edit)
    outbox.deliver(routing, store)
