"""What the steps next to a port show, in a model that OpenVINO has read."""

from typing import Any

import numpy as np

from dxonnx.portable.specs import LastStep

_MOVES = {"Result", "Convert", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Identity"}
_LAST_STEPS: dict[str, LastStep] = {
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
    "Sigmoid": "sigmoid",
    "MatMul": "linear",
}
_PLAIN = 1.0, 0.0


def is_quantised(model: Any) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def last_step(output: Any) -> LastStep | None:
    node = _before_moves(output.get_node())
    if (rounding := _rounding_behind(node)) is not None:
        node = _before_moves(_source(rounding))
    return _LAST_STEPS.get(node.get_type_name())


def input_quantisation(port: Any) -> tuple[float, float]:
    """OpenVINO has no scale on a port, but the steps that apply it: a FakeQuantize, or else
    (x - zero point) * scale."""
    node, zero_point = _after_moves(port.get_node()), 0.0
    if node and node.get_type_name() == "FakeQuantize":
        return _mapping(node, reals=(3, 4), integers=(1, 2))
    if node and node.get_type_name() == "Subtract" and (shift := _number(node, 1)) is not None:
        node, zero_point = _after_moves(node), shift
    if node and node.get_type_name() == "Multiply" and (scale := _number(node, 1)):
        return scale, zero_point
    return _PLAIN


def output_quantisation(port: Any) -> tuple[float, float]:
    node = _before_moves(port.get_node())
    if node.get_type_name() != "FakeQuantize":
        return _PLAIN
    return _mapping(node, reals=(1, 2), integers=(3, 4))


def _mapping(node: Any, reals: tuple[int, int], integers: tuple[int, int]) -> tuple[float, float]:
    """Of a FakeQuantize, whose inputs in these places are the ends of the two ranges."""
    low, high, least, most = (_number(node, at) for at in (*reals, *integers))
    if low is None or high is None or least is None or most is None or high <= low or most <= least:
        return _PLAIN
    scale = (high - low) / (most - least)
    return scale, float(round(least - low / scale))


def _rounding_behind(node: Any) -> Any:
    """The FakeQuantize of which this node is the result, directly or once it is dequantised."""
    for step in ("Multiply", "Subtract"):
        if node.get_type_name() == step:
            node = _before_moves(_source(node))
    return node if node.get_type_name() == "FakeQuantize" else None


def _source(node: Any, at: int = 0) -> Any:
    return node.input_value(at).get_node()


def _before_moves(node: Any) -> Any:
    while node.get_type_name() in _MOVES:
        node = _source(node)
    return node


def _after_moves(node: Any) -> Any:
    """The next step that computes, if there is only one."""
    while True:
        takers = [each.get_node() for each in node.output(0).get_target_inputs()]
        takers = [each for each in takers if each.get_type_name() != "ShapeOf"]
        if len(takers) != 1:
            return None
        if (node := takers[0]).get_type_name() not in _MOVES:
            return node


def _number(node: Any, at: int) -> float | None:
    source = _before_moves(_source(node, at))
    if source.get_type_name() != "Constant" or len(values := np.unique(source.data)) != 1:
        return None
    return float(values[0])
