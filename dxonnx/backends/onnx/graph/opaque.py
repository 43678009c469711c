"""A stand-in graph for a model that onnxruntime runs but whose nodes we cannot read."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir


def opaque_graph(inputs: Sequence[str], results: Mapping[str, Any]) -> ir.Model:
    """One unknown node for each of the outputs that a run gave, and a ZipMap where it had one."""
    sources = [ir.Value(name=name) for name in inputs]
    nodes, outputs = [], []
    for name, result in results.items():
        output = scores = ir.Value(name=name)
        is_zipmap = isinstance(result, list) and result and isinstance(result[0], dict)
        if is_zipmap:
            scores = ir.Value(name=f"{name}_scores")
        nodes.append(ir.node("Opaque", sources, domain="dxonnx", outputs=[scores]))
        if is_zipmap:
            labels = list(result[0])
            key = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"
            nodes.append(
                ir.node("ZipMap", [scores], {key: labels}, domain="ai.onnx.ml", outputs=[output])
            )
        outputs.append(output)
    return ir.Model(ir.Graph(sources, outputs, nodes=nodes, opset_imports={"": 17}), ir_version=8)
