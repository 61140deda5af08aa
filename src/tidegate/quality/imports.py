"""Imports GX without two libraries that few expectations use, and that take a third of the time."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a module, which it imports when it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_gx() -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    # GX takes it by `from scipy import stats`. The real import replaces this attribute.
    vars(importlib.import_module("scipy")).setdefault("stats", _Deferred("scipy.stats"))
    sys.modules.setdefault("altair", altair := _Deferred("altair"))
    try:
        return importlib.import_module("great_expectations")
    finally:
        altair.withdraw()
