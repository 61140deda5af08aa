"""A restored warehouse gets the erasures that came after its backup."""

from tests.engine.erase.people import ADA, ADDRESSES, BOB, COLUMNS, CY, ada, batches
from tidegate.alerts.withholding import withhold_alerts
from tidegate.engine.restore import apply_again
from tidegate.jobs import migrate

SAFEGUARDS = "SELECT name FROM tidegate.safeguards ORDER BY 1"


def test_a_restored_warehouse_loses_the_erased_keys_and_the_undone_batches_again(project, api, stored, erase):
    project.pipeline(COLUMNS, max_rejected=1, children=ADDRESSES)
    project.write("dags/names.sql", "/* inputs: shop.items */ SELECT name FROM shop.items")
    for records in ([ada(), BOB], [ada(age="Lovelace"), BOB], [CY]):
        api.serve(records)
        project.run()
    project.run(name="names")
    assert project.sql(SAFEGUARDS) == []
    tables = project.sql(
        "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname !~ '^(pg_|info)'"
    )
    project.sql("CREATE SCHEMA dump")

    def restore():
        for number, (table,) in enumerate(tables):
            project.sql(f"DELETE FROM {table}; INSERT INTO {table} TABLE dump.t{number}")
        project.sql("CREATE ROLE worker")
        try:
            migrate(restored=True)
        finally:  # a role outlasts the test's schemas
            project.sql("DROP OWNED BY worker; DROP ROLE worker")
        return project.sql("SELECT name FROM marts.names ORDER BY 1")

    for number, (table,) in enumerate(tables):
        project.sql(f"CREATE TABLE dump.t{number} AS TABLE {table}")
    erase("email=ada@new.test")
    assert project.sql(SAFEGUARDS) == [("erasures",)]
    assert restore() == [("Bob",), ("Cy",)]
    assert {place.partition(".")[0] for place in stored(*ADA)} == {"dump"}
    project.tidegate("undo", "items", "--batch", batches(project)[2])
    assert restore() == [("Bob",)]
    assert {place.partition(".")[0] for place in stored(*ADA)} == {"dump"}
    assert project.sql(SAFEGUARDS) == [("erasures",), ("undos",)]


def test_a_backup_loses_the_children_of_a_row_that_passed_on_after_it_was_made(project, api, erase):
    project.pipeline(COLUMNS, children=ADDRESSES)
    api.serve([ada(), CY])
    project.run()
    for table in ("items", "addresses"):
        project.sql(f"CREATE TABLE shop.old_{table} AS TABLE shop.{table}")
    api.serve([BOB | {"id": 7}])
    project.run()
    erase("email=ada@new.test")
    for table in ("items", "addresses"):
        project.sql(f"DELETE FROM shop.{table}; INSERT INTO shop.{table} TABLE shop.old_{table}")

    list(apply_again(project.root, withhold_alerts))

    assert (project.rows(), project.sql("SELECT id FROM shop.addresses")) == ([9], [(9,)])
