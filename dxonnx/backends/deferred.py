"""Keeps a library from importing a slow package that it seldom uses."""

import importlib
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class _StandIn(ModuleType):
    """Whoever keeps it gets the real module's attributes from it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        _withdraw(self.__name__)
        return getattr(importlib.import_module(self.__name__), name)

    def defer(self, name: str) -> None:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self.__getattr__(name)(*args, **kwargs)

        setattr(self, name, call)


@contextmanager
def deferred(functions: Mapping[str, Collection[str]]) -> Iterator[None]:
    """Meanwhile, importing one of these modules, a package and then its parts, gives a stand-in.

    The real package is imported when one of the functions listed for a module is called, or when
    anything else is asked of a stand-in.
    """
    package = next(iter(functions))
    if package not in sys.modules:
        for module, names in functions.items():
            sys.modules[module] = stand_in = _StandIn(module)
            for name in names:
                stand_in.defer(name)
            if module != package:
                setattr(sys.modules[package], module.partition(".")[2], stand_in)
    try:
        yield
    finally:
        _withdraw(package)


def _withdraw(module: str) -> None:
    package = module.partition(".")[0]
    if type(top := sys.modules.get(package)) is _StandIn:
        for each in (top, *vars(top).values()):
            if type(each) is _StandIn:
                del sys.modules[each.__name__]
