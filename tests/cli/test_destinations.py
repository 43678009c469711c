"""Every command checks where it will write before it works, and a JUnit file is never stale."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import dxonnx
from dxonnx.audit.driver import Driver
from dxonnx.setup.subjects import Subjects
from tests.builders import cli, linear

PAIR = "a.onnx", "b.onnx", "--seeds", "rows.npy"
GATED = {
    "run": ("run", *PAIR, "--strategy", "random", "--fail-above", 0),
    "compare": ("compare", *PAIR, "--max-flips", 0),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(linear("a.onnx", [[0, 1], [1, 0]]), "b.onnx")
    np.save("rows.npy", np.random.default_rng(0).normal(size=(12, 2)).astype(np.float32))


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(Subjects, "open", lambda *_: pytest.fail("the work has begun"))


def outcome(path):
    """The numbers of failures and errors, and the errors' messages."""
    root = ElementTree.parse(path).getroot()
    return int(root.get("failures")), int(root.get("errors")), [e.text for e in root.iter("error")]


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("place", ["rows.npy/new.onnx", "new/" + "x" * 300])
@pytest.mark.parametrize(
    "command",
    [
        ("run", *PAIR, "--out"),
        ("run", *PAIR, "--out", "out", "--junit"),
        ("compare", *PAIR, "--out"),
        ("compare", *PAIR, "--out", "out", "--junit"),
        ("backdoor", *PAIR, "--out"),
        ("init", *PAIR, "--out"),
        ("blame", *PAIR, "--mend"),
        ("mend", *PAIR, "--out"),
        ("retrain", "no-run", "--train", "rows.npy", "--out"),
        ("trace", "no-run", "--train", "rows.npy", "--out"),
        ("export", "no_module:build", "--out"),
        ("demo", "--out"),
    ],
    ids=lambda command: command[0] + command[-1],
)
def test_a_path_that_cannot_be_written_is_refused_first(command, place):
    before = set(Path().iterdir())
    result = cli(*command, place)
    assert result.exit_code == 2
    assert f"{place}: cannot be written" in result.stderr
    assert set(Path().iterdir()) == before


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("call", [dxonnx.run, dxonnx.compare, dxonnx.backdoor])
def test_the_api_refuses_first_too(call):
    with pytest.raises(dxonnx.DxonnxError, match=r"rows\.npy is not a folder"):
        call(["a.onnx", "b.onnx"], seeds="rows.npy", out="rows.npy/out")


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("command", GATED)
@pytest.mark.parametrize(
    "path",
    ["b.onnx", "weights.xml", "link.xml", "rows.npy", "a.toml", ".", "out", "out/run.json"],
)
def test_junit_takes_the_place_of_nothing_else(command, path):
    keys = {"save_as_external_data": True, "location": "weights.xml", "size_threshold": 0}
    onnx.save(onnx.load("b.onnx"), "b.onnx", **keys)
    Path("link.xml").symlink_to("a.onnx")
    Path("a.toml").write_text("[search]\n")
    before = {each: each.read_bytes() for each in Path().iterdir()}
    result = cli(*GATED[command], "--config", "a.toml", "--out", "out", "--junit", path)
    assert (result.exit_code, "--junit" in result.stderr) == (2, True)
    assert {each: each.read_bytes() for each in Path().iterdir()} == before


@pytest.mark.parametrize("command", GATED)
def test_an_error_leaves_no_green_file(command):
    assert cli(*GATED[command], "--out", "one", "--junit", "j.xml").exit_code == 0
    assert outcome("j.xml") == (0, 0, [])
    green = Path("j.xml").read_bytes()
    assert cli(*GATED[command], "--out", "two", "--junit=j.xml", "--no-such-flag").exit_code == 2
    assert not Path("j.xml").exists()

    Path("j.xml").write_bytes(green)
    result = cli(*GATED[command], "--config", "gone.toml", "--out", "two", "--junit", "j.xml")
    assert result.exit_code == 2
    assert outcome("j.xml") == (0, 1, [result.stderr.removeprefix("error: ").strip()])


@pytest.mark.parametrize("command", GATED)
def test_junit_may_lie_in_the_run_folder(command):
    arguments = *GATED[command], "--out", "out", "--junit", "out/j.xml"
    assert cli(*arguments, "--config", "gone.toml").exit_code == 2
    assert cli(*arguments).exit_code == 0
    assert outcome("out/j.xml") == (0, 0, [])


def test_the_api_keeps_its_junit_file_as_the_command_does():
    with pytest.raises(dxonnx.DxonnxError, match="not a JUnit file"):
        dxonnx.compare("a.onnx", "b.onnx", seeds="rows.npy", out="one", junit="b.onnx")
    dxonnx.compare("a.onnx", "b.onnx", seeds="rows.npy", out="one", junit="j.xml")
    assert outcome("j.xml") == (0, 0, [])
    with pytest.raises(dxonnx.DxonnxError) as refusal:
        dxonnx.compare("a.onnx", "b.onnx", seeds="gone.npy", out="two", junit="j.xml")
    assert outcome("j.xml") == (0, 1, [str(refusal.value)])


def test_a_run_that_is_stopped_leaves_an_error(monkeypatch):
    def stop(*_):
        assert outcome("j.xml") == (0, 1, ["The command did not finish."])  # as a kill leaves it
        raise KeyboardInterrupt

    monkeypatch.setattr(Driver, "search", stop)
    assert cli(*GATED["run"], "--out", "out", "--junit", "j.xml").exit_code == 130
    assert outcome("j.xml") == (0, 1, ["Interrupted."])
