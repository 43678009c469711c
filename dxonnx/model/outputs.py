"""Chooses the output to audit and works out what kind it is, from the graph and from values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from pydantic import TypeAdapter

from dxonnx.config import ModelConfig, did_you_mean
from dxonnx.errors import ConfigError, ModelError
from dxonnx.graph import operators
from dxonnx.graph.ending import Ending, Label, decides, origin, read_ending
from dxonnx.graph.query import Shape, ancestors, name_of, quantisation, varying_values
from dxonnx.inputs import Array
from dxonnx.model.head import Head, Kind, Reading
from dxonnx.model.metadata import stated_names
from dxonnx.model.network import Network

_AFFINE = operators.MATRIX_PRODUCTS | operators.CONVOLUTIONS | operators.LINEAR_MODELS | {"Add"}
_SUM_TOLERANCE = {"float32": 1e-3, "float16": 1e-2, "quantised": 5e-2}


class NoOracleError(ModelError):
    """The model runs, but gives neither class scores nor a short list of values."""


class UnknownLabelsError(NoOracleError, ConfigError):
    """The model gives a label, and the config has to say which labels there are."""


class SeveralOutputsError(ConfigError):
    """The config has to choose an output. `first` is one that would do."""

    def __init__(self, message: str, first: str = "") -> None:
        super().__init__(message)
        self.first = first


@dataclass(frozen=True)
class _Output:
    value: ir.Value
    ending: Ending
    results: list[Any]  # from onnxruntime, one per probe
    shape: Shape  # for one input, without axes of length 1

    @property
    def name(self) -> str:
        return name_of(self.value)

    @property
    def is_label(self) -> bool:
        first = self.results[0]
        if not isinstance(first, np.ndarray) or quantisation(self.value) != (1, 0):
            return False
        return self.ending.is_label or (first.dtype.kind != "f" and not self.shape)

    def __str__(self) -> str:
        return f"{self.name!r} of shape {list(self.shape)}"


def find_head(
    network: Network, config: ModelConfig, classifier: bool, by_label: bool, warnings: list[str]
) -> tuple[Head, Ending]:
    """With `by_label`, a label that the graph gives beside its scores decides the class."""
    graph, path = network.graph().graph, network.file.path
    outputs = _outputs(network, graph)
    output = _choose(outputs, graph, config, path, warnings)
    if not _is_steady(output) or (len(output.shape) > 1 and classifier):
        raise _no_oracle([output], path)
    columns = int(np.prod(output.shape))
    scale, zero_point = quantisation(output.value)
    head = Head(output.name, "values", columns, None, output.ending.labels, scale, zero_point)
    head = replace(head, outer=outer_size(output.results, network.inputs_per_run))
    if not classifier:
        if np.asarray(head.read(output.results[0])).dtype.kind not in "fiub":
            raise ModelError(f"{path}: its output {output.name!r} is text, which has no distance.")
        return replace(head, class_map=_value_map(head, config, path)), output.ending
    if output.is_label:
        labels = _labels(output, network, config)
        head = replace(head, kind="label", columns=len(labels), labels=labels)
        warnings.append(
            f"Its output {output.name!r} is a label with no scores, so a near tie cannot be told "
            "from a clear decision."
        )
    else:
        rows = np.stack([head.rows([result])[0] for result in output.results])
        values = (rows.astype(np.float64) - zero_point) * scale
        head = replace(head, kind=_kind(output, values, network, config))
        if by_label:
            head = replace(head, reading=reading_of(output.ending))
            head = _with_label(head, output, outputs, warnings)
    head = replace(head, names=_names(head, network))
    return replace(head, class_map=_class_map(head, config, path)), output.ending


def recorded_head(network: Network, fields: dict[str, Any]) -> tuple[Head, Ending]:
    """The head that a run recorded for this very file, so that it is read as the run read it."""
    outputs = {output.name: output for output in _outputs(network, network.graph().graph)}
    try:
        head = TypeAdapter(Head).validate_python(fields)
        output = outputs[head.output]
        columns = len(head.labels) if head.kind == "label" else math.prod(output.shape)
        if head.columns != columns or max(head.class_map or [0]) >= head.classes:
            raise ValueError("not this output's size")
        if len(head.names) not in (0, head.classes) or 0 in head.sources.shape:
            raise ValueError("not this output's classes")
        head.decode(head.rows([outputs[name].results[0] for name in head.outputs]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError(
            f"{network.file.path}: the run's record of how to read its output does not fit it, so "
            "run.json is damaged."
        ) from None
    return head, output.ending


def outer_size(results: Sequence[Any], inputs_per_run: int) -> int:
    """The product of the axes ahead of the batch axis, in a tensor from runs of a fixed batch.

    Each run was fed copies of one input, so the batch axis is the one along which nothing varies.
    """
    first = results[0]
    if inputs_per_run == 1 or not isinstance(first, np.ndarray) or first.dtype.kind not in "fiub":
        return 1
    with np.errstate(all="ignore"):
        stacked = np.stack(results).astype(np.float64)
        axes = [axis for axis, side in enumerate(first.shape) if side == inputs_per_run]
        axis = min(axes, key=lambda axis: np.nansum(np.ptp(stacked, axis + 1)), default=0)
    return math.prod(first.shape[:axis])


def reading_of(ending: Ending) -> Reading:
    return "pairs" if ending.pairwise else "negated" if ending.lowest_wins else "plain"


def _with_label(head: Head, scores: _Output, outputs: list[_Output], warnings: list[str]) -> Head:
    """Lets the graph's own label decide, and checks the reading of the scores against it."""
    if head.reading == "pairs":
        head = replace(head, kind="logits")
    labels = [o for o in outputs if o.is_label and not o.shape and _is_steady(o)]
    labels = [o for o in labels if decides(o.value, scores.value, head.scored == 2)]
    if not labels:
        return head
    # A label with a fallback is the last word on the plain one that it is made from.
    label = max(labels, key=lambda each: len(ancestors([each.value])))
    given = [result.ravel().tolist()[0] for result in label.results]
    stated = label.ending.labels
    if set(stated) == set(head.labels):
        stated = head.labels
    for own in stated, tuple(range(head.scored)), head.labels:
        choices = _with_fallbacks(own, label.ending)
        if len(own) == head.scored and set(given) <= set(choices):
            break
    else:
        warnings.append(
            f"Its label {label.name!r} cannot be matched to the columns of {scores.name!r}, so "
            f'the scores decide. To audit the label, set output = "{label.name}".'
        )
        return head
    rows = np.stack([head.rows([result])[0] for result in scores.results])
    chosen = np.array([choices.index(each) for each in given])

    def agrees(reading: Reading) -> Array:
        return replace(head, reading=reading).decode(rows).argmax(1) == chosen

    reading: Reading = head.reading
    if (
        reading == "plain"
        and label.ending.lowest_wins
        and label.ending.logits == scores.ending.logits
    ):
        reading = "negated"
    opposite: Reading = "plain" if reading == "negated" else "negated"
    is_raw = head.kind == "logits" and reading != "pairs" and not label.ending.fallbacks
    if is_raw and agrees(opposite).all() and not agrees(reading).any():
        reading = opposite
    if not agrees(reading).all():
        warnings.append(
            f"Its label {label.name!r} is not always the class that {scores.name!r} scores "
            "highest. The label decides."
        )
    return replace(head, reading=reading, label_output=label.name, choices=choices)


