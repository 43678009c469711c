"""Tiny segmenters and upscalers in many conventions, and pictures for them."""

import numpy as np
from PIL import Image

from tests.builders import cli, predict, proto, save

SIDE = 32

# From the logits `z`, in NCHW, to the output.
MASK_ENDINGS = {
    "logits": "y = Identity(z)",
    "softmax": "y = Softmax<axis=1>(z)",
    "log_softmax": "y = LogSoftmax<axis=1>(z)",
    "nhwc": "t = Transpose<perm=[0,2,3,1]>(z) y = Softmax<axis=3>(t)",
    "labels": "y = ArgMax<axis=1, keepdims=0>(z)",
    "larger": 'y = Resize<mode="linear">(z, , twice)',
    "larger labels": 't = Resize<mode="linear">(z, , twice) y = ArgMax<axis=1>(t)',
    "sigmoid": "y = Sigmoid(z)",
    "sigmoid nhwc": "t = Sigmoid(z) y = Transpose<perm=[0,2,3,1]>(t)",
    "flags": "t = Sigmoid(z) y = Greater(t, half)",
    "reversed": "t = Gather<axis=1>(z, backwards) y = Softmax<axis=1>(t)",
    "one": "t = Gather<axis=1>(z, first) y = Sigmoid(t)",
    "one of two": "t = Gather<axis=1>(z, first) o = Sub(t, t) c = Concat<axis=1>(o, t) "
    "y = Softmax<axis=1>(c)",
}
# From the picture `z`, which is RGB in 0..1.
PICTURE_ENDINGS = {
    "plain": "y = Identity(z)",
    "nhwc": "y = Transpose<perm=[0,2,3,1]>(z)",
    "bgr": "y = Gather<axis=1>(z, backwards)",
    "0..255": "y = Mul(z, white)",
    "-1..1": "t = Sub(z, half) y = Div(t, half)",
    "bytes": "t = Mul(z, white) r = Round(t) c = Clip(r, black, white) y = Cast<to=2>(c)",
    "broken": "t = Sub(z, white) y = Sqrt(t)",
}
# What an entry must say of each, for it to be a twin of the plain one.
PICTURE_KEYS = {
    "nhwc": {},
    "bgr": {"output_channel_order": "bgr"},
    "0..255": {"output_range": [0, 255]},
    "-1..1": {"output_range": [-1, 1]},
    "bytes": {"output_range": [0, 255]},
}


def _saved(folder, name, body, **weights):
    constants = {
        "twice": np.float32([1, 1, 2, 2]),
        "half": 0.5,
        "white": 255.0,
        "black": 0.0,
        "backwards": np.array([2, 1, 0]),
        "first": np.array([0]),
    }
    used = {key: value for key, value in constants.items() if key in body}
    text = f"g (float[N, 3, {SIDE}, {SIDE}] x) => (y) {{ {body} }}"
    return save(proto(text, **used, **weights), folder, f"{name.replace(' ', '_')}.onnx")


def segmenter(folder, ending="softmax", noise=0.0):
    """Its three classes are where the picture is red, green or blue."""
    weights = np.eye(3)[..., None, None] * np.full((3, 3), 8 / 9)
    weights += noise * np.random.default_rng(3).normal(size=weights.shape)
    bias = 0.5 * -weights.sum(axis=(1, 2, 3))
    body = f"z = Conv<pads=[1,1,1,1]>(x, w, b) {MASK_ENDINGS[ending]}"
    return _saved(folder, f"{ending}{noise}", body, w=np.float32(weights), b=np.float32(bias))


def upscaler(folder, ending="plain", sharpen=0.0):
    """It doubles the size. Sharpening leaves smooth pictures almost as they are."""
    kernel = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]]) + sharpen * np.outer(
        [1, -2, 1], [1, -2, 1]
    )
    body = (
        'p = Pad<mode="edge">(x, rim) s = Conv(p, w) z = Resize<mode="linear">(s, , twice) '
        + PICTURE_ENDINGS[ending]
    )
    weights = np.float32(np.eye(3)[..., None, None] * kernel)
    return _saved(folder, f"{ending}{sharpen}", body, w=weights, rim=np.array([0, 0, 1, 1] * 2))


def pictures(count=3, size=(SIDE, SIDE)):
    """Smooth blotches of colour."""
    coarse = np.random.default_rng(5).integers(50, 206, (count, 4, 4, 3), np.uint8)
    return np.stack([np.asarray(Image.fromarray(each).resize(size[::-1])) for each in coarse])


def raw(path, image):
    """A model's output, by onnxruntime alone."""
    return predict(path, [image.transpose(2, 0, 1) / 255])[0]


def succeeds(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, (result.output, result.exception)
    return " ".join(result.output.split())
