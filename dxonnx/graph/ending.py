"""Reads a graph backwards from an output, through its post-processing, to the logits."""

from dataclasses import dataclass
from typing import Literal

import onnx_ir as ir

from dxonnx.graph import operators
from dxonnx.graph.query import attribute, constant, name_of, operand

Squash = Literal["softmax", "log_softmax", "sigmoid"]
Label = int | str

_TRANSPARENT = operators.RESHAPES | operators.CONVERSIONS
_SQUASHES: dict[str, Squash] = {
    "Softmax": "softmax",
    "QLinearSoftmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "sigmoid",
    "QLinearSigmoid": "sigmoid",
}
_LABEL_ATTRIBUTES = ("classlabels_int64s", "classlabels_ints", "classlabels_strings")


@dataclass(frozen=True)
class Ending:
    """How a graph gets from its logits to one of its outputs. Tensors are given by name."""

    tensor: str  # the output or, for a ZipMap, the same numbers as a tensor
    logits: str  # the input of the squash; without one, the last tensor of scores
    squash: Squash | None = None
    squashed: str | None = None  # the output of the squash
    log: bool = False  # the output is a logarithm of probabilities
    shares: bool = False  # sigmoids are divided by their sum, or one is paired with 1 - itself
    is_label: bool = False  # the output names a class and has no scores
    labels: tuple[Label, ...] = ()  # what the graph calls its classes, if it says


def read_ending(output: ir.Value) -> Ending:
    labels: tuple[Label, ...] = ()
    tensor = output
    if (node := origin(output).producer()) is not None and node.op_type == "ZipMap":
        labels, tensor = _class_labels(node), _first(node)
    scores, is_label = tensor, False
    if (behind := _behind_label(tensor)) is not None:
        (scores, labels), is_label = behind, True

    value, log, shares = origin(scores), False, False
    while (node := value.producer()) is not None:
        if (squash := _SQUASHES.get(node.op_type)) is not None:
            logits: ir.Value | None = _first(node)
        else:
            squash, logits = "softmax", _behind_written_out_softmax(node)
        if logits is not None:
            log = log or squash == "log_softmax"
            names = name_of(tensor), name_of(logits)
            return Ending(*names, squash, name_of(value), log, shares, is_label, labels)
        if node.op_type == "Log":
            value, log = origin(_first(node)), True
        elif (shared := _behind_shares(node)) is not None:
            value, shares = origin(shared), True
        else:
            break
    return Ending(name_of(tensor), name_of(scores), is_label=is_label, labels=labels)


def origin(value: ir.Value) -> ir.Value:
    """The tensor that this one is a reshaped or converted copy of."""
    while (node := value.producer()) is not None and node.op_type in _TRANSPARENT:
        value = _first(node)
    return value


def _first(node: ir.Node) -> ir.Value:
    value = node.inputs[0]
    assert value is not None  # onnxruntime has accepted the graph
    return value


def _made_by(value: ir.Value | None, op_type: str) -> ir.Node | None:
    node = None if value is None else origin(value).producer()
    return node if node is not None and node.op_type == op_type else None


def _class_labels(node: ir.Node) -> tuple[Label, ...]:
    for name in _LABEL_ATTRIBUTES:
        if labels := attribute(node, name):
            return tuple(labels)
    return ()


def _behind_label(value: ir.Value) -> tuple[ir.Value, tuple[Label, ...]] | None:
    """For an output that names a class: the scores that chose it, and the classes' labels."""
    value = origin(value)
    if (node := value.producer()) is None:
        return None
    if node.op_type == "ArgMax":
        return _first(node), ()
    if node.op_type == "TopK" and value is node.outputs[1] and attribute(node, "largest", 1):
        count = constant(operand(node, 1))
        return (_first(node), ()) if count is not None and count.item() == 1 else None
    if node.op_type.endswith("Classifier") and value is node.outputs[0] and node.outputs[1:]:
        return node.outputs[1], _class_labels(node)
    if node.op_type in ("ArrayFeatureExtractor", "Gather"):
        table, argmax = constant(_first(node)), _made_by(operand(node, 1), "ArgMax")
        if table is not None and argmax is not None:
            labels = table.ravel().tolist()
            return _first(argmax), tuple(x.decode() if isinstance(x, bytes) else x for x in labels)
    return None


def _behind_written_out_softmax(node: ir.Node) -> ir.Value | None:
    """x, in exp(x) / sum(exp(x)) with or without the maximum taken off first."""
    if node.op_type != "Div" or not _made_by(node.inputs[1], "ReduceSum"):
        return None
    if (exp := _made_by(node.inputs[0], "Exp")) is None:
        return None
    shift = _made_by(exp.inputs[0], "Sub")
    return _first(shift if shift and _made_by(shift.inputs[1], "ReduceMax") else exp)


def _behind_shares(node: ir.Node) -> ir.Value | None:
    """p, in scikit-learn's p / sum(p) and [1 - p, p]."""
    if node.op_type == "Normalizer" and attribute(node, "norm") == "L1":
        return _first(node)
    if node.op_type == "Div" and _made_by(node.inputs[1], "ReduceSum"):
        return _first(node)
    if node.op_type == "Concat" and len(node.inputs) == 2:
        complement = _made_by(node.inputs[0], "Sub")
        if complement is not None and complement.inputs[1] is node.inputs[1]:
            return node.inputs[1]
    return None
