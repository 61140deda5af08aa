"""A write mode or an alert channel is named in `spec` and written elsewhere. Both halves must exist."""

import pkgutil
from typing import get_args

from tidegate.alerts import channels
from tidegate.load.modes import WRITES
from tidegate.spec.alerts import Channels
from tidegate.spec.table import Mode


def test_each_mode_has_a_write():
    assert set(get_args(Mode)) == set(WRITES)


def test_each_channel_has_a_module_that_sends():
    assert set(Channels.model_fields) == {module.name for module in pkgutil.iter_modules(channels.__path__)}
    for name in Channels.model_fields:
        assert {"connection_id", "send"} <= set(vars(channels.channel(name)))
