"""Reads a graph backwards from a vector of 0 and 1 to the scores that were cut to make it."""

import numpy as np
import onnx_ir as ir

from dxonnx.backends.facts import Cut
from dxonnx.backends.onnx.graph.ending import origin, read_ending
from dxonnx.backends.onnx.graph.query import attribute, constant, name_of

_SIGNS = {"Greater": 1, "GreaterOrEqual": 1, "Less": -1, "LessOrEqual": -1}


def read_cut(flags: ir.Value) -> Cut | None:
    if (node := origin(flags).producer()) is None or not node.inputs:
        return None
    scores, sign = node.inputs[0], _SIGNS.get(node.op_type, 1)
    if node.op_type in _SIGNS:
        if (levels := constant(node.inputs[1])) is None:
            scores, levels, sign = node.inputs[1], constant(scores), -sign
    elif node.op_type == "Binarizer":
        levels = np.array(attribute(node, "threshold", 0.0))
    elif node.op_type == "Round" and scores and read_ending(scores).squash == "sigmoid":
        levels = np.array(0.5)
    else:
        return None
    if scores is None or levels is None:
        return None
    ending, levels = read_ending(scores), levels.astype(np.float64).ravel()
    if ending.squash != "sigmoid" or ending.log or ending.shares:
        return Cut(name_of(scores), levels, sign)
    levels = levels.clip(1e-12, 1 - 1e-12)
    return Cut(ending.logits, np.log(levels / (1 - levels)), sign)
