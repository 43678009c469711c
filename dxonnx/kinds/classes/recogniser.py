"""Work out what a classifier's output holds, from the graph and from its values."""

from dataclasses import replace

import numpy as np

from dxonnx.backends.facts import Label
from dxonnx.backends.network import Network
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.classes.deciding_label import with_fallbacks, with_label
from dxonnx.kinds.rows.recogniser import ColumnRecogniser, plain_decoder
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError, Output, no_oracle
from dxonnx.portable.decoders.classes import Classes, Kind

_SUM_TOLERANCE = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 2e-2, "quantised": 5e-2}
_ONE_NUMBER = (
    "Each model gives one number, which is read as a binary classifier's logit. If they predict "
    'values, set kind = "distance" and a tolerance under [oracle].'
)
_POOLED = (
    "{name!r} is a pooled convolution, which is read as class scores. If it is an embedding, set "
    'kind = "cosine" under [oracle].'
)


class UnknownLabelsError(NoOracleError, ConfigError):
    """The model gives a label, and the config has to say which labels there are."""


class ClassRecogniser(ColumnRecogniser):
    decoder_type = Classes

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        suggestions, failures = {}, []
        for head in self.heads(model):
            try:
                suggestions[head] = _suggestion(_by_scores(model, head), model.outputs[head])
                if model.states_task("single_label", model.outputs[head]):
                    suggestions[head] = Suggestion("argmax", 'its task is "single_label"')
            except (NoOracleError, ConfigError) as error:  # another head may still be read
                failures.append(error)
        if not suggestions:
            raise failures[0]
        return suggestions

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Classes:
        decoder, output = _by_scores(model, head), model.outputs[head]
        if decoder.kind == "label":
            model.warn(
                f"Its output {head!r} is a label with no scores, so a near tie cannot be told "
                "from a clear decision."
            )
        elif oracle_kind != "argmin":  # under which the user has said how to read the scores
            decoder = replace(decoder, reading=output.ending.reading)
            decoder = with_label(decoder, output, model.outputs.values(), model.warn)
        decoder = replace(decoder, names=_names(decoder, model))
        return replace(decoder, class_map=_class_map(decoder, model))


def _suggestion(decoder: Classes, output: Output) -> Suggestion:
    if decoder.kind == "label":
        return Suggestion("argmax", "its output is a label")
    is_raw, hint = decoder.kind == "logits", None
    if is_raw and decoder.is_binary:
        hint = _ONE_NUMBER
    elif is_raw and decoder.columns >= 256 and decoder.columns % 32 == 0:  # as features often are
        hint = _POOLED.format(name=output.name) if output.facts.features else None
    is_guess = is_raw and not (output.is_named_as_scores or output.ending.labels)
    return Suggestion("argmax", "its output is one row of scores", hint, is_guess=is_guess)


def _by_scores(model: Model, head: str) -> Classes:
    """A decoder that reads this one output, with the classes in the order of its columns."""
    output = model.outputs[head]
    if len(output.shape) > 1:
        raise no_oracle([output], model.file.path)
    decoder = plain_decoder(Classes, "logits", model, head)
    if output.is_label:
        labels = _labels(output, model.network, model.config)
        return replace(decoder, kind="label", columns=len(labels), labels=labels)
    return replace(decoder, kind=score_kind(output, model, independent=decoder.is_binary))


def _own_labels(decoder: Classes) -> tuple[Label, ...]:
    """What the graph calls each class. Numbers in order say nothing that a ZipMap does not."""
    choices = decoder.choices
    if len(decoder.labels) == decoder.scored and choices[: decoder.scored] in (
        (),
        tuple(range(decoder.scored)),
    ):
        return decoder.labels + choices[decoder.scored :]
    return choices or tuple(range(decoder.classes))


def _names(decoder: Classes, model: Model) -> tuple[str, ...]:
    labels = _own_labels(decoder)
    stated = stated_names(model.file, model.config)
    if set(labels) >= set(range(len(stated))) and len(stated) in (decoder.scored, decoder.classes):
        by_number: dict[Label, str] = dict(enumerate(stated))
        return tuple(by_number.get(label, str(label)) for label in labels)
    if set(labels) == set(range(len(labels))):
        return ()
    return tuple(map(str, labels))


