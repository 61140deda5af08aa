"""The inbox's page."""

import re
from collections.abc import Iterator
from html import unescape

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidegate.sandbox.inbox.messages import Message

# An email's frame inherits this, so it runs no script and fetches nothing.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'"

_SLACK_MARKUP = re.compile(
    r"<(?P<url>https?://[^|>\s]+)(?:\|(?P<label>[^>]*))?>|(?<!\S)\*(?P<bold>[^*\n]+)\*"
)
_templates = Environment(
    loader=PackageLoader("tidegate.sandbox.inbox", "."), autoescape=True, undefined=StrictUndefined
)


def render(messages: list[Message]) -> str:
    template = _templates.get_template("page.html")
    return template.render(messages=messages[::-1], slack_spans=_slack_spans, unescape=unescape)


def _slack_spans(text: str) -> Iterator[tuple[str, str | None, bool]]:
    """Each stretch of a Slack text, with the address that it links to and whether it is bold."""
    end = 0
    for match in _SLACK_MARKUP.finditer(text):
        yield unescape(text[end : match.start()]), None, False
        url = match["url"] and match["url"].replace("&amp;", "&")
        yield unescape(match["bold"] or match["label"] or match["url"]), url, not url
        end = match.end()
    yield unescape(text[end:]), None, False
