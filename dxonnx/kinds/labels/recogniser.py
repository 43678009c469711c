"""Find a multi-label model's output: independent scores, or a vector of 0 and 1."""

from dataclasses import replace

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.classes.recogniser import checked_class_map, score_kind
from dxonnx.kinds.embeddings.recogniser import sign_of_embedding
from dxonnx.kinds.rows.recogniser import ColumnRecogniser, plain_decoder
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output, no_oracle
from dxonnx.portable.decoders.labels import LabelKind, LabelScores


class LabelRecogniser(ColumnRecogniser):
    decoder_type = LabelScores

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        suggestions = {}
        for flags in filter(_is_flags, model.main_outputs):
            scores = _scores_behind(flags, model)
            cut = flags.facts.cut
            # Scores tell a near tie from a clear decision, if the graph cuts them where we do.
            is_even = cut is not None and cut.sign > 0 and not cut.levels.any()
            head = scores[0] if scores and is_even else flags
            reason = f"{flags.name!r} is a 0 or a 1 for each of {flags.shape[0]} labels"
            note = f'The models are compared label by label (kind = "labels"), because {reason}.'
            claims = tuple(each.name for each in (flags, *scores))
            suggestions[head.name] = Suggestion("labels", reason, note, claims)
        claimed = {name for each in suggestions.values() for name in each.claims}
        for output in model.main_outputs:
            if output.name in claimed or model.states_task("single_label", output):
                continue
            if model.states_task("multi_label", output) and output.ending.squash != "softmax":
                suggestions[output.name] = Suggestion("labels", 'its task is "multi_label"')
            elif (is_known := _are_independent(output, model)) or _look_independent(output, model):
                what = (
                    "independent probabilities" if is_known else "numbers in 0..1 of no fixed sum"
                )
                reason = f"{output.name!r} is {output.shape[0]} {what}"
                note = (
                    f"The models are compared label by label, because {reason}. If only the "
                    'highest counts, set kind = "argmax" under [oracle].'
                )
                suggestions[output.name] = Suggestion("labels", reason, note, is_guess=not is_known)
        return suggestions

    def heads(self, model: Model) -> list[str]:
        suggested = self.suggest(model)
        claimed = {name for each in suggested.values() for name in each.claims}
        rest = [output for output in model.main_outputs if output.name not in claimed]
        sigmoids = [output.name for output in rest if output.is_sigmoid]
        raw = [output.name for output in rest if not output.ending.squash]
        return [*suggested, *sigmoids] or raw or super().heads(model)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> LabelScores:
        output, path = model.outputs[head], model.file.path
        if len(output.shape) > 1:
            raise no_oracle([output], path)
        if output.is_label and output.results[0].dtype.kind != "b":
            raise ModelError(
                f"{path}: its output {head!r} names one class, and has no score for each label. "
                'Compare it with kind = "argmax".'
            )
        decoder = plain_decoder(LabelScores, _kind(output, model), model, head)
        if decoder.kind == "flags":
            model.warn(
                f"Its output {head!r} is 0 or 1 with no scores, so `threshold` has no effect, and "
                "a near tie cannot be told from a clear decision."
            )
        names = stated_names(model.file, model.config)
        if len(names) != decoder.columns:
            names = tuple(label for label in decoder.labels if isinstance(label, str))
        class_map = checked_class_map(model, decoder.columns, fewest=1)
        return replace(decoder, names=names, class_map=class_map)


def _are_independent(output: Output, model: Model) -> bool:
    """Whether it is a row of sigmoids, of which the graph itself does not pick one."""
    if not (output.is_sigmoid and len(output.shape) == 1 and output.is_steady):
        return False
    labels = [each for each in model.outputs.values() if each.is_label and not each.shape]
    if any(label.facts.decides(output.facts, output.shape == (2,)) for label in labels):
        return False
    # Two that are p and 1 - p are one choice. Unlike `Output.is_sigmoid`, this accepts 0 and 1.
    decoder = plain_decoder(LabelScores, "sigmoid", model, output.name)
    totals = (decoder.rows([result]).sum(1) for result in output.results)
    return decoder.columns > 2 or not all(np.allclose(total, 1) for total in totals)


def _look_independent(output: Output, model: Model) -> bool:
    """With no graph to show a sigmoid, the values must, unless something says what else it is."""
    if not (output.facts.may_be_sigmoids and len(output.shape) == 1 and output.is_steady):
        return False
    is_stated = model.config.task or model.config.output_kind not in (None, "probabilities")
    return not (is_stated or sign_of_embedding(output, model))


def _is_flags(output: Output) -> bool:
    """Whether it is a 0 or a 1 for each of several labels. A one-hot row names just one class."""
    if len(output.shape) != 1 or not isinstance(output.results[0], np.ndarray):
        return False
    if output.facts.cut is not None:
        return True
    if output.results[0].dtype.kind not in "biu" or output.facts.quantisation != (1, 0):
        return False
    rows = output.rows
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) != 1).any())


def _scores_behind(flags: Output, model: Model) -> list[Output]:
    """The outputs that these flags are cut from, unless the model's entry names its output."""
    if (cut := flags.facts.cut) is None or model.config.output is not None:
        return []
    alike = [each for each in model.outputs.values() if each.shape == flags.shape]
    return [each for each in alike if cut.tensor in (each.ending.logits, each.name)]


def _kind(output: Output, model: Model) -> LabelKind:
    if output.is_label or _is_flags(output):
        return "flags"
    kind = score_kind(output, model, independent=True)
    if kind in ("probabilities", "sigmoid"):
        return "sigmoid"
    return "log_probabilities" if kind == "log_probabilities" else "logits"
