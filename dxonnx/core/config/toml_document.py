"""Lay out TOML for tomlkit to write, with long lists wrapped."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import AoT, Item, Table, Trivia

_WIDTH = 96


def document(tables: Mapping[str, Any]) -> str:
    return _table(tables).value.as_string().lstrip("\n")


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
