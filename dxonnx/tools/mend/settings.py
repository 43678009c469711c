"""Put a plan into words, and into settings for the user's own quantising script."""

from collections.abc import Iterable, Iterator

import numpy as np

from dxonnx.tools.blame.describe import keep_in_float
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.mend import packing
from dxonnx.tools.mend.builder import Builder
from dxonnx.tools.mend.cures import WORDING, Cure, Plan, Treatment, replaced
from dxonnx.tools.mend.result import Change, Settings

_LAYERS = ("Conv", "Gather", "Gemm", "MatMul")
# onnxruntime's quantisers have no setting that leaves a layer's activations alone.
_INT8_WEIGHTS = """def finish(model):  # int8 weights for nodes that now compute in float
    stored = {{each.name: each for each in model.graph.initializer}}
    for node in [each for each in model.graph.node if each.name in {names!r}]:
        name = node.input[0 if node.op_type == "Gather" else 1]
        if (tensor := stored.pop(name, None)) is None or tensor.data_type != 1:
            continue
        w = onnx.numpy_helper.to_array(tensor)
        is_turned = any(a.name == "transB" and a.i for a in node.attribute)
        axis = 0 if is_turned or node.op_type in ("Conv", "Gather") else w.ndim - 1
        others = tuple(each for each in range(w.ndim) if each != axis)
        scale = np.abs(w).max(others, keepdims=True).clip(1e-30) / 127
        q, f, s = (name + end for end in ("_q", "_f", "_s"))
        tensor.CopyFrom(onnx.numpy_helper.from_array((w / scale).round().astype("int8"), q))
        model.graph.initializer.append(onnx.numpy_helper.from_array(scale, s))
        model.graph.node.insert(0, onnx.helper.make_node("Mul", [f, s], [name]))
        model.graph.node.insert(0, onnx.helper.make_node("Cast", [q], [f], to=1))
    return model"""
_EIGHT_BITS = """def finish(model):  # a second pass, with 8 bits
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    others = [each.name for each in model.graph.node if each.name not in {names!r}]
    quantiser = MatMulNBitsQuantizer(model, bits=8, nodes_to_exclude=others, **{keys!r})
    quantiser.process()
    return quantiser.model.model"""
_NO_CASTS = """def finish(model):  # casts between two blocked nodes would overflow again
    from onnxruntime.transformers.onnx_model import OnnxModel
    model = OnnxModel(model)
    model.remove_cascaded_cast_nodes()
    model.topological_sort()
    return model.model"""


def changes(builder: Builder, plan: Plan) -> list[Change]:
    own = [each for each in builder.treatments if each in plan]
    return [
        Change(
            cure.value, WORDING[cure], _unique(name for e in some for name in _names(builder, e))
        )
        for cure in Cure
        if (some := [each for each in own if each.cure == cure])
    ]


def settings(builder: Builder, plan: Plan) -> Settings | None:
    """`None` where the copy is not one that onnxruntime's tools make."""
    division, forms = builder.division, replaced(plan)
    if not plan or not (function := _function(division)):
        return None
    parts = [part for part in builder.parts if forms.get(part, Cure.BLOCKS) != Cure.BLOCKS]
    excluded, lines = _floats(division, parts), []
    if any(each.cure == Cure.PER_CHANNEL for each in plan):
        lines.append('"per_channel": True,')
    if excluded:
        key = "node_block_list" if function == "convert_float_to_float16" else "nodes_to_exclude"
        lines.append(f'"{key}": {excluded!r},')
    if overrides := list(_overrides(builder, plan)):
        lines += ['"extra_options": {"TensorQuantOverrides": {', *overrides, "}},"]
    restored = [part for part in parts if forms[part] == Cure.RESTORE]
    whole = division.reference.names(key for part in restored for key in part.reference_nodes)
    reference = division.reference
    layers = reference.names(key for key in reference.nodes if reference.op_type(key) in _LAYERS)
    wanted = set(layers) - set(whole)
    # The dynamic quantiser gives a Gemm this ending.
    small = [name for name in excluded if wanted & {name, name.removesuffix("_MatMul")}]
    products = [each for part in parts if (each := packing.block_product(division, part))]
    if function == "convert_float_to_float16":
        finish = _NO_CASTS
    elif small and products:
        finish = _EIGHT_BITS.format(names=small, keys=packing.block_settings(products[0]))
    else:
        finish = _INT8_WEIGHTS.format(names=small) if small else ""
    imports = [
        "import numpy as np",
        "import onnx",
        "from onnxruntime.quantization import QuantType",
    ]
    body = "\n".join(["settings = {", *(f"    {line}" for line in lines), "}"]) + f"\n{finish}"
    used = [line for line in imports if f"{line.split()[-1]}." in body]
    return Settings(function, "\n".join([*used, body.replace("{\n}", "{}").rstrip()]))


def _function(division: Division) -> str | None:
    kinds = {node.op_type for node in division.candidate.nodes.values()}
    for op_type, function in (
        ("QuantizeLinear", "quantize_static"),
        ("DynamicQuantizeLinear", "quantize_dynamic"),
        ("MatMulNBits", "MatMulNBitsQuantizer"),
    ):
        if op_type in kinds:
            return function
    is_half = any(part.precision == "float16" for part in division.parts)
    return "convert_float_to_float16" if is_half else None


def _floats(division: Division, parts: Iterable[Part]) -> list[str]:
    return _unique(name for part in parts for name in keep_in_float(division, part))


def _overrides(builder: Builder, plan: Plan) -> Iterator[str]:
    ordered = (each for each in builder.treatments if each in plan)
    for activation, cure in {a: each.cure for each in ordered for a in each.activations}.items():
        low, high = map(
            np.float32, activation.trimmed if cure == Cure.OUTLIERS else activation.whole
        )
        keys = f'"rmin": np.float32({low!s}), "rmax": np.float32({high!s})'
        if cure == Cure.WIDE:
            kind = "QInt16" if activation.dtype == "int8" else "QUInt16"
            keys += f', "quant_type": QuantType.{kind}'
        yield f"    {activation.tensor!r}: [{{{keys}}}],"


def _names(builder: Builder, treatment: Treatment) -> list[str]:
    reference, part = builder.division.reference, treatment.part
    names = [each.tensor for each in treatment.activations]
    names += [(each.source or "").removeprefix(reference.prefix) for each in treatment.weights]
    if names or part is None:
        return names
    keys = [key for key in part.reference_nodes if reference.weighted([key])]
    ends = [cut.reference.removeprefix(reference.prefix) for cut in part.cuts]
    return reference.names(keys or part.reference_nodes) or ends


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
