"""Build the decoders for outputs that have scores for each token."""

from dataclasses import replace
from typing import Any

import numpy as np

from dxonnx.inputs.text.per_token import span_outputs, tag_outputs
from dxonnx.kinds.base.matching import match_classes
from dxonnx.kinds.base.recogniser import Lineup, Recogniser, Suggestion
from dxonnx.kinds.classes.recogniser import checked_class_map
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.words import SpanScores, TagScores

_SUM_TOLERANCE = 0.05  # by which probabilities in int8 can miss a sum of 1


class TagRecogniser(Recogniser):
    decoder_type = TagScores

    def heads(self, model: Model) -> list[str]:
        if found := tag_outputs(model):
            return [output.name for output in found]
        raise NoOracleError(f"{model.file.path}: gives no scores of tags for each token of a text.")

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        suggestion = Suggestion("tags", "it gives a few scores for each token")
        return {output.name: suggestion for output in tag_outputs(model)}

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Decoder:
        if head not in self.heads(model):
            raise NoOracleError(f"{model.file.path}: {head!r} has no scores for each token.")
        output, names = model.outputs[head], stated_names(model.file, model.config)
        columns = output.shape[-1]
        return TagScores(
            head,
            _length(model),
            columns,
            *output.facts.quantisation,
            is_probability=_are_probabilities(output),
            names=names if len(names) == columns else (),
            class_map=checked_class_map(model, columns, fewest=2),
        )

    def align(self, decoders: list[TagScores], lineup: Lineup) -> list[TagScores]:
        return match_classes(_of_one_length(decoders), lineup)


class SpanRecogniser(Recogniser):
    decoder_type = SpanScores

    def heads(self, model: Model) -> list[str]:
        if found := span_outputs(model):
            return [found[0].name]
        raise NoOracleError(
            f"{model.file.path}: has no outputs such as start_logits and end_logits, with a score "
            "for each token of a text."
        )

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        if not (found := span_outputs(model)):
            return {}
        reason = "it scores each token as a start and as an end"
        return {found[0].name: Suggestion("span", reason, claims=(found[1].name,))}

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Decoder:
        (start,), end = self.heads(model), span_outputs(model)[1]
        is_probability = _are_probabilities(end)
        return SpanScores(start, _length(model), 2, is_probability=is_probability, end=end.name)

    def align(self, decoders: list[SpanScores], lineup: Lineup) -> list[SpanScores]:
        return _of_one_length(decoders)


def _of_one_length(decoders: list[Any]) -> list[Any]:
    """All get room for the longest text that any reads."""
    return [replace(each, length=max(d.length for d in decoders)) for each in decoders]


def _length(model: Model) -> int:
    return int(model.encoder.steps["length"] or model.encoder.steps["max_length"])


def _are_probabilities(output: Output) -> bool:
    scale, zero_point = output.facts.quantisation
    rows = output.results[0].reshape(-1, output.results[0].shape[-1])
    rows = (rows[rows.any(axis=1)].astype(np.float64) - zero_point) * scale  # padding is zeros
    return bool((rows >= 0).all() and np.allclose(rows.sum(axis=1), 1, atol=_SUM_TOLERANCE))
