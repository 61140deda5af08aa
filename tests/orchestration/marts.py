"""A small shop, and a role that may read it and create no schema, as in a cluster."""

import pytest

from tests.orchestration.projects import add_pipeline
from tests.orchestration.runs import parse

SHOP = """
CREATE SCHEMA shop;
CREATE TABLE shop.orders (
    id bigint, customer_id bigint, status text, amount numeric(18,2), currency text, placed_at timestamptz
);
CREATE TABLE shop.customers (id bigint, name text);
INSERT INTO shop.customers VALUES (1, 'Ada'), (2, 'Björn'), (3, 'Chloé'), (4, 'Dev');
INSERT INTO shop.orders VALUES
    (1, 1, 'paid', 10.10, 'EUR', '2026-01-01 00:00Z'),
    (2, 1, 'paid', 20.20, 'EUR', '2026-01-15 12:00Z'),
    (3, 2, 'paid', 30.30, 'EUR', '2026-01-20 12:00Z'),
    (4, 3, 'paid', 5.00, 'EUR', '2026-02-01 00:30+01'),
    (5, 4, 'refunded', 900.00, 'EUR', '2026-01-21 12:00Z'),
    (6, 9, NULL, 40.00, 'EUR', '2026-01-22 12:00Z'),
    (7, 4, 'paid', 7.00, 'EUR', '2026-02-01 00:00Z'),
    (8, 4, 'paid', 8.00, 'USD', '2026-02-02 00:00Z');
"""
ROLE = """
DO $$ BEGIN CREATE ROLE builder LOGIN PASSWORD 'builder'; EXCEPTION WHEN duplicate_object THEN END $$;
ALTER ROLE builder SET timezone = 'Asia/Tokyo';
GRANT pg_read_all_data TO builder;
CREATE SCHEMA marts AUTHORIZATION builder;
CREATE SCHEMA tidegate AUTHORIZATION builder;
"""


@pytest.fixture
def mart(airflow_project, project, inbox, commands_in_process):
    """Writes a mart, and gives its DAG."""
    project.sql(SHOP + ROLE)
    project.connect_to("warehouse", project.stores["warehouse"] | {"login": "builder", "password": "builder"})
    for name in ("orders", "customers"):
        add_pipeline(airflow_project, name)

    def build(query, suite=None, header="inputs: [shop.orders, shop.customers]"):
        (airflow_project / "dags/sales.sql").write_text(f"/*\n{header}\n*/\n{query}")
        if suite:
            (airflow_project / "dq/sales.yml").write_text(f"expectations: [{suite}]")
        return parse(airflow_project).dags["sales"]

    return build


def run(dag, **conf):
    return dag.test(logical_date=None, run_conf=conf)
