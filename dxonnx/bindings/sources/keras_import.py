"""Import Keras, whose own default is TensorFlow even where only torch is installed."""

import importlib.util
import os
import sys

if "keras" not in sys.modules:
    _wanted = {"KERAS_TORCH_DEVICE": "cpu"}
    if not importlib.util.find_spec("tensorflow") and importlib.util.find_spec("torch"):
        _wanted["KERAS_BACKEND"] = "torch"
    _added = {key: value for key, value in _wanted.items() if not os.environ.get(key)}
    os.environ.update(_added)
    try:
        import keras
    finally:
        for _key in _added:
            del os.environ[_key]

import keras

__all__ = ["keras"]
