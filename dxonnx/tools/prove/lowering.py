"""Read an ONNX graph into a circuit, node by node. What is not known exactly is refused."""

import platform
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dxonnx.backends.onnx.abilities import OnnxNetwork
from dxonnx.backends.onnx.graph.query import ancestors, constant, name_of, varying_values
from dxonnx.model.model import Model
from dxonnx.tools.prove.circuit import HALF, SINGLE, Circuit, Form, NotCovered
from dxonnx.tools.prove.encoding import encoded
from dxonnx.tools.prove.operators import OPERATORS, Call
from dxonnx.tools.prove.quantised import QUANTISED

_RESHAPES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"}
_MOVES = {"Transpose", "Slice", "Gather", "Split", "Concat", "Pad", "Expand", "Tile"}
_SQUASHES = {"Softmax", "LogSoftmax", "Sigmoid"}
_KNOWN = {*OPERATORS, *QUANTISED, *_RESHAPES, *_MOVES, *_SQUASHES, "Cast", "ZipMap"}
_ENDINGS = {*_RESHAPES, "Cast", "ZipMap", "QuantizeLinear", "DequantizeLinear"}
_DOMAINS = {"Scaler": "ai.onnx.ml", "ZipMap": "ai.onnx.ml", "QLinearAdd": "com.microsoft"}
_PRODUCTS = {"Conv", "MatMul", "Gemm"}
_FLOATS = np.float16, np.float32, np.float64
_FULL_RANGE = 0.99  # a quantiser that ends below this probability could cut off two classes alike


@dataclass(frozen=True)
class Scores:
    """An output. A last softmax or sigmoid is left off, since it keeps the order of its input."""

    logits: Form
    squash: str | None = None
    step: float = 0.0  # to which the squashed values are rounded, if not to float32


def lowered(circuit: Circuit, model: Model, output: str) -> Scores:
    network = model.network
    if not isinstance(network, OnnxNetwork):
        raise NotCovered(f"bounds need an ONNX graph, and {network.no_graph_reason}")
    graph = network.structure
    (last,) = (value for value in graph.outputs if value.name == output)
    needed, varying = ancestors([last]), varying_values(graph)
    nodes = [node for node in graph if node in needed]
    if unknown := sorted({_name(n) for n in nodes if n.outputs[0] in varying} - _KNOWN):
        plural = "s" if unknown[1:] else ""
        raise NotCovered(f"bounds do not cover its operator{plural} {', '.join(unknown)}")
    if network.precision == "quantised" and network.backend.with_exact_sums():
        raise NotCovered("its int8 sums may overflow on this CPU; set exact_int8 = true for it")
    reader = _Reader(circuit, model, network)
    for node in nodes:
        try:
            if node.op_type != "Constant":
                reader.read(node)
        except (ValueError, LookupError, TypeError) as error:  # onnxruntime runs it, so we err
            raise NotCovered(
                f"bounds do not cover this use of its operator {_name(node)}"
            ) from error
    result = reader.value(last)
    if isinstance(result, np.ndarray):
        result = Form.constant(result)
    return result if isinstance(result, Scores) else Scores(result)


def _name(node: ir.Node) -> str:
    is_usual = node.domain == _DOMAINS.get(node.op_type, "")
    return node.op_type if is_usual else f"{node.domain}.{node.op_type}"


