"""PagerDuty's Events API v2, through a connection of the PagerDuty provider's type `pagerduty_events`."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from tidegate.alerts.channels import Message, Notification, NotSent, Refused
from tidegate.alerts.channels._webhooks import by_connection, post
from tidegate.alerts.channels._webhooks import connection_id as connection_id

if TYPE_CHECKING:
    from tidegate.config.connections import Connection

RECIPIENTS = by_connection(
    __name__,
    "the PagerDuty services that are paged, for failures only",
    "the service's integration key",
    are_pagers=True,
)
LONGEST_SUMMARY = 1_024
# An event may have 512 KB, and JSON spends up to 12 bytes on a character.
LONGEST_CAUSE = 20_000


def send(connection: "Connection", notification: Notification) -> None:
    message, host = notification.message, connection.host or "events.pagerduty.com"
    event = {"event_action": "resolve"} if message.tone == "good" else _trigger(notification)
    keys = {"routing_key": (connection.password or "").strip(), "dedup_key": notification.dedup_key}
    base = host if "://" in host else f"https://{host}"
    status = post(connection, f"{base.rstrip('/')}/v2/enqueue", event | keys).status_code
    if status == HTTPStatus.BAD_REQUEST:
        raise Refused("PagerDuty answered 400. The connection's password must be an integration key.")
    if status != HTTPStatus.ACCEPTED:
        raise NotSent(f"PagerDuty answered {status}.")


def _trigger(notification: Notification) -> dict[str, Any]:
    message = notification.message
    return {
        "event_action": "trigger",
        "client": "Tidegate",
        "payload": {
            "summary": message.headline[:LONGEST_SUMMARY],
            "source": message.facts.get("Pipeline", "platform"),
            "severity": "critical",
            "timestamp": notification.written_at.isoformat(),
            "custom_details": _details(message),
        },
        "links": [{"href": url, "text": name} for name, url in message.links.items() if "://" in url],
    }


def _details(message: Message) -> dict[str, str]:
    more = {"Cause": "\n".join(message.details)[:LONGEST_CAUSE], "What to do": message.advice}
    return {name: text for name, text in (message.facts | more).items() if text}