def _with_fallbacks(labels: tuple[Label, ...], ending: Ending) -> tuple[Label, ...]:
    return labels + tuple(each for each in dict.fromkeys(ending.fallbacks) if each not in labels)


def _own_labels(head: Head) -> tuple[Label, ...]:
    """What the graph calls each class. Numbers in order say nothing that a ZipMap does not."""
    choices = head.choices
    if len(head.labels) == head.scored and choices[: head.scored] in (
        (),
        tuple(range(head.scored)),
    ):
        return head.labels + choices[head.scored :]
    return choices or tuple(range(head.classes))


def _names(head: Head, network: Network) -> tuple[str, ...]:
    labels = _own_labels(head)
    stated = stated_names(network.file)
    if set(labels) >= set(range(len(stated))) and len(stated) in (head.scored, head.classes):
        by_number: dict[Label, str] = dict(enumerate(stated))
        return tuple(by_number.get(label, str(label)) for label in labels)
    if set(labels) == set(range(len(labels))):
        return ()
    return tuple(map(str, labels))


def _outputs(network: Network, graph: ir.Graph) -> list[_Output]:
    outputs = []
    for value in graph.outputs:
        position = network.untouched.outputs.index(name_of(value))
        results = [run[position] for run in network.probe_outputs]
        first, ending = results[0], read_ending(value)
        if isinstance(first, np.ndarray):
            sides = list(first.shape)
            if network.inputs_per_run in sides:
                sides.remove(network.inputs_per_run)
        elif ending.labels:
            sides = [len(ending.labels)]
        else:
            continue  # a sequence, which is nothing to compare
        outputs.append(_Output(value, ending, results, tuple(s for s in sides if s != 1)))
    return outputs


