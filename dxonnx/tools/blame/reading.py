"""Read the graphs of two models in a form in which they can be joined."""

from collections import Counter
from contextlib import suppress

import onnx
import onnx_ir as ir

from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.backends.onnx.graph.interface import WEIGHTS_APART_IR_VERSION, real_inputs
from dxonnx.backends.onnx.graph.passes.inline_functions import inline_functions
from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.tools.blame.graph import Graph, inlined, reads
from dxonnx.tools.blame.lowering import PER_CHANNEL_OPSET, QOPERATORS


def read_pair(reference: Model, candidate: Model) -> tuple[Graph, Graph]:
    """Both graphs at one opset: the later of theirs or, failing that, the earlier."""
    protos = [_read(model) for model in (reference, candidate)]
    stated = {opset_of(proto) for proto in protos} - {0}
    opsets = sorted(stated or [PER_CHANNEL_OPSET], reverse=True)
    if any(node.op_type in QOPERATORS for proto in protos for node in proto.graph.node):
        opsets = [max(opset, PER_CHANNEL_OPSET) for opset in opsets]
    for opset in opsets:
        with suppress(RuntimeError, ValueError, onnx.version_converter.ConvertError):
            first, second = (at_opset(proto, opset) for proto in protos)
            prefix = "reference/"
            while any(name.startswith(prefix) for n in second.graph.node for name in n.output):
                prefix = f"_{prefix}"  # the candidate has been mended before
            return Graph(reference, first, prefix), Graph(candidate, second)
    raise ModelError(
        f"{reference.file.path} has opset {opset_of(protos[0])} and {candidate.file.path} has "
        f"opset {opset_of(protos[1])}, and neither can be converted. Export both at one opset."
    )


def opset_of(proto: onnx.ModelProto) -> int:
    return max((each.version for each in proto.opset_import if not each.domain), default=0)


def at_opset(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    if opset_of(proto) in (0, opset):
        return proto
    converted = onnx.version_converter.convert_version(proto, opset)
    del converted.graph.value_info[:]
    return converted


def _read(model: Model) -> onnx.ModelProto:
    file = onnx_file(model.file, "blame")
    if reason := model.network.no_graph_reason:
        raise ModelError(f"{file.path}: blame needs its graph, but {reason}.")
    graph = file.graph()
    inline_functions(graph)
    graph.graph.sort()
    proto = ir.serde.serialize_model(graph)
    source = file.proto().graph
    for field in ("input", "output", "value_info"):
        proto.graph.ClearField(field)
    proto.graph.input.extend(real_inputs(source))
    proto.graph.output.extend(source.output)
    proto.ir_version = max(proto.ir_version, WEIGHTS_APART_IR_VERSION)
    _lift_constants(proto.graph)
    _reshape_weights(proto.graph)
    return proto


def _lift_constants(graph: onnx.GraphProto) -> None:
    """Some exporters store weights and scales in Constant nodes."""
    outputs = {value.name for value in graph.output}
    for at, node in reversed(list(enumerate(graph.node))):
        is_tensor = node.op_type == "Constant" and node.attribute[0].HasField("t")
        if is_tensor and node.output[0] not in outputs:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[at]


def _reshape_weights(graph: onnx.GraphProto) -> None:
    """Others store a weight in another shape than the one in which it is used."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    uses = Counter(name for node in graph.node for name in reads(node))
    uses.update(value.name for value in graph.output)
    for at, node in reversed(list(enumerate(graph.node))):
        is_stored = len(node.input) == 2 and weights.keys() >= set(node.input)
        if node.op_type == "Reshape" and is_stored and uses[node.input[0]] == 1:
            tensor, shape = (weights[name] for name in node.input)
            dims = onnx.numpy_helper.to_array(inlined(shape)).tolist()
            if min(dims, default=0) > 0:
                tensor.name, tensor.dims[:] = node.output[0], dims
                del graph.node[at]
