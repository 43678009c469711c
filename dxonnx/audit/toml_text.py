"""Write TOML with comments in it."""

import json
import re
import textwrap
from collections.abc import Mapping
from typing import Any

_WIDTH = 96
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def toml_value(value: Any) -> str:
    if isinstance(value, str):
        quoted = json.dumps(value, ensure_ascii=False)
        return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return repr(value).removesuffix(".0") if abs(value) < 1e15 else repr(float(value))


def assignments(keys: Mapping[str, Any]) -> list[str]:
    """A line per key, or several for a long list."""
    lines = []
    for key, value in keys.items():
        line = f"{key} = {toml_value(value)}"
        if len(line) <= _WIDTH or not isinstance(value, list | tuple):
            lines.append(line)
            continue
        lines += [f"{key} = [", "   "]
        for item in map(toml_value, value):
            if len(lines[-1]) + len(item) > _WIDTH and lines[-1].strip():
                lines.append("   ")
            lines[-1] += f" {item},"
        lines.append("]")
    return lines


def comment(text: str) -> list[str]:
    """`text` as comment lines, which no character in it can end early."""
    return [f"# {line}" for line in textwrap.wrap(_CONTROL.sub(" ", text), _WIDTH)]
