"""Made-up records of several shapes. Each gives their texts, and all but the orders their columns."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.stores import SALES
from tidegate.ops.sandbox.shop_records import order_json

_FIRST_ORDER = 1_735_689_600
_WIDE_TYPES = ("bigint", "text", "numeric(12,2)", "boolean", "timestamptz")

WIDE: dict[str, Any] = {"id": "bigint"} | {f"c{at}": _WIDE_TYPES[at % 5] for at in range(199)}
DEEP: dict[str, Any] = {
    "id": "bigint",
    "leaf": {"type": "text", "from": "a.b.c.d.e.f.g.leaf"},
    "sku": {"type": "text", "from": "lines[0].sku"},
    "lines": "jsonb",
}
LONG: dict[str, Any] = {"id": "bigint", "body": "text"}
_NOTES = ("", "", "", "ring twice", "", '"the ""blue"" door, 2nd floor"', "", "玄関に置いてください")


def orders(ids: Iterable[int], version: int = 1, faulty_every: int = 0) -> Iterator[str]:
    """In each later version, every order has another status and a later time."""
    for id_ in ids:
        placed = _FIRST_ORDER + id_
        amount = '"n/a"' if faulty_every and not id_ % faulty_every else ""
        yield order_json(id_, version, placed, placed + 3600 * version, amount)


def wide(count: int) -> Iterator[str]:
    for id_ in range(count):
        values = (id_ * 7, f'"name {id_ % 997}"', f"{id_ % 9999}.25", "true", '"2025-03-04T05:06:07Z"')
        fields = (f'"c{at}":{"null" if (id_ + at) % 11 == 0 else values[at % 5]}' for at in range(199))
        yield f'{{"id":{id_},{",".join(fields)}}}'


def deep(count: int) -> Iterator[str]:
    for id_ in range(count):
        nested: Any = {"leaf": f"leaf {id_}"}
        for key in "gfedcba":
            nested = {key: nested, "note": "beside"}
        lines = [{"sku": f"S{id_ % 500}", "price": 9.95, "tax": {"rate": 0.2}}] * (1 + id_ % 4)
        yield json.dumps({"id": id_, **nested, "lines": lines})


def long(count: int) -> Iterator[str]:
    """Of 20 KB each."""
    for id_ in range(count):
        words = " ".join(f"naïve{(id_ + at) * 2654435761 % 99991}" for at in range(100))
        yield json.dumps({"id": id_, "body": f'"{words}"\n' * 17})


def sales(count: int) -> Iterator[str]:
    """The lines of a CSV, with quotes, empty cells and text beyond ASCII."""
    yield ",".join(SALES) + "\n"
    for id_ in range(count):
        day, product = f"2025-{1 + id_ % 12:02}-{1 + id_ % 28:02}", f'"Tea, loose, blend {id_ * 31 % 9973}"'
        amounts = f"{id_ % 40},{id_ * 7 % 99991}.{id_ % 100:02},{'true' if id_ % 3 else 'false'}"
        rest = f"{day}T10:{id_ % 60:02}:00Z,{id_ % 9973 / 100 if id_ % 11 else ''},{_NOTES[id_ % 8]}"
        yield f"{id_},Zürich branch {id_ % 300},{day},{product},{amounts},{rest}\n"
