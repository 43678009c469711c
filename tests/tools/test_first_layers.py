"""Advice on preprocessing is only for two models whose first layers show that it could help."""

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare.first_layers import sets_apart
from tests.backends.onnx.graph.support import model_of, seeds, tensors
from tests.builders import images, proto, save

# With no bias, a scale that is wrong deep inside can be made up for at the input.
NET = """g (float[N, 1, 8, 8] x) => (float[N, 4] y) {
    a = Mul(x, early) c = Conv(a, w) r = Relu(c) f = Flatten(r)
    h = MatMul(f, u) s = Mul(h, late) t = Tanh(s) y = MatMul(t, v) }"""
WEIGHTS = {"w": (2, 1, 3, 3), "u": (72, 16), "v": (16, 4), "early": 1.0, "late": 0.4}
STUMP = """g (float[N, 2] x) => (float[N, 1] y) {{
    y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
        nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0], nodes_values = [{}, 0.0, 0.0],
        nodes_modes = ["{}", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [1.0, 2.0]>(x) }}"""


@pytest.mark.parametrize(("place", "is_advised"), [("early", True), ("late", False)])
def test_a_scale_is_put_down_to_preprocessing_only_ahead_of_the_first_layer(
    tmp_path, place, is_advised
):
    faulty = WEIGHTS | {place: WEIGHTS[place] / 255}
    models = [proto(NET, **weights) for weights in (WEIGHTS, faulty)]
    result = dxonnx.compare(*models, seeds=images(tmp_path / "x.npy", 64), out=tmp_path / "out")
    (pair,) = result["candidates"]
    assert pair["verdict"] == "differs"
    assert ("preprocessing" in [cause["kind"] for cause in pair["causes"]]) == is_advised


@pytest.mark.parametrize(("threshold", "is_alike"), [(0.5, True), (0.25, False)])
def test_trees_begin_alike_if_their_thresholds_are_the_same(tmp_path, threshold, is_alike):
    space = tensors(2)
    reference = model_of(save(proto(STUMP.format(0.5, "BRANCH_LEQ")), tmp_path, "a.onnx"), space)
    path = save(proto(STUMP.format(threshold, "BRANCH_LT")), tmp_path, "b.onnx")
    halving = model_of(path, space, divide=2).encoder
    rows = np.float32(seeds(space, 4))
    assert sets_apart(model_of(path, space), halving, reference, rows) == is_alike
