"""`make demo`: run the `orders` DAG on good data and on bad, undo a batch, and check all that is shown."""

import json
import shutil
import time
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tidegate.errors import Temporary, TidegateError
from tidegate.ops.sandbox.postgres import connect
from tidegate.ops.sandbox.process import free_port
from tidegate.ops.sandbox.shop import Query
from tidegate.ops.sandbox.stack import Stack, claimed_folder, running_stack
from tidegate.stores.summary import STAGES

MARKS = {"success": ("✓", "green"), "failed": ("✗", "red")}
NEWEST_ORDERS = """
    select id, status, amount, city, tags::text, to_char(updated_at, 'YYYY-MM-DD HH24:MI') as updated_at
    from shop.orders order by id desc limit 5"""
PUBLISHED = """
    select count(*), sum(amount), md5(string_agg(orders::text, '' order by id)),
           (select value from tidegate.watermarks where pipeline = 'orders')
    from shop.orders"""


class DemoFailed(TidegateError):
    exit_code = 1


@dataclass(frozen=True)
class Published:
    rows: int
    amount: Decimal
    digest: str
    watermark: str


def run_demo(project: Path, console: Console) -> None:
    began = time.monotonic()
    with claimed_folder(project, "demo") as folder, ExitStack() as servers:
        shutil.rmtree(folder)
        folder.mkdir(mode=0o700)
        with console.status("Starting a private stack"):
            stack = servers.enter_context(running_stack(project, folder, free_port()))
        console.print(f"Postgres, S3 ({stack.s3.server}), the sample shop and Airflow are ready on loopback.")
        published = _good_batch(stack, console)
        _bad_batch(stack, published, console)
        _undone_batch(stack, published, console)
    seconds = time.monotonic() - began
    console.print(f"\nAll stopped after {seconds:.0f} s. Logs: {folder.relative_to(project)}/")
    console.print("Next, `make dev` keeps this stack up with the Airflow UI.")


def _good_batch(stack: Stack, console: Console) -> Published:
    console.print("\n1. Airflow runs the DAG made from pipelines/orders.yml", style="bold")
    stack.shop.set_faults(frozen=True)
    _run_orders(stack, console, expected=["success"] * 4)
    published = _published(stack)
    amounts = _amounts_in_shop(stack)
    if (published.rows, published.amount) != (len(amounts), sum(amounts)):
        raise DemoFailed(
            f"The shop has {len(amounts)} orders worth {sum(amounts)}, "
            f"but shop.orders has {published.rows} worth {published.amount}."
        )
    with connect(stack.postgres.connection) as warehouse:
        newest = warehouse.execute(NEWEST_ORDERS)
        table = Table(*(column.name for column in newest.description or ()), box=box.SIMPLE_HEAD)
        table.columns[2].justify = "right"
        for row in newest:
            table.add_row(*(Text(str(value)) for value in row))
    console.print(Padding.indent(table, 1))
    held = f"{published.rows:,} rows worth {published.amount:,}"
    _say(console, f"shop.orders has {held}: the API's, to the cent.")
    return published


def _bad_batch(stack: Stack, before: Published, console: Console) -> None:
    console.print("\n2. The shop sends orders with negative amounts, and the DAG runs again", style="bold")
    stack.shop.set_faults(frozen=True, bad_amounts=True)
    _run_orders(stack, console, expected=["success", "success", "failed", "upstream_failed"])
    error = _last_error(stack)
    if "expect_column_values_to_be_between" not in error:
        raise DemoFailed(f"validate failed, but not because of the amounts: {error}")
    console.print(Padding(Text(error, style="yellow"), (1, 0, 1, 3), expand=False))
    after = _published(stack)
    if after != before:
        raise DemoFailed(f"The bad batch changed the warehouse from {before} to {after}.")
    _say(console, f"Stopped at the gate. All {after.rows:,} rows and the watermark are unchanged.")


def _undone_batch(stack: Stack, before: Published, console: Console) -> None:
    console.print("\n3. The shop sends amounts in cents, which no expectation forbids", style="bold")
    stack.shop.set_faults(frozen=True, in_cents=True)
    _run_orders(stack, console, expected=["success"] * 4)
    if (wrong := _published(stack)).amount <= before.amount:
        raise DemoFailed("The orders in cents were not published.")
    console.print(f"   shop.orders is now worth {wrong.amount:,}, which is wrong.", style="yellow")
    with connect(stack.postgres.connection) as warehouse:
        [(batch,)] = warehouse.execute("select _batch from shop.orders order by amount desc limit 1")
    console.print(f"\n4. The DAG `undo` runs: tidegate undo orders --batch {batch}", style="bold")
    with console.status("Running"):
        stack.airflow.run_dag("undo", pipeline="orders", batch=batch)
    if (after := _published(stack)) != before:
        raise DemoFailed(f"The undo left the warehouse as {after}, and not as {before}.")
    _say(
        console, f"Undone. shop.orders is worth {after.amount:,} again. Each row and the watermark are back."
    )


def _run_orders(stack: Stack, console: Console, expected: list[str]) -> None:
    failure = ""
    with console.status("Running"):
        try:
            stack.airflow.run_dag("orders")
        except Temporary as error:
            failure = str(error)
    with connect(stack.airflow.database) as airflow:
        tasks = airflow.execute(
            "select task_id, state from task_instance"
            " where run_id = (select run_id from dag_run order by id desc limit 1)"
        )
        states: dict[Any, Any] = dict(tasks.fetchall())
    line = []
    for stage in STAGES:
        mark, colour = MARKS.get(states.get(stage, ""), ("·", "dim"))
        line.append(Text(f"{mark} {stage}", style=colour))
    console.print(Padding.indent(Text("  →  ").join(line), 3))
    if [states.get(stage) for stage in STAGES] != expected:
        wanted = ", ".join(f"{stage} {state}" for stage, state in zip(STAGES, expected, strict=True))
        cause = failure or f"See {stack.airflow.log}."
        raise DemoFailed(f"The run did not end as it should ({wanted}). {cause}")


def _published(stack: Stack) -> Published:
    with connect(stack.postgres.connection) as warehouse:
        return Published(*warehouse.execute(PUBLISHED).fetchall()[0])


def _last_error(stack: Stack) -> str:
    with connect(stack.postgres.connection) as warehouse:
        run = warehouse.execute("select error from tidegate.runs order by started_at desc").fetchone()
    return str(run and run[0])


def _amounts_in_shop(stack: Stack) -> list[Decimal]:
    everything = stack.shop.api.page("/v1/orders", Query(per_page=10**9))
    return [order["amount"] for order in json.loads(everything, parse_float=Decimal)["data"]["items"]]


def _say(console: Console, message: str) -> None:
    console.print(f"   {message}", style="green")
