"""The files of some modules, and of all the modules of their packages that they import."""

import ast
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from dxonnx.core.errors import DxonnxError

_FOR_VENDORS = ("dxonnx.portable", "dxonnx.bindings")


def place_of(definition: Any) -> str:
    """A class or a function as "module:name"."""
    place = f"{definition.__module__}:{definition.__qualname__}"
    if definition.__module__ == "__main__" or "<locals>" in place:
        raise DxonnxError(f"{place}: reproduce.py needs it at the top level of a module to import")
    return place


def copy_of(modules: frozenset[str]) -> Mapping[str, bytes]:
    """By their paths. A package that only holds them gets an empty `__init__.py`, since its own
    may import anything."""
    packages = {name.partition(".")[0] for name in modules}
    files: dict[str, bytes] = {}
    waiting, seen = sorted(modules), set(modules)
    while waiting:
        name = waiting.pop()
        spec, parts = _spec(name), name.split(".")
        for depth in range(1, len(parts)):
            files.setdefault("/".join([*parts[:depth], "__init__.py"]), b"")
        content = Path(spec.origin).read_bytes() if spec.origin else b""
        is_package = spec.submodule_search_locations is not None
        files["/".join(parts) + ("/__init__.py" if is_package else ".py")] = content
        for statement in _import_statements(content):
            for other in _imported(statement, spec.parent or "", packages):
                if other.partition(".")[0] == "dxonnx" and not other.startswith(_FOR_VENDORS):
                    raise DxonnxError(
                        f"{spec.origin}: imports {other}, but reproduce.py runs this module, "
                        "and has nothing of dxonnx but dxonnx.portable and dxonnx.bindings"
                    )
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)
    return dict(sorted(files.items()))


def _spec(name: str) -> ModuleSpec:
    if (spec := find_spec(name)) is None:
        raise DxonnxError(f"{name}: reproduce.py needs this module, but it has no file")
    return spec


@cache
def _import_statements(source: bytes) -> list[ast.Import | ast.ImportFrom]:
    nodes: list[ast.AST] = [ast.parse(source)]
    for node in nodes:  # no expression holds a statement, and most nodes lie in expressions
        nodes += [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def _imported(
    statement: ast.Import | ast.ImportFrom, parent: str, packages: set[str]
) -> Iterator[str]:
    """The modules of these packages from which a statement takes something."""
    if isinstance(statement, ast.Import):
        yield from (a.name for a in statement.names if a.name.partition(".")[0] in packages)
        return
    source = resolve_name("." * statement.level + (statement.module or ""), parent)
    if source.partition(".")[0] in packages:
        is_package = _spec(source).submodule_search_locations is not None
        for alias in statement.names:
            inner = f"{source}.{alias.name}"
            yield inner if is_package and find_spec(inner) else source
