"""Finds each layer's output: the tensor after its activation, if it has one.

A layer starts at an operator with weights, or at a pooling. It runs on through whatever works on
each value in place (bias, normalisation, a residual sum, quantisation) up to and including its
activation, which may be several nodes: exporters write SiLU, GELU and hard-swish out in full.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from dxonnx.backends.facts import Ending, Shapes
from dxonnx.backends.layers import FINAL_LAYERS, Layer
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.channels import channel_axes
from dxonnx.backends.onnx.graph.ending import origin
from dxonnx.backends.onnx.graph.query import (
    ancestors,
    name_of,
    quantisation,
    reads,
    reduced_axes,
    varying_values,
)

_IN_PLACE = operators.UNARY | operators.BROADCASTING | operators.CONVERSIONS
_PASSED = _IN_PLACE | operators.NORMALISATIONS | operators.REARRANGEMENTS
_LONGEST_ACTIVATION = 16  # nodes


@dataclass(frozen=True)
class _Step:
    """Nodes that turn one tensor into one other, with no branch leading out of them."""

    nodes: list[ir.Node]
    activates: bool

    @property
    def output(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    def is_only(self, family: frozenset[str]) -> bool:
        return all(node.op_type in family for node in self.nodes)


def find_layers(graph: ir.Graph, shapes: Shapes, endings: Sequence[Ending]) -> tuple[Layer, ...]:
    """The layers that lead to some outputs, in the order in which they run."""
    return _Finder(graph, shapes, endings).layers() if endings else ()


class _Finder:
    def __init__(self, graph: ir.Graph, shapes: Shapes, endings: Sequence[Ending]) -> None:
        values = ir.convenience.create_value_mapping(graph)
        positions = {node: position for position, node in enumerate(graph)}
        ends = [values[each.logits] for each in endings]
        places = [positions[node] if (node := end.producer()) else -1 for end in ends]
        ending = endings[places.index(max(places))]  # the last layers are named after this one
        self.shapes = shapes
        self.logits = values[ending.logits]
        self.squashed = values[ending.squashed] if ending.squashed else None
        self.squash = ending.squash
        self.varying = varying_values(graph)
        self.axes = channel_axes(graph, shapes, self.varying)
        needed = ancestors(ends)
        self.order = {node: position for node, position in positions.items() if node in needed}
        self.used = {*ends, *(value for node in needed for value in reads(node))}
        self.absorbed: set[ir.Node] = set()

    def layers(self) -> tuple[Layer, ...]:
        kinds: dict[ir.Value, str] = {}
        learned: set[ir.Value] = set()  # downstream of weights; what comes before is preprocessing
        for node in self.order:
            output = self._output(node)
            if output is None:
                continue
            kind = self._weighted_kind(node)
            is_learned = not learned.isdisjoint(node.inputs)
            if kind or is_learned:
                learned.update(node.outputs)
            if node in self.absorbed:
                continue
            if node.op_type in operators.POOLS or (is_learned and self._pools(node)):
                kind = "pool"
            if kind or is_learned:
                end, activated, nodes = self._follow(output, node.op_type in operators.ACTIVATIONS)
                if kind == "pool" and not activated:
                    kinds.setdefault(output, kind)
                elif kind or activated:
                    kinds.setdefault(end, kind or "activation")
                    self.absorbed.update(nodes)
        if not kinds:
            return ()
        ends = sorted(kinds, key=lambda value: self.order[_producer(value)])
        if origin(self.logits) not in map(origin, ends) and self._size(self.logits):
            ends.append(self.logits)
        kinds[ends[-1]] = "output"
        if self.squashed is not None and self._size(self.squashed):
            kinds[ends[-1]], kinds[self.squashed] = "logits", str(self.squash)
            ends.append(self.squashed)
        names = _numbered([kinds[end] for end in ends])
        return tuple(self._layer(name, end) for name, end in zip(names, ends, strict=True))

    def _size(self, value: ir.Value) -> int:
        shape = self.shapes.get(name_of(value))
        return 0 if shape is None else math.prod(shape)

    def _channels(self, value: ir.Value) -> int | None:
        return self.shapes[name_of(value)][self.axes[value]] if value in self.axes else None

    def _output(self, node: ir.Node) -> ir.Value | None:
        """The node's main result, if that changes with the input."""
        outputs = node.outputs[1:] if node.op_type == "LinearClassifier" else node.outputs
        used = (v for v in outputs if v in self.used)
        return next((v for v in used if v in self.varying and self._size(v)), None)

    def _consumers(self, value: ir.Value) -> set[ir.Node]:
        return {
            node
            for node in value.consumers()
            if node in self.order and node.outputs[0] in self.varying
        }

    def _weighted_kind(self, node: ir.Node) -> str | None:
        if node.op_type in operators.CONVOLUTIONS:
            return "conv"
        if node.op_type in operators.RECURRENT:
            return node.op_type.removeprefix("DynamicQuantize").lower()
        if node.op_type in operators.LINEAR_MODELS:
            return "dense"
        if node.op_type in operators.MATRIX_PRODUCTS:
            factors = node.inputs[:4:3] if node.op_type.startswith("Q") else node.inputs[:2]
            return None if self.varying.issuperset(factors) else "dense"
        return None

    def _pools(self, node: ir.Node) -> bool:
        """Whether this is global pooling written as a reduction, and not part of a norm."""
        source = node.inputs[0] if node.op_type in ("ReduceMean", "ReduceMax") else None
        if source is None or source not in self.axes:
            return False
        reduced = reduced_axes(node, len(self.shapes[name_of(source)]))
        if reduced is None or self.axes[source] in reduced:
            return False
        squares = _producer(source).op_type == "Pow"
        return not squares and all(user.op_type != "Sub" for user in node.outputs[0].consumers())

    def _follow(self, start: ir.Value, activated: bool) -> tuple[ir.Value, bool, list[ir.Node]]:
        """A layer's output, whether it has an activation, and the nodes that lead there."""
        end = value = start
        taken: list[ir.Node] = []
        passed: list[ir.Node] = []
        gated = False
        while value is not self.logits and (step := self._step(value)):
            if step.is_only(operators.CONVERSIONS):
                belongs = value is end
            elif step.is_only(operators.REARRANGEMENTS):
                belongs = False
            elif self._channels(step.output) != self._channels(start):
                if step.activates:  # on a flattened tensor, so its neurons are others
                    break
                belongs = False
            elif not activated or step.activates or (gated and self._rescales(step)):
                belongs = True
                activated, gated = activated or step.activates, len(step.nodes) > 1
            else:
                break
            value = step.output
            passed += step.nodes
            if belongs:
                end, taken = value, list(passed)
        return end, activated, taken

    def _rescales(self, step: _Step) -> bool:
        """The last factor of GELU or hard-swish comes after its two branches have met."""
        return step.is_only(frozenset({"Mul", "Div"})) and all(
            self._size(value) <= 1 for value in self._outside(step.nodes[0], self.varying)
        )

    @staticmethod
    def _outside(node: ir.Node, inside: set[ir.Value]) -> list[ir.Value]:
        return [value for value in node.inputs if value is not None and value not in inside]

    def _step(self, start: ir.Value) -> _Step | None:
        inside, waiting = {start}, self._consumers(start)
        nodes: list[ir.Node] = []
        activates = False
        while waiting and len(nodes) < _LONGEST_ACTIVATION:
            node = min(waiting, key=self.order.__getitem__)
            waiting.remove(node)
            output = node.outputs[0]
            if node.op_type not in _PASSED or self._size(output) != self._size(start):
                return None
            # Dynamic quantisation multiplies by a single number that varies; that is no branch.
            joined = [v for v in self._outside(node, inside) if v in self.varying]
            if any(self._size(value) > 1 for value in joined):
                is_residual = node.op_type in operators.ADDITIONS and not nodes and not waiting
                return _Step([node], False) if is_residual else None
            nodes.append(node)
            chooses = node.op_type == "Where" and node.inputs[0] in inside  # by its own sign
            activates = activates or chooses or node.op_type in operators.ACTIVATIONS
            if not waiting:
                return _Step(nodes, activates)
            inside.add(output)
            waiting |= self._consumers(output)
        return None

    def _layer(self, name: str, value: ir.Value) -> Layer:
        shape = self.shapes[name_of(value)] or (1,)
        first = axis = self.axes.get(value, len(shape) - 1)
        if _producer(value).op_type in operators.RECURRENT and shape[-2] == 1:
            first = axis - 2  # the two directions have neurons of their own
        parts = shape[:first], shape[first : axis + 1], shape[axis + 1 :]
        outer, size, inner = map(math.prod, parts)
        return Layer(
            name, size, name_of(value), outer, inner, *quantisation(value), (first, axis + 1)
        )


def _producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None  # only computed tensors are asked about
    return node


def _numbered(kinds: list[str]) -> list[str]:
    """conv1, pool1, conv2...: the names of exported tensors are long or mean nothing."""
    seen: Counter[str] = Counter()
    names = []
    for kind in kinds:
        seen[kind] += 1
        names.append(kind if kind in FINAL_LAYERS else f"{kind}{seen[kind]}")
    return names
