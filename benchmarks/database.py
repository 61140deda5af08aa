"""Ten columns from Postgres: Tidegate beside dlt with ConnectorX, and one COPY piped into another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchmarks.rig import Rig, Site, Timing
from benchmarks.stores import STORED_ORDERS, declared
from benchmarks.table import heading, row
from benchmarks.turns import DLT, FLOOR, compare, digest_of
from tidegate.ops.sandbox.postgres import connect

_PIPELINE = {
    "source": {
        "type": "database",
        "connection": "source",
        "table": "orders",
        "incremental": {"column": "updated_at"},
    },
    "table": {"name": "shop.orders", "key": ["id"], "on_missing": "delete", "columns": STORED_ORDERS},
}
_FILL = """
    INSERT INTO orders
    SELECT n, 1 + n::bigint * 7919 % 100000, (ARRAY['placed', 'paid', 'shipped'])[1 + n % 3],
        n % 99991 / 100.0, (ARRAY['EUR', 'USD'])[1 + n % 2], n % 7 = 0, 1 + n % 9,
        CASE WHEN n % 5 > 0 THEN md5(n::text) END, at, at + n % 1000 * interval '1 s'
    FROM generate_series(1, {count}) AS n,
        LATERAL (SELECT timestamptz '2024-01-01Z' + n * interval '3 s') AS t (at)
"""
_SUITE = [
    {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "customer_id"}},
    {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}},
    {
        "type": "expect_column_values_to_be_in_set",
        "kwargs": {"column": "status", "value_set": ["placed", "paid", "shipped"]},
    },
]


def database(rig: Rig, size: int, rounds: int) -> None:
    """A first load of twice as many rows as the other cases have records."""
    tools: dict[str, Callable[[Site, dict[str, Any]], Timing]] = {
        "Tidegate": lambda site, source: replace(site, source=source).run(
            "orders", _PIPELINE, _SUITE, 2 * size
        ),
        "dlt": lambda site, source: replace(site, source=source).time([*DLT, "database"]),
        "the floor": lambda site, source: replace(site, source=source).time([*FLOOR, "database"]),
    }
    with _source(rig, 2 * size) as source:
        title, digest = f"{2 * size:,} rows from Postgres", digest_of("shop.orders", STORED_ORDERS)
        compare(rig, title, {"first load": source}, tools, lambda _: digest, rounds)


def database_scale(rig: Rig, size: int, rounds: int) -> None:
    """Each stage on ten times the records, and then a window with the search for deleted rows."""
    heading(f"{10 * size:,} rows from Postgres")
    with _source(rig, 10 * size) as source, rig.site() as empty:
        site = replace(empty, source=source)
        for stage, timing in site.stages("orders", site.project("orders", _PIPELINE, _SUITE)).items():
            row(stage, timing)
        with connect(source) as session:
            deleted = session.execute("DELETE FROM orders WHERE id % 1000 = 0").rowcount
        row(f"{deleted:,} deleted rows", site.run("orders", _PIPELINE, _SUITE, 10 * size - deleted))


@contextmanager
def _source(rig: Rig, count: int) -> Iterator[dict[str, Any]]:
    """The connection of a database with the orders."""
    with connect(source := rig.postgres.create_database("source")) as session:
        session.execute(f"CREATE TABLE orders ({declared(STORED_ORDERS)})")
        session.execute(_FILL.format(count=count))
        session.execute("ALTER TABLE orders ADD PRIMARY KEY (id)")
        session.execute("VACUUM ANALYZE orders")
    yield source
    with connect(rig.postgres.connection) as session:
        session.execute("DROP DATABASE source WITH (FORCE)")