def _choose(
    outputs: list[_Output], graph: ir.Graph, config: ModelConfig, path: Path, warnings: list[str]
) -> _Output:
    by_name = {output.name: output for output in outputs}
    if config.output is not None:
        if config.output not in by_name:
            raise ConfigError(
                f"{path}: has no output {config.output!r}; its outputs are "
                f"{', '.join(map(repr, by_name))}." + did_you_mean(config.output, by_name)
            )
        return by_name[config.output]
    fitting = [o for o in outputs if len(o.shape) <= 1 and _is_steady(o) and not _is_ranked(o)]
    if not fitting or (len(outputs) > 1 and any(map(_is_boxes, outputs))):
        raise _no_oracle(outputs, path)
    scores = [o for o in fitting if not o.is_label] or fitting
    varying = varying_values(graph)
    scores = [o for o in scores if o.value in varying] or scores
    # Features lead to the scores, and logits to probabilities: the last in such a chain is meant.
    feeding = {node for o in scores if (p := o.value.producer()) for node in _before(p)}
    last = [o for o in scores if origin(o.value).producer() not in feeding] or scores
    best = [o for o in last if o.ending.squash] or last
    if len({origin(o.value) for o in best}) > 1:
        raise SeveralOutputsError(
            f"{path}: has several outputs that could be its scores: {', '.join(map(str, best))}. "
            f'Choose one in its [[models]] entry, such as output = "{best[0].name}".',
            best[0].name,
        )
    if len({o.name for o in scores}) > 1:
        warnings.append(f"Of its outputs, {best[0].name!r} is audited; `output` picks another.")
    return best[0]


def _before(node: ir.Node) -> set[ir.Node]:
    """The nodes ahead of the one that really computes what this node gives."""
    source = origin(node.outputs[0]).producer() or node
    return ancestors(value for value in source.inputs if value is not None)


def _is_steady(output: _Output) -> bool:
    """A list of detections is as long as the input makes it."""
    shapes = {np.shape(result) for result in output.results}
    return len(shapes) == 1 and 0 not in shapes.pop()


def _is_ranked(output: _Output) -> bool:
    """The best few scores, or the best alone: a position in them does not stand for a class."""
    node = origin(output.value).producer()
    if node is None or output.is_label:
        return False
    return node.op_type == "TopK" or (node.op_type == "ReduceMax" and _follows_squash(node))


def _follows_squash(node: ir.Node) -> bool:
    return any(read_ending(v).squash == "softmax" for v in node.inputs[:1] if v is not None)


def _is_boxes(output: _Output) -> bool:
    return len(output.shape) == 2 and output.shape[-1] == 4


def _no_oracle(outputs: list[_Output], path: Path) -> NoOracleError:
    if any(_is_boxes(output) or not _is_steady(output) for output in outputs):
        guess = "a detector"
    elif any(map(_is_ranked, outputs)):
        guess = "a classifier that keeps only its best scores (export it without that step)"
    elif any(len(output.shape) > 1 and min(output.shape[-2:]) >= 8 for output in outputs):
        guess = "a detection, segmentation or image-to-image model"
    else:
        guess = "a model with one result per position"
    return NoOracleError(
        f"{path}: fits no oracle. It looks like {guess}: it gives "
        f"{' and '.join(map(str, outputs[:4])) or 'no tensor'} per input, and an audit needs one "
        "list of class scores or of values."
    )


