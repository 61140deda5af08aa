"""The sample branch offices' daily reports: `python -m tidegate.ops.sandbox.branches [OFFICE...]`.

Each office saves its report in its own way. Unless it is named, Oslo sends none, to show the warning.
"""

import csv
import io
import random
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from tidegate.config.base import suggest
from tidegate.config.connections import store_connection
from tidegate.errors import BadConfig, exit_on_failure
from tidegate.stores.lake import Lake

PRICES = {"Café crème": "3.80", "Tea, green": "2.95", "Rye bread": "4.20", "Gift box": "149.00"}


@dataclass(frozen=True)
class Dialect:
    header: tuple[str, ...] = ("branch", "day", "product", "units", "revenue")
    delimiter: str = ","
    encoding: str = "utf-8"
    dates: str = "%Y-%m-%d"
    marks: str = ",."
    title: str = ""


_CAPITALS = ("Branch", "Day", "Product", "Units", "Revenue")
OFFICES = {
    "london": Dialect(dates="%d %b %Y", encoding="utf-8-sig", header=_CAPITALS),
    "berlin": Dialect(delimiter=";", dates="%d.%m.%Y", marks=".,", title="Tagesbericht"),
    "lyon": Dialect(delimiter="\t", encoding="utf-16", marks=" ,", header=_CAPITALS),
    "madrid": Dialect(),
    "oslo": Dialect(delimiter=";", marks=" ,"),
}
PUNCTUAL = ("london", "berlin", "lyon", "madrid")


def sales(office: str, day: date) -> list[tuple[str, int, Decimal]]:
    """Each product's units and revenue, which are always the same for an office and a day."""
    chance = random.Random(f"{office} {day}")
    return [
        (product, units := chance.randint(7, 90), units * Decimal(price)) for product, price in PRICES.items()
    ]


def report(office: str, day: date) -> bytes:
    dialect, text = OFFICES[office], io.StringIO()
    writer = csv.writer(text, delimiter=dialect.delimiter)
    writer.writerows([[dialect.title], []] * bool(dialect.title) + [list(dialect.header)])
    for product, units, revenue in sales(office, day):
        amount = f"{revenue:,}".translate(str.maketrans(",.", dialect.marks))
        writer.writerow([office.title(), day.strftime(dialect.dates), product, units, amount])
    return text.getvalue().encode(dialect.encoding)


def drop_reports(lake: Lake, offices: Iterable[str] = PUNCTUAL, *, replace: bool = False) -> list[str]:
    day, keys = datetime.now(UTC).date(), []
    for office in offices:
        if office not in OFFICES:
            raise BadConfig(f"'{office}' is not an office. {suggest(office, OFFICES)}")
        key = f"branches/{office}-{day}.csv"
        if replace or lake.get("drop", key) is None:
            lake.put("drop", key, report(office, day))
            keys.append(key)
    return keys


if __name__ == "__main__":
    with exit_on_failure():
        dropped = drop_reports(Lake(store_connection("lake")), sys.argv[1:] or PUNCTUAL, replace=True)
    sys.stdout.writelines(f"Dropped {key}.\n" for key in dropped)
