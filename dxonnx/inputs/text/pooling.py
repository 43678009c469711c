"""Find an output that has a vector for each token, and how its tokens are pooled."""

from typing import Literal

import numpy as np

from dxonnx.core.errors import ConfigError
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output
from dxonnx.model.text_files import configured_pooling, is_token_classifier
from dxonnx.portable.encoders.tokenizer import Tokenizer

_NAMES = ("last_hidden_state", "token_embeddings", "sequence_output")
_NARROWEST = 32  # fewer numbers per token, under another name, are more likely a tagger's scores


def token_vectors(model: Model) -> Output | None:
    """The output to pool: where the entry asks for pooling, or a text model has no other head.

    BERT's `pooler_output` is no such head if sentence-transformers' files say how to pool.
    """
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
    heads = {each.name for each in model.main_outputs if each is not fitting[0]}
    if heads - ({"pooler_output"} if configured_pooling(config.path) else set()):
        return None
    first = fitting[0]
    is_wide = first.shape[-1] >= _NARROWEST and not (
        first.is_named_as_scores or first.ending.squash
    )
    is_wide = is_wide and not is_token_classifier(config.path)
    return first if first.name in _NAMES or is_wide else None


def refuse_answers_per_token(model: Model) -> None:
    """Raises NoOracleError for a text model that gives nothing but an answer for each token.

    An edit moves the tokens after it, so such answers cannot be compared position by position.
    """
    if not isinstance(model.encoder, Tokenizer) or token_vectors(model) is not None:
        return
    tokens = model.encoder.mask(model.network.probes[0]).shape[1]
    outputs = model.main_outputs if model.config.output else list(model.outputs.values())
    if outputs and all(_is_per_token(each, tokens) for each in outputs):
        raise NoOracleError(
            f"{model.file.path}: gives an answer for each token, in {outputs[0].name!r}. Token "
            "classifiers, question answering and language models cannot be audited. If these "
            'are embeddings of the tokens, set pooling = "mean" or "cls" in its [[models]] entry.'
        )


def _is_per_token(output: Output, tokens: int) -> bool:
    """A row of scores or an embedding may have a model's fixed length by chance."""
    if output.shape[:1] != (tokens,):
        return False
    is_span = output.name.casefold().startswith(("start", "end_"))
    return len(output.shape) > 1 or not output.is_steady or output.is_label or is_span


def pooling_of(output: Output, model: Model) -> Literal["", "mean", "cls"]:
    """A text's tokens are always pooled, since an edit changes their number. The tokens of any
    other input are pooled only on request."""
    first, encoder = output.results[0], model.encoder
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "fiu" or len(output.shape) != 2:
        return ""
    if not isinstance(encoder, Tokenizer):
        return "cls" if model.config.pooling == "cls" else "mean" if model.config.pooling else ""
    if first.shape[-2] != encoder.mask(model.network.probes[0]).shape[1]:
        return ""
    return (
        "cls"
        if (model.config.pooling or configured_pooling(model.config.path)) == "cls"
        else "mean"
    )