def _labels(output: _Output, network: Network, config: ModelConfig) -> tuple[Label, ...]:
    if output.shape:
        raise _no_oracle([output], network.file.path)
    if output.ending.labels:
        return _with_fallbacks(output.ending.labels, output.ending)
    if output.ending.is_label and (shape := network.shapes.get(output.ending.logits)):
        count = max(int(np.prod(shape)) // network.inputs_per_run, 2)
        return _with_fallbacks(tuple(range(count)), output.ending)
    if output.results[0].dtype.kind == "b":
        return 0, 1
    if config.class_map is not None and output.results[0].dtype.kind in "iu":
        return tuple(range(len(config.class_map)))
    raise UnknownLabelsError(
        f"{network.file.path}: its output {output.name!r} is a label, and the graph does not say "
        "which labels there are. For labels 0, 1, 2..., list them as class_map = [0, 1, 2, ...]."
    )


def _kind(output: _Output, values: Array, network: Network, config: ModelConfig) -> Kind:
    ending, single = output.ending, values.shape[1] == 1
    independent = single or (ending.squash == "sigmoid" and not ending.shares)
    values = values[np.isfinite(values).all(1)]
    top = 1 if independent else 100  # shares of a whole may be given as percentages
    in_range = len(values) > 0 and values.min() >= -1e-6 and values.max() <= top * (1 + 1e-6)
    if config.output_kind == "probabilities" and len(values) and not in_range:
        raise ConfigError(
            f'{network.file.path}: output_kind is "probabilities", but output {output.name!r} has '
            f"values from {values.min():.3g} to {values.max():.3g}."
        )
    if config.output_kind is not None and config.output_kind != "probabilities":
        return config.output_kind
    if config.output_kind is None and ending.log:
        return "log_probabilities"
    if config.output_kind is not None or ending.squash:
        return "sigmoid" if independent else "probabilities"
    last = origin(output.value).producer()
    if single:  # what no linear layer gave, and stays within 0..1, is a probability
        return "sigmoid" if in_range and last and last.op_type not in _AFFINE else "logits"
    tolerance = _SUM_TOLERANCE[network.precision]
    totals = (np.allclose(values.sum(1), total, rtol=tolerance) for total in (1, 100))
    if in_range and any(totals):
        return "probabilities"
    is_log = len(values) > 0 and values.max() <= 0
    sums_to_one = is_log and np.allclose(np.exp(values).sum(1), 1, atol=tolerance)
    return "log_probabilities" if sums_to_one else "logits"


def _value_map(head: Head, config: ModelConfig, path: Path) -> tuple[int, ...] | None:
    if (given := config.class_map) is None:
        return None
    kept = sorted(place for place in given if place != -1)
    if len(given) != head.columns or not kept or kept != list(range(len(kept))):
        raise ConfigError(
            f"{path}: class_map must have an entry for each of the model's {head.columns} values: "
            "its place among the shared values (0, 1, 2, ..., each used once), or -1 to drop it."
        )
    return given


def _class_map(head: Head, config: ModelConfig, path: Path) -> tuple[int, ...] | None:
    given = config.class_map
    if given is None:  # numbered labels say where each column belongs
        numbers = tuple(label for label in _own_labels(head) if isinstance(label, int))
        in_order = list(range(head.classes))
        return numbers if sorted(numbers) == in_order and list(numbers) != in_order else None
    if len(given) != head.width:
        raise ConfigError(
            f"{path}: class_map has {len(given)} entries, but the model has {head.width} classes. "
            "Give each one its shared class, or -1 to drop it."
        )
    classes = set(given) - {-1}
    if len(classes) < 2:
        raise ConfigError(f"{path}: class_map must keep at least two classes.")
    if missing := set(range(len(classes))) - classes:
        raise ConfigError(f"{path}: class_map maps nothing to class {min(missing)}.")
    return given
