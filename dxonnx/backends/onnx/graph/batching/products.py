"""Batching rules for the operators that multiply matrices."""

import string

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph.batching.views import Views
from dxonnx.backends.onnx.graph.query import attribute, operand


def matmul(views: Views, node: ir.Node) -> None:
    second = 3 if node.op_type == "QLinearMatMul" else 1
    left, right = node.inputs[0], node.inputs[second]
    a, b = views.shape(left), views.shape(right)
    by_weights = right not in views.varying and len(b) <= 2
    paired = views.varying.issuperset([left, right]) and len(a) == len(b) > 2 and a[0] == b[0]
    if (by_weights and len(a) > 1) or paired:
        views.fold_node(node)
    elif by_weights:
        views.stack_node(node)
    else:
        rank = max(len(a), len(b), 2)
        if left in views.varying:
            node.replace_input_with(0, views.stacked(left, rank))
        if right in views.varying:
            matrix = b if len(b) > 1 else (*b, 1)
            node.replace_input_with(second, views.view(right, (1,) * (rank - len(matrix)) + matrix))
        views.store(node.outputs[0], node.outputs[0])


def gemm(views: Views, node: ir.Node) -> None:
    left, right, bias = (operand(node, position) for position in range(3))
    by_row = bias is None or views.shape(bias)[:-1] in ((), (1,))
    if by_row and not attribute(node, "transA") and views.varying.isdisjoint([right, bias]):
        views.fold_node(node)
        return
    add = views.builder.add

    def term(value: ir.Value | None, transposed: bool) -> ir.Value:
        if value is not None and value not in views.varying:
            return add("Transpose", [value], {"perm": [1, 0]}) if transposed else value
        stacked = views.stacked(value, 2)
        return add("Transpose", [stacked], {"perm": [0, 2, 1]}) if transposed else stacked

    def times(value: ir.Value, name: str) -> ir.Value:
        factor = attribute(node, name, 1)
        return (
            value
            if factor == 1
            else add("Mul", [value, views.builder.constant(np.array(factor, np.float32))])
        )

    factors = term(left, attribute(node, "transA")), term(right, attribute(node, "transB"))
    result = times(add("MatMul", factors), "alpha")
    if bias is not None:
        result = add("Add", [result, times(term(bias, False), "beta")])
    views.store(node.outputs[0], result, views.shape(node.outputs[0]))


def einsum(views: Views, node: ir.Node) -> None:
    equation = attribute(node, "equation").replace(" ", "")
    terms, arrow, result = equation.partition("->")
    if not arrow:
        views.fold_rows(node)
        return
    runs = next(letter for letter in string.ascii_lowercase if letter not in equation)
    pairs = zip(terms.split(","), node.inputs, strict=True)
    terms = ",".join(runs + term if value in views.varying else term for term, value in pairs)
    node.attributes["equation"] = ir.AttrString("equation", f"{terms}->{runs}{result}")
    views.stack_node(node)


def recurrent(views: Views, node: ir.Node) -> None:
    """The runs join the operator's own batch axis, which is the last but one."""
    builder = views.builder
    for position in 0, 5, 6:  # the sequence and the initial states
        if (value := operand(node, position)) is not None:
            first, _, width = views.shape(value)
            moved = builder.add("Transpose", [views.stacked(value)], {"perm": [1, 0, 2, 3]})
            node.replace_input_with(position, builder.reshape(moved, (first, -1, width)))
    if (lengths := operand(node, 4)) is not None:
        node.replace_input_with(4, views.folded(lengths))
    for value in filter(views.knows, node.outputs):
        shape = views.shape(value)
        split = builder.reshape(value, (*shape[:-2], -1, *shape[-2:]))
        runs = len(shape) - 2
        order = [runs, *range(runs), runs + 1, runs + 2]
        views.store(value, builder.add("Transpose", [split], {"perm": order}), shape)
