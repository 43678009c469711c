import json
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import dxonnx
from dxonnx.backends.device import resolve_device
from dxonnx.cli.display import _View
from dxonnx.core.progress import Progress
from tests.builders import classifier, cli, images

RUN = "run a.onnx b.onnx --seeds seeds.npy --constraint light --strategy random --out run"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = classifier("a.onnx", 0).read_bytes()
    classifier("b.onnx", 1)
    classifier("four.onnx", 1, outputs=4)
    Path("empty").touch()
    Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
    Path("cut.npy").write_bytes(images("seeds.npy", 30).read_bytes()[:500])
    images("wide.npy", 5, side=9)
    np.save("nan.npy", np.full((3, 8, 8), np.nan))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("b.onnx", "gone.onnx", ["gone.onnx"]),
        ("b.onnx", "empty", ["empty"]),
        ("b.onnx", "cut.onnx", ["cut.onnx", "cut"]),
        ("b.onnx", "four.onnx", ["four.onnx has 4 classes", "a.onnx has 3"]),
        ("a.onnx b.onnx", "", ["no models"]),
        ("--seeds seeds.npy", "", ["--seeds"]),
        ("seeds.npy", "gone.npy", ["gone.npy"]),
        ("seeds.npy", "empty", ["empty"]),
        ("seeds.npy", "cut.npy", ["cut.npy", "cut"]),
        ("seeds.npy", "wide.npy", ["wide.npy", "9", "8"]),
        ("seeds.npy", "nan.npy", ["nan.npy", "seed 0 holds nan"]),
        ("light", "light:max", ["light:max", "key=value"]),
        ("light", "light --limit 0", ["--limit"]),
        ("light", "light --offset 30", ["--offset", "30 seeds"]),
        ("random", "best", ["--strategy", "deepxplore"]),
        ("light", "light --target-model c", ["--target-model", "a, b"]),
        ("light", "light --fail-above 5", ["--fail-above", "0 to 1"]),
        ("light", "light --config gone.toml", ["gone.toml"]),
        ("--out run", "--out empty/run", ["empty"]),
        ("a.onnx b.onnx", "--resume", ["run: "]),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(old, new, words):
    result = cli(*RUN.replace(old, new).split())
    assert result.exit_code == 2
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert all(word in message for word in words), message
    assert not result.stdout
    assert not Path("run").exists()


def test_without_cuda_auto_says_so_and_cuda_refuses():
    reason = resolve_device("auto").reason
    if reason is None:
        pytest.skip("CUDA works here")
    refused = cli(*RUN.split(), "--device", "cuda")
    assert refused.exit_code == 2
    assert reason in refused.stderr
    assert f"Using the CPU: {reason}" in cli(*RUN.split()).stderr
    assert dxonnx.Run("run").summary()["provider"] == "CPUExecutionProvider"
    assert cli("verify", "run", "--device", "cuda").exit_code == 2


def test_the_gate_fails_only_above_its_rate():
    passed = cli(*RUN.split(), "--fail-above", 1, "--json", "--junit", "passed.xml")
    summary = json.loads(passed.stdout)
    counts = summary["counts"]
    assert 0 < summary["rate"] == counts["seeds_with_finding"] / counts["agreed"]
    assert cli(*RUN.split(), "--resume", "--fail-above", summary["rate"]).exit_code == 0
    failed = cli(
        *RUN.split(), "--resume", "--fail-above", summary["rate"] - 0.001, "--junit", "failed.xml"
    )
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert "<failure" in Path("failed.xml").read_text()
    assert "<failure" not in Path("passed.xml").read_text()


def test_names_stay_text_in_the_terminal():
    Path("names.txt").write_text("[red]x[/red]\n[/bold]\n:smile:\n")
    models = (
        "[[models]]\npath='a.onnx'\nname='[/a]'\n[[models]]\npath='b.onnx'\nname=\"b\\u001b[2J\"\n"
    )
    Path("audit.toml").write_text(f"{models}[oracle]\nclass_names='names.txt'")
    for command in (RUN, "coverage --seeds seeds.npy", "inspect a.onnx b.onnx"):
        result = cli(*command.split(), "--config", "audit.toml")
        assert result.exit_code == 0
        assert "[/a]" in result.stdout
        assert "\x1b" not in result.output
    shown = cli(*RUN.split(), "--config", "audit.toml", "--resume").stdout
    assert sum(name in shown for name in ("[red]x[/red]", "[/bold]", ":smile:")) == 2


def test_the_live_display_fits_80_columns():
    view, console = _View(None), Console(width=80, record=True)
    view.update(Progress("Searching", 0, 50_000, 0))
    view.update(Progress("Searching", 25_000, 50_000, 12_345, {"[/]" + "long" * 9: 0.5, "b": 0.25}))
    console.print(view)
    shown = console.export_text().splitlines()
    assert len(shown) == 3
    assert "25,000/50,000, 12,345 findings, 0:00:00 left" in shown[0]
    assert "25.0% covered" in shown[2]


def test_version():
    assert cli("--version").stdout == f"dxonnx {dxonnx.__version__}\n"


def test_errors_are_of_one_family():
    with pytest.raises(dxonnx.DxonnxError, match="effort"):
        dxonnx.run(
            ["a.onnx", "b.onnx"], seeds="seeds.npy", out="run", settings={"search": {"efort": 2}}
        )
    with pytest.raises(dxonnx.DxonnxError, match="not a run folder"):
        dxonnx.Run(".")
