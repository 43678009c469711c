"""From the user's units to each model's own inputs."""

from collections.abc import Callable, Sequence
from typing import Any

from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.base import affine_steps
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table import encoding as column_steps
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.text.encoding import for_text
from dxonnx.inputs.text.space import TextSpace
from dxonnx.portable.encoders.affine import Affine
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.columns import Columns
from dxonnx.portable.encoders.tokenizer import Tokenizer

ENCODERS: dict[str, type[Encoder]] = {"affine": Affine, "columns": Columns, "tokenizer": Tokenizer}

# By space: from a model's entry, its inputs that are not held fixed and the space, its encoder.
ENCODER_BUILDERS: dict[type, Callable[[ModelConfig, Sequence[InputSpec], Any], Encoder]] = {
    NumericSpace: affine_steps.for_arrays,
    ImageSpace: affine_steps.for_images,
    TableSpace: column_steps.for_tables,
    ArraysSpace: column_steps.for_named_arrays,
    TextSpace: for_text,
}
