"""Find the outputs that have an answer for each token: a tagger's scores, or a span's two ends."""

import re

import numpy as np

from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.inputs.text.pooling import NARROWEST, token_vectors
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output
from dxonnx.model.stated_files import transformers_config
from dxonnx.model.text_files import is_token_classifier

_MOST_TAGS = 1024  # more scores for each token are a vocabulary
_VECTORS = re.compile(r"hidden|emb|sequence_output|feature|attention", re.IGNORECASE)
_OTHER_TASKS = re.compile("ForMaskedLM|ForQuestionAnswering")


def tag_outputs(model: Model) -> list[Output]:
    """Those whose scores for a token are one choice among a few tags."""
    path, encoder = model.config.path, model.encoder
    if type(encoder) is not Tokenizer or token_vectors(model) is not None:
        return []
    if _OTHER_TASKS.search(str(transformers_config(path).get("architectures"))):
        return []
    found = []
    for output in _per_token(model, axes=2):
        width, is_stated = output.shape[-1], is_token_classifier(path)
        is_scores = output.is_named_as_scores or output.ending.squash or is_stated
        fits = width < NARROWEST or (is_scores and width < encoder.vocabulary_size)
        is_other = output.ending.squash == "sigmoid" or _VECTORS.search(output.name)
        if fits and width <= _MOST_TAGS and not is_other:
            found.append(output)
    return found


def span_outputs(model: Model) -> list[Output]:
    """The scores of the start and of the end, or nothing."""
    outputs = _per_token(model, axes=1) if type(model.encoder) is Tokenizer else []
    ends = [
        each
        for word in ("start", "end")
        for each in outputs
        if word in re.split("[^a-z]+", each.name.casefold()) and each.facts.quantisation == (1, 0)
    ]
    return ends if len(ends) == 2 and "end" not in ends[0].name.casefold() else []


def refuse_answers_per_token(model: Model) -> None:
    """Raises NoOracleError for a text model whose only answers are for each token, and are of no
    kind that can be judged by words. An edit moves the tokens after it."""
    if not isinstance(model.encoder, Tokenizer) or token_vectors(model) is not None:
        return
    tokens, outputs = model.encoder.mask(model.network.probes[0]).shape[1], _offered(model)
    is_per_token = outputs and all(_is_per_token(each, tokens) for each in outputs)
    if is_per_token and not (tag_outputs(model) or span_outputs(model)):
        raise NoOracleError(
            f"{model.file.path}: gives an answer for each token, in {outputs[0].name!r}, that is "
            "neither the scores of tags nor a span, so only `dxonnx compare` can judge it. If "
            'these are embeddings, set pooling = "mean" or "cls" in its [[models]] entry.'
        )


def _offered(model: Model) -> list[Output]:
    return model.main_outputs if model.config.output else list(model.outputs.values())


def _per_token(model: Model, axes: int) -> list[Output]:
    """The outputs of so many axes, of which the first follows the tokens of every probe."""
    assert isinstance(model.encoder, Tokenizer)
    lengths = [model.encoder.mask(probe).shape[1] for probe in model.network.probes]
    return [
        each
        for each in _offered(model)
        if len(each.shape) == axes
        and isinstance(first := each.results[0], np.ndarray)
        and (first.dtype.kind == "f" or each.facts.quantisation != (1, 0))
        and [result.shape[-axes] for result in each.results] == lengths
    ]


def _is_per_token(output: Output, tokens: int) -> bool:
    """A row of scores or an embedding may have a model's fixed length by chance."""
    if output.shape[:1] != (tokens,):
        return False
    is_span = output.name.casefold().startswith(("start", "end_"))
    return len(output.shape) > 1 or not output.is_steady or output.is_label or is_span
