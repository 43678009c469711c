"""Where each tensor of the original graph lives in the batched one.

A tensor of shape `(a, b)` is stored as that of run 0, then that of run 1, and so on. A reshape
gives either view of it: *folded*, `(runs * a, b)`, on which most operators work unchanged, or
*stacked*, `(runs, a, b)`, for those that touch the first axis.
"""

from functools import cached_property

import onnx_ir as ir

from dxonnx.backends.facts import Shape, Shapes
from dxonnx.backends.onnx.graph.edit import Builder
from dxonnx.backends.onnx.graph.query import name_of, varying_values


class BatchingError(Exception):
    """The graph cannot be rewritten to take batches. The message says why."""


class Views:
    def __init__(self, model: ir.Model, shapes: Shapes, has_batch_axis: bool) -> None:
        self.builder = Builder(model)
        self.varying = varying_values(model.graph)
        self._shapes = dict(shapes)
        self._stored: dict[ir.Value, ir.Value] = {}
        self._views: dict[tuple[ir.Value, Shape | None], ir.Value] = {}
        self._input = model.graph.inputs[0]
        for value in model.graph.inputs:
            sides = self.shape(value)[has_batch_axis:]
            value.shape = ir.Shape(["batch", *sides])
            self.store(value, value, sides)

    def knows(self, value: ir.Value) -> bool:
        return value.const_value is not None or name_of(value) in self._shapes

    def shape(self, value: ir.Value | None) -> Shape:
        """The tensor's shape in one run of the original graph."""
        if value is None or not self.knows(value):
            raise BatchingError("the shape of one of its tensors is unknown")
        if value.const_value is not None:
            return tuple(value.const_value.shape.numpy())
        return self._shapes[name_of(value)]

    def store(self, value: ir.Value, stored: ir.Value, sides: Shape | None = None) -> None:
        """Notes where a tensor is stored and, if known, that it has the shape `(-1, *sides)`."""
        self._stored[value] = stored
        self._views[stored, sides] = stored

    def stored(self, value: ir.Value | None) -> ir.Value:
        """The tensor in any shape. One that does not vary is repeated for each run."""
        if value is None or value not in self._stored:
            shape, add = self.shape(value), self.builder.add
            assert value is not None  # shape() has checked
            target = self._runs
            if shape:
                target = add("Concat", [target, self.builder.integers(shape)], {"axis": 0})
            self.store(value, add("Expand", [value, target]), shape)
        return self._stored[value]

    def sides(self, value: ir.Value | None) -> Shape | None:
        """The shape in which the tensor is stored, after its first axis, if that is known."""
        stored = self.stored(value)
        for sides in self.shape(value)[1:], self.shape(value):
            if self._views.get((stored, sides)) is stored:
                return sides
        return None

    def view(self, value: ir.Value | None, sides: Shape) -> ir.Value:
        """The tensor in the shape `(-1, *sides)`."""
        key = self.stored(value), sides
        if key not in self._views:
            self._views[key] = self.builder.reshape(key[0], (-1, *sides))
        return self._views[key]

    def folded(self, value: ir.Value | None) -> ir.Value:
        return self.view(value, self.shape(value)[1:])

    def stacked(self, value: ir.Value | None, rank: int = 0) -> ir.Value:
        """With `rank`, padded so that broadcasting does not reach the axis of the runs."""
        shape = self.shape(value)
        return self.view(value, (1,) * (rank - len(shape)) + shape)

    def fold_node(self, node: ir.Node) -> None:
        """Has a node work on folded tensors."""
        for position, value in self.varying_inputs(node):
            node.replace_input_with(position, self.folded(value) if self.knows(value) else value)
        for value in filter(self.knows, node.outputs):
            self.store(value, value, self.shape(value)[1:])

    def fold_rows(self, node: ir.Node) -> None:
        """The default: convolutions, pools and most others treat the rows of axis 0 apart."""
        tensors = [*(value for _, value in self.varying_inputs(node)), *node.outputs]
        if len({self.shape(value)[:1] for value in tensors if self.knows(value)}) > 1:
            raise BatchingError(f"its {node.op_type} works across the first axis")
        self.fold_node(node)

    def stack_node(self, node: ir.Node, rank: int = 0) -> None:
        """Has a node work on stacked tensors. The caller moves its axes along."""
        for position, value in self.varying_inputs(node):
            node.replace_input_with(position, self.stacked(value, rank))
        for value in filter(self.knows, node.outputs):
            self.store(value, value, self.shape(value))

    def varying_inputs(self, node: ir.Node) -> list[tuple[int, ir.Value]]:
        return [(i, v) for i, v in enumerate(node.inputs) if v is not None and v in self.varying]

    @cached_property
    def _runs(self) -> ir.Value:
        shape = self.builder.add("Shape", [self.stacked(self._input)])
        return self.builder.add("Gather", [shape, self.builder.integers([0])], {"axis": 0})
