"""Real TensorFlow and MXNet, in the environments that `make test-export` builds."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from dxonnx.bindings.sources.child import find_python
from dxonnx.tools.export import export_model
from tests.tools.export.helpers import OUT, refusal, run_onnx

pytestmark = pytest.mark.frameworks


def make_models(framework, request, tmp_path_factory):
    environment = os.environ.get(f"DXONNX_{framework.upper()}")
    if not environment:
        pytest.skip(f"needs {framework}: run make test-export")
    python = find_python(str(request.config.invocation_params.dir / environment))
    models = tmp_path_factory.mktemp(framework)
    script = Path(__file__).with_name(f"make_{framework}_models.py")
    subprocess.run([python, script], cwd=models, check=True)
    return python, models


@pytest.fixture(scope="module")
def tensorflow(request, tmp_path_factory):
    return make_models("tensorflow", request, tmp_path_factory)


@pytest.fixture(scope="module")
def mxnet(request, tmp_path_factory):
    return make_models("mxnet", request, tmp_path_factory)


@pytest.mark.parametrize(
    ("framework", "file", "flags"),
    [
        ("tensorflow", "plain.keras", {}),
        ("tensorflow", "plain.h5", {"opset": 17}),
        ("tensorflow", "plain", {}),
        ("tensorflow", "free.keras", {"inputs": ["Nx6x6x1"]}),
        ("tensorflow", "pair.keras", {}),
        ("tensorflow", "lambda.keras", {"trust": True}),
        ("mxnet", "gluon-symbol.json", {"inputs": ["Nx1x8x8"]}),
        ("mxnet", "module-symbol.json", {"inputs": ["5x1x8x8"]}),
    ],
)
def test_the_export_computes_what_the_saved_model_did(request, folder, framework, file, flags):
    python, models = request.getfixturevalue(framework)
    export_model(models / file, OUT, python=python, **flags)
    name = Path(file).stem.removesuffix("-symbol")
    with np.load(models / f"{name}-inputs.npz") as inputs:
        outputs = run_onnx(*inputs.values())
    with np.load(models / f"{name}-outputs.npz") as expected:
        np.testing.assert_allclose(outputs, list(expected.values()), atol=1e-5)
    assert list(folder.iterdir()) == [folder / OUT]
    assert str(folder).encode() not in OUT.read_bytes()


@pytest.mark.parametrize(
    ("framework", "file", "flags", "cause"),
    [
        ("tensorflow", "lambda.keras", {}, "Lambda layer runs code"),
        ("tensorflow", "lambda.h5", {}, "Lambda layer runs code"),
        ("tensorflow", "writer", {}, "WriteFile operator"),
        ("tensorflow", "plain.weights.h5", {}, "weights but no network"),
        ("tensorflow", "free.keras", {}, "takes Nx?x?x1"),
        ("mxnet", "gluon-symbol.json", {}, "--input"),
        ("mxnet", "gluon-symbol.json", {"inputs": ["1x1x9x9"]}, "does not run on"),
        ("mxnet", "gluon-symbol.json", {"opset": 17}, "drop --opset"),
    ],
)
def test_a_refusal_names_the_cause(request, framework, file, flags, cause):
    python, models = request.getfixturevalue(framework)
    assert cause in refusal(models / file, python=python, **flags)


@pytest.mark.parametrize(
    ("framework", "file", "branching"),
    [
        ("tensorflow", "plain", "branching"),
        ("mxnet", "gluon-symbol.json", "branching-symbol.json"),
    ],
)
def test_a_source_is_compared_in_its_own_environment(request, framework, file, branching):
    python, models = request.getfixturevalue(framework)
    seeds = np.random.default_rng(0).integers(0, 256, (24, 8, 8), np.uint8)
    seeds[3::4] //= 6
    exported = dxonnx.export(models / file, out=OUT, python=python, seeds=seeds)
    assert exported["comparison"]["candidates"][0]["verdict"] == "same"
    source = {"path": models / branching, "python": python}
    result = dxonnx.compare(source, OUT, seeds=seeds, out="run")
    assert result["candidates"][0]["verdict"] == "differs"
    assert dxonnx.verify("run", trust=True)["ok"]
