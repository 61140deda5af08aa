"""Masks a source's secrets in whatever leaves the process, however an API spelled them back."""

import base64
import re
from html import escape

MASK = "***"
SHORTEST = 4  # masking anything shorter would garble ordinary words

_patterns: dict[str, re.Pattern[str]] = {}
_telltales: set[bytes] = set()
"""A run of letters and digits from each spelling, which no escape changes and which is quick to look for."""


def protect(secret: str) -> None:
    """Mask this secret from now on: raw or in base64, with any mix of URL, JSON and HTML escapes."""
    if len(secret) >= SHORTEST and secret not in _patterns:
        spellings = sorted({secret, *_in_base64(secret.encode())}, key=len, reverse=True)
        _patterns[secret] = re.compile("|".join("".join(map(_escaped, text)) for text in spellings))
        runs = {max(re.split("[^A-Za-z0-9]", text), key=len) for text in spellings}
        _telltales.update(run.encode() for run in runs if not any(other in run for other in runs - {run}))


def occurs_in(content: bytes) -> bool:
    if not any(telltale in content for telltale in _telltales):
        return False
    text = content.decode(errors="replace")
    return mask(text) != text


def mask(text: str) -> str:
    for secret in sorted(_patterns, key=len, reverse=True):
        text = _patterns[secret].sub(MASK, text)
    return text


def _in_base64(secret: bytes) -> set[str]:
    """The secret alone, and the part that it fixes at each of the three offsets inside a longer text."""
    found = {base64.b64encode(secret).decode().rstrip("=")}
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + secret).decode()
        found.add(encoded[(offset * 4 + 2) // 3 : (offset + len(secret)) * 4 // 3])
    found |= {text.replace("+", "-").replace("/", "_") for text in found}
    return {text for text in found if len(text) >= 6}


def _escaped(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    code = ord(character)
    coded = rf"(?i:{percent}|\\u{code:04x}|&#0*{code};|&#x0*{code:x};)"
    plain = {escape(character), f"\\{character}", character, "+" if character == " " else character}
    return f"(?:{coded}|{'|'.join(map(re.escape, sorted(plain, key=len, reverse=True)))})"