def _labels(output: Output, network: Network, config: ModelConfig) -> tuple[Label, ...]:
    if output.shape:
        raise no_oracle([output], network.path)
    if output.ending.labels:
        return with_fallbacks(output.ending.labels, output.ending)
    if output.ending.is_label and (shape := network.shapes.get(output.ending.logits)):
        count = max(int(np.prod(shape)) // network.inputs_per_run, 2)
        return with_fallbacks(tuple(range(count)), output.ending)
    if output.results[0].dtype.kind == "b":
        return 0, 1
    if config.class_map is not None and output.results[0].dtype.kind in "iu":
        return tuple(range(len(config.class_map)))
    raise UnknownLabelsError(
        f"{network.path}: its output {output.name!r} is a label, and the graph does not say "
        "which labels there are. For labels 0, 1, 2..., list them as class_map = [0, 1, 2, ...]."
    )


def score_kind(output: Output, model: Model, independent: bool) -> Kind:
    """What an output's numbers are. `independent` is whether each is known to stand alone."""
    ending, network, config = output.ending, model.network, model.config
    plain = plain_decoder(Classes, "logits", model, output.name)
    rows = np.stack([plain.rows([result])[0] for result in output.results])
    values = (rows.astype(np.float64) - plain.zero_point) * plain.scale
    alone, independent = independent, independent or output.is_sigmoid
    values = values[np.isfinite(values).all(1)]
    top = 1 if independent else 100  # shares of a whole may be given as percentages
    in_range = len(values) > 0 and values.min() >= -1e-6 and values.max() <= top * (1 + 1e-6)
    if config.output_kind == "probabilities" and len(values) and not in_range:
        raise ConfigError(
            f'{network.path}: output_kind is "probabilities", but output {output.name!r} has '
            f"values from {values.min():.3g} to {values.max():.3g}."
        )
    if config.output_kind is not None and config.output_kind != "probabilities":
        return config.output_kind
    if config.output_kind is None and ending.log:
        return "log_probabilities"
    if config.output_kind is not None or ending.squash:
        return "sigmoid" if independent else "probabilities"
    if alone:  # what no linear layer gave, and stays within 0..1, is a probability
        return "sigmoid" if in_range and not output.facts.is_affine else "logits"
    tolerance = _SUM_TOLERANCE[network.precision]
    totals = (np.allclose(values.sum(1), total, rtol=tolerance) for total in (1, 100))
    if in_range and any(totals):
        return "probabilities"
    is_log = len(values) > 0 and values.max() <= 0
    sums_to_one = is_log and np.allclose(np.exp(values).sum(1), 1, atol=tolerance)
    return "log_probabilities" if sums_to_one else "logits"


def _class_map(decoder: Classes, model: Model) -> tuple[int, ...] | None:
    if model.config.class_map is None:  # numbered labels say where each column belongs
        numbers = tuple(label for label in _own_labels(decoder) if isinstance(label, int))
        in_order = list(range(decoder.classes))
        return numbers if sorted(numbers) == in_order and list(numbers) != in_order else None
    return checked_class_map(model, decoder.width, fewest=2)


def checked_class_map(model: Model, width: int, fewest: int) -> tuple[int, ...] | None:
    """The `class_map` of a model's entry, for a head with `width` classes."""
    given, path = model.config.class_map, model.file.path
    if given is None:
        return None
    if len(given) != width:
        raise ConfigError(
            f"{path}: class_map has {len(given)} entries, but the model has {width} "
            "classes. Give each one its shared class, or -1 to drop it."
        )
    classes = set(given) - {-1}
    if len(classes) < fewest:
        least = "two classes" if fewest > 1 else "one class"
        raise ConfigError(f"{path}: class_map must keep at least {least}.")
    if missing := set(range(len(classes))) - classes:
        raise ConfigError(f"{path}: class_map maps nothing to class {min(missing)}.")
    return given
