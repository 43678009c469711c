"""Tell an embedding from a row of class scores, by the graph's ending and the output's name."""

import math
import re
from dataclasses import replace

import numpy as np

from dxonnx.backends.facts import FeatureEnding
from dxonnx.core.errors import ModelError
from dxonnx.inputs.text.pairs import no_pairs
from dxonnx.inputs.text.pooling import pooling_of, token_vectors, unpooled_tokens
from dxonnx.kinds.base.recogniser import Recogniser, Suggestion
from dxonnx.kinds.rows.recogniser import ColumnRecogniser, plain_decoder
from dxonnx.kinds.values.recogniser import value_map
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.model.stated.sentences import read_module
from dxonnx.portable.decoders.embedding import Embedding

_NAME = re.compile(
    r"([a-z]+_)*(emb|embeds?|embeddings?|pooler_output|pooled_output|last_hidden_state)(_?\d+)?"
)
_VAGUE_NAME = re.compile(r"([a-z]+_)*(features?|feats?|descriptors?)(_?\d+)?")
_SHORTEST = 32  # a shorter vector is taken for an embedding only by a plain name or its length of 1
_LENGTH_TOLERANCE = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 2e-2, "quantised": 0.1}
_REASONS: dict[FeatureEnding | None, str] = {
    "normalised": "comes from a layer normalisation, with no classifier after it",
    "pooled": "is a pooled layer, with no classifier after it",
}


class EmbeddingRecogniser(ColumnRecogniser):
    decoder_type = Embedding
    remedy = "only embeddings of one space can be compared"

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        config, suggestions = model.config, {}
        if config.output_kind is not None or config.class_map is not None:  # they are scores
            return {}
        if (tokens := token_vectors(model)) is not None:
            return {tokens.name: _pooled_suggestion(tokens, model)}
        # A vector for each token is compared only where the graph has no pooled one.
        candidates = model.main_outputs or [o for o in model.outputs.values() if _is_named(o)]
        for output in candidates:
            if sign := sign_of_embedding(output, model):
                reason = f"{output.name!r} {sign}"
                note = (
                    f"{output.name!r} is compared as an embedding, by 1 - cosine, because it "
                    f'{sign}. If it holds class scores, set kind = "argmax" under [oracle].'
                )
                suggestions[output.name] = Suggestion("cosine", reason, note)
        return suggestions

    def heads(self, model: Model) -> list[str]:
        if model.config.output is not None:
            return super().heads(model)
        if (tokens := token_vectors(model)) is not None:
            return [tokens.name]
        shown = [o for o in model.outputs.values() if sign_of_embedding(o, model)]
        raw = [o for o in model.main_outputs if not (o.ending.squash or o.is_label) and o.shape]
        fitting = [o for o in shown if len(o.shape) == 1] or raw or shown or model.main_outputs
        if not fitting and len(model.outputs) == 1:  # a feature map
            return list(model.outputs)
        return [output.name for output in fitting] or super().heads(model)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Embedding:
        output, path = model.outputs[head], model.file.path
        if model.encoder.steps.get("pairs") and not _has_scores(model):
            raise no_pairs(model.config, "embeds one text at a time")
        if pooling := pooling_of(output, model):
            scale, zero_point = output.facts.quantisation
            width, modules = output.results[0].shape[-1] * len(pooling.split("+")), []
            for name in model.config.modules or ():
                modules.append(read_module(name, path, width))
                width = modules[-1][1]
            if (modules or "sqrt" in pooling) and (scale, zero_point) != (1, 0):
                raise ModelError(
                    f"{path}: its output {head!r} is quantised, so it takes no modules."
                )
            decoder = Embedding(
                head, "embedding", width, scale=scale, zero_point=zero_point, pooling=pooling
            )
            decoder = replace(decoder, skipped=unpooled_tokens(model), modules=tuple(modules))
        else:
            decoder = plain_decoder(Embedding, "embedding", model, head)
        numbers = np.asarray(decoder.read(model.outputs[head].results[0]))
        if decoder.columns < 2 or numbers.dtype.kind not in "fiub":
            raise ModelError(f"{path}: its output {head!r} is not a vector, so it has no cosine.")
        return replace(decoder, class_map=value_map(decoder, model.config, path))

    def check(self, model: Model, decoder: Embedding) -> None:
        if decoder.pooling:  # its size is not the output's, and `read` checks it
            Recogniser.check(self, model, decoder)
        else:
            super().check(model, decoder)


def _has_scores(model: Model) -> bool:
    return any(o.is_named_as_scores or o.ending.squash for o in model.outputs.values())


def _pooled_suggestion(tokens: Output, model: Model) -> Suggestion:
    note = (
        f"{tokens.name!r} is compared by 1 - cosine of the mean of its tokens' vectors. If the "
        'model was trained otherwise, set pooling = "cls" in its [[models]] entry.'
    )
    reason = f"{tokens.name!r} has a vector for each token"
    return Suggestion("cosine", reason, None if model.config.pooling else note)


def sign_of_embedding(output: Output, model: Model) -> str | None:
    """What shows that an output is an embedding, to follow the word "it"."""
    size, first = math.prod(output.shape), output.results[0]
    if not (isinstance(first, np.ndarray) and first.dtype.kind in "fiu" and output.is_steady):
        return None
    if model.states_task("embedding", output):
        return 'has the task "embedding"'
    if model.config.task and model.states_task(model.config.task, output):
        return None
    if (
        output.ending.squash
        or output.is_label
        or size in (1, len(stated_names(model.file, model.config)))
    ):
        return None
    if len(output.shape) == 1 and _has_length_one(output, model):
        return "ends in an L2 normalisation"
    if _is_named(output) or (size >= _SHORTEST and _VAGUE_NAME.fullmatch(_plain_name(output))):
        return "is named as embeddings usually are"
    if len(output.shape) == 1 and size >= _SHORTEST and not output.is_named_as_scores:
        return _REASONS.get(output.facts.features)
    return None


def _is_named(output: Output) -> bool:
    return bool(_NAME.fullmatch(_plain_name(output)))


def _plain_name(output: Output) -> str:
    return re.sub(r"[\W_]+", "_", output.name.casefold().removesuffix(":0"))


def _has_length_one(output: Output, model: Model) -> bool:
    """Exporters spell this step in many ways, so the values settle whether a division is one."""
    if not output.facts.may_be_normalised:
        return False
    scale, zero_point = output.facts.quantisation
    rows = (output.rows.astype(np.float64) - zero_point) * scale
    rows = rows[np.isfinite(rows).all(axis=1) & rows.any(axis=1)]
    tolerance = _LENGTH_TOLERANCE[model.network.precision]
    # Saturated probabilities have a length of 1 as well.
    if not len(rows) or np.allclose(np.abs(rows).sum(axis=1), 1, atol=2 * tolerance):
        return False
    return bool(np.allclose(np.linalg.norm(rows, axis=1), 1, atol=tolerance))
