"""Export a symbol and its parameters through `mx.onnx.export_model`."""

from __future__ import annotations

import json
from typing import Any

import mxnet as mx
import onnx
from mxnet.onnx import export_model

from ....bindings.sources.mxnet_model import MxnetModel
from ....portable.guards import Refusal
from .job import Job


def export(job: Job) -> str:
    opset = onnx.defs.onnx_opset_version()
    if job.opset not in (None, opset):
        raise Refusal(f"MXNet writes only the opset of its onnx package, {opset}; drop --opset")
    loaded = MxnetModel(job.source, str(job.weights))
    symbol, params, names = _exportable(loaded.symbol), loaded.params, loaded.about.keywords
    inputs = job.given_inputs()
    if len(names) != len(inputs):
        raise Refusal(
            f"has {len(names)} inputs that {job.weights} does not fill ({', '.join(names[:4])}), "
            f"but --input gives {len(inputs)}"
        )

    example = job.probe({name: inputs[index] for index, name in enumerate(names)}, loaded.run)
    dynamic = any(None in each.shape for each in inputs)
    export_model(
        symbol,
        params,
        in_shapes=[array.shape for array in example],
        in_types=[array.dtype for array in example],
        onnx_file_path=job.model_file,
        dynamic=dynamic,
        dynamic_input_shapes=[tuple(each.shape) for each in inputs] if dynamic else None,
    )
    _name_producer(job.model_file)
    return f"mxnet {mx.__version__}, onnx {onnx.__version__}"


def _exportable(symbol: Any) -> Any:
    """The same network, without two habits of Module checkpoints that the exporter fails on."""
    graph = json.loads(symbol.tojson())
    for node in graph["nodes"]:
        if node["op"] == "SoftmaxOutput":  # a softmax in inference; no rule past opset 12
            node.update(op="softmax", inputs=node["inputs"][:1], attrs={"axis": "1"})
        if node["op"] == "FullyConnected":  # MXNet flattens by default, and its exporter does not
            node["attrs"].setdefault("flatten", "True")
    return mx.sym.load_json(json.dumps(graph))


def _name_producer(file: str) -> None:
    """MXNet leaves it blank, and an audit's report should say where each model came from."""
    model = onnx.load(file)
    model.producer_name, model.producer_version = "mxnet", mx.__version__
    onnx.save(model, file)
