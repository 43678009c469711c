"""Make an exporter's output fit to hand on: no source paths, and one file where that can be."""

from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from dxonnx.core.destinations import weights_path

# Protocol buffers end at 2 GiB; the rest is room for the graph itself.
MAX_EMBEDDED_BYTES = 1900 * 2**20


def tidy(raw: Path, target: Path) -> None:
    """Copy the model at `raw` to `target`. Weights that do not fit go beside it."""
    model = ir.load(raw)
    # Exporters keep stack traces in metadata, with the paths of whoever wrote the model.
    ClearMetadataAndDocStringPass()(model)
    weights = [
        value.const_value for graph in model.graphs() for value in graph.initializers.values()
    ]
    if sum(tensor.nbytes for tensor in weights if tensor is not None) > MAX_EMBEDDED_BYTES:
        ir.save(model, target, format="protobuf", external_data=weights_path(target).name)
    else:
        ir.save(ir.external_data.load_to_model(model), target, format="protobuf")
