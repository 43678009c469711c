"""Copies of the example models, which classify digits."""

from pathlib import Path

import numpy as np
import onnx
from numpy.random import Generator

from benchmarks.compare.trials.conversions import static_int8
from benchmarks.compare.trials.family import Family, drawn_digits, feeds_of
from benchmarks.compare.trials.graphs import (
    edited,
    input_edited,
    node_of,
    output_edited,
    replaced,
    reweighted,
)
from dxonnx.api.jobs import EXAMPLES
from dxonnx.portable.arrays import Array

_SEEDS = 150
_MEAN, _STD = 0.1307, 0.3081


def keras_digits(rng: Generator, folder: Path) -> Family:
    model, (seeds, spare) = onnx.load(EXAMPLES / "tensorflow.onnx"), _digits(rng, folder)
    logits, first, second = node_of(model, "Softmax").input[0], *rng.permutation(10)[:2]
    order, lost = np.arange(10), np.zeros(10)
    order[[first, second]], lost[first] = (second, first), -1e4
    bad = {
        "two classes exchanged": output_edited(model, "new = Gather<axis=1>(old, at)", at=order),
        "a class never given": edited(model, logits, "new = Add(old, lost)", lost=lost),
        "softmax lost": replaced(model, "Softmax", "Identity"),
        "softmax twice": output_edited(model, "new = Softmax(old)"),
        "log softmax for softmax": replaced(model, "Softmax", "LogSoftmax"),
        "softmax over the batch": replaced(model, "Softmax", "Softmax", axis=0),
        "softmax over the flattened batch": edited(
            replaced(model, "Softmax", "Identity"),
            model.graph.output[0].name,
            "s = Shape(old) f = Flatten<axis=0>(old) p = Softmax(f) new = Reshape(p, s)",
        ),
        "softmax overflows in float16": output_edited(
            replaced(model, "Softmax", "Identity"),
            """e = Exp(old) h = Cast<to=10>(e) w = Cast<to=1>(h)
            total = ReduceSum(w, axes) new = Div(w, total)""",
            axes=[1],
        ),
        "divides by 255 again": input_edited(model, "new = Div(old, white)", white=255.0),
        "height and width exchanged": input_edited(model, "new = Transpose<perm=[0,2,1,3]>(old)"),
        "int8 calibrated at half contrast": onnx.load(EXAMPLES / "int8_spoiled.onnx"),
    }
    return Family(
        model,
        seeds,
        bad,
        faithful={"the example's int8": onnx.load(EXAMPLES / "int8_faithful.onnx")},
        calibration=feeds_of("image", spare[..., None] / 255),
    )


def pytorch_digits(rng: Generator, folder: Path) -> Family:
    model, (seeds, spare) = onnx.load(EXAMPLES / "pytorch.onnx"), _digits(rng, folder)
    hidden, shape = node_of(model, "Relu", -1).output[0], node_of(model, "Reshape").input[1]
    kernel = node_of(model, "Conv", 1).input[1]
    bad = {
        "batch of 1 baked into a reshape": reweighted(model, shape, lambda _: np.array([1, -1])),
        "only the first of a batch is read": input_edited(
            model, "s = Shape(old) one = Gather(old, first) new = Expand(one, s)", first=[0]
        ),
        "dropout left on": edited(
            model,
            hidden,
            """u = RandomUniformLike(old) kept = Greater(u, rate) mask = Cast<to=1>(kept)
            thinned = Mul(old, mask) new = Div(thinned, rest)""",
            rate=0.1,
            rest=0.9,
        ),
        "dropout in training mode": edited(
            model, hidden, "new = Dropout(old, rate, training)", rate=0.2, training=True
        ),
        "kernels flipped": reweighted(model, kernel, lambda old: old[..., ::-1, ::-1]),
        "int8 calibrated unnormalised": static_int8(
            model, feeds_of("input", spare[:, None] / 2550), everything=True
        ),
    }
    return Family(
        model,
        seeds,
        bad,
        calibration=feeds_of("input", (spare[:, None] / 255 - _MEAN) / _STD),
        entry={"divide": 255, "mean": [_MEAN], "std": [_STD]},
    )


def _digits(rng: Generator, folder: Path) -> tuple[dict[str, str], Array]:
    with np.load(EXAMPLES / "seeds.npz") as arrays:
        return drawn_digits(rng, folder, arrays["images"], arrays["labels"], _SEEDS)
