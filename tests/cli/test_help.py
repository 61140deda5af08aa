import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import typer.main
from typer.testing import CliRunner

from tidegate.cli.main import app

TIDEGATE = Path(sys.executable).with_name("tidegate")


def test_each_commands_help_has_an_example_of_it():
    commands = typer.main.get_command(app).commands
    assert {"new", "preview", "check", "run"} <= set(commands)
    for name in commands:
        assert f"tidegate {name}" in CliRunner().invoke(app, [name, "--help"]).stdout.partition("Example")[2]


def test_the_version_is_the_packages():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"tidegate {version('tidegate')}\n"


def test_the_shell_completes_a_pipelines_name(tmp_path):
    (tmp_path / "pipelines").mkdir()
    for name in ("orders", "users"):
        (tmp_path / f"pipelines/{name}.yml").touch()
    asked = {"_TIDEGATE_COMPLETE": "complete_bash", "COMP_WORDS": "tidegate preview or", "COMP_CWORD": "2"}
    done = subprocess.run([TIDEGATE], env=os.environ | asked, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["orders"]
