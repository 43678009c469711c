"""Chooses the output to audit and works out what kind it is, from the graph and from values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from dxonnx.config import ModelConfig, did_you_mean
from dxonnx.errors import ConfigError, ModelError
from dxonnx.graph import operators
from dxonnx.graph.ending import Ending, Label, origin, read_ending
from dxonnx.graph.query import Shape, ancestors, name_of, quantisation, varying_values
from dxonnx.inputs import Array
from dxonnx.model.head import Head, Kind
from dxonnx.model.network import Network

_AFFINE = operators.MATRIX_PRODUCTS | operators.CONVOLUTIONS | operators.LINEAR_MODELS | {"Add"}
_SUM_TOLERANCE = {"float32": 1e-3, "float16": 1e-2, "quantised": 5e-2}


class NoOracleError(ModelError):
    """The model runs, but gives neither class scores nor a short list of values."""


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
    network: Network, config: ModelConfig, classifier: bool, warnings: list[str]
) -> tuple[Head, Ending]:
    graph, path = network.graph().graph, network.file.path
    output = _choose(_outputs(network, graph), graph, config, path, warnings)
    if not _is_steady(output) or (len(output.shape) > 1 and classifier):
        raise _no_oracle([output], path)
    columns = int(np.prod(output.shape))
    scale, zero_point = quantisation(output.value)
    head = Head(output.name, "values", columns, None, output.ending.labels, scale, zero_point)
    if not classifier:
        if np.asarray(head.read(output.results[0])).dtype.kind not in "fiub":
            raise ModelError(f"{path}: its output {output.name!r} is text, which has no distance.")
        return head, output.ending
    if output.is_label:
        labels = _labels(output, network, config)
        head = replace(head, kind="label", columns=len(labels), labels=labels)
        warnings.append(
            f"Its output {output.name!r} is a label with no scores, so a near tie cannot be told "
            "from a clear decision."
        )
    else:
        rows = np.stack([head.read(result).ravel()[:columns] for result in output.results])
        values = (rows.astype(np.float64) - zero_point) * scale
        head = replace(head, kind=_kind(output, values, network, config))
    return replace(head, class_map=_class_map(head, config, path)), output.ending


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
        return output.ending.labels
    if output.ending.is_label and (shape := network.shapes.get(output.ending.logits)):
        return tuple(range(max(int(np.prod(shape)) // network.inputs_per_run, 2)))
    if output.results[0].dtype.kind == "b":
        return 0, 1
    if config.class_map is not None and output.results[0].dtype.kind in "iu":
        return tuple(range(len(config.class_map)))
    raise ConfigError(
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


def _class_map(head: Head, config: ModelConfig, path: Path) -> tuple[int, ...] | None:
    given = config.class_map
    if given is None:  # numbered labels say where each column belongs
        numbers = tuple(label for label in head.labels if isinstance(label, int))
        in_order = list(range(head.columns))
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
