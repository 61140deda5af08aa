"""Slack, through a connection of the Slack provider's type `slackwebhook`."""

import re
from html import escape
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from tidegate.alerts.channels import Message, Notification, NotSent, Refused
from tidegate.alerts.channels._webhooks import by_connection, post
from tidegate.alerts.channels._webhooks import connection_id as connection_id

if TYPE_CHECKING:
    from tidegate.config.connections import Connection

RECIPIENTS = by_connection(__name__, "the Slack webhooks that are posted to", "the channel's webhook")
ICONS = {"bad": ":red_circle:", "warning": ":warning:", "good": ":white_check_mark:"}
# Slack takes 50 blocks, with 3,000 characters in each.
MOST_DETAILS = 40
LONGEST_TEXT = 2_900


def send(connection: "Connection", notification: Notification) -> None:
    response = post(connection, webhook_url(connection), _payload(notification.message))
    if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
        # Slack's reason is one word. Any other text is a proxy's, and may quote the URL.
        reason = f" ({response.text})" if re.fullmatch("[a-z_]{1,50}", response.text) else ""
        failure = Refused if response.status_code == HTTPStatus.BAD_REQUEST else NotSent
        raise failure(f"Slack answered {response.status_code}{reason}.")


def webhook_url(connection: "Connection") -> str:
    token, host = connection.password or "", connection.host or "hooks.slack.com/services"
    if "://" in token:
        return token
    base = host if "://" in host else f"{connection.schema or 'https'}://{host}"
    return f"{base.rstrip('/')}/{token.lstrip('/')}"


def _payload(message: Message) -> dict[str, Any]:
    details = message.details[:MOST_DETAILS]
    if more := len(message.details) - len(details):
        details.append(f"and {more} more")
    links = [
        f"<{_text(url)}|{label}>" if "://" in url else f"{label}: {_text(url)}"
        for label, url in message.links.items()
    ]
    sections = [
        f"{ICONS[message.tone]} *{_text(message.headline)}*",
        # In a code block, the source's * _ and ~ format nothing.
        *(f"```{_text(detail)}```" for detail in details),
        "\n".join(f"*{label}:* {_text(value)}" for label, value in message.facts.items())[:LONGEST_TEXT],
        message.advice and f"*What to do:* {_text(message.advice)}",
        " · ".join(links),
    ]
    return {
        "text": _text(message.headline),
        # Without `verbatim`, Slack makes a mention of a bare @here.
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
            for text in sections
            if text
        ],
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _text(text: str) -> str:
    """Slack has no escape for a backtick, which would end the code block."""
    return escape(text, quote=False).replace("`", "'")[:LONGEST_TEXT]
