import json

import numpy as np
import pytest
from PIL import Image

from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import encoder_type
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.space import TensorSpace
from tests.inputs.support import pixels, preprocess

RGB = ImageSpace.pixels(12, 10, 3)
GREY = ImageSpace.pixels(12, 10, 1)


def plain(kind, shape, dtype):
    low, high = np.array(-2e9, dtype), np.array(2e9, dtype)
    return kind(shape, np.dtype(dtype), low, high, np.array(False))


TABLE = plain(TableSpace, (5,), "float64")
TENSOR = plain(TensorSpace, (7, 4), "float32")


@pytest.mark.parametrize(
    ("space", "declared", "layout", "batched", "shape"),
    [
        (RGB, (None, 3, 12, 10), "nchw", True, (3, 12, 10)),
        (RGB, (1, 12, 10, 3), "nhwc", True, (12, 10, 3)),
        (RGB, (None, 3, None, None), "nchw", True, (3, 12, 10)),
        (RGB, (None, None, None, 3), "nhwc", True, (12, 10, 3)),
        (RGB, (None, None, 12, 10), "nchw", True, (3, 12, 10)),
        (RGB, (None, 12, 10, None), "nhwc", True, (12, 10, 3)),
        (RGB, (None, 3, 24, None), "nchw", True, (3, 24, 20)),
        (RGB, (3, 12, 10), "nchw", False, (3, 12, 10)),
        (RGB, (None, None, 3), "nhwc", False, (12, 10, 3)),
        (RGB, (None, 360), "flat", True, (360,)),
        (RGB, (None, 120), "flat", True, (120,)),
        (RGB, (), "nchw", True, (3, 12, 10)),
        (GREY, (None, 12, 10), "nhwc", True, (12, 10)),
        (GREY, (12, 10), "nhwc", False, (12, 10)),
        (GREY, (120,), "flat", False, (120,)),
        (GREY, (None, 120, 1), "flat", True, (120, 1)),
        (GREY, (None, 3, 12, 10), "nchw", True, (3, 12, 10)),
        (TABLE, (None, 5), "flat", True, (5,)),
        (TABLE, (5,), "flat", False, (5,)),
        (TABLE, (1, 1, 1, 5), "flat", True, (1, 1, 5)),
        (TABLE, (None, None), "flat", True, (5,)),
        (TENSOR, (None, None, 4), "flat", True, (7, 4)),
        (TENSOR, (7, 4), "flat", False, (7, 4)),
        (TENSOR, (None, 28), "flat", True, (28,)),
    ],
)
def test_the_layout_follows_the_graph(space, declared, layout, batched, shape):
    step = preprocess(space, declared)
    result = step(pixels(2, *space.shape))["x"]
    assert (step.steps["layout"], step.batched, result.shape) == (layout, batched, (2, *shape))
    assert result.dtype == np.float32
    assert result.flags.c_contiguous


def test_image_arithmetic_is_float32_in_the_literal_order():
    batch = pixels(2, 12, 10, 3)
    mean, std = np.float32([0.1, 0.2, 0.3]), np.float32([0.7, 0.8, 0.9])
    step = preprocess(RGB, (1, 3, 12, 10), mean=[0.1, 0.2, 0.3], std=[0.7, 0.8, 0.9])
    expected = (batch.astype(np.float32) / np.float32(255) - mean) / std
    np.testing.assert_array_equal(step(batch)["x"], expected.transpose(0, 3, 1, 2))


def test_tables_are_standardised_before_the_cast():
    step = preprocess(TABLE, (None, 5), mean=[1_262_304_000] * 5)
    assert step(1_262_304_000.0 + np.arange(5)[None])["x"].tolist() == [[0, 1, 2, 3, 4]]


def test_a_flat_model_takes_planes_when_told():
    batch = pixels(1, 12, 10, 3)
    step = preprocess(RGB, (None, 360), layout="nchw", divide=1)
    np.testing.assert_array_equal(step(batch)["x"][0], batch.transpose(0, 3, 1, 2).ravel())


def test_presets_and_the_keys_that_win_over_them():
    batch = pixels(1, 12, 10, 3)
    shape = (None, 12, 10, 3)
    caffe = batch[..., ::-1] - np.float32([103.939, 116.779, 123.68])
    np.testing.assert_array_equal(preprocess(RGB, shape, preset="caffe")(batch)["x"], caffe)
    keras = batch.astype(np.float32) / np.float32(127.5) - 1
    np.testing.assert_array_equal(preprocess(RGB, shape, preset="keras")(batch)["x"], keras)
    undone = preprocess(RGB, shape, preset="caffe", mean=0, channel_order="rgb")
    np.testing.assert_array_equal(undone(batch)["x"], batch)


