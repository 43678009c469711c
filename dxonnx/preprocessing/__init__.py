"""From the user's units to each model's own inputs."""

from collections.abc import Callable, Sequence
from typing import Any

from dxonnx.config import ModelConfig
from dxonnx.preprocessing import affine_steps, column_steps
from dxonnx.preprocessing.affine import Affine
from dxonnx.preprocessing.base import Encoder
from dxonnx.preprocessing.column_names import needs_seeds
from dxonnx.preprocessing.columns import Columns
from dxonnx.preprocessing.hint import SeedHint, seed_hint
from dxonnx.preprocessing.layout import InputSpec
from dxonnx.preprocessing.tokenizer import Tokenizer
from dxonnx.preprocessing.tokenizer_steps import for_text
from dxonnx.spaces import ArraysSpace, ImageSpace, NumericSpace, Space, TableSpace, TextSpace
from dxonnx.types import for_type

__all__ = [
    "ENCODERS",
    "ENCODER_BUILDERS",
    "Encoder",
    "InputSpec",
    "SeedHint",
    "make_encoder",
    "seed_hint",
]

ENCODERS: dict[str, type[Encoder]] = {"affine": Affine, "columns": Columns, "tokenizer": Tokenizer}

# By space: from a model's entry, its inputs that are not held fixed and the space, its encoder.
ENCODER_BUILDERS: dict[type, Callable[[ModelConfig, Sequence[InputSpec], Any], Encoder]] = {
    NumericSpace: affine_steps.for_arrays,
    ImageSpace: affine_steps.for_images,
    TableSpace: column_steps.for_tables,
    ArraysSpace: column_steps.for_named_arrays,
    TextSpace: for_text,
}


def make_encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: Space) -> Encoder:
    """It feeds a state only where the seeds hold one."""
    arrays = space.places if isinstance(space, ArraysSpace) else ()
    fed = [spec for spec in inputs if spec.name in arrays or needs_seeds(config, spec)]
    return for_type(ENCODER_BUILDERS, space)(config, fed, space)
