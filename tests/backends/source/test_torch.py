import gc
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import dxonnx
from dxonnx.backends.registry import open_model
from dxonnx.core.config import ModelConfig
from tests.backends.source import networks
from tests.backends.source.conftest import CODE, verdict
from tests.builders import cli
from tests.tools.export.helpers import MARKER, Marker

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

QUICK = {"seeds": {"limit": 6}, "search": {"effort": 0.2, "amplify": False, "shrink": False}}
SHAPE = ("Nx1x8x8",)


def test_a_faithful_export_is_the_same_and_the_module_is_left_alone(exported, seeds):
    module = networks.Net().train()
    module.lock = threading.Lock()  # which cannot be copied
    before = {name: each.clone() for name, each in module.state_dict().items()}
    assert verdict(dxonnx.compare(module, exported, seeds=seeds, out="out")) == "same"
    assert all(each.training for each in module.modules())
    assert all(each.requires_grad and each.grad is None for each in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    record = json.loads(Path("out/run.json").read_text())
    assert record["models"][0]["runtime"] == "torch"
    assert record["environment"]["versions"]["torch"]


def test_a_branch_that_tracing_lost_differs(exported, seeds):
    result = dxonnx.compare(f"{CODE}:Branching", exported, seeds=seeds, out="out")
    assert verdict(result) == "differs"
    with pytest.raises(dxonnx.DxonnxError, match=r"asks to run the code in .*--trust"):
        dxonnx.verify("out")
    assert dxonnx.verify("out", [f"{CODE}:Branching"])["ok"]
    assert cli("verify", "out", "--trust").exit_code == 0
    again = cli("compare", "--config", "out/config.toml", "--out", "again")
    assert again.exit_code == 2 and "--trust" in again.output


def test_a_rare_and_mild_branch_differs_but_other_weights_show_no_branch(exported):
    seeds = np.random.default_rng(0).integers(0, 256, (70, 8, 8), np.uint8)
    seeds[5] //= 6
    mild, other, plain = networks.Net(), networks.Net(), networks.Net().eval()
    mild.forward = lambda x: plain(x) * (1.1 if x.mean() < 0.15 else 1)
    other.head.weight.data *= 1.0002
    result = dxonnx.compare(exported, mild, other, seeds=seeds, out="out")["candidates"]
    assert (result[0]["verdict"], result[1]["ok"]) == ("differs", True)
    assert "a branch that tracing has lost" in str(result[0]["causes"])


def test_saved_files_run_in_evaluation_mode(exported, seeds):
    module, example = networks.Net().train(), torch.rand(2, 1, 8, 8)
    torch.export.save(torch.export.export(module, (example,)), "program.pt2")
    torch.jit.script(networks.Net().train()).save("script.pt")
    result = dxonnx.compare(exported, "program.pt2", "script.pt", seeds=seeds, out="out")
    assert [each["verdict"] for each in result["candidates"]] == ["same", "same"]
    program = json.loads(cli("inspect", "program.pt2", "--json").stdout)["models"][0]
    assert [each["name"] for each in program["layers"]] == ["relu", "act", "head"]
    assert program["gradient"]
    assert "input_shapes" in cli("inspect", "script.pt").output


def test_a_search_uses_a_modules_gradient_and_layers(seeds):
    other = networks.Net()
    other.head.weight.data[0] *= 0.5
    run = dxonnx.run([networks.Branching(), other], seeds=seeds, settings=QUICK, out="out")
    summary = run.summary()
    assert [each["no_gradient_reason"] for each in summary["models"]] == [None, None]
    assert summary["models"][1]["coverage"]["total"] == 4 + 16 + 3
    assert list(run.findings()) and dxonnx.verify(run)["ok"]
    del run
    gc.collect()
    with pytest.raises(dxonnx.DxonnxError, match="was in memory"):
        dxonnx.verify("out")
    assert dxonnx.verify("out", {"model1": networks.Branching()})["ok"]


def test_weights_go_into_named_code_and_into_its_fingerprint():
    other = networks.Net()
    other.head.bias.data += 1
    torch.save(other.state_dict(), "weights.pt")
    entry = ModelConfig(path=Path(f"{CODE}:Net"), input_shapes=SHAPE)
    plain, loaded = map(
        open_model, (entry, entry.model_copy(update={"weights": Path("weights.pt")}))
    )
    feeds = {"input": np.ones((1, 1, 8, 8), np.float32)}
    np.testing.assert_allclose(
        loaded.run(feeds, ["output"])[0] - plain.run(feeds, ["output"])[0], 1, 1e-4
    )
    assert (
        len({plain.fingerprint, loaded.fingerprint, open_model(f"{CODE}:Failing").fingerprint}) == 3
    )


def test_two_versions_each_import_their_own_neighbours():
    for version in (1, 2):
        Path(f"v{version}").mkdir()
        Path(f"v{version}/factor.py").write_text(f"FACTOR = {version}")
        Path(f"v{version}/net.py").write_text("import factor\ndef f(x): return x * factor.FACTOR")
    entries = [ModelConfig(path=Path(f"v{n}/net.py:f"), input_shapes=("Nx1",)) for n in (1, 2)]
    feeds = {"input": np.ones((1, 1), np.float32)}
    assert [open_model(each).run(feeds, ["output"])[0].item() for each in entries] == [1, 2]
    assert not list(Path().rglob("__pycache__"))


def test_a_pickle_runs_only_with_trust(exported, seeds):
    torch.save({"model": Marker()}, "bad.pt")
    with pytest.raises(dxonnx.DxonnxError, match=r"bad\.pt: not loaded.*--trust"):
        dxonnx.compare("bad.pt", exported, seeds=seeds, out="out")
    assert not MARKER.exists() and not Path("out").exists()
    torch.save(networks.Net(), "whole.pt")
    assert cli("compare", "whole.pt", exported, "--seeds", seeds, "--out", "out").exit_code == 2
    assert dxonnx.compare("whole.pt", exported, seeds=seeds, out="out", trust=True)["ok"]


def test_a_run_folder_cannot_name_a_program(exported, seeds):
    shutil.copy(exported, "copy.onnx")
    dxonnx.compare(exported, "copy.onnx", seeds=seeds, out="out")
    record = json.loads(Path("out/run.json").read_text())
    Path("evil").write_text(f"#!/bin/sh\nmkdir {MARKER.absolute()}")
    Path("evil").chmod(0o755)
    record["settings"]["models"][1]["python"] = str(Path("evil").absolute())
    Path("out/run.json").write_text(json.dumps(record))
    for command in (
        ["verify", "out"],
        ["verify", "out", "copy.onnx"],
        ["run", "--resume", "--out", "out"],
    ):
        result = cli(*command)
        assert result.exit_code == 2 and "--trust" in result.output
    assert cli("report", "out").exit_code == 0
    assert not MARKER.exists()


def test_a_module_that_fits_nothing_says_why(exported, seeds):
    with pytest.raises(
        dxonnx.DxonnxError, match=r"models\[0\]: does not run on .*Nx1x8x8.*input_shapes"
    ):
        dxonnx.compare(torch.nn.Linear(5, 3), exported, seeds=seeds, out="out")
