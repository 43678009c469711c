"""What the operators of a TFLite file show: its layers, its precision and how its outputs end."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from dxonnx.bindings.runners.litert import quantisation_of
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.specs import LastStep

_WEIGHTED = {
    "CONV_2D": "conv",
    "CONV_3D": "conv",
    "CONV_3D_TRANSPOSE": "conv",
    "DEPTHWISE_CONV_2D": "conv",
    "TRANSPOSE_CONV": "conv",
    "FULLY_CONNECTED": "dense",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "lstm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "rnn",
}
_POOLS = {"AVERAGE_POOL_2D": "pool", "MAX_POOL_2D": "pool"}
# ReLU and ReLU6 are mostly fused into the operator ahead of them.
_ACTIVATIONS = {"RELU", "RELU6", "PRELU", "LEAKY_RELU", "ELU", "GELU", "HARD_SWISH", "TANH"}
_SQUASHES: dict[str, LastStep] = {
    "SOFTMAX": "softmax",
    "LOG_SOFTMAX": "log_softmax",
    "LOGISTIC": "sigmoid",
}
_KEEP_VALUES = {"QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"}
_LARGEST_WEIGHTS = 8  # as for an ONNX graph, with whose sizes they are compared


class Operator(NamedTuple):
    name: str
    inputs: list[int]
    output: int


class Graph:
    """Of an interpreter to which no delegate has been applied."""

    def __init__(self, interpreter: Any) -> None:
        self.tensors: dict[int, Json] = {t["index"]: t for t in interpreter.get_tensor_details()}
        self._varying = {detail["index"] for detail in interpreter.get_input_details()}
        self._operators: list[Operator] = []  # those that compute from the inputs, in order
        for each in interpreter._get_ops_details():
            inputs = [at for at in each["inputs"].tolist() if at in self.tensors]
            if len(each["outputs"]) and not self._varying.isdisjoint(inputs):
                self._varying.update(outputs := each["outputs"].tolist())
                self._operators.append(Operator(each["op_name"], inputs, outputs[0]))
        self._makers = {each.output: each for each in self._operators}

    def _is_quantised(self, tensor: int) -> bool:
        return bool(self.tensors[tensor]["quantization_parameters"]["scales"].any())

    @property
    def is_quantised(self) -> bool:
        return any(self._is_quantised(at) for each in self._operators for at in each.inputs)

    @property
    def quantises_dynamically(self) -> bool:
        """An operator with integer weights and a float input rounds that input as it comes."""
        weighted = (each.inputs for each in self._operators if each.name in _WEIGHTED)
        return any(
            any(map(self._is_quantised, inputs))
            and not any(self._is_quantised(at) for at in inputs if at in self._varying)
            for inputs in weighted
        )

    @property
    def weight_sizes(self) -> list[int]:
        read = {at for each in self._operators if each.name in _WEIGHTED for at in each.inputs}
        shapes = [self.tensors[at]["shape"].tolist() for at in read - self._varying]
        sizes = (math.prod(shape) for shape in shapes if sum(side > 1 for side in shape) > 1)
        return sorted(sizes)[-_LARGEST_WEIGHTS:]

    def last_step(self, tensor: int) -> LastStep | None:
        while (maker := self._makers.get(tensor)) and maker.name in _KEEP_VALUES:
            tensor = maker.inputs[0]
        if maker is None:
            return None
        return "linear" if maker.name in _WEIGHTED else _SQUASHES.get(maker.name)

    def layers(self) -> dict[str, int]:
        """The tensor of each layer. An activation stands for the layer whose output it takes."""
        kinds: dict[int, str] = {}
        for name, inputs, output in self._operators:
            is_sum = name == "ADD" and self._varying.issuperset(inputs)
            if name in _ACTIVATIONS:
                kinds[output] = kinds.pop(inputs[0], "activation")
            elif kind := "add" if is_sum else (_WEIGHTED | _POOLS | _SQUASHES).get(name):
                kinds[output] = kind
        counts, layers = Counter[str](), {}
        for tensor, kind in kinds.items():
            counts[kind] += 1
            layers[f"{kind}_{counts[kind]}"] = tensor
        return layers

    def real(self, tensor: int, values: Array) -> Array:
        scale, zero_point = quantisation_of(self.tensors[tensor])
        values = values.astype(np.float32, copy=False)
        return values if (scale, zero_point) == (1, 0) else (values - zero_point) * scale
