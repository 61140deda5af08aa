"""Teams, and any other service that Apprise knows, through a connection whose password is its URL."""

import re
from html import escape
from typing import TYPE_CHECKING

from tidegate.alerts.channels import Message, Notification, NotSent, Refused, timeout_of
from tidegate.alerts.channels._webhooks import by_connection
from tidegate.alerts.channels._webhooks import connection_id as connection_id

if TYPE_CHECKING:
    from tidegate.config.connections import Connection

RECIPIENTS = by_connection(
    __name__, "the other services that are notified, such as Teams", "the service's Apprise URL"
)
TYPES = {"bad": "failure", "warning": "warning", "good": "success"}
LONGEST_DETAILS = 3_000
_MENTION = re.compile(r"(?<![^\W_])@|<(?=!)")


def send(connection: "Connection", notification: Notification) -> None:
    from apprise import Apprise, NotifyFormat

    url, message = (connection.password or "").strip(), notification.message
    if not (service := Apprise.instantiate(url)):
        raise NotSent("The connection's password is not a URL that Apprise knows.")
    body = _html(message)
    # Apprise turns HTML into each service's own markup, with the escapes that it needs.
    with Apprise(service).notify(
        body,
        _without_mentions(message.headline),
        TYPES[message.tone],
        NotifyFormat.HTML,
        timeout=timeout_of(connection),
    ) as result:
        if not result:
            # Its reasons are prose, which may hold the URL.
            failure = Refused if len(body) > service.body_maxlen else NotSent
            raise failure(f"{service.service_name} cannot be reached, or did not take the message.")


def _html(message: Message) -> str:
    details = "\n".join(message.details)
    facts = message.facts | ({"What to do": message.advice} if message.advice else {})
    paragraphs = [
        [_text(details[:LONGEST_DETAILS] + "…" * (len(details) > LONGEST_DETAILS))] if details else [],
        [f"<b>{label}:</b> {_text(value)}" for label, value in facts.items()],
        # The address is the link's text too, for the services that show only text.
        [f'{label}: <a href="{escape(url)}">{escape(url)}</a>' for label, url in message.links.items()],
    ]
    return "".join(f"<p>{'<br>'.join(lines)}</p>" for lines in paragraphs if lines) or _text(message.headline)


def _text(text: str) -> str:
    return escape(_without_mentions(text)).replace("\n", "<br>")


def _without_mentions(text: str) -> str:
    """No markup has an escape for @everyone, so a space of no width breaks it."""
    return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
