import numpy as np
import pytest

from tests.backends.runtimes.tflite import CHANNELS
from tests.builders import SIDE


@pytest.fixture(autouse=True)
def pixels(tmp_path, monkeypatch):
    """Each test works in a folder that has seeds.npy."""
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(1).integers(0, 256, (80, SIDE, SIDE, CHANNELS), np.uint8)
    np.save("seeds.npy", values)
    return values
