"""Masks a source's secrets in whatever leaves the process, however an API spelled them back."""

import base64
import ctypes
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from html import escape

MASK = "***"
WITHHELD = "(withheld, as it may hold a masked value)"
SHORTEST = 4  # masking anything shorter would garble ordinary words

Span = tuple[int, int]

_CUT = re.compile(r"(?=\.\.\.|…)")
_ANY_VALUE = re.compile(r'"(?:[^"\\]|\\.)*"?|(?<=\().+(?=\))')

_patterns: dict[str, re.Pattern[str]] = {}
_telltales: set[bytes] = set()
"""A run of letters and digits from each spelling, which no escape changes and which is quick to look for."""

# Each page is searched for each telltale, which the C library does three times as fast as `in`.
_memmem = ctypes.PyDLL(None).memmem
_memmem.argtypes, _memmem.restype = [ctypes.c_char_p, ctypes.c_size_t] * 2, ctypes.c_void_p

_may_quote = True


def allow_quotes(is_allowed: bool) -> None:
    """Where a column is masked, any part of what its source sends may be such a value."""
    global _may_quote
    _may_quote = is_allowed


def quotable(content: str) -> str:
    """For a message that would quote what a source sent."""
    return content if _may_quote or not content else WITHHELD


def protect(secret: str) -> None:
    """Mask this secret from now on: raw or in base64, with any mix of URL, JSON and HTML escapes."""
    if len(secret) >= SHORTEST and secret not in _patterns:
        spellings = sorted({secret, *_in_base64(secret.encode())}, key=len, reverse=True)
        _patterns[secret] = re.compile("|".join("".join(map(_escaped, text)) for text in spellings))
        runs = {max(re.split("[^A-Za-z0-9]", text), key=len) for text in spellings}
        _telltales.update(run.encode() for run in runs if not any(other in run for other in runs - {run}))


def known() -> set[str]:
    return set(_patterns)


def protect_echoes(content: bytes, spans: Iterable[Span]) -> None:
    """Mask what `echoes` found in this JSON, in a process that does not know the secrets themselves."""
    text = content.decode(errors="replace")
    for start, end in spans:
        protect(text[start:end])
        with suppress(ValueError):
            protect(json.loads(f'"{text[start:end]}"'))


def protect_all_values() -> None:
    """For a secret that cannot be learned: mask whatever stands in double quotes or in brackets."""
    _patterns[""] = _ANY_VALUE


def echoes(content: bytes) -> tuple[Span, ...]:
    """One place, counted in characters, for each spelling of a secret that the content has."""
    # A secret with no ASCII letter or digit has an empty telltale, which not every C library finds.
    if not any(not one or _memmem(content, len(content), one, len(one)) for one in tuple(_telltales)):
        return ()
    text = content.decode(errors="replace")
    found = {match[0]: match.span() for one in tuple(_patterns.values()) for match in one.finditer(text)}
    return tuple(found.values())


def mask(text: str) -> str:
    for secret in sorted(_patterns, key=len, reverse=True):
        text = _patterns[secret].sub(MASK, text)
    *cut, last = _CUT.split(text)
    return "".join([*map(_mask_end, cut), last])


def _mask_end(text: str) -> str:
    """Postgres cuts the long values that it quotes, which may leave the start of a secret."""
    begun = [secret for secret in tuple(_patterns) if secret[:SHORTEST] in text]
    lengths = [n for secret in begun for n in range(SHORTEST, len(secret)) if text.endswith(secret[:n])]
    return text[: -max(lengths)] + MASK if lengths else text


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
    # JSON that is held in a JSON string has its escapes escaped again.
    coded = rf"(?i:{percent}|\\{{1,4}}u{code:04x}|&#0*{code};|&#x0*{code:x};)"
    plain = {"\\" * count + character for count in range(4)}
    plain |= {escape(character), "+" if character == " " else character}
    return f"(?:{coded}|{'|'.join(map(re.escape, sorted(plain, key=len, reverse=True)))})"
