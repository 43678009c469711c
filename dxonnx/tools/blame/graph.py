"""A model's graph in the form in which pieces of it are run alone, or joined to another's."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import onnx
from onnx import helper

from dxonnx.backends.device import resolve_device
from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.interface import real_inputs
from dxonnx.backends.onnx.graph.weights import all_nodes, external_bytes, serialise
from dxonnx.backends.onnx.runtime import Session
from dxonnx.core.config import Optimization
from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.tools.blame.lowering import lower

Node = onnx.NodeProto


class Graph:
    """Nodes go by their first output here, since their own names may be missing or repeated."""

    def __init__(self, model: Model, proto: onnx.ModelProto, prefix: str = "") -> None:
        """`prefix` is put before the name of every tensor, which keeps two graphs apart."""
        self.model, self.proto, self.prefix = model, proto, prefix
        graph, source = proto.graph, onnx_file(model.file, "blame").proto()
        named = {_key(node): node.name for node in source.graph.node}
        for node in graph.node:
            node.name = named.get(_key(node), node.name if source.functions else "")
        self.unnamed = {prefix + key for key, name in named.items() if not name}
        self.labels = {
            prefix + _key(node): node.name or _key(node)
            for node in graph.node
            if node.name or _key(node) in named
        }
        if prefix:
            _add_prefix(graph, prefix)
        self.lowered = lower(graph, self.labels)
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [value.name for value in real_inputs(graph)]
        self.outputs = [value.name for value in graph.output]
        self.nodes = {_key(node): node for node in graph.node}
        self.producer = {name: key for key, node in self.nodes.items() for name in node.output}
        self.producer.pop("", None)
        self.reads = {key: reads(node) for key, node in self.nodes.items()}
        self.readers: dict[str, list[str]] = {}
        self.varying = set(self.inputs)  # unlike weights and shapes
        for key, node in self.nodes.items():
            if node.op_type in operators.SHAPE_READERS:
                continue
            for name in self.reads[key][: 1 if node.op_type == "CastLike" else None]:
                self.readers.setdefault(name, []).append(key)
                if name in self.varying:
                    self.varying.update(filter(None, node.output))
        self._order = {key: at for at, key in enumerate(self.nodes)}

    def op_type(self, tensor: str) -> str:
        return self.nodes[self.producer[tensor]].op_type if tensor in self.producer else ""

    def weighted(self, keys: Iterable[str]) -> set[str]:
        """Those of the nodes that apply weights to the input, unlike a product in attention."""
        return {
            key
            for key in keys
            if key in self.varying
            and self.op_type(key) in operators.WEIGHTED
            and (len(self.reads[key]) == 1 or not self.varying.issuperset(self.reads[key][:2]))
        }

    def cone(self, ends: Iterable[str], stops: Container[str], shapes: bool = True) -> list[str]:
        """The nodes, in order, that compute `ends` from `stops`. Without `shapes`, it leaves out
        those whose results are only measured."""
        found: set[str] = set()
        pending = list(ends)
        while pending:
            key = self.producer.get(pending.pop())
            if key is not None and key not in found:
                found.add(key)
                if shapes or self.nodes[key].op_type not in operators.SHAPE_READERS:
                    pending += [name for name in self.reads[key] if name not in stops]
        return sorted(found, key=self._order.__getitem__)

    def values(self, weight: str) -> Array:
        return onnx.numpy_helper.to_array(inlined(self.weights[weight]))

    def names(self, keys: Iterable[str]) -> list[str]:
        """What the file calls these nodes."""
        return list(dict.fromkeys(self.labels[key] for key in keys if key in self.labels))

    def feed(self, seed: Array) -> Tensors:
        feed = self.model.network.feed(next(self.model.encoder.singly(seed[None])))
        return {self.prefix + name: tensor for name, tensor in feed.items()}

    def piece(self, ends: Sequence[str], given: Mapping[str, Array]) -> tuple[Session, list[str]]:
        """A session that computes `ends` just as the nodes say, and what it needs of `given`."""
        keys = self.cone(ends, given)
        made = {name for key in keys for name in self.nodes[key].output}
        read = dict.fromkeys(name for key in keys for name in self.reads[key] if name not in made)
        fed = [name for name in read if name in given]
        types = [helper.np_dtype_to_tensor_dtype(given[name].dtype) for name in fed]
        graph = helper.make_graph(
            [self.nodes[key] for key in keys],
            "piece",
            [helper.make_tensor_value_info(*each, None) for each in zip(fed, types, strict=True)],
            [onnx.ValueInfoProto(name=name) for name in ends],
            [self.weights[name] for name in read if name in self.weights],
        )
        proto = onnx.ModelProto(
            graph=graph, ir_version=self.proto.ir_version, opset_import=self.proto.opset_import
        )
        return self.open(proto, "none"), fed

    def every_tensor(self, feeds: Sequence[Tensors]) -> Iterator[Tensors]:
        """Showing a tensor keeps onnxruntime from fusing nodes, so no verdict rests on this."""
        ends = [
            name
            for name in self.producer
            if name in self.varying and self.op_type(name) not in operators.NOT_TENSORS
        ]
        session, fed = self.piece(ends, feeds[0])
        for feed in feeds:
            run = zip(ends, session.run({name: feed[name] for name in fed}), strict=True)
            yield feed | {name: tensor for name, tensor in run if hasattr(tensor, "dtype")}

    def open(self, proto: onnx.ModelProto, optimization: Optimization | None = None) -> Session:
        """A session with this model's settings. It takes over `proto`."""
        config = self.model.config
        prepack = optimization is None  # a hybrid must round as the file does
        if optimization is None:
            # onnxruntime's optimiser can crash on a rewritten graph that has subgraphs.
            is_nested = len(list(all_nodes(proto))) > len(proto.graph.node)
            optimization = "none" if is_nested else config.optimization
        provider = resolve_device("cuda" if self.model.network.on_gpu else "cpu").name
        exact_int8 = config.exact_int8 and optimization != "none"
        path = self.model.file.path
        try:
            serialised = serialise(proto)
            return Session(serialised, path, provider, optimization, exact_int8, prepack=prepack)
        except ModelError as error:
            cause = str(error).removeprefix(f"{path}: onnxruntime rejects the file: ")
            raise ModelError(
                f"{path}: runs whole, but not in the parts that blame needs: {cause}"
            ) from error


def reads(node: Node) -> list[str]:
    """A node's inputs, with what its subgraphs take from around them."""
    names = list(filter(None, node.input))
    for body in bodies(node):
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        names += [name for inner in body.node for name in reads(inner) if name not in own]
    return names


def bodies(node: Node) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def inlined(tensor: onnx.TensorProto) -> onnx.TensorProto:
    """A weight with its bytes in it."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return tensor
    content = external_bytes(tensor)
    return onnx.TensorProto(
        name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=content
    )


def _key(node: Node) -> str:
    return next(filter(None, node.output), "")


def _add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        each.name = prefix + each.name
    for node in graph.node:
        node.input[:] = [name and prefix + name for name in node.input]
        node.output[:] = [name and prefix + name for name in node.output]
        for body in bodies(node):
            _add_prefix(body, prefix)
