"""Finds a window. One that the API reads otherwise would lose rows, so it must be seen to filter rightly."""

import re
from typing import Any

from inflection import camelize

from tidegate.draft.columns import Field
from tidegate.draft.guess import Guess
from tidegate.draft.names import own_name, says
from tidegate.draft.probe import Params, Probe
from tidegate.spec.source import Incremental
from tidegate.spec.window import Axis

_CHANGED = "updated?|modified|changed|edited|lastmodified(date)?|lastupdated"
_USUAL = [
    "updated_since", "updated_after", "modified_since", "modified_after", "updatedSince", "updatedAfter",
    "modifiedSince", "updatedafter", "updatedMin", "since", "after", "from",
]  # fmt: skip
_OF_A_FIELD = [
    "{}_min", "{}__gte", "{}_gte", "{}[gte]", "filter[{}][gte]", "{}_after", "{}_since", "{}_from", "min_{}",
]  # fmt: skip


def find_window(probe: Probe, paging: Params | None, fields: list[Field], ids: list[bytes]) -> Guess | None:
    """`ids` are those of the records whose values the fields hold."""
    times = [one for one in fields if one.type in ("timestamptz", "timestamp") and len(one.path) <= 2]
    changed = [one for one in times if says(one.path, _CHANGED) and one.is_always_set]
    # The time of a record's creation will not do: a window on it would miss each later change.
    if not (field := next((one for one in changed if own_name(one.path)), None)):
        return None
    axis, values = Axis(Incremental(column=field.name), field.column), field.typed()
    others = [one.typed() for one in times if one.type == field.type and one is not field]
    known = set(probe.known)
    newest = max((value for one, value in zip(ids, values, strict=True) if one in known), default=max(values))
    if witness := _witness(axis, values, others):
        since, tells_apart = witness
        newer = {one for one, value in zip(ids, values, strict=True) if value > since}
        own = [pattern.format(field.path[-1]) for pattern in _OF_A_FIELD]
        names = [*_USUAL, *own, camelize(f"{field.path[-1]}_after", uppercase_first_letter=False)]
        trusted = [name for name in names if tells_apart or re.search("(?i)updat|modif|chang|edit", name)]
        for name in probe.heeded(trusted, axis.spell(newest)):
            sent = set(probe.ids(probe.read(paging, {name: axis.spell(since)})))
            if newer <= sent and not sent.issuperset(ids):
                window = {
                    "column": field.name,
                    "since_param": name,
                    "lookback": "1h",
                    "full_refresh_every": "7d",
                }
                return Guess(
                    window, f"Seen to work: {name} brought each newer record, and left out older ones."
                )
    return Guess(None, f"Each run reads all: no parameter was seen to filter by {field.name}.")


def _witness(axis: Axis, values: list[Any], others: list[list[Any]]) -> tuple[Any, bool] | None:
    """A bound just before one record's change, and whether a filter on another time would drop it."""

    def earlier(index: int) -> int:
        bound = axis.just_before(values[index])
        return sum(other[index] is not None and other[index] < bound for other in others)

    oldest = min(values)
    fit = sorted(
        (at for at, one in enumerate(values) if axis.just_before(one) > oldest), key=values.__getitem__
    )
    if not fit:
        return None
    most = max(map(earlier, fit))
    best = [index for index in fit if earlier(index) == most]
    return axis.just_before(values[best[len(best) // 2]]), most == len(others)
