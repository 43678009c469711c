import io
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

import dxonnx
from dxonnx.bindings.sources.loading import load
from dxonnx.portable.identify import identify
from dxonnx.tools.export import export_model
from tests.builders import cli
from tests.tools.export import networks
from tests.tools.export.helpers import MARKER, OUT, Marker, refusal, rewrite_zip, run_onnx

pytestmark = [
    pytest.mark.usefixtures("forked"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

CODE = networks.__file__
SHAPE = ["Nx1x4x4"]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    model = networks.small()
    model(torch.randn(8, 1, 4, 4))  # moves the batch statistics off their defaults
    return model.eval()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    model, path = networks.Pair(), tmp_path_factory.mktemp("pt2") / "pair.pt2"
    batch = torch.export.Dim("batch")
    program = torch.export.export(
        model,
        (torch.randn(2, 4),),
        {"tokens": torch.ones(2, 3, dtype=torch.int64)},
        dynamic_shapes={"x": {0: batch}, "tokens": {0: batch}},
    )
    torch.export.save(program, path)
    return model, path


def assert_matches(model, batch):
    x = torch.randn(batch, 1, 4, 4)
    np.testing.assert_allclose(run_onnx(x.numpy())[0], model(x).detach().numpy(), atol=1e-5)


def test_the_command_writes_one_file_and_says_so(folder):
    # Named like one of the worker's own files, and like Rich markup.
    Path("job.py").write_text("import torch\nnet = torch.jit.script(torch.nn.ReLU())\n")
    result = cli("export", "job:net", "--input", "Nx3", "--out", "[red]/out.onnx")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith(f"Wrote {Path('[red]/out.onnx')} with torch")
    assert {path.name for path in folder.rglob("*")} == {"job.py", "[red]", "out.onnx"}


def test_code_and_safetensors_give_one_file_for_any_batch_with_no_source_paths(model, folder):
    save_file(model.state_dict(), "weights.safetensors")
    result = export_model(f"{CODE}:small", OUT, weights=Path("weights.safetensors"), inputs=SHAPE)
    assert_matches(model, 5)
    assert result.check.inputs == ("input float32 N×1×4×4",)
    assert result.notes == ()
    assert {path.name for path in folder.iterdir()} == {"weights.safetensors", OUT.name}
    assert b".py" not in OUT.read_bytes()


def test_torchscript_at_a_chosen_opset_replaces_a_file_when_forced(model):
    torch.jit.script(model).save("model.pt")
    np.save("real.npy", np.random.default_rng(0).random((4, 1, 4, 4)))
    OUT.write_text("old")
    export_model("model.pt", OUT, inputs=["real.npy"], opset=13, force=True)
    assert_matches(model, 5)
    assert onnx.load(OUT).opset_import[0].version == 13


def edit_graph(path, change):
    def edit(name, content):
        if not name.endswith("models/model.json"):
            return content
        return change(content.decode()).encode()

    rewrite_zip(path, "edited.pt2", edit)
    return "edited.pt2"


def test_pt2_with_keywords_and_several_outputs_and_its_guards_are_not_run(pair):
    model, path = pair
    guard = f"__import__('os').mkdir({str(MARKER.absolute())!r}) is None"
    export_model(
        edit_graph(path, lambda t: json.dumps(json.loads(t) | {"guards_code": [guard]})), OUT
    )
    x, tokens = torch.randn(3, 4), torch.randint(5, (3, 3))
    outputs = run_onnx(x.numpy(), tokens.numpy())
    for output, expected in zip(outputs, model(x, tokens).values(), strict=True):
        np.testing.assert_allclose(output, expected.detach().numpy(), atol=1e-5)
    assert not MARKER.exists()
    assert onnx.load(OUT).graph.output[0].type.tensor_type.shape.dim[0].dim_param


def test_a_pickle_inside_a_pt2_is_not_run(pair):
    payload = io.BytesIO()
    torch.save(Marker(), payload)
    rewrite_zip(pair[1], "bad.pt2", lambda n, c: payload.getvalue() if "sample_inputs" in n else c)
    assert "pickled Python objects. Pass --trust" in refusal("bad.pt2")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"expr_str": "', '"expr_str": "print(1) or '),
        ('"expr_str": "', '"expr_str": "Max(\'print(1)\', 1) + '),
        ("torch.ops.aten.embedding.default", "torch.ops.aten.from_file.default"),
        ("torch.ops.aten.embedding.default", "torch.load"),
        ('"name": "tokens"', '"name": "tokens=print(1)"'),
        ('"table.weight"', '"table.\\")"'),
    ],
)
def test_code_in_a_pt2_graph_is_refused(pair, old, new):
    assert "--trust" in refusal(edit_graph(pair[1], lambda text: text.replace(old, new)))


