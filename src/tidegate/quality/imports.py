"""Three ways to have a library import less than it asks for."""

import importlib
import importlib.util
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any


class Deferred(ModuleType):
    """Stands for a module, which it imports when it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def hidden(names: Collection[str]) -> Iterator[None]:
    """As if they were not installed, but only to this thread. A Python source, in another, may need them."""
    thread = threading.get_ident()

    class Refusal:
        def find_spec(self, name: str, *_: object) -> None:
            if name in names and threading.get_ident() == thread:
                raise ModuleNotFoundError(name, name=name)

    sys.meta_path = [refusal := Refusal(), *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [one for one in sys.meta_path if one is not refusal]


@contextmanager
def put_off(names: list[str]) -> Iterator[None]:
    """Packages whose modules can be imported, and whose `__init__` runs when it is missed."""
    packages = []
    for name in names:
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            packages.append(sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))
            if parent := sys.modules.get(name.rpartition(".")[0]):
                setattr(parent, name.rpartition(".")[2], packages[-1])

    def complete(asked: Any, name: str) -> Any:
        if name.startswith("_") or importlib.util.find_spec(f"{asked.__name__}.{name}"):
            raise AttributeError(name)  # upon which `from package import module` imports it
        for package in packages:
            del vars(package)["__getattr__"]
        for package in reversed(packages):
            package.__loader__.exec_module(package)  # type: ignore[union-attr]
        return getattr(asked, name)

    yield
    for package in packages:
        vars(package)["__getattr__"] = partial(complete, package)
