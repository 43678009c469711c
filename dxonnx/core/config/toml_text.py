"""Lay out TOML for tomlkit to write: long lists wrapped, and comments that stay comments."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import AoT, Item, Table, Trivia

_WIDTH = 96
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def document(tables: Mapping[str, Any]) -> str:
    return _table(tables).value.as_string().lstrip("\n")


def toml_value(value: Any) -> str:
    """A short value on one line, as a person would type it."""
    return tomlkit.item(_plain(value)).as_string()


def assignments(keys: Mapping[str, Any]) -> list[str]:
    """A line per key, or several for a long list, as a person would type them."""
    return document({key: _plain(value) for key, value in keys.items()}).split("\n")[:-1]


def header(*path: str) -> str:
    """The line that opens a table. Its names may hold any character."""
    return f"[{tomlkit.key(path).as_string()}]"


def comment(text: str) -> list[str]:
    """`text` as comment lines, which no character in it can end early."""
    return [f"# {line}" for line in textwrap.wrap(_CONTROL.sub(" ", text), _WIDTH)]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if is_whole else value


def _table(keys: Mapping[str, Any]) -> Table:
    # Unless a table counts as parsed, tomlkit searches all of it to place each new key.
    table = Table(Container(parsed=True), Trivia(indent="\n"), False, is_super_table=False)
    items = {key: _item(value) for key, value in keys.items()}
    for key in sorted(items, key=lambda key: isinstance(items[key], Table | AoT)):
        table.raw_append(key, items[key])
    return table


def _item(value: Any) -> Item:
    if isinstance(value, Mapping):
        return _table(value)
    if not isinstance(value, list | tuple):
        return tomlkit.item(value)
    if value and all(isinstance(each, Mapping) for each in value):
        return AoT(list(map(_table, value)), parsed=True)
    return _WrappedArray(value)


class _WrappedArray(Item):
    """tomlkit's own array makes several objects per value, which is slow for 500,000 columns."""

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(Trivia())
        self._values = values

    def as_string(self) -> str:
        texts = [repr(v) if type(v) in (int, float) else _inline(v) for v in self._values]
        if sum(map(len, texts)) + 2 * len(texts) <= _WIDTH - 16:
            return f"[{', '.join(texts)}]"
        step = max(1, (_WIDTH - 4) // (max(map(len, texts)) + 2))
        rows = (", ".join(texts[at : at + step]) for at in range(0, len(texts), step))
        return "[\n" + "".join(f"    {row},\n" for row in rows) + "]"


def _inline(value: Any) -> str:
    if isinstance(value, list | tuple):
        return _WrappedArray(value).as_string()
    return tomlkit.item(value, _parent=tomlkit.array()).as_string()
