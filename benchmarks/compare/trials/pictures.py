"""Models of pictures whose size is open: a classifier, a segmenter, an upscaler and a backbone."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.compare.trials.family import CALIBRATION, Family, array_seeds, feeds_of, planes
from benchmarks.compare.trials.graphs import Source, output_edited, with_fixed, without_output
from dxonnx.portable.arrays import Array

_SEEDS, _SIDE = 64, 32
_IMAGE = "float[N, 3, H, W] image"
PURE = 1.5 * np.eye(3) - 0.5  # how much redder, greener or bluer than grey a colour is


def scenes(rng: Generator, count: int, side: int, square: int) -> Array:
    """Red, green and blue squares on a grainy grey, each near a cell of a grid of their size."""
    images = rng.uniform(70, 130, (count, 1, 1, 1)) + rng.normal(0, 6, (count, side, side, 3))
    for image in images:
        for cell in rng.permutation((side // square) ** 2)[: rng.integers(2, 5)]:
            top, left = np.multiply(divmod(cell, side // square), square) + rng.integers(0, 2, 2)
            colour = rng.uniform(0, 50, 3) + np.eye(3)[rng.integers(3)] * rng.uniform(150, 200)
            patch = image[top : top + square, left : left + square]
            patch[:] = colour + rng.normal(0, 6, patch.shape)
    return images.clip(0, 255).astype(np.uint8)


def open_classifier(rng: Generator, folder: Path) -> Family:
    net = Source(
        f"""g ({_IMAGE}) => (float[N, 3] logits) {{
            c = Conv<pads=[1, 1, 1, 1]>(image, kernel) r = Relu(c) pooled = GlobalAveragePool(r)
            flat = Flatten(pooled) logits = MatMul(flat, head) }}""",
        kernel=_colours(rng),
        head=80 * PURE,
    )
    bad = {
        "pooling divides by the traced area": net.but(
            "pooled = GlobalAveragePool(r)",
            "total = ReduceSum(r, axes) pooled = Div(total, area)",
            axes=[2, 3],
            area=float(_SIDE**2),
        ),
        "pooling has the traced size": net.but(
            "GlobalAveragePool", f"AveragePool<kernel_shape=[{_SIDE}, {_SIDE}]>"
        ),
        "traced size baked into a reshape": net.but(
            "r = Relu(c)", "s = Reshape(c, size) r = Relu(s)", size=[0, 3, _SIDE, _SIDE]
        ),
        "takes BGR": net.model(kernel=_colours(rng)[:, ::-1]),
    }
    return _family(rng, folder, net, bad)


def segmenter(rng: Generator, folder: Path) -> Family:
    head = np.concatenate([np.zeros((1, 3)), 20 * np.eye(3)])[..., None, None]
    net = Source(
        f"""g ({_IMAGE}) => (float[N, 4, H, W] out) {{
            c = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(image, kernel) r = Relu(c)
            coarse = Conv(r, head, bias) size = Shape<start=2>(image) rest = Shape<end=2>(coarse)
            whole = Concat<axis=0>(rest, size)
            out = Resize<mode="linear">(coarse, , , whole) }}""",
        kernel=_colours(rng),
        head=head,
        bias=[0.0, -6, -6, -6],
    )
    bad = {
        "two classes exchanged": net.model(head=head[[0, 2, 1, 3]]),
        "a class never given": net.model(bias=[0.0, -6, -6, -60]),
        "height and width exchanged": net.but(
            "Relu(c)", "Relu(t) t = Transpose<perm=[0,1,3,2]>(c)"
        ),
        "softmax added": output_edited(net.model(), "new = Softmax<axis=1>(old)"),
        "output keeps the traced size": net.but(
            "Shape<start=2>(image)", "Identity(traced)", traced=[_SIDE] * 2
        ),
        "padded on one side": net.but("pads=[1, 1, 1, 1]", "pads=[4, 4, 0, 0]"),
    }
    return _family(rng, folder, net, bad)


def upscaler(rng: Generator, folder: Path) -> Family:
    """Bilinear doubling by a convolution and a pixel shuffle, as ESPCN learns it."""
    taps = np.array([[0.25, 0.75, 0], [0, 0.75, 0.25]])
    kernel = np.einsum("cd,iy,jx->cijdyx", np.eye(3), taps, taps).reshape(12, 3, 3, 3)
    net = Source(
        f"""g ({_IMAGE}) => (float[N, 3, H2, W2] upscaled) {{
            padded = Pad<mode="edge">(image, pads) c = Conv(padded, kernel)
            upscaled = DepthToSpace<blocksize=2, mode="CRD">(c) }}""",
        kernel=kernel,
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
    )
    model = net.model()
    bad = {
        "pixel shuffle in the other mode": net.but("CRD", "DCR"),
        "gives 0 to 255": net.model(kernel=255 * kernel),
        "gives -1 to 1": output_edited(model, "d = Add(old, old) new = Sub(d, one)", one=1.0),
        "gives BGR": output_edited(model, "new = Gather<axis=1>(old, order)", order=[2, 1, 0]),
        "a fine chequer pattern": net.model(
            kernel=kernel * np.tile([1.4, 0.6, 0.6, 1.4], 3)[:, None, None, None]
        ),
    }
    return _family(rng, folder, net, bad)


def backbone(rng: Generator, folder: Path) -> Family:
    """Two feature maps, which no decoder reads."""
    first = rng.normal(size=(24, 3, 3, 3)) / 3
    net = Source(
        f"""g ({_IMAGE}) => (float[N, 24, H1, W1] p3, float[N, 40, H2, W2] p4) {{
            c = Conv<pads=[1, 1, 1, 1], strides=[4, 4]>(image, first) p3 = LeakyRelu<alpha=0.1>(c)
            d = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(p3, second) gate = Sigmoid(d)
            p4 = Mul(d, gate) }}""",
        first=first,
        second=rng.normal(size=(40, 24, 3, 3)) / 8,
    )
    bad = {
        "the second map lost": without_output(net.model(), "p4"),
        "activation lost": net.but("Mul(d, gate)", "Identity(d)"),
        "channels in another order": net.model(first=np.roll(first, 1, axis=0)),
        "padded after, not around": net.but(
            "[1, 1, 1, 1], strides=[2, 2]", "[0, 0, 2, 2], strides=[2, 2]"
        ),
        "one channel is dead": net.but(
            "p4 = Mul(d, gate)",
            "m = Mul(d, gate) p4 = Where(dead, far, m)",
            dead=(np.arange(40) == rng.integers(40))[:, None, None],
            far=-3.0,
        ),
    }
    return _family(rng, folder, net, bad)


def _colours(rng: Generator) -> Array:
    return (PURE[..., None, None] + rng.normal(0, 0.02, (3, 3, 3, 3))) / 9


def _family(rng: Generator, folder: Path, net: Source, bad: dict) -> Family:
    seeds = array_seeds(folder, scenes(rng, _SEEDS, _SIDE, 8))
    spare = planes(scenes(rng, CALIBRATION, _SIDE, 8))
    fixed = {"size and batch fixed": with_fixed(net.model(), N=1, H=_SIDE, W=_SIDE)}
    return Family(net.model(), seeds, bad, faithful=fixed, calibration=feeds_of("image", spare))
