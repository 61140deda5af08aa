"""What `pip install` gets. The other tests run the checkout, where no file can be missing."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.manual import ROOT


def build(folder, target):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target]
    subprocess.run(command, cwd=folder, check=True)
    [file] = (folder / "dist").iterdir()
    return file


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def test_the_wheel_holds_every_module_template_and_data_file(clone):
    source = clone / "src"
    files = {str(file.relative_to(source)) for file in source.rglob("*") if file.is_file()}
    assert "tidegate/quality/templates/report.j2" in files
    with zipfile.ZipFile(build(clone, "wheel")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files


def test_the_source_archive_leaves_out_the_secrets_in_a_checkout(clone):
    (clone / "terraform/local").mkdir(parents=True)
    (clone / "terraform/local/connections.auto.tfvars").touch()
    with tarfile.open(build(clone, "sdist")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert "src/tidegate/errors.py" in names
    assert "terraform/local/connections.auto.tfvars" not in names
