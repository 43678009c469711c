"""Copy a branch, a loop body or a function into the graph around it."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

_COUNTER = "dxonnx.spliced"


class Site:
    """The place just before `node`, where what replaces it is built."""

    def __init__(self, node: ir.Node) -> None:
        assert node.graph is not None
        self.node = node
        self.graph = node.graph

    def constant(self, array: NDArray[Any]) -> ir.Value:
        value = ir.val(self._name(), const_value=ir.tensor(array))
        self.graph.register_initializer(value)
        return value

    def add(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        attributes: Mapping[str, Any] | None = None,
    ) -> ir.Value:
        node = ir.node(op_type, inputs, attributes, outputs=[ir.Value(name=self._name())])
        self.graph.insert_before(self.node, node)
        return node.outputs[0]

    def splice(
        self, body: ir.Graph, arguments: Sequence[ir.Value | None]
    ) -> tuple[list[ir.Node], list[ir.Value]]:
        """Insert a copy of `body` that reads `arguments`. Returns its nodes and its results."""
        copy = body.clone(allow_outer_scope_values=True)
        bound = dict(zip_longest(copy.inputs, arguments[: len(copy.inputs)]))
        results = [bound.get(value) or value for value in copy.outputs]
        copy.outputs.clear()
        for parameter, argument in bound.items():
            for user, index in tuple(parameter.uses()):
                user.replace_input_with(index, argument)
        for name in list(copy.initializers):
            value = copy.initializers.pop(name)
            if value not in bound:
                value.name = self._name()
                self.graph.register_initializer(value)
        nodes = list(copy)
        copy.remove(nodes)
        for node in nodes:
            node.name = self._name()
            for value in node.outputs:
                value.name = value.name and self._name()
        self.graph.insert_before(self.node, nodes)
        return nodes, results

    def replace(self, results: Sequence[ir.Value]) -> None:
        """Remove the node, and let `results` stand for its outputs."""
        for output, result in zip(self.node.outputs, results, strict=False):
            if output.is_graph_output():  # it keeps its name, which `result` cannot take
                result = self.add("Identity", [result])
                result.name, result.type, result.shape = output.name, output.type, output.shape
            output.replace_all_uses_with(result, replace_graph_outputs=True)
        for attribute in self.node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                for inner in attribute.as_graph().all_nodes():
                    inner.resize_inputs(0)  # or what it read would still count as used
        self.graph.remove(self.node, safe=True)

    def _name(self) -> str:
        self.graph.meta[_COUNTER] = count = self.graph.meta.get(_COUNTER, 0) + 1
        return f"{_COUNTER}/{count}"
