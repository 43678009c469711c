import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.backends.source import networks

CODE = Path(networks.__file__)


def traced(module, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example, axes = torch.full((2, 1, 8, 8), 0.5), {"x": {0: "N"}}
        torch.onnx.export(
            module.eval(), (example,), path, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
    return path


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Of `Net`, and of `Branching` too, since tracing loses its branch."""
    return traced(networks.Branching(), tmp_path_factory.mktemp("source") / "net.onnx")


@pytest.fixture(scope="session")
def seeds(tmp_path_factory):
    """A quarter of them are dark."""
    images = np.random.default_rng(0).integers(0, 256, (24, 8, 8), np.uint8)
    images[3::4] //= 6
    np.save(path := tmp_path_factory.mktemp("seeds") / "seeds.npy", images)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def verdict(result):
    return result["candidates"][0]["verdict"]
