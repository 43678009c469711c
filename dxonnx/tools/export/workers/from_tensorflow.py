"""Export a SavedModel through tf2onnx."""

from __future__ import annotations

import sys

import tensorflow as tf
import tf2onnx

from ....bindings.sources.saved_model import SavedModel
from .job import Input, Job


def export(job: Job) -> str:
    loaded = SavedModel(job.source, job.trust)
    if loaded.key != "serving_default" and loaded.keys[1:]:
        job.notes.append(f"Exported the signature {loaded.key!r}, the first of {len(loaded.keys)}.")
    declared = [Input(each.shape, each.dtype) for each in loaded.about.inputs]
    inputs = job.fit_inputs(declared) if declared else job.given_inputs()
    named = {name: inputs[index] for index, name in enumerate(loaded.about.keywords)}
    job.probe(named, loaded.run, by_name=True)
    # tf2onnx reads SavedModels only by its command line.
    sys.argv = ["tf2onnx", f"--saved-model={job.source}", f"--output={job.model_file}"]
    sys.argv += [f"--signature_def={loaded.key}", *([f"--opset={job.opset}"] if job.opset else [])]
    tf2onnx.convert.main()
    return f"tensorflow {tf.__version__}, tf2onnx {tf2onnx.__version__}"
