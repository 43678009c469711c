"""Any output of a fixed size can be read as values, if the user asks for that."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.config import ModelConfig
from dxonnx.errors import ConfigError, ModelError
from dxonnx.model.decoders.columns import ColumnDecoder
from dxonnx.model.decoders.values import Values
from dxonnx.model.model import Model
from dxonnx.model.recognisers.columns import ColumnRecogniser, plain_decoder


class ValueRecogniser(ColumnRecogniser):
    decoder_type = Values

    def heads(self, model: Model) -> list[str]:
        """A model's only output may have several axes. A map must be named under `output`, since
        its numbers are in another order for each layout."""
        outputs = list(model.outputs.values())
        if len(outputs) == 1 and len(outputs[0].shape) > 1 and not outputs[0].may_be_map:
            return [outputs[0].name]
        return super().heads(model)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Values:
        decoder, path = plain_decoder(Values, "values", model, head), model.file.path
        if np.asarray(decoder.read(model.outputs[head].results[0])).dtype.kind not in "fiub":
            raise ModelError(f"{path}: its output {head!r} is text, which has no distance.")
        return replace(decoder, class_map=value_map(decoder, model.config, path))


def value_map(decoder: ColumnDecoder, config: ModelConfig, path: Path) -> tuple[int, ...] | None:
    if (given := config.class_map) is None:
        return None
    kept = sorted(place for place in given if place != -1)
    if len(given) != decoder.columns or not kept or kept != list(range(len(kept))):
        raise ConfigError(
            f"{path}: class_map must have an entry for each of the model's {decoder.columns} "
            "values: its place among the shared values (0, 1, 2, ..., each used once), or -1 to "
            "drop it."
        )
    return given
