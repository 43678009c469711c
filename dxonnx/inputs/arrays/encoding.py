"""Work out the encoder that feeds each input from the array of its name."""

from collections.abc import Sequence

from dxonnx.core.config import ModelConfig, did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec, listing
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.table.column_names import takes_text
from dxonnx.inputs.table.encoding import columns_encoder
from dxonnx.portable.arrays import Json
from dxonnx.portable.encoders.base import Encoder


def for_named_arrays(
    config: ModelConfig, inputs: Sequence[InputSpec], space: ArraysSpace
) -> Encoder:
    shapes = {part.name: part.shape for part in space.parts}
    for spec in inputs:
        if spec.name not in shapes:
            raise SeedError(
                f"{config.path}: the seeds have no array for its input {spec.name!r}, only "
                f"{listing(list(shapes))}. Add one, or hold the input with fixed_inputs."
                + did_you_mean(spec.name, shapes)
            )
        if takes_text(spec):
            raise SeedError(f"{config.path}: input {spec.name!r} takes text, not numbers")
    places = [space.places[spec.name] for spec in inputs]
    fed: list[list[Json]] = [[{"start": each.start, "stop": each.stop}] for each in places]
    return columns_encoder(config, inputs, fed, [shapes[spec.name] for spec in inputs], space)
