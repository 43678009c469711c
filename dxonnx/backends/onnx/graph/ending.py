"""Reads a graph backwards from an output, through its post-processing, to the logits."""

from dataclasses import replace
from typing import Any

import onnx_ir as ir

from dxonnx.backends.facts import Ending, Label, Squash
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import ancestors, attribute, constant, name_of, operand

_TRANSPARENT = operators.RESHAPES | operators.CONVERSIONS
_SQUASHES: dict[str, Squash] = {
    "Softmax": "softmax",
    "QLinearSoftmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "sigmoid",
    "QLinearSigmoid": "sigmoid",
}
_RANKINGS = {"ArgMax", "ArgMin", "TopK"}
_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Round", "Binarizer"}
_PARTS = {"Slice", "Split", "Gather"}
_LABEL_ATTRIBUTES = ("classlabels_int64s", "classlabels_ints", "classlabels_strings")


def read_ending(output: ir.Value) -> Ending:
    labels: tuple[Label, ...] = ()
    tensor = output
    if (node := origin(output).producer()) is not None and node.op_type == "ZipMap":
        labels, tensor = _class_labels(node), _first(node)
    chosen, fallbacks = _behind_fallbacks(tensor)
    if (behind := _behind_label(chosen)) is None:
        return _read_scores(tensor, tensor, labels)
    ending = _read_scores(tensor, *behind)
    lowest_wins = ending.lowest_wins != bool(_made_by(chosen, "ArgMin"))
    return replace(ending, is_label=True, fallbacks=fallbacks, lowest_wins=lowest_wins)


def decides(label: ir.Value, scores: ir.Value, binary: bool) -> bool:
    """Whether a label is chosen from the same evidence as these scores, not by another head."""
    of_label, of_scores = ancestors([label]), ancestors([scores])
    apart = {node.op_type for node in of_label ^ of_scores}
    if apart & operators.WEIGHTED or any(op_type.endswith("Classifier") for op_type in apart):
        return False
    steps = list(of_label - of_scores)
    read = [label, *(value for node in steps for value in node.inputs if value is not None)]
    if any(_is_classifier(v.producer()) and v.index() == 0 for v in read):
        return True
    own = {node.op_type for node in steps}
    source = _source(scores)
    if rankings := [node for node in steps if node.op_type in _RANKINGS]:
        if any(_source(_first(node)) is source for node in rankings):
            return True
        return not apart & _PARTS and source.producer() in of_label
    # One class's score against a threshold. The best score against one tells only how sure it is.
    is_threshold = bool(own & _COMPARISONS) and not own & {"ReduceMax", "ReduceSum", "Max", "Abs"}
    return binary and is_threshold and any(_source(value) is source for value in read)


def _source(scores: ir.Value) -> ir.Value:
    """The logits that these scores are a squashed or converted copy of."""
    while (node := (scores := origin(scores)).producer()) is not None:
        if (shared := _behind_shares(node)) is not None:
            scores = shared
        elif node.op_type in _SQUASHES or node.op_type in ("Log", "ZipMap"):
            scores = _first(node)
        else:
            break
    return scores


def _read_scores(tensor: ir.Value, scores: ir.Value, labels: tuple[Label, ...]) -> Ending:
    if (maker := _source(scores).producer()) is not None and _is_classifier(maker):
        labels = labels or _class_labels(maker)
    svm = _made_by(scores, "SVMClassifier")
    if svm and attribute(svm, "vectors_per_class") and not attribute(svm, "prob_a"):
        binary = len(_class_labels(svm)) == 2
        names = name_of(tensor), name_of(scores)
        return Ending(*names, labels=labels, lowest_wins=binary, pairwise=not binary)

    value, log, shares = origin(scores), False, False
    while (node := value.producer()) is not None:
        if (squash := _SQUASHES.get(node.op_type)) is not None:
            logits: ir.Value | None = _first(node)
        else:
            squash, logits = "softmax", _behind_written_out_softmax(node)
        if logits is not None:
            log = log or squash == "log_softmax"
            names = name_of(tensor), name_of(logits)
            return Ending(*names, squash, name_of(value), log, shares, labels=labels)
        if node.op_type == "Log":
            value, log = origin(_first(node)), True
        elif (shared := _behind_shares(node)) is not None:
            value, shares = origin(shared), True
        else:
            break
    return Ending(name_of(tensor), name_of(scores), labels=labels)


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


def _is_classifier(node: ir.Node | None) -> bool:
    return node is not None and node.op_type.endswith("Classifier")


def _listed(table: Any) -> tuple[Label, ...]:
    labels = table.ravel().tolist()
    return tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in labels)


def _behind_fallbacks(value: ir.Value) -> tuple[ir.Value, tuple[Label, ...]]:
    """The label and the constants in `where(unsure, constant, label)`."""
    fallbacks: tuple[Label, ...] = ()
    while (node := _made_by(value, "Where")) is not None:
        branches = [(branch, constant(branch)) for branch in node.inputs[1:] if branch is not None]
        fixed = [given for _, given in branches if given is not None and given.size == 1]
        if len(fixed) != 1:
            break
        fallbacks += _listed(fixed[0])
        value = next(branch for branch, given in branches if given is not fixed[0])
    return value, fallbacks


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
    if node.op_type in ("ArgMax", "ArgMin"):
        return _first(node), ()
    if node.op_type == "TopK" and value is node.outputs[1] and attribute(node, "largest", 1):
        count = constant(operand(node, 1))
        return (_first(node), ()) if count is not None and count.item() == 1 else None
    if _is_classifier(node) and value is node.outputs[0] and node.outputs[1:]:
        return node.outputs[1], _class_labels(node)
    if node.op_type in ("ArrayFeatureExtractor", "Gather"):
        table, argmax = constant(_first(node)), _made_by(operand(node, 1), "ArgMax")
        if table is not None and argmax is not None:
            return _first(argmax), _listed(table)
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
