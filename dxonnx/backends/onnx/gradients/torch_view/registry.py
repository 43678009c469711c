"""Our converters, and how they plug into onnx2torch's registry.

A converter takes a `Node` and returns a kernel: a function of the node's inputs, in ONNX's order,
with None for those left out. It raises NotImplementedError for a form that it does not handle.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch

from dxonnx.backends.onnx.gradients.torch_view.dtypes import to_tensor
from dxonnx.backends.onnx.gradients.torch_view.upstream import (
    OnnxGraph,
    OnnxMapping,
    OnnxNode,
    OperationConverterResult,
    add_converter,
)

# Our converters live in a domain of their own: one converter serves every opset, and other users
# of onnx2torch in this process still get what it ships.
DOMAIN = "dxonnx"
OPSET_ATTRIBUTE = "dxonnx_opset"
DEVICE_ATTRIBUTE = "dxonnx_device"


class Node:
    """What a converter may know about the node that it converts."""

    def __init__(self, node: OnnxNode, graph: OnnxGraph) -> None:
        self._node = node
        self._graph = graph
        self.op_type: str = node.operation_type.rpartition(".")[2]
        self.opset: int = node.attributes[OPSET_ATTRIBUTE]
        self.device = torch.device(node.attributes[DEVICE_ATTRIBUTE])
        self.outputs = len(node.output_values)

    def attr(self, name: str, default: Any = None) -> Any:
        value = self._node.attributes.get(name, default)
        if isinstance(value, onnx.AttributeProto):  # onnx2torch leaves graphs and empty lists
            return onnx.helper.get_attribute_value(value)
        return value

    def tensor(self, name: str, default: Any = None) -> torch.Tensor:
        """A list of floats among the attributes, on the model's device."""
        return to_tensor(np.asarray(self.attr(name, default), np.float32), self.device)

    def has_input(self, index: int) -> bool:
        return any(self._node.input_values[index : index + 1])

    def input_type(self, index: int) -> ir.DataType | None:
        """The declared type, which may differ from the torch type that carries it."""
        names = self._node.input_values[index : index + 1]
        info = self._graph.value_info.get(names[0]) if names else None
        code = info.type.tensor_type.elem_type if info else 0
        return ir.DataType(code) if code else None


Kernel = Callable[..., Any]
Converter = Callable[[Node], Kernel]


@dataclass(frozen=True)
class Operator:
    """One line of the registry."""

    converter: Converter | None  # None: onnx2torch's own converter is used
    static: Mapping[int, str] = field(default_factory=dict)
    scalar: int | None = None
    accepts: Callable[[ir.Node], bool] = lambda _: True
    note: str = ""


OPERATORS: dict[str, Operator] = {}


def qualified_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def is_native(node: ir.Node) -> bool:
    entry = OPERATORS.get(qualified_name(node))
    return entry is not None and entry.accepts(node)


def operator(
    *names: str,
    static: Mapping[int, str] | None = None,
    scalar: int | None = None,
    accepts: Callable[[ir.Node], bool] = lambda _: True,
    note: str = "",
) -> Callable[[Converter], Converter]:
    """Register a converter for these operators, at every opset.

    `static` lists the inputs that the kernel wants as Python numbers or lists, each with the name
    of the attribute that held it in older opsets. Input number `scalar` arrives as a Python number
    if it is a constant scalar, and else as a tensor. A node that `accepts` turns down is replaced
    with ONNX's definition of its operator. `note` goes into the manual's table.
    """

    def register(converter: Converter) -> Converter:
        entry = Operator(converter, static or {}, scalar, accepts, note)
        for name in names:
            add_converter(name, 1, DOMAIN)(partial(_convert, converter, entry.static))
            OPERATORS[name] = entry
        return converter

    return register


def use_stock(*names: str) -> None:
    """Leave these operators to onnx2torch: its converters are right for them at every opset."""
    OPERATORS.update(dict.fromkeys(names, Operator(None)))


class Refusal(torch.nn.Module):
    """Stands in for a node that its converter turned down, so that all can be listed at once."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self.reason = reason


class _Call(torch.nn.Module):
    """A kernel, with the arguments that never change filled in."""

    def __init__(
        self, kernel: Kernel, arguments: list[Any], slots: list[tuple[int, bool]], single: bool
    ) -> None:
        super().__init__()
        self.kernel = kernel
        self.arguments = arguments
        self.slots = slots
        self.single = single

    def forward(self, *values: Any) -> Any:
        arguments = self.arguments.copy()
        for (index, static), value in zip(self.slots, values, strict=True):
            arguments[index] = value.tolist() if static else value
        result = self.kernel(*arguments)
        return result[0] if self.single and isinstance(result, tuple) else result


def _convert(
    converter: Converter, static: Mapping[int, str], source: OnnxNode, graph: OnnxGraph
) -> OperationConverterResult:
    node = Node(source, graph)
    names = list(source.input_values)
    names += [""] * (max(static, default=-1) + 1 - len(names))
    arguments: list[Any] = [None] * len(names)
    slots = []
    for index, name in enumerate(names):
        if not name:
            arguments[index] = node.attr(static[index]) if index in static else None
        elif name in graph.initializers:
            arguments[index] = graph.initializers[name].to_numpy().tolist()
        else:
            slots.append((index, index in static))
    module: torch.nn.Module
    try:
        module = _Call(converter(node), arguments, slots, single=node.outputs == 1)
    except NotImplementedError as error:
        module = Refusal(f"{source.operation_type} with {error}")
    inputs = tuple(names[index] for index, _ in slots)
    return OperationConverterResult(module, OnnxMapping(inputs, source.output_values))
