"""Write small graphs as text, and edit any graph as a faulty exporter might."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
import onnx_ir
from onnx import ModelProto, helper, numpy_helper

from benchmarks.copies import change_weight
from dxonnx.portable.arrays import Array


class Source:
    """A graph in ONNX's text format. Each copy differs from it by one replaced phrase."""

    def __init__(
        self, text: str, metadata: Mapping[str, str] | None = None, **weights: Any
    ) -> None:
        self._text, self._metadata, self._weights = text, dict(metadata or {}), weights

    def model(self, **weights: Any) -> ModelProto:
        model = _parsed(self._text, self._weights | weights)
        helper.set_model_props(model, self._metadata)
        in_order = onnx_ir.from_proto(model)  # a replaced phrase may define its operands after it
        in_order.graph.sort()
        return onnx_ir.to_proto(in_order)

    def but(self, old: str, new: str, **weights: Any) -> ModelProto:
        if old not in self._text:
            raise ValueError(f"the graph has no {old!r}")
        changed = Source(self._text.replace(old, new), self._metadata, **self._weights)
        return changed.model(**weights)


def dense(rng: np.random.Generator, *shape: int) -> Array:
    """Weights that keep the scale of their input, which is their first axis."""
    return rng.normal(size=shape) / np.sqrt(shape[0])


def edited(model: ModelProto, tensor: str, steps: str, **weights: Any) -> ModelProto:
    """A copy in which `steps` make `new` from `old`, and `new` stands in for a tensor."""
    model = deepcopy(model)
    nodes, patch = list(model.graph.node), _parsed(f"g () => () {{ {steps} }}", weights).graph
    maker = next((at for at, node in enumerate(nodes) if tensor in node.output), -1)
    names = {"old": f"{tensor}_old", "new": tensor}
    if maker >= 0:
        _rename(nodes[maker].output, {tensor: names["old"]})
    else:
        names = {"old": tensor, "new": f"{tensor}_new"}
        for node in nodes:
            _rename(node.input, {tensor: names["new"]})
    for node in patch.node:
        _rename(node.input, names)
        _rename(node.output, names)
        node.name = f"{tensor}_{node.name}"
    del model.graph.node[:]
    model.graph.node.extend([*nodes[: maker + 1], *patch.node, *nodes[maker + 1 :]])
    model.graph.initializer.extend(patch.initializer)
    return model


def output_edited(model: ModelProto, steps: str, **weights: Any) -> ModelProto:
    return edited(model, model.graph.output[0].name, steps, **weights)


def input_edited(model: ModelProto, steps: str, **weights: Any) -> ModelProto:
    return edited(model, model.graph.input[0].name, steps, **weights)


def node_of(model: ModelProto, operator: str, number: int = 0) -> onnx.NodeProto:
    return [node for node in model.graph.node if node.op_type == operator][number]


def replaced(model: ModelProto, operator: str, by: str, **attributes: Any) -> ModelProto:
    """A copy in which the first node of one operator is of another, with these attributes."""
    model = deepcopy(model)
    node = node_of(model, operator)
    node.CopyFrom(helper.make_node(by, node.input, node.output, node.name, **attributes))
    return model


def with_attribute(
    model: ModelProto, operator: str, name: str, change: Callable[[Any], Any]
) -> ModelProto:
    model = deepcopy(model)
    attribute = next(each for each in node_of(model, operator).attribute if each.name == name)
    attribute.CopyFrom(helper.make_attribute(name, change(helper.get_attribute_value(attribute))))
    return model


def reweighted(model: ModelProto, name: str, change: Callable[[Array], Array]) -> ModelProto:
    model = deepcopy(model)
    change_weight(model, name, change)
    return model


def without_output(model: ModelProto, name: str) -> ModelProto:
    model = deepcopy(model)
    model.graph.output.remove(next(each for each in model.graph.output if each.name == name))
    return model


def exchanged(model: ModelProto, first: str, second: str) -> ModelProto:
    """A copy in which two outputs have each other's names."""
    model = deepcopy(model)
    for node in model.graph.node:
        for names in (node.input, node.output):
            _rename(names, {first: second, second: first})
    return model


def renamed(model: ModelProto) -> ModelProto:
    """A copy whose outputs are numbered, as another exporter has them."""
    model = deepcopy(model)
    names = {output.name: f"Identity_{at}:0" for at, output in enumerate(model.graph.output)}
    for output in model.graph.output:
        output.name = names[output.name]
    for node in model.graph.node:
        _rename(node.input, names)
        _rename(node.output, names)
    return model


def with_fixed(model: ModelProto, **sizes: int) -> ModelProto:
    """A copy that declares a size for some open axes, as one for a phone must."""
    model = deepcopy(model)
    for port in (*model.graph.input, *model.graph.output):
        for axis in port.type.tensor_type.shape.dim:
            if axis.dim_param in sizes:
                axis.dim_value = sizes[axis.dim_param]
    return model


def _rename(names: Any, new: Mapping[str, str]) -> None:
    names[:] = [new.get(name, name) for name in names]


def _parsed(text: str, weights: Mapping[str, Any]) -> ModelProto:
    imports = '"": 17, "ai.onnx.ml": 3' if "ai.onnx.ml" in text else '"": 17'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {text}")
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & set(weights)):
        value = np.asarray(weights[name])
        value = np.float32(value) if value.dtype == np.float64 else value
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    for at, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{at}_{node.output[0]}"  # the quantisers need names
    return model