def test_torchscript_that_writes_files_is_refused():
    class Writer(torch.nn.Module):
        def forward(self, x):
            torch.save(x, "marker")
            return x

    torch.jit.script(Writer()).save("model.pt")
    assert "'save', which can read or write files" in refusal("model.pt", inputs=["1x2"])


@pytest.mark.parametrize("zipped", [True, False])
def test_pickles_are_not_run_as_models_or_as_weights(zipped):
    torch.save({"weight": Marker()}, "bad.pt", _use_new_zipfile_serialization=zipped)
    assert refusal("bad.pt", inputs=SHAPE).startswith("bad.pt: not loaded")
    message = refusal(f"{CODE}:small", weights=Path("bad.pt"), inputs=SHAPE)
    assert message.startswith("bad.pt: not loaded")


def test_a_whole_pickled_model_needs_trust(model):
    torch.save(model, "whole.pt")
    assert "--trust" in refusal("whole.pt", inputs=SHAPE)
    result = export_model("whole.pt", OUT, inputs=["1x1x4x4"], trust=True)
    assert result.check.inputs == ("input float32 1×1×4×4",)
    assert_matches(model, 1)


def test_weights_are_found_in_a_data_parallel_training_checkpoint(model):
    weights = {f"module.{key}": value for key, value in model.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, "checkpoint.pt")
    source = "tests.tools.export.networks:small"
    loaded = load(identify(source, Path("checkpoint.pt")), trust=False).module
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())


def test_a_traced_branch_fails_the_check_and_the_old_file_survives():
    OUT.write_text("old")
    message = refusal(f"{CODE}:Branching", inputs=["1x16"], force=True)
    assert "differs from the original's by" in message


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("small", [], "--input Nx3x224x224"),
        ("small", ["1x3x4x4"], "does not run on an input of shape 1x3x4x4"),
        ("absent", SHAPE, "no attribute 'absent'"),
        ("not_a_model", SHAPE, "returns a list"),
        ("Random", SHAPE, "different outputs for the same input"),
    ],
)
def test_code_that_cannot_be_exported_says_why(name, inputs, cause):
    assert cause in refusal(f"{CODE}:{name}", Path("new/folder/out.onnx"), inputs=inputs)


def test_wrong_weights_say_why(model, pair):
    def message(content):
        Path("w.pt").write_bytes(content)
        return refusal(f"{CODE}:small", weights=Path("w.pt"), inputs=SHAPE)

    torch.save(pair[0].state_dict(), "other.pt")
    assert "missing (first: '0.weight')" in message(Path("other.pt").read_bytes())
    assert message(Path("other.pt").read_bytes()[:300]).startswith("w.pt: PyTorch cannot read")
    assert message(pickle.dumps(Marker())).startswith("w.pt: ")
    assert "holds weights but no network" in refusal("other.pt", inputs=SHAPE)


def test_input_must_fit_what_a_pt2_records(pair):
    assert "takes 2 inputs" in refusal(pair[1], inputs=["1x4"])
    assert "takes Nx4, but --input gives Nx5" in refusal(pair[1], inputs=["Nx5", "Nx3"])


def test_a_pt2_that_returns_an_unknown_class_says_what_to_do(pair):
    edited = edit_graph(pair[1], lambda text: text.replace("builtins.dict", "library.Output"))
    assert "library's own class" in refusal(edited)


def test_seeds_end_an_export_with_a_comparison():
    images = np.random.default_rng(0).integers(0, 256, (24, 8, 8), np.uint8)
    images[3::4] //= 6
    np.save("seeds.npy", images)
    code = "tests.backends.source.networks"
    result = cli("export", f"{code}:Branching", "--out", OUT, "--seeds", "seeds.npy", "--json")
    assert result.exit_code == 1 and not OUT.exists()
    assert json.loads(result.stdout)["comparison"]["candidates"][0]["verdict"] == "differs"
    passed = dxonnx.export(f"{code}:Net", out=OUT, seeds=images)
    assert passed["ok"] and passed["files"] == [str(OUT)]
    assert passed["inputs"] == ["input float32 N×1×8×8"]
    assert sorted(path.name for path in Path().iterdir()) == [OUT.name, "seeds.npy"]
