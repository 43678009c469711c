"""Load each model, with the encoder that feeds it the seeds."""

from collections.abc import Sequence
from functools import partial

from dxonnx.backends.onnx.graph import ModelFile
from dxonnx.core.config import Config
from dxonnx.core.space import Space
from dxonnx.model.model import Model
from dxonnx.model.names import model_names
from dxonnx.portable.arrays import Array
from dxonnx.portable.encoders.base import Encoder


def load_models(
    config: Config,
    files: Sequence[ModelFile],
    space: Space,
    samples: Array,
    reads_metadata: bool = True,
    encoders: Sequence[Encoder | None] = (),
) -> list[Model]:
    """`encoders` are those that are at hand already. The others are worked out."""
    load = partial(Model, device=config.search.device, reads_metadata=reads_metadata)
    names, given = model_names(config.models), encoders or [None] * len(files)
    return [
        load(file, entry, name, space, samples, encoder=encoder)
        for file, entry, name, encoder in zip(files, config.models, names, given, strict=True)
    ]
