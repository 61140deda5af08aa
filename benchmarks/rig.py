"""The servers that a benchmark needs, and the timing of one command against them."""

import compileall
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from benchmarks.api import PAGE, Api, Pages, running_api
from tidegate.config.claims import conflicts
from tidegate.config.project import read_definition
from tidegate.ops.samples import samples_in
from tidegate.ops.sandbox.postgres import Postgres, connect, running_postgres
from tidegate.ops.sandbox.process import environment_without
from tidegate.ops.sandbox.s3 import S3, running_s3
from tidegate.stores.summary import STAGES

ROOT = Path(__file__).parents[1]
SAMPLES = samples_in(ROOT)
TIDEGATE = ROOT / ".tidegate/etl/bin/tidegate"
"""With the ETL image's packages and no others, as in a pod."""

_numbers = count()


@dataclass(frozen=True)
class Timing:
    wall: float
    client: float
    postgres: float
    peak_mib: float
    """Of the largest process."""

    @property
    def cpu(self) -> float:
        return self.client + self.postgres


@dataclass(frozen=True)
class Rig:
    folder: Path
    postgres: Postgres
    s3: S3
    api: Api

    def pages(self, records: Iterable[str], total: int, size: int = PAGE) -> Pages:
        return Pages(self.folder / f"pages-{next(_numbers)}", records, total, size)

    @contextmanager
    def site(self) -> Iterator["Site"]:
        """An empty warehouse and lake."""
        name = f"bench{next(_numbers)}"
        (folder := self.folder / name).mkdir()
        yield Site(self, folder, self.postgres.create_database(name), self.s3.create_buckets(name))
        with connect(self.postgres.connection) as session:
            session.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def postgres_cpu(self) -> float:
        server = psutil.Process(
            int(self.folder.joinpath("postgres/data/postmaster.pid").read_text().split()[0])
        )
        seconds = 0.0
        for child in server.children():
            with suppress(psutil.NoSuchProcess):
                seconds += sum(child.cpu_times()[:2])
        return seconds + sum(server.cpu_times()[:4])


@dataclass(frozen=True)
class Site:
    rig: Rig
    folder: Path
    warehouse: dict[str, Any]
    lake: dict[str, Any]
    source: dict[str, Any] | None = None
    """The connection of a database to read."""

    @property
    def environment(self) -> dict[str, str]:
        source = {"conn_type": "http", "host": self.rig.api.url, "password": "a7c41e09b2d35f68"}
        return environment_without("AIRFLOW", "AWS_") | {
            "AIRFLOW_CONN_WAREHOUSE": json.dumps(self.warehouse),
            "AIRFLOW_CONN_LAKE": json.dumps(self.lake),
            "AIRFLOW_CONN_SHOP_API": json.dumps(source),
            "AIRFLOW_CONN_SOURCE": json.dumps(self.source),
            "AIRFLOW_CONN_MASK": json.dumps({"conn_type": "generic", "password": "5d0c" * 16}),
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "src"])),
            "AWS_EC2_METADATA_DISABLED": "true",
            "GX_ANALYTICS_ENABLED": "false",
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            "DLT_DATA_DIR": str(self.folder),
        }

    def query(self, statement: str) -> Any:
        with connect(self.warehouse) as session:
            rows = session.execute(statement)
            return rows.fetchone() if rows.description else None

    def expect_rows(self, table: str, rows: int) -> None:
        if (found := self.query(f"SELECT count(*) FROM {table}")[0]) != rows:
            raise SystemExit(f"{table} has {found:,} rows, and not {rows:,}.")

    def project(self, name: str, pipeline: dict[str, Any], suite: list[Any] | None = None) -> Path:
        """The site's folder, with this pipeline."""
        self.write(f"pipelines/{name}.yml", json.dumps(pipeline))
        if suite:
            self.write(f"dq/{name}.yml", json.dumps({"expectations": suite}))
        return self.folder

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def copy_orders(self, copies: int) -> None:
        """As the pipelines p0, p1 and so on, each with the suite. Two with one table would be refused."""
        pipeline, suite = ((SAMPLES / folder / "orders.yml").read_text() for folder in ("pipelines", "dq"))
        for number in range(copies):
            self.write(f"pipelines/p{number}.yml", pipeline.replace("shop.orders", f"shop.p{number}"))
            self.write(f"dq/p{number}.yml", suite)
        if found := conflicts(self.folder, {}):
            raise SystemExit(found[0].message)

    def run(
        self, name: str, pipeline: dict[str, Any], suite: list[Any] | None = None, rows: int = 0
    ) -> Timing:
        """`tidegate run`, which must leave so many rows."""
        timing = self.time([TIDEGATE, "run", name], self.project(name, pipeline, suite))
        self.expect_rows(pipeline["table"]["name"], rows)
        return timing

    def stages(self, name: str, project: Path = SAMPLES) -> dict[str, Timing]:
        """Each stage as a command of its own, as pods run them."""
        batch = f"b{next(_numbers)}"
        return {stage: self.time([TIDEGATE, stage, name, "--batch", batch], project) for stage in STAGES}

    def time(self, command: Sequence[str | Path], project: Path = SAMPLES) -> Timing:
        self.query("CHECKPOINT")
        with tempfile.TemporaryFile("w+") as log:
            before, started = self.rig.postgres_cpu(), time.monotonic()
            child = subprocess.Popen(command, cwd=project, env=self.environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            wall, child.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
            if child.returncode:
                log.seek(0)
                raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
        time.sleep(0.1)  # until the server has collected its session's process
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Timing(wall, usage.ru_utime + usage.ru_stime, self.rig.postgres_cpu() - before, peak)


def orders_with(
    source: dict[str, Any] | None = None, more: dict[str, Any] | None = None, **table: Any
) -> dict[str, Any]:
    """The sample pipeline with these keys changed, and with `more` columns. None removes a key."""
    orders = read_definition(SAMPLES, "orders").pipeline_data
    table = orders["table"] | {"columns": orders["table"]["columns"] | (more or {})} | table
    source = {key: value for key, value in (orders["source"] | (source or {})).items() if value is not None}
    return {"source": source, "table": table}


@contextmanager
def running_rig() -> Iterator[Rig]:
    # As in the image, and as the other tools are. An editable install has no bytecode of its own.
    compileall.compile_dir(ROOT / "src", quiet=1)
    (ROOT / ".tidegate").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / ".tidegate") as folder,
        running_postgres(Path(folder)) as postgres,
        # On Arm, a minio on PATH may be an x86-64 build under emulation.
        running_s3(Path(folder), None if platform.machine() == "x86_64" else "moto") as s3,
        running_api() as api,
    ):
        yield Rig(Path(folder), postgres, s3, api)
