"""A graph's inputs and outputs, and the graph with the inputs that take no seeds held fixed."""

from contextlib import suppress

import numpy as np
import onnx
import onnx_ir as ir

from dxonnx.backends.base import Port
from dxonnx.backends.interface import Interface
from dxonnx.backends.onnx.graph.categories import is_split_into_words, listed_categories
from dxonnx.backends.onnx.graph.edit import Builder, forget_shapes
from dxonnx.backends.onnx.graph.input_scale import input_quantisation
from dxonnx.backends.onnx.graph.load import ModelFile
from dxonnx.backends.onnx.graph.passes.inline_functions import inline_functions
from dxonnx.backends.onnx.graph.query import attribute, name_of

WEIGHTS_APART_IR_VERSION = 4  # before it, every initializer must also be an input
_POST_TRANSFORMS = {"SOFTMAX": "Softmax", "LOGISTIC": "Sigmoid"}
_TYPE_NAMES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()} | {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """Exporters write a dynamic dimension as a name, as -1, as 0 or not at all."""
    dims = value.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in dims)


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs without the weights, which MXNet and old exporters list among them."""
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {tensor.values.name for tensor in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in weights]


def working_graph(file: ModelFile, interface: Interface) -> ir.Model:
    """A copy that computes the same from the seeds' inputs, in the plain form that rewrites expect.

    Its tensors have the same names on every call.
    """
    model = file.graph()
    graph = model.graph
    model.ir_version = max(model.ir_version, WEIGHTS_APART_IR_VERSION)
    for value in list(graph.inputs):
        if value.name not in interface.names:
            graph.inputs.remove(value)
        if (contents := interface.fixed.get(name_of(value))) is not None:
            if contents.dtype == object:  # text, which onnx_ir stores as bytes
                text = np.char.encode(contents.astype(str), "utf-8")
                value.const_value = ir.StringTensor(text, name=value.name)
            else:
                value.const_value = ir.tensor(contents, name=value.name)
            value.shape = ir.Shape(contents.shape)
            graph.register_initializer(value)
    inline_functions(model)
    _split_linear_classifiers(model)
    forget_shapes(graph)
    graph.sort()
    return model


def _split_linear_classifiers(model: ir.Model) -> None:
    """Gives scikit-learn's linear models a Softmax or Sigmoid node, so their logits show."""
    for node in [node for node in model.graph if node.op_type == "LinearClassifier"]:
        op_type = _POST_TRANSFORMS.get(attribute(node, "post_transform"))
        # With one row of weights the operator invents the second column, in its own way.
        if op_type is None or len(attribute(node, "intercepts", ())) < 2:
            continue
        builder = Builder(model)
        node.attributes["post_transform"] = ir.AttrString("post_transform", "NONE")
        logits = node.outputs[1]
        uses = list(logits.uses())
        scores = builder.add(op_type, [logits])
        for use in uses:
            use.node.replace_input_with(use.idx, scores)
        logits.name, scores.name = scores.name, logits.name
        if logits.is_graph_output():
            model.graph.outputs[model.graph.outputs.index(logits)] = scores


def port_of(value: onnx.ValueInfoProto, graph: onnx.GraphProto | None = None) -> Port:
    """With its `graph`, an input also gets the categories that are listed for it."""
    tensor, name = value.type.tensor_type, value.name
    if not tensor.elem_type:
        is_zipmap = value.type.sequence_type.elem_type.HasField("map_type")
        kind = (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
        return Port(name, None, None, type="map" if is_zipmap else kind)
    dtype = None
    with suppress(KeyError):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = declared_shape(value) if tensor.HasField("shape") else None
    axis_names = tuple(dim.dim_param for dim in tensor.shape.dim)
    categories = listed_categories(graph, value) if graph else ((), False)
    kind = _TYPE_NAMES.get(tensor.elem_type, "unknown")
    scaled = input_quantisation(graph, name) if graph and kind in ("int8", "uint8") else None
    # Beside other inputs or other cells, a text is one column of a table.
    is_text = False
    if graph and len(real_inputs(graph)) == 1 and set((shape or ())[1:]) <= {1}:
        is_text = is_split_into_words(graph, value)
    return Port(name, dtype, shape, axis_names, *categories, scaled or (1.0, 0.0), kind, is_text)
