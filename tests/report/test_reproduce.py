"""reproduce.py, run as a vendor would: with nothing of dxonnx, torch or onnx to import."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from dxonnx.config import OracleConfig
from dxonnx.model.head import Head
from dxonnx.oracles import make_oracle
from dxonnx.report import standalone
from tests.builders import EXAMPLES, classifier, images
from tests.report.runs import audit, edit_manifest, findings

LAUNCHER = """
import runpy, sys
sys.modules.update(dict.fromkeys(["dxonnx", "torch", "onnx", "onnx_ir", "scipy", "pydantic"]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
SAME = "as recorded (the audited file)"


def reproduce(run, *arguments):
    command = [sys.executable, "-c", LAUNCHER, run / "reproduce.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=run)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def sent(run):
    """A run folder on a machine that has none of its models."""
    gone = {"path": "C:\\audits\\{}.onnx", "relative_path": "../../audits/{}.onnx"}
    edit_manifest(
        run,
        lambda manifest: [
            each.update({key: path.format(each["name"]) for key, path in gone.items()})
            for each in manifest["models"]
        ],
    )
    return run


@pytest.mark.parametrize("name", ["digits", "hostile", "steering"])
def test_the_top_finding(name, request):
    run = request.getfixturevalue(name)
    status, output = reproduce(run)
    assert status == 0 and findings(run)[0]["file"] in output
    assert output.count(SAME) == len(findings(run)[0]["predictions"])


def test_one_model_under_another_name_is_enough(sent, digits):
    finding = findings(sent)[4]
    status, output = reproduce(sent, 5, shutil.copy(digits.parent / "m1.onnx", sent / "ours.onnx"))
    before, after = finding["seed_predictions"][1], finding["predictions"][1]
    assert f"m1: {before} on the seed, {after} on the finding, {SAME}" in output
    assert status == 0 and output.count("not found, so not run") == 2


def test_a_new_release_that_fixes_the_finding(sent, digits):
    finding = next(each for each in findings(sent) if each["dissenter"] == 1)
    status, output = reproduce(sent, finding["file"], f"m1={digits.parent}/m0.onnx", digits.parent)
    assert status == 1 and output.count(SAME) == 2
    assert "(NOT the audited file)" in output and "The models agree" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "none of the models"), ([9999], "no finding 9999"), (["run.json"], "as NAME=FILE")],
)
def test_bad_usage(sent, arguments, message):
    status, output = reproduce(sent, *arguments)
    assert status == 2 and message in output


def test_awkward_models(tmp_path):
    """External weights, a fixed batch, a second input, resizing, colour and a class map."""
    external = onnx.load(classifier(tmp_path / "external.onnx", 0, tail="Softmax"))
    onnx.save(external, tmp_path / "external.onnx", save_as_external_data=True, location="w.data")
    fixed = onnx.load(classifier(tmp_path / "fixed.onnx", 1))
    fixed.graph.input.insert(0, helper.make_tensor_value_info("bias", TensorProto.FLOAT, [1, 3]))
    fixed.graph.node[-1].CopyFrom(helper.make_node("Add", ["scores", "bias"], ["y"]))
    fixed.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 4
    onnx.save(fixed, tmp_path / "fixed.onnx")
    colour = classifier(tmp_path / "colour.onnx", 2, shape=(3, 6, 6), outputs=4)
    models = [
        tmp_path / "external.onnx",
        {"path": tmp_path / "fixed.onnx", "fixed_inputs": {"bias": [0.5, 0, -0.5]}},
        {
            "path": colour,
            "resize": 7,
            "crop": 6,
            "class_map": [2, -1, 0, 1],
            "optimization": "none",
        },
    ]
    seeds = images(tmp_path / "seeds.npy", 60)
    run = audit(tmp_path, models, seeds, "--constraint", "linf:eps=128", "--no-shrink")
    status, output = reproduce(run, len(findings(run)))
    assert (status, output.count(SAME)) == (0, 3), output


def test_real_exports(data, tmp_path):
    standardised = {"mean": 0.1307, "std": 0.3081}
    models = [
        data / "exports/keras_cnn_export.onnx",
        data / "exports/mxnet_gluon.onnx",
        {"path": data / "exports/sklearn_mlp.onnx", "divide": 1},
        {"path": data / "exports/torch_cnn_dynamo.onnx", **standardised},
        {"path": data / "exports/quant_qoperator.onnx", **standardised},
    ]
    flags = "--limit", 8, "--constraint", "occlusion:size=14x14", "--no-shrink"
    status, output = reproduce(audit(tmp_path, models, EXAMPLES / "seeds.npz", *flags))
    assert (status, output.count(SAME)) == (0, 5), output


@pytest.mark.parametrize(
    ("head", "output"),
    [
        (Head("y", "logits", 3, (1, 0, 1)), np.array([[1.0, -2, 3]])),
        (Head("y", "logits", 1), np.array([-0.5])),
        (Head("y", "probabilities", 2, scale=1 / 256, zero_point=-128), np.int8([[-128, 127]])),
        (Head("y", "probabilities", 2, labels=("b", "a")), [{"a": 0.25, "b": 0.75}]),
        (Head("y", "sigmoid", 1), np.array([[0.4]])),
        (Head("y", "log_probabilities", 1), np.array([[-0.2]])),
        (Head("y", "label", 2, labels=("no", "yes")), np.array(["yes"], object)),
        (Head("y", "values", 1), np.array([[-0.3]])),
    ],
)
def test_outputs_are_read_as_in_the_audit(head, output):
    expected = head.decode(head.read(output).reshape(1, -1))[0]
    session = SimpleNamespace(
        get_outputs=lambda: [SimpleNamespace(name="y")], run=lambda names, fed: [output]
    )
    recorded = Head.from_json(json.loads(json.dumps(head.to_json())))
    assert standalone.scores(session, {}, recorded) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["argmax", "argmin", "distance", "steering"])
def test_disagreement_is_judged_as_in_the_audit(kind):
    config = OracleConfig(kind=kind, tolerance=None if "arg" in kind else 1.5)
    oracle, scores = make_oracle(config), np.random.default_rng(0).normal(size=(3, 200, 2))
    predictions = oracle.predictions(scores).swapaxes(0, 1).tolist()
    judged = [standalone.disagree(each, config.model_dump()) for each in predictions]
    assert judged == oracle.differ(scores).tolist()
