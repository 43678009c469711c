"""Export a symbol and its parameters through `mx.onnx.export_model`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
import onnx
from mxnet.onnx import export_model

from .job import Job, Refusal, step


def export(job: Job) -> str:
    opset = onnx.defs.onnx_opset_version()
    if job.opset not in (None, opset):
        raise Refusal(f"MXNet writes only the opset of its onnx package, {opset}; drop --opset")
    with step("MXNet cannot read it"):
        text = Path(job.source).read_text(encoding="utf-8")
        original = mx.sym.load_json(text)
        symbol = _exportable(original)
    with step("MXNet cannot read it", job.weights):
        # An absolute path, which MXNet cannot mistake for a URL.
        stored = mx.nd.load(str(Path(str(job.weights)).absolute()))
        params = {name.split(":", 1)[-1]: array for name, array in stored.items()}
    needed = symbol.list_inputs()
    params = {name: array for name, array in params.items() if name in needed}
    names = [name for name in needed if name not in params]
    inputs = job.given_inputs()
    if len(names) != len(inputs):
        raise Refusal(
            f"has {len(names)} inputs that {job.weights} does not fill ({', '.join(names[:4])}), "
            f"but --input gives {len(inputs)}"
        )

    def run(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        feed = {name: arrays[index] for index, name in enumerate(names)}
        executor = original.simple_bind(
            mx.cpu(),
            grad_req="null",
            type_dict={name: array.dtype for name, array in feed.items()},
            **{name: array.shape for name, array in feed.items()},
        )
        for name, array in params.items():
            (executor.aux_dict if name in executor.aux_dict else executor.arg_dict)[name][:] = array
        outputs = executor.forward(is_train=False, **feed)
        return {f"#{index}": each.asnumpy() for index, each in enumerate(outputs)}

    example = job.probe({name: inputs[index] for index, name in enumerate(names)}, run)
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
