"""Names that outlive a release: a chart runs older images too, and Airflow's database holds import paths."""

import re
import subprocess
import sys

import pytest

from tests.manual import ROOT

# Add a command only once every image that may still be deployed has it.
CHART_RUNS = {
    "tidegate.orchestration.pools",
    *(f"tidegate.jobs {command}" for command in ("migrate", "test")),
}
# With the arguments that a waiting deadline has stored.
AIRFLOW_CALLS = {
    "tidegate.orchestration.alerting:deadline_missed": "project about seconds context",
}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_the_chart_runs_only_what_released_images_have():
    text = "".join(file.read_text() for file in (ROOT / "helm/platform/templates").iterdir())

    assert set(re.findall(r"-m (tidegate[\w.]+(?: \w+)?)", text.replace(",", ""))) == CHART_RUNS


@pytest.mark.parametrize("command", sorted(one for one in CHART_RUNS if " " in one))
def test_this_release_has_each_job_of_the_chart(command):
    done = python("-m", *command.split(), "--help")

    assert done.returncode == 0, done.stderr


def test_what_airflow_stored_before_an_upgrade_can_still_be_called(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    script = f"""
import inspect, pkgutil
for name, arguments in {AIRFLOW_CALLS}.items():
    inspect.signature(pkgutil.resolve_name(name)).bind(**dict.fromkeys(arguments.split()))
"""
    done = python("-c", script)

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("missing", "fails"), [("airflow", False), ("great_expectations", True)])
def test_the_releases_test_needs_the_stages_libraries_and_no_others(missing, fails):
    script = f"""
import sys

class Missing:
    def find_spec(self, name, *_):
        if name == {missing!r}:
            raise ModuleNotFoundError("It is not installed.")

sys.meta_path.insert(0, Missing())
from tidegate.jobs import import_stages
import_stages()
"""
    done = python("-c", script)

    assert (done.returncode, "It is not installed" in done.stderr) == (fails, fails), done.stderr
