"""int8 sums overflow on some CPUs. These tests hold on both kinds."""

import shutil

import numpy as np
import pytest

import dxonnx
from dxonnx.core.config import ModelConfig
from dxonnx.inputs.image.space import ImageSpace
from tests.backends.onnx.graph.support import batched, in_torch, load, seeds, singly
from tests.builders import cli, images, proto, save
from tests.report.runs import edit_manifest
from tests.report.vendor import reproduce

SPACE = ImageSpace.pixels(8, 8, 1)
# Weights at the ends of their range, where two products together pass 16 bits.
WEIGHTS = np.random.default_rng(0).choice(np.int8([-127, 127]), (64, 4))
SCALES = {"s": 1 / 255, "ws": 1 / 127, "out": 0.125}
ZEROS = {"z": np.uint8(0), "wz": np.int8(0), "middle": np.uint8(128)}
STATIC = "q = QuantizeLinear(x, s, z) {} y = DequantizeLinear(r, out, middle)"
DYNAMIC = "q, qs, qz = DynamicQuantizeLinear(x) {}"
RESCALE = "f = Cast<to=1>(r) k = Mul(qs, ws) y = Mul(f, k)"
BODIES = {
    "QLinearMatMul": STATIC.format("r = QLinearMatMul(q, s, z, w, ws, wz, out, middle)"),
    "QGemm": STATIC.format('r = com.microsoft.QGemm(q, s, z, w, ws, wz, "", out, middle)'),
    "QLinearConv": STATIC.format(
        "i = Reshape(q, square) c = QLinearConv(i, s, z, filters, ws, wz, out, middle) "
        "r = Flatten(c)"
    ),
    "MatMulInteger": DYNAMIC.format(f"r = MatMulInteger(q, w, qz) {RESCALE}"),
    "ConvInteger": DYNAMIC.format(
        f"i = Reshape(q, square) c = ConvInteger(i, filters, qz, wz) r = Flatten(c) {RESCALE}"
    ),
    "MatMulIntegerToFloat": DYNAMIC.format(
        "y = com.microsoft.MatMulIntegerToFloat(q, w, qs, ws, qz, wz)"
    ),
    "DynamicQuantizeMatMul": "y = com.microsoft.DynamicQuantizeMatMul(x, w, ws)",
}


def quantised(folder, name="QLinearMatMul"):
    text = f"g (float[N, 64] x) => (float[N, 4] y) {{ {BODIES[name]} }}"
    filters, square = WEIGHTS.T.reshape(4, 1, 8, 8), np.array([-1, 1, 8, 8])
    model = proto(text, w=WEIGHTS, filters=filters, square=square, **SCALES, **ZEROS)
    return save(model, folder, "int8.onnx")


def true_scores(batch):
    return batch.reshape(len(batch), -1) / 255 @ (WEIGHTS / 127)


@pytest.mark.parametrize("name", BODIES)
def test_overflow_costs_no_model_its_gradient(tmp_path, name):
    head, batch = load(quantised(tmp_path, name), SPACE), seeds(SPACE, 8)
    assert head.no_gradient_reason is None
    np.testing.assert_allclose(in_torch(head, batch), true_scores(batch), atol=0.1)


def test_there_is_a_warning_just_where_sums_overflow(tmp_path):
    head, batch = load(quantised(tmp_path), SPACE), seeds(SPACE, 8)
    overflows = np.abs(singly(head, batch) - true_scores(batch)).max() > 0.1
    assert ["exact_int8" in warning for warning in head.model.warnings] == [True] * int(overflows)


def test_exact_sums_are_used_by_every_view(tmp_path):
    head, batch = load(quantised(tmp_path), SPACE, exact_int8=True), seeds(SPACE, 8)
    for scores in (singly(head, batch), batched(head, batch)):
        np.testing.assert_allclose(scores, true_scores(batch), atol=0.1)
    assert not head.model.warnings


def test_exact_sums_need_the_optimiser():
    with pytest.raises(ValueError, match="exact_int8 works only with"):
        ModelConfig(path="a.onnx", exact_int8=True, optimization="none")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("int8")
    quantised(tmp_path)
    other = (WEIGHTS / 127 + np.random.default_rng(1).normal(0, 0.1, (64, 4))).astype(np.float32)
    save(proto("g (float[N, 64] x) => (float[N, 4] y) { y = MatMul(x, w) }", w=other), tmp_path)
    config = tmp_path / "audit.toml"
    config.write_text(
        '[[models]]\npath = "int8.onnx"\nexact_int8 = true\n[[models]]\npath = "model.onnx"\n'
    )
    seed_file = images(tmp_path / "seeds.npy", 20)
    return dxonnx.run(config=config, seeds=seed_file, constraints=["linf"], out=tmp_path / "run")


def test_findings_made_with_exact_sums_reproduce(run):
    assert cli("verify", run.path).exit_code == 0
    status, output = reproduce(run.path)
    assert status == 0 and output.count("as recorded") == 2


def test_verify_points_at_another_cpu_when_a_finding_fails(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    next((folder / "findings").iterdir()).unlink()
    assert "another kind of CPU" not in cli("verify", folder).output
    edit_manifest(folder, lambda run: run["environment"].update(cpu="Z80", cpu_flags=["none"]))
    assert "another kind of CPU (Z80)" in cli("verify", folder).output
