"""Make an exporter's output fit to hand on: no source paths, and one file where that can be."""

from pathlib import Path

import onnx_ir as ir

# Protocol buffers end at 2 GiB; the rest is room for the graph itself.
MAX_EMBEDDED_BYTES = 1900 * 2**20


def tidy(raw: Path, target: Path) -> None:
    """Copy the model at `raw` to `target`. Weights that do not fit go to `target` + ".data"."""
    model = ir.load(raw)
    for top in (model.graph, *model.functions.values()):
        for graph in (top, *top.subgraphs()):
            # Exporters keep stack traces in these, with the paths of whoever wrote the model.
            for item in (graph, *graph):
                item.doc_string = None
                item.metadata_props.clear()
    weights = [
        value.const_value for graph in model.graphs() for value in graph.initializers.values()
    ]
    if sum(tensor.nbytes for tensor in weights if tensor is not None) > MAX_EMBEDDED_BYTES:
        ir.save(model, target, format="protobuf", external_data=f"{target.name}.data")
    else:
        ir.save(ir.external_data.load_to_model(model), target, format="protobuf")
