"""Small audits whose right answers are known: the truth is a model, and its copies are flawed."""

import numpy as np
import pytest

import dxonnx
from tests.builders import classifier, predict


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    """Three image classifiers, of which `truth` labels the data and `flawed` is far from it."""
    folder = tmp_path_factory.mktemp("audit")
    spreads = {"truth": 0, "flawed": 0.5, "close": 0.05}
    models = [
        classifier(folder / f"{name}.onnx", seed, spread=spread)
        for seed, (name, spread) in enumerate(spreads.items())
    ]
    rng = np.random.default_rng(0)
    for name, count in {"seeds": 50, "train": 1000, "test": 400, "few": 100}.items():
        images = rng.integers(0, 256, (count, 8, 8), np.uint8)
        labels = predict(models[0], images[:, None] / 255).argmax(1)
        np.savez(folder / f"{name}.npz", x=images, y=labels)
        np.save(folder / f"{name}.npy", images)
    for name, seeds in {"labelled": "seeds.npz", "unlabelled": "seeds.npy"}.items():
        dxonnx.run(
            models,
            seeds=folder / seeds,
            out=folder / name,
            constraints=["light", "linf"],
            settings={"search": {"strategy": "random", "effort": 0.3}},
        )
    return folder
