import pytest
import torch

import dxonnx
from tests.backends.source import networks
from tests.backends.source.conftest import CODE
from tests.builders import cli


def test_a_lost_branch_is_named(exported, seeds):
    result = cli("blame", f"{CODE}:Branching", exported, "--seeds", seeds)
    assert "first part at night" in result.output and "agree up to act" in result.output
    assert "6 differ" in result.output


@pytest.mark.parametrize(
    ("changed", "layer", "fused", "last"),
    [
        ("conv", "conv", ["norm", "relu"], None),
        ("hidden", "hidden", ["act"], "relu"),
        ("head", "head", [], "act"),
    ],
)
def test_the_first_module_that_differs_is_named(exported, seeds, changed, layer, fused, last):
    module = networks.Net()
    getattr(module, changed).weight.data *= 1.05
    for pair in ((module, exported), (exported, module)):
        found = dxonnx.blame(*pair, seeds=seeds)["parting"]
        assert (found["layer"], found["fused_with"], found["last_agreeing"]) == (layer, fused, last)


def test_code_after_the_last_module_and_a_faithful_export(exported, seeds):
    module = networks.Net()
    assert dxonnx.blame(module, exported, seeds=seeds)["verdict"] == "same"
    module.register_forward_hook(lambda _, __, scores: scores / 2)
    found = dxonnx.blame(module, exported, seeds=seeds)["parting"]
    assert (found["layer"], found["last_agreeing"]) == (None, "head")


def test_a_model_without_layers_or_a_graph_is_named(exported, seeds):
    with pytest.raises(dxonnx.DxonnxError, match=r"models\[0\]: .*shows no layers"):
        dxonnx.blame(lambda x: x[:, 0, :3] / 9.0, exported, seeds=seeds)
    with pytest.raises(dxonnx.DxonnxError, match=r"models\[0\]"):
        dxonnx.blame(torch.nn.Flatten(), exported, seeds=seeds, mend="mended.onnx")
