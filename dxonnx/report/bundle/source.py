"""One module's top-level statements, by the names that they define, and their text."""

import ast
import importlib
import importlib.util
import inspect
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from dxonnx.report.bundle.scopes import Definition, bound


class Import(NamedTuple):
    module: str
    attribute: str | None  # `None` for the module itself
    name: str  # by which the importer knows it

    def text(self, name: str) -> str:
        imported = self.attribute or self.module
        return imported if name == imported else f"{imported} as {name}"


class Source:
    def __init__(self, name: str) -> None:
        self.module = importlib.import_module(name)
        text = importlib.util.decode_source(Path(inspect.getfile(self.module)).read_bytes())
        self.tree, self._lines = ast.parse(text), text.encode().splitlines()
        self.imports: dict[str, Import] = {}
        self.submodules: set[str] = set()  # as in `import a.b`, which binds only `a`
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        for node in self.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_imports(node)
            elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
                for defined in bound([node]) | (_altered(node) & self.definitions.keys()):
                    self.definitions[defined].append(node)

    def imported_from(self, node: ast.ImportFrom) -> str:
        name = "." * node.level + (node.module or "")
        return importlib.util.resolve_name(name, self.module.__package__)

    def first_line(self, node: ast.stmt) -> int:
        """Where a statement begins, with its decorators and the comments just above it."""
        line = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        while line > 1 and self._lines[line - 2].lstrip().startswith(b"#"):
            line -= 1
        return line

    def text(
        self,
        statement: ast.stmt,
        names: Mapping[ast.stmt | ast.expr, str],
        dropped: Collection[ast.stmt],
    ) -> str:
        """A statement with some nodes called by other names, and without some methods."""
        lines = dict(enumerate(self._lines, 1))
        inside = set(ast.walk(statement))
        renamed = [node for node in names if node in inside]
        for node in sorted(renamed, key=lambda node: -node.col_offset):
            line, old = lines[node.lineno], _spelling(node).encode()
            found = re.compile(rb"\b%s\b" % re.escape(old)).search(line, node.col_offset)
            if found:
                lines[node.lineno] = names[node].encode().join(_around(line, found))
        for method in dropped:
            first = self.first_line(method)
            for number in range(first - (not self._lines[first - 2]), _last_line(method) + 1):
                del lines[number]
        numbers = range(self.first_line(statement), _last_line(statement) + 1)
        text = b"\n".join(lines[number] for number in numbers if number in lines).decode()
        if not (renamed or dropped):
            return text
        # Positions inside f-strings can be wrong. The tree decides, at the cost of the comments.
        wanted = ast.unparse(_Rewriter(names, dropped).visit(statement))
        try:
            return text if ast.unparse(ast.parse(text)) == wanted else wanted
        except SyntaxError:
            return wanted

    def _add_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                self.imports[name] = Import(self.imported_from(node), alias.name, name)
            else:
                self.imports[name] = Import(alias.name if alias.asname else name, None, name)
                if "." in alias.name and not alias.asname:
                    self.submodules.add(alias.name)


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self, names: Mapping[ast.stmt | ast.expr, str], dropped: Collection[ast.stmt]
    ) -> None:
        self._names, self._dropped = names, dropped

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.ClassDef):
            node.body = [each for each in node.body if each not in self._dropped] or [ast.Pass()]
        if isinstance(node, ast.expr) and node in self._names:
            return ast.Name(self._names[node], ast.Load())
        if isinstance(node, Definition):
            node.name = self._names.get(node, node.name)
        return self.generic_visit(node)


def _altered(node: ast.stmt) -> set[str]:
    """The names that a statement such as `TABLE[key] = value` or `TABLE.update()` may alter."""
    if isinstance(node, ast.For | ast.If):
        return {name for each in [*node.body, *node.orelse] for name in _altered(each)}
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        targets = [node.value.func]
    return {re.split(r"\W", ast.unparse(target))[0] for target in targets if target}


def _spelling(node: ast.stmt | ast.expr) -> str:
    return node.name if isinstance(node, Definition) else ast.unparse(node)


def _around(line: bytes, found: re.Match[bytes]) -> tuple[bytes, bytes]:
    return line[: found.start()], line[found.end() :]


def _last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno
