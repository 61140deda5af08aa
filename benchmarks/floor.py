"""The least that any loader must do, for each kind of source: `python -m benchmarks.floor KIND [FILE]`."""

import subprocess
import sys
from pathlib import Path
from typing import IO

from benchmarks.stores import ORDERS, SALES, STORED_ORDERS, address, declared


def api(file: str) -> None:
    """COPY a ready-made binary file, and MERGE it."""
    names, values = ", ".join(ORDERS), ", ".join(f"s.{name}" for name in ORDERS)
    with Path(file).open("rb") as rows:
        _write(
            rows,
            f"CREATE TABLE IF NOT EXISTS shop.orders ({declared(ORDERS)}, PRIMARY KEY (id))",
            f"CREATE TEMPORARY TABLE s ({declared(ORDERS)})",
            "COPY s FROM STDIN (FORMAT binary)",
            f"MERGE INTO shop.orders AS t USING s ON s.id = t.id WHEN MATCHED THEN UPDATE SET ({names}) ="
            f" ({values}) WHEN NOT MATCHED THEN INSERT VALUES ({values})",
        )


def database() -> None:
    """Pipe one binary COPY into another, and build the key's index."""
    read = ["psql", "-Xq", address("SOURCE"), "--command=COPY orders TO STDOUT (FORMAT binary)"]
    with subprocess.Popen(read, stdout=subprocess.PIPE) as reader:
        _fill("shop.orders", STORED_ORDERS, reader.stdout, "FORMAT binary")


def files(file: str) -> None:
    """COPY the CSV, and build the key's index."""
    with Path(file).open("rb") as rows:
        _fill("shop.sales", SALES, rows, "FORMAT csv, HEADER, ENCODING utf8")


def _fill(table: str, columns: dict[str, str], rows: IO[bytes] | None, options: str) -> None:
    copy, index = f"COPY {table} FROM STDIN ({options})", f"ALTER TABLE {table} ADD PRIMARY KEY (id)"
    _write(rows, f"CREATE TABLE {table} ({declared(columns)})", copy, index)


def _write(rows: IO[bytes] | None, *statements: str) -> None:
    commands = (f"--command={one}" for one in ("CREATE SCHEMA IF NOT EXISTS shop", *statements))
    subprocess.run(["psql", "-Xq1", "--set=ON_ERROR_STOP=1", address(), *commands], stdin=rows, check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
