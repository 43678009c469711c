import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime before dxonnx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Imports make many objects and next to no garbage."""
    gc.disable()


def pytest_collection_finish():
    """Each audit collects garbage, and would spend most of its time going over what is imported."""
    gc.collect()
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def data():
    """The folder of reference models and data, which is not part of the repository."""
    folder = os.environ.get("DXONNX_DATA")
    if not folder:
        pytest.skip("DXONNX_DATA is not set, so the reference models and data are not available")
    return Path(folder).resolve()
