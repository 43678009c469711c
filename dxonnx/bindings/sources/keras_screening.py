"""Find what would run code in a Keras file, before loading it."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from typing import Any

import h5py

# Keras's own safe mode came late to .h5 files, so it is not relied on.
_CODE_LAYERS = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer"}
_KERAS_MODULES = {"keras", "keras_hub", "keras_cv", "keras_nlp"}


def keras_config(file: str) -> Any:
    """The description of the network, or `None` if the file holds only weights."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.read("config.json"))
    with h5py.File(file, "r") as store:
        return json.loads(store.attrs.get("model_config", "null"))


def keras_hazards(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind, module = str(config.get("class_name")), config.get("module")
        if kind in _CODE_LAYERS:
            yield f"its {kind} layer runs code from the file"
        if isinstance(module, str) and module.partition(".")[0] not in _KERAS_MODULES:
            is_activation = module == "builtins" and kind == "function"  # looked up by name only
            if not is_activation:
                yield f"it would import the module {module!r}"
        config = list(config.values())
    if isinstance(config, list):
        for inner in config:
            yield from keras_hazards(inner)
