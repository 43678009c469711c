"""A short command's time goes mostly to imports, so each may load only what it uses."""

import json
import subprocess
import sys

import pytest

from dxonnx.backends.deferred import deferred
from tests.builders import classifier, cli, images

ONNX = {"onnx", "onnx_ir", "onnxruntime"}
OTHER_KINDS = {"dxonnx.kinds.boxes.kind", "dxonnx.inputs.text.kind"}
SLOW = ONNX | {
    *("torch", "torchvision", "sympy", "scipy", "scipy.stats", "pyarrow", "jinja2", "pydantic"),
    *("numpy", "tokenizers", "soundfile", "loky", "ray", "keras", "openvino", "ai_edge_litert"),
    *("dxonnx.search", "dxonnx.audit.compare.survey", "dxonnx.cli.mend", "tomlkit", "filelock"),
    *("numpy.f2py.f2py2e", "dxonnx.inputs.audio.kind", *OTHER_KINDS),
}
LIGHT = {"numpy", "pydantic"}
MAY_LOAD = {
    "--help": {"pydantic", "dxonnx.cli.mend"},
    "report run": LIGHT | {"jinja2"},
    "verify run": LIGHT | ONNX,
    "inspect a.onnx": LIGHT | ONNX | OTHER_KINDS,
    "compare a.onnx a2.onnx --seeds seeds.npy --accept unsure --out compared": (
        LIGHT
        | ONNX
        | OTHER_KINDS
        | {"jinja2", "scipy", "tomlkit", "filelock", "dxonnx.audit.compare.survey"}
    ),
}
LISTING = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules))))
from dxonnx.cli import main
main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("start")
    a, b, seeds = made / "a.onnx", made / "b.onnx", made / "seeds.npy"
    classifier(a, 0), classifier(made / "a2.onnx", 0), classifier(b, 1), images(seeds, 12)
    cli("run", a, b, "--seeds", seeds, "--strategy", "random", "--out", made / "run")
    return made


@pytest.mark.parametrize("command", MAY_LOAD, ids=lambda command: command.split()[0])
def test_a_command_loads_only_what_it_uses(folder, command):
    (folder / "run/report.html").unlink(missing_ok=True)
    done = subprocess.run(
        [sys.executable, "-c", LISTING, *command.split()], cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert SLOW.intersection(json.loads(done.stdout.splitlines()[-1])) <= MAY_LOAD[command]
    assert (folder / "run/report.html").exists() == (command == "report run")


@pytest.fixture
def slow(tmp_path, monkeypatch):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/__init__.py").write_text("SIZE = 3")
    (tmp_path / "slow/part.py").write_text("def double(x): return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    yield {"slow": [], "slow.part": ["double"]}
    sys.modules.pop("slow", None), sys.modules.pop("slow.part", None)


def test_a_deferred_package_is_imported_on_first_use(slow):
    with deferred(slow):
        import slow as kept
        from slow.part import double
    assert not slow.keys() & sys.modules.keys()
    assert (double(2), kept.SIZE, kept.part.double(3)) == (4, 3, 6)


def test_a_library_that_needs_more_at_once_gets_the_real_package(slow):
    with deferred(slow):
        from slow import SIZE
    assert SIZE == sys.modules["slow"].SIZE == 3


def test_arithmetic_on_named_sizes_still_works():
    script = "import dxonnx.backends.onnx, onnx_ir; print(onnx_ir.SymbolicDim('max(n, 2)') + 1)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"Max(2, n) + 1"


def test_garbage_collection_goes_on_as_usual_after_the_imports():
    script = (
        "import gc, dxonnx.cli.process as c; usual = gc.get_threshold(); c.tune_process()\n"
        "assert gc.get_threshold() != usual; kept = [[] for _ in range(200_000)]\n"
        "usual = (*usual[:2], c._YOUNG_PER_FULL)\n"
        "assert (gc.get_threshold(), gc.get_freeze_count(), gc.callbacks) == (usual, 0, [])"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
