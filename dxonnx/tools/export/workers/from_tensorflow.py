"""Export a Keras file through `Model.export`, and a SavedModel through tf2onnx."""

from __future__ import annotations

import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx

from .job import Input, Job, Refusal, step, untrusted
from .tensorflow_screening import keras_config, keras_hazards, saved_model_hazards


def export(job: Job) -> str:
    versions = f"tensorflow {tf.__version__}, tf2onnx {tf2onnx.__version__}"
    if job.kind == "keras":
        _export_keras(job)
        return f"keras {keras.__version__}, {versions}"
    _export_saved_model(job)
    return versions


def _refuse_any(job: Job, hazards: Iterator[str]) -> None:
    if not job.trust and (hazard := next(hazards, None)):
        raise Refusal(untrusted(hazard))


def _load_keras(job: Job) -> Any:
    with step("Keras cannot read it"), job.no_unpickling(job.source):
        config = keras_config(job.source)
        if config is None:
            raise Refusal("holds weights but no network. Save the whole model with model.save().")
        _refuse_any(job, keras_hazards(config))
        file = job.source
        suffix = ".keras" if zipfile.is_zipfile(file) else ".h5"
        if Path(file).suffix != suffix:  # Keras goes by the name
            file = str(shutil.copyfile(file, job.folder / f"source{suffix}"))
        return keras.saving.load_model(file, compile=False, safe_mode=not job.trust)


def _export_keras(job: Job) -> None:
    model = _load_keras(job)
    structure = getattr(model, "_inputs_struct", None)  # functional models: a tensor, list or dict
    if structure is None and isinstance(model, keras.Sequential) and model.built:
        structure = model.inputs[0]
    if structure is None:
        declared = inputs = job.given_inputs()
        names = [f"input_{index}" for index in range(len(inputs))]
        structure = names if len(names) > 1 else names[0]
    else:
        tensors = keras.tree.flatten(structure)
        declared = [Input(each.shape, each.dtype) for each in tensors]
        inputs, names = job.fit_inputs(declared), [each.name for each in tensors]

    def run(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        packed = keras.tree.pack_sequence_as(structure, [tf.constant(each) for each in arrays])
        outputs = tf.nest.flatten(model(packed, training=False))
        return {f"#{index}": each.numpy() for index, each in enumerate(outputs)}

    job.probe({name: inputs[index] for index, name in enumerate(names)}, run)
    specs = [
        tf.TensorSpec(each.shape, each.dtype or "float32", names[index])
        for index, each in enumerate(declared)
    ]
    model.export(
        job.model_file,
        format="onnx",
        input_signature=[keras.tree.pack_sequence_as(structure, specs)],
        opset_version=job.opset,
    )


def _export_saved_model(job: Job) -> None:
    with step("TensorFlow cannot read it"):
        _refuse_any(job, saved_model_hazards(job.source))
        loaded = tf.saved_model.load(job.source, tags=["serve"])
    keys = [key for key in loaded.signatures if not key.startswith("_")]
    if not keys:
        raise Refusal("has no serving signature. Save it with tf.saved_model.save(signatures=...).")
    key = "serving_default" if "serving_default" in keys else keys[0]
    if key != "serving_default" and len(keys) > 1:
        job.notes.append(f"Exported the signature {key!r}, the first of {len(keys)}.")
    function = loaded.signatures[key]
    specs = dict(sorted(function.structured_input_signature[1].items()))
    if any(spec.shape.rank is None for spec in specs.values()):
        inputs = job.given_inputs()
    else:
        inputs = job.fit_inputs([Input(s.shape.as_list(), s.dtype.name) for s in specs.values()])

    def run(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        outputs = function(**{name: tf.constant(arrays[i]) for i, name in enumerate(specs)})
        return {name: outputs[name].numpy() for name in sorted(outputs)}

    job.probe({name: inputs[index] for index, name in enumerate(specs)}, run)
    # tf2onnx reads SavedModels only by its command line.
    sys.argv = ["tf2onnx", f"--saved-model={job.source}", f"--output={job.model_file}"]
    sys.argv += [f"--signature_def={key}", *([f"--opset={job.opset}"] if job.opset else [])]
    tf2onnx.convert.main()
