import os
import subprocess
import sys

import pytest

from dxonnx.shell import quote
from tests.builders import classifier, images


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


def test_a_closed_pipe_leaves_the_status_alone(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed) for seed in range(2)]
    run = ["run", *models, "--seeds", images(tmp_path / "seeds.npy", 4), "--constraint", "light"]
    run += ["--strategy", "random"]  # which starts without torch
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        for arguments, status in (
            (["--help"], 0),
            ([*run, "--out", tmp_path / "run", "--json"], 0),
            (["verify", tmp_path / "none"], 2),
        ):
            command = [sys.executable, "-m", "dxonnx", *arguments]
            done = subprocess.run(command, stdout=pipe, stderr=pipe, check=False)
            assert done.returncode == status
