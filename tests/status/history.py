"""A past for a project: SLAs in its files, and audit rows of any age."""

from datetime import UTC, datetime

from tidegate.alerts.ledger import Incident, Subject, key, open_ledger
from tidegate.config.connections import read_connection
from tidegate.ops.sandbox.process import free_port
from tidegate.stores.warehouse import Warehouse


def declare(project, name, **keys):
    source = {"connection": "api", "path": "/items"}
    table = {"name": f"shop.{name}", "key": ["id"], "columns": {"id": "bigint"}}
    project.write(f"pipelines/{name}.yml", {"source": source, "table": table, **keys})


def migrate():
    with Warehouse(read_connection("warehouse")).session():
        pass


def ran(project, name, minutes_ago, status="loaded", stage="load", **columns):
    migrate()
    row = {"pipeline": name, "batch": f"b{minutes_ago}", "status": status, "stage": stage}
    row |= {"table_name": f"shop.{name}", **columns}
    project.sql(
        f"INSERT INTO tidegate.runs ({', '.join(row)}, started_at, finished_at)"
        f" SELECT {'%s, ' * len(row)} start, start + '12 s'"
        " FROM date_trunc('second', now() - %s::interval) start",
        [*row.values(), f"{minutes_ago} min"],
    )


def open_incident(name, cause="The source answered 500.", kind="failed"):
    times = dict.fromkeys(["opened_at", "seen_at", "told_at"], datetime.now(UTC))
    incident = Incident(subject=Subject(name=name), kind=kind, title="It failed", cause=cause, **times)
    with open_ledger() as store:
        store.change(lambda ledger: ledger.incidents.update({key(incident.subject): incident}))


def take_down(project, store, port=None):
    """Point a store's connection at a loopback port, by default one on which nothing listens."""
    connection, port = project.stores[store], port or free_port()
    extra = connection.get("extra", {}) | {"endpoint_url": f"http://127.0.0.1:{port}"}
    project.connect_to(store, connection | {"port": port, "extra": extra})
