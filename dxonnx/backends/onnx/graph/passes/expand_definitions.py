"""Replace operators that ONNX defines in terms of others with that definition."""

from collections.abc import Callable

import onnx
import onnx_ir as ir

from dxonnx.backends.onnx.graph.passes.splice import Site


def expand_definitions(model: ir.Model, native: Callable[[ir.Node], bool]) -> bool:
    """Expand the nodes that are not `native`, and say whether there were any."""
    expanded = False
    for node in list(model.graph):
        if node.domain or native(node):
            continue
        if function := _definition(node, model.opset_imports[""]):
            site = Site(node)
            site.replace(site.splice(ir.serde.deserialize_function(function).graph, node.inputs)[1])
            expanded = True
    return expanded


def _definition(node: ir.Node, opset: int) -> onnx.FunctionProto | None:
    if not onnx.defs.has(node.op_type, opset) or node.op_type in ("Bernoulli", "SequenceMap"):
        return None  # these two would only bring in other operators that have no gradient
    schema = onnx.defs.get_schema(node.op_type, opset)
    call = ir.serde.serialize_node(node)
    plain = schema.function_opset_versions  # type: ignore[attr-defined]
    contextual = schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
    if not plain and not contextual:
        return None
    versions = plain or contextual
    version = max((v for v in versions if v <= opset), default=min(versions))
    if plain:
        body = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [_type(value).SerializeToString() for value in node.inputs]
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, call.SerializeToString(), types
        )
    function = onnx.FunctionProto.FromString(body)
    values = {
        name: a.default_value for name, a in schema.attributes.items() if a.default_value.type
    }
    values |= {attribute.name: attribute for attribute in call.attribute}
    for inner in function.node:
        _bind_attributes(inner, values)
    # A definition lists the optional outputs that this node has not asked for, but never sets them.
    defined = {name for inner in function.node for name in inner.output}
    function.input.extend(name for name in function.output if name not in defined)
    return function if function.node else None


def _type(value: ir.Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    shape = None
    if value.shape is not None:
        shape = [size if isinstance(size, int) else None for size in value.shape]
    # Inference stops at another vendor's operator, and those nearly always give floats.
    return onnx.helper.make_tensor_type_proto(value.dtype or ir.DataType.FLOAT, shape)


def _bind_attributes(node: onnx.NodeProto, values: dict[str, onnx.AttributeProto]) -> None:
    for attribute in list(node.attribute):
        if attribute.ref_attr_name in values:
            name = attribute.name
            attribute.CopyFrom(values[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            node.attribute.remove(attribute)
        else:
            for inner in attribute.g.node:
                _bind_attributes(inner, values)
