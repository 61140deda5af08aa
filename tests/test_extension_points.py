"""What adding a write mode or an alert channel takes."""

import subprocess
import sys
from typing import get_args

from tidegate.load.modes import WRITES
from tidegate.spec.table import Mode


def test_each_mode_has_a_write():
    assert set(get_args(Mode)) == set(WRITES)


PAGER = """
from tidegate.channels import Recipients

RECIPIENTS = Recipients("Who is paged.", pattern="[0-9]+", expected="a number")
"""
READ = """
import sys, tidegate.channels
tidegate.channels.__path__.append(sys.argv[1])
from tidegate.spec.alerts import Alerts
print(Alerts(pager="112").route(), sorted({"jinja2", "requests", "smtplib"} & set(sys.modules)))
"""


def test_a_channels_module_is_all_that_its_key_needs_and_reading_a_file_imports_no_client(tmp_path):
    (tmp_path / "pager.py").write_text(PAGER)

    printed = subprocess.check_output([sys.executable, "-c", READ, tmp_path], text=True)

    assert printed == "{'pager': ['112']} []\n"
