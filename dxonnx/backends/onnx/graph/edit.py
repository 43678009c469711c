"""Small edits that every rewrite needs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import ancestors, name_of, reads, subgraphs
from dxonnx.portable.arrays import Array

_AXES_AS_INPUT_OPSET = 18  # for every Reduce operator but ReduceSum


class Builder:
    """Adds nodes to a graph, under names that it does not use yet."""

    def __init__(self, model: ir.Model) -> None:
        self.graph = model.graph
        self.opset = self.graph.opset_imports.setdefault("", 13)
        taken = ir.convenience.create_value_mapping(self.graph)
        names = (f"dxonnx_{number}" for number in itertools.count())
        self._names = (name for name in names if name not in taken)

    def add(
        self,
        op_type: str,
        inputs: Sequence[ir.Value],
        attributes: Mapping[str, Any] | None = None,
    ) -> ir.Value:
        output = ir.Value(name=next(self._names))
        self.graph.append(ir.node(op_type, inputs, attributes, outputs=[output], name=output.name))
        return output

    def constant(self, contents: Array) -> ir.Value:
        tensor = ir.tensor(contents, name=next(self._names))
        value = ir.Value(
            name=tensor.name,
            shape=ir.Shape(contents.shape),
            type=ir.TensorType(tensor.dtype),
            const_value=tensor,
        )
        self.graph.register_initializer(value)
        return value

    def integers(self, numbers: Iterable[int]) -> ir.Value:
        return self.constant(np.array(list(numbers), np.int64))

    def reshape(self, value: ir.Value, shape: Iterable[int]) -> ir.Value:
        return self.add("Reshape", [value, self.integers(shape)])

    def reduce(self, op_type: str, value: ir.Value, axes: list[int]) -> ir.Value:
        if self.opset >= _AXES_AS_INPUT_OPSET:
            return self.add(op_type, [value, self.integers(axes)], {"keepdims": 0})
        return self.add(op_type, [value], {"axes": axes, "keepdims": 0})

    def set_outputs(self, values: Iterable[ir.Value]) -> None:
        """Makes these the graph's outputs, drops what they do not need, and sorts the rest."""
        outputs: list[ir.Value] = []
        for value in values:
            is_distinct = value.producer() is not None and value not in outputs
            outputs.append(value if is_distinct else self.add("Identity", [value]))
        self.graph.outputs.clear()
        self.graph.outputs.extend(outputs)
        needed = ancestors(outputs)
        dropped = [node for node in self.graph if node not in needed]
        # The branches and bodies of dropped nodes would still count as users of outer values.
        for body in (body for node in dropped for body in subgraphs(node)):
            for inner in body.all_nodes():
                for position in range(len(inner.inputs)):
                    inner.replace_input_with(position, None)
        self.graph.remove(dropped, safe=True)
        self.graph.sort()
        used = {value for node in self.graph for value in reads(node)}
        for name, value in list(self.graph.initializers.items()):
            if value not in used:
                del self.graph.initializers[name]


def select_outputs(model: ir.Model, names: Iterable[str]) -> None:
    """Cuts a model down to the tensors with these names."""
    values = ir.convenience.create_value_mapping(model.graph)
    Builder(model).set_outputs([values[name] for name in names])


def forget_shapes(graph: ir.Graph) -> None:
    """Drops the shapes noted on computed tensors, which may hold for one batch size only."""
    for node in graph:
        for value in node.outputs:
            value.shape = None


def expose_shapes(model: ir.Model) -> list[str]:
    """Makes the model return the shape of each tensor instead. Returns the tensors' names."""
    builder = Builder(model)
    tensors = list(model.graph.inputs)
    for node in model.graph:
        if node.op_type not in operators.NOT_TENSORS:
            tensors += [
                value
                for value in node.outputs
                if (value.uses() or value.is_graph_output())
                and isinstance(value.type, ir.TensorType | None)
            ]
    builder.set_outputs([builder.add("Shape", [value]) for value in tensors])
    return [name_of(value) for value in tensors]
