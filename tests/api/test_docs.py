import inspect
from pathlib import Path

import dxonnx


def test_every_keyword_is_in_the_manual():
    lines = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8").splitlines()
    shared = {"seeds", "config", "settings", "trust"}
    for name in dxonnx.__all__:
        if inspect.isfunction(function := getattr(dxonnx, name)):
            row = next((line for line in lines if line.startswith(f"| `{name}(")), "")
            keywords = inspect.signature(function).parameters.keys() - shared
            assert [each for each in keywords if each not in row.rsplit("|", 2)[0]] == [], name
