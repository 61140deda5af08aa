"""The incident of the recipients that take no messages, and what becomes of those that wait for them."""

from collections import defaultdict
from datetime import datetime, timedelta
from uuid import uuid4

from msgspec.structs import replace

from tidegate.alerts.channels import Delivery, Message, Notification, Recipient, channel, label
from tidegate.alerts.ledger import PLATFORM, Ledger, LedgerStore, key
from tidegate.alerts.routing import Routing
from tidegate.alerts.tracker import IncidentTracker, track
from tidegate.config.units import spell_moment

KIND = "channel"
KEY = key(PLATFORM, KIND)
KEPT_FOR = timedelta(days=1)


def check(routing: Routing, store: LedgerStore) -> Ledger:
    """For the watchdog, which has every connection, just after it has tried to send."""
    ledger = store.read()
    if not ledger.outbox and KEY not in ledger.incidents:
        return ledger
    track(routing, store, _review)
    return store.read()


def _review(tracker: IncidentTracker) -> None:
    ledger, causes, ends = tracker.ledger, {}, []
    known = ledger.incidents.get(KEY)
    for recipient, waiting in _dead(tracker).items():
        name = label(recipient)
        delivery = ledger.deliveries.setdefault(name, Delivery())
        if _is_given_up(tracker, recipient, delivery):
            _replace(ledger, waiting, [])
            del ledger.deliveries[name]
            ends.append(f"No file sends by {name} any more. Messages that it never got: {_count(waiting)}.")
            continue
        _expire(ledger, waiting, tracker.now)
        unset = f"The watchdog has no connection '{channel(recipient[0]).connection_id(recipient[1])}'."
        since = spell_moment(waiting[0].written_at)
        causes[name] = (
            f"Nothing has gone by {name} since {since}. {delivery.error or unset} "
            f"Messages not delivered: {_count(waiting)}."
        )
    if causes:
        incident = known or tracker.open(PLATFORM, KIND, KIND, "")
        is_news = not causes.keys() <= set(incident.details.get("recipients", []))
        incident.cause, incident.details = "\n".join([*causes.values(), *ends]), {"recipients": list(causes)}
        if is_news:
            tracker.announce(incident)
    elif known:
        known.details = {}
        tracker.close(KEY, how=" ".join(ends) or "The messages that waited are sent, in their order.")


def _dead(tracker: IncidentTracker) -> dict[Recipient, list[Notification]]:
    ledger, waiting = tracker.ledger, defaultdict(list)
    for notification in ledger.outbox:
        waiting[notification.recipient].append(notification)
    # With neither store, what waits is lost when this process ends.
    grace = tracker.routing.settings.channel_grace if tracker.store.up else timedelta()
    dead = {}
    for recipient, notifications in waiting.items():
        first, delivery = notifications[0], ledger.deliveries.get(label(recipient), Delivery())
        if tracker.now - max(first.written_at, delivery.sent_at or first.written_at) >= grace:
            dead[recipient] = notifications
    return dead


def _is_given_up(tracker: IncidentTracker, recipient: Recipient, delivery: Delivery) -> bool:
    """Only a person gives one up: by removing it or, if a DAG of their own names it, closing the incident."""
    incidents, is_named = tracker.ledger.incidents, tracker.routing.is_named(recipient)
    # A file with a mistake may name it still.
    is_removed = delivery.was_named and not any(one.kind == "broken" for one in incidents.values())
    is_closed = delivery.was_dead and KEY not in incidents
    delivery.was_named, delivery.was_dead = delivery.was_named or is_named, True
    return not is_named and (is_removed or is_closed)


def _expire(ledger: Ledger, waiting: list[Notification], now: datetime) -> None:
    """The ledger must stay small. Something is always left to try, for only that shows a recipient alive."""
    old = [one for one in waiting if now - one.written_at > KEPT_FOR]
    if waiting[0].dedup_key:
        # A pager needs only the last word on each incident.
        last = {one.dedup_key: one.id for one in waiting}
        _replace(ledger, [one for one in old if one.id != last[one.dedup_key]], [])
    elif any(not one.lost for one in old):
        count = _count(old)
        message = Message(
            headline="[LOST] platform: alerts could not be delivered here",
            tone="bad",
            facts={"Lost messages": str(count), "Since": spell_moment(old[0].written_at)},
            advice="They waited for over a day. The Pipelines page shows what is still open.",
        )
        _replace(ledger, old, [replace(old[0], id=uuid4().hex, message=message, lost=count)])


def _replace(ledger: Ledger, old: list[Notification], first: list[Notification]) -> None:
    ids = {one.id for one in old}
    ledger.outbox = [*first, *(one for one in ledger.outbox if one.id not in ids)]


def _count(notifications: list[Notification]) -> int:
    return sum(one.lost or 1 for one in notifications)
