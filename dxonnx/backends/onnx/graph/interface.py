"""Which inputs take the seeds, and the graph with every other input held fixed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import onnx
import onnx_ir as ir

from dxonnx.backends.onnx.graph.categories import listed_categories
from dxonnx.backends.onnx.graph.edit import Builder, forget_shapes
from dxonnx.backends.onnx.graph.load import ModelFile
from dxonnx.backends.onnx.graph.passes.inline_functions import inline_functions
from dxonnx.backends.onnx.graph.query import attribute, name_of
from dxonnx.core.config import ModelConfig, did_you_mean
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.layout import InputSpec, is_mask, listing
from dxonnx.core.states import find_states
from dxonnx.portable.arrays import Array, Tensors

WEIGHTS_APART_IR_VERSION = 4  # before it, every initializer must also be an input
_POST_TRANSFORMS = {"SOFTMAX": "Softmax", "LOGISTIC": "Sigmoid"}
_FLOATS: dict[int, Any] = {
    onnx.TensorProto.FLOAT16: np.float16,
    onnx.TensorProto.FLOAT: np.float32,
    onnx.TensorProto.DOUBLE: np.float64,
}


@dataclass(frozen=True)
class Interface:
    """What a model is fed."""

    inputs: tuple[InputSpec, ...]  # those that the seeds feed, the main one first
    fixed: dict[str, Array]
    # The names of the axes of the seeds' inputs, and of each input that one number fills.
    axis_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    held: tuple[InputSpec, ...] = ()  # those in `fixed`
    states: dict[str, str] = field(default_factory=dict)  # the output that each one takes back

    @property
    def names(self) -> list[str]:
        return [spec.name for spec in self.inputs]

    def fitted(self, feeds: Tensors) -> Self:
        """For seeds fed like this: one number fills the axes that it shares with them, and a
        state that they do not give is zero."""
        named = {
            pair
            for name, tensor in feeds.items()
            for pair in zip(self.axis_names.get(name, ()), tensor.shape, strict=False)
        }
        # Some exporters give all open axes one name, which then says nothing.
        sizes = {a: n for a, n in named if a and all(n == m for b, m in named if a == b)}
        unfed = tuple(spec for spec in self.inputs if spec.is_state and spec.name not in feeds)
        fixed = self.fixed | {s.name: np.zeros([n or 1 for n in s.shape], s.dtype) for s in unfed}
        for name in fixed.keys() & self.axis_names.keys():
            axes = zip(self.axis_names[name], fixed[name].shape, strict=True)
            sides = [sizes.get(axis, side) for axis, side in axes]
            fixed[name] = np.full(sides, fixed[name].flat[0], fixed[name].dtype)
        inputs = tuple(spec for spec in self.inputs if spec not in unfed)
        return replace(self, inputs=inputs, fixed=fixed, held=self.held + unfed)


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """Exporters write a dynamic dimension as a name, as -1, as 0 or not at all."""
    dims = value.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in dims)


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs without the weights, which MXNet and old exporters list among them."""
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {tensor.values.name for tensor in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in weights]


def read_interface(file: ModelFile, config: ModelConfig) -> Interface:
    graph = file.proto().graph
    inputs = {value.name: value for value in real_inputs(graph)}
    if not inputs:
        raise ModelError(f"{file.path}: the model has no input.")
    for name in [*config.fixed_inputs, *filter(None, [config.input])]:
        if name not in inputs:
            raise ConfigError(
                f"{file.path}: has no input {name!r}; its inputs are {listing(list(inputs))}."
                + did_you_mean(name, inputs)
            )
    free = [name for name in inputs if name not in config.fixed_inputs]
    if not free or config.input in config.fixed_inputs:
        raise ConfigError(f"{file.path}: the input for the seeds cannot be under fixed_inputs.")
    states = states_of(graph, config.input)
    free.sort(key=lambda name: (name != config.input, is_mask(name), name in states))
    states.pop(free[0], None)
    fixed = {name: _fixed(given, inputs[name], file) for name, given in config.fixed_inputs.items()}
    filled = [name for name, given in config.fixed_inputs.items() if np.ndim(given) == 0]
    axis_names = {
        name: tuple(dim.dim_param for dim in inputs[name].type.tensor_type.shape.dim)
        for name in [*free, *filled]
    }
    specs = {
        name: InputSpec(
            name, declared_shape(v), _dtype(v, file), *listed_categories(graph, v), name in states
        )
        for name, v in inputs.items()
    }
    held = tuple(specs[name] for name in fixed)
    return Interface(tuple(specs[name] for name in free), fixed, axis_names, held, states)


def states_of(graph: onnx.GraphProto, main: str | None) -> dict[str, str]:
    def specs(values: Iterable[onnx.ValueInfoProto]) -> list[InputSpec]:
        types = ((v, _FLOATS.get(v.type.tensor_type.elem_type, object)) for v in values)
        return [InputSpec(v.name, declared_shape(v), np.dtype(kind)) for v, kind in types]

    return find_states(specs(v for v in real_inputs(graph) if v.name != main), specs(graph.output))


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


def _dtype(value: onnx.ValueInfoProto, file: ModelFile) -> np.dtype[Any]:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    except KeyError:
        raise ModelError(f"{file.path}: input {value.name!r} is not a tensor.") from None


def _fixed(given: Any, value: onnx.ValueInfoProto, file: ModelFile) -> Array:
    """One number fills the input; a list is taken as it is, with or without the batch axis."""
    dtype, declared = _dtype(value, file), declared_shape(value)
    try:
        contents = np.array(given, dtype)
        if dtype.kind in "iub" and not np.array_equal(contents, given):
            raise ValueError("not whole")
        if not value.type.tensor_type.HasField("shape"):
            return contents
        sides = (1,) * (len(declared) - contents.ndim) + contents.shape
        shape = [dim or side for dim, side in zip(declared, sides, strict=True)]
        return np.broadcast_to(contents, shape).copy()
    except (ValueError, TypeError, OverflowError):
        wanted = ", ".join(str(dim or "?") for dim in declared)
        raise ConfigError(
            f"{file.path}: the value of {value.name!r} under fixed_inputs does not fit that "
            f"input, which takes {dtype.name} of shape [{wanted}]."
        ) from None
