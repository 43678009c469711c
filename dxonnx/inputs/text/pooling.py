"""Find an output that has a vector for each token, and how its tokens are pooled."""

import numpy as np

from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.errors import ConfigError
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.model.text_files import is_token_classifier

_NAMES = ("last_hidden_state", "token_embeddings", "sequence_output")
NARROWEST = 32  # fewer numbers per token, under another name, are more likely a tagger's scores


def token_vectors(model: Model) -> Output | None:
    """The output to pool: where the entry asks for pooling, or a text model has no other head."""
    config = model.config
    outputs = model.main_outputs if config.output else list(model.outputs.values())
    fitting = [each for each in outputs if pooling_of(each, model)]
    fitting.sort(key=lambda each: each.name not in _NAMES)
    if config.pooling and not fitting:
        raise ConfigError(
            f"{model.file.path}: `pooling` needs an output with a vector for each token, but it "
            f"gives {' and '.join(map(str, outputs[:4]))}."
        )
    if config.pooling or not fitting:
        return next(iter(fitting), None)
    if any(each is not fitting[0] for each in model.main_outputs):
        return None
    first = fitting[0]
    is_wide = first.shape[-1] >= NARROWEST and not (first.is_named_as_scores or first.ending.squash)
    is_wide = is_wide and not is_token_classifier(config.path)
    return first if first.name in _NAMES or is_wide else None


def pooling_of(output: Output, model: Model) -> str:
    """A text's tokens are always pooled, since an edit changes their number. The tokens of any
    other input are pooled only on request."""
    first, encoder = output.results[0], model.encoder
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "fiu" or len(output.shape) != 2:
        return ""
    given = model.config.pooling or ""
    modes = given if isinstance(given, str) else "+".join(given)
    if not isinstance(encoder, Tokenizer):
        return modes
    if first.shape[-2] != encoder.mask(model.network.probes[0]).shape[1]:
        return ""
    return modes or "mean"


def unpooled_tokens(model: Model) -> int:
    """How many tokens at the start of a text are left out of the pooling, as its prompt's."""
    if isinstance(model.encoder, Tokenizer) and model.config.pool_prompt is False:
        return model.encoder.prompt_length
    return 0
