"""Quoting for the commands that dxonnx prints, so that they can be pasted into a shell."""

import re
import shlex
import sys

_BARE_ON_WINDOWS = re.compile(r"[\w.:/\\+~-]+")


def quote(word: object, platform: str = sys.platform) -> str:
    """One argument. cmd.exe keeps single quotes, but it and PowerShell both drop double ones."""
    text = str(word)
    if platform != "win32":
        return shlex.quote(text)
    if _BARE_ON_WINDOWS.fullmatch(text):
        return text
    escaped = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", text)  # a backslash would escape the quote
    return f'"{escaped}"'
