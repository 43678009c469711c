"""The record of texts."""

from collections.abc import Sequence

from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.text.constraints.style import Style
from dxonnx.inputs.text.constraints.typo import Typo
from dxonnx.inputs.text.encoding import NUMERIC_KEYS, for_text
from dxonnx.inputs.text.everyday import text_changes, text_slicer
from dxonnx.inputs.text.pairs import no_pairs
from dxonnx.inputs.text.prompts import for_prompts, is_generator
from dxonnx.inputs.text.setup import TextSetup
from dxonnx.inputs.text.source import text_seeds
from dxonnx.inputs.text.space import TextSpace
from dxonnx.inputs.text.view import TextView
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.strings import Strings


def _encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: TextSpace) -> Encoder:
    """Texts reach a model as they are, or through its tokenizer."""
    spec = inputs[0]
    if space.is_paired and (spec.takes_sentences or is_generator(config, inputs)):
        raise no_pairs(config, "takes one text at a time")
    if not spec.takes_sentences:
        build = for_prompts if is_generator(config, inputs) else for_text
        return build(config, inputs, space)
    if given := [key for key in (*NUMERIC_KEYS, "tokenizer") if getattr(config, key) is not None]:
        raise ConfigError(f"{config.path}: takes strings, so `{given[0]}` does not apply to it.")
    return Strings({"input": spec.name, "shape": [1] * len(spec.shape[1:])})


TEXT = InputKind(
    TextSpace,
    [Tokenizer, Prompts, Strings],
    _encoder,
    {"typo": Typo, "style": Style},
    read=text_seeds,
    everyday=text_changes,
    slicer=text_slicer,
    setup=TextSetup,
    view=TextView,
)