def test_the_torchvision_preset_resizes_then_crops():
    batch = pixels(1, 64, 80, 3)
    step = preprocess(ImageSpace.pixels(64, 80, 3), (1, 3, 28, 28), preset="torchvision")
    usual = np.asarray(Image.fromarray(batch[0]).resize((40, 32), Image.Resampling.BILINEAR))
    expected = (usual[2:30, 6:34] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(
        step(batch)["x"][0], expected.transpose(2, 0, 1), atol=1.01 / 255 / 0.224
    )
    assert not step.resizes


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("size", [(7, 5), (40, 33), (23, 64), (2, 2), (46, 6)])
def test_resizing_equals_pillow_without_rounding(kind, size):
    image = pixels(23, 30)
    space = ImageSpace.pixels(23, 30, 1)
    step = preprocess(space, (None, 1, *size), divide=1, interpolation=kind)
    resample = Image.Resampling[kind.upper()]
    expected = Image.fromarray(image.astype(np.float32)).resize(size[::-1], resample)
    np.testing.assert_allclose(step(image[None, ..., None])["x"][0, 0], expected, atol=1e-3)
    assert step.resizes


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float64"])
def test_other_input_types(dtype):
    batch = pixels(1, 12, 10, 3)
    result = preprocess(RGB, (1, 12, 10, 3), dtype)(batch.astype(np.float32) + 0.25)["x"]
    assert result.dtype == dtype
    expected = (batch + 0.25) / 255 if "float" in dtype else batch
    np.testing.assert_allclose(result, expected, atol=1e-3)


CASES = [
    (RGB, (None, 3, 8, 8), {"preset": "torchvision", "interpolation": "bicubic"}),
    (RGB, (None, 20, 15, 3), {"preset": "caffe", "std": [1, 2, 3]}),
    (RGB, (None, 1, 6, 6), {"crop": 6}),
    (RGB, (None, 16), {"interpolation": "nearest"}),
    (RGB, (None, 360), {"layout": "nchw", "mean": list(range(360))}),
    (GREY, (None, 3, 9, 9), {"resize": 11, "std": [1, 2, 3]}),
    (TABLE, (5,), {"mean": 3, "std": [1, 2, 3, 4, 5]}),
    (TENSOR, (None, 7, 4), {"divide": 2, "std": [1, 2, 3, 4]}),
]


@pytest.mark.parametrize(("space", "shape", "keys"), CASES)
def test_pullback_is_the_adjoint(space, shape, keys):
    step = preprocess(space, shape, **keys)
    x = pixels(3, *space.shape).astype(space.real)
    moved = step(x)["x"].astype(np.float64) - step(np.zeros_like(x))["x"]
    g = np.random.default_rng(1).random(moved.shape, np.float32)
    back = step.pullback({"x": g})
    assert (back.shape, back.dtype) == (x.shape, space.real)
    assert (back * x.astype(np.float64)).sum() == pytest.approx((moved * g).sum(), rel=1e-4)


@pytest.mark.parametrize(("space", "shape", "keys"), CASES)
def test_the_recorded_steps_redo_it_bit_for_bit_one_input_at_a_time(space, shape, keys):
    step = preprocess(space, shape, **keys)
    restored = encoder_type("affine").from_json(json.loads(json.dumps(step.to_json())))
    batch = pixels(3, *space.shape).astype(space.dtype)
    singly = [restored(one[None])["x"][0] for one in batch]
    np.testing.assert_array_equal(step(batch.astype(space.real))["x"], singly)


@pytest.mark.parametrize(
    ("space", "shape", "keys", "error", "message"),
    [
        (GREY, (1, 1, 12, 10), {"mean": [1, 2, 3]}, ConfigError, "3 values.*1 channel;"),
        (GREY, (1, 1, 8, 8), {"preset": "torchvision"}, ConfigError, "preset's mean"),
        (TABLE, (1, 5), {"std": [1, 2]}, ConfigError, "2 values.*5 columns"),
        (TABLE, (1, 5), {"resize": 8}, ConfigError, "is for images"),
        (TABLE, (1, 6), {}, SeedError, "takes 6 values.*5 columns"),
        (TENSOR, (1, 4, 7), {}, SeedError, r"\[1, 4, 7\].*\[7, 4\]"),
        (RGB, (1, 3, 8, 8), {"crop": 6}, ConfigError, "6x6.*takes 8x8"),
        (RGB, (1, 3, 8, 8), {"resize": 6}, ConfigError, "cannot crop 8x8"),
        (RGB, (1, 4, 12, 10), {}, SeedError, "4 channels"),
        (RGB, (1, 135), {}, SeedError, "do not fit"),
    ],
)
def test_a_mismatch_names_the_model(space, shape, keys, error, message):
    with pytest.raises(error, match=f"model.onnx: .*{message}"):
        preprocess(space, shape, **keys)
