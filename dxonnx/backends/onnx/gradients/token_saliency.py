"""How much each token of a text matters to a model: the gradient's norm at its embedding."""

from contextlib import suppress

import numpy as np
import onnx_ir as ir
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.trace import as_tensors
from dxonnx.backends.gradients.twin import summary
from dxonnx.backends.onnx.gradients.bfloat16 import has_bfloat16
from dxonnx.backends.onnx.gradients.twin import converted
from dxonnx.backends.onnx.graph.edit import Builder
from dxonnx.backends.onnx.graph.ending import read_ending
from dxonnx.backends.onnx.graph.query import name_of
from dxonnx.backends.onnx.runtime.network import GraphNetwork
from dxonnx.portable.arrays import Array, Tensors, count_of

_OFFSET = "dxonnx_embedding_offset"
_PASSED = {"Cast", "Identity", "Reshape"}
_ROUGH_BYTES = 2**24  # a smaller model's time goes to calls, of which bfloat16 adds some


class TokenSaliency:
    """Token ids have no gradient, so the graph gets an input of zeros that is added to their
    embeddings. It runs on the CPU, once per seed, and only orders the words to try."""

    def __init__(self, network: GraphNetwork, ids: str, output: str) -> None:
        """Raises NoGradientError for a graph in which this cannot be done."""
        self._network, self._ids, self._is_rough = network, ids, False
        try:
            values = {value.name: value for value in network.structure.outputs}
            model = network.graph([read_ending(values[output]).logits])
            self._width = _add_offset(model, ids, network)
            self._names = [name_of(value) for value in model.graph.inputs]
            self._module = converted(model, "cpu")
            self._gradient(network.probes[0])
        except NoGradientError:
            raise
        except Exception as error:  # a vendor's graph can fail in torch in any way
            raise NoGradientError(summary(error)) from error
        is_heavy = network.precision == "float32" and network.backend.cost >= _ROUGH_BYTES
        self._is_rough = is_heavy and has_bfloat16("cpu")

    def __call__(self, texts: Tensors) -> Array | None:
        """A number per text and position, or `None` if the gradient says nothing."""
        with suppress(Exception):  # such as a length that the converted graph cannot take
            if np.isfinite(norms := self._gradient(texts)).all() and norms.any():
                return norms
        if not self._is_rough:
            return None
        self._is_rough = False  # the type may be the cause
        return self(texts)

    def _gradient(self, texts: Tensors) -> Array:
        """Of the lead of the highest score over the next, or of the only score."""
        inputs, count = as_tensors(self._network.one_run(texts), (), "cpu"), count_of(texts)
        inputs[_OFFSET] = offset = torch.zeros(*inputs[self._ids].shape, self._width)
        with torch.enable_grad():
            offset.requires_grad_()
            with torch.autocast("cpu", enabled=self._is_rough):
                scores = self._module(*(inputs[name] for name in self._names))[0]
            rows = scores.reshape(max(count, self._network.inputs_per_run), -1)[:count]
            best = rows.topk(min(2, rows.shape[1])).values
            (gradient,) = torch.autograd.grad(best[:, 0].sum() - best[:, 1:].sum(), offset)
        return gradient.reshape(-1, *gradient.shape[-2:])[:count].norm(dim=2).numpy()


def _add_offset(model: ir.Model, ids: str, network: GraphNetwork) -> int:
    """Returns the width of the embeddings."""
    graph = model.graph
    sources, shape = {v for v in graph.inputs if v.name == ids}, network.shapes[ids]
    for node in graph:
        if node.op_type in _PASSED and node.inputs[0] in sources:
            sources.add(node.outputs[0])
        elif node.op_type == "Gather" and node.inputs[1] in sources:
            vectors, typed = node.outputs[0], node.inputs[0]
            for user in vectors.consumers():
                if user.op_type == "DequantizeLinear":
                    vectors, typed = user.outputs[0], user.inputs[1]
            *sides, width = network.shapes[name_of(vectors)]
            if tuple(sides) != shape or typed is None or typed.const_value is None:
                continue
            kind = ir.TensorType(typed.const_value.dtype)
            offset = ir.Value(
                name=_OFFSET, type=kind, shape=ir.Shape([*[None] * len(sides), width])
            )
            graph.inputs.append(offset)
            uses, moved = list(vectors.uses()), Builder(model).add("Add", [vectors, offset])
            for use in uses:
                use.node.replace_input_with(use.idx, moved)
            graph.sort()
            return width
    raise NoGradientError("its table of embeddings was not found")