class _Reader:
    """A value is a constant array, a `Form`, or `Scores` once it has been squashed."""

    def __init__(self, circuit: Circuit, model: Model, network: OnnxNetwork) -> None:
        self._circuit, self._model, self._network = circuit, model, network
        self._values: dict[ir.Value, Any] = {}
        self._types: dict[ir.Value, Any] = {}  # of the values that vary
        # onnxruntime's kernels for x86 compute float16 operators in float32.
        self._widens = not network.on_gpu and platform.machine().lower() in ("x86_64", "amd64")
        forms, fed = encoded(circuit, model), network.probes[0]
        places = network.one_run({name: form.places for name, form in forms.items()})
        for value in network.structure.inputs:
            if (name := name_of(value)) not in forms:
                raise NotCovered(f"its input {name!r} does not come from the seed")
            self._values[value] = forms[name].take(np.asarray(places[name]))
            self._types[value] = fed[name].dtype

    def value(self, value: ir.Value | None) -> Any:
        if value is not None and value not in self._values:
            if (contents := constant(value)) is None:
                raise NotCovered(f"bounds do not cover its tensor {value.name!r}")
            return contents
        return None if value is None else self._values[value]

    def read(self, node: ir.Node) -> None:
        inputs, first = [self.value(each) for each in node.inputs], node.outputs[0]
        if node.op_type in ("Shape", "Size"):
            inputs = [np.broadcast_to(0, self._shape(node.inputs[0]))]
        if not any(isinstance(each, Form | Scores) for each in inputs):
            self._values.update(zip(node.outputs, self._evaluated(node, inputs), strict=False))
            return
        attributes = {name: each.value for name, each in node.attributes.items()}
        shape = self._shape(node.inputs[0] if node.op_type == "ZipMap" else first)
        call = Call(self._circuit, node.op_type, inputs, attributes, shape)
        before = next(self._types[each] for each in node.inputs if each in self._types)
        after = self._type_after(call, before)
        if node.op_type == "Dropout" and call.constant(2, 0):
            raise call.refuse("in training mode")
        if any(isinstance(each, Scores) for each in inputs):
            results: list[Any] = [self._ending(call, after)]
        elif node.op_type in _MOVES:
            results = list(self._moved(node, call))
        elif node.op_type in _SQUASHES:
            results = [self._squashed(call, after)]
        elif node.op_type in (*_RESHAPES, "ZipMap"):
            results = [replace(call.x, shape=shape)]
        else:
            results = [self._computed(node, call, before, after)]
        for value, result in zip(node.outputs, results, strict=False):
            is_checked = isinstance(result, Form) and name_of(value) in self._network.shapes
            if is_checked and result.shape != self._shape(value):
                raise call.refuse("in this form")
            self._values[value], self._types[value] = result, after

    def _shape(self, value: ir.Value | None) -> tuple[int, ...]:
        if value is None or name_of(value) not in self._network.shapes:
            if isinstance(known := self.value(value), np.ndarray):
                return known.shape
            raise NotCovered("the shapes of its tensors cannot be read")
        return self._network.shapes[name_of(value)]

    def _type_after(self, call: Call, before: Any) -> Any:
        if call.op_type == "Cast":
            after = onnx.helper.tensor_dtype_to_np_dtype(call.attributes["to"])
            if after not in _FLOATS:
                raise call.refuse(f"to {after}")
            return after
        if call.op_type == "DequantizeLinear":
            call.constant(1)
            return call.inputs[1].dtype
        if call.op_type == "Scaler":
            return np.dtype(np.float32)
        return np.dtype(np.uint8) if call.op_type.startswith("Q") else before

    def _computed(self, node: ir.Node, call: Call, before: Any, after: Any) -> Form:
        if np.float16 in (before, after) and call.op_type in QUANTISED:
            raise call.refuse("in float16")
        if call.op_type in QUANTISED:
            return QUANTISED[call.op_type](call)
        if after not in _FLOATS and call.op_type != "MaxPool":
            raise call.refuse(f"on {after}")
        if call.op_type in _PRODUCTS:
            self._check_unmixed(node, call)
        if call.op_type == "Cast":
            form = call.x.rounded(1)
        else:
            unit = HALF if after == np.float16 and not self._widens else SINGLE
            form = OPERATORS[call.op_type](replace(call, unit=unit))
        if after != np.float16:
            return form
        # The result is rounded, and so is a weight that the optimiser has folded something into.
        form = form.rounded(2, HALF, HALF**2)
        return self._circuit.layer(form, ceiling=float(np.finfo(np.float16).max))

    def _check_unmixed(self, node: ir.Node, call: Call) -> None:
        """Where only some operands of a product are quantised, onnxruntime's optimiser may
        quantise the others, and then computes something else than the graph says."""
        data, *weights = (_is_dequantised(each) for each in node.inputs if each is not None)
        is_mixed = not all(weights) if data else weights[0] and call.op_type != "Conv"
        if is_mixed and self._model.config.optimization != "none":
            raise call.refuse(
                "with float and quantised operands, which the optimiser may round; "
                'set optimization = "none" if the file will run so'
            )

    def _squashed(self, call: Call, dtype: Any) -> Scores:
        shape, is_old = call.x.shape, self._network.structure.opset_imports[""] < 13
        axis = call.attributes.get("axis", 1 if is_old else -1)
        together = np.prod(shape[axis:]) if is_old else shape[axis]
        if call.op_type != "Sigmoid" and together * self._network.inputs_per_run != call.x.size:
            raise call.refuse("over a part of the scores")
        return Scores(call.x, call.op_type, HALF if dtype == np.float16 else 0.0)

    def _ending(self, call: Call, dtype: Any) -> Scores:
        scores = next(each for each in call.inputs if isinstance(each, Scores))
        if call.op_type not in _ENDINGS or scores is not call.inputs[0]:
            raise NotCovered(f"bounds cover its operator {scores.squash} only as the last one")
        step = HALF if dtype == np.float16 else 0.0
        if call.op_type == "QuantizeLinear":
            scale, zero = call.constant(1), call.constant(2, np.zeros(1))
            top = 255 if call.constant(2) is None else np.iinfo(call.inputs[2].dtype).max
            if scale.size > 1 or scale.item() * (top - zero.item()) < _FULL_RANGE:
                raise call.refuse("with this scale, on probabilities")
            step = scale.item()
        elif call.op_type == "DequantizeLinear" and call.constant(1).size > 1:
            raise call.refuse("with several scales, on probabilities")
        return replace(scores, step=scores.step + step)

    def _moved(self, node: ir.Node, call: Call) -> list[Form]:
        """The operator itself shows where each value goes, when it is run on their places."""
        count = len(call.inputs) if call.op_type == "Concat" else 1
        if any(isinstance(each, Form) for each in call.inputs[count:]):
            raise call.refuse("at places that depend on the input")
        fill = np.zeros(1)
        if call.op_type == "Pad":
            fill = fill + call.constant(2, call.attributes.get("value", 0.0))
        forms = [x if isinstance(x, Form) else Form.constant(x) for x in call.inputs[:count]]
        starts = np.cumsum([1, *(form.size for form in forms)])
        inputs = [(f.places + at).astype(np.float64) for f, at in zip(forms, starts, strict=False)]
        inputs += call.inputs[count:]
        if call.op_type == "Pad" and inputs[2:]:
            inputs[2] = np.zeros(())
        whole = Form.joined([Form.constant(fill), *forms])
        return [whole.take(each.astype(int)) for each in self._evaluated(node, inputs, "Pad")]

    def _evaluated(self, node: ir.Node, inputs: list[Any], unfilled: str = "") -> list[Any]:
        """An operator of the type `unfilled` loses its attribute `value`."""
        from onnx.reference import ReferenceEvaluator  # slow to import, and few graphs need it

        if node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Dropout")):
            raise NotCovered(f"bounds do not cover its operator {node.op_type}")
        proto = ir.serde.serialize_node(node)
        for each in [a for a in proto.attribute if (node.op_type, a.name) == (unfilled, "value")]:
            proto.attribute.remove(each)
        feeds = {}
        for at, given in enumerate(inputs):  # one tensor may be read twice
            proto.input[at] = "" if given is None else f"input {at}"
            feeds[f"input {at}"] = given
        opsets = dict(self._network.structure.opset_imports)
        try:
            results = ReferenceEvaluator(proto, opsets).run(None, feeds)
        except Exception as error:  # its errors share no base class
            raise NotCovered(f"bounds do not cover its operator {_name(node)} here") from error
        return [np.asarray(each) for each in results]


def _is_dequantised(value: ir.Value) -> bool:
    """The optimiser carries quantisation through operators that only move or pick values."""
    passed = {*_RESHAPES, *_MOVES, "MaxPool"}
    while (node := value.producer()) and node.op_type in passed and node.inputs[0] is not None:
        value = node.inputs[0]
    return node is not None and node.op_type == "DequantizeLinear"
