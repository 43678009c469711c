import numpy as np

from dxonnx.core.config import ModelConfig, SeedsConfig
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.hint import seed_hint
from dxonnx.inputs.registry import make_encoder
from dxonnx.inputs.sources import open_seeds


def spec(shape, dtype="float32"):
    return InputSpec("x", tuple(shape), np.dtype(dtype))


def opened(path, *shapes, model=None, **keys):
    """The seeds in `path`, for models with these input shapes and the settings in `model`."""
    config = ModelConfig(path="model.onnx", **(model or {}))
    hint = seed_hint([(config, spec(shape)) for shape in shapes])
    return open_seeds(SeedsConfig(path=path, **keys), hint)


def values(seeds):
    return seeds.read(0, len(seeds)).values


def preprocess(space, shape, dtype="float32", **keys):
    return make_encoder(ModelConfig(path="model.onnx", **keys), [spec(shape, dtype)], space)


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)
