"""A private Airflow, whose home, database and settings owe nothing to any that the user has."""

import base64
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tidegate.config.connections import variable
from tidegate.ops.sandbox.process import (
    LOOPBACK,
    Process,
    answer_to,
    environment_without,
    free_port,
    kept_password,
    write_private,
)

LOGIN = "admin"
USERS_SETTINGS = ("AIRFLOW", "_AIRFLOW", "AWS_", "PG", "TIDEGATE_")


@dataclass(frozen=True)
class Airflow:
    project: Path
    folder: Path
    database: dict[str, Any]
    connections: dict[str, dict[str, Any]]
    port: int

    @property
    def home(self) -> Path:
        return self.folder / "airflow"

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def password(self) -> str:
        return kept_password(self.home / "password", 8)

    @property
    def log(self) -> Path:
        return self.folder / "airflow.log"

    def migrate(self) -> None:
        self.home.mkdir(mode=0o700, exist_ok=True)
        self._process("Airflow's migration", ["airflow", "db", "migrate"], self.log).finish()

    def create_pools(self) -> None:
        self._process("The creation of pools", ["tidegate.orchestration.pools"], self.log).finish()

    def run_dag(self, dag_id: str, **params: str) -> None:
        """Run the DAG once with no scheduler, and raise if the run fails."""
        # It takes SIGTERM as meant for the current task alone, and carries on.
        arguments = ["airflow", "dags", "test", dag_id, "--conf", json.dumps(params)]
        self._process(f"The DAG {dag_id}", arguments, self.log, stop_seconds=1).finish()

    def watchdog(self) -> Process:
        """One round of checks for each start."""
        return self._process("The watchdog", ["tidegate.cli", "watchdog"], self.folder / "watchdog.log")

    @contextmanager
    def serving(self) -> Iterator[list[Process]]:
        """Keep the four components up. The API server is first, because every task reports to it."""
        write_private(self.home / "passwords.json", json.dumps({LOGIN: self.password}))
        with ExitStack() as stack:
            api = stack.enter_context(self._component("api-server").running())
            api.wait_until(partial(self._healthy, "metadatabase"))
            # The log servers can only listen on every address. The UI reads the files from disk instead.
            workers = {
                "scheduler": self._component("scheduler", "--skip-serve-logs"),
                "dag_processor": self._component("dag-processor"),
                # It idles for ten seconds when told to stop, and its triggers are kept in the database.
                "triggerer": self._component("triggerer", "--skip-serve-logs", stop_seconds=1),
            }
            for worker in workers.values():
                stack.enter_context(worker.running())
            for name, worker in workers.items():
                worker.wait_until(partial(self._healthy, name))
            yield [api, *workers.values()]

    def environment(self) -> dict[str, str]:
        key = kept_password(self.home / "key", 32)
        database = "postgresql+psycopg://{login}:{password}@{host}:{port}/{schema}".format(**self.database)
        settings = {
            "CORE__DAGS_FOLDER": self.project / "dags",
            "CORE__LOAD_EXAMPLES": False,
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": 4,
            "CORE__HOSTNAME_CALLABLE": "tidegate.ops.sandbox.process.hostname",
            "CORE__FERNET_KEY": base64.urlsafe_b64encode(bytes.fromhex(key)).decode(),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{LOGIN}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.home / "passwords.json",
            "DATABASE__SQL_ALCHEMY_CONN": database,
            "API__HOST": LOOPBACK,
            "API__PORT": self.port,
            "API__BASE_URL": self.url,
            "API__SECRET_KEY": kept_password(self.home / "api-key", 32),
            "API_AUTH__JWT_SECRET": kept_password(self.home / "jwt-key", 32),
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 10,
            "DAG_PROCESSOR__REFRESH_INTERVAL": 10,
            "LOGGING__COLORED_CONSOLE_LOG": False,
            # The UI still asks for a running task's log here, and the usual ports may be another Airflow's.
            "LOGGING__WORKER_LOG_SERVER_PORT": free_port(),
            "LOGGING__TRIGGER_LOG_SERVER_PORT": free_port(),
            # OPENLINEAGE_URL turns it on, and the jobs must then not pass for those of production.
            "OPENLINEAGE__NAMESPACE": "tidegate-dev",
            "OPENLINEAGE__EXECUTE_IN_THREAD": True,
        }
        inherited = environment_without(*USERS_SETTINGS)
        no_proxy = f"{LOOPBACK},{inherited.get('no_proxy') or inherited.get('NO_PROXY', '')}".rstrip(",")
        return {
            **inherited,
            **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()},
            **{variable(name): json.dumps(each) for name, each in self.connections.items()},
            "AIRFLOW_HOME": str(self.home),
            "TIDEGATE_AIRFLOW_URL": self.url,
            "TIDEGATE_UI_URL": self.url,
            # The files name the channels of production, for which the inbox stands in.
            "TIDEGATE_SKIP_UNSET_CHANNELS": "1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "GX_ANALYTICS_ENABLED": "false",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "no_proxy": no_proxy,
            "NO_PROXY": no_proxy,
        }

    def _component(self, name: str, *flags: str, **options: Any) -> Process:
        log = self.folder / f"{name}.log"
        return self._process(f"Airflow's {name}", ["airflow", name, *flags], log, **options)

    def _process(self, name: str, arguments: list[str], log: Path, **options: Any) -> Process:
        command = [sys.executable, "-m", *arguments]
        return Process(name, command, log, cwd=self.project, env=self.environment(), **options)

    def _healthy(self, component: str) -> bool:
        answer = answer_to(self.port, "/api/v2/monitor/health")
        return answer is not None and json.loads(answer)[component]["status"] == "healthy"
