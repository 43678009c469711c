"""Follow the names that some roots use, and give each a name of its own in one file."""

import ast
import builtins
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from dxonnx.report.bundle.scopes import Definition, Function, Use, bound, member_uses, uses
from dxonnx.report.bundle.source import Import, Source

# Any other decorator may call a method, or enter it somewhere, without naming it.
_PLAIN_DECORATORS = {"abstractmethod", "cached_property", "classmethod", "property", "staticmethod"}
_PLAIN_BASES = {"ABC", "Generic", "object"}
# The file may run under an older Python than dxonnx does.
_FOR_PYTHON_3_10 = {Import("typing", "Self", "Self"): Import("typing", "Any", "Self")}


class Own(NamedTuple):
    """A top-level name of a module that is copied, or with no name the module itself."""

    module: str
    name: str


Symbol = Own | Import


class Bundle:
    """Code from dxonnx and from the roots' own packages is copied. All other code is imported.

    The root classes and their bases lose the methods that no copied code names.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        self._packages = {"dxonnx", *(root.__module__.partition(".")[0] for root in roots)}
        self._loose = {_loose_folder(name) for name in self._packages} - {None}
        self._sources: dict[str, Source] = {}
        self._statements: dict[ast.stmt, str] = {}  # each with its module
        self._needs: dict[str, dict[str, None]] = defaultdict(dict)  # the modules that each uses
        self._places: dict[Symbol, list[tuple[ast.stmt | ast.expr, frozenset[str]]]] = {}
        self._builtins: set[str] = set()
        self._mentioned: set[str] = set()
        self._computes_names = False
        self._unused: dict[ast.stmt, tuple[str, ast.ClassDef, str]] = {}  # module, class and name
        self._prunable = {base for root in roots for base in self._plain_classes(root)}
        for root in roots:
            self._include(Own(root.__module__, root.__name__))
        while wanted := [m for m, (*_, name) in self._unused.items() if self._is_wanted(name)]:
            for method in wanted:
                module, owner, _ = self._unused.pop(method)
                self._follow(module, [method], member_uses(owner, owner.body.index(method)))
        self._names = self._distinct_names()

    def name(self, root: Any) -> str:
        return self._names[Own(root.__module__, root.__name__)]

    def imports(self, *also: str) -> tuple[str, str]:
        """The imports from the standard library, and those from other packages."""
        lines, futures = {(name, False): {name} for name in also}, set()
        for symbol, name in self._names.items():
            if isinstance(symbol, Import):
                key = symbol.module, symbol.attribute is not None
                lines.setdefault(key, set()).add(symbol.text(name))
        for source in map(self._source, self._needs):
            futures |= {n for n, each in source.imports.items() if each.module == "__future__"}
            for name in source.submodules:
                if source.imports[name.partition(".")[0]] in self._names:
                    lines[name, False] = {name}
        standard = [f"from __future__ import {name}" for name in sorted(futures)]
        others: list[str] = []
        for (module, is_from), names in sorted(lines.items(), key=lambda line: line[0][::-1]):
            group = standard if module.partition(".")[0] in sys.stdlib_module_names else others
            if is_from:
                group.append(f"from {module} import {', '.join(sorted(names))}")
            else:
                group += [f"import {name}" for name in sorted(names)]
        return "\n".join(standard), "\n".join(others)

    def sections(self) -> Iterator[str]:
        """The code of each module, after that of the modules that it uses."""
        renamed = {
            node: self._names[symbol]
            for symbol, places in self._places.items()
            for node, _ in places
            if self._names[symbol] != getattr(node, "id", getattr(node, "name", None))
        }
        for module in self._in_order():
            source, end = self._source(module), None
            text = f"# ---- From {module} ".ljust(100, "-")
            for node in (node for node in source.tree.body if node in self._statements):
                dropped = [method for method, (_, of, _) in self._unused.items() if of is node]
                adjoins = end is not None and not isinstance(node, Definition)
                text += "\n" * (min(source.first_line(node) - (end or 0), 2) if adjoins else 3)
                text += source.text(node, renamed, dropped)
                end = None if isinstance(node, Definition) else node.end_lineno
            yield text

    def _in_order(self) -> list[str]:
        TopologicalSorter(self._needs).prepare()  # it refuses a cycle
        order: dict[str, None] = {}

        def add(module: str) -> None:
            for needed in self._needs[module]:
                if needed not in order:
                    add(needed)
            order[module] = None

        for module in self._needs:
            add(module)
        return list(order)

    def _source(self, module: str) -> Source:
        if module not in self._sources:
            self._sources[module] = Source(module)
        return self._sources[module]

    def _is_copied(self, module: str) -> bool:
        """A root in a loose file brings along the loose files beside it."""
        package = module.partition(".")[0]
        return package in self._packages or _loose_folder(package) in self._loose

    def _plain_classes(self, root: Any) -> list[Own]:
        """A class and its bases, unless some library's class among them may call any method."""
        bases = [each for each in getattr(root, "__mro__", ()) if each.__name__ not in _PLAIN_BASES]
        is_plain = all(self._is_copied(each.__module__) for each in bases)
        return [Own(each.__module__, each.__name__) for each in bases if is_plain]

    def _is_wanted(self, method: str) -> bool:
        return self._computes_names or method in self._mentioned

    def _resolve(self, module: str, name: str) -> Symbol | None:
        source = self._source(module)
        if name in source.definitions:
            return Own(module, name)
        found = source.imports.get(name)
        if found is not None and not self._is_copied(found.module):
            return _FOR_PYTHON_3_10.get(found, found)
        if found is not None and found.attribute and found.module != module:
            return self._resolve(found.module, found.attribute)
        if inspect.ismodule(value := vars(source.module).get(name)):
            return Own(value.__name__, "")
        if (star := source.imports.get("*")) and name in vars(source.module):
            raise TypeError(f"{module}: reproduce.py cannot follow `from {star.module} import *`")
        return None

    def _include(self, symbol: Symbol) -> None:
        if symbol in self._places:
            return
        self._places[symbol] = []
        if isinstance(symbol, Import):
            return
        module = symbol.module
        self._needs.setdefault(module, {})
        if not (statements := self._source(module).definitions.get(symbol.name)):
            raise TypeError(f"{module}: reproduce.py needs {symbol.name} to be at the top level")
        for node in (node for node in statements if node not in self._statements):
            self._statements[node] = module
            if isinstance(node, Definition):
                self._places[symbol].append((node, frozenset()))
            if not (isinstance(node, ast.ClassDef) and symbol in self._prunable):
                self._follow(module, [node], uses([node]))
                continue
            heading = [*node.decorator_list, *node.bases, *node.keywords]
            self._follow(module, heading, uses(heading))
            for at, member in enumerate(node.body):
                if isinstance(member, Function) and _is_called_by_name(member):
                    self._unused[member] = module, node, member.name
                else:
                    # A class body names its methods bare, as in `__call__ = encode`.
                    self._mentioned |= bound([member]) if isinstance(member, Function) else set()
                    bare = member.decorator_list if isinstance(member, Function) else [member]
                    nodes = (each for part in bare for each in ast.walk(part))
                    self._mentioned |= {each.id for each in nodes if isinstance(each, ast.Name)}
                    self._follow(module, [member], member_uses(node, at))

    def _follow(self, module: str, code: Sequence[ast.AST], found: Iterable[Use]) -> None:
        for node in (node for part in code for node in ast.walk(part)):
            self._notice(module, node)
        for use in found:
            symbol, rest = self._resolve(module, use.name), iter(use.chain)
            place = next(rest)
            while isinstance(symbol, Own) and not symbol.name:
                if not isinstance(attribute := next(rest, None), ast.Attribute):
                    raise TypeError(f"{module}: reproduce.py cannot hold the module {use.name}")
                symbol, place = self._resolve(symbol.module, attribute.attr), attribute
            if symbol is None:
                self._builtins |= {use.name} & vars(builtins).keys()
                continue
            if isinstance(symbol, Own) and symbol.module != module:
                self._needs[module][symbol.module] = None
            self._include(symbol)
            self._places[symbol].append((place, use.hidden))

    def _notice(self, module: str, node: ast.AST) -> None:
        """Note the methods that a node may name, and refuse an import that would fail."""
        if isinstance(node, ast.Attribute):
            self._mentioned.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self._mentioned.add(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "getattr":
            self._computes_names |= not any(isinstance(n, ast.Constant) for n in node.args[1:2])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                names = [self._source(module).imported_from(node)]
            if any(map(self._is_copied, names)):
                raise TypeError(f"{module}: reproduce.py needs {names[0]} imported at the top")

    def _distinct_names(self) -> dict[Symbol, str]:
        """Each keeps its name if it can. Imports choose first, since some cannot be renamed."""
        names: dict[Symbol, str] = {}
        taken, wanted = set(self._builtins), {symbol.name for symbol in self._places}
        for symbol in sorted(self._places, key=_precedence):
            hidden = taken.union(*(local for _, local in self._places[symbol]))
            others = (f"{symbol.name}_{number}" for number in count(2))
            names[symbol] = symbol.name
            if symbol.name in hidden:
                names[symbol] = next(name for name in others if name not in hidden | wanted)
            taken.add(names[symbol])
        return names


def _precedence(symbol: Symbol) -> tuple[bool, bool]:
    return isinstance(symbol, Own), getattr(symbol, "attribute", None) is not None


def _loose_folder(module: str) -> Path | None:
    """The folder of a module that is one file, and was not installed."""
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    is_installed = path.parent.name.endswith("-packages") or module in sys.stdlib_module_names
    return path.parent if path.name == f"{module}.py" and not is_installed else None


def _is_called_by_name(method: Function) -> bool:
    decorators = {ast.unparse(each).rpartition(".")[2] for each in method.decorator_list}
    return not method.name.endswith("__") and decorators <= _PLAIN_DECORATORS
