"""What a person can do about incidents. These only change the ledger, and the watchdog sends what follows."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unicodedata import category

from msgspec.structs import replace

from tidegate.alerts.ledger import Action, Incident, Ledger, Verb, open_ledger
from tidegate.config.base import suggest
from tidegate.config.parsed import table_names
from tidegate.config.units import duration
from tidegate.errors import BadConfig, Temporary

LONGEST_SILENCE = timedelta(days=30)
LONGEST_TEXT = 500
ACTIONS_KEPT = 500


def name_of(key: str) -> str | None:
    """Whose incident it is. The platform has no name."""
    return key.partition("/")[0] or None


def acknowledge(key: str, *, by: str, reason: str = "") -> Action:
    """Somebody is on it, so it sends no reminders until it fails in another way."""

    def edit(ledger: Ledger) -> Action:
        incident = _open(ledger, key)
        incident.acknowledged = _action("acknowledge", name_of(key), by, reason, title=incident.title)
        return incident.acknowledged

    return _record(edit)


def close(key: str, *, by: str, reason: str = "") -> Action:
    """It is forgotten, so the next failure, or the watchdog if it still finds the fault, opens a new one."""

    def edit(ledger: Ledger) -> Action:
        incident = _open(ledger, key)
        action = _action("close", name_of(key), by, reason, title=incident.title)
        del ledger.incidents[key]
        ledger.warned.pop(key, None)
        # An erasure does not look here for what the cause quotes.
        ledger.closed.append((replace(incident, cause="", details={}), action))
        return action

    return _record(edit)


def silence(root: Path, name: str, span: str, *, by: str, reason: str) -> Action:
    """Hold back the alerts of a pipeline, a mart, or a DAG that has an incident."""
    try:
        length = duration(span.strip())
    except ValueError as error:
        raise BadConfig(str(error)) from None
    if not timedelta() < length <= LONGEST_SILENCE:
        raise BadConfig(f"A silence lasts more than no time, and at most {LONGEST_SILENCE.days}d.")
    if not reason.strip():
        raise BadConfig("A silence needs a reason, for whoever is on call next.")

    def edit(ledger: Ledger) -> Action:
        known = {*table_names(root), *(one.pipeline for one in ledger.incidents.values() if one.pipeline)}
        if name not in known:
            hint = suggest(name, known) if known else "Run tidegate in the folder that holds pipelines/."
            raise BadConfig(f"There is no pipeline or mart {name!r}. {hint}")
        action = _action("silence", name, by, reason)
        ledger.silences[name] = replace(action, until=action.at + length)
        return ledger.silences[name]

    return _record(edit)


def end_silence(name: str, *, by: str) -> Action:
    def edit(ledger: Ledger) -> Action:
        action = _action("unsilence", name, by, "")
        if not (current := ledger.silence_of(name, action.at)):
            raise BadConfig(f"{name} is not silenced.")
        ledger.silences[name] = replace(current, at=action.at, until=action.at)
        return action

    return _record(edit)


def open_keys() -> list[str]:
    with open_ledger() as store:
        keys = list(store.read().incidents)
        if not store.up:
            raise Temporary(f"The incidents cannot be read. {' '.join(store.down.values())}")
    return keys


def _open(ledger: Ledger, key: str) -> Incident:
    if key not in ledger.incidents:
        raise BadConfig("That incident is no longer open.")
    return ledger.incidents[key]


def _action(verb: Verb, name: str | None, by: str, reason: str, title: str = "") -> Action:
    by, reason = (" ".join(text.split()) for text in (by, reason))
    if not by:
        raise BadConfig("Give the name of the person who does this.")
    if max(len(by), len(reason)) > LONGEST_TEXT or any(category(one) in ("Cc", "Cs") for one in by + reason):
        raise BadConfig(f"A name or a reason takes up to {LONGEST_TEXT} characters of ordinary text.")
    return Action(verb=verb, name=name, by=by, at=datetime.now(UTC), title=title, reason=reason)


def _record(edit: Callable[[Ledger], Action]) -> Action:
    with open_ledger() as store:

        def recorded(ledger: Ledger) -> Action:
            if not store.up:
                raise Temporary(f"Nothing was changed. {' '.join(store.down.values())}")
            ledger.actions = [*ledger.actions[1 - ACTIONS_KEPT :], action := edit(ledger)]
            return action

        return store.change(recorded)
