"""Group a graph's nodes into layers, which stay the same whatever an exporter folds or fuses.

A layer is one operator with all that only adjusts, rearranges or rounds its result. So Conv,
BatchNormalization and Relu are one layer, as are Conv, QuantizeLinear and DequantizeLinear.
"""

from onnx.numpy_helper import to_array

from dxonnx.backends.onnx.graph import operators
from dxonnx.tools.blame.graph import Graph, Node, inlined

_FOLLOWERS = (
    operators.UNARY
    | operators.BROADCASTING
    | operators.REARRANGEMENTS
    | operators.CONVERSIONS
    | {"BatchNormalization", "DynamicQuantizeLinear"}
)
_SELECTING = operators.SELECTIONS | {"TopK"}


class Structure:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.head = {name: name for name in graph.inputs}  # of each tensor's layer
        self.selected: set[str] = set()  # tensors whose size or order depends on the values
        for key, node in graph.nodes.items():
            sources = [name for name in graph.reads[key] if name in self.head]
            if key not in graph.varying or not sources:
                continue
            heads = {self.head[name] for name in sources}
            follows = len(heads) == 1 and (node.op_type in _FOLLOWERS or self._keeps_scale(key))
            # A scale that is computed from the input counts as a weight.
            outputs = node.output[: 1 if node.op_type == "DynamicQuantizeLinear" else None]
            self.head |= dict.fromkeys(filter(None, outputs), heads.pop() if follows else key)
            if node.op_type in _SELECTING or not self.selected.isdisjoint(sources):
                self.selected.update(outputs)
        # The tensors that leave their layer, in order, with the kinds of layer that read them.
        self.exits: dict[str, set[str]] = {}
        for name, head in self.head.items():
            readers = {self.head.get(key, head) for key in self._readers(name)} - {head}
            is_output = name in graph.outputs
            if (readers or is_output) and name not in self.selected and name in graph.producer:
                self.exits[name] = set(map(self.family, readers))
                if is_output:
                    self.exits[name].add("output")
        for name in list(self.exits):
            if graph.op_type(name) == "DynamicQuantizeLinear":
                del self.exits[name]

    def family(self, tensor: str) -> str:
        """The kind of operator at the head of a tensor's layer."""
        op_type = self.graph.op_type(self.head[tensor])
        if op_type in operators.CONVOLUTIONS:
            return "Conv"
        if op_type == "GatherBlockQuantized":
            return "Gather"
        return "MatMul" if op_type in operators.MATRIX_PRODUCTS else op_type

    def root(self, tensor: str) -> str:
        """The tensor of which this one is only a rounded or converted form."""
        while self.graph.op_type(tensor) in operators.CONVERSIONS:
            tensor = self.graph.nodes[self.graph.producer[tensor]].input[0]
        return tensor

    def _readers(self, tensor: str) -> list[str]:
        """Dynamic quantisation belongs to the layers that read its result."""
        graph, found = self.graph, []
        for key in graph.readers.get(tensor, ()):
            is_dynamic = graph.op_type(key) == "DynamicQuantizeLinear"
            found += graph.readers.get(key, []) if is_dynamic else [key]
        return found

    def _keeps_scale(self, key: str) -> bool:
        """Whether a node, such as a MaxPool, is quantised with the scale of its input. A wrong
        scale there could not be undone on either side alone."""
        graph = self.graph
        source = graph.nodes[key].input[0]
        if graph.op_type(source) != "DequantizeLinear" or graph.op_type(key) in operators.WEIGHTED:
            return False
        scale = self._scale(graph.nodes[source])
        after = [graph.nodes[reader] for reader in graph.readers.get(key, ())]
        return any(
            node.op_type == "QuantizeLinear" and self._scale(node) == scale for node in after
        )

    def _scale(self, node: Node) -> str | bytes:
        """Its value where that is stored, since some quantisers repeat it under other names."""
        stored = self.graph.weights.get(node.input[1])
        return node.input[1] if stored is None else to_array(inlined(stored)).tobytes()
