"""Read the names of the classes."""

from pathlib import Path

from dxonnx.inputs.stored import reading


def read_class_names(path: Path) -> tuple[str, ...]:
    with reading(path):
        return tuple(filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines())))
