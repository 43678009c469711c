"""Coverage needs only that a model runs, whatever it gives."""

import onnx
import pytest

import dxonnx
from tests.builders import images, proto, save

TRUNK = "c = Conv(x, w) r = Relu(c)"
BOXES = "b = Conv(r, box) boxes = Reshape(b, fours)"
OUTPUTS = {
    "an image": ("y", "y = Conv(r, two)", [5, 2]),
    "a mask of labels": ("y", "m = Conv(r, two) y = ArgMax<axis = 1>(m)", [5, 2]),
    "boxes and scores": (
        "boxes, y",
        f"{BOXES} m = Conv(r, two) y = Flatten(m)",
        [5, 4, 2],
    ),
    "a list of any length": (
        "y",
        "m = Conv(r, two) g = Greater(m, zero) y = NonZero(g)",
        [5, 2],
    ),
    "detections after suppression": (
        "y",
        f"{BOXES} m = Conv(r, two) s = Reshape(m, twos) y = NonMaxSuppression(boxes, s, most)",
        [5, 4, 2],
    ),
    "no detections at all": (
        "y",
        "m = Conv(r, two) g = Greater(m, huge) y = NonZero(g)",
        [5, 2],
    ),
    "a second stage per detection": (
        "y",
        """m = Conv(r, two) g = Greater(m, zero) i = NonZero(g) f = Cast<to = 1>(i)
        t = Transpose(f) d = MatMul(t, stage) y = Relu(d)""",
        [5, 2],
    ),
    "a sequence": ("y", f"{BOXES} m = Conv(r, two) y = SequenceConstruct(b, m)", [5, 4, 2]),
    "text": ("y", "m = Conv(r, two) y = Cast<to = 8>(m)", [5, 2]),
    "a mask and a count": (
        "y, n",
        "y = Conv(r, two) n = ReduceSum<keepdims = 0>(r)",
        [5, 2, 1],
    ),
}


def measured(entry, seeds):
    settings = {"models": [entry], "coverage": {"threshold": 0}, "seeds": {"limit": 3}}
    (model,) = dxonnx.measure_coverage(seeds=seeds, settings=settings)["models"]
    assert model["covered"] > model["total"] / 2
    return model["layers"]


@pytest.mark.parametrize("case", OUTPUTS)
def test_every_layer_is_measured(tmp_path, case):
    outputs, body, sizes = OUTPUTS[case]
    weights = {"w": (5, 1, 3, 3), "box": (4, 5, 1, 1), "two": (2, 5, 1, 1), "zero": 0.0}
    weights |= {"fours": [1, -1, 4], "twos": [1, 2, -1], "most": [9], "huge": 1e9, "stage": (4, 3)}
    model = proto(f"g (float[1, 1, 8, 8] x) => ({outputs}) {{ {TRUNK} {body} }}", **weights)
    layers = measured({"path": save(model, tmp_path)}, images(tmp_path / "seeds.npy", 3))
    assert [layer["total"] for layer in layers] == sizes


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param(
            "vision/deimv2_atto",
            {"fixed_inputs": {"orig_target_sizes": 320}},
            marks=pytest.mark.large,
        ),
        pytest.param("vision/espcn_x3", {}, marks=pytest.mark.large),
        pytest.param("vision/pan_skin_clothes_hair", {}, marks=pytest.mark.large),
        pytest.param("vision/yolox_nano", {}, marks=pytest.mark.large),
        ("vision/yunet_s_320_320", {}),
        ("wild/ultraface_rfb320", {}),
    ],
)
def test_real_detectors_and_segmenters(data, name, settings):
    path = data / f"{name}.onnx"
    layers = measured({"path": path} | settings, data / "imagenet/images")
    convolutions = sum(node.op_type == "Conv" for node in onnx.load(path).graph.node)
    # The last layer goes by another name.
    assert sum(layer["name"].startswith("conv") for layer in layers) >= convolutions - 1
