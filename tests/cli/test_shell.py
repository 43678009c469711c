import os
import subprocess
import sys
from pathlib import Path

import pytest

from dxonnx.core.shell import quote
from tests.builders import classifier, cli, images

# Runs cli.py for each command, and ends with the status 99 if any has imported torch.
WATCHED = f"""
import os, runpy, sys
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        runpy.run_path({str(Path(__file__).parents[2] / "cli.py")!r}, run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
sys.exit(99 * ("torch" in sys.modules))
"""


@pytest.mark.parametrize(
    ("word", "platform", "quoted"),
    [
        ("my runs/a", "linux", "'my runs/a'"),
        (r"C:\runs\a-1", "win32", r"C:\runs\a-1"),
        (r"my runs\a", "win32", r'"my runs\a"'),
        ("R&D", "win32", '"R&D"'),
        ("my runs\\", "win32", r'"my runs\\"'),
        ("", "win32", '""'),
    ],
)
def test_quoting(word, platform, quoted):
    assert quote(word, platform) == quoted


def test_light_commands_need_no_torch_and_ignore_a_closed_pipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier("a.onnx", 0), classifier("b.onnx", 1), images("seeds.npy", 12)
    given = "a.onnx b.onnx --seeds seeds.npy"
    cli(*f"run {given} --constraint light --strategy random --out run".split())
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        for arguments, status in (
            (["-m", "dxonnx", "--help"], 0),
            (["-c", WATCHED, f"coverage {given} --json", "verify run", "--help"], 0),
            (["-m", "dxonnx", "run", "--out", "new", "--fail-above", "5"], 2),
        ):
            done = subprocess.run([sys.executable, *arguments], stdout=pipe, stderr=pipe)
            assert done.returncode == status, arguments[2:]
    assert Path("run/verify.json").exists()
