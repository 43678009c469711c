"""Import `file.py:name` or `module:name`."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ...portable.guards import step


@contextmanager
def imported(location: str) -> Iterator[Any]:
    """The named object. Within this context, its code can import the files beside it."""
    name, _, attribute = location.rpartition(":")
    is_file = name.endswith(".py")
    with importing_from([Path(name).resolve().parent, Path.cwd()] if is_file else [Path.cwd()]):
        with step("cannot import it"):
            module = _from_file(Path(name).resolve()) if is_file else importlib.import_module(name)
            named = functools.reduce(getattr, attribute.split("."), module)
        yield named


@contextmanager
def importing_from(folders: Sequence[Path]) -> Iterator[None]:
    """Afterwards, what was imported from them is forgotten. Two versions of a model each have
    their own `layers.py`, and the second must not get the first's."""
    places, known = [str(folder) for folder in folders], set(sys.modules)
    others = {Path(each).resolve() for each in sys.path}
    own = {folder.resolve() for folder in folders[:1]} | (set(folders) - others)
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # leave no __pycache__
    sys.path[:0] = places
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if __name__.startswith("dxonnx."):  # a child process has one model, and keeps it all
            new = set(sys.modules) - known
            tops = {name for name in new if "." not in name and _lies_in(sys.modules[name], own)}
            for name in new:
                if name.partition(".")[0] in tops:
                    del sys.modules[name]
            sys.dont_write_bytecode = writes_none
            for place in filter(sys.path.__contains__, places):
                sys.path.remove(place)


def _lies_in(module: ModuleType, folders: set[Path]) -> bool:
    spec = getattr(module, "__spec__", None)
    places = [*(spec.submodule_search_locations or [spec.origin])] if spec else []
    return any(place and Path(place).parent in folders for place in places)


def _from_file(path: Path) -> ModuleType:
    unique = f"user_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(unique, path)
    assert spec and spec.loader  # true of every .py file
    module = sys.modules[unique] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
