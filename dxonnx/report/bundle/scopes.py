"""Where a piece of code reads or binds the top-level names of its module."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Names = frozenset[str]


@dataclass(frozen=True)
class Use:
    """A top-level name and the attributes after it, such as `np`, `np.linalg`, `np.linalg.norm`."""

    name: str
    chain: tuple[ast.Name | ast.Attribute, ...]
    hidden: Names  # the local names at this place


def bound(nodes: Iterable[ast.AST]) -> Names:
    """The names that these nodes bind in their own scope."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, Definition):
            names.add(node.name)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, Comprehension):
            names |= bound(n.target for n in ast.walk(node) if isinstance(n, ast.NamedExpr))
        elif not isinstance(node, ast.Lambda):
            if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                names.add(node.name)
            names |= bound(ast.iter_child_nodes(node))
    return frozenset(names)


def uses(
    nodes: Iterable[ast.AST], local: Names = frozenset(), members: Names = frozenset()
) -> Iterator[Use]:
    """`members` are those that a class body has bound so far, which its functions do not see."""
    for node in nodes:
        if chain := _chain(node):
            name, hidden = ast.unparse(chain[0]), local | members
            if name not in hidden:
                yield Use(name, chain, hidden)
        elif isinstance(node, Function | ast.Lambda):
            body = [node.body] if isinstance(node, ast.Lambda) else node.body
            yield from uses(
                (n for n in ast.iter_child_nodes(node) if n not in body), local, members
            )
            own = {
                each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)
            }
            shared = {n for each in body if isinstance(each, ast.Global) for n in each.names}
            yield from uses(body, (local | own | bound(body)) - shared)
        elif isinstance(node, ast.ClassDef):
            yield from uses([*node.decorator_list, *node.bases, *node.keywords], local, members)
            for at in range(len(node.body)):
                yield from member_uses(node, at, local)
        elif isinstance(node, Comprehension):
            first = node.generators[0].iter
            parts = [n for n in ast.iter_child_nodes(node) if n not in node.generators]
            parts += [n for each in node.generators for n in ast.iter_child_nodes(each)]
            yield from uses([first], local, members)
            inner = local | bound(each.target for each in node.generators)
            yield from uses((part for part in parts if part is not first), inner)
        else:
            yield from uses(ast.iter_child_nodes(node), local, members)


def member_uses(owner: ast.ClassDef, at: int, local: Names = frozenset()) -> Iterator[Use]:
    """The uses in one statement of a class body."""
    member = owner.body[at]
    earlier = [n for n in owner.body[:at] if not (isinstance(n, ast.AnnAssign) and not n.value)]
    for use in uses([member], local, bound(earlier)):
        if isinstance(use.chain[0].ctx, ast.Load) or isinstance(member, Function):
            yield use


def _chain(node: ast.AST) -> tuple[ast.Name | ast.Attribute, ...]:
    if isinstance(node, ast.Attribute) and (chain := _chain(node.value)):
        return (*chain, node)
    return (node,) if isinstance(node, ast.Name) else ()
