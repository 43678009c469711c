"""Export a Keras file through `Model.export`, on whichever backend Keras has here."""

from __future__ import annotations

import importlib.metadata

from ....bindings.sources.keras_import import keras
from ....bindings.sources.keras_model import KerasModel, load_keras
from .job import Input, Job


def export(job: Job) -> str:
    loaded = KerasModel(load_keras(job.source, job.trust))
    structure = loaded.structure
    if structure is None:
        declared = inputs = job.given_inputs()
        names = [f"input_{index}" for index in range(len(inputs))]
        structure = names if len(names) > 1 else names[0]
    else:
        declared = [Input(each.shape, each.dtype) for each in loaded.about.inputs]
        inputs, names = job.fit_inputs(declared), [each.name for each in loaded.about.inputs]
    job.probe({name: inputs[index] for index, name in enumerate(names)}, loaded.run)
    specs = [
        keras.InputSpec(each.dtype or "float32", tuple(each.shape), name=names[index])
        for index, each in enumerate(declared)
    ]
    loaded.model.export(
        job.model_file,
        format="onnx",
        input_signature=[keras.tree.pack_sequence_as(structure, specs)],
        opset_version=job.opset,
    )
    versions = [f"keras {keras.__version__}", loaded.about.engine]
    if keras.backend.backend() != "torch":
        versions.append(f"tf2onnx {importlib.metadata.version('tf2onnx')}")
    return ", ".join(versions)
