"""Choose how texts reach a model: as they are, or through its tokenizer."""

from collections.abc import Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.affine_steps import IMAGE_KEYS
from dxonnx.inputs.text.encoding import for_text
from dxonnx.inputs.text.pairs import no_pairs
from dxonnx.inputs.text.prompts import for_prompts, is_generator
from dxonnx.inputs.text.space import TextSpace
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.strings import Strings

_OTHER_KEYS = (*IMAGE_KEYS, "divide", "mean", "std", "layout", "tokenizer")


def text_encoder(config: ModelConfig, inputs: Sequence[InputSpec], space: TextSpace) -> Encoder:
    spec = inputs[0]
    if space.is_paired and (spec.takes_sentences or is_generator(config, inputs)):
        raise no_pairs(config, "takes one text at a time")
    if not spec.takes_sentences:
        build = for_prompts if is_generator(config, inputs) else for_text
        return build(config, inputs, space)
    if given := [key for key in _OTHER_KEYS if getattr(config, key) is not None]:
        raise ConfigError(f"{config.path}: takes strings, so `{given[0]}` does not apply to it.")
    return Strings({"input": spec.name, "shape": [1] * len(spec.shape[1:])})
