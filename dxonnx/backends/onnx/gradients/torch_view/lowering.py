"""Write a normalised graph as the proto that onnx2torch builds a module from.

The proto holds no weights: they are extra inputs. So it is never near protobuf's 2 GB limit, and
each weight exists once, under its own name.
"""

from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from dxonnx.backends.onnx.gradients.torch_view import (
    host,
    ops,  # noqa: F401 (ops fills the registry)
)
from dxonnx.backends.onnx.gradients.torch_view.dtypes import is_carried
from dxonnx.backends.onnx.gradients.torch_view.registry import (
    DEVICE_ATTRIBUTE,
    DOMAIN,
    OPERATORS,
    OPSET_ATTRIBUTE,
    Kernel,
    Node,
    is_native,
    operator,
    qualified_name,
)
from dxonnx.backends.onnx.graph.operators import SHAPE_READERS
from dxonnx.backends.onnx.graph.passes.fold_constants import is_pure, is_setting

_STOCK_OPSET = 16  # the last at which onnx2torch has a converter for all that we leave to it
_COLLECT = f"{DOMAIN}.Collect"
_LARGEST_HOST_CONSTANT = 1 << 24  # bytes


@operator(_COLLECT)
def collect(node: Node) -> Kernel:
    """Make the outputs one value, because onnx2torch nests, merges and reorders several."""
    return lambda *tensors: list(tensors)


class Lowering:
    """`proto`, the `constants` that follow the graph's own inputs, and what is `unsupported`."""

    def __init__(self, model: ir.Model, device: str) -> None:
        self.constants: list[ir.Value] = []
        self.unsupported: list[str] = []
        self._opsets = model.opset_imports
        self._device = device
        self._graph = onnx.GraphProto(name="view")
        self._on_host: set[ir.Value] = set()
        self._names: dict[ir.Value, str] = {}  # as first made: tensor, host array or initializer
        self._tensors: dict[ir.Value, str] = {}  # tensors made of host arrays and constants

        for value in model.graph.inputs:
            self._names[value] = self._declare(self._graph.input, value)
        for node in model.graph:
            self._lower(node)
        outputs = [self._tensor(value, "an output") for value in model.graph.outputs]
        self._emit(_COLLECT, outputs, ["outputs"])
        self._graph.output.add(name="outputs")
        self.proto = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", _STOCK_OPSET), helper.make_opsetid(DOMAIN, 1)],
        )

    def _lower(self, node: ir.Node) -> None:
        name = qualified_name(node)
        for value in node.outputs:
            self._names[value] = self._declare(self._graph.value_info, value)
        outputs = [self._names[value] for value in node.outputs]
        if self._runs_on_host(node):
            self._lower_to_host(node, outputs)
            return
        if not is_native(node):
            self.unsupported.append(name)
            self._emit(_COLLECT, [], outputs)  # go on, to find the other unsupported nodes
            return
        entry = OPERATORS[name]
        inputs = [
            self._static(value, name)
            if index in entry.static or (index == entry.scalar and _is_scalar(value))
            else self._tensor(value, name)
            for index, value in enumerate(node.inputs)
        ]
        if entry.converter is None:
            proto = self._graph.node.add(op_type=name, input=inputs, output=outputs)
        else:
            proto = self._emit(name, inputs, outputs, node.domain)
        proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
        if name in SHAPE_READERS:
            self._on_host.update(node.outputs)

    def _runs_on_host(self, node: ir.Node) -> bool:
        inputs = [value for value in node.inputs if value is not None]
        constants = [value for value in inputs if value not in self._on_host]
        return (
            len(constants) < len(inputs)
            and is_pure(node)
            and all(value.name for value in node.outputs)
            and all(
                value.const_value is not None
                and is_setting(value)
                and value.const_value.nbytes <= _LARGEST_HOST_CONSTANT
                for value in constants
            )
        )

    def _lower_to_host(self, node: ir.Node, outputs: list[str]) -> None:
        body = onnx.GraphProto(name="body", node=[ir.serde.serialize_node(node)])
        inputs = []
        for value in dict.fromkeys(value for value in node.inputs if value is not None):
            if value.const_value is None:
                body.input.add(name=value.name)
                inputs.append(self._names[value])
            else:
                body.initializer.append(_serialise(value.const_value, value.name or ""))
        proto = self._emit(host.EVALUATE, inputs, outputs)
        proto.attribute.append(helper.make_attribute("body", body))
        self._on_host.update(node.outputs)

    def _static(self, value: ir.Value | None, user: str) -> str:
        """Name `value` for an input that is read as Python numbers."""
        if value is None:
            return ""
        if value not in self._names and value.const_value is not None:
            name = self._names[value] = self._declare(self._graph.value_info, value)
            self._graph.initializer.append(_serialise(value.const_value, name))
        return self._names.get(value) or self._tensor(value, user)

    def _tensor(self, value: ir.Value | None, user: str) -> str:
        """Name `value` for an input that is read as a tensor."""
        if value is None:
            return ""
        if value.dtype is not None and not is_carried(value.dtype):
            self.unsupported.append(f"{user} with {value.dtype.name.lower()} values")
        if value in self._tensors:
            return self._tensors[value]
        if value.const_value is not None:
            self._tensors[value] = self._declare(self._graph.input, value)
            self.constants.append(value)
        elif value in self._on_host:
            self._tensors[value] = self._declare(self._graph.value_info, value)
            self._emit(host.TO_TENSOR, [self._names[value]], [self._tensors[value]])
        elif value not in self._names:
            self.unsupported.append(f"{user} with a sparse or missing input")
            return ""
        return self._tensors.get(value) or self._names[value]

    def _declare(self, declarations: Any, value: ir.Value) -> str:
        name = f"v{len(self._graph.input) + len(self._graph.value_info)}"
        declarations.append(helper.make_tensor_value_info(name, value.dtype or 0, None))
        return name

    def _emit(
        self, name: str, inputs: Sequence[str], outputs: Sequence[str], domain: str = ""
    ) -> onnx.NodeProto:
        proto = self._graph.node.add(op_type=name, domain=DOMAIN, input=inputs, output=outputs)
        proto.name = f"n{len(self._graph.node)}"
        proto.attribute.append(helper.make_attribute(OPSET_ATTRIBUTE, self._opsets.get(domain, 1)))
        proto.attribute.append(helper.make_attribute(DEVICE_ATTRIBUTE, self._device))
        return proto


def _is_scalar(value: ir.Value | None) -> bool:
    return value is not None and value.const_value is not None and not len(value.const_value.shape)


def _serialise(tensor: ir.TensorProtocol, name: str) -> onnx.TensorProto:
    """The values themselves, even if the model keeps them in another file."""
    return onnx.numpy_helper.from_array(tensor.numpy(), name)
