"""What an ONNX graph adds to running a model: facts, batches, layers and a gradient."""

# mypy takes a cached property to be read-only, and so unfit to replace a plain default.
# mypy: disable-error-code="override"

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

from dxonnx.backends.base import Batching, NoGradientError, Run
from dxonnx.backends.differentiation import OwnGradient
from dxonnx.backends.facts import Facts
from dxonnx.backends.layers import Layer
from dxonnx.backends.network import Saliency
from dxonnx.backends.onnx.facts import GraphFacts
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.ending import read_ending
from dxonnx.backends.onnx.graph.extent import fixed_size_ends, weighted_nodes
from dxonnx.backends.onnx.graph.faults import known_fault
from dxonnx.backends.onnx.graph.layers import find_layers
from dxonnx.backends.onnx.graph.query import ancestors, constant, name_of, varying_values
from dxonnx.backends.onnx.graph.splits import TREES, tree_splits
from dxonnx.backends.onnx.graph.statistics import reduce_to_channels
from dxonnx.backends.onnx.runtime.network import GraphNetwork
from dxonnx.core.config import Device
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.base import Decoder

if TYPE_CHECKING:
    from dxonnx.backends.gradients.trace import Gradient

CONVERTED = Path(__file__).with_name("converted.txt")
_FIRST_NODES = 6  # from the first with weights: enough for its bias, norm, activation and rounding
_LARGEST_WEIGHTS = 8  # enough to tell one architecture from another
_KEEP_IDS = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Flatten"}


class OnnxNetwork(GraphNetwork, OwnGradient):
    @cached_property
    def facts(self) -> Mapping[str, Facts]:
        varying, outputs = varying_values(self.structure), self.structure.outputs
        return {name_of(each): GraphFacts(each, each in varying, self) for each in outputs}

    @cached_property
    def takes_batches(self) -> bool:
        return next(self.batched_graphs(self.outputs, []), ("loop",))[0] == "native"

    def batched(self, outputs: list[str], obstacles: list[str]) -> Iterator[tuple[Batching, Run]]:
        tensors = [self.facts[name].ending.tensor for name in outputs]  # not a ZipMap's
        for batching, model in self.batched_graphs(tensors, obstacles):
            if batching == "native" and tensors == outputs and not self.interface.fixed:
                yield batching, partial(self.run_batch, outputs=outputs)
                continue
            with suppress(ModelError):
                yield batching, self.open(model).run

    def find_layers(self, ends: Sequence[str], others: Sequence[str] = ()) -> tuple[Layer, ...]:
        graph = self.structure
        values = {name_of(value): value for value in graph.outputs}
        last = [values[name] for name in ends]
        if not last or not weighted_nodes(values[name] for name in others) <= weighted_nodes(last):
            last = fixed_size_ends(graph)
            if weighted_nodes(graph.outputs) - weighted_nodes(last):
                self.warnings.append(
                    "Its coverage leaves out the layers whose size depends on the input's values, "
                    "such as those that run once per detection."
                )
        return find_layers(graph, self.shapes, [read_ending(value) for value in last])

    def reader(self, tensors: Sequence[str], exact: bool = False) -> Run:
        return (self.open_reference if exact else self.open)(self.graph(tensors)).run

    def statistics(self, layers: Sequence[Layer]) -> Run:
        model = self.graph([layer.tensor for layer in layers])
        reduce_to_channels(model, layers, 1)
        return self.open(model).run

    def batched_statistics(self, layers: Sequence[Layer]) -> Iterator[tuple[Batching, Run]]:
        for batching, model in self.batched_graphs([layer.tensor for layer in layers], []):
            reduce_to_channels(model, layers, self.inputs_per_run)
            with suppress(ModelError):
                yield batching, self.open(model).run

    def differentiate(
        self, decoder: Decoder, layers: Sequence[Layer], device: Device
    ) -> "Gradient":
        nodes = ancestors(v for v in self.structure.outputs if v.name in decoder.outputs)
        if trees := sorted({f"{n.domain}.{n.op_type}" for n in nodes if n.op_type in TREES}):
            raise NoGradientError(f"unsupported operator: {', '.join(trees)}", tuple(trees))
        from dxonnx.backends.onnx.gradients import differentiate

        try:
            return differentiate(self, decoder, layers, device)
        except ModelError as error:
            cause = known_fault(self.file.proto(), str(error)) or error
            raise NoGradientError(f"it could not be checked: {cause}") from error

    @cached_property
    def has_every_converter(self) -> bool:
        """By a list of their names, since the converters themselves import torch."""
        known = {"Constant", *CONVERTED.read_text(encoding="utf-8").split()}
        return all(f"{n.domain}.{n.op_type}".lstrip(".") in known for n in self.structure)

    def saliency(self, ids: str, output: str) -> Saliency:
        from dxonnx.backends.onnx.gradients.token_saliency import TokenSaliency

        return TokenSaliency(self, ids, output)

    @cached_property
    def tree_splits(self) -> Mapping[str, tuple[Array, Array]]:
        return tree_splits(self.structure)

    @cached_property
    def first_tensors(self) -> Sequence[str]:
        varying = varying_values(self.structure)
        nodes = (node for node in self.structure if node.outputs[0] in varying)
        weighted = dropwhile(lambda node: node.op_type not in operators.WEIGHTED, nodes)
        return [name for n in islice(weighted, _FIRST_NODES) if (name := name_of(n.outputs[0]))]

    @cached_property
    def weight_sizes(self) -> Sequence[int]:
        graph = self.file.proto().graph
        constants = [a.t for n in graph.node if n.op_type == "Constant" for a in n.attribute]
        shapes = [tensor.dims for tensor in (*graph.initializer, *constants)]
        sizes = (math.prod(dims) for dims in shapes if sum(n > 1 for n in dims) > 1)
        return sorted(sizes)[-_LARGEST_WEIGHTS:]

    def looks_up(self, name: str) -> bool:
        graph, ids = self.file.proto().graph, {name}
        tables = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 2}
        for node in graph.node:
            if node.op_type in _KEEP_IDS and node.input[0] in ids:
                ids.add(node.output[0])
            elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] in ids:
                return True
        return False

    @cached_property
    def quantises_dynamically(self) -> bool:
        return any(n.op_type in operators.DYNAMIC_QUANTISERS for n in self.structure.all_nodes())

    @cached_property
    def takes_left_padding(self) -> bool:
        """GroupQueryAttention is told only how long each text is."""
        return all(node.op_type != "GroupQueryAttention" for node in self.structure.all_nodes())

    @cached_property
    def trains_dropout(self) -> bool:
        for node in self.structure.all_nodes():
            if node.op_type == "Dropout" and len(node.inputs) == 3:
                ratio, mode = map(constant, node.inputs[1:])
                if mode is not None and mode.any() and (ratio is None or ratio.any()):
                    return True
        return False
