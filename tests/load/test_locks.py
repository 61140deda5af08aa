"""A load beside other sessions' locks and a server's own time limits."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tidegate.load import incoming, stage
from tidegate.ops.sandbox.postgres import connect
from tidegate.stores import migrations

COPIES = "SELECT tablename FROM pg_tables WHERE tablename ~ '^incoming' ORDER BY 1"


@contextmanager
def holding(project, statement):
    """Another session, idle in a transaction. Gives its pid."""
    with connect(project.stores["warehouse"]) as session, session.transaction():
        session.execute("SET application_name = 'notebook'")
        session.execute(statement)
        yield session.info.backend_pid


def await_waiter(project):
    for _ in range(600):
        if project.sql("SELECT FROM pg_locks WHERE NOT granted"):
            return
        time.sleep(0.05)
    raise AssertionError("Nobody waits for a lock.")


def seconds_to_read(project, table):
    await_waiter(project)
    began = time.monotonic()
    project.sql(f"TABLE {table}")
    return time.monotonic() - began


def test_a_blocked_load_names_the_session_but_not_its_query(project, source, monkeypatch):
    monkeypatch.setattr(stage, "LONGEST_WAIT", timedelta(seconds=1))
    source.pipeline("merge")
    source.run("1:a")
    with holding(project, "UPDATE shop.items SET v = 'private'") as pid:
        failed = source.run("1:b@2", code=75)

    named = f"pid {pid} (user '{project.stores['warehouse']['login']}', application 'notebook', idle in"
    assert named in failed["error"]
    assert f"waits for the session with {named}" in failed.log
    assert ("private" in failed.log, failed["error_code"]) == (False, "blocked")


def test_the_wait_for_another_load_of_the_table_ends_within_the_timeout(project, source):
    source.pipeline("merge")
    file = project.root / "pipelines/items.yml"
    file.write_text(f"timeout: 6s\n{file.read_text()}")
    source.read("1:a", "b1")
    project.stages("transform validate", "b1")
    take = "SELECT pg_advisory_xact_lock(hashtextextended('tidegate table shop.items', 0))"
    with holding(project, take) as pid:
        assert f"pid {pid}" in project.stages("load", "b1", code=75)["error"]


def test_readers_pass_a_load_that_waits_to_add_a_column_and_it_copies_its_rows_once(project, source):
    source.pipeline("merge")
    source.run("1:a")
    source.pipeline("merge", columns={"extra": "text"})
    with ThreadPoolExecutor() as pool:
        with holding(project, "TABLE shop.items"):
            load = pool.submit(source.run, "1:b@2")
            assert seconds_to_read(project, "shop.items") < 4
            copies = project.sql(COPIES)
            await_waiter(project)
            assert project.sql(COPIES) == copies != []
        assert load.result()["written"] == 1
    assert project.rows("extra") == ["xb"]


def test_readers_pass_a_migration_that_waits_for_a_backup(project, source, monkeypatch):
    source.pipeline("merge")
    source.run("1:a")
    monkeypatch.setattr(
        migrations, "MIGRATIONS", [*migrations.MIGRATIONS, "ALTER TABLE tidegate.runs ADD x int"]
    )
    with ThreadPoolExecutor() as pool:
        with holding(project, "LOCK tidegate.runs IN ACCESS SHARE MODE"):
            run = pool.submit(source.run, "1:b@2")
            assert seconds_to_read(project, "tidegate.runs") < 4
        assert run.result()["written"] == 1


def test_copies_that_a_backup_has_locked_are_left_to_a_later_load(project, source, monkeypatch):
    source.pipeline("merge")
    copy = incoming.copy_in_session
    with connect(project.stores["warehouse"]) as backup, backup.transaction():

        def copy_during_a_backup(session, holder, *rest, **more):
            backup.execute(f"LOCK {holder.as_string()} IN ACCESS SHARE MODE")
            copy(session, holder, *rest, **more)

        with monkeypatch.context() as patch:
            patch.setattr(incoming, "copy_in_session", copy_during_a_backup)
            source.run("1:a")
        source.run("1:b@2")
        assert (source.table(), len(project.sql(COPIES))) == ("1:b", 1)
    source.run("1:c@3")
    assert not project.sql(COPIES)


def test_a_load_outlasts_the_servers_idle_limits_and_has_keepalives(project, source):
    source.pipeline("merge")
    source.read("1:a", "b1")
    project.sql("""
        CREATE TABLE seen (setting text);
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('client_connection_check_interval'));
            PERFORM pg_sleep(1.5);
            RETURN NULL;
        END $$;
        CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE name text; BEGIN
            SELECT object_identity INTO name FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table';
            IF name ~ 'incoming_' THEN
                EXECUTE 'CREATE TRIGGER slow BEFORE INSERT ON ' || name || ' EXECUTE FUNCTION slow()';
            END IF;
        END $$;
        CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION arm()
    """)
    limits = "-c idle_session_timeout=700 -c idle_in_transaction_session_timeout=700"
    project.connect_to("warehouse", project.stores["warehouse"] | {"extra": {"options": limits}})

    assert source.publish("b1")["written"] == 1
    assert project.sql("TABLE seen") == [("2s",)]


@pytest.mark.parametrize(
    ("state", "code", "words"),
    [
        ("55000", 78, "refused the request"),
        ("21000", 65, "refused the rows"),
        ("57014", 75, "broke off the request"),
        ("53100", 75, "is unavailable"),
    ],
)
def test_only_an_outage_is_called_one(project, source, state, code, words):
    source.pipeline("merge")
    source.run("1:a")
    project.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN RAISE SQLSTATE '{state}'; END $$;"
        " CREATE TRIGGER refuse BEFORE INSERT ON shop.items EXECUTE FUNCTION refuse()"
    )
    assert words in source.run("2:b@2", code=code)["error"]


def test_an_extract_does_not_wait_for_a_locked_table(project, api, source):
    source.pipeline("merge")
    source.run("1:a@5")
    with ThreadPoolExecutor() as pool, holding(project, "LOCK shop.items"):
        pool.submit(source.read, "2:a@6", "b1").result(timeout=20)
    source.publish("b1")
    assert project.sql("SELECT complete FROM tidegate.runs WHERE batch = 'b1'") == [(False,)]
