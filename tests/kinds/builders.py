"""Pairs of tiny networks with any number of heads, and audits of them."""

import numpy as np

import dxonnx
from tests.builders import network

IMAGE, ROW = (1, 8, 8), (6,)
FLAGS = ("Sigmoid", "Greater", "Cast")


def pair(folder, heads, count=2, **keys):
    return [network(folder / f"{'abc'[at]}.onnx", at, heads, **keys) for at in range(count)]


def seeds(folder, shape=ROW, count=12):
    rng = np.random.default_rng(0)
    rows = rng.random((count, *shape), np.float32)
    np.save(folder / "seeds.npy", rows if shape == ROW else (rows[:, 0] * 255).astype(np.uint8))
    return folder / "seeds.npy"


def audit(folder, models, oracle=None, shape=ROW, labels=None, count=12, **search):
    settings = {"oracle": oracle or {}, "search": {"device": "cpu", **search}}
    if labels:
        settings["seeds"] = {"labels": labels}
    return dxonnx.run(
        models, seeds=seeds(folder, shape, count), out=folder / "run", settings=settings
    )
