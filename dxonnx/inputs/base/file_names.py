"""What the names of seeds' files say."""

import os

import numpy as np

from dxonnx.portable.arrays import Array


def printable(name: str) -> str:
    """A file name that is not valid Unicode could not be written to JSON or a terminal."""
    return os.fsencode(name).decode(errors="replace")


def folder_labels(names: list[str]) -> Array | None:
    """The innermost folder names that vary, which suits both train/cat/ and cat/images/."""
    folders = [name.split("/")[:-1] for name in names]
    levels = [
        [parts[-depth] if len(parts) >= depth else "" for parts in folders]
        for depth in range(1, max(map(len, folders)) + 1)
    ]
    if not levels:
        return None
    return np.array(next((level for level in levels if len(set(level)) > 1), levels[0]))
