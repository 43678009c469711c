"""Lines of TOML as a person would type them. Most commands write none, and so load no tomlkit."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

_WIDTH = 96
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def toml_value(value: Any) -> str:
    """A short value on one line, as a person would type it."""
    from tomlkit import item

    return item(_plain(value)).as_string()


def assignments(keys: Mapping[str, Any]) -> list[str]:
    """A line per key, or several for a long list, as a person would type them."""
    from dxonnx.core.config.toml_document import document

    return document({key: _plain(value) for key, value in keys.items()}).split("\n")[:-1]


def header(*path: str) -> str:
    """The line that opens a table. Its names may hold any character."""
    from tomlkit import key

    return f"[{key(path).as_string()}]"


def comment(text: str) -> list[str]:
    """`text` as comment lines, which no character in it can end early."""
    return [f"# {line}" for line in textwrap.wrap(_CONTROL.sub(" ", text), _WIDTH)]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if is_whole else value
